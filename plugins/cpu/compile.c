/* From a graph to steps. Fusion only joins neighbours, and never changes a bit of the result. */
#include "program.h"

tn_status tn__supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason) {
    (void)session;
    static const tn_known_op known[] = {
        {TN_OP_GATHER_ROWS, 2, {0}},
        {TN_OP_SCATTER_ROWS, 2, {0}},
        {TN_OP_MATMUL, 3, {0}},
        {TN_OP_ADD, 2, {0}},
        {TN_OP_MUL, 2, {0}},
        {TN_OP_RMS_NORM, 3, {TN_ATTRIBUTE_EPSILON}},
        {TN_OP_LAYER_NORM, 3, {TN_ATTRIBUTE_EPSILON}},
        {TN_OP_ACTIVATE, 2, {TN_ATTRIBUTE_ACTIVATION}},
        {TN_OP_ROPE, 3, {TN_ATTRIBUTE_HEAD_SIZE, TN_ATTRIBUTE_PAIRING, TN_ATTRIBUTE_SCALE}},
        {TN_OP_ATTENTION, 6, {TN_ATTRIBUTE_SCALE}},
    };
    TN_TRY(tn_decline_unknown(graph, index, known, sizeof known / sizeof *known, reason));
    TN_TRY(tn_decline_past(graph, index, TN_ATTRIBUTE_ACTIVATION, TN_ACTIVATION_GELU_TANH, reason));
    TN_TRY(tn_decline_past(graph, index, TN_ATTRIBUTE_PAIRING, TN_PAIRING_HALVES, reason));
    TN_TRY(tn_decline_uncoded(graph, index, reason));

    const tn_node *node = tn_graph_node(graph, index);
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        bool is_cache = node->op == TN_OP_ATTENTION ? i == 1 || i == 2 : node->op == TN_OP_SCATTER_ROWS && i == 2;
        tn_type type = is_cache ? tn__operand(graph, node, i)->type : TN_TYPE_F32;
        if (type != TN_TYPE_F32 && type != TN_TYPE_F16 && type != TN_TYPE_BF16)
            return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "its caches are F32, F16 or BF16");
    }
    if (node->op != TN_OP_ATTENTION)
        return TN_OK;
    if (tn__operand(graph, node, 1)->dims[1] % tn__cache_block())
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "its pages hold a multiple of %zu entries", tn__cache_block());
    if (tn_node_input(graph, node, 1) == tn_node_input(graph, node, 2))
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it keeps keys and values apart");
    return TN_OK;
}

/* NULL past the end, or if the node has another op. */
static const tn_node *node_if(const tn_graph *graph, uint32_t index, tn_op op) {
    return index < graph->node_count && tn_graph_node(graph, index)->op == op ? tn_graph_node(graph, index) : NULL;
}

static const tn__token_form *form_of(const tn_graph *graph, const tn_node *product) {
    return tn__kernel_for(tn__operand(graph, product, 1))->form;
}

/* The node at `index`, if the products' results are its inputs and nobody else's. */
static const tn_node *match_last(const tn_graph *graph, const uint32_t *reads, const tn__step *step,
                                 uint32_t index) {
    const tn_node *activate = node_if(graph, index, TN_OP_ACTIVATE), *add = node_if(graph, index, TN_OP_ADD);
    const tn_node *last = activate ? activate : add;
    if (!last || step->product_count != (activate ? activate->input_count : 1))
        return NULL;
    if (add && tn__operand(graph, add, 1)->rank != 2)
        return NULL;
    for (uint32_t i = 0; i < step->product_count; i++) {
        tn_value_id made = tn_node_result(graph, step->products[i], 0);
        if (reads[made] != 1 || (tn_node_input(graph, last, 0) != made && tn_node_input(graph, last, 1) != made))
            return NULL;
    }
    return last;
}

static bool match_products(const tn_graph *graph, const uint32_t *reads, uint32_t first, tn__step *step) {
    *step = (tn__step){
        .kind = TN__PRODUCTS, .first_node = first, .tokens = tn_node_input(graph, tn_graph_node(graph, first), 0)};
    step->norm = node_if(graph, first, TN_OP_RMS_NORM);
    if (!step->norm)
        step->norm = node_if(graph, first, TN_OP_LAYER_NORM);
    tn_value_id shared = step->norm ? tn_node_result(graph, step->norm, 0) : step->tokens;
    uint32_t next = first + (step->norm != NULL);
    for (const tn_node *product;
         step->product_count < TN__MAX_PRODUCTS && (product = node_if(graph, next, TN_OP_MATMUL)); next++) {
        if (tn_node_input(graph, product, 0) != shared ||
            (step->product_count && form_of(graph, product) != form_of(graph, step->products[0])))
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

/* Gathers and scatters reach rows of other threads, so their table may appear in the step only once. */
static bool reaches_across(const tn_graph *graph, const tn_node *node, const tn_node *other) {
    if (node->op != TN_OP_GATHER_ROWS && node->op != TN_OP_SCATTER_ROWS)
        return false;
    return touches(graph, other, tn_node_operand(graph, node, node->op == TN_OP_GATHER_ROWS ? 0 : 2));
}

static bool joins_rows(const tn_graph *graph, const tn__step *step, const tn_node *node) {
    enum { LONGEST = 16 };
    const tn_value *rows = tn__walked(graph, tn_graph_node(graph, step->first_node));
    if (step->kind != TN__ROWS || step->node_count == LONGEST || rows->symbol != tn__walked(graph, node)->symbol ||
        rows->dims[0] != tn__walked(graph, node)->dims[0])
        return false;
    for (uint32_t i = 0; i < step->node_count; i++) {
        const tn_node *earlier = tn_graph_node(graph, step->first_node + i);
        if (reaches_across(graph, node, earlier) || reaches_across(graph, earlier, node))
            return false;
    }
    return true;
}

static void find_steps(tn_program *program, const uint32_t *reads) {
    const tn_graph *graph = program->graph;
    for (uint32_t index = 0; index < graph->node_count;) {
        const tn_node *node = tn_graph_node(graph, index);
        tn__step *step = &program->steps[program->step_count];
        if (!match_products(graph, reads, index, step))
            *step = (tn__step){.kind = node->op == TN_OP_ATTENTION ? TN__ATTENTION : TN__ROWS,
                               .first_node = index,
                               .node_count = 1};
        index += step->node_count;
        if (step->kind == TN__ROWS && program->step_count && joins_rows(graph, step - 1, node))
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
    if (step->kind == TN__PRODUCTS)
        tn_lease_touch(&program->leases[graph->value_count + index], tn__products_shared_bytes(graph, step), index);

    uint64_t work_bytes = step->kind == TN__ROWS       ? tn__rows_work_bytes(graph, step)
                          : step->kind == TN__PRODUCTS ? tn__products_work_bytes(graph, step)
                                                       : tn__attention_step_work_bytes(graph, step);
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
    return tn_plan_scratch(program->leases, last + 1, scratch_bytes, error);
}

tn_status tn__compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                      tn_error *error) {
    tn_program *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->graph = graph;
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
