/* Building graphs. Every node is checked as it is added. The first failure sticks: later calls do nothing and give
 * TN_NO_VALUE, and tn_builder_finish() reports it. One thread at a time. */
#ifndef TENON_BUILDER_H
#define TENON_BUILDER_H

#include <tenon/graph.h>
#include <tenon/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_builder tn_builder;

/* `bounds` gives the most that each symbol may be, at least 1. */
TN_EXPORT tn_status tn_builder_create(const uint32_t *bounds, uint32_t symbol_count, tn_builder **builder,
                                      tn_error *error);

/* Declares an input, a weight or a state. Resident values need a name, which identifies them across the graphs of
 * a plan. With a `symbol` (its index plus one), dims[0] is ignored. */
TN_EXPORT tn_value_id tn_builder_declare(tn_builder *builder, tn_value_kind kind, const char *name, tn_type type,
                                         uint32_t symbol, const uint64_t *dims, uint32_t rank);

/* Adds a node and gives its first result; further new results have the ids that follow. `state` is the state that
 * the op writes, or TN_NO_VALUE. */
TN_EXPORT tn_value_id tn_builder_add(tn_builder *builder, tn_op op, const tn_value_id *inputs, uint32_t input_count,
                                     tn_value_id state, const tn_attribute *attributes, uint32_t attribute_count);

/* Names a node's result, for messages. */
TN_EXPORT void tn_builder_name(tn_builder *builder, tn_value_id value, const char *name);

/* Makes a node's result an output of the graph. */
TN_EXPORT void tn_builder_output(tn_builder *builder, tn_value_id value);

/* The graph so far. Any other call on the builder may move its arrays. */
TN_EXPORT const tn_graph *tn_builder_graph(const tn_builder *builder);

/* Destroys the builder, whatever the outcome. With `graph` NULL it does only that. */
TN_EXPORT tn_status tn_builder_finish(tn_builder *builder, tn_graph **graph, tn_error *error);

TN_EXPORT void tn_graph_destroy(tn_graph *graph);

#ifdef __cplusplus
}
#endif

#endif
