#include "quantize/quantizers.h"

#include "quantize/packing.h"

#ifndef FIND_QUANTIZER
#define FIND_QUANTIZER tn__portable_quantizer
#endif

#define CENTRED(count, bits) .length = (count), .lowest = -(1 << (bits)) / 2, .highest = (1 << (bits)) / 2 - 1
#define SHIFTED(count, bits) .length = (count), .highest = (1 << (bits)) - 1, .shifted = true
#define UNEVEN .length = 32, .lowest = -127, .highest = 113, .uneven = true
#define GUESSES(count, from, to) .guesses = (count), .least = (from), .most = (to)

/* X(type, its largest weight over the largest F16, its scheme). The guesses were tuned on GPT-2's weights. Twice
 * as many would lower the squared error by about 4% in Q5_1, and by 1% or less in most types. */
#define BLOCK_TYPES(X)                                                                                             \
    X(Q4_0, 8, CENTRED(32, 4), GUESSES(3, -1.1f, 0.8f))                                                            \
    X(Q5_0, 16, CENTRED(32, 5), GUESSES(4, -2.1f, 1.05f))                                                          \
    X(Q8_0, 127, .length = 32, .lowest = -127, .highest = 127, GUESSES(4, -3.6f, 0.6f))                            \
    X(Q4_1, 1, SHIFTED(32, 4), GUESSES(3, -0.3f, 0.8f), .stride = 2)                                               \
    X(Q5_1, 1, SHIFTED(32, 5), GUESSES(3, -0.3f, 0.7f), .stride = 2)                                               \
    X(IQ4_NL, 127, UNEVEN, GUESSES(10, -27, 15), .mirrored = 10, .repeats = 1)                                     \
    X(IQ4_XS, 4064, UNEVEN, GUESSES(10, -27, 15), .mirrored = 10, .repeats = 1, .multipliers = 64, .nearby = 1)    \
    X(Q3_K, 128, CENTRED(16, 3), GUESSES(5, -0.6f, 1), .mirrored = 3, .multipliers = 64, .nearby = 1)              \
    X(Q6_K, 4096, CENTRED(16, 6), GUESSES(16, -7.8f, 0.6f), .multipliers = 256, .nearby = 4)                       \
    X(Q2_K, 15, SHIFTED(16, 2), GUESSES(8, -0.3f, 1), .stride = 3, .repeats = 1, .multipliers = 16, .nearby = 1)   \
    X(Q4_K, 63, SHIFTED(32, 4), GUESSES(21, -1.2f, 0.6f), .stride = 13, .repeats = 1, .multipliers = 64,           \
      .nearby = 2)                                                                                                 \
    X(Q5_K, 63, SHIFTED(32, 5), GUESSES(21, -1.6f, 0.6f), .stride = 13, .repeats = 1, .multipliers = 64,           \
      .nearby = 2)

/* Magnitudes are in the order of their bits, with NaN above all. */
TN_FOLDED bool within(const float *x, size_t count, float limit) {
    int32_t most = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = (int32_t)(tn_f32_bits(x[i]) & INT32_MAX);
        most = bits > most ? bits : most;
    }
    return most <= (int32_t)tn_f32_bits(limit);
}

/* Gives the importance of each element of the tile that starts at `first`, or NULL. */
static const float *repeat_columns(tn__importance importance, size_t first, float to[TILE]) {
    if (!importance.columns)
        return NULL;
    for (size_t i = 0, column = first % importance.width; i < TILE; i += 32) {
        memcpy(to + i, importance.columns + column, 32 * sizeof *to);
        column = column + 32 < importance.width ? column + 32 : 0;
    }
    return to;
}

/* A last tile that is not whole is filled with zeros. */
#define DEFINE_BLOCKS(name, reach, ...)                                                                            \
    static size_t run_##name(const float *from, uint8_t *to, size_t count, tn__importance importance) {            \
        float padded[TILE], counts[TILE];                                                                          \
        uint8_t blocks[2 * TILE];                                                                                  \
        for (size_t done = 0; done < count; done += TILE) {                                                        \
            const float *x = from + done;                                                                          \
            size_t left = count - done;                                                                            \
            if (left < TILE)                                                                                       \
                x = memcpy(memset(padded, 0, sizeof padded), x, left * sizeof *x);                                 \
            if (!within(x, TILE, (reach)*65504.0f))                                                                \
                return done;                                                                                       \
            tile t;                                                                                                \
            quantize_tile((scheme){__VA_ARGS__}, x, repeat_columns(importance, done, counts), &t);                 \
            uint8_t *at = to + tn_type_bytes(TN_TYPE_##name, done);                                                \
            pack_##name(&t, left < TILE ? blocks : at);                                                            \
            if (left < TILE)                                                                                       \
                memcpy(at, blocks, tn_type_bytes(TN_TYPE_##name, left));                                           \
        }                                                                                                          \
        return count;                                                                                              \
    }
BLOCK_TYPES(DEFINE_BLOCKS)

/* As tn_f32_to_f16(), for values in range, but with no branch. The addition rounds to a whole number of steps. */
TN_FOLDED uint16_t narrow_F16(float value) {
    int32_t exponent = (int32_t)(tn_f32_bits(value) & 0x7f800000);
    uint32_t rounder = (uint32_t)(exponent > 113 << 23 ? exponent : 113 << 23) + (13 << 23);
    uint32_t steps = tn_f32_bits(fabsf(value) + tn_f32_from_bits(rounder)) - rounder;
    return (uint16_t)((tn_f32_bits(value) >> 16 & 0x8000) | (steps + (rounder >> 13) - (126 << 10)));
}

TN_FOLDED uint16_t narrow_BF16(float value) {
    uint32_t bits = tn_f32_bits(value);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

TN_FOLDED float narrow_F32(float value) {
    return value;
}

/* The limits are the largest values that do not round to infinity. */
#define FLOAT_TYPES(X) X(F32, FLT_MAX, float) X(F16, 0x1.ffdffep15f, uint16_t) X(BF16, 0x1.fefffep127f, uint16_t)

#define DEFINE_FLOATS(name, limit, stored)                                                                         \
    static size_t run_##name(const float *restrict from, uint8_t *restrict to, size_t count,                       \
                             tn__importance importance) {                                                          \
        (void)importance;                                                                                          \
        for (size_t done = 0; done < count; done += TILE) {                                                        \
            size_t length = count - done < TILE ? count - done : TILE;                                             \
            if (!within(from + done, length, limit))                                                               \
                return done;                                                                                       \
            for (size_t i = done; i < done + length; i++) {                                                        \
                stored value = narrow_##name(from[i]);                                                             \
                memcpy(to + i * sizeof value, &value, sizeof value);                                               \
            }                                                                                                      \
        }                                                                                                          \
        return count;                                                                                              \
    }
FLOAT_TYPES(DEFINE_FLOATS)

const tn__quantizer *FIND_QUANTIZER(tn_type type) {
#define BLOCKS_ROW(name, reach, ...) {TN_TYPE_##name, (reach)*65504.0f, run_##name},
#define FLOATS_ROW(name, limit, stored) {TN_TYPE_##name, limit, run_##name},
    static const tn__quantizer all[] = {FLOAT_TYPES(FLOATS_ROW) BLOCK_TYPES(BLOCKS_ROW)};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (all[i].type == type)
            return &all[i];
    return NULL;
}
