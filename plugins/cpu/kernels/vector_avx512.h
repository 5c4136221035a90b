/* The part of vector.h for AVX-512. */
#ifndef TENON_CPU_VECTOR_AVX512_H
#define TENON_CPU_VECTOR_AVX512_H

#include <immintrin.h>

TEMPLATE vec vec_all(float value) {
    return _mm512_set1_ps(value);
}

TEMPLATE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

TEMPLATE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}

TEMPLATE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}

TEMPLATE uvec vec_load_halves(const void *from) {
    return (uvec)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

TEMPLATE vec vec_load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

TEMPLATE void vec_store_f16(void *to, vec value) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

TEMPLATE ivec vec_load_int8(const void *from) {
    return (ivec)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

TEMPLATE ivec vec_look_up(const int8_t *table, ivec indices) {
    return (ivec)_mm512_permutexvar_epi32((__m512i)indices, (__m512i)vec_load_int8(table));
}

TEMPLATE bool vec_any(ivec mask) {
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
}

#endif
