#include "attention_tiles.h"

/* A core gets more from memory by reading a few distant pages in step than by reading one after another. So while
 * STREAMS neighbouring blocks are read, as many are fetched from all over the chunk, by turns. */
enum { STREAMS = 4 };

/* Fetches as much as a step reads. `step` counts those of the neighbours, and `ahead` begins at their first stream.
 */
TEMPLATE void fetch_step(const uint8_t *const *ahead, size_t step, const tn_type type) {
    const size_t bytes = BLOCK * element_bytes(type);
    UNROLL for (size_t i = 0; i < bytes; i += 64) {
        __builtin_prefetch(ahead[step % STREAMS * (BLOCKS / STREAMS)] + step * (bytes / STREAMS) + i, 0, 2);
    }
}

/* Adds a block's worth of elements, times a factor for each query. */
TEMPLATE void add_step(vec (*sums)[2], const uint8_t *elements, const float *factors, size_t stride,
                       const tn_type type, const size_t count) {
    vec low = vec_load_as(type, elements, 0), high = vec_load_as(type, elements, LANES);
    UNROLL for (size_t q = 0; q < count; q++) {
        vec factor = vec_all(factors[q * stride]);
        sums[q][0] = vec_fma(low, factor, sums[q][0]);
        sums[q][1] = vec_fma(high, factor, sums[q][1]);
    }
}

TEMPLATE void score_tile(const tn__tile *tile, const tn_type type, const size_t count) {
    const size_t size = tile->size, step = BLOCK * element_bytes(type);
    for (size_t block = tile->first / BLOCK; block * BLOCK < tile->end; block++) {
        const uint8_t *keys = tile->blocks[block], *const *ahead = tile->ahead + block / STREAMS;
        vec sums[TILE][2];
        UNROLL for (size_t q = 0; q < count; q++) {
            sums[q][0] = sums[q][1] = vec_all(0);
        }
        const float *elements = tile->from;
        ROLLED for (size_t i = block % STREAMS * size, end = i + size; i < end;
                    i++, keys += step, elements += TILE) {
            fetch_step(ahead, i, type);
            add_step(sums, keys, elements, 1, type, count);
        }
        float *to = tile->to + block * BLOCK;
        UNROLL for (size_t q = 0; q < count; q++) {
            vec_store(to + q * CHUNK, sums[q][0]);
            vec_store(to + q * CHUNK + LANES, sums[q][1]);
        }
    }
}

TEMPLATE void weigh_tile(const tn__tile *tile, const tn_type type, const size_t count) {
    const size_t width = padded(tile->size), end = tile->end, bytes = element_bytes(type);
    for (size_t column = 0; column < width; column += BLOCK) {
        float *to = tile->to + column;
        vec sums[TILE][2];
        UNROLL for (size_t q = 0; q < count; q++) {
            sums[q][0] = vec_load(to + q * width), sums[q][1] = vec_load(to + q * width + LANES);
        }
        for (size_t entry = tile->first; entry < end;) {
            const uint8_t *values = tile->blocks[entry / BLOCK] + (entry % BLOCK * width + column) * bytes;
            const float *weights = tile->from + entry;
            const uint8_t *const *ahead = tile->ahead + entry / BLOCK / STREAMS;
            size_t step = column * STREAMS + entry % (STREAMS * BLOCK);
            size_t length = least(end, entry / BLOCK * BLOCK + BLOCK) - entry;
            ROLLED for (size_t stop = step + length; step < stop; step++, values += width * bytes, weights++) {
                fetch_step(ahead, step, type);
                add_step(sums, values, weights, CHUNK, type, count);
            }
            entry += length;
        }
        UNROLL for (size_t q = 0; q < count; q++) {
            vec_store(to + q * width, sums[q][0]);
            vec_store(to + q * width + LANES, sums[q][1]);
        }
    }
}

/* Two columns at a time. A lane sums the entries that fall on it, and the lanes are added last. */
TEMPLATE void weigh_across_tile(const tn__tile *tile, const tn_type type, const size_t count) {
    const size_t size = tile->size, width = padded(size), first = tile->first, end = tile->end;
    const size_t step = BLOCK * element_bytes(type);
    const float *from = tile->from;
    ivec lanes;
    for (int i = 0; i < LANES; i++)
        lanes[i] = i;
    for (size_t column = 0; column < size; column += 2) {
        const size_t other = least(column + 1, size - 1);
        vec sums[TILE][2];
        UNROLL for (size_t q = 0; q < count; q++) {
            sums[q][0] = sums[q][1] = vec_all(0);
        }
        ROLLED for (size_t block = first / BLOCK; block * BLOCK < end; block++) {
            const uint8_t *keys = tile->blocks[block] + column * step;
            __builtin_prefetch(keys + 2 * step);
            UNROLL for (size_t at = 0; at < BLOCK; at += LANES) {
                const size_t entry = block * BLOCK + at;
                vec low = vec_load_as(type, keys, at), high = vec_load_as(type, keys + (other - column) * step, at);
                if (__builtin_expect(block * BLOCK < first || block * BLOCK + BLOCK > end, false)) {
                    ivec inside = (lanes >= (int32_t)(first - entry)) & (lanes < (int32_t)(end - entry));
                    low = (vec)((ivec)low & inside), high = (vec)((ivec)high & inside);
                }
                UNROLL for (size_t q = 0; q < count; q++) {
                    vec weights = vec_load(from + q * CHUNK + entry);
                    IN_REGISTER(weights);
                    sums[q][0] = vec_fma(low, weights, sums[q][0]);
                    sums[q][1] = vec_fma(high, weights, sums[q][1]);
                }
            }
        }
        UNROLL for (size_t q = 0; q < count; q += 2) {
            size_t next = least(q + 1, count - 1);
            vec totals = vec_sum_four((vec[]){sums[q][0], sums[q][1], sums[next][0], sums[next][1]});
            tile->to[q * width + column] = totals[0], tile->to[q * width + other] = totals[1];
            tile->to[next * width + column] = totals[2], tile->to[next * width + other] = totals[3];
        }
    }
}

#define EACH_COUNT(X, name, type)                                                                                  \
    X(name, type, 1) X(name, type, 2) X(name, type, 3) X(name, type, 4) X(name, type, 5) X(name, type, 6)
#define DEFINE_TILE(name, type, count)                                                                             \
    static void name##_##type##_##count(const tn__tile *tile) {                                                    \
        name##_tile(tile, TN_TYPE_##type, count);                                                                  \
    }
#define LIST_TILE(name, type, count) name##_##type##_##count,
#define DEFINE_KERNELS(type)                                                                                       \
    EACH_COUNT(DEFINE_TILE, score, type)                                                                           \
    EACH_COUNT(DEFINE_TILE, weigh, type)                                                                           \
    EACH_COUNT(DEFINE_TILE, weigh_across, type)                                                                    \
    static const tn__tile_kernels kernels_##type = {{EACH_COUNT(LIST_TILE, score, type)},                          \
                                                    {EACH_COUNT(LIST_TILE, weigh, type)},                          \
                                                    {EACH_COUNT(LIST_TILE, weigh_across, type)}};

DEFINE_KERNELS(F32)
DEFINE_KERNELS(F16)
DEFINE_KERNELS(BF16)

const tn__tile_kernels *tn__tile_kernels_for(tn_type type) {
    return type == TN_TYPE_F16 ? &kernels_F16 : type == TN_TYPE_BF16 ? &kernels_BF16 : &kernels_F32;
}
