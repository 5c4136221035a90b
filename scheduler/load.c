/* Giving a plan its memory. */
#include "scheduler/internal.h"

typedef struct loader {
    const tn_source *(*find_source)(void *user, const char *name);
    void *source_user;
    tn_progress_fn progress;
    void *progress_user;
    uint64_t done, total;
} loader;

static tn_status create_buffers(tn_plan *plan, tn_error *error) {
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn__station *station = &plan->stations[d];
        if (station->scratch_bytes)
            TN_TRY(tn__call_create_buffer(&station->link, station->scratch_bytes, &station->scratch, error));
        if (station->exchange_bytes)
            TN_TRY(tn__call_create_buffer(&station->link, station->exchange_bytes, &station->exchange, error));
    }
    if (plan->staging_bytes && !(plan->staging = malloc(plan->staging_bytes)))
        return TN_FAIL_MEMORY(error);
    return TN_OK;
}

static tn_status pack(const tn_plan *plan, const tn__resident *resident, loader *self, tn_error *error) {
    for (uint32_t d = 0; d < plan->device_count; d++) {
        tn__copy *copy = &resident->copies[d];
        if (copy->uses.count == 0)
            continue;
        tn_value value = *resident->value;
        value.name = 0;
        value.layout = copy->layout;
        const tn_source *source = NULL;
        if (value.kind == TN_VALUE_WEIGHT &&
            !(self->find_source && (source = self->find_source(self->source_user, resident->name))))
            return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no source for the weight %s", resident->name);
        tn_status status = tn__call_pack(&plan->stations[d].link, &value, source, &copy->handle, error);
        if (status != TN_OK) {
            tn_error_prefix(error, resident->name);
            return status;
        }
        if (!source)
            continue;
        self->done += copy->bytes;
        if (self->progress && self->progress(self->progress_user, "weights", self->done, self->total))
            return TN_FAIL(error, TN_ERROR_CANCELLED, "loading was cancelled");
    }
    return TN_OK;
}

static tn_status bind(const tn_plan *plan, tn__part *part, tn_error *error) {
    const tn_graph *graph = &part->draft->graph;
    const tn__station *station = &plan->stations[part->device];
    const uint64_t *origins = part->origins.items;
    tn_binding *bindings = tn__zeroed(graph->value_count, sizeof *bindings);
    if (!bindings)
        return TN_FAIL_MEMORY(error);
    for (tn_value_id id = 0; id < graph->value_count; id++) {
        const tn_value *value = tn_graph_value(graph, id);
        if (tn_value_is_resident(value))
            bindings[id].resident = plan->residents[origins[id]].copies[part->device].handle;
        else if (value->kind != TN_VALUE_TEMPORARY)
            bindings[id] = (tn_binding){.buffer = station->exchange, .offset = origins[id]};
    }
    tn_status status =
        tn__call_bind(&station->link, part->program, bindings, station->scratch, &part->instance, error);
    free(bindings);
    return status;
}

tn_status tn_plan_load(tn_plan *plan, tn_progress_fn progress, void *progress_user, tn_error *error) {
    if (plan->load_begun)
        return TN_FAIL(error, TN_ERROR_INVALID, "a plan is loaded only once");
    plan->load_begun = true;
    loader self = {plan->options.source, plan->options.user, progress, progress_user, 0, 0};
    for (uint32_t d = 0; d < plan->device_count; d++)
        self.total += plan->stations[d].usage.weight_bytes;

    /* Buffers come first: if they do not fit, no time goes into reading weights. */
    TN_TRY(create_buffers(plan, error));
    for (uint32_t i = 0; i < plan->resident_count; i++)
        TN_TRY(pack(plan, &plan->residents[i], &self, error));
    for (uint32_t g = 0; g < plan->graph_count; g++)
        for (uint32_t i = 0; i < plan->routes[g].parts.count; i++)
            TN_TRY(bind(plan, tn__route_part(&plan->routes[g], i), error));
    plan->loaded = true;
    return TN_OK;
}
