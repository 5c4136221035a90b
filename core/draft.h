/* A graph under construction, with no checks: the storage under the builder and under the scheduler's parts. */
#ifndef TENON_CORE_DRAFT_H
#define TENON_CORE_DRAFT_H

#include <tenon/graph.h>

#include "core/array.h"

/* `graph` is a view of the arrays, kept current by every call. It comes first, so tn_graph_destroy() can find the
 * rest. The calls that add something return false, or TN_NO_VALUE, if there is no memory. */
typedef struct tn__draft {
    tn_graph graph;
    tn__array bounds, values, nodes, operands, attributes, names;
} tn__draft;

tn__draft *tn__draft_create(const uint32_t *bounds, uint32_t symbol_count);
tn_value_id tn__draft_add_value(tn__draft *draft, const tn_value *value, const char *name);
bool tn__draft_name(tn__draft *draft, tn_value_id id, const char *name);

/* Takes the op and the counts from `node`. */
bool tn__draft_add_node(tn__draft *draft, tn_node node, const tn_value_id *operands,
                        const tn_attribute *attributes);

static inline tn_value *tn__draft_value(tn__draft *draft, tn_value_id id) {
    return (tn_value *)draft->values.items + id;
}

#endif
