/* Saying what a fit chose, and why. */
#include <stdlib.h>

#include "placement/placer.h"

static const char *name_of(const tn__placer *placer, uint32_t device) {
    return tn_device_name(placer->constraints.devices[device].device);
}

static void describe_budget(const tn__placer *placer, uint32_t device, tn_error *text) {
    const tn__budget *budget = &placer->budgets[device];
    if (budget->bytes == placer->constraints.devices[device].cap)
        tn_error_set(text, "%s is limited to %s", name_of(placer, device), tn_format_size(budget->bytes).text);
    else
        tn_error_set(text, "%s has %s free, of which a margin of %s stays free", name_of(placer, device),
                     tn_format_size(budget->free).text, tn_format_size(budget->margin).text);
}

tn_status tn__refuse_shortfall(const tn__placer *placer, uint32_t device, uint32_t most_layers, tn_error *error) {
    const tn__constraints *constraints = &placer->constraints;
    uint64_t shortfall = tn__shortfall(placer, device, 0);
    tn_plan_usage usage = {.size = sizeof usage};
    tn_plan_get_usage(placer->plan, device, &usage, NULL);
    tn_error budget, help = {""};
    char item[96];
    describe_budget(placer, device, &budget);

    if (device != constraints->cpu && constraints->cpu != TN_NO_DEVICE) {
        snprintf(item, sizeof item, most_layers ? "-ngl %u or no -ngl" : "no -ngl", most_layers);
        if (constraints->layers_pinned && most_layers < tn__dealt_layers(&placer->assignment))
            tn_error_append(&help, "; ", item);
        if (placer->has_experts && constraints->cpu_expert_layers < placer->assignment.layer_count)
            tn_error_append(&help, "; ", "--cpu-moe");
        if (usage.state_bytes >= shortfall)
            tn_error_append(&help, "; ", "-nkvo");
        if (constraints->override_count)
            tn_error_append(&help, "; ", "less for -ot to move");
    }
    double kept = usage.state_bytes > shortfall ? 1 - (double)shortfall / (double)usage.state_bytes : 0;
    uint32_t shorter = (uint32_t)(kept * placer->assignment.context_length) / 32 * 32;
    snprintf(item, sizeof item, "-c %u", shorter);
    if (shorter)
        tn_error_append(&help, "; ", item);
    if (usage.work_bytes > shortfall)
        tn_error_append(&help, "; ", "a smaller -ub");
    bool capped = placer->budgets[device].bytes == constraints->devices[device].cap;
    if (capped && !constraints->devices[device].ran_out)
        tn_error_append(&help, "; ", "a larger --device-memory");
    if (!capped && placer->budgets[device].margin >= shortfall)
        tn_error_append(&help, "; ", "a smaller --fit-target");
    tn_error_append(&help, "; ", "a smaller model or weight type");

    return TN_FAIL(
        error, device == constraints->cpu ? TN_ERROR_HOST_MEMORY : TN_ERROR_DEVICE_MEMORY,
        "the model does not fit: %s is short of %s (it needs %s for weights, %s for a cache of %u tokens and %s "
        "to work in; %s); try: %s",
        name_of(placer, device), tn_format_size(shortfall).text,
        tn_format_size(usage.weight_bytes - usage.mapped_bytes).text, tn_format_size(usage.state_bytes).text,
        placer->assignment.context_length, tn_format_size(usage.work_bytes).text, budget.message, help.message);
}

/* Small ops may fall back, as they cost little more than the cuts that they add. */
static tn_status refuse_heavy_fallback(const tn__placer *placer, tn_error *error) {
    tn_plan_node node = {.size = sizeof node};
    for (uint32_t g = 0; g < placer->graph_count; g++) {
        for (uint32_t n = 0; tn_plan_get_node(placer->plan, g, n, &node, NULL) == TN_OK; n++) {
            tn_op op = tn_graph_node(placer->graphs[g], n)->op;
            if (node.cause == TN_CAUSE_FALLBACK && !placer->constraints.devices[node.device].is_gpu &&
                (op == TN_OP_MATMUL || op == TN_OP_ROUTED_MATMUL || op == TN_OP_ATTENTION))
                return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "--require-gpu: %s on %s would fall back to %s (%s)",
                               tn_op_name(op), node.subject, name_of(placer, node.device), node.reason);
        }
    }
    return TN_OK;
}

