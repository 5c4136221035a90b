/* From a model to a plan, and questions about it. */
#include "engine/context.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "models/adapter.h"

enum { DEFAULT_STEP_TOKENS = 512, MOST_STEP_TOKENS = 65536, MOST_SEQUENCES = 4096, MOST_BEST = 256 };
enum { LEAST_DEFAULT_CONTEXT = 256, DEFAULT_SHARE = 4096 };

/* A step lists a shared page once for each of its sequences, but no more pages than this unless one has them. */
#define MOST_LISTED_PAGES (1u << 18)

static tn_status parse_cache_type(const char *name, tn_type *type, tn_error *error) {
    static const tn_type types[] = {TN_TYPE_F16,  TN_TYPE_BF16, TN_TYPE_F32,  TN_TYPE_Q8_0,  TN_TYPE_Q4_0,
                                    TN_TYPE_Q4_1, TN_TYPE_Q5_0, TN_TYPE_Q5_1, TN_TYPE_IQ4_NL};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        *type = types[i];
        if (!name || strcasecmp(name, tn_type_describe(*type).name) == 0)
            return TN_OK;
    }
    return TN_FAIL(
        error, TN_ERROR_UNSUPPORTED,
        "the cache type \"%s\" is not supported; use q8_0, q4_0, q4_1, q5_0, q5_1, iq4_nl, f16, bf16 or f32", name);
}

static tn_status choose_length(tn_context *context, uint32_t asked, tn_error *error) {
    const tn_registry *registry = context->placer.registry;
    uint32_t trained = tn__least(context->architecture.trained_context, TN__MAX_CONTEXT);
    uint32_t length =
        asked ? asked : tn__most(trained, tn__least(trained, DEFAULT_SHARE) * context->sequence_count);
    if (length > TN__MAX_CONTEXT)
        return TN_FAIL(error, TN_ERROR_INVALID, "a context of %u tokens is past the limit of %u", length,
                       TN__MAX_CONTEXT);
    bool too_long = length > (uint64_t)trained * context->sequence_count;
    if (too_long && context->architecture.learned_positions) {
        tn_registry_log(registry, TN_LOG_WARNING,
                        "the model has positions for only %u tokens, so the context is that long", trained);
        length = trained * context->sequence_count;
    } else if (too_long) {
        tn_registry_log(registry, TN_LOG_WARNING,
                        "the context of %u tokens is longer than the %u that the model was trained for", length,
                        trained);
    }
    tn__choose_rope(&context->architecture, length);
    context->placer.subject.most_context = length;
    context->placer.subject.least_context = asked ? length : tn__least(length, LEAST_DEFAULT_CONTEXT);
    return TN_OK;
}

static tn_status build_step(tn_context *context, uint32_t tokens, uint32_t length, tn_graph **graph,
                            tn_error *error) {
    uint32_t sequences = tn__least(tokens, context->sequence_count),
             outputs = tn__least(tokens, context->step_outputs);
    uint32_t one = tn__pages_for(length) * (tn__has_layer(&context->architecture, TN__WINDOWED) ? 2 : 1);
    uint32_t bounds[TN__SYMBOL_COUNT] = {
        [TN__TOKENS] = tokens,       [TN__OUTPUTS] = outputs,
        [TN__SEQUENCES] = sequences, [TN__PAGES] = one * tn__most(1, tn__least(sequences, MOST_LISTED_PAGES / one)),
        [TN__RANKED] = outputs,      [TN__EMBEDDED] = context->shape.takes_embeddings ? tokens : 1};
    return tn__build_graph(context->model, &context->architecture, &context->shape, bounds, &context->weights,
                           &context->states, graph, error);
}

static tn__row_mover mover_of(const tn_context *context) {
    return (tn__row_mover){.states = (const tn__state *)context->states.data,
                           .state_count = (uint32_t)(context->states.length / sizeof(tn__state)),
                           .plan = context->placer.plan,
                           .first_graph = context->step_graph_count};
}

/* Each size of step has a graph of its own, which a plugin may compile and the scheduler may place its own way. */
static tn_status build_graphs(void *user, const tn__assignment *assignment, tn_graph *graphs[TN__MAX_GRAPHS],
                              uint32_t *count, tn_error *error) {
    static const uint32_t sizes[TN__MAX_GRAPHS - TN__CHORE_COUNT] = {1, 16, 32, 64, 128, MOST_STEP_TOKENS};
    tn_context *context = user;
    uint32_t length = assignment->context_length, most = tn__least(assignment->step_tokens, length);
    tn__size_pools(&context->architecture, length, context->sequence_count, most, context->shape.capacities);
    for (uint32_t tokens = 0; tokens < most; ++*count) {
        tokens = tn__least(sizes[*count], most);
        TN_TRY(build_step(context, tokens, length, &graphs[*count], error));
    }
    context->step_graph_count = *count;
    tn__row_mover mover = mover_of(context);
    for (tn__chore chore = 0; chore < TN__CHORE_COUNT && !context->architecture.bidirectional; chore++, ++*count)
        TN_TRY(tn__build_chore(mover.states, mover.state_count, chore, &graphs[*count], error));
    return TN_OK;
}

