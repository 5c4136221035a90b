/* The best scores of a row. A heap holds those found so far with the worst on top, and whole vectors that cannot
 * beat it are passed over, so ranking a vocabulary costs little more than reading it. */
#include <math.h>

#include "functions.h"
#include "kernels.h"

/* Greater for a higher score, and among equals for a lower index. NaN counts as -infinity. */
static uint64_t merit(const float *scores, size_t index) {
    uint32_t bits = tn_f32_bits(isnan(scores[index]) ? -INFINITY : scores[index] + 0.0f);
    return (uint64_t)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | (uint32_t)~index;
}

static size_t index_of(uint64_t merit) {
    return (uint32_t)~merit;
}

/* Puts `item` in the place of the one at `at`, and lets it sink. */
static void sink(uint64_t *heap, size_t count, size_t at, uint64_t item) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (item < heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

static void rank(const float *scores, size_t width, size_t count, uint64_t *heap, int32_t *best) {
    for (size_t i = count; i-- > 0;)
        sink(heap, count, i, merit(scores, i));
    for (size_t i = count; i < width;) {
        vec bar = vec_all(fmaxf(scores[index_of(heap[0])], -INFINITY));
        while (i + LANES <= width && !vec_any(vec_load(scores + i) > bar))
            i += LANES;
        for (size_t end = i + LANES < width ? i + LANES : width; i < end; i++)
            if (scores[i] > bar[0] && merit(scores, i) > heap[0])
                sink(heap, count, 0, merit(scores, i));
    }
    for (size_t left = count; left-- > 0;) {
        best[left] = (int32_t)index_of(heap[0]);
        sink(heap, left, 0, heap[left]);
    }
}

static float sum_exp(const float *x, size_t count, float highest) {
    double total = 0;
    for (size_t i = 0; i < count; i += LANES) {
        vec terms = vec_exp(vec_load_some(x + i, count - i) - highest);
        for (size_t lane = 0; lane < LANES && i + lane < count; lane++)
            total += terms[lane];
    }
    return (float)total;
}

void tn__route(const float *scores, size_t width, int64_t sharing, int32_t *best, float *shares, size_t count,
               void *work) {
    rank(scores, width, count, work, best);
    for (size_t i = 0; i < count; i++)
        shares[i] = scores[best[i]];
    if (sharing == TN_SHARING_SCORES)
        return;
    float highest = shares[0];
    float total = sharing == TN_SHARING_ALL ? sum_exp(scores, width, highest) : sum_exp(shares, count, highest);
    for (size_t i = 0; i < count; i += LANES)
        vec_store_some(shares + i, vec_exp(vec_load_some(shares + i, count - i) - highest) / total, count - i);
}
