/* Giving each node a device. A weight can be copied to every device that needs it, but a state has one home. So the
 * states that meet in a node form a group, and a group's nodes go where all of them are supported. */
#include "scheduler/internal.h"

typedef struct group {
    uint32_t parent;
    uint64_t refused; /* a bit for each device; kept at the root */
} group;

static uint32_t root(group *groups, uint32_t index) {
    while (groups[index].parent != index)
        index = groups[index].parent = groups[groups[index].parent].parent;
    return index;
}

/* Joins the states of a node, and gives their group, or TN__NONE. */
static uint32_t join_states(const tn__route *route, const tn_node *node, group *groups) {
    uint32_t joined = TN__NONE;
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(route->graph, node, i);
        if (id == TN_NO_VALUE || tn_graph_value(route->graph, id)->kind != TN_VALUE_STATE)
            continue;
        uint32_t other = root(groups, route->residents[id]);
        if (joined == TN__NONE)
            joined = other;
        groups[joined].refused |= groups[other].refused;
        groups[other].parent = joined;
    }
    return joined;
}

/* A node is known to people by its weight or state. */
static const char *node_subject(const tn_graph *graph, const tn_node *node) {
    for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
        tn_value_id id = tn_node_operand(graph, node, i);
        if (id != TN_NO_VALUE && tn_value_is_resident(tn_graph_value(graph, id)))
            return graph->names + tn_graph_value(graph, id)->name;
    }
    const tn_value *result = tn_graph_value(graph, tn_node_result(graph, node, 0));
    return result->name ? graph->names + result->name : "an unnamed value";
}

static tn_status find_refusals(const tn_plan *plan, const tn_graph *graph, uint32_t index, uint64_t *refused,
                               tn_error *error) {
    const tn_node *node = tn_graph_node(graph, index);
    tn_error reasons, reason;
    reasons.message[0] = '\0';
    uint32_t refusal_count = 0;
    *refused = 0;
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn_status status = tn__call_supports(&plan->stations[d].link, graph, index, &reason);
        if (status == TN_OK)
            continue;
        if (status != TN_ERROR_UNSUPPORTED)
            return TN_FAIL(error, status, "%s", reason.message);
        *refused |= 1ull << d;
        refusal_count++;
        tn_error_append(&reasons, "; ", reason.message);
    }
    if (refusal_count == plan->device_count)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "no device can run %s on %s (%s)", tn_op_name(node->op),
                       node_subject(graph, node), reasons.message);
    return TN_OK;
}

static uint32_t first_willing(uint64_t refused) {
    return ~refused ? (uint32_t)__builtin_ctzll(~refused) : TN__NONE;
}

static tn_status place_alone(const tn_plan *plan, tn__route *route, group *groups, tn_error *error) {
    for (uint32_t n = 0; n < route->graph->node_count; n++) {
        uint64_t refused;
        TN_TRY(find_refusals(plan, route->graph, n, &refused, error));
        route->devices[n] = first_willing(refused);
        uint32_t joined = join_states(route, tn_graph_node(route->graph, n), groups);
        if (joined != TN__NONE)
            groups[joined].refused |= refused;
    }
    return TN_OK;
}

static tn_status place_with_states(const tn_plan *plan, tn__route *route, group *groups, tn_error *error) {
    for (uint32_t n = 0; n < route->graph->node_count; n++) {
        uint32_t joined = join_states(route, tn_graph_node(route->graph, n), groups);
        if (joined == TN__NONE)
            continue;
        route->devices[n] = first_willing(groups[joined].refused);
        if (route->devices[n] >= plan->device_count)
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "no one device supports every op on the state %s",
                           plan->residents[joined].name);
    }
    return TN_OK;
}

tn_status tn__place(tn_plan *plan, tn_error *error) {
    group *groups = tn__zeroed(plan->resident_count, sizeof *groups);
    if (!groups)
        return TN_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < plan->resident_count; i++)
        groups[i].parent = i;
    tn_status status = TN_OK;
    for (uint32_t g = 0; g < plan->graph_count && status == TN_OK; g++)
        status = place_alone(plan, &plan->routes[g], groups, error);
    for (uint32_t g = 0; g < plan->graph_count && status == TN_OK; g++)
        status = place_with_states(plan, &plan->routes[g], groups, error);
    free(groups);
    return status;
}
