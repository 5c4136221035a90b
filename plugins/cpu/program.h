/* A graph as a list of steps. All threads work on a step, and meet at a barrier before the next. */
#ifndef TENON_CPU_PROGRAM_H
#define TENON_CPU_PROGRAM_H

#include <tenon/sdk/host.h>
#include <tenon/sdk/match.h>

#include "layout.h"

#define TN__MAX_PRODUCTS 4

typedef enum tn__step_kind {
    TN__ROWS,      /* nodes that each make a row from the same row of their inputs: a thread takes it through all */
    TN__PRODUCTS,  /* an optional norm, the products that share its result, and an optional last node */
    TN__ATTENTION, /* one node */
} tn__step_kind;

/* The last node of a step of products is the ADD or ACTIVATE of one product, or the ACTIVATE that joins two. */
typedef struct tn__step {
    tn__step_kind kind;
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

/* Each kind of step: the scratch that a thread needs for it, and a thread's share of it. */
uint64_t tn__rows_work_bytes(const tn_graph *graph, const tn__step *step);
uint64_t tn__products_work_bytes(const tn_graph *graph, const tn__step *step);
uint64_t tn__products_shared_bytes(const tn_graph *graph, const tn__step *step);
uint64_t tn__attention_step_work_bytes(const tn_graph *graph, const tn__step *step);
void tn__run_rows(const tn__task *task);
void tn__run_products(const tn__task *task);
void tn__run_attention(const tn__task *task);

/* One row of an RMS_NORM or LAYER_NORM node. */
void tn__norm_row(const tn__task *task, const tn_node *node, const float *x, float *to);

/* NULL if the node lacks that input. */
static inline void *tn__input(const tn__task *task, const tn_node *node, uint32_t index) {
    tn_value_id id = tn_node_input(task->graph, node, index);
    return id == TN_NO_VALUE ? NULL : task->addresses[id];
}

static inline void *tn__result(const tn__task *task, const tn_node *node) {
    return task->addresses[tn_node_result(task->graph, node, 0)];
}

/* An input that the op requires. */
static inline const tn_value *tn__operand(const tn_graph *graph, const tn_node *node, uint32_t index) {
    return tn_graph_value(graph, tn_node_operand(graph, node, index));
}

/* The value whose rows a node of a row step walks. */
static inline const tn_value *tn__walked(const tn_graph *graph, const tn_node *node) {
    return tn__operand(graph, node, node->op == TN_OP_GATHER_ROWS ? 1 : 0);
}

#endif
