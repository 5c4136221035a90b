/* Residents and buffers. */
#include <inttypes.h>
#include <stdlib.h>

#include "mock.h"

enum { PADDING = 64 };

static uint64_t resident_bytes(const tn_value *value, uint64_t layout) {
    uint64_t dense = tn_value_bytes(value, NULL);
    return layout ? tn_round_up(dense, PADDING) + PADDING : dense;
}

tn_status check_layout(tn_session *session, const tn_value *value, tn_error *error) {
    const mock_device *device = session->device;
    bool serves_dense = value->kind == TN_VALUE_WEIGHT && device->settings.info.flags & TN_DEVICE_IN_PLACE;
    if (value->layout != device->layout && !(serves_dense && value->layout == 0))
        return breach(session, error, "layout %" PRIu64 " is not what `lay_out` chose", value->layout);
    return TN_OK;
}

tn_status mock_lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                       uint64_t *layout, uint64_t *bytes, tn_error *error) {
    if (!tn_value_is_resident(value))
        return breach(session, error, "only weights and states are laid out");
    for (const tn_use *use = uses; use < uses + use_count; use++) {
        const tn_graph *graph = use->graph;
        if (use->node >= graph->node_count || mock_supports(session, graph, use->node, NULL) != TN_OK)
            return breach(session, error, "a use is in a node that the device does not take");
        const tn_node *node = tn_graph_node(graph, use->node);
        tn_value_id id =
            use->operand < tn_node_operand_count(node) ? tn_node_operand(graph, node, use->operand) : TN_NO_VALUE;
        if (id == TN_NO_VALUE || memcmp(tn_graph_value(graph, id)->dims, value->dims, sizeof value->dims) != 0)
            return breach(session, error, "a use is of another value");
    }
    *layout = session->device->layout;
    *bytes = resident_bytes(value, *layout);
    return TN_OK;
}

static tn_status allocate(tn_session *session, object_kind kind, uint64_t bytes, object **made, tn_error *error) {
    const device_settings *settings = &session->device->settings;
    uint64_t limit =
        settings->really < settings->info.memory_total ? settings->really : settings->info.memory_total;
    uint64_t left = limit - session->device->used_bytes;
    if (bytes > left)
        return TN_FAIL(error, TN_ERROR_DEVICE_MEMORY,
                       "out of device memory: %" PRIu64 " bytes are needed, and %" PRIu64 " are free", bytes, left);
    uint8_t *data = calloc(1, bytes ? bytes : 1);
    if (!data || !(*made = malloc(sizeof **made))) {
        free(data);
        return TN_FAIL_MEMORY(error);
    }
    **made = (object){.kind = kind, .data = data, .bytes = bytes, .charged_bytes = bytes};
    return TN_OK;
}

tn_status mock_pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                    tn_error *error) {
    if (value->kind != (source ? TN_VALUE_WEIGHT : TN_VALUE_STATE))
        return breach(session, error, "a weight is packed from a source, and a state from none");
    TN_TRY(check_layout(session, value, error));
    uint64_t bytes = resident_bytes(value, value->layout);
    object *made;
    if (value->layout == 0 && tn_source_maps(source, value->type)) {
        if (!(made = malloc(sizeof *made)))
            return TN_FAIL_MEMORY(error);
        *made = (object){.kind = RESIDENT, .data = (uint8_t *)source->mapping, .bytes = bytes};
    } else {
        TN_TRY(allocate(session, RESIDENT, bytes, &made, error));
        tn_status status =
            source ? source->read(source->user, 0, tn_value_bytes(value, NULL), made->data, error) : TN_OK;
        if (status != TN_OK) {
            free_object(made);
            return status;
        }
    }
    made->value = *value;
    *(source ? &session->weight_bytes : &session->state_bytes) += bytes;
    return hand_out(session, made, (void **)resident, error);
}

tn_status mock_create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    uint64_t largest = session->device->settings.info.largest_buffer;
    if (bytes > largest)
        return TN_FAIL(error, TN_ERROR_DEVICE_MEMORY,
                       "out of device memory: %" PRIu64 " bytes are needed, and the largest buffer has %" PRIu64,
                       bytes, largest);
    /* All work needs a buffer. Starting here keeps opening cheap, and runs free of allocation. */
    TN_TRY(start_queues(session, error));
    object *made;
    TN_TRY(allocate(session, BUFFER, bytes, &made, error));
    memset(made->data, POISON ^ SCRAMBLE, bytes);
    session->buffer_bytes += bytes;
    return hand_out(session, made, (void **)buffer, error);
}
