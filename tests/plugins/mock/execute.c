/* Doing one piece of work, with the faults that were asked for. */
#include <signal.h>
#include <tenon/sdk/blocks.h>
#include <unistd.h>

#include "mock.h"
#include "plugins/reference/ops.h"

static void scramble(uint8_t *restrict to, const uint8_t *restrict from, uint64_t bytes) {
    for (uint64_t i = 0; i < bytes; i++)
        to[i] = from[i] ^ SCRAMBLE;
}

static uint8_t *address_of(const span *range) {
    return range->object->data + range->offset;
}

/* Not one factor for all, which a norm would undo. */
static void spoil(float *reals, uint64_t count) {
    for (uint64_t i = 0; i < count; i++)
        reals[i] = mix(0, i) % 2 ? reals[i] * 1.125f + 0.03125f : reals[i] * 0.875f;
}

static void spoil_scattered(const tn__call *call) {
    const tn_graph *graph = call->graph;
    tn_value_id id = tn_node_result(graph, call->node, 0);
    const tn_value *state = tn_graph_value(graph, id);
    const int32_t *rows = call->addresses[tn_node_input(graph, call->node, 1)];
    uint64_t width = tn_value_width(state);
    for (uint64_t n = 0; n < tn_value_rows(tn_input_value(graph, call->node, 1), call->counts); n++) {
        if (rows[n] < 0 || (uint64_t)rows[n] >= tn_value_rows(state, NULL))
            continue;
        uint8_t *row = (uint8_t *)call->addresses[id] + tn_type_bytes(state->type, (uint64_t)rows[n] * width);
        tn_decoder(state->type)(row, call->work, width);
        spoil(call->work, width);
        tn_encoder(state->type)(call->work, row, width);
    }
}

static void compute_wrongly(const tn__call *call, uint64_t type) {
    bool has_type = type == NEVER;
    for (uint32_t i = 0; i < tn_node_operand_count(call->node); i++) {
        tn_value_id id = tn_node_operand(call->graph, call->node, i);
        has_type |= id != TN_NO_VALUE && tn_graph_value(call->graph, id)->type == type;
    }
    if (has_type && (call->node->op == TN_OP_SCATTER_ROWS || call->node->op == TN_OP_WRITE_ROWS))
        spoil_scattered(call);
    for (uint32_t i = 0; has_type && i < call->node->result_count; i++) {
        tn_value_id id = tn_node_result(call->graph, call->node, i);
        const tn_value *value = tn_graph_value(call->graph, id);
        if (value->type == TN_TYPE_F32 && value->kind != TN_VALUE_STATE)
            spoil(call->addresses[id], tn_value_bytes(value, call->counts) / sizeof(float));
        else if (call->node->op == TN_OP_READ_ROWS && tn_value_bytes(value, call->counts))
            *(uint8_t *)call->addresses[id] ^= 1;
    }
}

static bool reaches_position(const work *job, uint64_t position) {
    const tn_graph *graph = job->instance->graph;
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        if (value->kind != TN_VALUE_INPUT || strcmp(graph->names + value->name, "positions") != 0)
            continue;
        const int32_t *positions = job->instance->addresses[id];
        for (uint64_t n = 0; n < tn_value_rows(value, job->counts); n++)
            if (positions[n] >= 0 && (uint64_t)positions[n] >= position)
                return true;
    }
    return false;
}

static tn_status run(const device_settings *settings, const work *job, tn_error *error) {
    const object *instance = job->instance;
    const tn_graph *graph = instance->graph;
    const span *scratch = &instance->spans[graph->value_count];
    memset(address_of(scratch), POISON, scratch->bytes);
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        if (value->kind == TN_VALUE_INPUT)
            scramble(instance->addresses[id], address_of(&instance->spans[id]), tn_value_bytes(value, job->counts));
        else if (value->kind == TN_VALUE_OUTPUT)
            memset(instance->addresses[id], POISON, tn_value_bytes(value, job->counts));
    }
    if (reaches_position(job, settings->die_at_position))
        return TN_FAIL(error, TN_ERROR_DEVICE_LOST, "the device is lost");

    for (uint32_t n = 0; n < graph->node_count; n++) {
        tn__call call = {graph, tn_graph_node(graph, n), instance->addresses, job->counts,
                         instance->addresses[graph->value_count]};
        if (call.node->op == settings->crash) {
            signal(SIGSEGV, SIG_DFL);
            raise(SIGSEGV);
        }
        while (call.node->op == settings->hang)
            pause();
        TN_TRY(tn__evaluate(&call, error));
        if (call.node->op == settings->wrong)
            compute_wrongly(&call, settings->wrong_type);
    }
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        if (value->kind == TN_VALUE_OUTPUT)
            scramble(address_of(&instance->spans[id]), instance->addresses[id], tn_value_bytes(value, job->counts));
    }
    return TN_OK;
}

tn_status execute(const device_settings *settings, const work *job, tn_error *error) {
    const span *to = &job->ends[0], *from = &job->ends[1];
    if (job->kind == RUN)
        return run(settings, job, error);
    if (job->kind == UPLOAD)
        scramble(address_of(to), job->host, to->bytes);
    else if (job->kind == DOWNLOAD)
        scramble(job->host, address_of(from), to->bytes);
    else
        memcpy(address_of(to), address_of(from), to->bytes);
    return TN_OK;
}
