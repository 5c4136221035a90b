#include <math.h>

#include "models/adapter.h"

static tn_value_id gather(tn__network *network, tn_value_id table, uint32_t input) {
    return tn_builder_add(network->builder, TN_OP_GATHER_ROWS, TN__IDS(table, network->step.inputs[input]),
                          TN_NO_VALUE, NULL, 0);
}

static tn_value_id named(tn__network *network, tn_value_id x, const char *what) {
    char name[48];
    snprintf(name, sizeof name, "blk.%u.%s", network->layer, what);
    tn_builder_name(network->builder, x, name);
    return x;
}

/* An embedded token has no id and any other no embedding, so one of the two rows is zero. */
tn_value_id tn__input_rows(tn__network *network, tn_value_id table, double scale) {
    tn_value_id x =
        tn__adapt_embeddings(network, network->step.inputs[TN__IN_TOKENS], gather(network, table, TN__IN_TOKENS));
    tn_attribute factor = TN__REAL(SCALE, scale);
    if (scale != 0)
        x = tn_builder_add(network->builder, TN_OP_SCALE, &x, 1, TN_NO_VALUE, &factor, 1);
    if (network->step.shape->takes_embeddings)
        x = tn__sum(network, x, gather(network, network->step.inputs[TN__IN_EMBEDDINGS], TN__IN_EMBEDDING_IDS));
    tn_builder_name(network->builder, x, "embeddings");
    return x;
}

tn_value_id tn__positions(const tn__network *network) {
    return network->step.inputs[TN__IN_POSITIONS];
}

tn_value_id tn__declare_state(tn_builder *builder, const tn__state *state) {
    return tn_builder_declare(builder, TN_VALUE_STATE, state->name, state->value.type, 0, state->value.dims,
                              state->value.rank);
}

static tn_value_id add_state(tn__network *network, const char *what, tn__state state) {
    snprintf(state.name, sizeof state.name, "blk.%u.cache_%s", network->layer, what);
    state.value.dims[0] = network->step.shape->capacities[state.kind];
    tn__buffer_append(network->step.states, &state, sizeof state);
    return tn__declare_state(network->builder, &state);
}

static tn_value_id recurrent_state(tn__network *network, const char *what, uint64_t rows, uint64_t width) {
    tn_value value = {.type = TN_TYPE_F32, .rank = 3, .dims = {0, rows, width}};
    return add_state(network, what, (tn__state){.kind = TN__RECURRENT, .value = value});
}

tn_value_id tn__convolve(tn__network *network, const char *what, tn_value_id x, uint64_t width, uint64_t taps,
                         tn_value_id weight, tn_value_id bias) {
    tn_value_id state = recurrent_state(network, what, taps - 1, width);
    return tn_builder_add(network->builder, TN_OP_CAUSAL_CONV,
                          TN__IDS(x, weight, network->step.inputs[TN__IN_SLOTS], bias), state, NULL, 0);
}

tn_value_id tn__scan(tn__network *network, const tn_value_id inputs[6], uint64_t width, uint64_t state_size) {
    tn_value_id all[7] = {[6] = network->step.inputs[TN__IN_SLOTS]};
    memcpy(all, inputs, 6 * sizeof *all);
    tn_value_id state = recurrent_state(network, "scan", width, state_size);
    return named(network, tn_builder_add(network->builder, TN_OP_SELECTIVE_SCAN, all, 7, state, NULL, 0), "scan");
}

tn_value_id tn__delta_scan(tn__network *network, const tn_value_id inputs[6]) {
    const tn__recurrence *shape = &network->architecture->recurrence;
    tn_value_id all[7] = {[6] = network->step.inputs[TN__IN_SLOTS]};
    memcpy(all, inputs, 6 * sizeof *all);
    tn_value_id state = recurrent_state(network, "scan", (uint64_t)shape->step_count * shape->state_size,
                                        shape->width / shape->step_count);
    tn_attribute attributes[] = {TN__REAL(EPSILON, shape->inner_epsilon), TN__INTEGER(GROUPING, shape->grouping)};
    return named(network, tn_builder_add(network->builder, TN_OP_DELTA_SCAN, all, 7, state, attributes, 2), "scan");
}

