/* Planning one assignment, and holding it against the budgets. */
#include <tenon/builder.h>

#include "placement/placer.h"

/* By default a device keeps a tenth of its memory free, up to this much. */
#define USUAL_MARGIN (1ull << 30)

tn_status tn__placer_start(tn__placer *placer, const tn_registry *registry, const tn_context_options *options,
                           tn_error *error) {
    placer->registry = registry;
    TN_TRY(tn__constraints_parse(registry, options, &placer->constraints, error));
    return tn__self_test_create(registry, &placer->self_test, error);
}

void tn__placer_forget(tn__placer *placer) {
    tn_plan_destroy(placer->plan);
    placer->plan = NULL;
}

static void drop_graphs(tn__placer *placer) {
    for (uint32_t i = 0; i < TN__MAX_GRAPHS; i++) {
        tn_graph_destroy(placer->graphs[i]);
        placer->graphs[i] = NULL;
    }
    placer->graph_count = 0;
}

void tn__placer_release(tn__placer *placer) {
    tn__placer_forget(placer);
    drop_graphs(placer);
    tn__self_test_destroy(placer->self_test);
    tn__constraints_release(&placer->constraints);
}

static tn_status read_budget(const tn__candidate_device *candidate, tn__budget *budget, tn_error *error) {
    tn_device_info info = {.size = sizeof info};
    TN_TRY(tn_device_get_info(candidate->device, &info, error));
    uint64_t usual = info.memory_total / 10 < USUAL_MARGIN ? info.memory_total / 10 : USUAL_MARGIN;
    uint64_t margin = candidate->margin == TN__UNSET ? usual : candidate->margin;
    uint64_t room = info.memory_free > margin ? info.memory_free - margin : 0;
    *budget = (tn__budget){info.memory_free, margin, room < candidate->cap ? room : candidate->cap,
                           info.flags & TN_DEVICE_HOST_MEMORY};
    return TN_OK;
}

tn_status tn__read_budgets(tn__placer *placer, tn_error *error) {
    for (uint32_t d = 0; d < placer->constraints.device_count; d++)
        TN_TRY(read_budget(&placer->constraints.devices[d], &placer->budgets[d], error));
    return TN_OK;
}

static const tn_source *source(void *user, const char *name) {
    const tn__subject *subject = &((tn__placer *)user)->subject;
    return subject->source(subject->user, name);
}

static uint32_t home(void *user, const char *name, tn_op op) {
    const tn__placer *placer = user;
    return tn__home(&placer->constraints, &placer->assignment, name, op);
}

static tn_status veto(void *user, tn_device *device, const tn_graph *graph, uint32_t node, tn_error *reason) {
    tn__placer *placer = user;
    for (uint32_t d = 0; d < placer->constraints.device_count; d++)
        if (placer->constraints.devices[d].device == device && placer->assignment.barred[d])
            return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it has no room");
    tn_status status = tn__self_test_node(placer->self_test, device, graph, node, 0, reason);
    placer->vetoed |= status == TN_ERROR_UNSUPPORTED;
    return status;
}

static void trace(void *user, const tn_trace_event *event) {
    const tn__subject *subject = &((tn__placer *)user)->subject;
    subject->trace(subject->trace_user, event);
}

static tn_status make_plan(tn__placer *placer, tn_error *error) {
    tn_device *devices[TN_MAX_DEVICES];
    for (uint32_t d = 0; d < placer->constraints.device_count; d++)
        devices[d] = placer->constraints.devices[d].device;
    uint32_t exact = placer->constraints.flags & TN_CONTEXT_DETERMINISTIC ? TN_PLAN_DETERMINISTIC : 0;
    tn_plan_options options = {.size = sizeof options,
                               .flags = placer->assignment.plan_flags | exact,
                               .graphs = (const tn_graph *const *)placer->graphs,
                               .graph_count = placer->graph_count,
                               .devices = devices,
                               .device_count = placer->constraints.device_count,
                               .thread_count = placer->subject.thread_count,
                               .user = placer,
                               .source = source,
                               .home = home,
                               .veto = veto,
                               .trace = placer->subject.trace ? trace : NULL};
    return tn_plan_create(&options, &placer->plan, error);
}

/* An op that every device in use gets wrong is better done slowly, by the reference, than not at all. */
static bool add_last_resort(tn__placer *placer) {
    tn__constraints *constraints = &placer->constraints;
    tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(placer->registry, i)); i++)
        if (strcmp(tn_device_plugin(device), "reference") == 0)
            break;
    for (uint32_t d = 0; d < constraints->device_count; d++)
        if (constraints->devices[d].device == device)
            return false;
    tn__candidate_device last = {.device = device, .cap = TN__UNSET, .margin = TN__UNSET};
    if (!device || read_budget(&last, &placer->budgets[constraints->device_count], NULL) != TN_OK)
        return false;
    constraints->devices[constraints->device_count++] = last;
    return true;
}

tn_status tn__try(tn__placer *placer, const tn__assignment *assignment, tn_error *error) {
    if (placer->plan && memcmp(assignment, &placer->assignment, sizeof *assignment) == 0)
        return TN_OK;
    tn__placer_forget(placer);
    if (assignment->context_length != placer->assignment.context_length ||
        assignment->step_tokens != placer->assignment.step_tokens || placer->graph_count == 0) {
        drop_graphs(placer);
        uint32_t count = 0;
        TN_TRY(placer->subject.build(placer->subject.user, assignment, placer->graphs, &count, error));
        placer->graph_count = count;
        placer->has_experts = tn__has_experts(placer->graphs[0]);
    }
    placer->assignment = *assignment;
    tn_status status = make_plan(placer, error);
    if (status == TN_ERROR_UNSUPPORTED && placer->vetoed && add_last_resort(placer))
        status = make_plan(placer, error);
    TN_TRY(status);

    placer->mapped_bytes = placer->streamed_bytes = 0;
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t d = 0; tn_plan_get_usage(placer->plan, d, &usage, NULL) == TN_OK; d++) {
        placer->needs[d] = usage.weight_bytes - usage.mapped_bytes + usage.state_bytes + usage.work_bytes;
        placer->mapped_bytes += usage.mapped_bytes;
        placer->streamed_bytes += usage.streamed_bytes;
    }
    return TN_OK;
}

uint64_t tn__shortfall(const tn__placer *placer, uint32_t device, uint64_t wanted_too) {
    const tn__constraints *constraints = &placer->constraints;
    uint64_t need = placer->needs[device], shared = 0, over = 0;
    for (uint32_t d = 0; d < constraints->device_count; d++)
        shared += placer->budgets[d].on_host && d != constraints->cpu ? placer->needs[d] : 0;
    if (device == constraints->cpu)
        need += shared + tn_plan_staging_bytes(placer->plan) + wanted_too;
    else if (need && placer->budgets[device].on_host && constraints->cpu != TN_NO_DEVICE &&
             shared > placer->budgets[constraints->cpu].bytes)
        over = shared - placer->budgets[constraints->cpu].bytes;
    return need > placer->budgets[device].bytes + over ? need - placer->budgets[device].bytes : over;
}
