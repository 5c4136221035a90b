#include <math.h>

#include "models/network.h"

tn_value_id tn__input_rows(tn__network *network, tn_value_id table, double scale) {
    tn_value_id x = tn_builder_add(network->builder, TN_OP_GATHER_ROWS,
                                   TN__IDS(table, network->step.inputs[TN__IN_TOKENS]), TN_NO_VALUE, NULL, 0);
    tn_attribute factor = TN__REAL(SCALE, scale);
    return scale == 0 ? x : tn_builder_add(network->builder, TN_OP_SCALE, &x, 1, TN_NO_VALUE, &factor, 1);
}

tn_value_id tn__positions(const tn__network *network) {
    return network->step.inputs[TN__IN_POSITIONS];
}

static tn_value_id recurrent_state(tn__network *network, const char *what, uint64_t rows, uint64_t width) {
    char name[48];
    snprintf(name, sizeof name, "blk.%u.cache_%s", network->layer, what);
    return tn_builder_declare(network->builder, TN_VALUE_STATE, name, TN_TYPE_F32, 0, (uint64_t[]){1, rows, width},
                              3);
}

tn_value_id tn__convolve(tn__network *network, const char *what, tn_value_id x, uint64_t width, uint64_t taps,
                         tn_value_id weight, tn_value_id bias) {
    tn_value_id state = recurrent_state(network, what, taps - 1, width);
    return tn_builder_add(network->builder, TN_OP_CAUSAL_CONV,
                          TN__IDS(x, weight, network->step.inputs[TN__IN_STATE_SLOTS], bias), state, NULL, 0);
}

tn_value_id tn__scan(tn__network *network, const tn_value_id inputs[6], uint64_t width, uint64_t state_size) {
    tn_value_id all[7] = {[6] = network->step.inputs[TN__IN_STATE_SLOTS]};
    memcpy(all, inputs, 6 * sizeof *all);
    tn_value_id state = recurrent_state(network, "scan", width, state_size);
    return tn_builder_add(network->builder, TN_OP_SELECTIVE_SCAN, all, 7, state, NULL, 0);
}

static tn_value_id rotate(tn__network *network, tn_value_id x, bool windowed) {
    const tn__rope *rope = windowed ? &network->architecture->window_rope : &network->architecture->rope;
    tn_value_id *frequencies = &network->step.frequencies[windowed];
    tn__settings *settings = &network->settings;
    if (rope->pair_count == 0)
        return x;
    if (*frequencies == TN_NO_VALUE && settings->status == TN_OK) {
        tn__weight weight = {.form = TN__IN_MEMORY, .source.mapping = rope->frequencies};
        snprintf(weight.name, sizeof weight.name, "%srope.frequencies", windowed ? "window_" : "");
        settings->status = tn__weights_add(network->weights, settings->model, &weight, settings->error);
        *frequencies = tn_builder_declare(network->builder, TN_VALUE_WEIGHT, weight.name, TN_TYPE_F32, 0,
                                          &(uint64_t){rope->pair_count}, 1);
    }
    tn_attribute attributes[] = {TN__INTEGER(HEAD_SIZE, network->architecture->key_size),
                                 TN__INTEGER(PAIRING, rope->pairing),
                                 TN__REAL(SCALE, rope->scale == 1 ? 0 : rope->scale)};
    return tn_builder_add(network->builder, TN_OP_ROPE,
                          TN__IDS(x, network->step.inputs[TN__IN_POSITIONS], *frequencies), TN_NO_VALUE, attributes,
                          3);
}

static tn_value_id store(tn__network *network, const char *what, tn_type type, uint32_t head_size, tn_value_id x) {
    char name[48];
    snprintf(name, sizeof name, "blk.%u.cache_%s", network->layer, what);
    uint64_t dims[] = {network->step.cache.page_count, TN__PAGE_LENGTH, network->architecture->cache_head_count,
                       head_size};
    tn_value_id cache = tn_builder_declare(network->builder, TN_VALUE_STATE, name, type, 0, dims, 4);
    return tn_builder_add(network->builder, TN_OP_SCATTER_ROWS, TN__IDS(x, network->step.inputs[TN__IN_SLOTS]),
                          cache, NULL, 0);
}

