#include "conformance/speed.h"

#include <math.h>
#include <time.h>

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The least that the op must read and write, and its arithmetic: one operation an element, but for products. */
static void count_work(const tn__trial *trial, const tn_node *node, tn_check_result *result) {
    const tn__case *spec = &trial->spec;
    const tn_graph *graph = trial->graph;
    double tokens = trial->counts[0], share_read = 1;
    double elements = tokens * (double)tn_value_width(tn_graph_value(graph, tn_node_result(graph, node, 0)));
    result->operations = elements;
    if (node->op == TN_OP_GATHER_ROWS)
        share_read = tokens / spec->height;
    if (node->op == TN_OP_ROUTED_MATMUL)
        share_read = fmin(1, tokens * spec->chosen_count / spec->expert_count);
    if (node->op == TN_OP_MATMUL || node->op == TN_OP_ROUTED_MATMUL)
        result->operations = 2 * elements * spec->width;
    if (node->op == TN_OP_CAUSAL_CONV)
        result->operations = 2 * elements * spec->height;
    if (node->op == TN_OP_SELECTIVE_SCAN)
        result->operations = 5 * elements * spec->state_size;
    if (node->op == TN_OP_DELTA_SCAN)
        result->operations = 7 * elements * spec->state_size;
    if (node->op == TN_OP_ATTENTION)
        result->operations = 4 * elements * (trial->lengths[0] - (tokens - 1) / 2);
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        const tn_value *value = id == TN_NO_VALUE ? NULL : tn_graph_value(graph, id);
        if (value)
            result->bytes +=
                (double)tn_value_bytes(value, trial->counts) * (value->kind == TN_VALUE_WEIGHT ? share_read : 1);
    }
}

static tn_status repeat(const tn__rig *rig, uint32_t count, tn_error *error) {
    tn__queue queue = {0};
    tn_status status = TN_OK;
    for (uint32_t i = 0; i < count && status == TN_OK; i++)
        status = TN__SUBMIT(rig->target, &queue, run, rig->instance, rig->trial->counts);
    return tn__queue_finish(rig->target, &queue, status, error);
}

tn_status tn__measure_speed(tn__trial *trial, tn__rig *rig, tn_check_result *result, tn_error *error) {
    void *data[TN__MAX_VALUES];
    for (tn_value_id id = 0; id < TN__MAX_VALUES; id++)
        data[id] = trial->slots[id].data;
    for (uint32_t step = 0; step < trial->spec.step_count; step++) {
        TN_TRY(tn__trial_step(trial, step, error));
        TN_TRY(tn__rig_run(rig, trial->counts, data, error));
    }
    count_work(trial, tn__rig_node(rig, tn__rig_subject(rig)), result);

    /* Runs are queued in batches of a millisecond or more, which hides the cost of waiting. */
    result->seconds = INFINITY;
    double deadline = seconds_now() + 0.1;
    for (uint32_t count = 1; seconds_now() < deadline || isinf(result->seconds);) {
        double begin = seconds_now();
        TN_TRY(repeat(rig, count, error));
        double seconds = seconds_now() - begin;
        result->seconds = fmin(result->seconds, seconds / count);
        count *= seconds < 1e-3 && count < 1024 ? 2 : 1;
    }
    return TN_OK;
}
