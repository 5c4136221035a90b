/* What the decoders are made of: sixteen whole numbers are unpacked as bytes, and then widened and scaled. */
#ifndef TENON_SDK_LAYOUTS_BYTES_H
#define TENON_SDK_LAYOUTS_BYTES_H

#include <tenon/half.h>
#include <tenon/sdk/blocks.h>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

typedef uint8_t bytes __attribute__((vector_size(16)));
typedef uint16_t shorts __attribute__((vector_size(16)));
typedef uint64_t longs __attribute__((vector_size(16)));

#define UNROLL _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")

TN_FOLDED uint16_t load16(const uint8_t *at) {
    uint16_t bits;
    memcpy(&bits, at, sizeof bits);
    return bits;
}

TN_FOLDED uint32_t load32(const uint8_t *at) {
    uint32_t bits;
    memcpy(&bits, at, sizeof bits);
    return bits;
}

TN_FOLDED float load_f16(const uint8_t *at) {
    return tn_f16_to_f32(load16(at));
}

/* The bits `mask << shift` of each of sixteen bytes. */
TN_FOLDED bytes load_fields(const uint8_t *at, int shift, uint8_t mask) {
    shorts loaded;
    memcpy(&loaded, at, sizeof loaded);
    return (bytes)(loaded >> shift) & mask;
}

/* For fields that are too small to reach the next byte. */
TN_FOLDED bytes shift_up(bytes fields, int shift) {
    return (bytes)((shorts)fields << shift);
}

/* Byte i is all ones where bit i is set. */
TN_FOLDED bytes spread_bits(uint32_t bits) {
    const uint64_t each = 0x0101010101010101, own = 0x8040201008040201;
    bytes copies = (bytes)(longs){(bits & 255) * each, (bits >> 8 & 255) * each}, mask = (bytes)(longs){own, own};
    return (bytes)((copies & mask) == mask);
}

/* The low bytes of two vectors whose high bytes are zero. */
TN_FOLDED bytes narrow(shorts first, shorts second) {
#if defined(__AVX2__)
    return (bytes)_mm_packus_epi16((__m128i)first, (__m128i)second);
#else
    typedef uint8_t half __attribute__((vector_size(8)));
    return (bytes)(longs){(uint64_t) __builtin_convertvector(first, half),
                          (uint64_t) __builtin_convertvector(second, half)};
#endif
}

/* The eight 2-bit fields of each word, lowest first. */
TN_FOLDED bytes spread_pairs(uint16_t first, uint16_t second) {
    const shorts to_top = {1 << 14, 1 << 12, 1 << 10, 1 << 8, 1 << 6, 1 << 4, 1 << 2, 1};
    return narrow(to_top * first >> 14, to_top * second >> 14);
}

TN_FOLDED bytes look_up(const int8_t table[16], bytes nibbles) {
#if defined(__AVX2__)
    return (bytes)_mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)table), (__m128i)nibbles);
#elif defined(__aarch64__)
    return (bytes)vqtbl1q_s8(vld1q_s8(table), (uint8x16_t)nibbles);
#else
    uint8_t found[16];
    memcpy(found, &nibbles, sizeof found);
    for (int i = 0; i < 16; i++)
        found[i] = (uint8_t)table[found[i]];
    memcpy(&nibbles, found, sizeof found);
    return nibbles;
#endif
}

/* to[i] = scale * quants[i] + offset, where the bytes are signed. */
TN_FOLDED void put_shifted(bytes quants, float scale, float offset, float *restrict to) {
#if defined(__AVX2__)
    __m128i halves[] = {(__m128i)quants, _mm_unpackhi_epi64((__m128i)quants, (__m128i)quants)};
    for (int i = 0; i < 2; i++)
        _mm256_storeu_ps(to + 8 * i, _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(halves[i])) * scale + offset);
#else
    int8_t values[16];
    memcpy(values, &quants, sizeof values);
    ROLLED for (int i = 0; i < 16; i++) {
        to[i] = scale * (float)values[i] + offset;
    }
#endif
}

/* Adding a negative zero changes no bit, so compilers leave it out. */
TN_FOLDED void put(bytes quants, float scale, float *restrict to) {
    put_shifted(quants, scale, -0.0f, to);
}

#endif
