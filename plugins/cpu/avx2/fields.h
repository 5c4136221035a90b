/* Reading a packed block (see panel.h; the fields are drawn in the SDK's blocks.c). Every function gives one
 * vector, for the 8 rows on one `side` of the panel.
 *
 * A block is cut into runs of 32 elements, and a run into 8 steps of 4. The products of several steps are added in
 * 16 bits before they are widened, as many as cannot overflow: a "part".
 *
 *   Q4_0, Q4_1, Q4_K   one part of 8 steps      15 * 127 * 16 fits
 *   Q5_0               one part of 8 steps      centred, 16 * 127 * 16 fits
 *   MXFP4              likewise, of the level that each nibble picks, plus 16
 *   Q5_1, Q5_K         two parts of 4 steps     31 * 127 * 8 fits
 *   Q6_K               two parts of 4 steps     centred, 32 * 127 * 8 fits; each has its own multiplier
 *   Q8_0               two parts of 8 steps     the low nibbles, then the high ones, centred and worth 16
 *   IQ4_NL             likewise, of the level that each nibble picks
 */
#ifndef TENON_CPU_AVX2_FIELDS_H
#define TENON_CPU_AVX2_FIELDS_H

#include <tenon/sdk/blocks.h>

#include "avx2/panel.h"
#include "kernels/vector.h"

TEMPLATE int run_count(tn_type type) {
    return (int)tn_type_describe(type).block_length / 32;
}

TEMPLATE int step_count(tn_type type) {
    return type == TN_TYPE_Q5_1 || type == TN_TYPE_Q5_K || type == TN_TYPE_Q6_K ? 4 : 8;
}

TEMPLATE bool has_bytes(tn_type type) {
    return type == TN_TYPE_Q8_0 || type == TN_TYPE_IQ4_NL;
}

TEMPLATE int part_count(tn_type type) {
    return step_count(type) == 4 || has_bytes(type) ? 2 : 1;
}

TEMPLATE bool has_minimum(tn_type type) {
    return half_count(type) == 2;
}

/* Which of a token's offsets centres the part, or -1. */
TEMPLATE int offset_index(tn_type type, int part) {
    if (type == TN_TYPE_Q4_0 || (has_bytes(type) && part == 1))
        return 0;
    return type == TN_TYPE_Q5_0 || type == TN_TYPE_MXFP4 ? 1 : type == TN_TYPE_Q6_K ? part : -1;
}

TEMPLATE vec read_half(const uint8_t *block, int index, int side) {
    return vec_load_f16(block + 32 * index + 16 * side);
}

/* MXFP4's two smallest scales would be subnormal, and slow: they become zero. */
TEMPLATE vec read_scale(tn_type type, const uint8_t *block, int side) {
    if (type != TN_TYPE_MXFP4)
        return read_half(block, 0, side);
    __m256i exponents = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(block + 8 * side)));
    return (vec)_mm256_slli_epi32(_mm256_subs_epu16(exponents, _mm256_set1_epi32(1)), 23);
}

TEMPLATE __m256i read_word(tn_type type, const uint8_t *block, int index, int side) {
    return _mm256_loadu_si256((const __m256i_u *)(block + TN__PANEL_ROWS * bytes_of_halves(type)) + 2 * index +
                              side);
}

/* In each byte, moves `count` bits from position `from` to position `to`, and clears the rest. */
TEMPLATE __m256i move_bits(__m256i bytes, int from, int count, int to) {
    if (from != to)
        bytes = from > to ? _mm256_srli_epi16(bytes, from - to) : _mm256_slli_epi16(bytes, to - from);
    return bytes & _mm256_set1_epi8((char)(((1 << count) - 1) << to));
}

TEMPLATE __m256i unsigned_levels(void) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)tn_iq4_levels)) ^ _mm256_set1_epi8(INT8_MIN);
}

TEMPLATE __m256i raised_fp4_levels(void) {
    return _mm256_broadcastsi128_si256(_mm_setr_epi8(16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4));
}

