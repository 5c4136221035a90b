/* Floats of 8 and 4 bits. */
#ifndef TENON_SDK_LAYOUTS_FLOATS_H
#define TENON_SDK_LAYOUTS_FLOATS_H

#include "plain.h"

/* A sign, four bits of exponent and three of fraction. There is no infinity, and all ones are NaN. */
TN_FOLDED float widen_e4m3(uint32_t byte) {
    int32_t magnitude = (int32_t)(byte & 127);
    uint32_t is_small = -(uint32_t)(magnitude < 8), is_nan = -(uint32_t)(magnitude == 127);
    uint32_t normal = ((uint32_t)magnitude << 20) + (120u << 23), small = tn_f32_bits((float)magnitude / 512);
    return tn_f32_from_bits((byte & 128) << 24 | (small & is_small) | (normal & ~is_small) | is_nan);
}

TN_FOLDED void block_F8_E4M3(const uint8_t *restrict block, float *restrict to) {
    *to = widen_e4m3(*block);
}

/* F32 scale:4 floats:32 */
TN_FOLDED void block_F8_SCALED(const uint8_t *restrict block, float *restrict to) {
    float scale = tn_f32_from_bits(load32(block));
    ROLLED for (int i = 0; i < 32; i++) {
        to[i] = scale * widen_e4m3(block[4 + i]);
    }
}

/* Twice what the nibbles stand for, so the scales below are halved. */
static const int8_t fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* exponent:1 nibbles:16, under a scale of 2^(exponent - 127) */
TN_FOLDED void block_MXFP4(const uint8_t *restrict block, float *restrict to) {
    float scale = tn_f32_from_bits(block[0] < 2 ? 0x00200000u << block[0] : (block[0] - 1u) << 23);
    for (int half = 0; half < 2; half++)
        put(look_up(fp4_levels, unpack32(block + 1, NULL, half)), scale, to + 16 * half);
}

/* Four groups of 16, each with an 8-bit float for a scale, which has no sign and is zero for 127. Byte i of
 * a group's eight holds element i low and element i + 8 high. */
TN_FOLDED void fp4_groups(const uint8_t *restrict block, float factor, float *restrict to) {
    typedef int32_t ints __attribute__((vector_size(16)));
    typedef float floats __attribute__((vector_size(16)));
    ints codes = {block[0], block[1], block[2], block[3]};
    codes &= (codes != 127) & 127;
    ints small = (ints)(__builtin_convertvector(codes, floats) / 1024), normal = (codes << 20) + (119 << 23);
    floats scales = (floats)((small & (codes < 8)) | (normal & (codes >= 8))) * factor;
    for (int group = 0; group < 4; group++) {
        uint64_t nibbles;
        memcpy(&nibbles, block + 4 + 8 * group, sizeof nibbles);
        put(look_up(fp4_levels, (bytes)(longs){nibbles, nibbles >> 4} & 15), scales[group], to + 16 * group);
    }
}

/* scales:4 nibbles:32 */
TN_FOLDED void block_NVFP4(const uint8_t *restrict block, float *restrict to) {
    fp4_groups(block, 1, to);
}

/* F32 scale:4 a block of NVFP4:36 */
TN_FOLDED void block_NVFP4_SCALED(const uint8_t *restrict block, float *restrict to) {
    fp4_groups(block + 4, tn_f32_from_bits(load32(block)), to);
}

#endif
