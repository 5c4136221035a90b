/* The parts that families have in common. Plugins fuse neighbours, so the order of the nodes matters: a norm, all
 * the products of its result, then the activation; a product, then the sum that takes it. */
#include "models/network.h"

static tn_value_id scale(tn__network *network, tn_value_id x, double factor, double cap) {
    tn_attribute attributes[] = {TN__REAL(SCALE, factor == 1 ? 0 : factor), TN__REAL(CAP, cap)};
    if (attributes[0].value.real == 0 && cap == 0)
        return x;
    return tn_builder_add(network->builder, TN_OP_SCALE, &x, 1, TN_NO_VALUE, attributes, 2);
}

tn_value_id tn__attend(tn__network *network, tn_value_id x) {
    static const char *const names[] = {"blk.#.attn_q", "blk.#.attn_k", "blk.#.attn_v"};
    const tn__architecture *shape = network->architecture;
    uint64_t heads = shape->head_count, cache_heads = shape->cache_head_count;
    uint64_t counts[] = {heads * shape->key_size, cache_heads * shape->key_size, cache_heads * shape->value_size};
    bool fused = shape->fused_attention || tn__tensor_of(network, "blk.#.attn_qkv");
    tn_value_id parts[3];
    for (uint64_t i = 0, first = 0; i < 3; first += counts[i++]) {
        tn__rows rows =
            fused ? (tn__rows){first, counts[i], counts[0] + counts[1] + counts[2]} : tn__all_rows(counts[i]);
        parts[i] =
            tn__linear(network, fused ? "blk.#.attn_qkv" : names[i], x, shape->width, rows, shape->attention_bias);
    }
    tn_value_id q = parts[0], k = parts[1], v = parts[2];
    if (shape->head_norms) {
        q = tn__norm_groups(network, TN_OP_RMS_NORM, "blk.#.attn_q_norm", q, shape->key_size);
        k = tn__norm_groups(network, TN_OP_RMS_NORM, "blk.#.attn_k_norm", k, shape->key_size);
    }
    return tn__self_attention(network, q, k, v, shape->layer_kinds[network->layer] == TN__WINDOWED);
}

tn_value_id tn__plain_hidden(tn__network *network, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    x = tn__linear(network, "blk.#.ffn_up", x, shape->width, tn__all_rows(shape->hidden_width), shape->hidden_bias);
    x = tn__activation(network, shape->activation, x, TN_NO_VALUE);
    return tn__linear(network, "blk.#.ffn_down", x, shape->hidden_width, tn__all_rows(shape->width),
                      shape->hidden_bias);
}

tn_value_id tn__gated_hidden(tn__network *network, tn_value_id x, bool shared_expert) {
    static const char *const names[][3] = {{"blk.#.ffn_gate", "blk.#.ffn_up", "blk.#.ffn_down"},
                                           {"blk.#.ffn_gate_shexp", "blk.#.ffn_up_shexp", "blk.#.ffn_down_shexp"}};
    const tn__architecture *shape = network->architecture;
    uint64_t width = shape->width, hidden = shape->hidden_width;
    tn_value_id gate =
        tn__linear(network, names[shared_expert][0], x, width, tn__all_rows(hidden), shape->hidden_bias);
    tn_value_id up =
        tn__linear(network, names[shared_expert][1], x, width, tn__all_rows(hidden), shape->hidden_bias);
    x = tn__activation(network, shape->activation, gate, up);
    return tn__linear(network, names[shared_expert][2], x, hidden, tn__all_rows(width), shape->hidden_bias);
}

