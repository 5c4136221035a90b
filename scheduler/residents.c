/* The weights and states that the graphs of a plan share. */
#include "scheduler/internal.h"

static uint64_t hash(const char *name) {
    uint64_t state = 14695981039346656037ull;
    for (; *name; name++)
        state = (state ^ (uint8_t)*name) * 1099511628211ull;
    return state;
}

/* `slots` is an open-addressed table of resident indices plus one. */
static tn_status intern(tn_plan *plan, uint32_t *slots, size_t slot_count, const char *name, const tn_value *value,
                        uint32_t *index, tn_error *error) {
    size_t slot = hash(name) % slot_count;
    while (slots[slot] && strcmp(plan->residents[slots[slot] - 1].name, name) != 0)
        slot = (slot + 1) % slot_count;
    if (!slots[slot]) {
        tn__copy *copies = tn__zeroed(plan->device_count, sizeof *copies);
        if (!copies)
            return TN_FAIL_MEMORY(error);
        plan->residents[plan->resident_count++] = (tn__resident){name, value, copies};
        slots[slot] = plan->resident_count;
    }
    *index = slots[slot] - 1;
    const tn_value *first = plan->residents[*index].value;
    if (first->kind != value->kind || first->type != value->type ||
        memcmp(first->dims, value->dims, sizeof value->dims) != 0)
        return TN_FAIL(error, TN_ERROR_INVALID, "%s is declared twice, with another kind, type or shape", name);
    return TN_OK;
}

tn_status tn__match_residents(tn_plan *plan, tn_error *error) {
    size_t most = 0;
    for (uint32_t g = 0; g < plan->graph_count; g++)
        most += plan->routes[g].graph->value_count;
    size_t slot_count = 2 * most + 1;
    uint32_t *slots = tn__zeroed(slot_count, sizeof *slots);
    plan->residents = tn__zeroed(most, sizeof *plan->residents);
    tn_status status = slots && plan->residents ? TN_OK : TN_FAIL_MEMORY(error);

    for (uint32_t g = 0; g < plan->graph_count; g++) {
        const tn__route *route = &plan->routes[g];
        for (tn_value_id id = 0; id < route->graph->value_count && status == TN_OK; id++) {
            const tn_value *value = tn_graph_value(route->graph, id);
            route->residents[id] = TN__NONE;
            if (tn_value_is_resident(value))
                status = intern(plan, slots, slot_count, route->graph->names + value->name, value,
                                &route->residents[id], error);
        }
    }
    free(slots);
    return status;
}

static tn_status collect_uses(tn_plan *plan, const tn__route *route, tn_error *error) {
    const tn_graph *graph = route->graph;
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
            tn_value_id id = tn_node_operand(graph, node, i);
            if (id == TN_NO_VALUE || route->residents[id] == TN__NONE)
                continue;
            tn_use use = {graph, n, i};
            if (!TN__PUSH(&plan->residents[route->residents[id]].copies[route->devices[n]].uses, &use))
                return TN_FAIL_MEMORY(error);
        }
    }
    return TN_OK;
}

tn_status tn__lay_out_residents(tn_plan *plan, tn_error *error) {
    for (uint32_t g = 0; g < plan->graph_count; g++)
        TN_TRY(collect_uses(plan, &plan->routes[g], error));
    for (uint32_t i = 0; i < plan->resident_count; i++) {
        const tn_value *value = plan->residents[i].value;
        for (uint32_t d = 0; d < plan->device_count; d++) {
            tn__copy *copy = &plan->residents[i].copies[d];
            tn__station *station = &plan->stations[d];
            if (copy->uses.count == 0)
                continue;
            TN_TRY(tn__call_lay_out(&station->link, value, copy->uses.items, copy->uses.count, &copy->layout,
                                    &copy->bytes, error));
            *(value->kind == TN_VALUE_WEIGHT ? &station->usage.weight_bytes : &station->usage.state_bytes) +=
                copy->bytes;
        }
    }
    return TN_OK;
}
