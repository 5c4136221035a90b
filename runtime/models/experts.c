/* Mixtures of experts. */
#include "models/adapter.h"

enum { GATE, UP, DOWN };

static tn_value_id routed(tn__network *network, int part, tn_value_id x, tn_value_id chosen) {
    static const char *const names[] = {"blk.#.ffn_gate_exps", "blk.#.ffn_up_exps", "blk.#.ffn_down_exps"};
    static const char *const biases[] = {"blk.#.ffn_gate_exps.bias$", "blk.#.ffn_up_exps.bias$",
                                         "blk.#.ffn_down_exps.bias$"};
    const tn__architecture *shape = network->architecture;
    uint64_t rows = part == DOWN ? shape->width : shape->experts.width,
             width = part == DOWN ? shape->experts.width : shape->width;
    tn_value_id weights = tn__expert_matrices(network, names[part], rows, width);
    tn_value_id bias = shape->experts.biased ? tn__expert_biases(network, biases[part], rows) : TN_NO_VALUE;
    tn_value_id y = tn_builder_add(network->builder, TN_OP_ROUTED_MATMUL, TN__IDS(x, weights, chosen, bias),
                                   TN_NO_VALUE, NULL, 0);
    return tn__adapt_experts(network, names[part], x, width, rows, chosen, y);
}

/* Gives the chosen experts, and their shares as the next value. */
static tn_value_id route(tn__network *network, tn_value_id scores) {
    const tn__experts *experts = &network->architecture->experts;
    tn__rows all = tn__all_rows(experts->count);
    tn_value_id bias = TN_NO_VALUE, factors = TN_NO_VALUE;
    if (experts->sigmoid) {
        scores = tn__activation(network, TN_ACTIVATION_SIGMOID, scores, TN_NO_VALUE);
        bias = tn__vector(network, "blk.#.exp_probs_b", "bias", all, !network->settings.model->gguf);
    }
    if (experts->has_factors)
        factors = tn__vector(network, "blk.#.ffn_down_exps.scale$", "weight", all, !network->settings.model->gguf);
    int64_t merit = experts->sigmoid && experts->group_count ? TN_GROUP_MERIT_BEST_TWO : TN_GROUP_MERIT_BEST;
    tn_attribute attributes[] = {TN__INTEGER(COUNT, experts->used),
                                 TN__INTEGER(SHARING, experts->sharing),
                                 TN__REAL(SCALE, experts->scale == 1 ? 0 : experts->scale),
                                 TN__INTEGER(GROUPS, experts->group_count),
                                 TN__INTEGER(KEPT_GROUPS, experts->kept_groups),
                                 TN__INTEGER(GROUP_MERIT, merit)};
    return tn_builder_add(network->builder, TN_OP_ROUTE, TN__IDS(scores, bias, factors), TN_NO_VALUE, attributes,
                          6);
}

tn_value_id tn__routed_hidden(tn__network *network, tn_value_id x, tn_value_id scores) {
    tn_value_id chosen = route(network, scores), shares = chosen + 1;
    tn_value_id gate = routed(network, GATE, x, chosen);
    tn_value_id up = routed(network, UP, x, chosen);
    x = routed(network, DOWN, tn__activation(network, network->architecture->activation, gate, up), chosen);
    return tn_builder_add(network->builder, TN_OP_COMBINE, TN__IDS(x, shares), TN_NO_VALUE, NULL, 0);
}

static tn_value_id shared_expert(tn__network *network, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    tn_value_id y = tn__gated_hidden(network, x, true);
    if (!shape->experts.shared_gate)
        return y;
    tn_value_id share = tn__linear(network, "blk.#.ffn_gate_inp_shexp", x, shape->width, tn__all_rows(1), false);
    return tn__scaled_rows(network, y, tn__activation(network, TN_ACTIVATION_SIGMOID, share, TN_NO_VALUE));
}

/* A mixture of experts may have dense layers too, and its tensors tell which. */
tn_value_id tn__hidden(tn__network *network, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    const tn__experts *experts = &shape->experts;
    if (!experts->count ||
        (tn__tensor_of(network, "blk.#.ffn_up") && !tn__tensor_of(network, "blk.#.ffn_gate_inp")))
        return shape->ungated_hidden ? tn__plain_hidden(network, x) : tn__gated_hidden(network, x, false);
    tn_value_id scores =
        tn__linear(network, "blk.#.ffn_gate_inp", x, shape->width, tn__all_rows(experts->count), experts->biased);
    tn_value_id y = tn__routed_hidden(network, x, scores);
    return experts->shared_width ? tn__sum(network, y, shared_expert(network, x)) : y;
}
