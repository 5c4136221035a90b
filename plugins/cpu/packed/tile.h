/* One block of a panel times a group of tokens, in registers. The weights come straight from the panel, or from a
 * copy that has been "spread" out to bytes. Either way the integer sums are exact and the float operations come in
 * one order, so both give the same bits. */
#ifndef TENON_CPU_TILE_H
#define TENON_CPU_TILE_H

#include "packed/fields.h"

/* Reading directly, only the kernels for this many tokens have the runs of a long block unrolled. The others gain
 * little from it, and it takes long to compile. */
enum { UNROLLED_TOKENS = LANES == 8 && PAIR_DOTS ? 2 : 1 };

/* A spread run is its weights [part][step][side], then these; the scale only in the last run of a block. */
typedef struct run_factors {
    vec scale[SIDES];
    ivec multiplier[2][SIDES];
    vec minimum[2][SIDES];
} run_factors;

TEMPLATE size_t spread_weight_bytes(const format *f) {
    return sizeof(uvec) * SIDES * (size_t)(f->parts * f->steps);
}

TEMPLATE size_t spread_run_bytes(const format *f) {
    return spread_weight_bytes(f) + sizeof(run_factors);
}

TEMPLATE run_factors *factors_of(const format *f, const uint8_t *block, unsigned run) {
    return (run_factors *)(block + run * spread_run_bytes(f) + spread_weight_bytes(f));
}

TEMPLATE uvec *weights_of(const format *f, const uint8_t *block, unsigned run, int part, int index) {
    return (uvec *)(block + run * spread_run_bytes(f)) + SIDES * (part * f->steps + index);
}

TEMPLATE int step_of(const format *f, int part, int index) {
    return f->steps == 4 ? 4 * part + index : index;
}

/* Signed dots take the centre out of spread weights once, instead of out of each token's sums. */
TEMPLATE uvec spread_weights(const format *f, source from, unsigned run, int part, int index) {
    uvec weights = read_weights(f, from, run, part, step_of(f, part, index));
    if (!SIGNED_DOTS || f->offsets[part] == NONE)
        return weights;
    const int8_t centre = f->runs > 1 ? LONG_CENTRE : f->offsets[part] ? WIDE_CENTRE : NARROW_CENTRE;
    return (uvec)((bvec)weights - centre);
}

TEMPLATE void spread_run(const format *f, source from, unsigned run, int side, uint8_t *restrict to) {
    run_factors *factors = factors_of(f, to, run);
    UNROLL for (int part = 0; part < f->parts; part++) {
        UNROLL for (int i = 0; i < f->steps; i += 2) {
            uvec first = spread_weights(f, from, run, part, i), second = spread_weights(f, from, run, part, i + 1);
#define ZIPPED(lane, start) ((start) + (lane) / 2 + (lane) % 2 * LANES)
            weights_of(f, to, run, part, i)[side] = MATRIX_DOTS ? SHUFFLE(first, second, ZIPPED, 0) : first;
            weights_of(f, to, run, part, i + 1)[side] = MATRIX_DOTS ? SHUFFLE(first, second, ZIPPED, 2) : second;
#undef ZIPPED
        }
        if (f->runs > 1)
            factors->multiplier[part][side] = as_multiplier(read_multiplier(f, from, run, part));
    }
    UNROLL for (int i = 0; i < f->minimums; i++) {
        factors->minimum[i][side] = read_minimum(f, from, run, i);
    }
    if (run == (unsigned)f->runs - 1)
        factors->scale[side] = read_scale(f, from);
}

#if MATRIX_DOTS
/* Two spread steps hold eight weights of rows 0 and 1, then of rows 2 and 3. With two tokens each gives a square of
 * sums, whose lines are sorted by token at the end. A last token that has no neighbour is taken twice. */
