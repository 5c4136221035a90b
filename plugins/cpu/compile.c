/* From a graph to steps. Fusion only joins neighbours, and never changes a bit of the result. */
#include <tenon/sdk/blocks.h>

#include "program.h"

tn_status tn__supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason) {
    (void)session;
    TN_TRY(tn_decline_undefined(graph, index, reason));
    const tn_node *node = tn_graph_node(graph, index);
    if (node->op != TN_OP_ATTENTION)
        return TN_OK;
    if (!tn_encoder(tn__operand(graph, node, 1)->type) || !tn_encoder(tn__operand(graph, node, 2)->type))
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it attends only to the types that it can store");
    if (tn__operand(graph, node, 1)->dims[1] % tn__cache_block())
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "its pages hold a multiple of %zu entries", tn__cache_block());
    return TN_OK;
}

/* NULL past the end, or if the node has another op. */
static const tn_node *node_if(const tn_graph *graph, uint32_t index, tn_op op) {
    return index < graph->node_count && tn_graph_node(graph, index)->op == op ? tn_graph_node(graph, index) : NULL;
}

/* The node at `index`, if the products' results are its inputs and nobody else's. */
static const tn_node *match_last(const tn_graph *graph, const uint32_t *reads, const tn__step *step,
                                 uint32_t index) {
    const tn_node *activate = node_if(graph, index, TN_OP_ACTIVATE), *add = node_if(graph, index, TN_OP_ADD);
    const tn_node *last = activate ? activate : add;
    if (!last || step->product_count != (activate ? activate->input_count : 1))
        return NULL;
    if (add && (step->kind == &tn__experts_step || tn__operand(graph, add, 1)->rank != 2))
        return NULL;
    for (uint32_t i = 0; i < step->product_count; i++) {
        tn_value_id made = tn_node_result(graph, step->products[i], 0);
        if (reads[made] != 1 || (tn_node_input(graph, last, 0) != made && tn_node_input(graph, last, 1) != made))
            return NULL;
    }
    return last;
}

/* Whether the product can read the tokens as they are prepared for the first. */
static bool shares_tokens(const tn_graph *graph, const tn_node *first, const tn_node *product) {
    const tn_value *a = tn__operand(graph, first, 1), *b = tn__operand(graph, product, 1);
    if (first->op == TN_OP_ROUTED_MATMUL && (tn_node_input(graph, first, 2) != tn_node_input(graph, product, 2) ||
                                             a->dims[0] != b->dims[0] || a->dims[2] != b->dims[2]))
        return false;
    return tn__kernel_for(a)->form == tn__kernel_for(b)->form;
}

static bool match_products(const tn_graph *graph, const uint32_t *reads, uint32_t first, tn__step *step) {
    const tn_node *node = tn_graph_node(graph, first);
    tn_op op = node->op == TN_OP_ROUTED_MATMUL ? TN_OP_ROUTED_MATMUL : TN_OP_MATMUL;
    *step = (tn__step){.kind = op == TN_OP_MATMUL ? &tn__products_step : &tn__experts_step,
                       .first_node = first,
                       .norm = node->op == TN_OP_RMS_NORM || node->op == TN_OP_LAYER_NORM ? node : NULL,
                       .tokens = tn_node_input(graph, node, 0)};
    tn_value_id shared = step->norm ? tn_node_result(graph, step->norm, 0) : step->tokens;
    uint32_t next = first + (step->norm != NULL);
    for (const tn_node *product; step->product_count < TN__MAX_PRODUCTS && (product = node_if(graph, next, op));
         next++) {
        if (tn_node_input(graph, product, 0) != shared ||
            (step->product_count && !shares_tokens(graph, step->products[0], product)))
            break;
        step->products[step->product_count++] = product;
    }
    if (step->product_count == 0 || (step->norm && reads[shared] != step->product_count))
        return false;
    step->last = match_last(graph, reads, step, next);
    step->node_count = next - first + (step->last != NULL);
    return true;
}

static bool touches(const tn_graph *graph, const tn_node *node, tn_value_id id) {
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++)
        if (tn_node_operand(graph, node, i) == id)
            return true;
    return false;
}

/* Ids reach the rows of other threads, so a table may appear in the step only once. */
static bool reaches_across(const tn_graph *graph, const tn_node *node, const tn_node *other) {
    return tn__table(graph, node) != TN_NO_VALUE && touches(graph, other, tn__table(graph, node));
}

