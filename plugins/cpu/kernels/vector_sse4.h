/* The part of vector.h for SSE4.1. */
#ifndef TENON_CPU_VECTOR_SSE4_H
#define TENON_CPU_VECTOR_SSE4_H

#include <smmintrin.h>

TEMPLATE vec vec_all(float value) {
    return _mm_set1_ps(value);
}

TEMPLATE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}

TEMPLATE vec vec_max(vec a, vec b) {
    return _mm_max_ps(a, b);
}

TEMPLATE vec vec_min(vec a, vec b) {
    return _mm_min_ps(a, b);
}

TEMPLATE uvec vec_load_halves(const void *from) {
    return (uvec)_mm_cvtepu16_epi32(_mm_loadl_epi64(from));
}

TEMPLATE vec vec_load_f16(const void *from) {
    return vec_from_f16(vec_load_halves(from));
}

TEMPLATE void vec_store_f16(void *to, vec value) {
    uint16_t halves[] = {tn_f32_to_f16(value[0]), tn_f32_to_f16(value[1]), tn_f32_to_f16(value[2]),
                         tn_f32_to_f16(value[3])};
    memcpy(to, halves, sizeof halves);
}

TEMPLATE ivec vec_load_int8(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (ivec)_mm_cvtepi8_epi32(_mm_cvtsi32_si128(word));
}

TEMPLATE ivec vec_look_up(const int8_t *table, ivec indices) {
    return (ivec)_mm_shuffle_epi8(_mm_loadu_si128((const void *)table), (__m128i)(indices << 24)) >> 24;
}

TEMPLATE bool vec_any(ivec mask) {
    return _mm_movemask_ps((vec)mask) != 0;
}

#endif
