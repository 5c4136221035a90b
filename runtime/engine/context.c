/* From a model to a plan, and questions about it. */
#include "engine/context.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

enum { DEFAULT_STEP_TOKENS = 512, MOST_STEP_TOKENS = 65536, LEAST_DEFAULT_CONTEXT = 256 };

static uint32_t least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static tn_status parse_cache_type(const char *name, tn_type *type, tn_error *error) {
    static const tn_type types[] = {TN_TYPE_F16, TN_TYPE_BF16, TN_TYPE_F32};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        *type = types[i];
        if (!name || strcasecmp(name, tn_type_describe(*type).name) == 0)
            return TN_OK;
    }
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "the cache type \"%s\" is not supported; use f16, bf16 or f32",
                   name);
}

static tn_status choose_length(tn_context *context, uint32_t asked, tn_error *error) {
    const tn_registry *registry = context->placer.registry;
    uint32_t trained = context->architecture.trained_context,
             length = asked ? asked : least(trained, TN__MAX_CONTEXT);
    if (length > TN__MAX_CONTEXT)
        return TN_FAIL(error, TN_ERROR_INVALID, "a context of %u tokens is past the limit of %u", length,
                       TN__MAX_CONTEXT);
    if (length > trained && context->architecture.learned_positions) {
        tn_registry_log(registry, TN_LOG_WARNING,
                        "the model has positions for only %u tokens, so the context is that long", trained);
        length = trained;
    } else if (length > trained) {
        tn_registry_log(registry, TN_LOG_WARNING,
                        "the context of %u tokens is longer than the %u that the model was trained for", length,
                        trained);
    }
    context->placer.subject.most_context = length;
    context->placer.subject.least_context = asked ? length : least(length, LEAST_DEFAULT_CONTEXT);
    return TN_OK;
}

/* Each size of step has a graph of its own, which a plugin may compile and the scheduler may place its own way. */
static tn_status build_graphs(void *user, const tn__assignment *assignment, tn_graph *graphs[TN__MAX_GRAPHS],
                              uint32_t *count, tn_error *error) {
    static const uint32_t sizes[TN__MAX_GRAPHS] = {1, 16, 64, MOST_STEP_TOKENS};
    tn_context *context = user;
    uint32_t length = assignment->context_length, most = least(assignment->step_tokens, length);
    context->cache.page_count = (length + TN__PAGE_LENGTH - 1) / TN__PAGE_LENGTH;
    for (uint32_t tokens = 0; tokens < most; ++*count) {
        tokens = least(sizes[*count], most);
        uint32_t bounds[TN__SYMBOL_COUNT] = {[TN__TOKENS] = tokens,
                                             [TN__OUTPUTS] = least(tokens, context->step_outputs),
                                             [TN__SEQUENCES] = 1,
                                             [TN__PAGES] = context->cache.page_count};
        TN_TRY(tn__build_graph(context->model, &context->architecture, context->cache, bounds, &context->weights,
                               &graphs[*count], error));
    }
    return TN_OK;
}

static const tn_source *find_source(void *user, const char *name) {
    return tn__weights_find(&((tn_context *)user)->weights, name);
}

tn_status tn__context_fit(tn_context *context, tn_error *error) {
    tn__placer *placer = &context->placer;
    context->loaded = false;
    free(context->flags);
    context->flags = NULL;
    tn_status status = tn__fit(placer, error);
    if (status == TN_OK && !(context->flags = tn__assignment_flags(placer)))
        status = TN_FAIL_MEMORY(error);
    if (status != TN_OK) {
        if (status == TN_ERROR_UNSUPPORTED && !placer->plan && placer->graph_count)
            tn_error_prefix(error, context->model->path);
        tn__placer_forget(placer);
        return status;
    }
    /* Whoever was told this length may have sized things by it, so a later fit can only shorten it. */
    placer->subject.most_context = placer->assignment.context_length;
    return TN_OK;
}