static const char *const frequency_names[] = {"rope.frequencies", "window_rope.frequencies"};

static tn_value_id turn(tn_builder *builder, const tn__state *keys, tn_value_id x, tn_value_id positions,
                        double scale, tn_value_id frequencies[2]) {
    if (frequencies[keys->kind] == TN_NO_VALUE)
        frequencies[keys->kind] = tn_builder_declare(builder, TN_VALUE_WEIGHT, frequency_names[keys->kind],
                                                     TN_TYPE_F32, 0, &(uint64_t){keys->rope->pair_count}, 1);
    tn_attribute attributes[] = {TN__INTEGER(HEAD_SIZE, (int64_t)keys->value.dims[3] - keys->latent_size),
                                 TN__INTEGER(PAIRING, keys->rope->pairing),
                                 TN__REAL(SCALE, scale == 1 ? 0 : scale)};
    return tn_builder_add(builder, TN_OP_ROPE, TN__IDS(x, positions, frequencies[keys->kind]), TN_NO_VALUE,
                          attributes, 3);
}

tn_value_id tn__turn_keys(tn_builder *builder, const tn__state *state, tn_value_id keys, tn_value_id distances,
                          tn_value_id frequencies[2]) {
    if (!state->latent_size)
        return turn(builder, state, keys, distances, 1, frequencies);
    tn_value_id latent = tn__slice(builder, keys, 0, 0, state->latent_size);
    keys = tn__slice(builder, keys, 0, state->latent_size, state->value.dims[3] - state->latent_size);
    return tn__join(builder, latent, 0, turn(builder, state, keys, distances, 1, frequencies));
}

static tn_value_id rotate(tn__network *network, const tn__state *keys, tn_value_id x) {
    tn__settings *settings = &network->settings;
    if (!keys->rope || settings->status != TN_OK)
        return x;
    tn__weight weight = {.form = TN__IN_MEMORY, .source.mapping = keys->rope->frequencies};
    snprintf(weight.name, sizeof weight.name, "%s", frequency_names[keys->kind]);
    settings->status = tn__weights_add(network->weights, settings->model, &weight, settings->error);
    return turn(network->builder, keys, x, tn__positions(network), keys->rope->scale, network->step.frequencies);
}

tn__heads tn__heads_of(const tn__network *network) {
    const tn__architecture *shape = network->architecture;
    tn__heads heads = {shape->cache_head_count, shape->key_size, shape->value_size,
                       shape->layer_kinds[network->layer] == TN__WINDOWED,
                       network->layer + shape->borrowing_layers >= shape->layer_count};
    if (heads.windowed && shape->window_head_size) {
        heads.cache_count = shape->window_cache_head_count;
        heads.key_size = heads.value_size = shape->window_head_size;
    }
    return heads;
}

static tn__state describe_cache(const tn__heads *heads, tn_type type, uint64_t head_size) {
    return (tn__state){
        .kind = heads->windowed ? TN__WINDOWED : TN__FULL,
        .value = {.type = type, .rank = 4, .dims = {0, TN__PAGE_LENGTH, heads->cache_count, head_size}}};
}

static tn_value_id store(tn__network *network, const char *what, tn__state state, tn_value_id x) {
    tn_type_info type = tn_type_describe(state.value.type);
    if (state.value.dims[3] % type.block_length)
        tn__refuse(&network->settings, TN_ERROR_UNSUPPORTED,
                   "-ct%s %s stores blocks of %u numbers, which do not fill its heads of %u; use f16", what,
                   type.name, type.block_length, (unsigned)state.value.dims[3]);
    tn_value_id cache = add_state(network, what, state);
    return tn_builder_add(network->builder, TN_OP_SCATTER_ROWS,
                          TN__IDS(x, network->step.inputs[TN__IN_ROWS + state.kind]), cache, NULL, 0);
}

