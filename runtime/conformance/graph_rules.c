/* What a plugin must decline, and how it must plan and pack. */
#include <inttypes.h>

#include "conformance/rules.h"

/* The last number that Tenon could assign, and the last that a vendor could. */
static const uint32_t unknown_numbers[] = {TN_VENDOR_FIRST - 1, INT32_MAX};

static tn_node *subject(tn__rig *rig) {
    return tn__rig_node(rig, tn__rig_subject(rig));
}

static tn_status must_decline(const tn__rig *rig, uint32_t node, const char *what, tn_error *error) {
    tn_status status = tn__rig_ask(rig, node, error);
    if (status == TN_OK)
        return TN_FAIL(error, TN_ERROR_INVALID, "`supports` took a node with %s; it must decline", what);
    return status == TN_ERROR_UNSUPPORTED ? TN_OK : status;
}

static tn_status decline_with(tn__rig *rig, uint32_t *field, uint32_t number, const char *what, tn_error *error) {
    uint32_t node = tn__rig_subject(rig), before = *field;
    *field = number;
    tn_status status = must_decline(rig, node, what, error);
    *field = before;
    return status;
}

/* `offset` is that of a 32-bit field in tn_value, which each operand has set in turn. */
static tn_status decline_operands_with(tn__rig *rig, size_t offset, uint32_t number, const char *what,
                                       tn_error *error) {
    for (uint32_t i = 0; i < tn_node_operand_count(subject(rig)); i++) {
        tn_value_id id = tn_node_operand(&rig->graph, subject(rig), i);
        tn_error text;
        tn_error_set(&text, "%s in operand %u", what, i);
        if (id != TN_NO_VALUE)
            TN_TRY(decline_with(rig, (uint32_t *)tn__rig_value(rig, id) + offset / 4, number, text.message, error));
    }
    return TN_OK;
}

/* The attribute takes the place of any with its key, and otherwise comes last. */
static tn_status decline_attribute(tn__rig *rig, tn_attribute attribute, const char *what, tn_error *error) {
    tn_attribute attributes[16];
    tn_node *node = subject(rig), node_before = *node;
    tn_graph graph_before = rig->graph;
    uint32_t count = 0;
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (rig->graph.attributes[node->first_attribute + i].key != attribute.key)
            attributes[count++] = rig->graph.attributes[node->first_attribute + i];
    attributes[count++] = attribute;
    node->first_attribute = 0;
    node->attribute_count = rig->graph.attribute_count = count;
    rig->graph.attributes = attributes;
    tn_status status = must_decline(rig, tn__rig_subject(rig), what, error);
    *node = node_before;
    rig->graph = graph_before;
    return status;
}

static tn_status unknown_op(tn__rig *rig, tn_error *error) {
    for (size_t i = 0; i < 2; i++)
        TN_TRY(decline_with(rig, &subject(rig)->op, unknown_numbers[i], "an unknown op", error));
    return TN_OK;
}

static tn_status unknown_type(tn__rig *rig, tn_error *error) {
    for (size_t i = 0; i < 2; i++)
        TN_TRY(decline_operands_with(rig, offsetof(tn_value, type), unknown_numbers[i], "an unknown type", error));
    return TN_OK;
}

static tn_status unknown_attribute(tn__rig *rig, tn_error *error) {
    for (size_t i = 0; i < 2; i++)
        TN_TRY(decline_attribute(rig, (tn_attribute){.key = unknown_numbers[i], .value.integer = 1},
                                 "an unknown attribute", error));
    bool counts = subject(rig)->op == TN_OP_ROUTE || subject(rig)->op == TN_OP_SLICE;
    tn_attribute_key foreign = counts ? TN_ATTRIBUTE_PAIRING : TN_ATTRIBUTE_COUNT;
    return decline_attribute(rig, (tn_attribute){.key = foreign, .value.integer = 1}, "an attribute of another op",
                             error);
}

static tn_status unknown_choice(tn__rig *rig, tn_error *error) {
    static const int64_t choices[] = {1000, -1, INT64_C(1) << 32};
    tn_op op = subject(rig)->op;
    tn_attribute_key key = op == TN_OP_ROPE         ? TN_ATTRIBUTE_PAIRING
                           : op == TN_OP_ROUTE      ? TN_ATTRIBUTE_SHARING
                           : op == TN_OP_DELTA_SCAN ? TN_ATTRIBUTE_GROUPING
                                                    : TN_ATTRIBUTE_ACTIVATION;
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        tn_error text;
        tn_error_set(&text, "%s %" PRId64, tn_attribute_name(key), choices[i]);
        TN_TRY(
            decline_attribute(rig, (tn_attribute){.key = key, .value.integer = choices[i]}, text.message, error));
    }
    return TN_OK;
}

