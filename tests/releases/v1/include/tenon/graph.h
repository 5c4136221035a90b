/* A graph: flat, immutable arrays linked by index. They hold no pointer and no padding, so they can be hashed,
 * printed, or sent to another machine as they are. */
#ifndef TENON_GRAPH_H
#define TENON_GRAPH_H

#include <tenon/ops.h>
#include <tenon/types.h>

typedef uint32_t tn_value_id;
#define TN_NO_VALUE UINT32_MAX

typedef uint32_t tn_value_kind;
enum {
    TN_VALUE_TEMPORARY = 0, /* made and used inside a run; a plugin need never store it */
    TN_VALUE_INPUT = 1,     /* in a buffer before a run, which leaves it unchanged */
    TN_VALUE_OUTPUT = 2,    /* made by a node, and in a buffer after the run */
    TN_VALUE_WEIGHT = 3,    /* resident and constant */
    TN_VALUE_STATE = 4,     /* resident, zero at first, and changed by the nodes that name it as a result */
};

/* Dense and row-major, but for a resident value with a layout of its plugin's own. */
typedef struct tn_value {
    tn_value_kind kind;
    tn_type type;
    uint32_t rank;
    uint32_t symbol;            /* 0, or s + 1: each run's count[s] stands for dims[0], which is its bound */
    uint64_t dims[TN_MAX_RANK]; /* outermost first; 0 past the rank */
    uint32_t name;              /* offset in `names`; 0 is the empty name */
    uint32_t flags;             /* none are defined */
    uint64_t layout;            /* of a resident value in a graph given to `compile`: what `lay_out` chose */
} tn_value;

/* Nodes take effect in order. Their operands are the inputs, then the results. */
typedef struct tn_node {
    tn_op op;
    uint32_t flags; /* none are defined */
    uint32_t first_operand;
    uint32_t input_count;
    uint32_t result_count;
    uint32_t first_attribute;
    uint32_t attribute_count;
    uint32_t reserved;
} tn_node;

typedef struct tn_attribute {
    tn_attribute_key key;
    uint32_t reserved;
    union {
        int64_t integer;
        double real;
    } value;
} tn_attribute;

/* A graph that reaches a plugin has passed the core's shape checks. Values and nodes may grow, so reach them
 * through the functions below; a plugin declines a node whose new fields are not zero. */
typedef struct tn_graph {
    uint32_t size;
    uint32_t symbol_count;
    uint32_t value_count, value_stride;
    uint32_t node_count, node_stride;
    uint32_t operand_count;
    uint32_t attribute_count;
    uint64_t name_bytes;
    const uint32_t *bounds; /* the most that each symbol may be; the least is 0 */
    const void *values;
    const void *nodes;
    const tn_value_id *operands;
    const tn_attribute *attributes;
    const char *names; /* terminated strings, end to end */
} tn_graph;

static inline const tn_value *tn_graph_value(const tn_graph *graph, tn_value_id id) {
    return (const tn_value *)((const char *)graph->values + (size_t)id * graph->value_stride);
}

static inline const tn_node *tn_graph_node(const tn_graph *graph, uint32_t index) {
    return (const tn_node *)((const char *)graph->nodes + (size_t)index * graph->node_stride);
}

static inline uint32_t tn_node_operand_count(const tn_node *node) {
    return node->input_count + node->result_count;
}

static inline tn_value_id tn_node_operand(const tn_graph *graph, const tn_node *node, uint32_t index) {
    return graph->operands[node->first_operand + index];
}

static inline tn_value_id tn_node_input(const tn_graph *graph, const tn_node *node, uint32_t index) {
    return index < node->input_count ? tn_node_operand(graph, node, index) : TN_NO_VALUE;
}

static inline tn_value_id tn_node_result(const tn_graph *graph, const tn_node *node, uint32_t index) {
    return tn_node_operand(graph, node, node->input_count + index);
}

static inline int64_t tn_node_integer(const tn_graph *graph, const tn_node *node, tn_attribute_key key) {
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (graph->attributes[node->first_attribute + i].key == key)
            return graph->attributes[node->first_attribute + i].value.integer;
    return 0;
}

static inline double tn_node_real(const tn_graph *graph, const tn_node *node, tn_attribute_key key, double absent) {
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (graph->attributes[node->first_attribute + i].key == key)
            return graph->attributes[node->first_attribute + i].value.real;
    return absent;
}

static inline int tn_value_is_resident(const tn_value *value) {
    return value->kind == TN_VALUE_WEIGHT || value->kind == TN_VALUE_STATE;
}

/* As rows, a value is dims[0] of the rest. One of rank 4, a paged cache, is dims[0] * dims[1] of the rest. */
static inline uint64_t tn_value_width(const tn_value *value) {
    uint64_t width = 1;
    for (uint32_t i = value->rank == 4 ? 2 : 1; i < value->rank; i++)
        width *= value->dims[i];
    return width;
}

/* `counts` holds a run's symbols, or is NULL for the bounds. */
static inline uint64_t tn_value_rows(const tn_value *value, const uint32_t *counts) {
    uint64_t first = counts && value->symbol ? counts[value->symbol - 1] : value->dims[0];
    return value->rank == 4 ? first * value->dims[1] : first;
}

static inline uint64_t tn_value_bytes(const tn_value *value, const uint32_t *counts) {
    return tn_type_bytes(value->type, tn_value_rows(value, counts) * tn_value_width(value));
}

#endif