static tn_value_id attend(tn__network *network, tn_value_id queries, bool windowed) {
    const tn__architecture *shape = network->architecture;
    const tn_value_id *in = network->step.inputs, *caches = network->step.caches[windowed];
    double scale = shape->attention_scale;
    if (shape->scale_by_layer)
        scale = (scale > 0 ? scale : 1 / sqrt(shape->key_size)) / (network->layer + 1);
    tn_attribute attributes[] = {TN__REAL(SCALE, scale), TN__REAL(CAP, shape->attention_cap),
                                 TN__INTEGER(HEAD_SIZE, shape->latent.rank)};
    tn_value_id sinks =
        shape->sinks ? tn__vector(network, "blk.#.attn_sinks", "weight", tn__all_rows(shape->head_count), true)
                     : TN_NO_VALUE;
    tn_value_id mixed = tn_builder_add(network->builder, TN_OP_ATTENTION,
                                       TN__IDS(queries, caches[0], caches[1], in[TN__IN_SEQUENCES + windowed],
                                               in[TN__IN_PAGES], in[TN__IN_SPANS + windowed], sinks),
                                       TN_NO_VALUE, attributes, 3);
    return named(network, mixed, "attention");
}

tn_value_id tn__self_attention(tn__network *network, tn_value_id queries, tn_value_id keys, tn_value_id values) {
    const tn__architecture *shape = network->architecture;
    tn__heads heads = tn__heads_of(network);
    const tn__rope *rope = heads.windowed ? &shape->window_rope : &shape->rope;
    tn_value_id *caches = network->step.caches[heads.windowed];
    tn__state key_state = describe_cache(&heads, network->step.shape->key_type, heads.key_size);
    key_state.rope = rope->pair_count && !shape->unturned[network->layer] ? rope : NULL;
    if (shape->query_growth > 0)
        queries = tn__scaled_rows(network, queries, network->step.inputs[TN__IN_QUERY_SCALES]);
    queries = rotate(network, &key_state, queries);
    if (!heads.borrowed) {
        caches[0] = store(network, "k", key_state, rotate(network, &key_state, keys));
        caches[1] =
            store(network, "v", describe_cache(&heads, network->step.shape->value_type, heads.value_size), values);
    }
    return attend(network, queries, heads.windowed);
}

tn_value_id tn__latent_attention(tn__network *network, const tn_value_id queries[2], const tn_value_id keys[2]) {
    const tn__architecture *shape = network->architecture;
    uint32_t rank = shape->latent.rank;
    tn_value_id *caches = network->step.caches[TN__FULL];
    tn__state state = describe_cache(&(tn__heads){.cache_count = 1}, network->step.shape->key_type,
                                     rank + 2 * shape->rope.pair_count);
    state.rope = &shape->rope;
    state.latent_size = rank;
    tn_value_id whole = tn__join(network->builder, queries[0], rank, rotate(network, &state, queries[1]));
    caches[0] = caches[1] =
        store(network, "k", state, tn__join(network->builder, keys[0], 0, rotate(network, &state, keys[1])));
    return attend(network, whole, false);
}

tn_value_id tn__keep_outputs(tn__network *network, tn_value_id x) {
    return network->layer + 1 == network->architecture->layer_count ? gather(network, x, TN__IN_OUTPUTS) : x;
}

