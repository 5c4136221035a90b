/* Replaying a plan. */
#include "scheduler/internal.h"

static void *host_side(const tn_plan *plan, const tn__transfer *transfer, void *const *data) {
    return transfer->staged ? plan->staging + transfer->staging : data[transfer->port];
}

static tn_status submit(tn_plan *plan, const tn__part *part, const uint32_t *counts, void *const *data,
                        tn_error *error) {
    tn__station *station = &plan->stations[part->device];
    const tn__transfer *uploads = part->uploads.items, *downloads = part->downloads.items;
    for (uint32_t i = 0; i < part->uploads.count; i++) {
        const void *from = host_side(plan, &uploads[i], data);
        uint64_t bytes = tn_value_bytes(uploads[i].value, counts);
        if (bytes == 0)
            continue;
        if (!from)
            return TN_FAIL(error, TN_ERROR_INVALID, "there is no data for input %u", uploads[i].port);
        if (uploads[i].maker != TN__NONE)
            TN_TRY(tn__call_finish(&plan->stations[uploads[i].maker].link, error));
        TN_TRY(tn__call_upload(&station->link, station->exchange, uploads[i].offset, from, bytes, error));
    }
    TN_TRY(tn__call_run(&station->link, part->instance, counts, error));
    for (uint32_t i = 0; i < part->downloads.count; i++) {
        void *to = host_side(plan, &downloads[i], data);
        uint64_t bytes = tn_value_bytes(downloads[i].value, counts);
        if (to && bytes)
            TN_TRY(tn__call_download(&station->link, to, station->exchange, downloads[i].offset, bytes, error));
    }
    return TN_OK;
}

static tn_status run_one(tn_plan *plan, uint32_t graph, const uint32_t *counts, void *const *data,
                         tn_error *error) {
    if (!plan->loaded)
        return TN_FAIL(error, TN_ERROR_INVALID, "the plan is not loaded");
    if (graph >= plan->graph_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "the plan has no graph %u", graph);
    const tn__route *route = &plan->routes[graph];
    for (uint32_t i = 0; i < route->graph->symbol_count; i++)
        if (counts[i] > route->graph->bounds[i])
            return TN_FAIL(error, TN_ERROR_INVALID, "symbol %u is %u, past its bound of %u", i, counts[i],
                           route->graph->bounds[i]);

    tn_status status = TN_OK;
    for (uint32_t i = 0; i < route->parts.count && status == TN_OK; i++)
        status = submit(plan, tn__route_part(route, i), counts, data, error);
    /* After a failure too: work in flight may still hold the caller's memory. */
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn_status outcome = tn__call_finish(&plan->stations[d].link, status == TN_OK ? error : NULL);
        if (status == TN_OK)
            status = outcome;
    }
    return status;
}

tn_status tn_plan_run(tn_plan *plan, const tn_run *runs, uint32_t run_count, tn_error *error) {
    for (uint32_t i = 0; i < run_count; i++)
        TN_TRY(run_one(plan, runs[i].graph, runs[i].counts, runs[i].data, error));
    return TN_OK;
}
