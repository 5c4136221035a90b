#include "conformance/rig.h"

#include <inttypes.h>
#include <stdlib.h>

/* As F32 or F16 it is a NaN, and as I32 it is -1. */
#define POISON 0xff

tn_value *tn__rig_value(tn__rig *rig, tn_value_id id) {
    return (tn_value *)tn_graph_value(&rig->graph, id);
}

tn_node *tn__rig_node(tn__rig *rig, uint32_t index) {
    return (tn_node *)tn_graph_node(&rig->graph, index);
}

void tn__rig_init(tn__rig *rig, const tn__target *target, const tn__trial *trial, tn__delivery delivery) {
    const tn_graph *from = trial->graph;
    uint32_t growth = delivery == TN__GROWN ? TN__GROWTH : 0;
    *rig = (tn__rig){.target = target, .trial = trial, .delivery = delivery, .graph = *from};
    rig->graph.size = sizeof(tn_graph) + growth;
    rig->graph.values = rig->values, rig->graph.value_stride = sizeof(tn_value) + growth;
    rig->graph.nodes = rig->nodes, rig->graph.node_stride = sizeof(tn_node) + growth;
    for (tn_value_id id = 0; id < from->value_count; id++)
        *tn__rig_value(rig, id) = *tn_graph_value(from, id);
    for (uint32_t n = 0; n < from->node_count; n++) {
        const tn_node *node = tn_graph_node(from, n);
        *tn__rig_node(rig, n) = *node;
        if (delivery == TN__STREAMED && (node->op == TN_OP_MATMUL || node->op == TN_OP_ROUTED_MATMUL))
            tn__rig_value(rig, tn_node_input(from, node, 1))->kind = TN_VALUE_INPUT;
    }
}

void tn__rig_destroy(tn__rig *rig) {
    const tn_plugin *table = &rig->target->table;
    tn_session *session = rig->target->session;
    if (rig->instance)
        table->destroy_instance(session, rig->instance);
    if (rig->program)
        table->destroy_program(session, rig->program);
    for (tn_value_id id = 0; id < TN__MAX_VALUES; id++) {
        if (rig->bindings[id].resident)
            table->destroy_resident(session, rig->bindings[id].resident);
        free(rig->copies[id]);
    }
    if (rig->scratch)
        table->destroy_buffer(session, rig->scratch);
    if (rig->exchange)
        table->destroy_buffer(session, rig->exchange);
    free(rig->sent);
    free(rig->received);
    free(rig->poison);
}

uint32_t tn__rig_subject(const tn__rig *rig) {
    uint32_t n = 0;
    while (n + 1 < rig->graph.node_count && tn_graph_node(&rig->graph, n)->op != rig->trial->spec.op)
        n++;
    return n;
}

tn_status tn__rig_ask(const tn__rig *rig, uint32_t node, tn_error *error) {
    error->message[0] = '\0';
    tn_status status = rig->target->table.supports(rig->target->session, &rig->graph, node, error);
    if (status == TN_ERROR_UNSUPPORTED && !error->message[0])
        return TN_FAIL(error, TN_ERROR_INVALID, "`supports` declined a node without a reason");
    return status == TN_ERROR_UNSUPPORTED ? status : tn__called("supports", status, error);
}

tn_status tn__rig_ask_all(const tn__rig *rig, tn_error *error) {
    if (rig->delivery == TN__IN_PLACE && !(rig->target->info.flags & TN_DEVICE_IN_PLACE))
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "it lacks TN_DEVICE_IN_PLACE");
    for (uint32_t n = 0; n < rig->graph.node_count; n++)
        TN_TRY(tn__rig_ask(rig, n, error));
    return TN_OK;
}

static tn_status lay_out(tn__rig *rig, tn_value_id id, uint64_t *layout, tn_error *error) {
    tn_use uses[TN__MAX_VALUES];
    uint32_t count = 0;
    for (uint32_t n = 0; n < rig->graph.node_count; n++)
        for (uint32_t i = 0; i < tn_node_operand_count(tn__rig_node(rig, n)) && count < TN__MAX_VALUES; i++)
            if (tn_node_operand(&rig->graph, tn__rig_node(rig, n), i) == id)
                uses[count++] = (tn_use){&rig->graph, n, i};
    return TN__CALL(rig->target, lay_out, tn__rig_value(rig, id), uses, count, layout, &rig->resident_bytes[id]);
}

tn_status tn__rig_plan(tn__rig *rig, tn_error *error) {
    uint64_t layouts[TN__MAX_VALUES] = {0};
    /* Each input and output has unused bytes on both sides. */
    rig->exchange_bytes = TN_BUFFER_ALIGNMENT;
    for (tn_value_id id = 0; id < rig->graph.value_count; id++) {
        const tn_value *value = tn__rig_value(rig, id);
        if (value->kind == TN_VALUE_STATE || (value->kind == TN_VALUE_WEIGHT && rig->delivery != TN__IN_PLACE))
            TN_TRY(lay_out(rig, id, &layouts[id], error));
        if (value->kind != TN_VALUE_INPUT && value->kind != TN_VALUE_OUTPUT)
            continue;
        rig->bindings[id].offset = rig->exchange_bytes;
        rig->exchange_bytes += (tn_value_bytes(value, NULL) / TN_BUFFER_ALIGNMENT + 2) * TN_BUFFER_ALIGNMENT;
    }
    for (tn_value_id id = 0; id < rig->graph.value_count; id++)
        tn__rig_value(rig, id)->layout = layouts[id];
    tn_program *program = NULL;
    TN_TRY(TN__CALL(rig->target, compile, &rig->graph, &program, &rig->scratch_bytes));
    rig->program = program;
    return TN_OK;
}

