/* Making and destroying a plan. */
#include <tenon/builder.h>

#include "scheduler/internal.h"

/* A pipeline is full when each of its devices has the runs that keep it busy. */
static void count_lanes(tn_plan *plan) {
    uint64_t wanted = 0;
    for (uint32_t d = 0; d < plan->device_count; d++) {
        uint32_t depth = plan->stations[d].link.device->info.pipeline_depth;
        wanted += plan->stations[d].usage.node_count ? depth + (depth == 0) : 0;
    }
    plan->lane_count = wanted > TN__MAX_LANES ? TN__MAX_LANES : (uint32_t)wanted + (wanted == 0);
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn__station *station = &plan->stations[d];
        station->usage.oversized = !tn__fits_a_buffer(station, station->scratch_bytes) ||
                                   !tn__fits_a_buffer(station, station->exchange_bytes);
        station->usage.work_bytes =
            station->scratch_bytes + station->stream_bytes + plan->lane_count * station->exchange_bytes;
    }
}

static tn_status build(tn_plan *plan, tn_error *error) {
    const tn_plan_options *options = &plan->options;
    plan->stations = tn__zeroed(options->device_count, sizeof *plan->stations);
    plan->routes = tn__zeroed(options->graph_count, sizeof *plan->routes);
    if (!plan->stations || !plan->routes)
        return TN_FAIL_MEMORY(error);
    plan->device_count = options->device_count;
    plan->graph_count = options->graph_count;

    uint32_t flags = options->flags & TN_PLAN_DETERMINISTIC ? TN_SESSION_DETERMINISTIC : 0;
    for (uint32_t i = 0; i < plan->device_count; i++) {
        plan->stations[i].usage = (tn_plan_usage){.size = sizeof(tn_plan_usage), .device = options->devices[i]};
        TN_TRY(tn__call_open(&plan->stations[i].link, options->devices[i], options->thread_count, flags, error));
    }
    for (uint32_t i = 0; i < plan->graph_count; i++) {
        tn__route *route = &plan->routes[i];
        route->graph = options->graphs[i];
        route->residents = tn__zeroed(route->graph->value_count, sizeof *route->residents);
        route->placements = tn__zeroed(route->graph->node_count, sizeof *route->placements);
        if (!route->residents || !route->placements)
            return TN_FAIL_MEMORY(error);
    }
    TN_TRY(tn__match_residents(plan, error));
    TN_TRY(tn__place(plan, error));
    TN_TRY(tn__lay_out_residents(plan, error));
    for (uint32_t i = 0; i < plan->graph_count; i++)
        TN_TRY(tn__split(plan, &plan->routes[i], error));
    count_lanes(plan);
    return TN_OK;
}

tn_status tn_plan_create(const tn_plan_options *options, tn_plan **plan, tn_error *error) {
    tn_plan_options known = {.size = sizeof known};
    *plan = NULL;
    TN_TRY(tn__accept_sized(&known, options, "tn_plan_options", error));
    TN_TRY(
        tn__accept_flags(known.flags, TN_PLAN_STREAM | TN_PLAN_IN_PLACE | TN_PLAN_DETERMINISTIC, __func__, error));
    if (known.graph_count == 0 || known.device_count == 0 || known.device_count > TN_MAX_DEVICES)
        return TN_FAIL(error, TN_ERROR_INVALID, "a plan needs a graph, and 1 to %d devices", TN_MAX_DEVICES);
    tn_plan *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->options = known;
    tn_status status = build(made, error);
    if (status == TN_OK)
        *plan = made;
    else
        tn_plan_destroy(made);
    return status;
}

static void destroy_route(const tn_plan *plan, tn__route *route) {
    for (tn__part *part = route->parts; part && part < route->parts + route->part_count; part++) {
        for (uint32_t lane = 0; lane < TN__MAX_LANES; lane++)
            tn__call_destroy_instance(&plan->stations[part->device].link, part->instances[lane]);
        tn__call_destroy_program(&plan->stations[part->device].link, part->program);
        tn_graph_destroy((tn_graph *)part->draft);
        free(part->spots.items);
        free(part->states.items);
        free(part->before.items);
        free(part->after.items);
    }
    for (uint32_t n = 0; route->placements && n < route->graph->node_count; n++)
        free(route->placements[n].refusal);
    free(route->parts);
    free(route->deliveries.items);
    free(route->residents);
    free(route->placements);
    free(route->state_parts);
}

void tn_plan_destroy(tn_plan *plan) {
    if (!plan)
        return;
    for (uint32_t i = 0; i < plan->graph_count; i++)
        destroy_route(plan, &plan->routes[i]);
    for (uint32_t i = 0; i < plan->copies.count; i++) {
        tn__copy *copy = tn__copy_at(plan, i);
        tn__call_destroy_resident(&plan->stations[copy->device].link, copy->handle);
        free(copy->uses.items);
    }
    for (uint32_t i = 0; i < plan->residents.count; i++)
        free(tn__resident_at(plan, i)->copies);
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn__station *station = &plan->stations[d];
        tn__call_destroy_buffer(&station->link, station->scratch);
        tn__call_destroy_buffer(&station->link, station->stream);
        for (uint32_t lane = 0; lane < TN__MAX_LANES; lane++)
            tn__call_destroy_buffer(&station->link, station->exchange[lane]);
        tn__call_close(&station->link);
    }
    for (uint32_t lane = 0; lane < TN__MAX_LANES; lane++) {
        free(plan->lanes[lane].staging);
        free(plan->lanes[lane].records);
    }
    free(plan->copies.items);
    free(plan->residents.items);
    free(plan->routes);
    free(plan->stations);
    free(plan);
}