static tn_status prepare(tn_context *context, const tn_registry *registry, const tn_context_options *options,
                         tn_error *error) {
    const tn_model *model = context->model;
    TN_TRY(tn__placer_start(&context->placer, registry, options, error));
    TN_TRY(parse_cache_type(options->key_type, &context->cache.key_type, error));
    TN_TRY(parse_cache_type(options->value_type, &context->cache.value_type, error));
    TN_TRY(tn__read_architecture(model, &context->architecture, error));
    context->placer.subject = (tn__subject){
        .layer_count = context->architecture.layer_count,
        .thread_count = options->thread_count,
        .step_tokens = least(options->step_tokens ? options->step_tokens : DEFAULT_STEP_TOKENS, MOST_STEP_TOKENS),
        .user = context,
        .build = build_graphs,
        .source = find_source,
        .trace = options->trace,
        .trace_user = options->trace_user};
    TN_TRY(choose_length(context, options->context_length, error));
    TN_TRY(tn__context_fit(context, error));

    const char *example = NULL;
    uint64_t unused = tn__weights_count_unused(&context->weights, model, &example);
    if (unused)
        tn_registry_log(registry, TN_LOG_WARNING,
                        "%s: %" PRIu64 " of its tensors, such as %s, have no place in a %s model "
                        "and are ignored; the results may be wrong",
                        model->path, unused, example, model->family);
    size_t length = context->placer.assignment.context_length;
    context->tokens = calloc(length, sizeof *context->tokens);
    context->counting = calloc(length, sizeof *context->counting);
    context->spans = calloc(length, sizeof *context->spans);
    context->window_spans = calloc(length, sizeof *context->window_spans);
    return context->tokens && context->counting && context->spans && context->window_spans ? TN_OK
                                                                                           : TN_FAIL_MEMORY(error);
}

tn_status tn_context_create(const tn_registry *registry, const tn_model *model, const tn_context_options *options,
                            tn_context **context, tn_error *error) {
    tn_context_options known = {.size = sizeof known};
    tn_copy_sized(&known, options);
    *context = NULL;
    tn_context *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->model = model;
    made->step_outputs = known.step_outputs ? known.step_outputs : 1;
    made->progress = known.progress;
    made->progress_user = known.progress_user;
    tn_status status = prepare(made, registry, &known, error);
    if (status == TN_OK)
        *context = made;
    else
        tn_context_destroy(made);
    return status;
}

void tn_context_destroy(tn_context *context) {
    if (!context)
        return;
    tn__placer_release(&context->placer);
    tn__weights_clear(&context->weights);
    free(context->flags);
    free(context->tokens);
    free(context->counting);
    free(context->spans);
    free(context->window_spans);
    free(context);
}

static void count_work(const tn_graph *graph, tn_context_info *info) {
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        const tn_value *result = tn_graph_value(graph, tn_node_result(graph, node, 0));
        if (node->op == TN_OP_SCATTER_ROWS)
            info->cache_bytes_per_token += tn_type_bytes(result->type, tn_value_width(result));
        if (node->op != TN_OP_MATMUL)
            continue;
        const tn_value *weight = tn_graph_value(graph, tn_node_input(graph, node, 1));
        *(result->symbol == TN__OUTPUTS + 1 ? &info->products_per_output : &info->products_per_token) +=
            weight->dims[0] * weight->dims[1];
        info->bytes_per_step += tn_value_bytes(weight, NULL);
    }
}

void tn_context_get_info(const tn_context *context, tn_context_info *info) {
    const tn__placer *placer = &context->placer;
    tn_context_info full = {.size = sizeof full,
                            .vocabulary_size = context->architecture.vocabulary_size,
                            .layer_count = context->architecture.layer_count,
                            .context_length = placer->subject.most_context,
                            .longest_context = context->architecture.learned_positions
                                                   ? context->architecture.trained_context
                                                   : TN__MAX_CONTEXT,
                            .step_tokens = least(placer->subject.step_tokens, placer->subject.most_context),
                            .token_count = context->token_count,
                            .plan = placer->plan,
                            .flags = context->flags ? context->flags : ""};
    if (placer->graph_count)
        count_work(placer->graphs[0], &full);
    tn_copy_sized(info, &full);
}

tn_status tn_context_get_share(const tn_context *context, uint32_t device, tn_context_share *share,
                               tn_error *error) {
    const tn__placer *placer = &context->placer;
    if (!placer->plan || device >= placer->constraints.device_count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "the context has no device %u", device);
    const tn__budget *budget = &placer->budgets[device];
    tn_context_share full = {.size = sizeof full,
                             .free_bytes = budget->free,
                             .margin_bytes = budget->margin,
                             .budget_bytes = budget->bytes};
    for (uint32_t layer = 0; layer <= placer->assignment.layer_count; layer++) {
        if (tn__layer_device(&placer->constraints, &placer->assignment, layer) == device && full.layer_count++ == 0)
            full.first_layer = layer;
        full.expert_layer_count += placer->has_experts && layer < placer->assignment.layer_count &&
                                   tn__expert_device(&placer->constraints, &placer->assignment, layer) == device;
    }
    tn_copy_sized(share, &full);
    return TN_OK;
}

const char *tn_context_find_override(const tn_context *context, const char *weight) {
    const tn__override *override = tn__find_override(&context->placer.constraints, weight);
    return override ? override->text : NULL;
}
