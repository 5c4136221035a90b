/* Vectors of floats, as wide as the variant has them. Arithmetic is written with C's operators. */
#ifndef TENON_CPU_VECTOR_H
#define TENON_CPU_VECTOR_H

#include <tenon/half.h>
#include <tenon/types.h>

#ifdef __AVX2__
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif

/* For templates: functions whose constant arguments must fold away. With a sanitizer's checks in every copy they
 * would take many minutes to compile, so there they stay functions. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__OPTIMIZE__)
#define TEMPLATE static inline
#define UNROLL
#else
#define TEMPLATE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define ROLLED _Pragma("GCC unroll 1")

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

#ifdef __AVX2__

TEMPLATE vec vec_all(float value) {
    return _mm256_set1_ps(value);
}

TEMPLATE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

/* Both give `b` if either is NaN. */
TEMPLATE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}

TEMPLATE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}

TEMPLATE vec vec_load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

TEMPLATE vec vec_load_bf16(const void *from) {
    return (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(from)), 16);
}

TEMPLATE void vec_store_f16(void *to, vec value) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

#else

typedef uint16_t hvec __attribute__((vector_size(2 * LANES)));

TEMPLATE vec vec_all(float value) {
    return (vec){value, value, value, value};
}

/* Rounds twice: not every host can fuse them, and within a variant it is the same everywhere. */
TEMPLATE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}

TEMPLATE ivec vec_select(ivec mask, ivec set, ivec clear) {
    return (mask & set) | (~mask & clear);
}

TEMPLATE vec vec_max(vec a, vec b) {
    return (vec)vec_select(a > b, (ivec)a, (ivec)b);
}

TEMPLATE vec vec_min(vec a, vec b) {
    return (vec)vec_select(a < b, (ivec)a, (ivec)b);
}

TEMPLATE uvec vec_load_halves(const void *from) {
    hvec halves;
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, uvec);
}

/* Moved into place, an F16 is its value over 2^112, subnormals included. */
TEMPLATE vec vec_load_f16(const void *from) {
    uvec halves = vec_load_halves(from);
    vec magnitude = (vec)((halves & 0x7fff) << 13) * 0x1p112f;
    return (vec)((ivec)magnitude | ((magnitude >= 65536.0f) & 0x7f800000) | (ivec)((halves & 0x8000) << 16));
}

TEMPLATE vec vec_load_bf16(const void *from) {
    return (vec)(vec_load_halves(from) << 16);
}

TEMPLATE void vec_store_f16(void *to, vec value) {
    hvec halves = {tn_f32_to_f16(value[0]), tn_f32_to_f16(value[1]), tn_f32_to_f16(value[2]),
                   tn_f32_to_f16(value[3])};
    memcpy(to, &halves, sizeof halves);
}

#endif

TEMPLATE vec vec_load(const void *from) {
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

TEMPLATE void vec_store(void *to, vec value) {
    memcpy(to, &value, sizeof value);
}

/* The first `count` lanes, if there are fewer than LANES; the others read as zero. */
TEMPLATE vec vec_load_some(const float *from, size_t count) {
    if (count >= LANES)
        return vec_load(from);
    vec value = {0};
    memcpy(&value, from, count * sizeof(float));
    return value;
}

TEMPLATE void vec_store_some(float *to, vec value, size_t count) {
    if (count >= LANES)
        vec_store(to, value);
    else
        memcpy(to, &value, count * sizeof(float));
}

TEMPLATE size_t element_bytes(tn_type type) {
    return type == TN_TYPE_F32 ? 4 : 2;
}

/* From element `index` of an array of F32, F16 or BF16. */
TEMPLATE vec vec_load_as(tn_type type, const void *array, size_t index) {
    const uint8_t *from = (const uint8_t *)array + index * element_bytes(type);
    return type == TN_TYPE_F32 ? vec_load(from) : type == TN_TYPE_F16 ? vec_load_f16(from) : vec_load_bf16(from);
}

TEMPLATE float vec_sum(vec value) {
    float sum = 0;
    UNROLL for (int i = 0; i < LANES; i += 2) {
        sum += value[i] + value[i + 1];
    }
    return sum;
}

TEMPLATE float vec_highest(vec value) {
    float highest = value[0];
    UNROLL for (int i = 1; i < LANES; i++) {
        highest = value[i] > highest ? value[i] : highest;
    }
    return highest;
}

/* exp(x) = 2^n exp(r) with |r| <= ln(2) / 2, and exp(r) by its series to r^6: the relative error is under 3e-7.
 * Exactly 0 below -87, and no larger than exp(88). NaN stays NaN. */
TEMPLATE vec vec_exp(vec x) {
    const vec rounder = vec_all(0x1.8p23f);
    vec bounded = vec_min(vec_all(88), vec_max(vec_all(-87), x));
    vec shifted = vec_fma(bounded, vec_all(1.44269504f), rounder), n = shifted - rounder;
    vec r = vec_fma(n, vec_all(2.12194440e-4f), vec_fma(n, vec_all(-0.693359375f), bounded));
    vec series = vec_fma(r, vec_all(1.0f / 720), vec_all(1.0f / 120));
    series = vec_fma(series, r, vec_all(1.0f / 24));
    series = vec_fma(series, r, vec_all(1.0f / 6));
    series = vec_fma(series, r, vec_all(0.5f));
    series = vec_fma(series, r, vec_all(1));
    series = vec_fma(series, r, vec_all(1));
    vec power = (vec)((((uvec)shifted + 127) & 255) << 23);
    return (vec)((ivec)(series * power) & ~(x < -87.0f));
}

#endif
