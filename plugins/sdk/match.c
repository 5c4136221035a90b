#include <stdlib.h>
#include <tenon/sdk/blocks.h>
#include <tenon/sdk/match.h>

static bool has_new_fields(const void *item, size_t known_size, size_t stride) {
    for (size_t i = known_size; i < stride; i++)
        if (((const uint8_t *)item)[i])
            return true;
    return false;
}

static bool knows_attribute(const tn_known_op *op, const tn_attribute *attribute) {
    for (size_t i = 0; i < sizeof op->attributes / sizeof *op->attributes && op->attributes[i]; i++)
        if (op->attributes[i] == attribute->key)
            return attribute->reserved == 0;
    return false;
}

tn_status tn_decline_unknown(const tn_graph *graph, uint32_t index, const tn_known_op *known, size_t known_count,
                             tn_error *reason) {
    const tn_node *node = tn_graph_node(graph, index);
    const tn_known_op *op = NULL;
    for (size_t i = 0; i < known_count; i++)
        if (known[i].op == node->op)
            op = &known[i];
    if (!op)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it has no kernel for %s (op %u)", tn_op_name(node->op),
                       node->op);
    if (node->input_count > op->most_inputs)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it knows only %u inputs of the op", op->most_inputs);
    if (node->flags || node->reserved || has_new_fields(node, sizeof *node, graph->node_stride))
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "the node has a flag or field that it does not know");
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        const tn_attribute *attribute = &graph->attributes[node->first_attribute + i];
        if (!knows_attribute(op, attribute))
            return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it does not know %s (attribute %u) on this op",
                           tn_attribute_name(attribute->key), attribute->key);
    }
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        const tn_value *value = id == TN_NO_VALUE ? NULL : tn_graph_value(graph, id);
        if (value && (value->flags || value->kind > TN_VALUE_STATE ||
                      has_new_fields(value, sizeof *value, graph->value_stride)))
            return TN_FAIL(reason, TN_ERROR_UNSUPPORTED,
                           "operand %u has a kind, flag or field that it does not know", i);
    }
    return TN_OK;
}

tn_status tn_decline_past(const tn_graph *graph, uint32_t index, tn_attribute_key key, int64_t last_known,
                          tn_error *reason) {
    int64_t choice = tn_node_integer(graph, tn_graph_node(graph, index), key);
    if (choice < 0 || choice > last_known)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it does not know %s %lld", tn_attribute_name(key),
                       (long long)choice);
    return TN_OK;
}

tn_status tn_decline_uncoded(const tn_graph *graph, uint32_t index, tn_error *reason) {
    const tn_node *node = tn_graph_node(graph, index);
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        tn_type type = id == TN_NO_VALUE ? TN_TYPE_I32 : tn_graph_value(graph, id)->type;
        bool reads = i < node->input_count;
        if (type == TN_TYPE_I32 || (reads ? tn_decoder(type) != NULL : tn_encoder(type) != NULL))
            continue;
        const char *name = tn_type_describe(type).name;
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it cannot %s the type %s", reads ? "read" : "write",
                       name ? name : "of that number");
    }
    return TN_OK;
}

tn_status tn_decline_undefined(const tn_graph *graph, uint32_t index, tn_error *reason) {
    static const tn_known_op known[] = {
        {TN_OP_GATHER_ROWS, 2, {0}},
        {TN_OP_SCATTER_ROWS, 2, {0}},
        {TN_OP_MATMUL, 3, {0}},
        {TN_OP_ADD, 2, {0}},
        {TN_OP_MUL, 2, {0}},
        {TN_OP_RMS_NORM, 3, {TN_ATTRIBUTE_EPSILON}},
        {TN_OP_LAYER_NORM, 3, {TN_ATTRIBUTE_EPSILON}},
        {TN_OP_ACTIVATE, 2, {TN_ATTRIBUTE_ACTIVATION, TN_ATTRIBUTE_LIMIT, TN_ATTRIBUTE_SCALE}},
        {TN_OP_ROPE, 3, {TN_ATTRIBUTE_HEAD_SIZE, TN_ATTRIBUTE_PAIRING, TN_ATTRIBUTE_SCALE}},
        {TN_OP_ATTENTION, 7, {TN_ATTRIBUTE_SCALE, TN_ATTRIBUTE_CAP, TN_ATTRIBUTE_HEAD_SIZE}},
        {TN_OP_ROUTE,
         3,
         {TN_ATTRIBUTE_COUNT, TN_ATTRIBUTE_SHARING, TN_ATTRIBUTE_SCALE, TN_ATTRIBUTE_GROUPS,
          TN_ATTRIBUTE_KEPT_GROUPS, TN_ATTRIBUTE_GROUP_MERIT}},
        {TN_OP_ROUTED_MATMUL, 4, {0}},
        {TN_OP_CAUSAL_CONV, 4, {0}},
        {TN_OP_SELECTIVE_SCAN, 7, {0}},
        {TN_OP_COMBINE, 2, {0}},
        {TN_OP_SCALE, 1, {TN_ATTRIBUTE_SCALE, TN_ATTRIBUTE_CAP}},
        {TN_OP_READ_ROWS, 2, {0}},
        {TN_OP_WRITE_ROWS, 2, {0}},
        {TN_OP_SLICE, 1, {TN_ATTRIBUTE_HEAD_SIZE, TN_ATTRIBUTE_START, TN_ATTRIBUTE_COUNT}},
        {TN_OP_JOIN, 2, {TN_ATTRIBUTE_HEAD_SIZE}},
        {TN_OP_DELTA_SCAN, 7, {TN_ATTRIBUTE_EPSILON, TN_ATTRIBUTE_GROUPING}},
    };
    TN_TRY(tn_decline_unknown(graph, index, known, sizeof known / sizeof *known, reason));
    TN_TRY(tn_decline_past(graph, index, TN_ATTRIBUTE_ACTIVATION, TN_ACTIVATION_CLAMPED_SWISH, reason));
    TN_TRY(tn_decline_past(graph, index, TN_ATTRIBUTE_SHARING, TN_SHARING_PROPORTIONAL, reason));
    TN_TRY(tn_decline_past(graph, index, TN_ATTRIBUTE_GROUP_MERIT, TN_GROUP_MERIT_BEST_TWO, reason));
    TN_TRY(tn_decline_past(graph, index, TN_ATTRIBUTE_GROUPING, TN_GROUPING_CYCLE, reason));
    TN_TRY(tn_decline_past(graph, index, TN_ATTRIBUTE_PAIRING, TN_PAIRING_HALVES, reason));
    return tn_decline_uncoded(graph, index, reason);
}

uint32_t *tn_count_reads(const tn_graph *graph) {
    uint32_t *reads = calloc(graph->value_count + 1, sizeof *reads);
    if (!reads)
        return NULL;
    for (tn_value_id id = 0; id < graph->value_count; id++)
        reads[id] = tn_graph_value(graph, id)->kind == TN_VALUE_OUTPUT;
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        for (uint32_t i = 0; i < node->input_count; i++)
            if (tn_node_input(graph, node, i) != TN_NO_VALUE)
                reads[tn_node_input(graph, node, i)]++;
    }
    return reads;
}
