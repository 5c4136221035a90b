/* Finding the leases of a program's temporary values, for tn_lease_place(). */
#ifndef TENON_SDK_SCRATCH_H
#define TENON_SDK_SCRATCH_H

#include <tenon/lease.h>

/* Notes that `step`, which is no earlier than those noted before, needs the lease. */
static inline void tn_lease_touch(tn_lease *lease, uint64_t bytes, uint32_t step) {
    if (!lease->bytes)
        lease->first = step;
    lease->bytes = bytes;
    lease->last = step;
}

/* Notes that `step` needs the temporary values among a node's operands. `leases` has one for each value. */
static inline void tn_lease_operands(tn_lease *leases, const tn_graph *graph, const tn_node *node, uint32_t step) {
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        if (id != TN_NO_VALUE && tn_graph_value(graph, id)->kind == TN_VALUE_TEMPORARY)
            tn_lease_touch(&leases[id], tn_value_bytes(tn_graph_value(graph, id), NULL), step);
    }
}

#endif
