/* Ops that make a row from the same row of their inputs. Each may add a residual to its result. */

KERNEL(elementwise, THREADS, elementwise_arguments) {
    BEGIN;
    const GLOBAL float *x = PLACE(const float, ROWS_X), *residual = PLACE(const float, ROWS_RESIDUAL);
    uint width = arguments.width, items_each = divide_up(width, 4 * THREADS), action = arguments.action;
    EACH_ITEM(item, (ulong)COUNT(arguments.rows) * items_each) {
        ulong row = item / items_each;
        const GLOBAL float *other = PLACE(const float, ROWS_OTHER);
        UNROLL for (uint i = 0; i < 4; i++) {
            uint column = ((uint)(item % items_each) * 4 + i) * THREADS + THREAD;
            if (column >= width)
                continue;
            ulong at = row * width + column, other_at = row * arguments.other_width;
            float value = 0;
            if (action == ROWS_COMBINE) {
                for (uint c = 0; c < arguments.other_width; c++)
                    value = fma(other[other_at + c], x[(other_at + c) * width + column], value);
            } else if (action == ROWS_SCALE) {
                value = hold_under(arguments.cap, x[at] * arguments.scale);
            } else if (action == ROWS_SPLICE) {
                uint size = arguments.head_size, new_size = arguments.new_head_size,
                     within = column % new_size + arguments.start;
                ulong head = row * (width / new_size) + column / new_size;
                value = within < size ? x[head * size + within] : other[head * (new_size - size) + within - size];
            } else if (arguments.activation == GPU_CLAMPED_SWISH) {
                float limit = arguments.limit, gate = x[at] > limit ? limit : x[at], factor = other[at];
                factor = factor > limit ? limit : factor < -limit ? -limit : factor;
                value = gate / (1 + exp(-arguments.scale * gate)) * (factor + 1);
            } else if (action == ROWS_ADD) {
                value = x[at] + other[other_at + column];
            } else {
                value = activate(arguments.activation, x[at]) * (other ? other[other_at + column] : 1);
            }
            PLACE(float, ROWS_RESULT)[at] = residual ? value + residual[at] : value;
        }
    }
}

KERNEL(norm_groups, THREADS, norm_arguments) {
    BEGIN;
    SHARED float room[PARTS + 1];
    const GLOBAL float *weight = PLACE(const float, ROWS_OTHER), *bias = PLACE(const float, ROWS_BIAS);
    const GLOBAL float *residual = PLACE(const float, ROWS_RESIDUAL);
    uint length = arguments.length;
    EACH_ITEM(item, (ulong)COUNT(arguments.rows) * arguments.group_count) {
        const GLOBAL float *x = PLACE(const float, ROWS_X) + item * length;
        float sum = 0, squares = 0, values[8], gains[8];
        for (uint at = THREAD * 8; arguments.centred && at < length; at += THREADS * 8) {
            load_floats(x, length, at, values);
            UNROLL for (int i = 0; i < 8; i++) {
                sum += values[i];
            }
        }
        float mean = group_sum(room, sum) / (float)length;
        for (uint at = THREAD * 8; at < length; at += THREADS * 8) {
            load_floats(x, length, at, values);
            UNROLL for (uint i = 0; i < 8; i++) {
                squares = at + i < length ? fma(values[i] - mean, values[i] - mean, squares) : squares;
            }
        }
        float factor = 1 / sqrt(group_sum(room, squares) / (float)length + arguments.epsilon);
        for (uint at = THREAD * 8; at < length; at += THREADS * 8) {
            load_floats(x, length, at, values);
            load_floats(weight, length, at, gains);
            UNROLL for (uint i = 0; i < 8; i++) {
                ulong to = item * length + at + i;
                if (at + i < length)
                    PLACE(float, ROWS_RESULT)
                [to] = fma((values[i] - mean) * factor, gains[i], bias ? bias[at + i] : 0) +
                       (residual ? residual[to] : 0);
            }
        }
    }
}
