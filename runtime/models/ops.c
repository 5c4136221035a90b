/* Single ops, with the tensors that they need. */
#include "models/adapter.h"

tn_value_id tn__lookup(tn__network *network, const char *name, uint64_t row_count, tn_value_id ids) {
    tn_value_id table = tn__matrix(network, name, tn__all_rows(row_count), network->architecture->width);
    return tn_builder_add(network->builder, TN_OP_GATHER_ROWS, TN__IDS(table, ids), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__norm_groups(tn__network *network, tn_op op, const char *name, tn_value_id x, uint64_t group) {
    tn_value_id weight = tn__vector(network, name, "weight", tn__all_rows(group), true);
    tn_value_id bias = strchr(name, '$')
                           ? TN_NO_VALUE
                           : tn__vector(network, name, "bias", tn__all_rows(group), op == TN_OP_LAYER_NORM);
    tn_attribute epsilon = TN__REAL(EPSILON, network->architecture->epsilon);
    return tn_builder_add(network->builder, op, TN__IDS(x, weight, bias), TN_NO_VALUE, &epsilon, 1);
}

tn_value_id tn__norm(tn__network *network, tn_op op, const char *name, tn_value_id x) {
    return tn__norm_groups(network, op, name, x, network->architecture->width);
}

tn_value_id tn__bare_norm(tn__network *network, const char *name, tn_value_id x, uint64_t group, double epsilon) {
    tn_value_id ones = tn__ones(network, name, group);
    tn_attribute attribute = TN__REAL(EPSILON, epsilon);
    return tn_builder_add(network->builder, TN_OP_RMS_NORM, TN__IDS(x, ones), TN_NO_VALUE, &attribute, 1);
}

tn_value_id tn__linear(tn__network *network, const char *name, tn_value_id x, uint64_t width, tn__rows rows,
                       bool biased) {
    tn_value_id weight = tn__matrix(network, name, rows, width);
    tn_value_id bias = tn__vector(network, name, "bias", rows, biased);
    tn_value_id y = tn_builder_add(network->builder, TN_OP_MATMUL, TN__IDS(x, weight, bias), TN_NO_VALUE, NULL, 0);
    return tn__adapt(network, name, x, width, rows, y);
}

tn_value_id tn__scaled(tn__network *network, tn_value_id x, double factor, double cap) {
    tn_attribute attributes[] = {TN__REAL(SCALE, factor == 1 ? 0 : factor), TN__REAL(CAP, cap)};
    if (attributes[0].value.real == 0 && cap == 0)
        return x;
    return tn_builder_add(network->builder, TN_OP_SCALE, &x, 1, TN_NO_VALUE, attributes, 2);
}

tn_value_id tn__scaled_rows(tn__network *network, tn_value_id x, tn_value_id factors) {
    return tn_builder_add(network->builder, TN_OP_COMBINE, TN__IDS(x, factors), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__slice(tn_builder *builder, tn_value_id x, uint64_t head_size, uint64_t start, uint64_t count) {
    tn_attribute attributes[] = {TN__INTEGER(HEAD_SIZE, (int64_t)head_size), TN__INTEGER(START, (int64_t)start),
                                 TN__INTEGER(COUNT, (int64_t)count)};
    return tn_builder_add(builder, TN_OP_SLICE, &x, 1, TN_NO_VALUE, attributes, 3);
}

tn_value_id tn__join(tn_builder *builder, tn_value_id a, uint64_t head_size, tn_value_id b) {
    tn_attribute size = TN__INTEGER(HEAD_SIZE, (int64_t)head_size);
    return tn_builder_add(builder, TN_OP_JOIN, TN__IDS(a, b), TN_NO_VALUE, &size, 1);
}

tn_value_id tn__sum(tn__network *network, tn_value_id a, tn_value_id b) {
    return tn_builder_add(network->builder, TN_OP_ADD, TN__IDS(a, b), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__product(tn__network *network, tn_value_id a, tn_value_id b) {
    return tn_builder_add(network->builder, TN_OP_MUL, TN__IDS(a, b), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__activation(tn__network *network, int64_t activation, tn_value_id x, tn_value_id factor) {
    const tn__architecture *shape = network->architecture;
    tn_attribute attributes[] = {TN__INTEGER(ACTIVATION, activation), TN__REAL(LIMIT, shape->activation_limit),
                                 TN__REAL(SCALE, shape->activation_scale)};
    return tn_builder_add(network->builder, TN_OP_ACTIVATE, TN__IDS(x, factor), TN_NO_VALUE, attributes,
                          activation == TN_ACTIVATION_CLAMPED_SWISH ? 3 : 1);
}

tn_value_id tn__convolution(tn__network *network, const char *name, const char *what, tn_value_id x,
                            tn__rows channels) {
    const tn__recurrence *shape = &network->architecture->recurrence;
    tn_value_id weight = tn__floats(network, name, "weight", channels, shape->taps);
    tn_value_id bias = tn__vector(network, name, "bias", channels, shape->convolution_bias);
    return tn__convolve(network, what, x, channels.count, shape->taps, weight, bias);
}
