/* Giving a plan its memory. */
#include "scheduler/internal.h"

static tn_status create_buffer(tn__station *station, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    station->usage.requested_bytes += bytes;
    return bytes ? tn__blame(station, tn__call_create_buffer(&station->link, bytes, buffer, error)) : TN_OK;
}

static size_t most_records(const tn_plan *plan) {
    size_t most = 0;
    for (uint32_t g = 0; g < plan->graph_count && plan->options.trace; g++) {
        size_t count = 0;
        for (uint32_t i = 0; i < plan->routes[g].part_count; i++)
            count += plan->routes[g].parts[i].before.count + 1 + plan->routes[g].parts[i].after.count;
        most = count > most ? count : most;
    }
    return most;
}

static tn_status create_buffers(tn_plan *plan, tn_error *error) {
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn__station *station = &plan->stations[d];
        TN_TRY(create_buffer(station, station->scratch_bytes, &station->scratch, error));
        TN_TRY(create_buffer(station, station->stream_bytes, &station->stream, error));
        for (uint32_t lane = 0; lane < plan->lane_count; lane++)
            TN_TRY(create_buffer(station, station->exchange_bytes, &station->exchange[lane], error));
    }
    for (tn__lane *lane = plan->lanes; lane < plan->lanes + plan->lane_count; lane++) {
        lane->staging = tn__zeroed(plan->staging_bytes, 1);
        lane->records = tn__zeroed(most_records(plan), sizeof *lane->records);
        if (!lane->staging || !lane->records)
            return TN_FAIL_MEMORY(error);
    }
    return TN_OK;
}

static tn_status pack(const tn_plan *plan, tn__copy *copy, tn_error *error) {
    const tn__resident *resident = tn__resident_at(plan, copy->resident);
    tn__station *station = &plan->stations[copy->device];
    tn_value value = *resident->value;
    value.name = 0;
    value.layout = copy->layout;
    if (value.kind == TN_VALUE_WEIGHT && !resident->source)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no source for the weight %s", resident->name);
    station->usage.requested_bytes += copy->mapped ? 0 : copy->bytes;
    tn_status status = tn__call_pack(&station->link, &value, resident->source, &copy->handle, error);
    if (status != TN_OK)
        tn_error_prefix(error, resident->name);
    return tn__blame(station, status);
}

static tn_status bind(const tn_plan *plan, tn__part *part, uint32_t lane, tn_error *error) {
    const tn_graph *graph = &part->draft->graph;
    tn__station *station = &plan->stations[part->device];
    const tn__spot *spots = part->spots.items;
    tn_binding *bindings = tn__zeroed(graph->value_count, sizeof *bindings);
    if (!bindings)
        return TN_FAIL_MEMORY(error);
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        if (spots[id].kind == TN__IN_COPY)
            bindings[id].resident = tn__copy_at(plan, spots[id].index)->handle;
        else if (spots[id].kind != TN__AT_PORT)
            bindings[id] =
                (tn_binding){.buffer = tn__buffer_at(plan, &spots[id], lane), .offset = spots[id].offset};
    }
    tn_status status =
        tn__call_bind(&station->link, part->program, bindings, station->scratch, &part->instances[lane], error);
    free(bindings);
    return tn__blame(station, status);
}

tn_status tn_plan_load(tn_plan *plan, tn_progress_fn progress, void *user, tn_error *error) {
    if (plan->load_begun)
        return TN_FAIL(error, TN_ERROR_INVALID, "a plan is loaded only once");
    plan->load_begun = true;
    uint64_t done = 0, total = 0;
    for (uint32_t d = 0; d < plan->device_count; d++)
        total += plan->stations[d].usage.weight_bytes;

    /* Buffers come first: if they do not fit, no time goes into reading weights. */
    TN_TRY(create_buffers(plan, error));
    for (uint32_t i = 0; i < plan->copies.count; i++) {
        tn__copy *copy = tn__copy_at(plan, i);
        TN_TRY(pack(plan, copy, error));
        if (tn__resident_at(plan, copy->resident)->source && progress &&
            progress(user, "weights", done += copy->bytes, total))
            return TN_FAIL(error, TN_ERROR_CANCELLED, "loading was cancelled");
    }
    for (uint32_t g = 0; g < plan->graph_count; g++)
        for (uint32_t i = 0; i < plan->routes[g].part_count; i++)
            for (uint32_t lane = 0; lane < plan->lane_count; lane++)
                TN_TRY(bind(plan, &plan->routes[g].parts[i], lane, error));
    plan->loaded = true;
    return TN_OK;
}
