#include "placement/assignment.h"

#include <stdlib.h>

/* With no CPU, what is left goes to the last GPU, which then shows the shortfall. */
static uint32_t leftover_device(const tn__constraints *constraints) {
    uint32_t device = constraints->device_count - 1;
    while (device > 0 && !constraints->devices[device].is_gpu)
        device--;
    return constraints->cpu == TN_NO_DEVICE ? device : constraints->cpu;
}

static uint32_t deal(const tn__constraints *constraints, const uint32_t *counts, uint32_t from_end) {
    for (uint32_t device = 0; device < constraints->device_count; from_end -= counts[device++])
        if (from_end < counts[device])
            return device;
    return leftover_device(constraints);
}

uint32_t tn__layer_device(const tn__constraints *constraints, const tn__assignment *assignment, uint32_t layer) {
    return deal(constraints, assignment->layers, assignment->layer_count - layer);
}

uint32_t tn__expert_device(const tn__constraints *constraints, const tn__assignment *assignment, uint32_t layer) {
    uint32_t from_end = assignment->layer_count - 1 - layer;
    if (layer < constraints->cpu_expert_layers)
        return leftover_device(constraints);
    if (from_end < assignment->following_experts)
        return tn__layer_device(constraints, assignment, layer);
    return deal(constraints, assignment->spilled_experts, from_end - assignment->following_experts);
}

uint32_t tn__dealt_layers(const tn__assignment *assignment) {
    uint32_t total = 0;
    for (uint32_t device = 0; device < TN_MAX_DEVICES; device++)
        total += assignment->layers[device];
    return total;
}

static bool is_expert(const char *name) {
    return strstr(name, "_exps.") != NULL;
}

bool tn__has_experts(const tn_graph *graph) {
    for (tn_value_id id = 0; id < graph->value_count; id++)
        if (tn_graph_value(graph, id)->kind == TN_VALUE_WEIGHT &&
            is_expert(graph->names + tn_graph_value(graph, id)->name))
            return true;
    return false;
}

uint32_t tn__home(const tn__constraints *constraints, const tn__assignment *assignment, const char *name,
                  tn_op op) {
    bool is_cache = strstr(name, ".cache_") != NULL;
    const tn__override *override = is_cache ? NULL : tn__find_override(constraints, name);
    if (override)
        return override->device;
    if (is_cache && constraints->flags & TN_CONTEXT_CACHE_ON_CPU)
        return leftover_device(constraints);
    /* A lookup reads one row for each token, so its table is the last thing to be given a GPU's memory. */
    if (op == TN_OP_GATHER_ROWS && !is_cache)
        return constraints->cpu == TN_NO_DEVICE || assignment->tables_follow
                   ? tn__layer_device(constraints, assignment, 0)
                   : constraints->cpu;
    /* The weights of norms and the like are tiny, and follow their neighbours wherever those are streamed or sent.
     */
    if (!is_cache && op != TN_OP_MATMUL && op != TN_OP_ROUTED_MATMUL)
        return TN_NO_DEVICE;
    /* This makes inputs for every layer. */
    if (strncmp(name, "per_layer_", strlen("per_layer_")) == 0)
        return tn__layer_device(constraints, assignment, 0);
    unsigned long layer = strncmp(name, "blk.", 4) == 0 ? strtoul(name + 4, NULL, 10) : assignment->layer_count;
    if (layer >= assignment->layer_count)
        return tn__layer_device(constraints, assignment, assignment->layer_count);
    return (is_expert(name) ? tn__expert_device : tn__layer_device)(constraints, assignment, (uint32_t)layer);
}
