/* Reading a packed block (see panel.h; the fields are drawn in the SDK). Every function gives one vector, for the
 * rows on one `side` of the panel. A `run` need not be a constant, but all else must. */
#ifndef TENON_CPU_FIELDS_H
#define TENON_CPU_FIELDS_H

#include <tenon/sdk/blocks.h>

#include "packed/formats.h"

/* One side of a block. */
typedef struct source {
    const uint8_t *halves, *words;
} source;

TEMPLATE source side_of(const format *f, const uint8_t *block, int side) {
    return (source){block + side * LANES * f->half_bytes,
                    block + PANEL_ROWS * bytes_of_halves(f) + side * (int)sizeof(uvec)};
}

TEMPLATE vec read_half(source from, int index) {
    return vec_load_f16(from.halves + 2 * PANEL_ROWS * index);
}

/* Left alone, the compiler works out the address of each word after these, and keeps them all on the stack. */
TEMPLATE source skip_words(source from, size_t count) {
    from.words += 4 * PANEL_ROWS * count;
    if (!__builtin_constant_p(count))
        __asm__("" : "+r"(from.words));
    return from;
}

TEMPLATE uvec read_word(source from, ptrdiff_t index) {
    return (uvec)vec_load(from.words + 4 * PANEL_ROWS * index);
}

/* MXFP4's two smallest scales would be subnormal, and slow: they become zero. */
TEMPLATE vec read_scale(const format *f, source from) {
    if (f->type == TN_TYPE_MXFP4)
        return (vec)(ivec_max((ivec)load_bytes(from.halves) - 1, (ivec){0}) << 23);
    return f->lift ? read_half(from, 0) * (1.0f / (float)(1 << f->lift)) : read_half(from, 0);
}

/* In each byte, moves `count` bits from position `from` to position `to`, and clears the rest. */
TEMPLATE uvec move_bits(uvec bytes, int from, int count, int to) {
    const uint32_t mask = 0x01010101u * ((1u << count) - 1);
    if (!__builtin_constant_p(from))
        return (shift_down(bytes, from) & mask) << to;
    return (from > to ? bytes >> (from - to) : bytes << (to - from)) & mask << to;
}

/* The `count` bits of each word from position `from` on. */
TEMPLATE ivec take_bits(uvec words, int from, int count) {
    return (ivec)(shift_down(words, from) & ((1u << count) - 1));
}

/* What a nibble stands for, as the part takes it. */
TEMPLATE sixteen_bytes levels_of(const format *f, int part) {
    typedef uint8_t unsigned_bytes __attribute__((vector_size(16)));
    const sixteen_bytes fp4 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    if (f->type == TN_TYPE_MXFP4)
        return (sixteen_bytes)((unsigned_bytes)fp4 + (SIGNED_DOTS ? 0 : WIDE_CENTRE));
    unsigned_bytes levels;
    memcpy(&levels, tn_iq4_levels, sizeof levels);
    levels ^= SIGNED_DOTS ? 0 : 128;
    return (sixteen_bytes)(!f->split ? levels : part ? levels >> 4 : levels & 15);
}

/* Of Q6_K: one of the four steps that three words hold. */
TEMPLATE uvec read_six_bits(source from, int index) {
    return index < 3 ? read_word(from, index) & SIX_BITS
                     : FOURTH_STEP(read_word(from, 0), read_word(from, 1), read_word(from, 2));
}

/* Of the IQ3 types: four codes of three bits, and the low four bits of `signs`, as centred weights. */
TEMPLATE uvec signed_levels(const format *f, uvec codes, uvec signs) {
    const sixteen_bytes even = {2, 6, 10, 14, 18, 22, 26, 31, -2, -6, -10, -14, -18, -22, -26, -31};
    const sixteen_bytes odd = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
    return look_up_bytes((f->type == TN_TYPE_IQ3_XXS ? even : odd) + LONG_CENTRE,
                         codes | (signs * 0x01020408u & 0x08080808u));
}

/* Eight weights have seven signs. The eighth makes the count of negative ones even. */
TEMPLATE uvec read_iq3_xxs(const format *f, source from, unsigned run, int step) {
    const sixteen_bytes parities = {0, 8, 8, 0, 8, 0, 0, 8, 8, 0, 0, 8, 0, 8, 8, 0};
    const ivec index = take_bits(read_word(skip_words(from, 2 * run), step / 4), step % 4 * 8, 8);
    const uvec seven = (uvec)take_bits(read_word(skip_words(from, run), 16), step / 2 * 7, 7);
    return signed_levels(f, look_up_words(tn__iq3_xxs_codes, index),
                         step % 2 ? seven >> 4 | look_up_bytes(parities, (seven ^ seven >> 4) & 15) : seven & 15);
}

