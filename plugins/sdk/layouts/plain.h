/* Floats, and the blocks of whole numbers that have one scale. A comment lists a block's parts with their bytes;
 * a scale or minimum of two bytes is an F16. */
#ifndef TENON_SDK_LAYOUTS_PLAIN_H
#define TENON_SDK_LAYOUTS_PLAIN_H

#include "bytes.h"

TN_FOLDED void block_F32(const uint8_t *restrict block, float *restrict to) {
    memcpy(to, block, sizeof *to);
}

TN_FOLDED void block_F16(const uint8_t *restrict block, float *restrict to) {
    *to = load_f16(block);
}

TN_FOLDED void block_BF16(const uint8_t *restrict block, float *restrict to) {
    *to = tn_bf16_to_f32(load16(block));
}

/* Half of a block of 32. Byte i of `nibbles` holds element i low and element i + 16 high. Bit i of the four bytes
 * `fifths`, where there are any, is worth 16 in element i. */
TN_FOLDED bytes unpack32(const uint8_t *nibbles, const uint8_t *fifths, int half) {
    bytes quants = load_fields(nibbles, 4 * half, 15);
    return fifths ? quants | (spread_bits(load16(fifths + 2 * half)) & 16) : quants;
}

/* scale:2 nibbles:16 */
TN_FOLDED void block_Q4_0(const uint8_t *restrict block, float *restrict to) {
    for (int half = 0; half < 2; half++)
        put(unpack32(block + 2, NULL, half) - 8, load_f16(block), to + 16 * half);
}

/* scale:2 minimum:2 nibbles:16 */
TN_FOLDED void block_Q4_1(const uint8_t *restrict block, float *restrict to) {
    for (int half = 0; half < 2; half++)
        put_shifted(unpack32(block + 4, NULL, half), load_f16(block), load_f16(block + 2), to + 16 * half);
}

/* scale:2 fifths:4 nibbles:16 */
TN_FOLDED void block_Q5_0(const uint8_t *restrict block, float *restrict to) {
    for (int half = 0; half < 2; half++)
        put(unpack32(block + 6, block + 2, half) - 16, load_f16(block), to + 16 * half);
}

/* scale:2 minimum:2 fifths:4 nibbles:16 */
TN_FOLDED void block_Q5_1(const uint8_t *restrict block, float *restrict to) {
    for (int half = 0; half < 2; half++)
        put_shifted(unpack32(block + 8, block + 4, half), load_f16(block), load_f16(block + 2), to + 16 * half);
}

/* scale:2 signed bytes:32 */
TN_FOLDED void block_Q8_0(const uint8_t *restrict block, float *restrict to) {
    for (int half = 0; half < 2; half++)
        put(load_fields(block + 2 + 16 * half, 0, 255), load_f16(block), to + 16 * half);
}

/* scale:2 nibbles:16, each of which picks a level */
TN_FOLDED void block_IQ4_NL(const uint8_t *restrict block, float *restrict to) {
    for (int half = 0; half < 2; half++)
        put(look_up(tn_iq4_levels, unpack32(block + 2, NULL, half)), load_f16(block), to + 16 * half);
}

/* scale:2 bits:16, in order, for -1 and 1 */
TN_FOLDED void block_Q1_0(const uint8_t *restrict block, float *restrict to) {
    for (int i = 0; i < 8; i++)
        put((spread_bits(load16(block + 2 + 2 * i)) & 2) - 1, load_f16(block), to + 16 * i);
}

/* scale:2 pairs of bits:16, in order, for -1 to 2 */
TN_FOLDED void block_Q2_0(const uint8_t *restrict block, float *restrict to) {
    for (int i = 0; i < 4; i++)
        put(spread_pairs(load16(block + 2 + 4 * i), load16(block + 4 + 4 * i)) - 1, load_f16(block), to + 16 * i);
}

/* Sixteen of 256 pairs of bits. Each half of the elements has 32 bytes, whose lowest pairs are its first 32. */
TN_FOLDED bytes unpack_pairs(const uint8_t *pairs, int group) {
    return load_fields(pairs + group / 8 * 32 + group % 2 * 16, group / 2 % 4 * 2, 3);
}

/* pairs:64 scale:2 */
TN_FOLDED void block_TQ2_0(const uint8_t *restrict block, float *restrict to) {
    UNROLL for (int group = 0; group < 16; group++) {
        put(unpack_pairs(block, group) - 1, load_f16(block + 64), to + 16 * group);
    }
}

/* A byte is a fraction of 256 in base 3. This is its leading digit, less 1. */
TN_FOLDED bytes leading_trits(bytes fractions) {
    return (bytes)(fractions <= 85) - (bytes)(fractions > 170);
}

/* fractions:32 fractions:16 fractions:4 scale:2. Each run gives its first digits, then its second ones, and so on:
 * five in all, but four in the last run. */
TN_FOLDED void block_TQ1_0(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block + 52);
    UNROLL for (int part = 0; part < 3; part++) {
        bytes fractions = load_fields(block + 16 * part, 0, 255);
        for (int digit = 0; digit < 5; digit++, fractions += fractions + fractions)
            put(leading_trits(fractions), scale, to + (part < 2 ? 32 * digit + 16 * part : 160 + 16 * digit));
    }
    const bytes powers = {1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27};
    uint64_t twice = load32(block + 48) * UINT64_C(0x100000001);
    put(leading_trits((bytes)(longs){twice, twice} * powers), scale, to + 240);
}

#endif
