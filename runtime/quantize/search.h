/* Choosing a scale, and for some types an offset, that give each group of weights the least squared error. A guess
 * is only used to round the weights; the best line through those quants then follows from three sums. To make
 * guesses cheap, the weights are first put on a grid of 16-bit integers. */
#ifndef TENON_QUANTIZE_SEARCH_H
#define TENON_QUANTIZE_SEARCH_H

#include <float.h>
#include <tenon/sdk/blocks.h>

#include "quantize/lanes.h"

enum { GRID = 2048 };

/* What a type stores of a group, and how hard to search. It folds to constants. */
typedef struct scheme {
    int length;          /* of a group */
    int lowest, highest; /* quants */
    bool uneven;         /* the quants are tn_iq4_levels, not all the whole numbers */
    bool shifted;        /* there is an offset, and the quants start at 0 */
    int multipliers;     /* how many values a group's multiplier has; 0 if its scale is an F16 of its own */
    int guesses;
    int mirrored;      /* more guesses, that give the extreme weight the highest quant and not the lowest */
    int stride;        /* if shifted, guess i at the low end goes with guess i * stride at the high end */
    float least, most; /* how far past the last quant the guesses put an extreme weight */
    int repeats;       /* of taking the best line so far for a guess */
    int nearby;        /* how far from those nearest to that line other multipliers are tried */
} scheme;

/* A weight is origin + pitch * x. If the scheme is shifted x runs from 0 to GRID; if not, the origin is 0 and the
 * extreme weight is at GRID. */
typedef struct groups {
    pairs x[MOST_LENGTH / 2];
    pairs importance[MOST_LENGTH / 2]; /* how many times each counts in the sums, if weighted */
    bool weighted;
    vec origin, pitch, per_pitch;
    vec sum; /* of x, if shifted */
} groups;

/* Sums over a group that is rounded to the quants q. */
typedef struct moments {
    vec q, qq, qx;
} moments;

/* x is about scale * q + offset. The gain is the sum of x^2 less that of the squared errors. */
typedef struct line {
    vec scale, offset, gain;
} line;

TN_FOLDED vec sum_pairs(pairs x) {
    return __builtin_convertvector(dot_pairs(x, (pairs){0} + 1), vec);
}

TN_FOLDED void load_importance(const scheme s, const float *importance, groups *g) {
    g->weighted = importance && !s.shifted;
    for (int i = 0; g->weighted && i < s.length; i += 4) {
        vec four[4];
        load_columns(importance + i, s.length, four);
        g->importance[i / 2] = pair_up(four[0], four[1]), g->importance[i / 2 + 1] = pair_up(four[2], four[3]);
    }
}

TN_FOLDED void load_groups(const scheme s, const float *from, groups *g) {
    vec weights[MOST_LENGTH], low = splat(s.multipliers ? 0 : FLT_MAX), high = splat(-FLT_MAX);
    for (int i = 0; i < s.length; i += 4) {
        vec *four = weights + i;
        load_columns(from + i, s.length, four);
        low = lesser(low, lesser(lesser(four[0], four[1]), lesser(four[2], four[3])));
        high = greater(high, greater(greater(four[0], four[1]), greater(four[2], four[3])));
    }
    /* No F16 scale can tell a span this small from none, and its inverse could overflow. */
    vec span = s.shifted ? high - low : pick(high > -low, high, low);
    g->pitch = (vec)((ints)span & (magnitude(span) > 0x1p-32f)) / GRID;
    g->per_pitch = quotient(splat(1), g->pitch);
    g->origin = s.shifted ? low : splat(0);
    pairs sums = {0};
    for (int i = 0; i < s.length / 2; i++) {
        g->x[i] =
            pair_up((weights[2 * i] - g->origin) * g->per_pitch, (weights[2 * i + 1] - g->origin) * g->per_pitch);
        if (s.shifted)
            sums += g->x[i] - GRID / 2;
    }
    g->sum = sum_pairs(sums) + (float)s.length * GRID / 2;
}

/* The index of the nearest of tn_iq4_levels. Within a run of sixteen numbers it changes at most once. */
TN_FOLDED pairs nearest_level(pairs t) {
    static const int8_t first_index[16] = {8, 9, 11, 12, 13, 14, 14, 15, 0, 1, 1, 2, 3, 4, 5, 7};
    static const int8_t lasts_until[16] = {6, 18, 45, 60, 78, 95, 100, 127, -116, -97, -94, -75, -58, -43, -29, -5};
    pairs run = t >> 4 & 15;
    return look_up(first_index, run) - (t > look_up(lasts_until, run));
}

