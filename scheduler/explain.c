/* Answering questions about a plan. */
#include "scheduler/internal.h"

tn_status tn_plan_get_usage(const tn_plan *plan, uint32_t device, tn_plan_usage *usage, tn_error *error) {
    if (device >= plan->device_count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "the plan has no device %u", device);
    tn_copy_sized(usage, &plan->stations[device].usage);
    return TN_OK;
}

uint64_t tn_plan_staging_bytes(const tn_plan *plan) {
    return plan->lane_count * plan->staging_bytes;
}

const tn_graph *tn_plan_graph(const tn_plan *plan, uint32_t graph) {
    return graph < plan->graph_count ? plan->routes[graph].graph : NULL;
}

const char *tn__node_subject(const tn_graph *graph, const tn_node *node) {
    const tn_value *subject = tn_graph_value(graph, tn_node_result(graph, node, 0));
    for (uint32_t i = 0; i < node->input_count; i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        const tn_value *value = id == TN_NO_VALUE ? NULL : tn_graph_value(graph, id);
        if (value && tn_value_is_resident(value) &&
            (!tn_value_is_resident(subject) || tn_value_bytes(value, NULL) > tn_value_bytes(subject, NULL)))
            subject = value;
    }
    return graph->names + subject->name;
}

tn_status tn_plan_get_node(const tn_plan *plan, uint32_t graph, uint32_t node, tn_plan_node *info,
                           tn_error *error) {
    static const char *const reasons[] = {[TN_CAUSE_HOME] = "its weight or state lives there",
                                          [TN_CAUSE_CHEAPEST] = "it costs least beside its neighbours",
                                          [TN_CAUSE_STREAMED] =
                                              "uploading its weight is faster than computing at home"};
    if (graph >= plan->graph_count || node >= plan->routes[graph].graph->node_count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "the plan has no node %u in graph %u", node, graph);
    const tn__route *route = &plan->routes[graph];
    const tn__placement *placement = &route->placements[node];
    const tn__part *part = &route->parts[placement->part];
    tn_plan_node full = {.size = sizeof full,
                         .device = placement->device,
                         .cause = placement->cause,
                         .part = placement->part,
                         .subject = tn__node_subject(route->graph, tn_graph_node(route->graph, node)),
                         .reason = placement->cause == TN_CAUSE_FALLBACK ? placement->refusal
                                                                         : reasons[placement->cause]};
    const tn__move *moves = part->before.items;
    for (uint32_t i = 0; i < part->before.count && node == part->first_node; i++)
        if (moves[i].to.kind != TN__IN_STAGING)
            full.arriving_bytes += moves[i].lead + tn_value_bytes(moves[i].value, NULL);
    tn_copy_sized(info, &full);
    return TN_OK;
}

tn_status tn_plan_get_resident(const tn_plan *plan, uint32_t index, tn_plan_resident *info, tn_error *error) {
    if (index >= plan->copies.count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "the plan has no resident %u", index);
    const tn__copy *copy = tn__copy_at(plan, index);
    const tn__resident *resident = tn__resident_at(plan, copy->resident);
    tn_copy_sized(info, &(tn_plan_resident){sizeof(tn_plan_resident), copy->device, resident->name, resident->value,
                                            copy->bytes});
    return TN_OK;
}