TEMPLATE void sum_squares(const format *f, int tokens, const uint8_t *block, unsigned run, int part,
                          const tn__quants *x, partial sums[GROUP][SIDES]) {
    int32x4_t squares[GROUP][SIDES];
    UNROLL for (int i = 0; i < f->steps; i++) {
        const int eighth = step_of(f, part, i) / 2;
        UNROLL for (int t = 0; t < tokens; t += 2) {
            int8x16_t both =
                t + 1 < tokens ? vld1q_s8(x[t + eighth / 2].values + eighth % 2 * 16)
                               : vcombine_s8(vld1_s8(x[t].values + 8 * eighth), vld1_s8(x[t].values + 8 * eighth));
            UNROLL for (int side = 0; side < SIDES; side++) {
                squares[t + i % 2][side] = vmmlaq_s32(i < 2 ? vdupq_n_s32(0) : squares[t + i % 2][side], both,
                                                      (int8x16_t)weights_of(f, block, run, part, i)[side]);
            }
        }
    }
    UNROLL for (int t = 0; t < tokens; t++) {
        UNROLL for (int side = 0; side < SIDES; side++) {
            int64x2_t first = (int64x2_t)squares[t / 2 * 2][side], last = (int64x2_t)squares[t / 2 * 2 + 1][side];
            sums[t][side] = (partial)(t % 2 ? vzip2q_s64(first, last) : vzip1q_s64(first, last));
        }
    }
}
#endif

TEMPLATE void add_step(const format *f, bool spread, int tokens, const uint8_t *block, unsigned run, int part,
                       int i, const tn__quants *x, partial sums[GROUP][SIDES]) {
    const int offset = spread && SIGNED_DOTS ? NONE : f->offsets[part], step = step_of(f, part, i);
    uvec weights[SIDES];
    UNROLL for (int side = 0; side < SIDES; side++) {
        weights[side] = spread ? weights_of(f, block, run, part, i)[side]
                               : read_weights(f, side_of(f, block, side), run, part, step);
        /* Or else the compiler may load them again for each token. */
        if (tokens > 1)
            IN_REGISTER(weights[side]);
    }
    UNROLL for (int t = 0; t < tokens; t++) {
        UNROLL for (int side = 0; side < SIDES; side++) {
            partial sum = i ? sums[t][side] : partial_start(offset == NONE ? NULL : &x[t].offsets[offset]);
            sums[t][side] = partial_add(sum, weights[side], x[t].values, step);
        }
    }
}

/* Sums `count` parts, from `first` on, in step. */
TEMPLATE void sum_parts(const format *f, bool spread, int tokens, const uint8_t *block, unsigned run, int first,
                        int count, const tn__quants *x, partial sums[2][GROUP][SIDES]) {
#if MATRIX_DOTS
    if (spread) {
        sum_squares(f, tokens, block, run, first, x, sums[first]);
        return;
    }
#endif
    UNROLL for (int i = 0; i < f->steps; i++) {
        add_step(f, spread, tokens, block, run, first, i, x, sums[first]);
        if (count == 2)
            add_step(f, spread, tokens, block, run, 1, i, x, sums[1]);
    }
}

/* A short block of one part needs no multiplier. */
TEMPLATE bool is_multiplied(const format *f) {
    return f->runs > 1 || f->parts > 1;
}

TEMPLATE ivec multiplier_of(const format *f, bool spread, const uint8_t *block, unsigned run, int part, int side) {
    if (f->runs == 1)
        return as_multiplier(ivec_all(f->split && part ? 16 : 1));
    return spread ? factors_of(f, block, run)->multiplier[part][side]
                  : as_multiplier(read_multiplier(f, side_of(f, block, side), run, part));
}

TEMPLATE bool is_crowded(int tokens) {
    return (int)(sizeof(partial) > sizeof(ivec) ? 3 : 2) * SIDES * tokens + SIDES + 2 > VECTOR_REGISTERS;
}

