/* Blocks of 256 whose elements come from a codebook, eight or four to an index. A group's multiplier m stands for
 * 2m + 1. Fields that share a byte or word lie in order, from its lowest bit. */
#ifndef TENON_SDK_LAYOUTS_CODED_H
#define TENON_SDK_LAYOUTS_CODED_H

#include <tenon/sdk/codebooks.h>

#include "bytes.h"

TN_FOLDED float odd(uint32_t multiplier) {
    return (float)(int32_t)(2 * multiplier + 1);
}

/* Nibble `index` of a run. */
TN_FOLDED uint32_t nibble_at(const uint8_t *nibbles, int index) {
    return nibbles[index / 2] >> index % 2 * 4 & 15;
}

/* Seven sign bits stand for eight, of which an even number are set. This completes two such fields. */
TN_FOLDED uint32_t complete_signs(uint32_t first, uint32_t second) {
    uint32_t signs = (first & 127) | (second & 127) << 8, parities = signs ^ signs << 4;
    parities = (parities & 0xf0f0) ^ (parities & 0x3030) << 2;
    return signs | ((parities ^ parities << 1) & 0x8080);
}

TN_FOLDED bytes negate_where(uint32_t signs, bytes levels) {
    bytes mask = spread_bits(signs);
    return (levels ^ mask) - mask;
}

TN_FOLDED bytes iq2_levels(uint16_t first, uint16_t second, uint32_t signs) {
    bytes codes = spread_pairs(first, second);
    return negate_where(signs, shift_up(codes, 4) + codes + 8 - (bytes)(codes == 2));
}

/* scale:2, and for each group of 32 indices:4 word:4. The word has four fields of seven signs, and a multiplier. */
TN_FOLDED void block_IQ2_XXS(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block) / 8;
    for (int group = 0; group < 8; group++) {
        const uint8_t *at = block + 2 + 8 * group;
        uint32_t word = load32(at + 4);
        for (int half = 0; half < 2; half++)
            put(iq2_levels(tn_iq2_xxs_codebook[at[2 * half]], tn_iq2_xxs_codebook[at[2 * half + 1]],
                           complete_signs(word >> 14 * half, word >> (14 * half + 7))),
                scale * odd(word >> 28), to + 32 * group + 16 * half);
    }
}

/* scale:2 words:64 multipliers:8. A 16-bit word has an index of nine bits and seven signs. */
TN_FOLDED void block_IQ2_XS(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block) / 8;
    for (int group = 0; group < 16; group++) {
        uint32_t first = load16(block + 2 + 4 * group), second = load16(block + 4 + 4 * group);
        put(iq2_levels(tn_iq2_xs_codebook[first & 511], tn_iq2_xs_codebook[second & 511],
                       complete_signs(first >> 9, second >> 9)),
            scale * odd(nibble_at(block + 66, group)), to + 16 * group);
    }
}

/* scale:2 indices:32 signs:32 the top two bits of the indices:8 multipliers:8 */
TN_FOLDED void block_IQ2_S(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block) / 8;
    for (int group = 0; group < 16; group++) {
        uint32_t tops = nibble_at(block + 66, group);
        put(iq2_levels(tn_iq2_s_codebook[block[2 + 2 * group] | (tops & 3) << 8],
                       tn_iq2_s_codebook[block[3 + 2 * group] | tops >> 2 << 8], load16(block + 34 + 2 * group)),
            scale * odd(nibble_at(block + 74, group)), to + 16 * group);
    }
}

/* The codes of four entries. Bit i of `tops` is the ninth of index i. */
TN_FOLDED bytes iq3_codes(const unsigned short *codebook, const uint8_t *indices, uint32_t tops) {
    uint64_t nibbles = 0;
    UNROLL for (int i = 0; i < 4; i++) {
        nibbles |= (uint64_t)codebook[indices[i] | (tops >> i & 1) << 8] << 16 * i;
    }
    typedef uint8_t half __attribute__((vector_size(8)));
    shorts pairs = __builtin_convertvector((half)nibbles, shorts);
    return (bytes)(pairs | pairs << 4) & 15;
}

/* scale:2 indices:64 words:32, which are as in IQ2_XXS */
TN_FOLDED void block_IQ3_XXS(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block) / 4;
    for (int group = 0; group < 8; group++) {
        uint32_t word = load32(block + 66 + 4 * group);
        for (int half = 0; half < 2; half++) {
            bytes codes = iq3_codes(tn_iq3_xxs_codebook, block + 2 + 8 * group + 4 * half, 0);
            put(negate_where(complete_signs(word >> 14 * half, word >> (14 * half + 7)),
                             shift_up(codes, 3) + 4 + ((bytes)(codes == 7) & 2)),
                scale * odd(word >> 28), to + 32 * group + 16 * half);
        }
    }
}

/* scale:2 indices:64 their ninth bits:8 signs:32 multipliers:4 */
TN_FOLDED void block_IQ3_S(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block);
    for (int group = 0; group < 16; group++) {
        bytes codes = iq3_codes(tn_iq3_s_codebook, block + 2 + 4 * group, nibble_at(block + 66, group));
        put(negate_where(load16(block + 74 + 2 * group), codes + codes + 1),
            scale * odd(nibble_at(block + 106, group / 2)), to + 16 * group);
    }
}

/* In eighths. An entry's elements are -1, 0 or 1, and all are an eighth more, or less if it is `lowered`. */
TN_FOLDED bytes iq1_levels(uint32_t first, uint32_t second, uint64_t first_lowered, uint64_t second_lowered) {
    const uint64_t twos = 0x0202020202020202;
    return shift_up(spread_pairs(tn_iq1_codebook[first], tn_iq1_codebook[second]), 3) - 7 -
           (bytes)(longs){first_lowered * twos, second_lowered * twos};
}

/* scale:2 indices:32 words:16. The word of a group of 32 has the top three bits of its four indices, a 3-bit
 * multiplier, and whether all are lowered. */
TN_FOLDED void block_IQ1_S(const uint8_t *restrict block, float *restrict to) {
    float scale = load_f16(block) / 8;
    for (int group = 0; group < 8; group++) {
        uint32_t word = load16(block + 34 + 2 * group);
        for (int half = 0; half < 2; half++) {
            const uint8_t *at = block + 2 + 4 * group + 2 * half;
            uint32_t tops = word >> 6 * half;
            put(iq1_levels(at[0] | (tops & 7) << 8, at[1] | (tops >> 3 & 7) << 8, word >> 15, word >> 15),
                scale * odd(word >> 12 & 7), to + 32 * group + 16 * half);
        }
    }
}

/* indices:32 nibbles:16 words:8. A nibble has the top three bits of an index, and whether it is lowered. Each of
 * the four words has the 3-bit multipliers of four groups of 16, and then a quarter of the scale's bits. */
TN_FOLDED void block_IQ1_M(const uint8_t *restrict block, float *restrict to) {
    uint32_t scale_bits = 0;
    for (int i = 0; i < 4; i++)
        scale_bits |= (uint32_t)(block[49 + 2 * i] >> 4) << 4 * i;
    float scale = tn_f16_to_f32((uint16_t)scale_bits) / 8;
    for (int group = 0; group < 16; group++) {
        uint32_t tops = block[32 + group];
        put(iq1_levels(block[2 * group] | (tops & 7) << 8, block[2 * group + 1] | (tops >> 4 & 7) << 8,
                       tops >> 3 & 1, tops >> 7),
            scale * odd(load16(block + 48 + group / 4 * 2) >> group % 4 * 3 & 7), to + 16 * group);
    }
}

#endif
