/* Tiled products on cooperative matrices. Shared memory holds a slice in F16, as [slots, then tokens][8 octets and
 * padding], and the next slice is on its way from memory while this one is multiplied. The subgroups form a grid
 * over the tile, in which each has DOWN x ACROSS matrices of sums. */

const uint TOKENS = fixed_TILE_TOKENS, STRIDE = 8 + fixed_PADDING, EACH = TOKENS / 32;
const uint ACROSS = TOKENS / COLUMNS / fixed_SUBGROUPS_ACROSS;
const uint DOWN = TILE_ROWS / ROWS / (TILE_THREADS / fixed_SUBGROUP / fixed_SUBGROUPS_ACROSS);

KERNEL(multiply_matrices, TILE_THREADS, product_arguments) {
    SHARED uvec4 staged[(TILE_ROWS + fixed_TILE_TOKENS) * (8 + fixed_PADDING)];
    uint tile_count = count_tiles(TOKENS);
    uint first_slot = gl_SubgroupID / fixed_SUBGROUPS_ACROSS * DOWN * ROWS;
    uint first_column = gl_SubgroupID % fixed_SUBGROUPS_ACROSS * ACROSS * COLUMNS;
    EACH_ITEM(item, tile_count * arguments.item_count) {
        tile_of_product tile = find_tile(item, tile_count, TOKENS);
        address row = weight_row(tile, THREAD / 2), x[EACH];
        UNROLL for (uint i = 0; i < EACH; i++) {
            x[i] = prepared_row(choice_of(tile, THREAD / 8 + 32 * i));
        }
        SUMS sums[DOWN * ACROSS];
        UNROLL for (uint i = 0; i < END(DOWN * ACROSS); i++) {
            sums[i] = SUMS(0);
        }

        /* Each round fetches a slice, multiplies the one before it, and stages the new one. */
        uint slice_count = count_slices(tile);
        for (uint slice = 0; slice <= slice_count; slice++) {
            uint unit = 2 * slice + THREAD % 2;
            pending_unit pending = fetch_pending(row, unit);
            uvec4 tokens[EACH];
            UNROLL for (uint i = 0; i < EACH; i++) {
                tokens[i] = fetch_token_octet(x[i], slice, THREAD % 8);
            }
            if (slice > 0) {
                UNROLL for (uint k = 0; k < END(TILE_SLICE); k += DEPTH) {
                    RIGHT rights[ACROSS];
                    UNROLL for (uint c = 0; c < END(ACROSS); c++) {
                        coopMatLoad(rights[c], staged, (TILE_ROWS + first_column + c * COLUMNS) * STRIDE + k / 8,
                                    STRIDE, BY_COLUMNS);
                    }
                    UNROLL for (uint r = 0; r < END(DOWN); r++) {
                        LEFT left;
                        coopMatLoad(left, staged, (first_slot + r * ROWS) * STRIDE + k / 8, STRIDE, BY_ROWS);
                        UNROLL for (uint c = 0; c < END(ACROSS); c++) {
                            sums[r * ACROSS + c] = coopMatMulAdd(left, rights[c], sums[r * ACROSS + c]);
                        }
                    }
                }
            }
            BARRIER();
            if (slice == slice_count)
                break;
            UNROLL for (uint i = 0; i < 4; i++) {
                staged[THREAD / 2 * STRIDE + THREAD % 2 * 4 + i] = pending_octet(pending, unit, i);
            }
            UNROLL for (uint i = 0; i < EACH; i++) {
                staged[(TILE_ROWS + THREAD / 8 + 32 * i) * STRIDE + THREAD % 8] = tokens[i];
            }
            BARRIER();
        }

        /* Which thread holds which sum is not known, so each matrix passes through the subgroup's part of the stage. */
        uint own = gl_SubgroupID * (ROWS * COLUMNS / 4);
        UNROLL for (uint i = 0; i < END(DOWN * ACROSS); i++) {
            coopMatStore(sums[i], staged, own, ROWS / 4, BY_COLUMNS);
            subgroupBarrier();
            ROLLED for (uint at = LANE; at < ROWS * COLUMNS / 2; at += fixed_SUBGROUP) {
                vec4 four = as_float(staged[own + at / 2]);
                finish_pair(tile, (first_slot + i / ACROSS * ROWS) / 2 + at % (ROWS / 2),
                            first_column + i % ACROSS * COLUMNS + at / (ROWS / 2), at % 2 == 0 ? four.xy : four.zw);
            }
            subgroupBarrier();
        }
        BARRIER();
    }
}
