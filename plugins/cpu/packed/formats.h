/* What the kernels know of each type. A block is cut into runs of 32 elements, and a run into 8 steps of 4. A
 * "part" is the steps that are summed before anything else happens to them. It ends where a multiplier does, and
 * with PAIR_DOTS before 16 bits can overflow:
 *
 *   Q4_0, Q4_1, Q4_K       one part of 8 steps    15 * 127 * 16 fits
 *   Q5_0, MXFP4            one part of 8 steps    centred, 16 * 127 * 16 fits
 *   Q5_1, Q5_K             two parts of 4 steps   31 * 127 * 8 fits
 *   Q2_K, Q3_K, Q6_K       two parts of 4 steps   centred, 32 * 127 * 8 fits; each has its own multiplier
 *   IQ3_XXS, IQ3_S         two parts of 4 steps   like Q6_K
 *   Q8_0, IQ4_NL, IQ4_XS   two parts of 8 steps   "split": the low nibbles of the bytes, then the high ones
 */
#ifndef TENON_CPU_FORMATS_H
#define TENON_CPU_FORMATS_H

#include "packed/panel.h"

enum { NONE = -1 };

typedef struct format {
    tn_type type;
    int block_bytes, half_count, half_bytes;
    bool halves_last; /* in the file */
    int runs, parts, steps;
    bool split;
    int offsets[2]; /* which of a token's offsets centres each part */
    int minimums;   /* in a run: numbers that are added to each weight of it, or of a half */
    int lift;       /* bits by which weights are read too high, so that they can share a centre with another type */
    int lead;       /* how much further ahead to fetch, in bytes of a row, as runs read all over the block */
} format;

#define BLOCK(name, bytes, halves, run_count)                                                                      \
    .type = TN_TYPE_##name, .block_bytes = (bytes), .half_count = (halves),                                        \
    .half_bytes = TN_TYPE_##name == TN_TYPE_MXFP4 ? 1 : 2, .runs = (run_count)
#define WHOLE .parts = 1, .steps = 8
#define HALVED .parts = 2, .steps = 4
#define FIVE_BITS .parts = 1 + PAIR_DOTS, .steps = PAIR_DOTS ? 4 : 8
#define EIGHT_BITS .parts = 1 + PAIR_DOTS, .steps = 8, .split = PAIR_DOTS
#define UNCENTRED .offsets = {NONE, NONE}
#define BYTE_CENTRE .offsets = {UNSIGNED_DOTS ? 1 : NONE, 0}

static const format format_F32 = {BLOCK(F32, 4, 0, 0)};
static const format format_F16 = {BLOCK(F16, 2, 1, 0)};
static const format format_BF16 = {BLOCK(BF16, 2, 1, 0)};
static const format format_Q4_0 = {BLOCK(Q4_0, 18, 1, 1), WHOLE, .offsets = {0}};
static const format format_Q4_1 = {BLOCK(Q4_1, 20, 2, 1), WHOLE, UNCENTRED, .minimums = 1};
static const format format_Q5_0 = {BLOCK(Q5_0, 22, 1, 1), WHOLE, .offsets = {1}, .lift = UNSIGNED_DOTS ? 3 : 0};
static const format format_Q5_1 = {BLOCK(Q5_1, 24, 2, 1), FIVE_BITS, UNCENTRED, .minimums = 1};
static const format format_Q8_0 = {BLOCK(Q8_0, 34, 1, 1), EIGHT_BITS, BYTE_CENTRE};
static const format format_IQ4_NL = {BLOCK(IQ4_NL, 18, 1, 1), EIGHT_BITS, BYTE_CENTRE};
static const format format_MXFP4 = {BLOCK(MXFP4, 17, 1, 1), WHOLE, .offsets = {SIGNED_DOTS ? NONE : 1}};
static const format format_Q2_K = {BLOCK(Q2_K, 84, 2, 8), .halves_last = true, HALVED, UNCENTRED,
                                   .minimums = 2,         .lead = 40};
static const format format_Q3_K = {BLOCK(Q3_K, 110, 1, 8), .halves_last = true, HALVED,
                                   .offsets = {0, 1},      .lift = 3,           .lead = 96};
static const format format_Q4_K = {BLOCK(Q4_K, 144, 2, 8), WHOLE, UNCENTRED, .minimums = 1};
static const format format_Q5_K = {BLOCK(Q5_K, 176, 2, 8), FIVE_BITS, UNCENTRED, .minimums = 1, .lead = 32};
static const format format_Q6_K = {BLOCK(Q6_K, 210, 1, 8), .halves_last = true, HALVED, .offsets = {0, 1},
                                   .lead = 16};
/* Its second half holds bits of the multipliers. */
static const format format_IQ4_XS = {BLOCK(IQ4_XS, 136, 2, 8), EIGHT_BITS, BYTE_CENTRE};
static const format format_IQ3_XXS = {BLOCK(IQ3_XXS, 98, 1, 8), HALVED, .offsets = {0, 1}, .lift = 1, .lead = 64};
static const format format_IQ3_S = {BLOCK(IQ3_S, 110, 1, 8), HALVED, .offsets = {0, 1}, .lead = 96};

#undef BLOCK

/* A packed Q6_K block is its 4 words of multipliers, then 3 words for every 4 steps. The low six bits of their
 * bytes are three of the steps. The top two are chosen so that this gives the fourth, with one mask instead of
 * three. */
#define SIX_BITS 0x3f3f3f3fu
#define FOURTH_STEP(a, b, c) (((a) >> 6 ^ (b) >> 4 ^ (c) >> 2) & SIX_BITS)

TEMPLATE size_t bytes_of_halves(const format *f) {
    return (size_t)f->half_count * (size_t)f->half_bytes;
}

TEMPLATE size_t packed_block_bytes(const format *f) {
    return PANEL_ROWS * (size_t)f->block_bytes;
}

#endif
