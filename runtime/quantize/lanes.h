/* The quantisers work on tiles of 256 weights, and give each group of a tile a lane of its own. No sum crosses
 * lanes and nothing is fused, so the number of lanes changes no bit. */
#ifndef TENON_QUANTIZE_LANES_H
#define TENON_QUANTIZE_LANES_H

#include <stdbool.h>
#include <tenon/half.h>
#include <tenon/types.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#ifdef __AVX2__
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif
enum { TILE = 256, MOST_GROUPS = 16, MOST_LENGTH = 32 };

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef int16_t pairs __attribute__((vector_size(4 * LANES))); /* two numbers to a lane */
typedef uint8_t bytes __attribute__((vector_size(16)));
typedef uint16_t shorts __attribute__((vector_size(16)));

TN_FOLDED vec splat(float value) {
    return value - (vec){0};
}

TN_FOLDED vec load(const float *from) {
    vec loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

TN_FOLDED void store(float *to, vec values) {
    memcpy(to, &values, sizeof values);
}

TN_FOLDED vec pick(ints mask, vec yes, vec no) {
    return (vec)((mask & (ints)yes) | (~mask & (ints)no));
}

TN_FOLDED vec magnitude(vec x) {
    return (vec)((ints)x & INT32_MAX);
}

TN_FOLDED vec lesser(vec a, vec b) {
#if defined(__AVX2__)
    return _mm256_min_ps(a, b);
#elif defined(__x86_64__)
    return _mm_min_ps(a, b);
#else
    return pick(a < b, a, b);
#endif
}

TN_FOLDED vec greater(vec a, vec b) {
#if defined(__AVX2__)
    return _mm256_max_ps(a, b);
#elif defined(__x86_64__)
    return _mm_max_ps(a, b);
#else
    return pick(a > b, a, b);
#endif
}

TN_FOLDED vec clamp(vec x, float low, float high) {
    return lesser(greater(x, splat(low)), splat(high));
}

/* Adding this to a small number leaves its nearest whole number in the low bits. */
#define ROUNDER 12582912.0f

TN_FOLDED vec whole(vec x) {
    return x + ROUNDER - ROUNDER;
}

/* Zero where `below` is. */
TN_FOLDED vec quotient(vec above, vec below) {
    ints is_zero = below == 0;
    return (vec)(~is_zero & (ints)(above / pick(is_zero, splat(1), below)));
}

/* The nearest whole numbers, of which the low 16 bits are right. */
TN_FOLDED ints rounded_bits(vec x) {
    return (ints)(x + ROUNDER);
}

TN_FOLDED pairs pair_up(vec first, vec second) {
    typedef uint32_t words __attribute__((vector_size(4 * LANES)));
    return (pairs)(((words)rounded_bits(first) & 0xffff) | (words)rounded_bits(second) << 16);
}

TN_FOLDED pairs clamp_pairs(pairs x, int16_t low, int16_t high) {
#if defined(__AVX2__)
    return (pairs)_mm256_min_epi16(_mm256_max_epi16((__m256i)x, _mm256_set1_epi16(low)), _mm256_set1_epi16(high));
#else
    pairs under = x<low, over = x> high;
    return (under & low) | (over & high) | (x & ~(under | over));
#endif
}

/* a * b / 2^15, rounded, for b below 2^13. */
TN_FOLDED pairs scale_pairs(pairs a, pairs b) {
#if defined(__AVX2__)
    return (pairs)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return ((pairs)_mm_mulhi_epi16((__m128i)a, (__m128i)(b * 4)) + 1) >> 1;
#else
    for (int i = 0; i < 2 * LANES; i++)
        a[i] = (int16_t)((a[i] * b[i] + (1 << 14)) >> 15);
    return a;
#endif
}

/* The sum of each lane's two products. */
TN_FOLDED ints dot_pairs(pairs a, pairs b) {
#if defined(__AVX2__)
    return (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (ints)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    ints sums;
    for (int i = 0; i < LANES; i++)
        sums[i] = a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
    return sums;
#endif
}

/* The indices are from 0 to 15. */
TN_FOLDED pairs look_up(const int8_t table[16], pairs indices) {
#ifdef __AVX2__
    __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (pairs)_mm256_shuffle_epi8(entries, (__m256i)(indices << 8)) >> 8;
#else
    for (int i = 0; i < 2 * LANES; i++)
        indices[i] = (int16_t)table[indices[i]];
    return indices;
#endif
}

/* Sixteen lanes, each from 0 to 255. */
TN_FOLDED bytes narrow(const ints from[16 / LANES]) {
#if defined(__AVX2__)
    __m256i halves = _mm256_packs_epi32((__m256i)from[0], (__m256i)from[1]);
    __m128i fours = _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    return (bytes)_mm_shuffle_epi32(fours, 0xd8);
#elif defined(__x86_64__)
    return (bytes)_mm_packus_epi16(_mm_packs_epi32((__m128i)from[0], (__m128i)from[1]),
                                   _mm_packs_epi32((__m128i)from[2], (__m128i)from[3]));
#else
    bytes narrowed;
    for (int i = 0; i < 16; i++)
        narrowed[i] = (uint8_t)from[i / LANES][i % LANES];
    return narrowed;
#endif
}

/* Bit i is the top one of byte i. */
TN_FOLDED uint16_t top_bits(bytes from) {
#ifdef __x86_64__
    return (uint16_t)_mm_movemask_epi8((__m128i)from);
#else
    uint16_t bits = 0;
    for (int i = 0; i < 16; i++)
        bits |= (uint16_t)(from[i] >> 7 << i);
    return bits;
#endif
}

/* Lane j of to[i] is from[j * stride + i], for i below 4. */
TN_FOLDED void load_columns(const float *from, int stride, vec to[4]) {
#ifdef __AVX2__
    vec rows[4];
    for (int j = 0; j < 4; j++)
        rows[j] = _mm256_loadu2_m128(from + (j + 4) * stride, from + j * stride);
    vec a = _mm256_unpacklo_ps(rows[0], rows[1]), b = _mm256_unpacklo_ps(rows[2], rows[3]);
    vec c = _mm256_unpackhi_ps(rows[0], rows[1]), d = _mm256_unpackhi_ps(rows[2], rows[3]);
    to[0] = _mm256_shuffle_ps(a, b, 0x44), to[1] = _mm256_shuffle_ps(a, b, 0xee);
    to[2] = _mm256_shuffle_ps(c, d, 0x44), to[3] = _mm256_shuffle_ps(c, d, 0xee);
#else
    for (int i = 0; i < 4; i++)
        to[i] = (vec){from[i], from[stride + i], from[2 * stride + i], from[3 * stride + i]};
#endif
}

/* The nearest values that an F16 holds. */
TN_FOLDED vec nearest_f16(vec x) {
    vec size = lesser(magnitude(x), splat(65504));
    vec rounder = (vec)((ints)greater(size, splat(0x1p-14f)) & 0x7f800000) * 8192;
    return (vec)((ints)(size + rounder - rounder) | ((ints)x & INT32_MIN));
}

#endif