/* Rounds (x - offset) * factor. Nearly all the time is spent here. */
TN_FOLDED moments sum_quants(const scheme s, const bool weighted, const groups *g, vec factor, vec offset) {
    factor = clamp(factor * 32768, -8191, 8191), offset = clamp(offset, -8 * GRID, 8 * GRID);
    pairs factors = pair_up(factor, factor), offsets = pair_up(offset, offset), q_sums = {0};
    ints qq = {0}, qx = {0};
    _Pragma("GCC unroll 8") for (int i = 0; i < s.length / 2; i++) {
        pairs q = scale_pairs(s.shifted ? g->x[i] - offsets : g->x[i], factors);
        q = clamp_pairs(q, (int16_t)s.lowest, (int16_t)s.highest);
        if (s.uneven)
            q = look_up(tn_iq4_levels, nearest_level(q));
        pairs counted = weighted ? q * g->importance[i] : q;
        q_sums += q, qq += dot_pairs(counted, q), qx += dot_pairs(counted, g->x[i]);
    }
    return (moments){sum_pairs(q_sums), __builtin_convertvector(qq, vec), __builtin_convertvector(qx, vec)};
}

TN_FOLDED moments round_groups(const scheme s, const groups *g, vec factor, vec offset) {
    return !s.shifted && g->weighted ? sum_quants(s, true, g, factor, offset)
                                     : sum_quants(s, false, g, factor, offset);
}

TN_FOLDED vec gain_of(const scheme s, const groups *g, moments sums, vec scale, vec offset) {
    vec gain = scale * (2 * sums.qx - scale * sums.qq);
    return s.shifted ? gain + offset * (2 * (g->sum - scale * sums.q) - offset * (float)s.length) : gain;
}

/* Keeps the least-squares line through the guess's quants, where it is the best so far. The divisors are whole
 * numbers, and zero only where the dividends are. */
TN_FOLDED void try_guess(const scheme s, const groups *g, vec factor, vec offset, line *best) {
    moments sums = round_groups(s, g, factor, offset);
    vec scale = sums.qx / greater(sums.qq, splat(1)), gain = scale * sums.qx;
    if (s.shifted) {
        float length = (float)s.length;
        scale = (length * sums.qx - sums.q * g->sum) / greater(length * sums.qq - sums.q * sums.q, splat(1));
        offset = (g->sum - scale * sums.q) / length;
        gain = scale * sums.qx + offset * g->sum;
    }
    if (s.shifted && s.multipliers) { /* these types can only subtract */
        offset = lesser(offset, -g->origin * g->per_pitch);
        scale = greater(sums.qx - offset * sums.q, splat(0)) / greater(sums.qq, splat(1));
        gain = gain_of(s, g, sums, scale, offset);
    }
    ints better = gain > best->gain;
    *best = (line){pick(better, scale, best->scale), pick(better, offset, best->offset), greater(gain, best->gain)};
}

/* Guess i of `count`, spread evenly. */
TN_FOLDED float excess(const scheme s, int i, int count) {
    return s.least + (s.most - s.least) * ((float)i + 0.5f) / (float)count;
}

/* The best scale and offset, if they could be any numbers. */
TN_FOLDED line fit_freely(const scheme s, const groups *g) {
    line best = {{0}, {0}, {0}};
    _Pragma("GCC unroll 4") for (int i = 0; i < s.guesses; i++) {
        float past = excess(s, i, s.guesses), levels = (float)s.lowest - past;
        if (s.shifted)
            levels = (float)s.highest + past + excess(s, (i * s.stride + s.stride / 2) % s.guesses, s.guesses);
        try_guess(s, g, splat(levels / GRID), splat(s.shifted ? GRID * past / levels : 0), &best);
    }
    for (int i = 0; i < s.mirrored; i++)
        try_guess(s, g, splat(((float)s.highest + excess(s, i, s.mirrored)) / GRID), splat(0), &best);
    for (int i = 0; i < s.repeats; i++)
        try_guess(s, g, quotient(splat(1), best.scale), best.offset, &best);
    return best;
}

#endif