TEMPLATE void add_run(const format *f, bool spread, int tokens, const uint8_t *block, unsigned run,
                      const tn__quants *x, ivec totals[GROUP][SIDES]) {
    /* Split parts read the same bits, which serve both if the sums of both fit in registers. */
    const int together = f->split && !spread && SIDES * tokens <= 4 ? 2 : 1;
    ivec held[GROUP][SIDES]; /* between the parts of a short block */
    partial sums[2][GROUP][SIDES];
    UNROLL for (int part = 0; part < f->parts; part++) {
        if (part % together == 0)
            sum_parts(f, spread, tokens, block, run, part, together, x + (size_t)run * (size_t)tokens, sums);
        UNROLL for (int side = 0; side < SIDES; side++) {
            ivec multiplier = multiplier_of(f, spread, block, run, part, side);
            UNROLL for (int t = 0; t < tokens; t++) {
                ivec *total = f->runs == 1 && part < f->parts - 1 ? &held[t][side] : &totals[t][side];
                ivec before = f->runs > 1 ? *total : part ? held[t][side] : (ivec){0};
                *total = is_multiplied(f) ? total_add(before, sums[part][t][side], multiplier)
                                          : partial_widen(sums[part][t][side]);
                /* Totals are touched once in a part. Where registers are short they make room for the weights. */
                if (is_crowded(tokens) && (f->runs > 1 ? spread : part < f->parts - 1))
                    __asm__("" : "+m"(*total));
            }
        }
        /* Keeps the loads of one part from being shared with the next, which would hold them on the stack. */
        if ((part + 1) % together == 0)
            __asm__ volatile("" ::: "memory");
    }
}

/* memcpy() and initialisers would store half a vector at a time, which stalls the loads after them. */
TEMPLATE void copy_totals(int tokens, ivec to[GROUP][SIDES], ivec from[GROUP][SIDES]) {
    UNROLL for (int i = 0; i < SIDES * tokens; i++) {
        to[i / SIDES][i % SIDES] = from ? from[i / SIDES][i % SIDES] : (ivec){0};
    }
}

TEMPLATE void add_minimums(const format *f, bool spread, int tokens, const uint8_t *block, unsigned run,
                           const tn__quants *x, vec sums[GROUP][SIDES]) {
    x += (size_t)run * (size_t)tokens;
    UNROLL for (int i = 0; i < f->minimums; i++) {
        UNROLL for (int side = 0; side < SIDES; side++) {
            vec minimum = spread ? factors_of(f, block, run)->minimum[i][side]
                                 : read_minimum(f, side_of(f, block, side), run, i);
            UNROLL for (int t = 0; t < tokens; t++) {
                sums[t][side] =
                    vec_fma(minimum, vec_all(f->minimums == 2 ? x[t].half_sums[i] : x[t].sum), sums[t][side]);
            }
        }
    }
}

/* Scales a block's totals, and adds them to the results. */
TEMPLATE void finish_block(const format *f, bool spread, int tokens, const uint8_t *block, const tn__quants *x,
                           ivec totals[GROUP][SIDES], vec (*results)[SIDES]) {
    vec sums[GROUP][SIDES];
    UNROLL for (int side = 0; side < SIDES; side++) {
        vec scale = spread ? factors_of(f, block, (unsigned)f->runs - 1)->scale[side]
                           : read_scale(f, side_of(f, block, side));
        UNROLL for (int t = 0; t < tokens; t++) {
            vec total = is_multiplied(f) ? total_to_floats(totals[t][side]) : to_floats(totals[t][side]);
            sums[t][side] = vec_fma(total, scale * x[t].scale, results[t][side]);
        }
    }
    const unsigned runs = f->minimums ? (unsigned)f->runs : 0;
    if (spread ? tokens == GROUP : tokens <= UNROLLED_TOKENS) {
        UNROLL for (unsigned run = 0; run < runs; run++) {
            add_minimums(f, spread, tokens, block, run, x, sums);
        }
    } else {
        ROLLED for (unsigned run = 0; run < runs; run++) {
            add_minimums(f, spread, tokens, block, run, x, sums);
        }
    }
    UNROLL for (int t = 0; t < tokens; t++) {
        UNROLL for (int side = 0; side < SIDES; side++) {
            results[t][side] = sums[t][side];
        }
    }
}

#endif
