/* A decoder for each layout. It is compiled once for each instruction set, and all give the same bits. */
#ifndef TENON_SDK_LAYOUTS_DECODERS_H
#define TENON_SDK_LAYOUTS_DECODERS_H

#include "coded.h"
#include "floats.h"
#include "grouped.h"
#include "plain.h"

#define DEFINE_DECODER(name, number, length, size)                                                                 \
    static void decode_##name(const void *restrict from, float *restrict to, size_t count) {                       \
        for (size_t i = 0; i < count / (length); i++)                                                              \
            block_##name((const uint8_t *)from + i * (size), to + i * (length));                                   \
    }
TN_WEIGHT_TYPES(DEFINE_DECODER)

static inline tn_decode_fn find_decoder(tn_type type) {
    switch (type) {
#define DECODER_CASE(name, number, length, size)                                                                   \
    case (number):                                                                                                 \
        return decode_##name;
        TN_WEIGHT_TYPES(DECODER_CASE)
    default:
        return NULL;
    }
}

tn_decode_fn tn__avx2_decoder(tn_type type);

#endif
