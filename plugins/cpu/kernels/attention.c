/* Paged attention. The entries of a sequence are cut into chunks at fixed multiples of CHUNK. For each chunk a
 * query gets its scores, their softmax against the chunk's own highest, and the weighted sum of values; the chunks
 * are then merged in order. Queries are taken four at a time, so that each key and value is loaded once for all of
 * them, and an entry outside a query's span gets a weight of exactly zero. A chunk of a block type is first
 * widened to F32, once for all the queries. */
#include <math.h>

#include "cache.h"
#include "functions.h"
#include "kernels.h"

enum { CHUNK = 256, TILE = 4, KEY_SLICE = 16 };

typedef struct chunk {
    size_t start; /* its first entry */
    const uint8_t *keys[CHUNK / BLOCK + 1], *values[CHUNK / BLOCK + 1];
} chunk;

/* A query's running state. Its scaled elements and its sums are kept beside it. */
typedef struct query {
    size_t first, end;
    float highest, total;
} query;

size_t tn__cache_block(void) {
    return BLOCK;
}

static size_t padded(size_t size) {
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

static size_t widened_count(tn_type type, size_t size) {
    return tn_type_describe(type).block_length > 1 ? CHUNK * size : 0;
}

size_t tn__attention_work_bytes(const tn__attention *attention, size_t token_count) {
    size_t count = token_count * attention->group;
    size_t stride = padded(attention->key_size), width = padded(attention->value_size);
    size_t widened = widened_count(attention->key_type, stride) + widened_count(attention->value_type, width);
    return sizeof(float) * (widened + TILE * (CHUNK + width) + count * (stride + width)) + count * sizeof(query);
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t most(size_t a, size_t b) {
    return a > b ? a : b;
}

/* Scores for the blocks that hold entries `first` to `end` of the chunk. Meanwhile the next keys are fetched, and
 * the values that are about to be needed. */
TEMPLATE void score_tile(const chunk *entries, size_t first, size_t end, const float *queries, size_t key_size,
                         float *scores, const tn_type type, const size_t count) {
    const size_t stride = padded(key_size), step = BLOCK * element_bytes(type);
    for (size_t block = first / BLOCK; block * BLOCK < end; block++) {
        const uint8_t *keys = entries->keys[block], *next = entries->keys[block + 1],
                      *values = entries->values[block];
        for (size_t slice = 0; slice < key_size; slice += KEY_SLICE) {
            vec sums[TILE][2] = {{{0}}};
            for (size_t i = slice; i < least(key_size, slice + KEY_SLICE); i++) {
                __builtin_prefetch(next + i * step);
                __builtin_prefetch(values + i * step, 0, 2);
                vec low = vec_load_as(type, keys, i * BLOCK), high = vec_load_as(type, keys, i * BLOCK + LANES);
                UNROLL for (size_t q = 0; q < count; q++) {
                    vec element = vec_all(queries[q * stride + i]);
                    sums[q][0] = vec_fma(low, element, sums[q][0]);
                    sums[q][1] = vec_fma(high, element, sums[q][1]);
                }
            }
            UNROLL for (size_t q = 0; q < count; q++) {
                float *to = scores + q * CHUNK + block * BLOCK;
                vec_store(to, slice ? vec_load(to) + sums[q][0] : sums[q][0]);
                vec_store(to + LANES, slice ? vec_load(to + LANES) + sums[q][1] : sums[q][1]);
            }
        }
    }
}

TEMPLATE void weigh_tile(const chunk *entries, size_t first, size_t end, const float *weights, size_t size,
                         float *partial, const tn_type type, const size_t count) {
    const size_t width = padded(size);
    for (size_t column = 0; column < width; column += BLOCK) {
        vec sums[TILE][2] = {{{0}}};
        for (size_t entry = first; entry < end;) {
            const uint8_t *values = entries->values[entry / BLOCK];
            size_t at = entry % BLOCK * width + column;
            for (size_t stop = least(end, entry / BLOCK * BLOCK + BLOCK); entry < stop; entry++, at += width) {
                vec low = vec_load_as(type, values, at), high = vec_load_as(type, values, at + LANES);
                UNROLL for (size_t q = 0; q < count; q++) {
                    vec weight = vec_all(weights[q * CHUNK + entry]);
                    sums[q][0] = vec_fma(low, weight, sums[q][0]);
                    sums[q][1] = vec_fma(high, weight, sums[q][1]);
                }
            }
        }
        UNROLL for (size_t q = 0; q < count; q++) {
            vec_store(partial + q * width + column, sums[q][0]);
            vec_store(partial + q * width + column + LANES, sums[q][1]);
        }
    }
}

/* The same for values in the layout of keys. A lane sums the entries that fall on it, and the lanes are added last.
 */
TEMPLATE void weigh_across_tile(const chunk *entries, size_t first, size_t end, const float *weights, size_t size,
                                float *partial, const tn_type type, const size_t count) {
    const size_t width = padded(size);
    ivec lanes;
    for (int i = 0; i < LANES; i++)
        lanes[i] = i;
    for (size_t column = 0; column < size; column += 2) {
        const size_t other = least(column + 1, size - 1);
        vec sums[2][TILE] = {{{0}}};
        for (size_t entry = first / LANES * LANES; entry < end; entry += LANES) {
            const uint8_t *keys = entries->keys[entry / BLOCK];
            vec low = vec_load_as(type, keys, column * BLOCK + entry % BLOCK),
                high = vec_load_as(type, keys, other * BLOCK + entry % BLOCK);
            if (entry < first || entry + LANES > end) {
                ivec inside = (lanes + (int32_t)entry >= (int32_t)first) & (lanes + (int32_t)entry < (int32_t)end);
                low = (vec)((ivec)low & inside), high = (vec)((ivec)high & inside);
            }
            UNROLL for (size_t q = 0; q < count; q++) {
                vec weight = vec_load(weights + q * CHUNK + entry);
                sums[0][q] = vec_fma(low, weight, sums[0][q]);
                sums[1][q] = vec_fma(high, weight, sums[1][q]);
            }
        }
        vec lows = vec_sum_four(sums[0]), highs = vec_sum_four(sums[1]);
        UNROLL for (size_t q = 0; q < count; q++) {
            partial[q * width + column] = lows[q];
            partial[q * width + other] = highs[q];
        }
    }
    for (size_t q = 0; q < count; q++)
        memset(partial + q * width + size, 0, (width - size) * sizeof *partial);
}

typedef void (*tile_fn)(const chunk *entries, size_t first, size_t end, const float *from, size_t size, float *to);

#define DEFINE_TILE(name, type, count)                                                                             \
    static void name##_##type##_##count(const chunk *entries, size_t first, size_t end, const float *from,         \
                                        size_t size, float *to) {                                                  \
        name##_tile(entries, first, end, from, size, to, TN_TYPE_##type, count);                                   \
    }
#define DEFINE_TILES(name, type)                                                                                   \
    DEFINE_TILE(name, type, 1) DEFINE_TILE(name, type, 2) DEFINE_TILE(name, type, 3) DEFINE_TILE(name, type, 4)
#define LIST_TILES(name, type)                                                                                     \
    { name##_##type##_1, name##_##type##_2, name##_##type##_3, name##_##type##_4 }
#define DEFINE_KERNELS(type)                                                                                       \
    DEFINE_TILES(score, type)                                                                                      \
    DEFINE_TILES(weigh, type)                                                                                      \
    DEFINE_TILES(weigh_across, type)                                                                               \
    static const cache_kernels kernels_##type = {LIST_TILES(score, type), LIST_TILES(weigh, type),                 \
                                                 LIST_TILES(weigh_across, type)};

typedef struct cache_kernels {
    tile_fn score[TILE], weigh[TILE], weigh_across[TILE];
} cache_kernels;

DEFINE_KERNELS(F32)
DEFINE_KERNELS(F16)
DEFINE_KERNELS(BF16)

static const cache_kernels *kernels_for(tn_type type) {
    return type == TN_TYPE_F16 ? &kernels_F16 : type == TN_TYPE_BF16 ? &kernels_BF16 : &kernels_F32;
}

/* Turns the scores from `first` to `end` into weights, and the others from `from` to `to` (whole vectors) into
 * zeros. */
static void soften(float *scores, size_t from, size_t to, size_t first, size_t end, float *highest, float *total) {
    for (size_t i = from; i < first; i++)
        scores[i] = -INFINITY;
    for (size_t i = end; i < to; i++)
        scores[i] = -INFINITY;
    vec top = vec_all(-INFINITY), sum = {0};
    for (size_t i = from; i < to; i += LANES)
        top = vec_max(vec_load(scores + i), top);
    *highest = vec_highest(top);
    for (size_t i = from; i < to; i += LANES) {
        vec weights = vec_exp(vec_load(scores + i) - *highest);
        vec_store(scores + i, weights);
        sum += weights;
    }
    *total = vec_sum(sum);
}

static void merge(query *state, float *sums, float highest, float total, const float *partial, size_t width) {
    float top = highest > state->highest ? highest : state->highest;
    vec factors = vec_exp((vec){state->highest - top, highest - top});
    for (size_t i = 0; i < width; i += LANES)
        vec_store(sums + i, vec_fma(vec_load(partial + i), vec_all(factors[1]), vec_load(sums + i) * factors[0]));
    state->total = state->total * factors[0] + total * factors[1];
    state->highest = top;
}

static bool has_nan(const float *x, size_t count) {
    ivec found = {0};
    for (size_t i = 0; i < count; i += LANES)
        found |= ((ivec)vec_load(x + i) & INT32_MAX) > 0x7f800000;
    return vec_any(found);
}

static void attend_tile(const tn__attention *attention, const chunk *entries, query *states, const float *queries,
                        float *sums, size_t count, float *scores) {
    size_t firsts[TILE], ends[TILE], first = CHUNK, end = 0, width = padded(attention->value_size);
    for (size_t q = 0; q < count; q++) {
        firsts[q] = least(most(states[q].first, entries->start) - entries->start, CHUNK);
        ends[q] = least(most(states[q].end, entries->start) - entries->start, CHUNK);
        if (firsts[q] < ends[q]) {
            first = least(first, firsts[q]);
            end = most(end, ends[q]);
        }
    }
    if (first >= end)
        return;

    float highest[TILE], total[TILE], *partial = scores + TILE * CHUNK;
    kernels_for(attention->key_type)->score[count - 1](entries, first, end, queries, attention->key_size, scores);
    for (size_t q = 0, from = first / BLOCK * BLOCK; q < count; q++) {
        float *own = scores + q * CHUNK;
        if (attention->cap > 0)
            tn__scale(own + from, 1, attention->cap, own + from, padded(end) - from);
        if (firsts[q] < ends[q])
            soften(own, from, padded(end), firsts[q], ends[q], &highest[q], &total[q]);
    }
    const cache_kernels *kernels = kernels_for(attention->value_type);
    const tile_fn *weigh = attention->values_are_keys ? kernels->weigh_across : kernels->weigh;
    weigh[count - 1](entries, first, end, scores, attention->value_size, partial);
    for (size_t q = 0; q < count; q++, partial += width) {
        if (firsts[q] >= ends[q])
            continue;
        /* A weight of zero does not cancel a value that is not finite. */
        if (ends[q] - firsts[q] < end - first && has_nan(partial, width))
            weigh[0](entries, firsts[q], ends[q], scores + q * CHUNK, attention->value_size, partial);
        merge(&states[q], sums + q * width, highest[q], total[q], partial, width);
    }
}

static void find_blocks(const tn__attention *attention, size_t cache_head, int32_t first_page, size_t first,
                        size_t end, chunk *entries) {
    size_t key_bytes = tn_type_bytes(attention->key_type, attention->key_size);
    size_t value_bytes = tn_type_bytes(attention->value_type, padded(attention->value_size));
    size_t page_length = attention->page_length;
    for (size_t entry = first / BLOCK * BLOCK; entry < end; entry += BLOCK) {
        size_t page = (size_t)attention->pages[first_page + (ptrdiff_t)(entry / page_length)];
        size_t slot = (page * attention->cache_head_count + cache_head) * page_length + entry % page_length;
        size_t block = (entry - entries->start) / BLOCK;
        entries->keys[block] = entries->keys[block + 1] = attention->keys + slot * key_bytes;
        entries->values[block] = entries->values[block + 1] =
            attention->values + slot * (attention->values_are_keys ? key_bytes : value_bytes);
    }
}

/* Points the blocks that hold entries `first` to `end` of a chunk at F32 copies in `to`. */
static void widen(tn__widen_fn widener, const uint8_t **blocks, size_t first, size_t end, size_t size, float *to) {
    for (size_t block = first / BLOCK; widener && block * BLOCK < end; block++, to += BLOCK * size) {
        widener(blocks[block], blocks[block + 1], size, to);
        blocks[block] = (const uint8_t *)to;
    }
}

void tn__attend(const tn__attention *attention, size_t cache_head, int32_t first_page, size_t first_token,
                size_t token_count, void *work) {
    size_t group = attention->group, count = token_count * group, first = SIZE_MAX, end = 0;
    size_t stride = padded(attention->key_size), width = padded(attention->value_size);
    float *wide_keys = work, *wide_values = wide_keys + widened_count(attention->key_type, stride);
    float *scores = wide_values + widened_count(attention->value_type, width);
    float *queries = scores + TILE * (CHUNK + width), *sums = queries + count * stride;
    query *states = (query *)(sums + count * width);

    memset(sums, 0, count * width * sizeof *sums);
    for (size_t q = 0; q < count; q++) {
        size_t token = first_token + q / group,
               head = (token * attention->cache_head_count + cache_head) * group + q % group;
        for (size_t i = 0; i < attention->key_size; i++)
            queries[q * stride + i] = attention->queries[head * attention->key_size + i] * attention->scale;
        states[q] = (query){(size_t)attention->spans[token][0], (size_t)attention->spans[token][1],
                            attention->sinks ? attention->sinks[cache_head * group + q % group] : -INFINITY, 1};
        first = least(first, states[q].first);
        end = most(end, states[q].end);
    }

    chunk entries = {0};
    for (entries.start = first / CHUNK * CHUNK; entries.start < end; entries.start += CHUNK) {
        size_t from = most(first, entries.start) - entries.start, to = least(end - entries.start, CHUNK);
        find_blocks(attention, cache_head, first_page, entries.start + from, entries.start + to, &entries);
        widen(tn__widener(attention->key_type, true), entries.keys, from, to, stride, wide_keys);
        if (!attention->values_are_keys)
            widen(tn__widener(attention->value_type, false), entries.values, from, to, width, wide_values);
        for (size_t q = 0; q < count; q += TILE)
            attend_tile(attention, &entries, states + q, queries + q * stride, sums + q * width,
                        least(TILE, count - q), scores);
    }

    for (size_t q = 0; q < count; q++) {
        size_t head = ((first_token + q / group) * attention->cache_head_count + cache_head) * group + q % group;
        for (size_t i = 0; i < attention->value_size; i++)
            attention->results[head * attention->value_size + i] = sums[q * width + i] / states[q].total;
    }
}