static void declare_inputs(tn__network *network) {
    const struct {
        const char *name;
        uint32_t symbol;
        uint64_t columns;
    } inputs[] = {
        [TN__IN_TOKENS] = {"tokens", TN__TOKENS, 0},
        [TN__IN_POSITIONS] = {"positions", TN__TOKENS, 0},
        [TN__IN_ROWS] = {"rows", TN__TOKENS, 0},
        [TN__IN_WINDOW_ROWS] = {"window rows", TN__TOKENS, 0},
        [TN__IN_SPANS] = {"spans", TN__TOKENS, 2},
        [TN__IN_WINDOW_SPANS] = {"window spans", TN__TOKENS, 2},
        [TN__IN_SEQUENCES] = {"sequences", TN__SEQUENCES, 3},
        [TN__IN_WINDOW_SEQUENCES] = {"window sequences", TN__SEQUENCES, 3},
        [TN__IN_SLOTS] = {"slots", TN__SEQUENCES, 4},
        [TN__IN_PAGES] = {"pages", TN__PAGES, 0},
        [TN__IN_OUTPUTS] = {"outputs", TN__OUTPUTS, 0},
        [TN__IN_RANKED] = {"ranked", TN__RANKED, 0},
        [TN__IN_EMBEDDING_IDS] = {"embedding ids", TN__TOKENS, 0},
        [TN__IN_QUERY_SCALES] = {"query scales", TN__TOKENS, 1},
        [TN__IN_EMBEDDINGS] = {"given embeddings", TN__EMBEDDED, network->architecture->width},
    };
    for (size_t i = 0; i < TN__INPUT_COUNT; i++)
        network->step.inputs[i] = tn_builder_declare(
            network->builder, TN_VALUE_INPUT, inputs[i].name, i >= TN__IN_QUERY_SCALES ? TN_TYPE_F32 : TN_TYPE_I32,
            inputs[i].symbol + 1, (uint64_t[]){0, inputs[i].columns}, inputs[i].columns ? 2 : 1);
}

/* The gather has a count of its own, so a run that wants no ranking has no rows to rank. */
static void rank(tn__network *network, tn_value_id logits) {
    tn_attribute attributes[] = {TN__INTEGER(COUNT, network->step.shape->best_count),
                                 TN__INTEGER(SHARING, TN_SHARING_SCORES)};
    tn_value_id chosen = gather(network, logits, TN__IN_RANKED);
    tn_value_id best = tn_builder_add(network->builder, TN_OP_ROUTE, &chosen, 1, TN_NO_VALUE, attributes, 2);
    tn_builder_output(network->builder, best);
    tn_builder_output(network->builder, best + 1);
}

tn_status tn__build_graph(const tn_model *model, const tn__architecture *architecture, const tn__step_shape *shape,
                          const uint32_t bounds[TN__SYMBOL_COUNT], tn__weights *weights, tn__buffer *states,
                          tn_graph **graph, tn_error *error) {
    tn__network network = {.architecture = architecture,
                           .settings = {.model = model, .error = error},
                           .step = {.shape = shape, .states = states, .frequencies = {TN_NO_VALUE, TN_NO_VALUE}},
                           .weights = weights,
                           .embeddings = TN_NO_VALUE};
    tn_status *status = &network.settings.status;
    TN_TRY(tn_builder_create(bounds, TN__SYMBOL_COUNT, &network.builder, error));
    states->length = 0;
    declare_inputs(&network);
    tn_value_id logits = architecture->family->build(&network);
    tn_builder_name(network.builder, logits, "logits");
    tn_builder_output(network.builder, logits);
    if (*status == TN_OK && logits != TN_NO_VALUE && shape->watched)
        *status = tn__watch(network.builder, shape->watched, error);
    if (shape->best_count)
        rank(&network, logits);
    if (*status == TN_OK && states->failed)
        *status = TN_FAIL_MEMORY(error);

    /* What went wrong with the file explains whatever the builder then tripped over. */
    if (*status != TN_OK) {
        tn_builder_finish(network.builder, NULL, NULL);
        return *status;
    }
    *status = tn_builder_finish(network.builder, graph, error);
    if (*status != TN_OK)
        tn_error_prefix(error, model->path);
    return *status;
}
