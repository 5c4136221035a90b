/* The packed layout of weights. A block of a row is one or two 16-bit "halves" (its F16 scales) and some 32-bit
 * "words". A panel holds the blocks of 16 rows side by side, in exactly the bytes that the file needs for them:
 *
 *   block 0: half 0 of rows 0-15 | half 1 of rows 0-15 | word 0 of rows 0-15 | word 1 of rows 0-15 | ...
 *   block 1: ...
 *
 * So a vector holds the same word of 8 rows, each lane sums its own row, and no horizontal sum is left. A panel is
 * read front to back, by the kernel for one token and by the kernel for many. F16 and BF16 are blocks of one half,
 * and F32 of one word. MXFP4's half is a single byte, its exponent. Two things change on the way: Q8_0's bytes are
 * made unsigned, and the fifth bits of Q5_0 and Q5_1 are moved so that bit s of byte i belongs to element 4s + i.
 */
#ifndef TENON_CPU_AVX2_PANEL_H
#define TENON_CPU_AVX2_PANEL_H

#include "kernels/kernels.h"

#define FLOAT_TYPES(X) X(F32) X(F16) X(BF16)
#define INT8_TYPES(X) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_NL) X(MXFP4)

#define DECLARE_KERNEL(name)                                                                                       \
    extern const tn__matmul_kernel tn__matmul_##name;                                                              \
    void tn__pack_##name(const uint8_t *rows, size_t depth, uint8_t *panel);                                       \
    void tn__unpack_row_##name(const uint8_t *panel, size_t depth, size_t row, uint8_t *to);
FLOAT_TYPES(DECLARE_KERNEL)
INT8_TYPES(DECLARE_KERNEL)
#undef DECLARE_KERNEL

TN_FOLDED size_t half_count(tn_type type) {
    switch (type) {
    case TN_TYPE_F32:
        return 0;
    case TN_TYPE_Q4_1:
    case TN_TYPE_Q5_1:
    case TN_TYPE_Q4_K:
    case TN_TYPE_Q5_K:
        return 2;
    default:
        return 1;
    }
}

TN_FOLDED size_t half_bytes(tn_type type) {
    return type == TN_TYPE_MXFP4 ? 1 : 2;
}

TN_FOLDED size_t bytes_of_halves(tn_type type) {
    return half_count(type) * half_bytes(type);
}

/* Tokens as int8, with a scale for every 32 or every 256 elements. They are stored in the order that the kernels
 * read them: [slice of 512 elements][group of 4 tokens][32 elements][token]. The last slice and group may be short.
 */
enum { SLICE = 512, GROUP = 4 };

typedef struct tn__quants {
    int8_t values[32];
    float scale;
    float sum; /* of the elements, as rounded */
    /* What takes the offset out of unsigned weights, for the two 16-bit lanes that sum elements 4s, 4s + 1 and
     * elements 4s + 2, 4s + 3. In blocks of 32: their sums times -8, then times -16. In blocks of 256: times -32,
     * for the first 16 elements, then for the last 16. These may wrap; the sums that they end up in do not. */
    int32_t offsets[2];
} tn__quants;

extern const tn__token_form tn__blocks_of_32, tn__blocks_of_256;

#endif