/* Four unsigned weights of each row: elements 4 * step to 4 * step + 3 of the run. */
TEMPLATE __m256i read_weights(tn_type type, const uint8_t *block, int run, int part, int step, int side) {
#define BITS(word, from, count, to) move_bits(read_word(type, block, word, side), from, count, to)
    switch (type) {
    case TN_TYPE_Q4_0:
    case TN_TYPE_Q4_1:
        return BITS(step % 4, step / 4 * 4, 4, 0);
    case TN_TYPE_Q5_0:
    case TN_TYPE_Q5_1:
        return BITS(1 + step % 4, step / 4 * 4, 4, 0) | BITS(0, step, 1, 4);
    case TN_TYPE_Q8_0:
        return BITS(step, part * 4, 4, 0);
    case TN_TYPE_IQ4_NL:
        return _mm256_shuffle_epi8(move_bits(unsigned_levels(), part * 4, 4, 0),
                                   BITS(step % 4, step / 4 * 4, 4, 0));
    case TN_TYPE_MXFP4:
        return _mm256_shuffle_epi8(raised_fp4_levels(), BITS(step % 4, step / 4 * 4, 4, 0));
    case TN_TYPE_Q4_K:
        return BITS(3 + run / 2 * 8 + step, run % 2 * 4, 4, 0);
    case TN_TYPE_Q5_K:
        return BITS(11 + run / 2 * 8 + step, run % 2 * 4, 4, 0) | BITS(3 + step, run, 1, 4);
    default:
        return BITS(run / 4 * 16 + run % 2 * 8 + step, run / 2 % 2 * 4, 4, 0) |
               BITS(32 + run / 4 * 8 + step, run % 4 * 2, 2, 4);
    }
#undef BITS
}

/* Rearranges the bytes of each word: `pattern` names four of them, and 0x80 stands for zero. */
TEMPLATE __m256i pick_bytes(__m256i words, uint32_t pattern) {
    const __m256i starts =
        _mm256_setr_epi32(0, 0x04040404, 0x08080808, 0x0c0c0c0c, 0, 0x04040404, 0x08080808, 0x0c0c0c0c);
    return _mm256_shuffle_epi8(words, starts | _mm256_set1_epi32((int)pattern));
}

/* Of Q4_K and Q5_K: the 6-bit multipliers of the scale (0) or of the minimum (1), for the four runs around `run`.
 */
TEMPLATE __m256i read_sixes(tn_type type, const uint8_t *block, int which, int run, int side) {
    __m256i low = read_word(type, block, which, side);
    if (run < 4)
        return move_bits(low, 0, 6, 0);
    return move_bits(read_word(type, block, 2, side), 4 * which, 4, 0) | move_bits(low, 6, 2, 4);
}

/* What the part's sums are multiplied by as they are widened, in both 16-bit lanes. */
TEMPLATE __m256i read_multiplier(tn_type type, const uint8_t *block, int run, int part, int side) {
    if (run_count(type) == 1)
        return _mm256_set1_epi16(has_bytes(type) && part == 1 ? 16 : 1);
    if (type != TN_TYPE_Q6_K)
        return pick_bytes(read_sixes(type, block, 0, run, side), 0x80008000u + 0x00010001u * (uint32_t)(run % 4));
    uint32_t byte = (uint32_t)(run % 2 * 2 + part);
    return _mm256_srai_epi16(
        pick_bytes(read_word(type, block, 48 + run / 2, side), 0x00800080u + 0x01000100u * byte), 8);
}

/* What is added to each weight of the run. */
TEMPLATE vec read_minimum(tn_type type, const uint8_t *block, int run, int side) {
    if (run_count(type) == 1)
        return read_half(block, 1, side);
    __m256i sixes = pick_bytes(read_sixes(type, block, 1, run, side), 0x80808000u + (uint32_t)(run % 4));
    return _mm256_cvtepi32_ps(sixes) * -read_half(block, 1, side);
}

#endif