tn_status tn__require_gpu(const tn__placer *placer, uint32_t wanted_layers, tn_error *error) {
    uint32_t dealt = tn__dealt_layers(&placer->assignment), gpu_count = 0, used_count = 0;
    for (uint32_t d = 0; d < placer->constraints.device_count; d++) {
        gpu_count += placer->constraints.devices[d].is_gpu;
        used_count += placer->constraints.devices[d].is_gpu && placer->needs[d];
    }
    if (gpu_count == 0)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                       "--require-gpu: there is no GPU to use; `tenon devices` says why");
    if (dealt < wanted_layers) {
        char accept[48] = "";
        if (dealt)
            snprintf(accept, sizeof accept, "accept that with -ngl %u, or ", dealt);
        return TN_FAIL(error, TN_ERROR_DEVICE_MEMORY,
                       "--require-gpu: %u of the %u layers fit on the GPUs; %suse a smaller -c or model", dealt,
                       wanted_layers, accept);
    }
    TN_TRY(refuse_heavy_fallback(placer, error));
    return used_count ? TN_OK
                      : TN_FAIL(error, TN_ERROR_INVALID, "--require-gpu: the other flags leave nothing on a GPU");
}

static uint32_t experts_left_behind(const tn__placer *placer) {
    const tn__constraints *constraints = &placer->constraints;
    uint32_t count = 0;
    for (uint32_t layer = constraints->cpu_expert_layers;
         placer->has_experts && layer < placer->assignment.layer_count; layer++)
        count += tn__expert_device(constraints, &placer->assignment, layer) == constraints->cpu &&
                 tn__layer_device(constraints, &placer->assignment, layer) != constraints->cpu;
    return count;
}

void tn__report_fit(const tn__placer *placer) {
    const tn__constraints *constraints = &placer->constraints;
    const tn__assignment *assignment = &placer->assignment;
    const tn_registry *registry = placer->registry;
    uint32_t all = assignment->layer_count + 1,
             wanted = constraints->gpu_layers < all ? constraints->gpu_layers : all;
    tn_error gpus = {""}, budgets = {""}, budget;
    for (uint32_t d = 0; d < constraints->device_count; d++) {
        describe_budget(placer, d, &budget);
        if (constraints->devices[d].is_gpu)
            tn_error_append(&gpus, "; ", budget.message);
        if (constraints->devices[d].is_gpu || d == constraints->cpu)
            tn_error_append(&budgets, "; ", budget.message);
    }

    if (assignment->context_length < placer->subject.most_context)
        tn_registry_log(registry, TN_LOG_WARNING,
                        "the context is shortened from %u to %u tokens to fit (%s); -c sets it",
                        placer->subject.most_context, assignment->context_length, budgets.message);
    if (*gpus.message && tn__dealt_layers(assignment) < wanted)
        tn_registry_log(registry, TN_LOG_WARNING, "%u of the %u layers run on the CPU, for want of memory (%s)",
                        all - tn__dealt_layers(assignment) +
                            (constraints->cpu == TN_NO_DEVICE ? 0 : assignment->layers[constraints->cpu]),
                        all, gpus.message);
    else if (experts_left_behind(placer))
        tn_registry_log(registry, TN_LOG_WARNING,
                        "the experts of %u layers run on the CPU, for want of memory (%s)",
                        experts_left_behind(placer), gpus.message);
    if (!*gpus.message && constraints->layers_pinned && wanted)
        tn_registry_log(registry, TN_LOG_WARNING,
                        "-ngl has no effect, as no GPU is in use; `tenon devices` says why");
    if (constraints->cpu_expert_layers && !placer->has_experts)
        tn_registry_log(registry, TN_LOG_INFO,
                        "--cpu-moe and --n-cpu-moe have no effect, as the model has no experts");
    if (assignment->plan_flags & TN_PLAN_IN_PLACE) {
        describe_budget(placer, constraints->cpu, &budget);
        tn_registry_log(registry, TN_LOG_WARNING,
                        "the weights do not fit in memory (%s), so %s of them are read from the file as "
                        "they are needed, which is much slower; a smaller -c, -ub or model may avoid that",
                        budget.message, tn_format_size(placer->mapped_bytes).text);
    }
}

