/* Tiled products without cooperative matrices: in bytes with DOTS, or with HALVES in pairs of F16s, whose sums move to
 * F32 after each run. A thread makes 4 pairs of slots by 4 tokens. Shared memory is [piece of the slice][row], where a
 * piece is 16 bytes, and the second slots of the pairs follow all the first. */

#ifdef DOTS

FUNCTION float add_run(float sum, uvec4 weights[2], uvec4 x[2]) {
    return add_dot(sum, weights[0], as_float(weights[1].xy), x[0], as_float(x[1].xy));
}

/* A run is its bytes, and then its two terms. */
FUNCTION uvec4 weight_piece(pending_unit pending, uint unit, uint i) {
    vec2 terms;
    uvec4 quants = signed_run(decode_run(fixed_TYPE, pending.fetched, unit, i / 2), terms);
    return i % 2 == 0 ? quants : uvec4(as_uint(terms), 0, 0);
}

FUNCTION uvec4 token_piece(address x, uint slice, uint i) {
    uint run = run_at(fixed_TYPE, 2 * slice + i / 4, i / 2 % 2) / RUN;
    if (run >= arguments.depth / RUN)
        return uvec4(0);
    return i % 2 == 0 ? ELEMENT(uvec4, x, run) : uvec4(as_uint(ELEMENT(vec2, x + arguments.depth, run)), 0, 0);
}

#else

FUNCTION float add_run(float sum, uvec4 weights[2], uvec4 x[2]) {
    f16vec2 both = f16vec2(0);
    UNROLL for (uint i = 0; i < 8; i++) {
        both = fma(unpackFloat2x16(weights[i / 4][i % 4]), unpackFloat2x16(x[i / 4][i % 4]), both);
    }
    return sum + float(both.x + both.y);
}

#define weight_piece pending_octet
#define token_piece fetch_token_octet

#endif

KERNEL(multiply_plain, TILE_THREADS, product_arguments) {
    SHARED uvec4 staged_rows[8 * TILE_ROWS], staged_tokens[8 * PLAIN_TILE_TOKENS];
    uint tile_count = count_tiles(PLAIN_TILE_TOKENS), slot = THREAD / 2, column = THREAD / 4;
    EACH_ITEM(item, tile_count * arguments.item_count) {
        tile_of_product tile = find_tile(item, tile_count, PLAIN_TILE_TOKENS);
        address row = weight_row(tile, slot), x = prepared_row(choice_of(tile, column));
        float sums[4 * 8];
        CLEAR(sums, 4 * 8);
        for (uint slice = 0; slice < count_slices(tile); slice++) {
            uint unit = 2 * slice + THREAD % 2;
            pending_unit pending = fetch_pending(row, unit);
            uvec4 fetched[2] = {token_piece(x, slice, THREAD % 4 * 2), token_piece(x, slice, THREAD % 4 * 2 + 1)};
            BARRIER();
            UNROLL for (uint i = 0; i < 4; i++) {
                staged_rows[(THREAD % 2 * 4 + i) * TILE_ROWS + slot / 2 + slot % 2 * 64] =
                    weight_piece(pending, unit, i);
            }
            UNROLL for (uint i = 0; i < 2; i++) {
                staged_tokens[(THREAD % 4 * 2 + i) * PLAIN_TILE_TOKENS + column] = fetched[i];
            }
            BARRIER();
            ROLLED for (uint piece = 0; piece < 8; piece += 2) {
                uvec4 tokens[4][2];
                UNROLL for (uint i = 0; i < 8; i++) {
                    tokens[i / 2][i % 2] = staged_tokens[(piece + i % 2) * PLAIN_TILE_TOKENS + THREAD / 16 * 4 + i / 2];
                }
                UNROLL for (uint r = 0; r < 8; r++) {
                    uint at = piece * TILE_ROWS + THREAD % 16 + 16 * r;
                    uvec4 weights[2] = {staged_rows[at], staged_rows[at + TILE_ROWS]};
                    UNROLL for (uint t = 0; t < 4; t++) {
                        sums[t * 8 + r] = add_run(sums[t * 8 + r], weights, tokens[t]);
                    }
                }
            }
        }
        /* One copy of the ending serves all. The sums move up, since registers cannot be indexed. */
        ROLLED for (uint turn = 0; turn < 16; turn++) {
            finish_pair(tile, THREAD % 16 + turn / 4 * 16, THREAD / 16 * 4 + turn % 4, vec2(sums[0], sums[4]));
            UNROLL for (uint i = 0; i < 15; i++) {
                uint to = i % 4 * 8 + i / 4, from = (i + 1) % 4 * 8 + (i + 1) / 4;
                sums[to] = sums[from], sums[to + 4] = sums[from + 4];
            }
        }
    }
}
