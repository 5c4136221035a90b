#include <inttypes.h>
#include <tenon/builder.h>

#include "core/draft.h"
#include "core/shapes.h"

struct tn_builder {
    tn__draft *draft;
    tn_status status;
    tn_error error;
};

tn_status tn_builder_create(const uint32_t *bounds, uint32_t symbol_count, tn_builder **builder, tn_error *error) {
    *builder = NULL;
    for (uint32_t i = 0; i < symbol_count; i++)
        if (bounds[i] == 0)
            return TN_FAIL(error, TN_ERROR_INVALID, "the bound of symbol %u is 0", i);
    tn_builder *made = calloc(1, sizeof *made);
    if (!made || !(made->draft = tn__draft_create(bounds, symbol_count))) {
        free(made);
        return TN_FAIL_MEMORY(error);
    }
    *builder = made;
    return TN_OK;
}

static tn_status declare(tn__draft *draft, tn_value value, const char *name, const uint64_t *dims, tn_value_id *id,
                         tn_error *error) {
    if (value.kind != TN_VALUE_INPUT && !tn_value_is_resident(&value))
        return TN_FAIL(error, TN_ERROR_INVALID, "only inputs, weights and states are declared");
    if (value.rank < 1 || value.rank > TN_MAX_RANK)
        return TN_FAIL(error, TN_ERROR_INVALID, "the rank must be 1 to %d", TN_MAX_RANK);
    if (value.symbol > draft->graph.symbol_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no symbol %u", value.symbol - 1);
    if (tn_value_is_resident(&value) && (value.symbol || !name || !*name))
        return TN_FAIL(error, TN_ERROR_INVALID, "a weight or state needs a name and a fixed shape");
    memcpy(value.dims, dims, value.rank * sizeof *dims);
    if (value.symbol)
        value.dims[0] = draft->graph.bounds[value.symbol - 1];
    TN_TRY(tn__check_value(&value, error));
    *id = tn__draft_add_value(draft, &value, name);
    return *id == TN_NO_VALUE ? TN_FAIL_MEMORY(error) : TN_OK;
}

tn_value_id tn_builder_declare(tn_builder *builder, tn_value_kind kind, const char *name, tn_type type,
                               uint32_t symbol, const uint64_t *dims, uint32_t rank) {
    tn_value_id id = TN_NO_VALUE;
    if (builder->status != TN_OK)
        return id;
    tn_value value = {.kind = kind, .type = type, .rank = rank, .symbol = symbol};
    builder->status = declare(builder->draft, value, name, dims, &id, &builder->error);
    if (builder->status != TN_OK)
        tn_error_prefix(&builder->error, name && *name ? name : "an unnamed value");
    return id;
}

static tn_status look_up(const tn_graph *graph, tn_value_id id, const tn_value **value, tn_error *error) {
    if (id != TN_NO_VALUE && id >= graph->value_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no value %u", id);
    *value = id == TN_NO_VALUE ? NULL : tn_graph_value(graph, id);
    return TN_OK;
}

/* Heads the message with the node, as in "MATMUL(x F32[8, 64], output.weight Q4_0[100, 32])". */
static void blame(const tn_graph *graph, const tn__proposal *node, tn_error *error) {
    tn_error text = {""}, longer;
    for (uint32_t i = 0; i <= TN__MAX_INPUTS; i++) {
        const tn_value *value = i < TN__MAX_INPUTS ? node->inputs[i] : node->state;
        if (!value)
            continue;
        tn_error_set(&longer, "%s%s%s%s%s", text.message, *text.message ? ", " : "", graph->names + value->name,
                     value->name ? " " : "", tn_type_describe(value->type).name);
        text = longer;
        for (uint32_t d = 0; d < value->rank; d++) {
            tn_error_set(&longer, "%s%s%" PRIu64 "%s", text.message, d ? ", " : "[", value->dims[d],
                         d + 1 == value->rank ? "]" : "");
            text = longer;
        }
    }
    tn_error_set(&longer, "%s(%s)", tn_op_name(node->op), text.message);
    tn_error_prefix(error, longer.message);
}

static tn_status add(tn__draft *draft, tn_op op, const tn_value_id *inputs, uint32_t input_count, tn_value_id state,
                     const tn_attribute *attributes, uint32_t attribute_count, tn_value_id *first,
                     tn_error *error) {
    while (input_count && inputs[input_count - 1] == TN_NO_VALUE)
        input_count--;
    if (input_count > TN__MAX_INPUTS || attribute_count > TN__MAX_ATTRIBUTES)
        return TN_FAIL(error, TN_ERROR_INVALID, "%s: too many inputs or attributes", tn_op_name(op));

    tn__proposal proposal = {.op = op};
    tn_value_id operands[TN__MAX_OPERANDS] = {0};
    uint32_t count = 0;
    for (; count < input_count; count++) {
        operands[count] = inputs[count];
        TN_TRY(look_up(&draft->graph, inputs[count], &proposal.inputs[count], error));
    }
    TN_TRY(look_up(&draft->graph, state, &proposal.state, error));
    for (uint32_t i = 0; i < attribute_count; i++)
        if (attributes[i].value.integer != 0)
            proposal.attributes[proposal.attribute_count++] =
                (tn_attribute){.key = attributes[i].key, .value = attributes[i].value};
    tn_status status = tn__check_node(&proposal, error);
    if (status != TN_OK) {
        blame(&draft->graph, &proposal, error);
        return status;
    }

    for (uint32_t i = 0; i < proposal.result_count; i++) {
        operands[count] = tn__draft_add_value(draft, &proposal.results[i], NULL);
        if (operands[count++] == TN_NO_VALUE)
            return TN_FAIL_MEMORY(error);
    }
    if (state != TN_NO_VALUE)
        operands[count++] = state;
    tn_node node = {.op = op,
                    .input_count = input_count,
                    .result_count = count - input_count,
                    .attribute_count = proposal.attribute_count};
    if (!tn__draft_add_node(draft, node, operands, proposal.attributes))
        return TN_FAIL_MEMORY(error);
    *first = operands[input_count];
    return TN_OK;
}

tn_value_id tn_builder_add(tn_builder *builder, tn_op op, const tn_value_id *inputs, uint32_t input_count,
                           tn_value_id state, const tn_attribute *attributes, uint32_t attribute_count) {
    tn_value_id first = TN_NO_VALUE;
    if (builder->status == TN_OK)
        builder->status = add(builder->draft, op, inputs, input_count, state, attributes, attribute_count, &first,
                              &builder->error);
    return first;
}

static bool is_result(tn_builder *builder, tn_value_id id) {
    if (builder->status != TN_OK)
        return false;
    const tn_graph *graph = &builder->draft->graph;
    if (id >= graph->value_count || tn_graph_value(graph, id)->kind == TN_VALUE_INPUT ||
        tn_value_is_resident(tn_graph_value(graph, id)))
        builder->status = TN_FAIL(&builder->error, TN_ERROR_INVALID, "value %u is not made by a node", id);
    return builder->status == TN_OK;
}

void tn_builder_name(tn_builder *builder, tn_value_id value, const char *name) {
    if (is_result(builder, value) && !tn__draft_name(builder->draft, value, name))
        builder->status = TN_FAIL_MEMORY(&builder->error);
}

void tn_builder_output(tn_builder *builder, tn_value_id value) {
    if (is_result(builder, value))
        tn__draft_value(builder->draft, value)->kind = TN_VALUE_OUTPUT;
}

const tn_graph *tn_builder_graph(const tn_builder *builder) {
    return &builder->draft->graph;
}

tn_status tn_builder_finish(tn_builder *builder, tn_graph **graph, tn_error *error) {
    tn_status status = builder->status;
    if (status != TN_OK && error)
        *error = builder->error;
    if (graph)
        *graph = status == TN_OK ? &builder->draft->graph : NULL;
    if (!graph || status != TN_OK)
        tn_graph_destroy(&builder->draft->graph);
    free(builder);
    return status;
}