TEMPLATE uvec read_iq3_s(const format *f, source from, unsigned run, int step) {
    const ivec index = take_bits(read_word(skip_words(from, 2 * run), step / 4), step % 4 * 8, 8) |
                       take_bits(read_word(skip_words(from, run / 4), 16), (int)(run % 4 * 8) + step, 1) << 8;
    return signed_levels(f, look_up_words(tn__iq3_s_codes, index),
                         (uvec)take_bits(read_word(skip_words(from, run), 18), 4 * step, 4));
}

/* Four weights of each row: elements 4 * step to 4 * step + 3 of the run. */
TEMPLATE uvec read_weights(const format *f, source from, unsigned run, int part, int step) {
#define BITS(skipped, word, first, count, to)                                                                      \
    move_bits(read_word(skip_words(from, skipped), word), (int)(first), count, (to) + f->lift)
#define NIBBLES(skipped, word) BITS(skipped, (word) + step % 4, step / 4 * 4, 4, 0)
    switch (f->type) {
    case TN_TYPE_Q4_0:
    case TN_TYPE_Q4_1:
        return NIBBLES(0, 0);
    case TN_TYPE_Q5_0:
    case TN_TYPE_Q5_1:
        return NIBBLES(0, 1) | BITS(0, 0, step, 1, 4);
    case TN_TYPE_Q8_0:
        return f->split ? BITS(0, step, part * 4, 4, 0) : read_word(from, step);
    case TN_TYPE_IQ4_NL:
    case TN_TYPE_MXFP4:
    case TN_TYPE_IQ4_XS:
        return look_up_bytes(levels_of(f, part), NIBBLES(4 * run, f->runs > 1));
    case TN_TYPE_Q2_K:
        return BITS(run / 4 * 8, 4 + step, run % 4 * 2, 2, 0);
    case TN_TYPE_Q3_K:
        return BITS(run / 4 * 8, 8 + step, run % 4 * 2, 2, 0) | BITS(0, step, run, 1, 2);
    case TN_TYPE_Q4_K:
        return BITS(run / 2 * 8, 3 + step, run % 2 * 4, 4, 0);
    case TN_TYPE_Q5_K:
        return BITS(run / 2 * 8, 11 + step, run % 2 * 4, 4, 0) | BITS(0, 3 + step, run, 1, 4);
    case TN_TYPE_IQ3_XXS:
        return read_iq3_xxs(f, from, run, step);
    case TN_TYPE_IQ3_S:
        return read_iq3_s(f, from, run, step);
    default:
        return read_six_bits(skip_words(skip_words(from, 6 * run), 4 + (size_t)step / 4 * 3), step % 4);
    }
#undef NIBBLES
#undef BITS
}

/* Of Q4_K and Q5_K: the 6-bit multiplier of the scale (0) or of the minimum (1). */
TEMPLATE ivec read_six(source from, int which, unsigned run) {
    uvec low = read_word(from, which);
    if (run >= 4)
        low = move_bits(read_word(from, 2), 4 * which, 4, 0) | move_bits(low, 6, 2, 4);
    return take_bits(low, (int)(run % 4 * 8), 6);
}

/* Of a long block: what the scale is multiplied by in the part. */
TEMPLATE ivec read_multiplier(const format *f, source from, unsigned run, int part) {
    const int byte = (int)(run % 2 * 16) + part * 8;
    switch (f->type) {
    case TN_TYPE_Q2_K:
        return take_bits(read_word(from, run / 2), byte, 4);
    case TN_TYPE_Q3_K:
        return (take_bits(read_word(from, 24 + run / 2 % 2), byte + (int)(run / 4 * 4), 4) |
                take_bits(read_word(from, 26), byte + (int)(run / 2 * 2), 2) << 4) -
               32;
    case TN_TYPE_Q6_K:
        return (ivec)(read_word(from, run / 2) << (24 - byte)) >> 24;
    case TN_TYPE_IQ4_XS:
        return ((take_bits(read_word(from, 0), (int)(4 * run), 4) |
                 take_bits(vec_load_halves(from.halves + 2 * PANEL_ROWS), (int)(2 * run), 2) << 4) -
                32) *
               (f->split && part ? 16 : 1);
    case TN_TYPE_IQ3_XXS:
        return (ivec)(read_word(from, 16 + run) >> 27 | 1);
    case TN_TYPE_IQ3_S:
        return take_bits(read_word(from, 26), (int)(4 * run), 4) * 2 + 1;
    default:
        return read_six(from, 0, run);
    }
}

/* What is added to each weight of the run, or of one half of it. */
TEMPLATE vec read_minimum(const format *f, source from, unsigned run, int which) {
    switch (f->type) {
    case TN_TYPE_Q2_K:
        return to_floats(take_bits(read_word(from, run / 2), (int)(run % 2 * 16) + which * 8 + 4, 4)) *
               -read_half(from, 1);
    case TN_TYPE_Q4_K:
    case TN_TYPE_Q5_K:
        return to_floats(read_six(from, 1, run)) * -read_half(from, 1);

    default:
        return read_half(from, 1);
    }
}

#endif
