/* A dry run. The plan is gathered as JSON, which plan_views.c can show in other ways. */
#include "plan_views.h"

static const char *cause_name(tn_cause cause) {
    return cause == TN_CAUSE_HOME       ? "home"
           : cause == TN_CAUSE_CHEAPEST ? "cheapest"
           : cause == TN_CAUSE_STREAMED ? "streamed"
                                        : "fallback";
}

static json_t *device_name(const tn_plan *plan, uint32_t device) {
    tn_plan_usage usage = {.size = sizeof usage};
    return tn_plan_get_usage(plan, device, &usage, NULL) == TN_OK ? json_text(tn_device_name(usage.device)) : NULL;
}

static json_t *list_devices(const job *self) {
    json_t *devices = json_array();
    tn_plan_usage usage = {.size = sizeof usage};
    tn_context_share share = {.size = sizeof share};
    for (uint32_t d = 0; tn_plan_get_usage(self->info.plan, d, &usage, NULL) == TN_OK; d++) {
        tn_context_get_share(self->context, d, &share, NULL);
        uint64_t total = usage.weight_bytes + usage.state_bytes + usage.work_bytes;
        json_push(
            &devices,
            json_pack("{so so si si si sI sI sI sI sI sI sI sI sI}", "name",
                      json_text(tn_device_name(usage.device)), "plugin", json_text(tn_device_plugin(usage.device)),
                      "first_layer", share.first_layer, "layers", share.layer_count, "expert_layers",
                      share.expert_layer_count, "weight_bytes", (json_int_t)usage.weight_bytes, "cache_bytes",
                      (json_int_t)usage.state_bytes, "work_bytes", (json_int_t)usage.work_bytes, "total_bytes",
                      (json_int_t)total, "mapped_bytes", (json_int_t)usage.mapped_bytes, "streamed_bytes",
                      (json_int_t)usage.streamed_bytes, "free_bytes", (json_int_t)share.free_bytes, "margin_bytes",
                      (json_int_t)share.margin_bytes, "budget_bytes", (json_int_t)share.budget_bytes));
    }
    return devices;
}

/* An object with a list for each -ot item, of the weights that it placed and where each ended up. */
static json_t *list_overrides(const job *self) {
    json_t *overrides = json_object();
    tn_plan_resident resident = {.size = sizeof resident};
    for (uint32_t i = 0; overrides && tn_plan_get_resident(self->info.plan, i, &resident, NULL) == TN_OK; i++) {
        const char *item =
            resident.value->kind == TN_VALUE_WEIGHT ? tn_context_find_override(self->context, resident.name) : NULL;
        if (!item)
            continue;
        json_t *key = json_text(item);
        if (!json_object_get(overrides, json_string_value(key)))
            json_object_set_new(overrides, json_string_value(key), json_array());
        if (json_array_append_new(json_object_get(overrides, json_string_value(key)),
                                  json_pack("{ss so sI}", "weight", resident.name, "device",
                                            device_name(self->info.plan, resident.device), "bytes",
                                            (json_int_t)resident.bytes)) != 0) {
            json_decref(overrides);
            overrides = NULL;
        }
        json_decref(key);
    }
    return overrides;
}

/* A split is explained by its first node that had to be there, since the others merely follow. */
static json_t *describe_split(const tn_plan *plan, uint32_t graph, uint32_t *next) {
    tn_plan_node first = {.size = sizeof first}, node = first, decisive;
    uint32_t begin = *next, decisive_index = begin;
    tn_plan_get_node(plan, graph, begin, &first, NULL);
    decisive = first;
    for (; tn_plan_get_node(plan, graph, *next, &node, NULL) == TN_OK && node.part == first.part; ++*next) {
        if (decisive.cause == TN_CAUSE_CHEAPEST && node.cause != TN_CAUSE_CHEAPEST) {
            decisive = node;
            decisive_index = *next;
        }
    }
    return json_pack("{so si si ss ss ss so sI}", "device", device_name(plan, first.device), "first_node", begin,
                     "nodes", *next - begin, "op",
                     tn_op_name(tn_graph_node(tn_plan_graph(plan, graph), decisive_index)->op), "subject",
                     decisive.subject, "cause", cause_name(decisive.cause), "reason", json_text(decisive.reason),
                     "arriving_bytes", (json_int_t)first.arriving_bytes);
}

