/* A tensor that has no name of its own goes by that of the weight that made it, less ".weight"; or else by that of
 * the first weight that it meets, and ".input". */
#include <fnmatch.h>

#include "models/step.h"

/* Whether the first pattern of a list matches. */
static bool matches(const char *patterns, const char *name) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "%.*s", (int)strcspn(patterns, ","), patterns);
    return *name && fnmatch(pattern, name, 0) == 0;
}

static const char *next_pattern(const char *patterns) {
    const char *comma = strchr(patterns, ',');
    return comma ? comma + 1 : NULL;
}

bool tn__is_watched(const char *patterns, const char *name) {
    while (patterns && !matches(patterns, name))
        patterns = next_pattern(patterns);
    return patterns != NULL;
}

static void name_after(tn_builder *builder, tn_value_id id, tn_value_id weight, const char *suffix) {
    const tn_graph *graph = tn_builder_graph(builder);
    const char *whole = graph->names + tn_graph_value(graph, weight)->name, *ending = strstr(whole, ".weight");
    if (!ending || tn_graph_value(graph, id)->name)
        return;
    char name[200];
    snprintf(name, sizeof name, "%.*s%s%s", (int)(ending - whole), whole, ending + strlen(".weight"), suffix);
    tn_builder_name(builder, id, name);
}

static bool is_computed(const tn_value *value) {
    return value->kind == TN_VALUE_TEMPORARY || value->kind == TN_VALUE_OUTPUT;
}

tn_status tn__watch(tn_builder *builder, const char *patterns, tn_error *error) {
    const tn_graph *graph = tn_builder_graph(builder);
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        tn_value_id weight = tn_node_input(graph, node, 1);
        if (weight != TN_NO_VALUE && tn_graph_value(graph, weight)->kind == TN_VALUE_WEIGHT) {
            name_after(builder, tn_node_result(graph, node, 0), weight, "");
            name_after(builder, tn_node_input(graph, node, 0), weight, ".input");
        }
    }
    for (const char *pattern = patterns; pattern; pattern = next_pattern(pattern)) {
        bool found = false;
        for (tn_value_id id = 0; id < graph->value_count; id++) {
            const tn_value *value = tn_graph_value(graph, id);
            if (is_computed(value) && value->type == TN_TYPE_F32 && matches(pattern, graph->names + value->name)) {
                tn_builder_output(builder, id);
                found = true;
            }
        }
        if (!found)
            return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                           "there is no tensor \"%.*s\" to watch; they have names such as embeddings, "
                           "blk.0.attn_norm.input and logits, and \"*\" watches all",
                           (int)strcspn(pattern, ","), pattern);
    }
    return TN_OK;
}
