/* The weights and states that the graphs of a plan share. */
#include "scheduler/internal.h"

static uint64_t hash(const char *name) {
    uint64_t state = 14695981039346656037ull;
    for (; *name; name++)
        state = (state ^ (uint8_t)*name) * 1099511628211ull;
    return state;
}

static tn_status add_resident(tn_plan *plan, const char *name, const tn_value *value, tn_error *error) {
    tn__resident resident = {name, value, NULL, tn__zeroed(plan->device_count, sizeof(uint32_t))};
    if (value->kind == TN_VALUE_WEIGHT && plan->options.source)
        resident.source = plan->options.source(plan->options.user, name);
    if (!resident.copies || !TN__PUSH(&plan->residents, &resident)) {
        free(resident.copies);
        return TN_FAIL_MEMORY(error);
    }
    memset(resident.copies, 0xff, plan->device_count * sizeof(uint32_t));
    return TN_OK;
}

/* `slots` is an open-addressed table of resident indices plus one. */
static tn_status intern(tn_plan *plan, uint32_t *slots, size_t slot_count, const char *name, const tn_value *value,
                        uint32_t *index, tn_error *error) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): there is always a slot */
    size_t slot = hash(name) % slot_count;
    while (slots[slot] && strcmp(tn__resident_at(plan, slots[slot] - 1)->name, name) != 0)
        slot = (slot + 1) % slot_count;
    if (!slots[slot]) {
        TN_TRY(add_resident(plan, name, value, error));
        slots[slot] = plan->residents.count;
    }
    *index = slots[slot] - 1;
    const tn_value *first = tn__resident_at(plan, *index)->value;
    if (first->kind != value->kind || first->type != value->type ||
        memcmp(first->dims, value->dims, sizeof value->dims) != 0)
        return TN_FAIL(error, TN_ERROR_INVALID, "%s is declared twice, with another kind, type or shape", name);
    return TN_OK;
}

tn_status tn__match_residents(tn_plan *plan, tn_error *error) {
    size_t slot_count = 1;
    for (uint32_t g = 0; g < plan->graph_count; g++)
        slot_count += 2 * (size_t)plan->routes[g].graph->value_count;
    uint32_t *slots = tn__zeroed(slot_count, sizeof *slots);
    tn_status status = slots ? TN_OK : TN_FAIL_MEMORY(error);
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

static bool add_use(tn_plan *plan, uint32_t resident, uint32_t device, const tn_use *use) {
    uint32_t *copy = &tn__resident_at(plan, resident)->copies[device];
    if (*copy == TN__NONE) {
        if (!TN__PUSH(&plan->copies, (&(tn__copy){.resident = resident, .device = device})))
            return false;
        *copy = plan->copies.count - 1;
    }
    return TN__PUSH(&tn__copy_at(plan, *copy)->uses, use);
}

static tn_status collect_uses(tn_plan *plan, const tn__route *route, tn_error *error) {
    const tn_graph *graph = route->graph;
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        for (uint32_t i = 0; i < tn_node_operand_count(node); i++) {
            tn_value_id id = tn_node_operand(graph, node, i);
            if (id != TN_NO_VALUE && route->residents[id] != TN__NONE && !tn__is_streamed(route, n, i) &&
                !add_use(plan, route->residents[id], route->placements[n].device, &(tn_use){graph, n, i}))
                return TN_FAIL_MEMORY(error);
        }
    }
    return TN_OK;
}

static tn_status lay_out(tn_plan *plan, tn__copy *copy, tn_error *error) {
    const tn__resident *resident = tn__resident_at(plan, copy->resident);
    tn__station *station = &plan->stations[copy->device];
    bool can_map = station->link.device->info.flags & TN_DEVICE_IN_PLACE &&
                   tn_source_maps(resident->source, resident->value->type);
    if (can_map && plan->options.flags & TN_PLAN_IN_PLACE)
        copy->bytes = tn_value_bytes(resident->value, NULL);
    else
        TN_TRY(tn__call_lay_out(&station->link, resident->value, copy->uses.items, copy->uses.count, &copy->layout,
                                &copy->bytes, error));
    *(resident->value->kind == TN_VALUE_WEIGHT ? &station->usage.weight_bytes : &station->usage.state_bytes) +=
        copy->bytes;
    copy->mapped = can_map && copy->layout == 0;
    if (copy->mapped)
        station->usage.mapped_bytes += copy->bytes;
    return TN_OK;
}

tn_status tn__lay_out_residents(tn_plan *plan, tn_error *error) {
    for (uint32_t g = 0; g < plan->graph_count; g++)
        TN_TRY(collect_uses(plan, &plan->routes[g], error));
    for (uint32_t i = 0; i < plan->copies.count; i++)
        TN_TRY(lay_out(plan, tn__copy_at(plan, i), error));
    return TN_OK;
}
