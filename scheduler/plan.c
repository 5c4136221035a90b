/* Making and destroying a plan. */
#include <tenon/builder.h>

#include "scheduler/internal.h"

static tn_status build(tn_plan *plan, const tn_plan_options *options, tn_error *error) {
    plan->stations = tn__zeroed(options->device_count, sizeof *plan->stations);
    plan->routes = tn__zeroed(options->graph_count, sizeof *plan->routes);
    if (!plan->stations || !plan->routes)
        return TN_FAIL_MEMORY(error);
    plan->options = *options;
    plan->device_count = options->device_count;
    plan->graph_count = options->graph_count;

    for (uint32_t i = 0; i < plan->device_count; i++) {
        plan->stations[i].usage = (tn_plan_usage){.size = sizeof(tn_plan_usage), .device = options->devices[i]};
        TN_TRY(tn__call_open(&plan->stations[i].link, options->devices[i], options->thread_count, error));
    }
    for (uint32_t i = 0; i < plan->graph_count; i++) {
        tn__route *route = &plan->routes[i];
        route->graph = options->graphs[i];
        route->residents = tn__zeroed(route->graph->value_count, sizeof *route->residents);
        route->devices = tn__zeroed(route->graph->node_count, sizeof *route->devices);
        if (!route->residents || !route->devices)
            return TN_FAIL_MEMORY(error);
    }
    TN_TRY(tn__match_residents(plan, error));
    TN_TRY(tn__place(plan, error));
    TN_TRY(tn__lay_out_residents(plan, error));
    for (uint32_t i = 0; i < plan->graph_count; i++)
        TN_TRY(tn__split(plan, &plan->routes[i], error));
    return TN_OK;
}

tn_status tn_plan_create(const tn_plan_options *options, tn_plan **plan, tn_error *error) {
    tn_plan_options known = {.size = sizeof known};
    tn_copy_sized(&known, options);
    *plan = NULL;
    if (known.graph_count == 0 || known.device_count == 0 || known.device_count > TN_MAX_DEVICES)
        return TN_FAIL(error, TN_ERROR_INVALID, "a plan needs a graph, and 1 to %d devices", TN_MAX_DEVICES);
    tn_plan *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    tn_status status = build(made, &known, error);
    if (status == TN_OK)
        *plan = made;
    else
        tn_plan_destroy(made);
    return status;
}

tn_status tn_plan_get_usage(const tn_plan *plan, uint32_t device, tn_plan_usage *usage, tn_error *error) {
    if (device >= plan->device_count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "the plan has no device %u", device);
    const tn__station *station = &plan->stations[device];
    tn_plan_usage full = station->usage;
    full.work_bytes = station->scratch_bytes + station->exchange_bytes;
    for (uint32_t i = 0; i < plan->routes[0].parts.count; i++) {
        const tn__part *part = tn__route_part(&plan->routes[0], i);
        if (part->device == device) {
            full.node_count += part->draft->graph.node_count;
        }
    }
    tn_copy_sized(usage, &full);
    return TN_OK;
}

static void destroy_route(const tn_plan *plan, tn__route *route) {
    for (uint32_t i = 0; i < route->parts.count; i++) {
        tn__part *part = tn__route_part(route, i);
        tn__call_destroy_instance(&plan->stations[part->device].link, part->instance);
        tn__call_destroy_program(&plan->stations[part->device].link, part->program);
        tn_graph_destroy((tn_graph *)part->draft);
        free(part->origins.items);
        free(part->uploads.items);
        free(part->downloads.items);
    }
    free(route->parts.items);
    free(route->residents);
    free(route->devices);
}

void tn_plan_destroy(tn_plan *plan) {
    if (!plan)
        return;
    for (uint32_t i = 0; i < plan->graph_count; i++)
        destroy_route(plan, &plan->routes[i]);
    for (uint32_t i = 0; i < plan->resident_count; i++) {
        for (uint32_t d = 0; d < plan->device_count; d++) {
            tn__call_destroy_resident(&plan->stations[d].link, plan->residents[i].copies[d].handle);
            free(plan->residents[i].copies[d].uses.items);
        }
        free(plan->residents[i].copies);
    }
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn__station *station = &plan->stations[d];
        tn__call_destroy_buffer(&station->link, station->scratch);
        tn__call_destroy_buffer(&station->link, station->exchange);
        tn__call_close(&station->link);
    }
    free(plan->staging);
    free(plan->residents);
    free(plan->routes);
    free(plan->stations);
    free(plan);
}
