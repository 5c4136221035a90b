/* The SDK's layouts/ draws the blocks. A vector holds one element of several keys, or several of one value. */
#include "cache.h"

#include <tenon/sdk/blocks.h>

#define CACHED_BLOCKS(X) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(IQ4_NL)

TEMPLATE bool has_minimum(tn_type type) {
    return type == TN_TYPE_Q4_1 || type == TN_TYPE_Q5_1;
}

TEMPLATE bool has_fifths(tn_type type) {
    return type == TN_TYPE_Q5_0 || type == TN_TYPE_Q5_1;
}

TEMPLATE size_t fifths_offset(tn_type type) {
    return has_minimum(type) ? 4 : 2;
}

/* Of the byte that holds an element. */
TEMPLATE size_t quant_offset(tn_type type, size_t element) {
    return fifths_offset(type) + (has_fifths(type) ? 4 : 0) + (type == TN_TYPE_Q8_0 ? element : element % 16);
}

/* `fifths` is -1 where the fifth bit is set. */
TEMPLATE vec decode(tn_type type, const uint8_t *bytes, size_t element, ivec fifths, vec scale, vec minimum) {
    ivec quants = vec_load_int8(bytes);
    if (type != TN_TYPE_Q8_0)
        quants = (element < 16 ? quants : quants >> 4) & 15;
    if (has_fifths(type))
        quants |= fifths & 16;
    if (type == TN_TYPE_IQ4_NL)
        quants = vec_look_up(tn_iq4_levels, quants);
    vec whole = __builtin_convertvector(quants, vec);
    if (type == TN_TYPE_Q8_0 || type == TN_TYPE_IQ4_NL)
        return whole * scale;
    return vec_fma(whole, scale, has_minimum(type) ? minimum : scale * (has_fifths(type) ? -16.0f : -8.0f));
}

TEMPLATE vec load_split_f16(const uint8_t *low) {
    return vec_from_f16((uvec)(vec_load_int8(low) & 255) | (uvec)(vec_load_int8(low + BLOCK) & 255) << 8);
}

TEMPLATE void widen_keys(tn_type type, const uint8_t *restrict from, const uint8_t *next, size_t size,
                         float *restrict to) {
    const size_t bytes = tn_type_bytes(type, 32) * BLOCK;
    for (size_t first = 0; first < size; first += 32, from += bytes, next += bytes) {
        for (size_t i = 0; i < bytes; i += 64)
            __builtin_prefetch(next + i, 0, 2);
        ROLLED for (size_t lane = 0; lane < BLOCK; lane += LANES) {
            const uint8_t *block = from + lane;
            vec scale = load_split_f16(block), minimum = load_split_f16(block + 2 * BLOCK);
            UNROLL for (size_t pair = 0; pair < 16; pair++) {
                UNROLL for (size_t i = pair; i < 32; i += 16) {
                    ivec fifths = (vec_load_int8(block + (fifths_offset(type) + i / 8) * BLOCK) & 1 << i % 8) > 0;
                    vec_store(to + (first + i) * BLOCK + lane,
                              decode(type, block + quant_offset(type, i) * BLOCK, i, fifths, scale, minimum));
                }
            }
        }
    }
}

TEMPLATE void widen_values(tn_type type, const uint8_t *restrict from, const uint8_t *next, size_t size,
                           float *restrict to) {
    static const int32_t lane_bits[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                        256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    const size_t bytes = tn_type_bytes(type, 32);
    for (const float *end = to + size * BLOCK; to < end; to += 32, from += bytes, next += bytes) {
        __builtin_prefetch(next, 0, 2);
        /* A whole vector of halves may reach past the block. */
        uint16_t scales[LANES] = {0};
        memcpy(scales, from, LANES * sizeof *scales <= bytes ? sizeof scales : 16);
        vec halves = vec_load_f16(scales);
        int32_t word;
        memcpy(&word, from + fifths_offset(type), sizeof word);
        UNROLL for (size_t i = 0; i < 32; i += LANES) {
            ivec fifths = (((ivec){0} + word) >> i & (ivec)vec_load(lane_bits)) > 0;
            vec_store(to + i, decode(type, from + quant_offset(type, i), i, fifths, vec_all(halves[0]),
                                     vec_all(halves[1])));
        }
    }
}

#define DEFINE_WIDENERS(name)                                                                                      \
    static void keys_##name(const uint8_t *from, const uint8_t *next, size_t size, float *to) {                    \
        widen_keys(TN_TYPE_##name, from, next, size, to);                                                          \
    }                                                                                                              \
    static void values_##name(const uint8_t *from, const uint8_t *next, size_t size, float *to) {                  \
        widen_values(TN_TYPE_##name, from, next, size, to);                                                        \
    }
CACHED_BLOCKS(DEFINE_WIDENERS)

tn__widen_fn tn__widener(tn_type type, bool of_keys) {
    switch (type) {
#define WIDENER_CASE(name)                                                                                         \
    case TN_TYPE_##name:                                                                                           \
        return of_keys ? keys_##name : values_##name;
        CACHED_BLOCKS(WIDENER_CASE)
    default:
        return NULL;
    }
}
