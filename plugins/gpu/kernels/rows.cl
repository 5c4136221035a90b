/* Ops that make a row from the same row of their inputs. Each may add a residual to its result. */

KERNEL(elementwise, THREADS, elementwise_arguments) {
    BEGIN;
    uint width = arguments.width, items_each = divide_up(width, 4 * THREADS), action = arguments.action;
    EACH_ITEM(item, COUNT(arguments.rows) * items_each) {
        ulong row = item / items_each;
        UNROLL for (uint i = 0; i < 4; i++) {
            uint column = (item % items_each * 4 + i) * THREADS + THREAD;
            if (column >= width)
                continue;
            ulong at = row * width + column, other_at = row * arguments.other_width;
            float value = 0;
            if (action == ROWS_COMBINE) {
                for (uint c = 0; c < arguments.other_width; c++)
                    value = fma(AT(float, ROWS_OTHER, other_at + c),
                                AT(float, ROWS_X, (other_at + c) * width + column), value);
            } else if (action == ROWS_SCALE) {
                value = hold_under(arguments.cap, AT(float, ROWS_X, at) * arguments.scale);
            } else if (action == ROWS_SPLICE) {
                uint size = arguments.head_size, new_size = arguments.new_head_size,
                     within = column % new_size + arguments.start;
                ulong head = row * (width / new_size) + column / new_size;
                value = within < size ? AT(float, ROWS_X, head *size + within)
                                      : AT(float, ROWS_OTHER, head *(new_size - size) + within - size);
            } else if (arguments.activation == GPU_CLAMPED_SWISH) {
                float limit = arguments.limit, gate = AT(float, ROWS_X, at) > limit ? limit : AT(float, ROWS_X, at),
                      factor = AT(float, ROWS_OTHER, at);
                factor = factor > limit ? limit : factor < -limit ? -limit : factor;
                value = gate / (1 + exp(-arguments.scale * gate)) * (factor + 1);
            } else if (action == ROWS_ADD) {
                value = AT(float, ROWS_X, at) + AT(float, ROWS_OTHER, other_at + column);
            } else {
                value = activate(arguments.activation, AT(float, ROWS_X, at)) *
                        (HAS(ROWS_OTHER) ? AT(float, ROWS_OTHER, other_at + column) : 1);
            }
            AT(float, ROWS_RESULT, at) = HAS(ROWS_RESIDUAL) ? value + AT(float, ROWS_RESIDUAL, at) : value;
        }
    }
}

KERNEL(norm_groups, THREADS, norm_arguments) {
    BEGIN;
    SHARED float room[PARTS + 1];
    uint length = arguments.group_size;
    EACH_ITEM(item, COUNT(arguments.rows) * arguments.group_count) {
        address x = ADDRESS(ROWS_X) + ulong(item) * length * 4;
        float sum = 0, squares = 0, values[8], gains[8];
        for (uint at = THREAD * 8; arguments.centred != 0 && at < length; at += THREADS * 8) {
            load_floats(x, length, at, values);
            UNROLL for (int i = 0; i < 8; i++) {
                sum += values[i];
            }
        }
        float mean = group_sum(room, sum) / float(length);
        for (uint at = THREAD * 8; at < length; at += THREADS * 8) {
            load_floats(x, length, at, values);
            UNROLL for (uint i = 0; i < 8; i++) {
                squares = at + i < length ? fma(values[i] - mean, values[i] - mean, squares) : squares;
            }
        }
        float factor = 1 / sqrt(group_sum(room, squares) / float(length) + arguments.epsilon);
        for (uint at = THREAD * 8; at < length; at += THREADS * 8) {
            load_floats(x, length, at, values);
            load_floats(ADDRESS(ROWS_OTHER), length, at, gains);
            UNROLL for (uint i = 0; i < 8; i++) {
                ulong to = ulong(item) * length + at + i;
                if (at + i < length)
                    AT(float, ROWS_RESULT, to) = fma((values[i] - mean) * factor, gains[i],
                                                     HAS(ROWS_BIAS) ? AT(float, ROWS_BIAS, at + i) : 0) +
                                                 (HAS(ROWS_RESIDUAL) ? AT(float, ROWS_RESIDUAL, to) : 0);
            }
        }
    }
}
