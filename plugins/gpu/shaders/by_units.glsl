/* The loop of matvec.cl for weights that have units. A thread asks for a unit of each row before it decodes any.
 * With DOTS the tokens are prepared bytes, and otherwise floats. */

#undef ACCUMULATE
#define ACCUMULATE accumulate_units

FUNCTION void accumulate_units(uint type, uint tile, address rows[MATVEC_ROWS], address x[MATVEC_TOKENS], uint depth,
                               INOUT float sums[MATVEC_TOKENS * MATVEC_ROWS]) {
    for (uint unit = THREAD; unit < depth / 32; unit += THREADS) {
        fetched_unit fetched[MATVEC_ROWS];
        UNROLL for (uint r = 0; r < MATVEC_ROWS; r++) {
            fetched[r] = fetch_unit(type, rows[r], depth, unit);
        }
        UNROLL for (uint run = 0; run < 2; run++) {
            uint at = run_at(type, unit, run);
            quantized_run weights[MATVEC_ROWS];
            UNROLL for (uint r = 0; r < MATVEC_ROWS; r++) {
                weights[r] = decode_run(type, fetched[r], unit, run);
            }
#ifdef DOTS
            UNROLL for (uint t = 0; t < tile; t++) {
                uvec4 bytes = ELEMENT(uvec4, x[t], at / RUN);
                vec2 x_terms = ELEMENT(vec2, x[t] + depth, at / RUN), terms;
                UNROLL for (uint r = 0; r < MATVEC_ROWS; r++) {
                    uvec4 quants = signed_run(weights[r], terms);
                    sums[t * MATVEC_ROWS + r] = add_dot(sums[t * MATVEC_ROWS + r], quants, terms, bytes, x_terms);
                }
            }
#else
            UNROLL for (uint i = 0; i < 4; i++) {
                vec4 values[MATVEC_TOKENS];
                UNROLL for (uint t = 0; t < tile; t++) {
                    values[t] = ELEMENT(vec4, x[t], at / 4 + i);
                }
                UNROLL for (uint r = 0; r < MATVEC_ROWS; r++) {
                    vec4 quants = vec4(uvec4(weights[r].quants[i]) >> uvec4(0, 8, 16, 24) & 255);
                    vec4 decoded = fma(quants, vec4(weights[r].scale),
                                       vec4(weights[r].minimum - weights[r].middle * weights[r].scale));
                    UNROLL for (uint t = 0; t < tile; t++) {
                        sums[t * MATVEC_ROWS + r] += dot(decoded, values[t]);
                    }
                }
            }
#endif
        }
    }
}
