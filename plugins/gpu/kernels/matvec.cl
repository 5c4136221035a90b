/* Products with few tokens, whose speed is that of memory. A group takes MATVEC_ROWS rows, half from each weight if
 * it is gated. Its threads stride along them an octet at a time, so neighbours read neighbouring bytes.
 *
 * A token's sums run in the same order whatever the tile, so these kernels also serve deterministic sessions. */

FUNCTION void accumulate(const uint type, const uint tile, address rows[MATVEC_ROWS], address x[MATVEC_TOKENS],
                         uint depth, INOUT float sums[MATVEC_TOKENS * MATVEC_ROWS]) {
    for (uint at = THREAD * 8; at < depth; at += THREADS * 8) {
        float weights[MATVEC_ROWS][8], values[8];
        UNROLL for (uint r = 0; r < MATVEC_ROWS; r++) {
            load_any_octet(type, rows[r], depth, at, weights[r]);
        }
        UNROLL for (uint t = 0; t < tile; t++) {
            load_floats(x[t], depth, at, values);
            UNROLL for (uint i = 0; i < 8 * MATVEC_ROWS; i++) {
                sums[t * MATVEC_ROWS + i / 8] =
                    fma(weights[i / 8][i % 8], values[i % 8], sums[t * MATVEC_ROWS + i / 8]);
            }
        }
    }
}

/* The rows take turns in one copy of the decoders. Each turn moves them up, since registers cannot be indexed. */
FUNCTION void accumulate_other(uint type, const uint tile, address rows[MATVEC_ROWS], address x[MATVEC_TOKENS],
                               uint depth, INOUT float sums[MATVEC_TOKENS * MATVEC_ROWS]) {
    ROLLED for (uint turn = 0; turn < MATVEC_ROWS; turn++) {
        float own[MATVEC_TOKENS], weights[8], values[8];
        CLEAR(own, MATVEC_TOKENS);
        for (uint at = THREAD * 8; at < depth; at += THREADS * 8) {
            load_other_octet(type, rows[0], depth, at, weights);
            UNROLL for (uint t = 0; t < tile; t++) {
                load_floats(x[t], depth, at, values);
                UNROLL for (uint i = 0; i < 8; i++) {
                    own[t] = fma(weights[i], values[i], own[t]);
                }
            }
        }
        UNROLL for (uint r = 0; r < MATVEC_ROWS; r++) {
            rows[r] = rows[min(r + 1, MATVEC_ROWS - 1u)];
            UNROLL for (uint t = 0; t < tile; t++) {
                sums[t * MATVEC_ROWS + r] = r + 1 < MATVEC_ROWS ? sums[t * MATVEC_ROWS + r + 1] : own[t];
            }
        }
    }
}

/* Where the type is fixed, ACCUMULATE names the one loop that serves. Elsewhere common types each get a copy. */
#define ACCUMULATE_CASE(name, number, length, bytes)                                                               \
    case number:                                                                                                   \
        accumulate(number, tile, rows, x, depth, sums);                                                            \
        break;

/* A routed product has tiles of one choice. */
FUNCTION void multiply(LOCAL float *room, PLACES, const product_arguments *arguments, const uint tile) {
    uint depth = arguments->depth, count = COUNT(arguments->tokens) * arguments->choice_count;
    uint tile_count = divide_up(count, tile), rows_each = arguments->gated != 0 ? MATVEC_ROWS / 2 : MATVEC_ROWS;
    EACH_ITEM(item, tile_count * arguments->item_count) {
        uint first_token = item % tile_count * tile, within = item / tile_count, p = 0;
        while (p + 1 < arguments->product_count && within >= arguments->shapes[p + 1].first_item)
            p++;
        product_shape shape = arguments->shapes[p];
        uint first_row = (within - shape.first_item) * rows_each, expert = WORD_OR(PRODUCT_ROUTES, first_token, 0);
        bool is_here = expert >= arguments->first_expert && expert < arguments->end_expert;

        uint type = FIXED(TYPE, shape.type);
        address rows[MATVEC_ROWS], x[MATVEC_TOKENS];
        float sums[MATVEC_TOKENS * MATVEC_ROWS];
        CLEAR(sums, MATVEC_TOKENS * MATVEC_ROWS);
        UNROLL for (uint r = 0; r < MATVEC_ROWS; r++) {
            ulong row = ulong(is_here ? expert - arguments->first_expert : 0) * shape.rows +
                        min(first_row + r % rows_each, shape.rows - 1);
            rows[r] = ADDRESS(PRODUCT_WEIGHT + (p + r / rows_each) * PRODUCT_PLACES) +
                      row * weight_row_bytes(type, depth);
        }
        UNROLL for (uint t = 0; t < tile; t++) {
            x[t] = ADDRESS(PRODUCT_X) +
                   ulong(min(first_token + t, count - 1) / arguments->choices_to_a_row) * depth * 4;
        }
#ifdef ACCUMULATE
        if (is_here)
            ACCUMULATE(type, tile, rows, x, depth, sums);
#else
        switch (is_here ? type : ~0u) {
            GPU_TYPES(ACCUMULATE_CASE)
        case ~0u:
            break;
        default:
            accumulate_other(type, tile, rows, x, depth, sums);
        }
#endif
        UNROLL for (uint i = 0; i < tile * MATVEC_ROWS; i++) {
            deposit_sum(room, i, sums[i]);
        }
        BARRIER();

        uint token = first_token + THREAD / MATVEC_ROWS, row = first_row + THREAD % MATVEC_ROWS;
        /* The first piece of the weights answers for the experts that none has. */
        if (THREAD < tile * MATVEC_ROWS && THREAD % MATVEC_ROWS < rows_each && token < count && row < shape.rows &&
            (is_here || (expert >= arguments->expert_count && arguments->first_expert == 0))) {
            address bias = ADDRESS(PRODUCT_BIAS + p * PRODUCT_PLACES);
            address second_bias = ADDRESS(PRODUCT_BIAS + PRODUCT_PLACES);
            ulong at = ulong(token) * shape.result_width + row;
            float value = activate(arguments->activation,
                                   collect_sum(room, THREAD) +
                                       bias_of(bias, expert, arguments->expert_count, shape.rows, row));
            if (arguments->gated != 0)
                value *= collect_sum(room, THREAD + rows_each) +
                         bias_of(second_bias, expert, arguments->expert_count, shape.rows, row);
            AT(float, PRODUCT_RESULT + p * PRODUCT_PLACES, at) =
                HAS(PRODUCT_RESIDUAL) ? value + AT(float, PRODUCT_RESIDUAL, at) : value;
        }
        BARRIER();
    }
}

KERNEL(multiply_one, THREADS, product_arguments) {
    BEGIN;
    SHARED float room[MATVEC_ROWS * PARTS];
    multiply(room, places, &arguments, 1);
}

KERNEL(multiply_few, THREADS, product_arguments) {
    BEGIN;
    SHARED float room[MATVEC_TOKENS * MATVEC_ROWS * PARTS];
    multiply(room, places, &arguments, MATVEC_TOKENS);
}
