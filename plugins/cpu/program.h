/* A graph as a list of steps. All threads work on a step, and meet at a barrier before the next. */
#ifndef TENON_CPU_PROGRAM_H
#define TENON_CPU_PROGRAM_H

#include <tenon/sdk/host.h>
#include <tenon/sdk/match.h>

#include "layout.h"

#define TN__MAX_PRODUCTS 8

typedef struct tn__step_kind tn__step_kind;

/* The last node of a step of products is the ADD or ACTIVATE of one product, or the ACTIVATE that joins two. */
typedef struct tn__step {
    const tn__step_kind *kind;
    uint32_t first_node, node_count;
    const tn_node *norm, *last; /* NULL where absent */
    const tn_node *products[TN__MAX_PRODUCTS];
    uint32_t product_count;
    tn_value_id tokens; /* the input of the norm, or else of the products */
} tn__step;

struct tn_program {
    const tn_graph *graph;
    tn__step *steps;
    uint32_t step_count;
    tn_lease *leases;      /* one for each value, one for each step's prepared tokens, one for the threads */
    uint64_t thread_bytes; /* of scratch for each thread */
};

/* What a thread needs to run a step. */
typedef struct tn__task {
    tn__pool *pool;
    uint32_t thread_count;
    uint32_t team; /* the thread's own, or the one that it is helping */
    const tn_graph *graph;
    const tn__step *step;
    const uint32_t *counts;
    void *const *addresses;
    uint8_t *shared; /* the step's own scratch */
    uint8_t *work;   /* the thread's */
} tn__task;

tn_status tn__supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason);
tn_status tn__compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                      tn_error *error);
void tn__destroy_program(tn_session *session, tn_program *program);

tn_status tn__bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                   tn_instance **instance, tn_error *error);
void tn__destroy_instance(tn_session *session, tn_instance *instance);
tn_status tn__run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                  tn_error *error);

/* The scratch that a step needs, for each thread and for all, and a thread's share of it. NULL stands for none. */
struct tn__step_kind {
    uint64_t (*work_bytes)(const tn_graph *graph, const tn__step *step);
    uint64_t (*shared_bytes)(const tn_graph *graph, const tn__step *step);
    void (*run)(const tn__task *task);
};

/* Nodes that each make a row from the same row of their inputs: a thread takes it through all. */
extern const tn__step_kind tn__rows_step;
/* An optional norm, the products that share its result, and an optional last node. */
extern const tn__step_kind tn__products_step;
/* Routed products with the same input and choices, and an optional ACTIVATE. */
extern const tn__step_kind tn__experts_step;
/* One node each. */
extern const tn__step_kind tn__attention_step, tn__conv_step, tn__scan_step, tn__delta_step;

/* One row of an RMS_NORM or LAYER_NORM node. */
void tn__norm_row(const tn__task *task, const tn_node *node, const float *x, float *to);

/* Some elements of an ACTIVATE node. */
void tn__activate_row(const tn__task *task, const tn_node *node, const float *x, const float *factor, float *to,
                      size_t count);

/* NULL if the node lacks that input. */
static inline void *tn__input(const tn__task *task, const tn_node *node, uint32_t index) {
    tn_value_id id = tn_node_input(task->graph, node, index);
    return id == TN_NO_VALUE ? NULL : task->addresses[id];
}

static inline void *tn__result(const tn__task *task, const tn_node *node, uint32_t index) {
    return task->addresses[tn_node_result(task->graph, node, index)];
}

/* An input that the op requires. */
static inline const tn_value *tn__operand(const tn_graph *graph, const tn_node *node, uint32_t index) {
    return tn_graph_value(graph, tn_node_operand(graph, node, index));
}

/* The value whose rows the node reaches by their ids, or TN_NO_VALUE. */
static inline tn_value_id tn__table(const tn_graph *graph, const tn_node *node) {
    if (node->op == TN_OP_GATHER_ROWS || node->op == TN_OP_READ_ROWS)
        return tn_node_input(graph, node, 0);
    bool writes = node->op == TN_OP_SCATTER_ROWS || node->op == TN_OP_WRITE_ROWS;
    return writes ? tn_node_result(graph, node, 0) : TN_NO_VALUE;
}

/* The value whose rows a node of a row step walks. */
static inline const tn_value *tn__walked(const tn_graph *graph, const tn_node *node) {
    return tn__operand(graph, node, tn__table(graph, node) == TN_NO_VALUE ? 0 : 1);
}

#endif
