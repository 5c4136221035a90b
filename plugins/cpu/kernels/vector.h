/* Vectors of floats, as wide as the variant has them. Arithmetic is written with C's operators. */
#ifndef TENON_CPU_VECTOR_H
#define TENON_CPU_VECTOR_H

#include <stdbool.h>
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

TEMPLATE vec vec_select(ivec mask, vec set, vec clear) {
    return (vec)((mask & (ivec)set) | (~mask & (ivec)clear));
}

/* Moved into place, an F16 is its value over 2^112, subnormals included. */
TEMPLATE vec vec_from_f16(uvec halves) {
    vec magnitude = (vec)((halves & 0x7fff) << 13) * 0x1p112f;
    return (vec)((ivec)magnitude | ((magnitude >= 65536.0f) & 0x7f800000) | (ivec)((halves & 0x8000) << 16));
}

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

TEMPLATE ivec vec_load_int8(const void *from) {
    return (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

/* In a table of 16. */
TEMPLATE ivec vec_look_up(const int8_t *table, ivec indices) {
    __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (ivec)_mm256_shuffle_epi8(both, (__m256i)(indices << 24)) >> 24;
}

TEMPLATE bool vec_any(ivec mask) {
    return _mm256_movemask_ps((vec)mask) != 0;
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

TEMPLATE vec vec_max(vec a, vec b) {
    return vec_select(a > b, a, b);
}

TEMPLATE vec vec_min(vec a, vec b) {
    return vec_select(a < b, a, b);
}

TEMPLATE uvec vec_load_halves(const void *from) {
    hvec halves;
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, uvec);
}

TEMPLATE vec vec_load_f16(const void *from) {
    return vec_from_f16(vec_load_halves(from));
}

TEMPLATE vec vec_load_bf16(const void *from) {
    return (vec)(vec_load_halves(from) << 16);
}

TEMPLATE void vec_store_f16(void *to, vec value) {
    hvec halves = {tn_f32_to_f16(value[0]), tn_f32_to_f16(value[1]), tn_f32_to_f16(value[2]),
                   tn_f32_to_f16(value[3])};
    memcpy(to, &halves, sizeof halves);
}

/* Each lane moves its byte to the top by a product, since not every host can shift lanes by different counts. */
TEMPLATE ivec vec_load_int8(const void *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (ivec)((uvec){1u << 24, 1u << 16, 1u << 8, 1} * word) >> 24;
}

TEMPLATE ivec vec_look_up(const int8_t *table, ivec indices) {
    return (ivec){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

TEMPLATE bool vec_any(ivec mask) {
    return (mask[0] | mask[1] | mask[2] | mask[3]) != 0;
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

/* The sums of four vectors, in the first four lanes. */
TEMPLATE vec vec_sum_four(const vec *values) {
#ifdef __AVX2__
    vec halves = _mm256_hadd_ps(_mm256_hadd_ps(values[0], values[1]), _mm256_hadd_ps(values[2], values[3]));
    return halves + _mm256_permute2f128_ps(halves, halves, 1);
#else
    return (vec){vec_sum(values[0]), vec_sum(values[1]), vec_sum(values[2]), vec_sum(values[3])};
#endif
}

#endif
