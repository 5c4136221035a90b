/* Each op in its plainest form: scalar, on dense values, accumulating in double. */
#ifndef TENON_REFERENCE_OPS_H
#define TENON_REFERENCE_OPS_H

#include <tenon/sdk/match.h>

typedef struct tn__call {
    const tn_graph *graph;
    const tn_node *node;
    void *const *addresses; /* of each value */
    const uint32_t *counts;
    void *work; /* tn__work_bytes() of scratch */
} tn__call;

uint64_t tn__work_bytes(const tn_graph *graph, const tn_node *node);
tn_status tn__evaluate(const tn__call *call, tn_error *error);

#endif