static const tn_source *find_source(void *user, const char *name) {
    const tn_context *context = user;
    const tn_source *source = tn__weights_find(&context->weights, name);
    for (uint32_t i = 0; !source && i < context->shape.adapter_count; i++)
        source = tn__adapter_find(&context->shape.adapters[i], name);
    return source;
}

tn_status tn__context_fit(tn_context *context, tn_error *error) {
    tn__placer *placer = &context->placer;
    context->loaded = false;
    free(context->flags);
    context->flags = NULL;
    tn_status status = tn__fit(placer, error);
    if (status == TN_OK && !(context->flags = tn__assignment_flags(placer)))
        status = TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        status =
            tn__memory_start(&context->memory, &context->architecture, mover_of(context), context->shape.capacities,
                             placer->assignment.context_length, context->sequence_count, error);
    if (status == TN_OK)
        status = tn__steps_start(context, error);
    if (status != TN_OK) {
        if (status == TN_ERROR_UNSUPPORTED && !placer->plan && placer->graph_count)
            tn_error_prefix(error, context->model->path);
        tn__placer_forget(placer);
        return status;
    }
    /* Whoever was told this length may have sized things by it, so a later fit can only shorten it. */
    placer->subject.most_context = placer->assignment.context_length;
    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(context, &info);
    context->products_per_token = info.products_per_token;
    return TN_OK;
}

static tn_status open_adapters(tn__step_shape *shape, const tn_context_options *options, tn_error *error) {
    if (options->adapter_count > TN__MAX_ADAPTERS)
        return TN_FAIL(error, TN_ERROR_INVALID, "--lora: %u adapters are past the limit of %d",
                       options->adapter_count, TN__MAX_ADAPTERS);
    if (options->adapter_count && !(shape->adapters = calloc(options->adapter_count, sizeof *shape->adapters)))
        return TN_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < options->adapter_count; i++)
        TN_TRY(tn__adapter_open(&shape->adapters[shape->adapter_count++], options->adapters[i],
                                options->adapter_scales ? options->adapter_scales[i] : 1, i, error));
    return TN_OK;
}

tn_status tn__context_identify(const tn_context *context, uint8_t digest[TN__DIGEST_BYTES], tn_error *error) {
    struct {
        uint8_t before[TN__DIGEST_BYTES], adapter[TN__DIGEST_BYTES];
        float scale;
    } link;
    TN_TRY(tn__identify_model(context->model, digest, error));
    for (uint32_t i = 0; i < context->shape.adapter_count; i++) {
        memcpy(link.before, digest, sizeof link.before);
        link.scale = context->shape.adapters[i].scale;
        TN_TRY(tn__identify_model(context->shape.adapters[i].stored, link.adapter, error));
        TN_TRY(tn__digest(&link, sizeof link, digest, error));
    }
    return TN_OK;
}

static tn_status read_options(tn_context *context, const tn_context_options *options, tn_error *error) {
    tn__architecture *architecture = &context->architecture;
    tn__step_shape *shape = &context->shape;
    if (options->sequence_count > MOST_SEQUENCES)
        return TN_FAIL(error, TN_ERROR_INVALID, "-np: %u sequences are past the limit of %d",
                       options->sequence_count, MOST_SEQUENCES);
    if (options->best_count > MOST_BEST)
        return TN_FAIL(error, TN_ERROR_INVALID, "a best_count of %u is past the limit of %d", options->best_count,
                       MOST_BEST);
    if (!options->watched != !options->watch)
        return TN_FAIL(error, TN_ERROR_INVALID, "watching takes both names and a function");
    if (options->watched && !(shape->watched = context->watched = strdup(options->watched)))
        return TN_FAIL_MEMORY(error);
    TN_TRY(parse_cache_type(options->key_type, &shape->key_type, error));
    TN_TRY(parse_cache_type(options->value_type, &shape->value_type, error));
    TN_TRY(tn__read_architecture(context->model, architecture, error));
    TN_TRY(open_adapters(shape, options, error));
    architecture->gives_embeddings |= (options->flags & TN_CONTEXT_GIVES_EMBEDDINGS) != 0;
    shape->takes_embeddings = options->flags & TN_CONTEXT_TAKES_EMBEDDINGS;
    shape->best_count =
        architecture->gives_embeddings ? 0 : tn__least(options->best_count, architecture->vocabulary_size);
    context->sequence_count = tn__most(options->sequence_count, 1);
    context->step_outputs = architecture->gives_embeddings ? MOST_STEP_TOKENS : context->sequence_count;
    if (options->step_outputs && !architecture->bidirectional)
        context->step_outputs = options->step_outputs;
    return tn__sorted_batch_start(&context->batch, context->sequence_count, error);
}

