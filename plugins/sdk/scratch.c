#include <stdlib.h>
#include <tenon/sdk/scratch.h>

void tn_lease_operands(tn_lease *leases, const tn_graph *graph, const tn_node *node, uint32_t step) {
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        if (id != TN_NO_VALUE && tn_graph_value(graph, id)->kind == TN_VALUE_TEMPORARY)
            tn_lease_touch(&leases[id], tn_value_bytes(tn_graph_value(graph, id), NULL), step);
    }
}

typedef struct entry {
    tn_lease *lease;
} entry;

static int by_start(const void *first, const void *second) {
    const tn_lease *a = ((const entry *)first)->lease, *b = ((const entry *)second)->lease;
    if (a->first != b->first)
        return a->first < b->first ? -1 : 1;
    return a < b ? -1 : 1;
}

static uint64_t end_of(const tn_lease *lease) {
    return lease->offset + tn_round_up(lease->bytes, TN_BUFFER_ALIGNMENT);
}

/* Drops the leases that have ended from `live`, which is sorted by offset, and puts `next` in the first gap that
 * holds it. Gives the new count. */
static size_t place(entry *live, size_t live_count, tn_lease *next) {
    size_t kept = 0, at = 0;
    for (size_t i = 0; i < live_count; i++)
        if (live[i].lease->last >= next->first)
            live[kept++] = live[i];
    for (next->offset = 0; at < kept && end_of(next) > live[at].lease->offset; at++)
        next->offset = end_of(live[at].lease);
    memmove(live + at + 1, live + at, (kept - at) * sizeof *live);
    live[at].lease = next;
    return kept + 1;
}

tn_status tn_plan_scratch(tn_lease *leases, size_t count, uint64_t *total_bytes, tn_error *error) {
    entry *order = calloc(2 * count + 1, sizeof *order);
    if (!order)
        return TN_FAIL_MEMORY(error);
    size_t needed = 0, live_count = 0;
    for (size_t i = 0; i < count; i++)
        if (leases[i].bytes)
            order[needed++].lease = &leases[i];
    qsort(order, needed, sizeof *order, by_start);
    *total_bytes = 0;
    for (size_t i = 0; i < needed; i++) {
        live_count = place(order + count, live_count, order[i].lease);
        if (end_of(order[i].lease) > *total_bytes)
            *total_bytes = end_of(order[i].lease);
    }
    free(order);
    return TN_OK;
}
