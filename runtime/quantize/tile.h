/* From a tile of weights to the numbers that its blocks store. */
#ifndef TENON_QUANTIZE_TILE_H
#define TENON_QUANTIZE_TILE_H

#include <math.h>

#include "quantize/search.h"

/* A weight is about scale * quant + offset. Where a scheme has multipliers, a group's scale and offset are its
 * multipliers times the tile's units. */
typedef struct tile {
    float scales[MOST_GROUPS], offsets[MOST_GROUPS];
    float scale_multipliers[MOST_GROUPS], offset_multipliers[MOST_GROUPS];
    float scale_unit, offset_unit;
    bytes quants[TILE / 16]; /* counted from the lowest */
} tile;

/* Subnormal F16s are so far apart that the nearest could cut off the extreme weights. */
TN_FOLDED vec stored_scale(vec wanted) {
    vec nearest = nearest_f16(wanted), step = (vec)((ints)splat(0x1p-24f) | ((ints)wanted & INT32_MIN));
    return pick(magnitude(nearest) < magnitude(wanted) * 0.99f, nearest + step, nearest);
}

static inline float largest(const float *values, int count) {
    float found = 0;
    for (int i = 0; i < count; i++)
        found = fabsf(values[i]) > fabsf(found) ? values[i] : found;
    return found;
}

/* Sums over a tile, where a and b are what multiplies the scale's unit and the offset's in a weight. */
typedef struct unit_sums {
    double aa, ab, bb, ax, bx;
} unit_sums;

/* Tries the multipliers around those that are nearest to the free fit of the groups from `at`. */
TN_FOLDED void choose_multipliers(const scheme s, const groups *g, int at, tile *t, unit_sums *total) {
    float low = s.shifted ? 0 : (float)s.multipliers / -2, high = low + (float)s.multipliers - 1;
    vec scale_unit = splat(t->scale_unit), offset_unit = splat(t->offset_unit);
    vec first = whole(clamp(quotient(load(t->scales + at), scale_unit), low, high));
    vec first_offset = whole(clamp(quotient(load(t->offsets + at), offset_unit), low, high));
    vec best = splat(-FLT_MAX), a = {0}, b = {0};
    moments kept = {{0}, {0}, {0}};
    int side = 2 * s.nearby + 1;
    for (int i = 0; i < (s.shifted ? side * side : side); i++) {
        /* The nearest come first, and so win a tie. */
        int step = (i + s.nearby) % side - s.nearby, offset_step = (i / side + s.nearby) % side - s.nearby;
        vec tried = clamp(first + (float)step, low, high),
            tried_offset = clamp(first_offset + (float)offset_step, low, high);
        vec scale = tried * scale_unit * g->per_pitch,
            offset = (tried_offset * offset_unit - g->origin) * g->per_pitch;
        moments sums = round_groups(s, g, quotient(splat(1), scale), offset);
        vec gain = gain_of(s, g, sums, scale, offset);
        ints better = gain > best;
        best = greater(gain, best), a = pick(better, tried, a), b = pick(better, tried_offset, b);
        kept =
            (moments){pick(better, sums.q, kept.q), pick(better, sums.qq, kept.qq), pick(better, sums.qx, kept.qx)};
    }
    store(t->scale_multipliers + at, a), store(t->offset_multipliers + at, b);
    vec aa = a * a * kept.qq, ax = a * (g->pitch * kept.qx + g->origin * kept.q);
    vec ab = a * b * kept.q, bb = b * b * (float)s.length,
        bx = b * (g->pitch * g->sum + g->origin * (float)s.length);
    for (int i = 0; i < LANES; i++) {
        total->aa += aa[i], total->ax += ax[i];
        if (s.shifted)
            total->ab += ab[i], total->bb += bb[i], total->bx += bx[i];
    }
}

/* The largest scale and offset fix the units. Once the multipliers are chosen, the units are fitted to them. */
TN_FOLDED void share_units(const scheme s, const groups *sets, tile *t) {
    const int count = TILE / s.length;
    float reach = s.shifted ? (float)s.multipliers - 1 : (float)s.multipliers / -2;
    vec units = stored_scale((vec){largest(t->scales, count), s.shifted ? largest(t->offsets, count) : 0} / reach);
    t->scale_unit = units[0], t->offset_unit = units[1];
    unit_sums sums = {0};
    for (int at = 0; at < count; at += LANES)
        choose_multipliers(s, &sets[at / LANES], at, t, &sums);

    double determinant = sums.aa * sums.bb - sums.ab * sums.ab;
    if (s.shifted && determinant > 1e-3 * sums.aa * sums.bb)
        units = (vec){(float)((sums.ax * sums.bb - sums.bx * sums.ab) / determinant),
                      (float)((sums.bx * sums.aa - sums.ax * sums.ab) / determinant)};
    else if (sums.aa > 0)
        units[0] = (float)((sums.ax - units[1] * sums.ab) / sums.aa);
    units = nearest_f16(units);
    t->scale_unit = units[0], t->offset_unit = units[1];
    for (int at = 0; at < count; at += LANES) {
        store(t->scales + at, load(t->scale_multipliers + at) * t->scale_unit);
        store(t->offsets + at, load(t->offset_multipliers + at) * t->offset_unit);
    }
}

TN_FOLDED ints quant_index(const scheme s, vec t) {
    ints quants = rounded_bits(clamp(t, (float)s.lowest, (float)s.highest));
    return s.uneven ? (ints)nearest_level((pairs)quants) & 15 : quants - (rounded_bits(splat(0)) + s.lowest);
}

TN_FOLDED void quantize_tile(const scheme s, const float *x, const float *importance, tile *t) {
    const int count = TILE / s.length;
    groups sets[MOST_GROUPS / LANES];
    for (int at = 0; at < count; at += LANES) {
        groups *g = &sets[at / LANES];
        load_groups(s, x + at * s.length, g);
        load_importance(s, importance ? importance + at * s.length : NULL, g);
        line best = fit_freely(s, g);
        vec scale = best.scale * g->pitch, offset = best.offset * g->pitch + g->origin;
        store(t->scales + at, s.multipliers ? scale : stored_scale(scale));
        store(t->offsets + at, s.multipliers || !s.shifted ? offset : nearest_f16(offset));
    }
    if (s.multipliers)
        share_units(s, sets, t);

    float factors[MOST_GROUPS];
    for (int at = 0; at < count; at += LANES)
        store(factors + at, quotient(splat(1), load(t->scales + at)));
    for (int run = 0; run < TILE / 16; run++) {
        int group = run * 16 / s.length;
        ints indices[16 / LANES];
        for (int i = 0; i < 16 / LANES; i++) {
            vec weights = load(x + 16 * run + LANES * i);
            indices[i] = quant_index(s, (s.shifted ? weights - t->offsets[group] : weights) * factors[group]);
        }
        t->quants[run] = narrow(indices);
    }
}

#endif
