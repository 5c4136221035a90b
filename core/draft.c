#include "core/draft.h"

#include <tenon/builder.h>

static void refresh(tn__draft *draft) {
    draft->graph = (tn_graph){
        .size = sizeof(tn_graph),
        .symbol_count = draft->bounds.count,
        .value_count = draft->values.count,
        .value_stride = sizeof(tn_value),
        .node_count = draft->nodes.count,
        .node_stride = sizeof(tn_node),
        .operand_count = draft->operands.count,
        .attribute_count = draft->attributes.count,
        .name_bytes = draft->names.count,
        .bounds = draft->bounds.items,
        .values = draft->values.items,
        .nodes = draft->nodes.items,
        .operands = draft->operands.items,
        .attributes = draft->attributes.items,
        .names = draft->names.items,
    };
}

tn__draft *tn__draft_create(const uint32_t *bounds, uint32_t symbol_count) {
    tn__draft *draft = calloc(1, sizeof *draft);
    if (!draft)
        return NULL;
    if (!tn__array_append(&draft->bounds, bounds, symbol_count, sizeof *bounds) ||
        !tn__array_append(&draft->names, "", 1, 1)) {
        tn_graph_destroy(&draft->graph);
        return NULL;
    }
    refresh(draft);
    return draft;
}

bool tn__draft_name(tn__draft *draft, tn_value_id id, const char *name) {
    uint32_t offset = name && *name ? draft->names.count : 0;
    if (offset && !tn__array_append(&draft->names, name, strlen(name) + 1, 1))
        return false;
    tn__draft_value(draft, id)->name = offset;
    refresh(draft);
    return true;
}

tn_value_id tn__draft_add_value(tn__draft *draft, const tn_value *value, const char *name) {
    tn_value_id id = draft->values.count;
    return TN__PUSH(&draft->values, value) && tn__draft_name(draft, id, name) ? id : TN_NO_VALUE;
}

bool tn__draft_add_node(tn__draft *draft, tn_node node, const tn_value_id *operands,
                        const tn_attribute *attributes) {
    node.first_operand = draft->operands.count;
    node.first_attribute = draft->attributes.count;
    bool added = tn__array_append(&draft->operands, operands, tn_node_operand_count(&node), sizeof *operands) &&
                 tn__array_append(&draft->attributes, attributes, node.attribute_count, sizeof *attributes) &&
                 TN__PUSH(&draft->nodes, &node);
    refresh(draft);
    return added;
}

void tn_graph_destroy(tn_graph *graph) {
    if (!graph)
        return;
    tn__draft *draft = (tn__draft *)graph;
    free(draft->bounds.items);
    free(draft->values.items);
    free(draft->nodes.items);
    free(draft->operands.items);
    free(draft->attributes.items);
    free(draft->names.items);
    free(draft);
}