typedef struct fallback {
    tn_op op;
    tn_plan_node first;
    uint32_t graph, count;
} fallback;

void tn__report_fallbacks(const tn__placer *placer) {
    enum { MOST = 16 };
    fallback kinds[MOST];
    uint32_t kind_count = 0;
    tn_plan_node node = {.size = sizeof node};
    for (uint32_t g = 0; g < placer->graph_count; g++) {
        for (uint32_t n = 0; tn_plan_get_node(placer->plan, g, n, &node, NULL) == TN_OK; n++) {
            if (node.cause != TN_CAUSE_FALLBACK)
                continue;
            tn_op op = tn_graph_node(placer->graphs[g], n)->op;
            uint32_t i = 0;
            while (i < kind_count && (kinds[i].op != op || kinds[i].first.device != node.device ||
                                      strcmp(kinds[i].first.reason, node.reason) != 0))
                i++;
            if (i == kind_count && kind_count < MOST)
                kinds[kind_count++] = (fallback){op, node, g, 0};
            if (i < kind_count)
                kinds[i].count += kinds[i].graph == g;
        }
    }
    for (uint32_t i = 0; i < kind_count; i++)
        tn_registry_log(placer->registry, TN_LOG_WARNING, "%s falls back to %s in %u place%s (%s)",
                        tn_op_name(kinds[i].op), name_of(placer, kinds[i].first.device), kinds[i].count,
                        kinds[i].count == 1 ? "" : "s", kinds[i].first.reason);
    if (kind_count == MOST)
        tn_registry_log(placer->registry, TN_LOG_WARNING,
                        "there may be more fallbacks; `tenon plan` lists them all");
}

static void write_quoted(FILE *stream, const char *text) {
    fputc('\'', stream);
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\'", stream);
        fputc(*text, stream);
    }
    fputc('\'', stream);
}

static void write_moved_experts(FILE *stream, const tn__placer *placer, uint32_t device) {
    uint32_t count = 0;
    for (uint32_t layer = 0; placer->has_experts && layer < placer->assignment.layer_count; layer++)
        if (tn__expert_device(&placer->constraints, &placer->assignment, layer) == device &&
            tn__layer_device(&placer->constraints, &placer->assignment, layer) != device)
            fprintf(stream, count++ ? "|%u" : " -ot 'blk\\.(%u", layer);
    if (count)
        fprintf(stream, ")\\..*_exps\\.=%s'", name_of(placer, device));
}

char *tn__assignment_flags(const tn__placer *placer) {
    const tn__constraints *constraints = &placer->constraints;
    const tn__assignment *assignment = &placer->assignment;
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return NULL;
    /* A last resort comes last, and is not for naming. */
    uint32_t count = 0;
    for (; count < constraints->device_count && (constraints->devices[count].is_gpu || count == constraints->cpu);
         count++)
        fprintf(stream, "%s%s", count ? "," : "-dev ", name_of(placer, count));
    fprintf(stream, " -c %u", assignment->context_length);
    if (count > 1)
        fprintf(stream, " -ngl %u", tn__dealt_layers(assignment));
    for (uint32_t d = 0; d < count && count > 1 && tn__dealt_layers(assignment); d++)
        fprintf(stream, "%s%u", d ? "," : " -ts ", assignment->layers[d]);
    for (uint32_t i = 0; i < constraints->override_count; i++) {
        if (constraints->overrides[i].device == TN_NO_DEVICE)
            continue;
        fputs(" -ot ", stream);
        write_quoted(stream, constraints->overrides[i].text);
    }
    for (uint32_t d = 0; d < count; d++)
        write_moved_experts(stream, placer, d);
    fputs(constraints->flags & TN_CONTEXT_CACHE_ON_CPU ? " -nkvo" : "", stream);
    fputs(count > 1 && !(assignment->plan_flags & TN_PLAN_STREAM) ? " --no-op-offload" : "", stream);
    if (assignment->plan_flags & TN_PLAN_IN_PLACE)
        fprintf(stream, " --device-memory %s=%lluB", name_of(placer, constraints->cpu),
                (unsigned long long)placer->budgets[constraints->cpu].bytes);
    bool failed = ferror(stream);
    if (fclose(stream) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}
