/* The part of vector.h for AArch64. */
#ifndef TENON_CPU_VECTOR_NEON_H
#define TENON_CPU_VECTOR_NEON_H

#include <arm_neon.h>

TEMPLATE vec vec_all(float value) {
    return vdupq_n_f32(value);
}

TEMPLATE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}

/* The processor's own maximum and minimum would give NaN if `a` is. */
TEMPLATE vec vec_max(vec a, vec b) {
    return vec_select(a > b, a, b);
}

TEMPLATE vec vec_min(vec a, vec b) {
    return vec_select(a < b, a, b);
}

TEMPLATE uvec vec_load_halves(const void *from) {
    return (uvec)vmovl_u16((uint16x4_t)vld1_u8(from));
}

TEMPLATE vec vec_load_f16(const void *from) {
    return vcvt_f32_f16((float16x4_t)vld1_u8(from));
}

TEMPLATE void vec_store_f16(void *to, vec value) {
    vst1_u8(to, (uint8x8_t)vcvt_f16_f32(value));
}

TEMPLATE ivec vec_load_int8(const void *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (ivec)vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_u32(word))));
}

TEMPLATE ivec vec_look_up(const int8_t *table, ivec indices) {
    return (ivec)vqtbl1q_s8(vld1q_s8(table), (uint8x16_t)(indices << 24)) >> 24;
}

TEMPLATE bool vec_any(ivec mask) {
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

#endif