static tn_value_id routed(tn__network *network, const char *name, tn_value_id x, uint64_t width, uint64_t row_count,
                          tn_value_id chosen) {
    tn_value_id weights = tn__expert_matrices(network, name, row_count, width);
    return tn_builder_add(network->builder, TN_OP_ROUTED_MATMUL, TN__IDS(x, weights, chosen), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__routed_hidden(tn__network *network, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    const tn__experts *experts = &shape->experts;
    tn_value_id scores =
        tn__linear(network, "blk.#.ffn_gate_inp", x, shape->width, tn__all_rows(experts->count), false);
    tn_attribute attributes[] = {TN__INTEGER(COUNT, experts->used), TN__INTEGER(SHARING, experts->sharing)};
    tn_value_id chosen = tn_builder_add(network->builder, TN_OP_ROUTE, &scores, 1, TN_NO_VALUE, attributes, 2);
    tn_value_id shares = chosen + 1;
    tn_value_id gate = routed(network, "blk.#.ffn_gate_exps", x, shape->width, experts->width, chosen);
    tn_value_id up = routed(network, "blk.#.ffn_up_exps", x, shape->width, experts->width, chosen);
    x = tn__activation(network, shape->activation, gate, up);
    x = routed(network, "blk.#.ffn_down_exps", x, experts->width, shape->width, chosen);
    return tn_builder_add(network->builder, TN_OP_COMBINE, TN__IDS(x, shares), TN_NO_VALUE, NULL, 0);
}

tn_value_id tn__residual(tn__network *network, tn_value_id x, tn_value_id y, const char *post_norm) {
    if (network->architecture->post_norms)
        y = tn__norm(network, TN_OP_RMS_NORM, post_norm, y);
    return tn__sum(network, x, scale(network, y, network->architecture->residual_scale, 0));
}

tn_value_id tn__rejoin(tn__network *network, const char *name, tn_value_id x, tn_value_id mixed, uint64_t width,
                       bool biased) {
    mixed = tn__keep_outputs(network, mixed);
    x = tn__keep_outputs(network, x);
    mixed = tn__linear(network, name, mixed, width, tn__all_rows(network->architecture->width), biased);
    return tn__residual(network, x, mixed, "blk.#.post_attention_norm");
}

tn_value_id tn__attention(tn__network *network, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    tn_value_id mixed = tn__attend(network, tn__norm(network, TN_OP_RMS_NORM, "blk.#.attn_norm", x));
    return tn__rejoin(network, "blk.#.attn_output", x, mixed, (uint64_t)shape->head_count * shape->value_size,
                      shape->attention_bias);
}

/* A mixture of experts may have dense layers too, and its tensors tell which. */
tn_value_id tn__feed_forward(tn__network *network, tn_value_id x) {
    tn_value_id y = tn__norm(network, TN_OP_RMS_NORM, "blk.#.ffn_norm", x);
    bool dense = !network->architecture->experts.count || tn__tensor_of(network, "blk.#.ffn_up");
    y = dense ? tn__gated_hidden(network, y, false) : tn__routed_hidden(network, y);
    return tn__residual(network, x, y, "blk.#.post_ffw_norm");
}

tn_value_id tn__embed(tn__network *network) {
    const tn__architecture *shape = network->architecture;
    network->embeddings = tn__matrix(network, "token_embd", tn__all_rows(shape->vocabulary_size), shape->width);
    return tn__input_rows(network, network->embeddings, shape->embedding_scale == 1 ? 0 : shape->embedding_scale);
}

tn_value_id tn__layers(tn__network *network, tn_value_id x, tn__block *layer) {
    tn_builder_name(network->builder, x, "token_embd.out");
    for (; network->layer < network->architecture->layer_count; network->layer++) {
        char name[32];
        snprintf(name, sizeof name, "blk.%u.out", network->layer);
        x = layer(network, x);
        tn_builder_name(network->builder, x, name);
    }
    return x;
}

tn_value_id tn__logits(tn__network *network, tn_op norm, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    x = tn__norm(network, norm, "output_norm", x);
    tn_builder_name(network->builder, x, "output_norm.out");
    if (shape->gives_embeddings)
        return x;
    if (shape->tied_output)
        x = tn_builder_add(network->builder, TN_OP_MATMUL, TN__IDS(x, network->embeddings), TN_NO_VALUE, NULL, 0);
    else
        x = tn__linear(network, "output", x, shape->width, tn__all_rows(shape->vocabulary_size), false);
    return scale(network, x, shape->logit_scale, shape->logit_cap);
}

static tn_value_id decoder_layer(tn__network *network, tn_value_id x) {
    return tn__feed_forward(network, tn__attention(network, x));
}

tn_value_id tn__decoder(tn__network *network) {
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, tn__embed(network), decoder_layer));
}
