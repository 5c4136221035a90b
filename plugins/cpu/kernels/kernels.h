/* What each variant compiles with its own instruction set. The rest of the plugin is the same code for all.
 *
 * Every kernel keeps one promise: a token's result has the same bits whatever else is in the call. So sums run in
 * one fixed order, and the end of a row goes through the same arithmetic as its middle. */
#ifndef TENON_CPU_KERNELS_H
#define TENON_CPU_KERNELS_H

#include <stdbool.h>
#include <tenon/ops.h>
#include <tenon/types.h>

#include "kernels/matmul.h"

/* Rows. `to` may be the same as `x`, and a NULL `bias` or `factor` is left out. */

void tn__add(const float *x, const float *other, float *to, size_t count);
void tn__multiply(const float *x, const float *other, float *to, size_t count);
void tn__normalize(const float *x, const float *weight, const float *bias, bool centred, float epsilon, float *to,
                   size_t count);
void tn__activate(int64_t activation, const float *x, const float *factor, float *to, size_t count);
void tn__clamped_swish(const float *x, const float *factor, float limit, float scale, float *to, size_t count);

/* A `cap` of 0 is left out. */
void tn__scale(const float *x, float scale, float cap, float *to, size_t count);
void tn__combine(const float *rows, const float *shares, size_t row_count, float *to, size_t count);

typedef struct tn__routing {
    size_t width, count;
    size_t groups, kept_groups; /* 0 for none */
    bool by_best_two;
    int64_t sharing;
    float scale;
    const float *bias, *factors;
} tn__routing;

size_t tn__route_work_bytes(const tn__routing *routing, bool biased);
void tn__route(const tn__routing *routing, const float *scores, int32_t *best, float *shares, void *work);

/* To a type that has an encoder. */
void tn__narrow(tn_type type, const float *x, void *to, size_t count);

/* `turns` holds the cosine and the sine of each pair: all the cosines, then all the sines. */
void tn__rotate(const float *x, const float *turns, size_t pair_count, bool halves, size_t head_size, float *to,
                size_t count);

/* Attention. A page of the cache holds its heads one after another, and a head holds blocks of B entries, where B
 * is tn__cache_block():
 *
 *   keys    [page][head][block][key size][B]         scores need no horizontal sum
 *   values  [page][head][block][B][value size, rounded up to a multiple of B]
 *
 * In a block type, keys are interleaved byte by byte where the others are element by element. */

size_t tn__cache_block(void);

typedef struct tn__attention {
    tn_type key_type, value_type;
    const uint8_t *keys, *values;
    size_t page_length, cache_head_count, key_size, value_size;
    size_t group;         /* query heads to a cache head */
    bool values_are_keys; /* and so in their layout */
    float scale, cap;
    const float *queries, *sinks;
    const int32_t *pages;
    const int32_t (*spans)[2];
    float *results;
} tn__attention;

/* Reads only the types and sizes. */
size_t tn__attention_work_bytes(const tn__attention *attention, size_t token_count);

/* The queries of one cache head, for some tokens of the sequence whose pages begin at `first_page`. */
typedef struct tn__queries {
    size_t cache_head, first_token, token_count;
    int32_t first_page;
} tn__queries;

void tn__attend(const tn__attention *attention, const tn__queries *which, void *work);

/* The same bits in two stages, for one token, so that threads can share its entries. Each chunk of entries that its
 * span reaches gives `parts` [chunk][group]. Then those of each query head, which is a `row` of the results, are
 * merged. */
size_t tn__attention_chunk(void);
size_t tn__attention_part_bytes(const tn__attention *attention);
void tn__attend_parts(const tn__attention *attention, const tn__queries *which, size_t first_chunk,
                      size_t end_chunk, void *parts, void *work);
void tn__merge_parts(const tn__attention *attention, size_t row, const void *parts, size_t chunk_count, void *work);

/* Recurrent state, dense. The kernels take `count` channels from `first` on, and at most this many. */

#define TN__CONV_CHANNELS 256
#define TN__SCAN_CHANNELS 32

/* A row of the op's sequences. */
typedef struct tn__slotted {
    int32_t first, count, source, destination;
} tn__slotted;

typedef struct tn__convolution {
    const float *x, *weights, *bias;
    float *results, *state;
    size_t width, tap_count;
} tn__convolution;

/* `work` has room for the taps of TN__CONV_CHANNELS. */
void tn__convolve(const tn__convolution *conv, const tn__slotted *sequences, size_t sequence_count, size_t first,
                  size_t count, float *work);

typedef struct tn__scan {
    const float *x, *steps, *rates, *b, *c, *skip;
    float *results, *state;
    size_t head_count, head_size, group_count, state_size;
    bool rate_each; /* element of the state, rather than head */
} tn__scan;

/* The channels are of one group. */
void tn__scan_sequence(const tn__scan *scan, const tn__slotted *sequence, size_t first, size_t count);

typedef struct tn__delta {
    const float *v, *steps, *rates, *k, *q, *strengths;
    float *results, *state;
    size_t head_count, group_count, key_size, value_size;
    bool cycles; /* through the groups, head by head */
    float epsilon;
} tn__delta;

size_t tn__delta_work_bytes(size_t key_size);
void tn__delta_sequence(const tn__delta *delta, const tn__slotted *sequence, size_t head, void *work);

#endif