tn_value_id tn__self_attention(tn__network *network, tn_value_id queries, tn_value_id keys, tn_value_id values,
                               bool windowed) {
    const tn__architecture *shape = network->architecture;
    const tn_value_id *in = network->step.inputs;
    queries = rotate(network, queries, windowed);
    keys = store(network, "k", network->step.cache.key_type, shape->key_size, rotate(network, keys, windowed));
    values = store(network, "v", network->step.cache.value_type, shape->value_size, values);
    double scale = shape->attention_scale;
    if (shape->scale_by_layer)
        scale = (scale > 0 ? scale : 1 / sqrt(shape->key_size)) / (network->layer + 1);
    tn_attribute attributes[] = {TN__REAL(SCALE, scale), TN__REAL(CAP, shape->attention_cap)};
    return tn_builder_add(network->builder, TN_OP_ATTENTION,
                          TN__IDS(queries, keys, values, in[TN__IN_SEQUENCES], in[TN__IN_PAGES],
                                  in[windowed ? TN__IN_WINDOW_SPANS : TN__IN_SPANS]),
                          TN_NO_VALUE, attributes, 2);
}

tn_value_id tn__keep_outputs(tn__network *network, tn_value_id x) {
    return network->layer + 1 == network->architecture->layer_count
               ? tn_builder_add(network->builder, TN_OP_GATHER_ROWS,
                                TN__IDS(x, network->step.inputs[TN__IN_OUTPUTS]), TN_NO_VALUE, NULL, 0)
               : x;
}

static void declare_inputs(tn__network *network) {
    static const struct {
        const char *name;
        uint32_t symbol;
        uint64_t columns;
    } inputs[] = {
        [TN__IN_TOKENS] = {"tokens", TN__TOKENS, 0},
        [TN__IN_POSITIONS] = {"positions", TN__TOKENS, 0},
        [TN__IN_SLOTS] = {"slots", TN__TOKENS, 0},
        [TN__IN_SPANS] = {"spans", TN__TOKENS, 2},
        [TN__IN_WINDOW_SPANS] = {"window spans", TN__TOKENS, 2},
        [TN__IN_STATE_SLOTS] = {"state slots", TN__SEQUENCES, 4},
        [TN__IN_SEQUENCES] = {"sequences", TN__SEQUENCES, 3},
        [TN__IN_PAGES] = {"pages", TN__PAGES, 0},
        [TN__IN_OUTPUTS] = {"outputs", TN__OUTPUTS, 0},
    };
    for (size_t i = 0; i < TN__OUT_LOGITS; i++)
        network->step.inputs[i] =
            tn_builder_declare(network->builder, TN_VALUE_INPUT, inputs[i].name, TN_TYPE_I32, inputs[i].symbol + 1,
                               (uint64_t[]){0, inputs[i].columns}, inputs[i].columns ? 2 : 1);
}

tn_status tn__build_graph(const tn_model *model, const tn__architecture *architecture, tn__cache_shape cache,
                          const uint32_t bounds[TN__SYMBOL_COUNT], tn__weights *weights, tn_graph **graph,
                          tn_error *error) {
    tn__network network = {.architecture = architecture,
                           .settings = {.model = model, .error = error},
                           .step = {.cache = cache, .frequencies = {TN_NO_VALUE, TN_NO_VALUE}},
                           .weights = weights,
                           .embeddings = TN_NO_VALUE};
    TN_TRY(tn_builder_create(bounds, TN__SYMBOL_COUNT, &network.builder, error));
    declare_inputs(&network);
    tn_value_id logits = architecture->family->build(&network);
    tn_builder_name(network.builder, logits, "logits");
    tn_builder_output(network.builder, logits);

    /* What went wrong with the file explains whatever the builder then tripped over. */
    if (network.settings.status != TN_OK) {
        tn_builder_finish(network.builder, NULL, NULL);
        return network.settings.status;
    }
    tn_status status = tn_builder_finish(network.builder, graph, error);
    if (status != TN_OK)
        tn_error_prefix(error, model->path);
    return status;
}
