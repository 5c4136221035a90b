/* The packed layout of weights. A block of a row is up to two 16-bit "halves" (its F16 scales) and some 32-bit
 * "words". A panel holds the blocks of 16 rows (32 with AVX-512) side by side, in exactly the bytes that the file
 * needs for them:
 *
 *   block 0: half 0 of rows 0-15 | half 1 of rows 0-15 | word 0 of rows 0-15 | word 1 of rows 0-15 | ...
 *   block 1: ...
 *
 * So a vector holds the same word of the rows on one "side" of the panel, each lane sums its own row, and no
 * horizontal sum is left. A panel is read front to back, by the kernel for one token and by the kernel for many.
 * F16 and BF16 are blocks of one half, and F32 of one word. MXFP4's half is a single byte, its exponent. Three
 * things change on the way: Q8_0's bytes are made unsigned where the dots need that, the fifth bits of Q5_0 and
 * Q5_1 are moved so that bit s of byte i belongs to element 4s + i, and Q6_K's bits are put in the order of their
 * use. */
#ifndef TENON_CPU_PANEL_H
#define TENON_CPU_PANEL_H

#include "kernels/matmul.h"
#include "packed/dots.h"

enum { SIDES = PANEL_ROWS / LANES, LINE = 64 };

#define FLOAT_TYPES(X) X(F32) X(F16) X(BF16)
#define SHORT_TYPES(X) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(IQ4_NL) X(MXFP4)
#define LONG_TYPES(X) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_XS) X(IQ3_XXS) X(IQ3_S)
#define PACKED_TYPES(X) FLOAT_TYPES(X) SHORT_TYPES(X) LONG_TYPES(X)

#define DECLARE_KERNEL(name)                                                                                       \
    extern const tn__matmul_kernel tn__matmul_##name;                                                              \
    void tn__pack_##name(const uint8_t *rows, size_t depth, uint8_t *panel);                                       \
    void tn__unpack_row_##name(const uint8_t *panel, size_t depth, size_t row, uint8_t *to);
PACKED_TYPES(DECLARE_KERNEL)
#undef DECLARE_KERNEL

/* The codebooks with a byte for each code. They are filled before a kernel is handed out. */
extern uint32_t tn__iq3_xxs_codes[256], tn__iq3_s_codes[512];

/* Tokens as int8, with a scale for every 32 or every 256 elements. They are stored in the order that the kernels
 * read them: [slice of 512 elements][group of tokens][32 elements][token]. A group is as many as meet a panel in
 * registers. Up to DIRECT_TOKENS are bound by memory, and have kernels of their own; for four, most K-quants
 * are quicker spread out. */
enum { SLICE = 512, GROUP = LANES == 16 ? 8 : LANES == 4 && PAIR_DOTS ? 2 : 4 };
#define DIRECT_TOKENS(is_k_quant) (GROUP == 2 ? 2 : (is_k_quant) && LANES < 16 ? 3 : 4)

/* Of the group that starts `left` tokens before the end. Only the last can be under four. */
TEMPLATE size_t group_size(size_t left) {
    return left >= GROUP ? GROUP : left > 4 ? 4 : left;
}

/* Weights are stored with a centre added that makes them unsigned. It is one of the first two, or LONG_CENTRE
 * in Q3_K, Q6_K and the IQ3 types. */
enum { NARROW_CENTRE = 8, WIDE_CENTRE = UNSIGNED_DOTS ? 128 : 16, LONG_CENTRE = 32 };

typedef struct tn__quants {
    /* With MATRIX_DOTS and more than DIRECT_TOKENS, two neighbours take turns through the values of both, eight
     * elements at a time. */
    int8_t values[32];
    float scale;
    float sum; /* of the elements, as rounded */
    union {
        /* What takes the centre out again: the elements' sum times minus that. There is one for each of the
         * two centres, or in tn__k_quant_blocks one for each 16 elements. With PAIR_DOTS an offset is two 16-bit
         * numbers, for elements 4s, 4s + 1 and for 4s + 2, 4s + 3. These may wrap; the sums that they end up in do
         * not. */
        int32_t offsets[2];
        float half_sums[2]; /* of each 16 elements, in tn__q2_k_blocks */
    };
} tn__quants;

extern const tn__token_form tn__blocks_of_32, tn__blocks_of_256, tn__k_quant_blocks, tn__q2_k_blocks;

#endif
