#include "graphs.h"

#include <tenon/lease.h>
#include <tenon/sdk/match.h>

#define COUNTS_BYTES offsetof(tn_graph, bounds)
enum { ARRAY_COUNT = 6 };

tn_status tn__excerpt_node(const tn_graph *graph, uint32_t index, tn__excerpt *excerpt, tn_error *reason) {
    TN_TRY(tn_decline_undefined(graph, index, reason));
    const tn_node *node = tn_graph_node(graph, index);
    uint32_t operand_count = tn_node_operand_count(node), value_count = 0;
    if (operand_count > TN__MOST_OPERANDS || graph->symbol_count > TN__MOST_SYMBOLS)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it takes at most %d operands and %d symbols",
                       TN__MOST_OPERANDS, TN__MOST_SYMBOLS);
    for (uint32_t s = 0; s < graph->symbol_count; s++)
        excerpt->bounds[s] = 1;
    for (uint32_t i = 0; i < operand_count; i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        uint32_t first = 0;
        while (tn_node_operand(graph, node, first) != id)
            first++;
        excerpt->operands[i] = id == TN_NO_VALUE ? id : first < i ? excerpt->operands[first] : value_count;
        if (excerpt->operands[i] != value_count)
            continue;
        tn_value *value = &excerpt->values[value_count++];
        *value = *tn_graph_value(graph, id);
        value->name = 0;
        if (value->symbol)
            excerpt->bounds[value->symbol - 1] = graph->bounds[value->symbol - 1];
    }
    excerpt->node = *node;
    excerpt->node.first_operand = excerpt->node.first_attribute = 0;
    excerpt->graph =
        (tn_graph){.size = sizeof(tn_graph),
                   .symbol_count = graph->symbol_count,
                   .value_count = value_count,
                   .value_stride = sizeof(tn_value),
                   .node_count = 1,
                   .node_stride = sizeof(tn_node),
                   .operand_count = operand_count,
                   .attribute_count = node->attribute_count,
                   .name_bytes = 1,
                   .bounds = excerpt->bounds,
                   .values = excerpt->values,
                   .nodes = &excerpt->node,
                   .operands = excerpt->operands,
                   .attributes = node->attribute_count ? graph->attributes + node->first_attribute : NULL,
                   .names = ""};
    return TN_OK;
}

static uint64_t array_bytes(const tn_graph *graph, int array) {
    return (uint64_t[ARRAY_COUNT]){
        graph->symbol_count * sizeof *graph->bounds,        (uint64_t)graph->value_count * graph->value_stride,
        (uint64_t)graph->node_count * graph->node_stride,   graph->operand_count * sizeof *graph->operands,
        graph->attribute_count * sizeof *graph->attributes, graph->name_bytes}[array];
}

uint64_t tn__graph_bytes(const tn_graph *graph) {
    uint64_t bytes = COUNTS_BYTES;
    for (int i = 0; i < ARRAY_COUNT; i++)
        bytes += tn_round_up(array_bytes(graph, i), 8);
    return bytes;
}

uint8_t *tn__write_graph(const tn_graph *graph, uint8_t *to) {
    const void *arrays[ARRAY_COUNT] = {graph->bounds,   graph->values,     graph->nodes,
                                       graph->operands, graph->attributes, graph->names};
    to = mempcpy(to, graph, COUNTS_BYTES);
    for (int i = 0; i < ARRAY_COUNT; i++) {
        uint64_t bytes = array_bytes(graph, i);
        if (bytes)
            memset(mempcpy(to, arrays[i], bytes), 0, -bytes % 8);
        to += tn_round_up(bytes, 8);
    }
    return to;
}

tn_status tn__read_graph(const uint8_t **from, const uint8_t *end, tn_graph *graph, tn_error *error) {
    const void *arrays[ARRAY_COUNT];
    if (end - *from < (ptrdiff_t)COUNTS_BYTES)
        return TN_FAIL(error, TN_ERROR_FORMAT, "a graph is cut short");
    memcpy(graph, *from, COUNTS_BYTES);
    *from += COUNTS_BYTES;
    for (int i = 0; i < ARRAY_COUNT; i++) {
        if (array_bytes(graph, i) > (uint64_t)(end - *from) / 8 * 8)
            return TN_FAIL(error, TN_ERROR_FORMAT, "a graph is cut short");
        arrays[i] = *from;
        *from += tn_round_up(array_bytes(graph, i), 8);
    }
    graph->size = sizeof *graph;
    graph->bounds = arrays[0];
    graph->values = arrays[1];
    graph->nodes = arrays[2];
    graph->operands = arrays[3];
    graph->attributes = arrays[4];
    graph->names = arrays[5];
    return TN_OK;
}
