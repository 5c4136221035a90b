/* Fitting values into one buffer, reusing the room of those that are no longer needed. */
#ifndef TENON_LEASE_H
#define TENON_LEASE_H

#include <stdlib.h>
#include <tenon/plugin.h>

/* Room that is needed from step `first` to step `last`, both included. Zero is a lease that needs none. */
typedef struct tn_lease {
    uint64_t bytes;
    uint32_t first, last;
    uint64_t offset; /* the result: a multiple of TN_BUFFER_ALIGNMENT */
} tn_lease;

static inline uint64_t tn_round_up(uint64_t value, uint64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static inline uint64_t tn_lease_end(const tn_lease *lease) {
    return lease->offset + tn_round_up(lease->bytes, TN_BUFFER_ALIGNMENT);
}

static inline int tn__lease_compare_keys(const void *a, const void *b) {
    return *(const uint64_t *)a < *(const uint64_t *)b ? -1 : 1;
}

/* Gives offsets such that leases that are live together do not overlap: in order of their first step, each takes
 * the lowest gap that holds it. The time is about linear in `count`, which is under 2^32. */
static inline tn_status tn_lease_place(tn_lease *leases, size_t count, uint64_t *total_bytes, tn_error *error) {
    uint64_t *order = (uint64_t *)calloc(2 * count + 1, sizeof *order);
    if (!order)
        return TN_FAIL_MEMORY(error);
    uint64_t *live = order + count; /* indices, sorted by offset */
    size_t needed = 0, live_count = 0;
    for (size_t i = 0; i < count; i++)
        if (leases[i].bytes)
            order[needed++] = (uint64_t)leases[i].first << 32 | i;
    qsort(order, needed, sizeof *order, tn__lease_compare_keys);

    *total_bytes = 0;
    for (size_t i = 0; i < needed; i++) {
        tn_lease *next = &leases[(uint32_t)order[i]];
        size_t kept = 0, at = 0;
        for (size_t j = 0; j < live_count; j++)
            if (leases[live[j]].last >= next->first)
                live[kept++] = live[j];
        for (next->offset = 0; at < kept && tn_lease_end(next) > leases[live[at]].offset; at++)
            next->offset = tn_lease_end(&leases[live[at]]);
        memmove(live + at + 1, live + at, (kept - at) * sizeof *live);
        live[at] = (uint32_t)order[i];
        live_count = kept + 1;
        if (tn_lease_end(next) > *total_bytes)
            *total_bytes = tn_lease_end(next);
    }
    free(order);
    return TN_OK;
}

#endif
