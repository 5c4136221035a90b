/* Blocks of 256 in groups of 16 or 32, each of which has a small multiplier for the block's scale. */
#ifndef TENON_SDK_LAYOUTS_GROUPED_H
#define TENON_SDK_LAYOUTS_GROUPED_H

#include "plain.h"

/* multipliers:16 pairs:64 scale:2 minimum:2. A group's low nibble multiplies the scale, its high one the minimum,
 * which is subtracted. */
TN_FOLDED void block_Q2_K(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block + 80), minimum = -load_f16(block + 82);
    UNROLL for (int group = 0; group < 16; group++) {
        put_shifted(unpack_pairs(block + 16, group), scale * (float)(block[group] & 15),
                    minimum * (float)(block[group] >> 4), to + 16 * group);
    }
}

/* Bit j of byte i belongs to element 32j + i. */
TN_FOLDED bytes unpack_bits(const uint8_t *bits, int group) {
    return load_fields(bits + group % 2 * 16, group / 2, 1);
}

/* thirds:32 pairs:64 multipliers:12 scale:2. The 6-bit multipliers are stored plus 32: eight bytes of nibbles, the
 * low ones first, and four bytes of top bits, the lowest pairs first. */
TN_FOLDED void block_Q3_K(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block + 108);
    UNROLL for (int group = 0; group < 16; group++) {
        int low = block[96 + group % 8] >> group / 8 * 4 & 15, high = block[104 + group % 4] >> group / 4 * 2 & 3;
        put((unpack_pairs(block + 32, group) | shift_up(unpack_bits(block, group), 2)) - 4,
            scale * (float)(low + 16 * high - 32), to + 16 * group);
    }
}

/* Eight groups of 32, each with a 6-bit multiplier for the scale and one for the minimum. Those of groups 0 to 3
 * are the low 6 bits of bytes 0-3 and 4-7 of `sixes`; those of groups 4 to 7 are the nibbles of bytes 8-11 below
 * the top 2 bits of those same bytes. Groups 2j and 2j + 1 share 32 bytes of nibbles. */
TN_FOLDED void shifted256(const uint8_t *restrict block, const uint8_t *restrict fifths,
                          const uint8_t *restrict nibbles, float *restrict to) {
    const uint8_t *sixes = block + 4;
    float scale = load_f16(block), minimum = -load_f16(block + 2);
    UNROLL for (int group = 0; group < 8; group++) {
        const uint8_t *at = sixes + group % 4;
        int scale_six = group < 4 ? at[0] & 63 : (at[8] & 15) | at[0] >> 6 << 4;
        int minimum_six = group < 4 ? at[4] & 63 : at[8] >> 4 | at[4] >> 6 << 4;
        for (int half = 0; half < 2; half++) {
            bytes quants = load_fields(nibbles + group / 2 * 32 + 16 * half, group % 2 * 4, 15);
            if (fifths)
                quants |= shift_up(unpack_bits(fifths, 2 * group + half), 4);
            put_shifted(quants, scale * (float)scale_six, minimum * (float)minimum_six,
                        to + 32 * group + 16 * half);
        }
    }
}

/* scale:2 minimum:2 sixes:12 nibbles:128 */
TN_FOLDED void block_Q4_K(const uint8_t *restrict block, float *restrict to) {
    shifted256(block, NULL, block + 16, to);
}

/* scale:2 minimum:2 sixes:12 fifths:32 nibbles:128 */
TN_FOLDED void block_Q5_K(const uint8_t *restrict block, float *restrict to) {
    shifted256(block, block + 16, block + 48, to);
}

/* nibbles:128 top pairs:64 signed multipliers:16 scale:2. Each half of the elements has 64 bytes of nibbles, the
 * low ones first. */
TN_FOLDED void block_Q6_K(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block + 208);
    UNROLL for (int group = 0; group < 16; group++) {
        bytes nibbles = load_fields(block + group / 8 * 64 + group % 4 * 16, group / 4 % 2 * 4, 15);
        put((nibbles | shift_up(unpack_pairs(block + 128, group), 4)) - 32,
            scale * (float)(int8_t)block[192 + group], to + 16 * group);
    }
}

/* scale:2 top pairs:2 low nibbles:4 nibbles:128. The pairs and low nibbles, in order, make 6-bit multipliers plus
 * 32 for eight groups whose nibbles are as in IQ4_NL. */
TN_FOLDED void block_IQ4_XS(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block);
    UNROLL for (int group = 0; group < 8; group++) {
        int low = (int)(load32(block + 4) >> 4 * group & 15), high = load16(block + 2) >> 2 * group & 3;
        for (int half = 0; half < 2; half++)
            put(look_up(tn_iq4_levels, unpack32(block + 8 + 16 * group, NULL, half)),
                scale * (float)(low + 16 * high - 32), to + 32 * group + 16 * half);
    }
}

#endif