static tn_status pack(tn__rig *rig, tn_value_id id, tn_error *error) {
    const tn_value *value = tn__rig_value(rig, id);
    const tn__slot *slot = &rig->trial->slots[id];
    tn_source *source = value->kind == TN_VALUE_WEIGHT ? &rig->sources[id] : NULL;
    if (source) {
        *source = slot->source;
        source->mapping = rig->delivery == TN__IN_PLACE ? slot->data : NULL;
    }
    if (source && rig->delivery == TN__MISALIGNED) {
        if (!(rig->copies[id] = malloc(tn_value_bytes(value, NULL) + 1)))
            return TN_FAIL_MEMORY(error);
        source->mapping = memcpy((uint8_t *)rig->copies[id] + 1, slot->data, tn_value_bytes(value, NULL));
    }
    tn_resident *resident = NULL;
    TN_TRY(TN__CALL(rig->target, pack, value, source, &resident));
    rig->bindings[id].resident = resident;
    return TN_OK;
}

static tn_status create_buffer(const tn__rig *rig, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    tn_buffer *made = NULL;
    if (bytes)
        TN_TRY(TN__CALL(rig->target, create_buffer, bytes, &made));
    *buffer = made;
    return TN_OK;
}

tn_status tn__rig_load(tn__rig *rig, tn_error *error) {
    rig->sent = malloc(rig->exchange_bytes);
    rig->received = malloc(rig->exchange_bytes);
    rig->poison = malloc(rig->scratch_bytes + 1);
    if (!rig->sent || !rig->received || !rig->poison)
        return TN_FAIL_MEMORY(error);
    memset(rig->poison, POISON, rig->scratch_bytes);
    TN_TRY(create_buffer(rig, rig->scratch_bytes, &rig->scratch, error));
    TN_TRY(create_buffer(rig, rig->exchange_bytes, &rig->exchange, error));
    for (tn_value_id id = 0; id < rig->graph.value_count; id++) {
        if (tn_value_is_resident(tn__rig_value(rig, id)))
            TN_TRY(pack(rig, id, error));
        if (rig->bindings[id].offset)
            rig->bindings[id].buffer = rig->exchange;
    }
    tn_instance *instance = NULL;
    TN_TRY(TN__CALL(rig->target, bind, rig->program, rig->bindings, rig->scratch, &instance));
    rig->instance = instance;
    return TN_OK;
}

/* Nothing is waited for in between, so a plugin that ignores `after` goes wrong. */
static tn_status submit(const tn__rig *rig, tn__queue *queue, const uint32_t *counts, tn_error *error) {
    if (rig->scratch)
        TN_TRY(TN__SUBMIT(rig->target, queue, upload, rig->scratch, 0, rig->poison, rig->scratch_bytes));
    TN_TRY(TN__SUBMIT(rig->target, queue, upload, rig->exchange, 0, rig->sent, rig->exchange_bytes));
    TN_TRY(TN__SUBMIT(rig->target, queue, run, rig->instance, counts));
    return TN__SUBMIT(rig->target, queue, download, rig->received, rig->exchange, 0, rig->exchange_bytes);
}

static tn_status report_stray_write(tn__rig *rig, const uint32_t *counts, tn_error *error) {
    uint64_t at = 0, start = 0;
    while (rig->sent[at] == rig->received[at])
        at++;
    const char *name = "the buffer";
    uint64_t bytes = rig->exchange_bytes;
    for (tn_value_id id = 0; id < rig->graph.value_count; id++) {
        if (!rig->bindings[id].buffer || rig->bindings[id].offset > at)
            continue;
        start = rig->bindings[id].offset;
        name = rig->graph.names + tn__rig_value(rig, id)->name;
        bytes = tn_value_bytes(tn__rig_value(rig, id), NULL);
    }
    return TN_FAIL(error, TN_ERROR_INVALID,
                   "a run of %u tokens wrote outside its outputs: at byte %" PRIu64 " of %s, which has %" PRIu64,
                   counts[0], at - start, name, bytes);
}

tn_status tn__rig_run(void *self, const uint32_t *counts, void *const *data, tn_error *error) {
    tn__rig *rig = self;
    memset(rig->sent, POISON, rig->exchange_bytes);
    for (tn_value_id id = 0; id < rig->graph.value_count; id++)
        if (tn__rig_value(rig, id)->kind == TN_VALUE_INPUT)
            memcpy(rig->sent + rig->bindings[id].offset, data[id], tn_value_bytes(tn__rig_value(rig, id), counts));
    tn__queue queue = {0};
    TN_TRY(tn__queue_finish(rig->target, &queue, submit(rig, &queue, counts, error), error));

    /* An output's rows past the count are the plugin's to spoil. */
    for (tn_value_id id = 0; id < rig->graph.value_count; id++) {
        const tn_value *value = tn__rig_value(rig, id);
        if (value->kind != TN_VALUE_OUTPUT)
            continue;
        memcpy(data[id], rig->received + rig->bindings[id].offset, tn_value_bytes(value, counts));
        memset(rig->received + rig->bindings[id].offset, POISON, tn_value_bytes(value, NULL));
    }
    return memcmp(rig->sent, rig->received, rig->exchange_bytes) ? report_stray_write(rig, counts, error) : TN_OK;
}
