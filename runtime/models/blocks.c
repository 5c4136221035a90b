/* The parts that families have in common. */
#include "models/network.h"

static tn_value_id gather(tn__network *network, tn_value_id table, tn_value_id ids) {
    return tn_builder_add(network->builder, TN_OP_GATHER_ROWS, TN__IDS(table, ids), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__embed(tn__network *network) {
    const tn__architecture *shape = network->architecture;
    network->embeddings = tn__matrix(network, "token_embd", tn__all_rows(shape->vocabulary_size), shape->width);
    return tn__input_rows(network, network->embeddings, 0);
}

tn_value_id tn__lookup(tn__network *network, const char *name, uint64_t row_count, tn_value_id ids) {
    return gather(network, tn__matrix(network, name, tn__all_rows(row_count), network->architecture->width), ids);
}

tn_value_id tn__norm(tn__network *network, tn_op op, const char *name, tn_value_id x) {
    tn__rows all = tn__all_rows(network->architecture->width);
    tn_value_id weight = tn__vector(network, name, "weight", all, true);
    tn_value_id bias = tn__vector(network, name, "bias", all, op == TN_OP_LAYER_NORM);
    tn_attribute epsilon = TN__REAL(EPSILON, network->architecture->epsilon);
    return tn_builder_add(network->builder, op, TN__IDS(x, weight, bias), TN_NO_VALUE, &epsilon, 1);
}

tn_value_id tn__linear(tn__network *network, const char *name, tn_value_id x, uint64_t width, tn__rows rows,
                       bool biased) {
    tn_value_id weight = tn__matrix(network, name, rows, width);
    tn_value_id bias = tn__vector(network, name, "bias", rows, biased);
    return tn_builder_add(network->builder, TN_OP_MATMUL, TN__IDS(x, weight, bias), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__sum(tn__network *network, tn_value_id a, tn_value_id b) {
    return tn_builder_add(network->builder, TN_OP_ADD, TN__IDS(a, b), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__activation(tn__network *network, int64_t activation, tn_value_id x, tn_value_id factor) {
    tn_attribute kind = TN__INTEGER(ACTIVATION, activation);
    return tn_builder_add(network->builder, TN_OP_ACTIVATE, TN__IDS(x, factor), TN_NO_VALUE, &kind, 1);
}

tn_value_id tn__logits(tn__network *network, tn_op norm, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    x = tn__norm(network, norm, "output_norm", x);
    if (!shape->tied_output)
        return tn__linear(network, "output", x, shape->width, tn__all_rows(shape->vocabulary_size), false);
    return tn_builder_add(network->builder, TN_OP_MATMUL, TN__IDS(x, network->embeddings), TN_NO_VALUE, NULL, 0);
}