static tn_status unknown_flag(tn__rig *rig, tn_error *error) {
    TN_TRY(decline_with(rig, &subject(rig)->flags, 1u << 31, "an unknown flag", error));
    TN_TRY(decline_operands_with(rig, offsetof(tn_value, flags), 1u << 31, "an unknown flag", error));
    return decline_operands_with(rig, offsetof(tn_value, kind), 1000, "an unknown kind", error);
}

static tn_status new_field(tn__rig *rig, tn_error *error) {
    TN_TRY(decline_with(rig, &subject(rig)->reserved, 1, "`reserved` set", error));
    for (size_t at = 0; at < TN__GROWTH; at += 4) {
        TN_TRY(decline_with(rig, (uint32_t *)(subject(rig) + 1) + at / 4, 1, "a new field set", error));
        TN_TRY(decline_operands_with(rig, sizeof(tn_value) + at, 1, "a new field set", error));
    }
    return TN_OK;
}

static tn_status same_plans(tn__rig *first, tn__rig *second, tn_error *error) {
    TN_TRY(tn__rig_plan(first, error));
    TN_TRY(tn__rig_plan(second, error));
    for (tn_value_id id = 0; id < first->graph.value_count; id++)
        if (tn__rig_value(first, id)->layout != tn__rig_value(second, id)->layout ||
            first->resident_bytes[id] != second->resident_bytes[id])
            return TN_FAIL(error, TN_ERROR_INVALID, "`lay_out` gave two answers for %s",
                           first->graph.names + tn__rig_value(first, id)->name);
    if (first->scratch_bytes != second->scratch_bytes)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "`compile` asked for %" PRIu64 " bytes of scratch, then for %" PRIu64, first->scratch_bytes,
                       second->scratch_bytes);
    return TN_OK;
}

static tn_status repeatable_plan(tn__rig *rig, tn_error *error) {
    tn__rig again;
    tn__rig_init(&again, rig->target, rig->trial, rig->delivery);
    tn_status status = same_plans(rig, &again, error);
    tn__rig_destroy(&again);
    return status;
}

/* A plugin may read in any slices, so the one with the last byte fails. */
static tn_status read_all_but_end(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    memset(to, 0, count);
    return offset + count < *(const uint64_t *)user ? TN_OK : TN_FAIL(error, TN_ERROR_IO, "the source has failed");
}

static tn_status failing_source(tn__rig *rig, tn_error *error) {
    TN_TRY(tn__rig_plan(rig, error));
    for (tn_value_id id = 0; id < rig->graph.value_count; id++) {
        const tn_value *value = tn__rig_value(rig, id);
        if (value->kind != TN_VALUE_WEIGHT)
            continue;
        uint64_t bytes = tn_value_bytes(value, NULL);
        tn_source source = {.size = sizeof source, .user = &bytes, .read = read_all_but_end};
        tn_resident *resident = NULL;
        tn_status status = rig->target->table.pack(rig->target->session, value, &source, &resident, error);
        if (status == TN_OK)
            rig->target->table.destroy_resident(rig->target->session, resident);
        if (status != TN_ERROR_IO)
            return TN_FAIL(error, TN_ERROR_INVALID, "`pack` gave status %d, and its source had failed with %d",
                           status, TN_ERROR_IO);
    }
    return TN_OK;
}

#define OP(name) (UINT64_C(1) << TN_OP_##name)

const tn__rule tn__graph_rules[] = {
    {"unknown-op", .of_op = unknown_op},
    {"unknown-type", .of_op = unknown_type},
    {"unknown-attribute", .of_op = unknown_attribute},
    {"unknown-choice", .of_op = unknown_choice, .ops = OP(ACTIVATE) | OP(ROPE) | OP(ROUTE) | OP(DELTA_SCAN)},
    {"unknown-flag", .of_op = unknown_flag},
    {"new-field", .of_op = new_field},
    {"repeatable-plan", .of_op = repeatable_plan},
    {"failing-source", .of_op = failing_source,
     .ops = OP(GATHER_ROWS) | OP(MATMUL) | OP(RMS_NORM) | OP(ROUTED_MATMUL)},
    {0},
};
