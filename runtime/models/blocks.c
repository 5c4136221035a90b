/* The parts that families have in common. */
#include <math.h>

#include "models/network.h"

#define IDS(...) (tn_value_id[]){__VA_ARGS__}, sizeof((tn_value_id[]){__VA_ARGS__}) / sizeof(tn_value_id)
#define INTEGER(name, number)                                                                                      \
    { .key = TN_ATTRIBUTE_##name, .value.integer = (number) }
#define REAL(name, number)                                                                                         \
    { .key = TN_ATTRIBUTE_##name, .value.real = (number) }

static tn_value_id gather(tn__network *network, tn_value_id table, tn_value_id ids) {
    return tn_builder_add(network->builder, TN_OP_GATHER_ROWS, IDS(table, ids), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__embed(tn__network *network) {
    const tn__architecture *shape = network->architecture;
    network->embeddings = tn__matrix(network, "token_embd", tn__all_rows(shape->vocabulary_size), shape->width);
    return gather(network, network->embeddings, network->inputs[TN__IN_TOKENS]);
}

tn_value_id tn__lookup(tn__network *network, const char *name, uint64_t row_count, tn_value_id ids) {
    return gather(network, tn__matrix(network, name, tn__all_rows(row_count), network->architecture->width), ids);
}

tn_value_id tn__norm(tn__network *network, tn_op op, const char *name, tn_value_id x) {
    tn__rows all = tn__all_rows(network->architecture->width);
    tn_value_id weight = tn__vector(network, name, "weight", all, true);
    tn_value_id bias = tn__vector(network, name, "bias", all, op == TN_OP_LAYER_NORM);
    tn_attribute epsilon = REAL(EPSILON, network->architecture->epsilon);
    return tn_builder_add(network->builder, op, IDS(x, weight, bias), TN_NO_VALUE, &epsilon, 1);
}

tn_value_id tn__linear(tn__network *network, const char *name, tn_value_id x, uint64_t width, tn__rows rows,
                       bool biased) {
    tn_value_id weight = tn__matrix(network, name, rows, width);
    tn_value_id bias = tn__vector(network, name, "bias", rows, biased);
    return tn_builder_add(network->builder, TN_OP_MATMUL, IDS(x, weight, bias), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__sum(tn__network *network, tn_value_id a, tn_value_id b) {
    return tn_builder_add(network->builder, TN_OP_ADD, IDS(a, b), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__activation(tn__network *network, int64_t activation, tn_value_id x, tn_value_id factor) {
    tn_attribute kind = INTEGER(ACTIVATION, activation);
    return tn_builder_add(network->builder, TN_OP_ACTIVATE, IDS(x, factor), TN_NO_VALUE, &kind, 1);
}

static tn_value_id rotate(tn__network *network, tn_value_id x) {
    const tn__rope *rope = &network->architecture->rope;
    tn__settings *settings = &network->settings;
    if (rope->pair_count == 0)
        return x;
    if (network->frequencies == TN_NO_VALUE && settings->status == TN_OK) {
        tn__weight weight = {
            .name = "rope.frequencies", .form = TN__IN_MEMORY, .source.mapping = rope->frequencies};
        settings->status = tn__weights_add(network->weights, settings->model, &weight, settings->error);
        network->frequencies = tn_builder_declare(network->builder, TN_VALUE_WEIGHT, weight.name, TN_TYPE_F32, 0,
                                                  &(uint64_t){rope->pair_count}, 1);
    }
    tn_attribute attributes[] = {INTEGER(HEAD_SIZE, network->architecture->key_size),
                                 INTEGER(PAIRING, rope->pairing), REAL(SCALE, rope->scale == 1 ? 0 : rope->scale)};
    return tn_builder_add(network->builder, TN_OP_ROPE,
                          IDS(x, network->inputs[TN__IN_POSITIONS], network->frequencies), TN_NO_VALUE, attributes,
                          3);
}

static tn_value_id store(tn__network *network, const char *what, tn_type type, uint32_t head_size, tn_value_id x) {
    char name[48];
    snprintf(name, sizeof name, "blk.%u.cache_%s", network->layer, what);
    uint64_t dims[] = {network->cache.page_count, TN__PAGE_LENGTH, network->architecture->cache_head_count,
                       head_size};
    tn_value_id cache = tn_builder_declare(network->builder, TN_VALUE_STATE, name, type, 0, dims, 4);
    return tn_builder_add(network->builder, TN_OP_SCATTER_ROWS, IDS(x, network->inputs[TN__IN_SLOTS]), cache, NULL,
                          0);
}

tn_value_id tn__self_attention(tn__network *network, tn_value_id queries, tn_value_id keys, tn_value_id values) {
    const tn__architecture *shape = network->architecture;
    const tn_value_id *in = network->inputs;
    queries = rotate(network, queries);
    keys = store(network, "k", network->cache.key_type, shape->key_size, rotate(network, keys));
    values = store(network, "v", network->cache.value_type, shape->value_size, values);
    double scale = shape->attention_scale;
    if (shape->scale_by_layer)
        scale = (scale > 0 ? scale : 1 / sqrt(shape->key_size)) / (network->layer + 1);
    tn_attribute attribute = REAL(SCALE, scale);
    return tn_builder_add(network->builder, TN_OP_ATTENTION,
                          IDS(queries, keys, values, in[TN__IN_SEQUENCES], in[TN__IN_PAGES], in[TN__IN_SPANS]),
                          TN_NO_VALUE, &attribute, 1);
}

tn_value_id tn__keep_outputs(tn__network *network, tn_value_id x) {
    return network->layer + 1 == network->architecture->layer_count
               ? gather(network, x, network->inputs[TN__IN_OUTPUTS])
               : x;
}

tn_value_id tn__logits(tn__network *network, tn_op norm, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    x = tn__norm(network, norm, "output_norm", x);
    if (!shape->tied_output)
        return tn__linear(network, "output", x, shape->width, tn__all_rows(shape->vocabulary_size), false);
    return tn_builder_add(network->builder, TN_OP_MATMUL, IDS(x, network->embeddings), TN_NO_VALUE, NULL, 0);
}
