/* Programs and their instances. */
#include <stdlib.h>

#include "mock.h"
#include "plugins/reference/ops.h"

tn_status mock_supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason) {
    if (index >= graph->node_count)
        return breach(session, reason, "there is no node %u", index);
    TN_TRY(tn__reference_entry()->supports(NULL, graph, index, reason));
    const device_settings *settings = &session->device->settings;
    const tn_node *node = tn_graph_node(graph, index);
    if (settings->declined >> node->op & 1)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it was told to decline %s", tn_op_name(node->op));
    if (settings->nostream && (node->op == TN_OP_MATMUL || node->op == TN_OP_ROUTED_MATMUL) &&
        tn_input_value(graph, node, 1)->kind == TN_VALUE_INPUT)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it was told to decline streamed weights");
    if (graph->symbol_count > MOST_SYMBOLS)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it takes at most %d symbols", MOST_SYMBOLS);
    return TN_OK;
}

tn_status mock_compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                       tn_error *error) {
    for (uint32_t n = 0; n < graph->node_count; n++)
        if (mock_supports(session, graph, n, NULL) != TN_OK)
            return breach(session, error, "a program holds %s, which the device does not take",
                          tn_op_name(tn_graph_node(graph, n)->op));
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        if (tn_value_is_resident(value))
            TN_TRY(check_layout(session, value, error));
        else if (value->layout)
            return breach(session, error, "a value that is not resident has a layout");
    }
    tn_lease *leases = calloc(graph->value_count + 1, sizeof *leases);
    object *made = leases ? malloc(sizeof *made) : NULL;
    if (!made) {
        free(leases);
        return TN_FAIL_MEMORY(error);
    }
    *made = (object){.kind = PROGRAM, .graph = graph, .leases = leases};
    tn_lease *area = &leases[graph->value_count];
    for (uint32_t n = 0; n < graph->node_count; n++) {
        uint64_t bytes = tn__work_bytes(graph, tn_graph_node(graph, n));
        tn_lease_touch(area, bytes > area->bytes ? bytes : area->bytes, n);
        tn_lease_operands(leases, graph, tn_graph_node(graph, n), n);
    }
    tn_status status = tn_lease_place(leases, graph->value_count + 1, &made->bytes, error);
    if (status != TN_OK) {
        free_object(made);
        return status;
    }
    *scratch_bytes = made->bytes;
    return hand_out(session, made, (void **)program, error);
}

static tn_status bind_value(tn_session *session, const tn_value *value, const tn_binding *binding, span *range,
                            tn_error *error) {
    if (value->kind == TN_VALUE_TEMPORARY)
        return TN_OK;
    range->bytes = tn_value_bytes(value, NULL);
    range->written = value->kind == TN_VALUE_OUTPUT || value->kind == TN_VALUE_STATE;
    if (tn_value_is_resident(value)) {
        TN_TRY(find(session, binding->resident, RESIDENT, &range->object, error));
        const tn_value *packed = &range->object->value;
        if (packed->kind != value->kind || packed->type != value->type || packed->layout != value->layout ||
            memcmp(packed->dims, value->dims, sizeof value->dims) != 0)
            return breach(session, error, "a resident was packed for another kind of value");
        return TN_OK;
    }
    TN_TRY(find(session, binding->buffer, BUFFER, &range->object, error));
    range->offset = binding->offset;
    if (range->offset % TN_BUFFER_ALIGNMENT)
        return breach(session, error, "a binding is misaligned");
    return check_span(session, range, error);
}

static tn_status check_overlaps(tn_session *session, const object *instance, tn_error *error) {
    for (uint32_t i = 0; i <= instance->graph->value_count; i++) {
        const span *range = &instance->spans[i];
        bool is_output = range->written && range->object->kind == BUFFER;
        for (uint32_t j = 0; is_output && j <= instance->graph->value_count; j++)
            if (i != j && collide(range, &instance->spans[j]))
                return breach(session, error, "what an instance writes overlaps another of its bindings");
    }
    return TN_OK;
}

static tn_status resolve(tn_session *session, object *instance, const tn_binding *bindings, tn_buffer *scratch,
                         tn_error *error) {
    const tn_graph *graph = instance->graph;
    const tn_lease *leases = instance->program->leases;
    instance->spans = calloc(graph->value_count + 1, sizeof *instance->spans);
    instance->addresses = calloc(graph->value_count + 1, sizeof *instance->addresses);
    if (!instance->spans || !instance->addresses)
        return TN_FAIL_MEMORY(error);
    span *room = &instance->spans[graph->value_count];
    *room = (span){.bytes = instance->program->bytes, .written = true};
    TN_TRY(find(session, scratch, BUFFER, &room->object, error));
    TN_TRY(check_span(session, room, error));
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        TN_TRY(bind_value(session, tn_graph_value(graph, id), &bindings[id], &instance->spans[id], error));
        if (!tn_value_is_resident(tn_graph_value(graph, id)))
            instance->bytes += tn_round_up(instance->spans[id].bytes, sizeof(double));
    }
    TN_TRY(check_overlaps(session, instance, error));
    if (!(instance->data = malloc(instance->bytes + 1)))
        return TN_FAIL_MEMORY(error);

    uint8_t *next = instance->data;
    for (uint32_t id = 0; id <= graph->value_count; id++) {
        const span *range = &instance->spans[id];
        if (range == room || !range->object) {
            instance->addresses[id] = room->object->data + leases[id].offset;
        } else if (range->object->kind == RESIDENT) {
            instance->addresses[id] = range->object->data;
        } else {
            instance->addresses[id] = next;
            next += tn_round_up(range->bytes, sizeof(double));
        }
    }
    return TN_OK;
}

tn_status mock_bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                    tn_instance **instance, tn_error *error) {
    object *compiled;
    TN_TRY(find(session, program, PROGRAM, &compiled, error));
    const tn_host *host = session->driver->host;
    if (session->device->settings.compiling && !session->device->compiled && host->log)
        host->log(host->user, TN_LOG_INFO, "compiling kernels");
    session->device->compiled = true;
    object *made = malloc(sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    *made = (object){.kind = INSTANCE, .graph = compiled->graph, .program = compiled};
    tn_status status = resolve(session, made, bindings, scratch, error);
    if (status != TN_OK) {
        free_object(made);
        return status;
    }
    return hand_out(session, made, (void **)instance, error);
}
