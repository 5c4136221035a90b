/* The 16-bit float types in portable C. Narrowing rounds to the nearest, ties to even. */
#ifndef TENON_HALF_H
#define TENON_HALF_H

#include <stdint.h>
#include <string.h>

static inline float tn_f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t tn_f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Selects by masks, so that loops over it vectorise. */
static inline float tn_f16_to_f32(uint16_t half) {
    uint32_t magnitude = half & 0x7fffu;
    uint32_t is_special = -(uint32_t)(magnitude >= 0x7c00), is_small = -(uint32_t)(magnitude < 0x0400);
    uint32_t normal = (magnitude << 13) + (112u << 23) + (is_special & 112u << 23);
    uint32_t small = tn_f32_bits((float)(int32_t)magnitude * 5.9604644775390625e-8f); /* 2^-24 */
    return tn_f32_from_bits((uint32_t)(half & 0x8000u) << 16 | (small & is_small) | (normal & ~is_small));
}

static inline uint16_t tn_f32_to_f16(float value) {
    uint32_t sign = tn_f32_bits(value) >> 16 & 0x8000u, magnitude = tn_f32_bits(value) & 0x7fffffffu;
    if (magnitude >= 143u << 23)
        return (uint16_t)(sign | (magnitude > 0x7f800000u ? 0x7e00u : 0x7c00u));
    /* Adding 0.5 leaves the value in units of 2^-24 in the low bits, rounded by the hardware. */
    if (magnitude < 113u << 23)
        return (uint16_t)(sign | (tn_f32_bits(tn_f32_from_bits(magnitude) + 0.5f) - tn_f32_bits(0.5f)));
    return (uint16_t)(sign | (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1)) >> 13);
}

static inline float tn_bf16_to_f32(uint16_t half) {
    return tn_f32_from_bits((uint32_t)half << 16);
}

static inline uint16_t tn_f32_to_bf16(float value) {
    uint32_t bits = tn_f32_bits(value);
    if ((bits & 0x7fffffffu) > 0x7f800000u)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
}

#endif
