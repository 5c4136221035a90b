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

/* The heap comes first, and then what a bias or groups need: merits, those of the groups, and the kept groups. */
static size_t heap_length(const tn__routing *routing) {
    return routing->count + routing->kept_groups + 2;
}

size_t tn__route_work_bytes(const tn__routing *routing, bool biased) {
    size_t extra = biased || routing->groups ? routing->width + routing->groups + routing->kept_groups : 0;
    return heap_length(routing) * sizeof(uint64_t) + extra * sizeof(float);
}

static void sort(int32_t *items, size_t count) {
    for (size_t i = 1, at; i < count; i++) {
        int32_t item = items[i];
        for (at = i; at > 0 && items[at - 1] > item; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* The merits of the kept groups are moved together, in their order, and ranked alone. */
static void rank_in_groups(const tn__routing *routing, float *merits, uint64_t *heap, int32_t *best) {
    size_t size = routing->width / routing->groups;
    float *group_merits = merits + routing->width;
    int32_t *kept = (int32_t *)(group_merits + routing->groups), top[2];
    for (size_t group = 0; group < routing->groups; group++) {
        const float *own = merits + group * size;
        rank(own, size, routing->by_best_two ? 2 : 1, heap, top);
        group_merits[group] = routing->by_best_two ? own[top[0]] + own[top[1]] : own[top[0]];
    }
    rank(group_merits, routing->groups, routing->kept_groups, heap, kept);
    sort(kept, routing->kept_groups);
    for (size_t i = 0; i < routing->kept_groups; i++)
        memmove(merits + i * size, merits + (size_t)kept[i] * size, size * sizeof *merits);
    rank(merits, routing->kept_groups * size, routing->count, heap, best);
    for (size_t i = 0; i < routing->count; i++)
        best[i] = kept[best[i] / (int32_t)size] * (int32_t)size + best[i] % (int32_t)size;
}

static void soften(const float *among, size_t among_count, float *shares, size_t count) {
    float highest = among[0];
    for (size_t i = 1; i < among_count; i++)
        highest = among[i] > highest ? among[i] : highest;
    float total = sum_exp(among, among_count, highest);
    for (size_t i = 0; i < count; i += LANES)
        vec_store_some(shares + i, vec_exp(vec_load_some(shares + i, count - i) - highest) / total, count - i);
}

void tn__route(const tn__routing *routing, const float *scores, int32_t *best, float *shares, void *work) {
    size_t width = routing->width, count = routing->count;
    float *merits = (float *)((uint64_t *)work + heap_length(routing)), total = 1e-20f;
    if (routing->bias)
        tn__add(scores, routing->bias, merits, width);
    else if (routing->groups)
        memcpy(merits, scores, width * sizeof *merits);
    if (routing->groups)
        rank_in_groups(routing, merits, work, best);
    else
        rank(routing->bias ? merits : scores, width, count, work, best);

    for (size_t i = 0; i < count; i++)
        total += shares[i] = scores[best[i]];
    if (routing->sharing == TN_SHARING_ALL)
        soften(scores, width, shares, count);
    if (routing->sharing == TN_SHARING_CHOSEN)
        soften(shares, count, shares, count);
    float scale = routing->sharing == TN_SHARING_PROPORTIONAL ? routing->scale / total : routing->scale;
    for (size_t i = 0; i < count; i++)
        shares[i] *= routing->factors ? scale * routing->factors[best[i]] : scale;
}
