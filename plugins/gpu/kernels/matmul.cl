/* Products with many tokens. A group makes MATMUL_ROWS x MATMUL_TOKENS results, a thread 8 x 4 of them, from slices
 * of the weights and the tokens that are decoded into local memory as [SLICE][rows] and [SLICE][tokens].
 *
 * Four neighbouring threads fetch the four octets of a row's slice. So that they store to different banks, the
 * row's index is XORed with the octet's first element. */

#define SLICE 32

KERNEL(multiply_tiles, MATMUL_THREADS, product_arguments) {
    BEGIN;
    SHARED float weights[SLICE * MATMUL_ROWS], tokens[SLICE * MATMUL_TOKENS];
    uint depth = arguments.depth, count = COUNT(arguments.tokens) * arguments.choice_count;
    uint tile_count = WORD_OR(PRODUCT_ROUTES, 0, divide_up(count, MATMUL_TOKENS));
    uint fetched = THREAD / 4, offset = THREAD % 4 * 8, my_rows = THREAD % 16 * 4, my_tokens = THREAD / 16 * 4;
    EACH_ITEM(item, tile_count * arguments.item_count) {
        uint tile = item % tile_count, within = item / tile_count, p = 0;
        while (p + 1 < arguments.product_count && within >= arguments.shapes[p + 1].first_item)
            p++;
        product_shape shape = arguments.shapes[p];
        uint type = FIXED(TYPE, shape.type), choices = 2 + tile * (MATMUL_TOKENS + 1);
        uint first_row = (within - shape.first_item) * MATMUL_ROWS,
             expert = WORD_OR(PRODUCT_ROUTES, choices - 1, 0);
        bool is_here = expert >= arguments.first_expert && expert < arguments.end_expert;
        uint token = WORD_OR(PRODUCT_ROUTES, choices + fetched, tile * MATMUL_TOKENS + fetched);
        address x = ADDRESS(PRODUCT_X) + ulong(token < count ? token / arguments.choices_to_a_row : 0) * depth * 4;
        address rows[2];
        UNROLL for (uint r = 0; r < 2; r++) {
            ulong row = ulong(is_here ? expert - arguments.first_expert : 0) * shape.rows +
                        min(first_row + fetched + r * 64, shape.rows - 1);
            rows[r] = ADDRESS(PRODUCT_WEIGHT + p * PRODUCT_PLACES) + row * weight_row_bytes(type, depth);
        }

        float sums[4 * 8];
        CLEAR(sums, 4 * 8);
        for (uint first = 0; first < (is_here ? depth : 0); first += SLICE) {
            float octets[3][8];
            UNROLL for (uint i = 0; i < 3; i++) {
                CLEAR(octets[i], 8);
            }
            if (first + offset < depth) {
                load_floats(x, depth, first + offset, octets[2]);
#ifdef SHADER
                load_any_octet(type, rows[0], depth, first + offset, octets[0]);
                load_any_octet(type, rows[1], depth, first + offset, octets[1]);
#else
                switch (type) {
#define LOAD_CASE(name, number, length, bytes)                                                                     \
    case number:                                                                                                   \
        load_octet(number, rows[0], depth, first + offset, octets[0]);                                             \
        load_octet(number, rows[1], depth, first + offset, octets[1]);                                             \
        break;
                    GPU_TYPES(LOAD_CASE)
                default:
                    ROLLED for (uint r = 0; r < 2; r++) {
                        UNROLL for (uint i = 0; i < 8; i++) {
                            octets[0][i] = octets[1][i];
                        }
                        load_other_octet(type, r ? rows[1] : rows[0], depth, first + offset, octets[1]);
                    }
                }
#endif
            }
            BARRIER();
            UNROLL for (uint i = 0; i < 8; i++) {
                weights[(offset + i) * MATMUL_ROWS + (fetched ^ offset)] = octets[0][i];
                weights[(offset + i) * MATMUL_ROWS + (fetched ^ offset) + 64] = octets[1][i];
                tokens[(offset + i) * MATMUL_TOKENS + (fetched ^ offset)] = octets[2][i];
            }
            BARRIER();
            for (uint octet_first = 0; octet_first < SLICE; octet_first += 8) {
                UNROLL for (uint k = 0; k < 8; k++) {
                    uint at = (octet_first + k) * MATMUL_ROWS + (my_rows ^ octet_first);
                    float4 low = QUAD(weights, at), high = QUAD(weights, at + 64);
                    float4 quad = QUAD(tokens, (octet_first + k) * MATMUL_TOKENS + (my_tokens ^ octet_first));
                    float w[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
                    float t[4] = {quad.x, quad.y, quad.z, quad.w};
                    UNROLL for (uint i = 0; i < 32; i++) {
                        sums[i] = fma(t[i / 8], w[i % 8], sums[i]);
                    }
                }
            }
        }

        address bias = ADDRESS(PRODUCT_BIAS + p * PRODUCT_PLACES);
        /* The first piece of the weights answers for the experts that none has. */
        bool writes = is_here || (expert >= arguments.expert_count && arguments.first_expert == 0);
        UNROLL for (uint t = 0; t < 4; t++) {
            token = WORD_OR(PRODUCT_ROUTES, choices + my_tokens + t, tile * MATMUL_TOKENS + my_tokens + t);
            UNROLL for (uint r = 0; r < 8; r++) {
                uint row = first_row + my_rows + r % 4 + r / 4 * 64;
                ulong at = ulong(token) * shape.result_width + row;
                if (writes && token < count && row < shape.rows)
                    AT(float, PRODUCT_RESULT + p * PRODUCT_PLACES, at) =
                        sums[t * 8 + r] + bias_of(bias, expert, arguments.expert_count, shape.rows, row) +
                        (HAS(PRODUCT_RESIDUAL) ? AT(float, PRODUCT_RESIDUAL, at) : 0);
            }
        }
    }
}