static tn_status prepare(tn_context *context, const tn_registry *registry, const tn_context_options *options,
                         tn_error *error) {
    const tn_model *model = context->model;
    TN_TRY(tn__placer_start(&context->placer, registry, options, error));
    TN_TRY(read_options(context, options, error));
    context->placer.subject =
        (tn__subject){.layer_count = context->architecture.layer_count,
                      .thread_count = options->thread_count,
                      .step_tokens = tn__least(options->step_tokens ? options->step_tokens : DEFAULT_STEP_TOKENS,
                                               MOST_STEP_TOKENS),
                      .user = context,
                      .build = build_graphs,
                      .source = find_source,
                      .trace = options->trace,
                      .trace_user = options->trace_user};
    TN_TRY(choose_length(context, options->context_length, error));
    TN_TRY(tn__context_fit(context, error));
    for (uint32_t i = 0; i < context->shape.adapter_count; i++)
        TN_TRY(tn__adapter_check_used(&context->shape.adapters[i], model, error));

    if (tn__has_towers(model))
        tn_registry_log(registry, TN_LOG_INFO,
                        "%s: only its text model runs; its parts for images or sound are skipped", model->path);
    const char *example = NULL;
    uint64_t unused = tn__weights_count_unused(&context->weights, model, &example);
    if (unused)
        tn_registry_log(registry, TN_LOG_WARNING,
                        "%s: %" PRIu64 " of its tensors, such as %s, have no place in a %s model "
                        "and are ignored; the results may be wrong",
                        model->path, unused, example, model->family);
    return TN_OK;
}

tn_status tn_context_create(const tn_registry *registry, const tn_model *model, const tn_context_options *options,
                            tn_context **context, tn_error *error) {
    tn_context_options known = {.size = sizeof known};
    *context = NULL;
    TN_TRY(tn__accept_sized(&known, options, "tn_context_options", error));
    TN_TRY(tn__accept_flags(known.flags, 2 * TN_CONTEXT_GIVES_EMBEDDINGS - 1, __func__, error));
    tn_context *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->model = model;
    made->watch = known.watch;
    made->watch_user = known.watch_user;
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
    for (uint32_t i = 0; i < context->shape.adapter_count; i++)
        tn__adapter_close(&context->shape.adapters[i]);
    free(context->shape.adapters);
    free(context->flags);
    free(context->watched);
    free(context->states.data);
    tn__memory_release(&context->memory);
    tn__sorted_batch_release(&context->batch);
    tn__steps_release(&context->steps);
    free(context);
}

static void count_work(const tn_graph *graph, tn_context_info *info) {
    for (uint32_t n = 0; n < graph->node_count; n++) {
        const tn_node *node = tn_graph_node(graph, n);
        const tn_value *result = tn_graph_value(graph, tn_node_result(graph, node, 0));
        if (node->op == TN_OP_SCATTER_ROWS)
            info->cache_bytes_per_token += tn_type_bytes(result->type, tn_value_width(result));
        if (node->op != TN_OP_MATMUL && node->op != TN_OP_ROUTED_MATMUL)
            continue;
        const tn_value *weight = tn_graph_value(graph, tn_node_input(graph, node, 1));
        uint64_t products = result->dims[1] * weight->dims[weight->rank - 1];
        *(result->symbol == TN__OUTPUTS + 1 ? &info->products_per_output : &info->products_per_token) += products;
        info->bytes_per_step += tn_type_bytes(weight->type, products);
    }
}

void tn_context_get_info(const tn_context *context, tn_context_info *info) {
    const tn__placer *placer = &context->placer;
    const tn__architecture *shape = &context->architecture;
    tn_context_info full = {.size = sizeof full,
                            .vocabulary_size = shape->vocabulary_size,
                            .width = shape->width,
                            .gives_embeddings = shape->gives_embeddings,
                            .output_width = shape->gives_embeddings ? shape->width : shape->vocabulary_size,
                            .best_count = context->shape.best_count,
                            .layer_count = shape->layer_count,
                            .context_length = placer->subject.most_context,
                            .trained_length = shape->trained_context,
                            .longest_sequence = tn__position_limit(&context->memory),
                            .sequence_count = context->sequence_count,
                            .step_tokens = tn__least(placer->subject.step_tokens, placer->subject.most_context),
                            .used_tokens = context->memory.pools[TN__FULL].held * TN__PAGE_LENGTH,
                            .can_shift = !shape->learned_positions,
                            .computed_tokens = context->computed_tokens,
                            .flags = context->flags ? context->flags : "",
                            .plan = placer->plan,
                            .step_graph_count = context->step_graph_count};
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
