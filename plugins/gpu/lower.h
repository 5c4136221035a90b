/* The portable lowering. Each function emits the launches for the node at `index` and for those after it that it
 * can fuse, and tells how many nodes that was. */
#ifndef TENON_GPU_LOWER_H
#define TENON_GPU_LOWER_H

#include "session.h"

uint32_t tn__lower_elementwise(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_norm(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_gather(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_exact_rows(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_store(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_products(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_route(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_attention(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_conv(tn_gpu_lowering *lowering, uint32_t index);
uint32_t tn__lower_scan(tn_gpu_lowering *lowering, uint32_t index);

/* Whether a product goes in tiles, and if it does not, how many tokens a group takes. */
bool tn__wants_tiles(const tn_gpu_lowering *lowering, const tn_node *product);
uint32_t tn__few_tokens(const tn_gpu_lowering *lowering, const tn_gpu_products *match);

/* Emits attention in tiles of so many queries and entries, and the merging of its splits. Gives the first launch,
 * which lasts as those of tn_gpu_emit() do. */
tn_gpu_launch *tn__emit_attention(tn_gpu_lowering *lowering, const tn_node *node, const char *kernel,
                                  uint32_t queries_each, uint32_t entries_each);

#define TN__EMIT(lowering, module, kernel, item_count, arguments)                                                  \
    tn_gpu_emit(lowering, module, kernel, item_count, GPU_THREADS, &(arguments), sizeof(arguments))

/* NULL past the end, or if the node has another op. */
static inline const tn_node *tn__node_if(const tn_graph *graph, uint32_t index, tn_op op) {
    return index < graph->node_count && tn_graph_node(graph, index)->op == op ? tn_graph_node(graph, index) : NULL;
}

/* If the node at `index` is an ADD and the only reader of `made`, the matrix that it adds; else TN_NO_VALUE. */
static inline tn_value_id tn__residual_of(const tn_gpu_lowering *lowering, uint32_t index, tn_value_id made) {
    const tn_graph *graph = lowering->graph;
    const tn_node *add = tn__node_if(graph, index, TN_OP_ADD);
    if (!add || lowering->reads[made] != 1 || tn_input_value(graph, add, 1)->rank != 2)
        return TN_NO_VALUE;
    tn_value_id a = tn_node_input(graph, add, 0), b = tn_node_input(graph, add, 1);
    return a == made ? b : b == made ? a : TN_NO_VALUE;
}

static inline uint32_t tn__activation_of(const tn_graph *graph, const tn_node *node) {
    return (uint32_t)tn_node_integer(graph, node, TN_ATTRIBUTE_ACTIVATION) + 1;
}

#endif
