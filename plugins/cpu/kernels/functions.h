/* Elementary functions of vectors. Each lane is worked alone, and NaN stays NaN. */
#ifndef TENON_CPU_FUNCTIONS_H
#define TENON_CPU_FUNCTIONS_H

#include "vector.h"

/* The coefficients come highest power first. */
TEMPLATE vec polynomial(vec x, const float *coefficients, size_t count) {
    vec sum = vec_all(coefficients[0]);
    UNROLL for (size_t i = 1; i < count; i++) {
        sum = vec_fma(sum, x, vec_all(coefficients[i]));
    }
    return sum;
}

#define POLYNOMIAL(x, ...)                                                                                         \
    polynomial(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

TEMPLATE vec vec_abs(vec x) {
    return (vec)((ivec)x & INT32_MAX);
}

/* exp(x) = 2^n exp(r) with |r| <= ln(2) / 2, and exp(r) by its series to r^6: the relative error is under 3e-7.
 * Exactly 0 below -87, and no larger than exp(88). Up to four vectors go through it in step, since each is one long
 * chain of operations that wait for each other. */
TEMPLATE void vec_exp_each(vec *x, const size_t count) {
    static const float coefficients[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
    const vec rounder = vec_all(0x1.8p23f);
    vec r[4], power[4];
    UNROLL for (size_t i = 0; i < count; i++) {
        vec bounded = vec_min(vec_all(88), vec_max(vec_all(-87), x[i]));
        vec shifted = vec_fma(bounded, vec_all(1.44269504f), rounder), n = shifted - rounder;
        r[i] = vec_fma(n, vec_all(2.12194440e-4f), vec_fma(n, vec_all(-0.693359375f), bounded));
        power[i] = (vec)((ivec)(((uvec)shifted + 127) << 23) & ~(x[i] < -87.0f));
        x[i] = vec_all(1.0f / 720);
    }
    UNROLL for (size_t term = 0; term < sizeof coefficients / sizeof *coefficients; term++) {
        UNROLL for (size_t i = 0; i < count; i++) {
            x[i] = vec_fma(x[i], r[i], vec_all(coefficients[term]));
        }
    }
    UNROLL for (size_t i = 0; i < count; i++) {
        x[i] *= power[i];
    }
}

TEMPLATE vec vec_exp(vec x) {
    vec_exp_each(&x, 1);
    return x;
}

TEMPLATE vec vec_sigmoid(vec x) {
    return 1.0f / (vec_exp(-x) + 1.0f);
}

/* Near 0 by its series, where the difference would cancel. */
TEMPLATE vec vec_tanh(vec x) {
    vec near = x * POLYNOMIAL(x * x, 62.0f / 2835, -17.0f / 315, 2.0f / 15, -1.0f / 3, 1);
    vec fall = vec_exp(vec_abs(x) * -2.0f), far = (1.0f - fall) / (1.0f + fall);
    return vec_select(vec_abs(x) < 0.3f, near, (vec)((ivec)far | ((ivec)x & INT32_MIN)));
}

/* log(1 + exp(x)). With u = exp(-|x|), log(1 + u) = 2 artanh(u / (2 + u)), whose series falls by 9 or more a term.
 */
TEMPLATE vec vec_softplus(vec x) {
    vec u = vec_exp(-vec_abs(x)), s = u / (u + 2.0f);
    vec series = POLYNOMIAL(s * s, 2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2);
    return vec_fma(series, s, vec_max(vec_all(0), x));
}

/* (1 + erf(x / sqrt(2))) / 2 within 3e-7, by formula 26.2.17 of Abramowitz and Stegun. */
TEMPLATE vec vec_normal_below(vec x) {
    vec t = 1.0f / vec_fma(vec_abs(x), vec_all(0.2316419f), vec_all(1));
    vec series = POLYNOMIAL(t, 1.330274429f, -1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f);
    vec tail = series * (t * 0.398942280f) * vec_exp(x * x * -0.5f);
    return vec_select(x < 0.0f, tail, 1.0f - tail);
}

#endif
