/* The part of vector.h for AVX2 with FMA and F16C. */
#ifndef TENON_CPU_VECTOR_AVX2_H
#define TENON_CPU_VECTOR_AVX2_H

#include <immintrin.h>

TEMPLATE vec vec_all(float value) {
    return _mm256_set1_ps(value);
}

TEMPLATE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

TEMPLATE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}

TEMPLATE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}

TEMPLATE uvec vec_load_halves(const void *from) {
    return (uvec)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

TEMPLATE vec vec_load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

TEMPLATE void vec_store_f16(void *to, vec value) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

TEMPLATE ivec vec_load_int8(const void *from) {
    return (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

TEMPLATE ivec vec_look_up(const int8_t *table, ivec indices) {
    __m256i tables = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (ivec)_mm256_shuffle_epi8(tables, (__m256i)(indices << 24)) >> 24;
}

TEMPLATE bool vec_any(ivec mask) {
    return _mm256_movemask_ps((vec)mask) != 0;
}

#endif
