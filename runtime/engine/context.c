/* From a model to a plan. */
#include "engine/context.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

enum { DEFAULT_STEP_TOKENS = 512, MOST_STEP_TOKENS = 65536, FEW_TOKENS = 16 };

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

static tn_status choose_lengths(tn_context *context, const tn_registry *registry, const tn_context_options *options,
                                tn_error *error) {
    uint32_t trained = context->architecture.trained_context;
    uint32_t length = options->context_length ? options->context_length : least(trained, TN__MAX_CONTEXT);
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
    context->info.context_length = length;
    context->info.step_tokens =
        least(least(options->step_tokens ? options->step_tokens : DEFAULT_STEP_TOKENS, MOST_STEP_TOKENS), length);
    return TN_OK;
}

static tn_status build_graphs(tn_context *context, tn__cache_shape cache, uint32_t step_outputs, tn_error *error) {
    const uint32_t sizes[TN__MAX_CLASSES] = {1, FEW_TOKENS, MOST_STEP_TOKENS};
    for (uint32_t tokens = 0; tokens < context->info.step_tokens; context->class_count++) {
        tokens = least(sizes[context->class_count], context->info.step_tokens);
        uint32_t bounds[TN__SYMBOL_COUNT] = {[TN__TOKENS] = tokens,
                                             [TN__OUTPUTS] = least(tokens, step_outputs ? step_outputs : 1),
                                             [TN__SEQUENCES] = 1,
                                             [TN__PAGES] = cache.page_count};
        TN_TRY(tn__build_graph(context->model, &context->architecture, cache, bounds, &context->weights,
                               &context->graphs[context->class_count], error));
    }
    return TN_OK;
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

static tn_status allocate_inputs(tn_context *context, uint32_t page_count, tn_error *error) {
    size_t tokens = context->info.step_tokens;
    if (!(context->positions = calloc(4 * tokens + page_count, sizeof(int32_t))))
        return TN_FAIL_MEMORY(error);
    context->outputs = context->positions + tokens;
    context->spans = (int32_t(*)[2])(context->outputs + tokens);
    context->pages = context->outputs + 3 * tokens;
    /* The one sequence has all the pages, in order, so a token's slot in the cache is its position. */
    for (uint32_t i = 0; i < page_count; i++)
        context->pages[i] = (int32_t)i;
    return TN_OK;
}

static tn_status plan(tn_context *context, const tn_registry *registry, const tn_context_options *options,
                      tn_error *error) {
    const tn_model *model = context->model;
    tn_device *devices[TN_MAX_DEVICES];
    tn__cache_shape cache;
    tn_plan_options planning = {.size = sizeof planning, .thread_count = options->thread_count, .devices = devices};
    TN_TRY(tn_registry_select(registry, options->devices, devices, &planning.device_count, error));
    TN_TRY(parse_cache_type(options->key_type, &cache.key_type, error));
    TN_TRY(parse_cache_type(options->value_type, &cache.value_type, error));
    TN_TRY(tn__read_architecture(model, &context->architecture, error));
    TN_TRY(choose_lengths(context, registry, options, error));
    cache.page_count = (context->info.context_length + TN__PAGE_LENGTH - 1) / TN__PAGE_LENGTH;
    TN_TRY(build_graphs(context, cache, options->step_outputs, error));

    planning.graphs = (const tn_graph *const *)context->graphs;
    planning.source = tn__weights_find;
    planning.user = &context->weights;
    planning.graph_count = context->class_count;
    tn_status status = tn_plan_create(&planning, &context->plan, error);
    if (status == TN_ERROR_UNSUPPORTED)
        tn_error_prefix(error, model->path);
    TN_TRY(status);

    const char *example = NULL;
    uint64_t unused = tn__weights_count_unused(&context->weights, model, &example);
    if (unused)
        tn_registry_log(registry, TN_LOG_WARNING,
                        "%s: %" PRIu64 " of its tensors, such as %s, have no place in a %s model "
                        "and are ignored; the results may be wrong",
                        model->path, unused, example, model->family);
    context->info.plan = context->plan;
    context->info.vocabulary_size = context->architecture.vocabulary_size;
    count_work(context->graphs[0], &context->info);
    return allocate_inputs(context, cache.page_count, error);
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
    made->progress = known.progress;
    made->progress_user = known.progress_user;
    made->info.size = sizeof made->info;
    tn_status status = plan(made, registry, &known, error);
    if (status == TN_OK)
        *context = made;
    else
        tn_context_destroy(made);
    return status;
}

tn_status tn_context_load(tn_context *context, tn_error *error) {
    if (!context->loaded)
        TN_TRY(tn_plan_load(context->plan, context->progress, context->progress_user, error));
    context->loaded = true;
    return TN_OK;
}

void tn_context_get_info(const tn_context *context, tn_context_info *info) {
    tn_copy_sized(info, &context->info);
}

void tn_context_destroy(tn_context *context) {
    if (!context)
        return;
    tn_plan_destroy(context->plan);
    for (size_t i = 0; i < TN__MAX_CLASSES; i++)
        tn_graph_destroy(context->graphs[i]);
    tn__weights_clear(&context->weights);
    free(context->positions);
    free(context);
}
