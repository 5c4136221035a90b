/* Binding a program to memory, and running it. */
#include "program.h"

struct tn_instance {
    tn_session *session;
    const tn_program *program;
    uint8_t *scratch;
    const uint32_t *counts; /* of the run in progress */
    void *addresses[];
};

tn_status tn__bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                   tn_instance **instance, tn_error *error) {
    TN_TRY(tn__session_start_pool(session, error));
    tn_instance *made = calloc(1, sizeof *made + program->graph->value_count * sizeof *made->addresses);
    if (!made)
        return TN_FAIL_MEMORY(error);
    *made = (tn_instance){.session = session, .program = program, .scratch = scratch->data};
    tn_host_resolve(program->graph, bindings, program->leases, scratch, made->addresses);
    *instance = made;
    return TN_OK;
}

void tn__destroy_instance(tn_session *session, tn_instance *instance) {
    (void)session;
    free(instance);
}

static void run_steps(void *argument, uint32_t thread) {
    tn_instance *instance = argument;
    const tn_program *program = instance->program;
    const tn_lease *step_leases = program->leases + program->graph->value_count;
    tn__task task = {.pool = instance->session->pool,
                     .thread_count = instance->session->thread_count,
                     .team = tn__team_of(tn__pool_seating(instance->session->pool), thread),
                     .graph = program->graph,
                     .counts = instance->counts,
                     .addresses = instance->addresses,
                     .work = instance->scratch + step_leases[program->step_count].offset +
                             thread * program->thread_bytes};
    for (uint32_t i = 0; i < program->step_count; i++) {
        if (i)
            tn__pool_barrier(task.pool);
        task.step = &program->steps[i];
        task.shared = instance->scratch + step_leases[i].offset;
        task.step->kind->run(&task);
    }
}

/* Layers share their page tables, which then need checking only once. */
static bool same_tables(const tn_graph *graph, const tn_node *a, const tn_node *b) {
    for (uint32_t i = 3; i < 6; i++)
        if (tn_node_input(graph, a, i) != tn_node_input(graph, b, i))
            return false;
    return memcmp(tn__operand(graph, a, 1)->dims, tn__operand(graph, b, 1)->dims, 2 * sizeof(uint64_t)) == 0;
}

tn_status tn__run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                  tn_error *error) {
    const tn_program *program = instance->program;
    const tn_node *checked = NULL;
    for (uint32_t i = 0; i < program->step_count; i++) {
        const tn_node *node = tn_graph_node(program->graph, program->steps[i].first_node);
        if (node->op == TN_OP_CAUSAL_CONV || node->op == TN_OP_SELECTIVE_SCAN || node->op == TN_OP_DELTA_SCAN)
            TN_TRY(tn_host_check_slots(program->graph, node, instance->addresses, counts, error));
        if (node->op != TN_OP_ATTENTION || (checked && same_tables(program->graph, node, checked)))
            continue;
        TN_TRY(tn_host_check_attention(program->graph, node, instance->addresses, counts, error));
        checked = node;
    }
    instance->counts = counts;
    tn__pool_run(session->pool, run_steps, instance);
    order->ticket = 0;
    return TN_OK;
}
