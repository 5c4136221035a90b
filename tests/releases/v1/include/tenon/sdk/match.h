/* Reading a graph: declining what a plugin does not know, and finding what it may fuse. */
#ifndef TENON_SDK_MATCH_H
#define TENON_SDK_MATCH_H

#include <stdbool.h>
#include <tenon/graph.h>
#include <tenon/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An op as a plugin knows it. */
typedef struct tn_known_op {
    tn_op op;
    uint32_t most_inputs;
    tn_attribute_key attributes[6]; /* ends at the first 0 */
} tn_known_op;

/* TN_ERROR_UNSUPPORTED, with the reason, if the node has an op, input or attribute that `known` lacks, or any flag,
 * kind or field that these headers lack. Types and the values of attributes are left to the plugin. */
tn_status tn_decline_unknown(const tn_graph *graph, uint32_t index, const tn_known_op *known, size_t known_count,
                             tn_error *reason);

/* TN_ERROR_UNSUPPORTED, with the reason, if an attribute that picks from a list picks one past `last_known`. */
tn_status tn_decline_past(const tn_graph *graph, uint32_t index, tn_attribute_key key, int64_t last_known,
                          tn_error *reason);

/* TN_ERROR_UNSUPPORTED, with the reason, unless tn_decoder() has each input's type and tn_encoder() each result's.
 * I32 always passes. */
tn_status tn_decline_uncoded(const tn_graph *graph, uint32_t index, tn_error *reason);

/* All three, with every op, attribute and choice of these headers known. It is for a plugin that is released with
 * the SDK: any other would come to claim new ops just by being rebuilt. */
tn_status tn_decline_undefined(const tn_graph *graph, uint32_t index, tn_error *reason);

/* For each value, how often it is an input of a node; an output of the graph counts once more. So a value whose
 * reads all lie inside a fused group need not be stored. Free it with free(). NULL if there is no memory. */
uint32_t *tn_count_reads(const tn_graph *graph);

/* NULL if the node lacks that input. */
static inline const tn_value *tn_input_value(const tn_graph *graph, const tn_node *node, uint32_t index) {
    tn_value_id id = tn_node_input(graph, node, index);
    return id == TN_NO_VALUE ? NULL : tn_graph_value(graph, id);
}

static inline const tn_value *tn_result_value(const tn_graph *graph, const tn_node *node, uint32_t index) {
    return tn_graph_value(graph, tn_node_result(graph, node, index));
}

#ifdef __cplusplus
}
#endif

#endif