static bool joins_rows(const tn_graph *graph, const tn__step *step, const tn_node *node) {
    enum { LONGEST = 16 };
    const tn_value *rows = tn__walked(graph, tn_graph_node(graph, step->first_node));
    if (step->kind != &tn__rows_step || step->node_count == LONGEST ||
        rows->symbol != tn__walked(graph, node)->symbol || rows->dims[0] != tn__walked(graph, node)->dims[0])
        return false;
    for (uint32_t i = 0; i < step->node_count; i++) {
        const tn_node *earlier = tn_graph_node(graph, step->first_node + i);
        if (reaches_across(graph, node, earlier) || reaches_across(graph, earlier, node))
            return false;
    }
    return true;
}

/* Of a node that is no product. */
static const tn__step_kind *kind_of(tn_op op) {
    return op == TN_OP_ATTENTION        ? &tn__attention_step
           : op == TN_OP_CAUSAL_CONV    ? &tn__conv_step
           : op == TN_OP_SELECTIVE_SCAN ? &tn__scan_step
           : op == TN_OP_DELTA_SCAN     ? &tn__delta_step
                                        : &tn__rows_step;
}

static void find_steps(tn_program *program, const uint32_t *reads) {
    const tn_graph *graph = program->graph;
    for (uint32_t index = 0; index < graph->node_count;) {
        const tn_node *node = tn_graph_node(graph, index);
        tn__step *step = &program->steps[program->step_count];
        if (!match_products(graph, reads, index, step))
            *step = (tn__step){.kind = kind_of(node->op), .first_node = index, .node_count = 1};
        index += step->node_count;
        if (step->kind == &tn__rows_step && program->step_count && joins_rows(graph, step - 1, node))
            step[-1].node_count++;
        else
            program->step_count++;
    }
}

static void lease_step(tn_program *program, uint32_t index) {
    const tn_graph *graph = program->graph;
    const tn__step *step = &program->steps[index];
    for (uint32_t i = 0; i < step->node_count; i++)
        tn_lease_operands(program->leases, graph, tn_graph_node(graph, step->first_node + i), index);
    /* What only passes between the nodes of a step of products is never stored. */
    if (step->norm)
        program->leases[tn_node_result(graph, step->norm, 0)].bytes = 0;
    for (uint32_t i = 0; step->last && i < step->product_count; i++)
        program->leases[tn_node_result(graph, step->products[i], 0)].bytes = 0;
    if (step->kind->shared_bytes)
        tn_lease_touch(&program->leases[graph->value_count + index], step->kind->shared_bytes(graph, step), index);

    uint64_t work_bytes = step->kind->work_bytes ? step->kind->work_bytes(graph, step) : 0;
    if (work_bytes > program->thread_bytes)
        program->thread_bytes = tn_round_up(work_bytes, TN_BUFFER_ALIGNMENT);
}

static tn_status build(tn_program *program, const uint32_t *reads, uint32_t thread_count, uint64_t *scratch_bytes,
                       tn_error *error) {
    const tn_graph *graph = program->graph;
    program->steps = calloc(graph->node_count + 1, sizeof *program->steps);
    program->leases = calloc((size_t)graph->value_count + graph->node_count + 1, sizeof *program->leases);
    if (!program->steps || !program->leases)
        return TN_FAIL_MEMORY(error);
    find_steps(program, reads);
    for (uint32_t i = 0; i < program->step_count; i++)
        lease_step(program, i);
    size_t last = (size_t)graph->value_count + program->step_count;
    program->leases[last] = (tn_lease){.bytes = program->thread_bytes * thread_count, .last = program->step_count};
    return tn_lease_place(program->leases, last + 1, scratch_bytes, error);
}

tn_status tn__compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                      tn_error *error) {
    tn_program *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    /* Never no scratch, so that there is always a buffer to bind. */
    *made = (tn_program){.graph = graph, .thread_bytes = TN_BUFFER_ALIGNMENT};
    uint32_t *reads = tn_count_reads(graph);
    tn_status status =
        reads ? build(made, reads, session->thread_count, scratch_bytes, error) : TN_FAIL_MEMORY(error);
    free(reads);
    if (status == TN_OK)
        *program = made;
    else
        tn__destroy_program(session, made);
    return status;
}

void tn__destroy_program(tn_session *session, tn_program *program) {
    (void)session;
    free(program->steps);
    free(program->leases);
    free(program);
}
