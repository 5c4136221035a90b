/* Fitting a program's temporary values into one buffer, reusing the room of those that are no longer needed. */
#ifndef TENON_SDK_SCRATCH_H
#define TENON_SDK_SCRATCH_H

#include <tenon/plugin.h>

/* Room that is needed from step `first` to step `last`, both included. Zero is a lease that needs none. */
typedef struct tn_lease {
    uint64_t bytes;
    uint32_t first, last;
    uint64_t offset; /* the result: a multiple of TN_BUFFER_ALIGNMENT */
} tn_lease;

/* Notes that `step`, which is no earlier than those noted before, needs the lease. */
static inline void tn_lease_touch(tn_lease *lease, uint64_t bytes, uint32_t step) {
    if (!lease->bytes)
        lease->first = step;
    lease->bytes = bytes;
    lease->last = step;
}

/* Notes that `step` needs the temporary values among a node's operands. `leases` has one for each value. */
void tn_lease_operands(tn_lease *leases, const tn_graph *graph, const tn_node *node, uint32_t step);

/* Gives offsets such that leases that are live together do not overlap. The time is about linear in `count`. */
tn_status tn_plan_scratch(tn_lease *leases, size_t count, uint64_t *total_bytes, tn_error *error);

static inline uint64_t tn_round_up(uint64_t value, uint64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

#endif