/* Nodes that fall back alike are counted in one entry. */
static json_t *list_fallbacks(const tn_plan *plan, uint32_t graph) {
    json_t *fallbacks = json_array(), *counts = json_array();
    tn_plan_node node = {.size = sizeof node};
    for (uint32_t n = 0; tn_plan_get_node(plan, graph, n, &node, NULL) == TN_OK; n++) {
        if (node.cause != TN_CAUSE_FALLBACK)
            continue;
        json_t *kind = json_pack("{so ss so}", "device", device_name(plan, node.device), "op",
                                 tn_op_name(tn_graph_node(tn_plan_graph(plan, graph), n)->op), "reason",
                                 json_text(node.reason));
        size_t i = 0;
        while (i < json_array_size(fallbacks) && !json_equal(json_array_get(fallbacks, i), kind))
            i++;
        if (i == json_array_size(fallbacks)) {
            json_push(&fallbacks, json_incref(kind));
            json_push(&counts, json_integer(0));
        }
        json_integer_set(json_array_get(counts, i), json_integer_value(json_array_get(counts, i)) + 1);
        json_decref(kind);
    }
    for (size_t i = 0; i < json_array_size(fallbacks); i++)
        json_object_set(json_array_get(fallbacks, i), "nodes", json_array_get(counts, i));
    json_decref(counts);
    return fallbacks;
}

static json_t *list_steps(const tn_plan *plan, uint32_t count) {
    json_t *steps = json_array();
    for (uint32_t g = 0; g < count; g++) {
        const tn_graph *graph = tn_plan_graph(plan, g);
        json_t *splits = json_array();
        for (uint32_t next = 0; next < graph->node_count;)
            json_push(&splits, describe_split(plan, g, &next));
        json_push(&steps, json_pack("{si so so}", "most_tokens", graph->bounds[0], "splits", splits, "fallbacks",
                                    list_fallbacks(plan, g)));
    }
    return steps;
}

tn_status plan_command(job *self, tn_error *error) {
    const options *given = &self->options;
    if (given->json + given->dot + given->flags > 1)
        return TN_FAIL(error, WRONG_CALL, "choose one of --json, --dot and --flags");
    TN_TRY(open_subject(self, error));
    TN_TRY(open_context(self, usual_context(self), error));
    const tn_context_info *info = &self->info;
    char sequences[24] = "";
    if (info->sequence_count > 1)
        snprintf(sequences, sizeof sequences, " -np %u", info->sequence_count);
    json_t *placement = json_text(info->flags);
    json_t *flags = placement ? json_sprintf("%s -ub %u -ctk %s -ctv %s%s%s", json_string_value(placement),
                                             info->step_tokens, given->key_type, given->value_type, sequences,
                                             given->deterministic ? " --deterministic" : "")
                              : NULL;
    json_decref(placement);
    json_t *plan = json_pack("{si si sI so so so so}", "context_length", info->context_length, "layers",
                             info->layer_count + 1, "staging_bytes", (json_int_t)tn_plan_staging_bytes(info->plan),
                             "flags", flags, "devices", list_devices(self), "overrides", list_overrides(self),
                             "steps", list_steps(info->plan, info->step_graph_count));
    if (!plan || given->json)
        return print_json(plan, error);
    if (given->dot)
        print_plan_dot(plan);
    else if (given->flags)
        puts(json_string_value(flags));
    else
        print_plan_table(plan, given->verbose);
    json_decref(plan);
    return TN_OK;
}
