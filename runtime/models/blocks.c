/* The parts that families have in common. Plugins fuse neighbours, so the order of the nodes matters: a norm, all
 * the products of its result, then the activation; a product, then the sum that takes it. */
#include "models/adapter.h"

/* A layer that borrows a cache makes only queries, though its checkpoint may have the other weights. */
static void project_heads(tn__network *network, tn_value_id x, tn_value_id parts[3]) {
    static const char *const names[] = {"blk.#.attn_q", "blk.#.attn_k", "blk.#.attn_v"};
    const tn__architecture *shape = network->architecture;
    tn__heads heads = tn__heads_of(network);
    uint64_t counts[] = {shape->head_count * heads.key_size * (1 + shape->gated_attention),
                         heads.cache_count * heads.key_size, heads.cache_count * heads.value_size};
    uint64_t made = heads.borrowed ? 1 : shape->keys_are_values && !heads.windowed ? 2 : 3;
    bool fused = shape->fused_attention || tn__tensor_of(network, "blk.#.attn_qkv");
    for (uint64_t i = 0, first = 0; i < made; first += counts[i++]) {
        tn__rows rows =
            fused ? (tn__rows){first, counts[i], counts[0] + counts[1] + counts[2]} : tn__all_rows(counts[i]);
        parts[i] = tn__linear(network, fused ? "blk.#.attn_qkv" : names[i], x, shape->width, rows,
                              shape->attention_bias || shape->head_bias);
    }
    if (made == 2)
        parts[2] = parts[1];
    for (uint64_t i = 1; heads.borrowed && i < 4; i++)
        tn__pass_over(network, i < 3 ? names[i] : "blk.#.attn_k_norm");
}

tn_value_id tn__attend(tn__network *network, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    tn__heads heads = tn__heads_of(network);
    tn_value_id parts[] = {TN_NO_VALUE, TN_NO_VALUE, TN_NO_VALUE};
    project_heads(network, x, parts);
    tn_value_id q = parts[0], k = parts[1], v = parts[2];
    uint64_t size = heads.key_size;
    if (shape->gated_attention)
        q = tn__slice(network->builder, q, 2 * size, 0, size);
    if (shape->head_norms)
        q = tn__norm_groups(network, tn__norm_op(network), "blk.#.attn_q_norm", q, size);
    if (shape->head_norms && !heads.borrowed)
        k = tn__norm_groups(network, tn__norm_op(network), "blk.#.attn_k_norm", k, size);
    if (shape->value_norms && !heads.borrowed)
        v = tn__bare_norm(network, "blk.#.attn_v_norm", v, heads.value_size, shape->epsilon);
    x = tn__self_attention(network, q, k, v);
    if (!shape->gated_attention)
        return x;
    return tn__activation(network, TN_ACTIVATION_SIGMOID,
                          tn__slice(network->builder, parts[0], 2 * size, size, size), x);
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
    bool doubled = shape->doubled_hidden && tn__heads_of(network).borrowed, fused = shape->fused_hidden;
    uint64_t width = shape->width,
             hidden = shared_expert ? shape->experts.shared_width : shape->hidden_width << doubled;
    const char *const *name = names[shared_expert];
    tn_value_id gate =
        tn__linear(network, name[fused], x, width, (tn__rows){0, hidden, hidden << fused}, shape->hidden_bias);
    tn_value_id up = tn__linear(network, name[1], x, width, (tn__rows){fused * hidden, hidden, hidden << fused},
                                shape->hidden_bias);
    x = tn__activation(network, shape->activation, gate, up);
    return tn__linear(network, name[2], x, hidden, tn__all_rows(width), shape->hidden_bias);
}

tn_value_id tn__residual(tn__network *network, tn_value_id x, tn_value_id y, const char *post_norm) {
    if (network->architecture->post_norms)
        y = tn__norm(network, TN_OP_RMS_NORM, post_norm, y);
    return tn__sum(network, x, tn__scaled(network, y, network->architecture->residual_scale, 0));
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
    tn_value_id mixed = tn__attend(network, tn__norm(network, tn__norm_op(network), "blk.#.attn_norm", x));
    return tn__rejoin(network, "blk.#.attn_output", x, mixed, shape->head_count * tn__heads_of(network).value_size,
                      shape->attention_bias);
}

tn_value_id tn__feed_forward(tn__network *network, tn_value_id x) {
    tn_value_id y = tn__hidden(network, tn__norm(network, tn__norm_op(network), "blk.#.ffn_norm", x));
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
    tn__weights_pass_over_layers(network->weights, network->settings.model, network->layer,
                                 network->architecture->skipped_layers);
    return x;
}

tn_value_id tn__logits(tn__network *network, tn_op norm, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    x = tn__norm(network, norm, "output_norm", x);
    tn_builder_name(network->builder, x, "output_norm.out");
    if (shape->gives_embeddings)
        return x;
    tn__rows all = tn__all_rows(shape->vocabulary_size);
    if (shape->tied_output) {
        tn_value_id bias = tn__vector(network, "output", "bias", all, shape->output_bias);
        tn_value_id y = tn_builder_add(network->builder, TN_OP_MATMUL, TN__IDS(x, network->embeddings, bias),
                                       TN_NO_VALUE, NULL, 0);
        x = tn__adapt(network, "output", x, shape->width, all, y);
    } else {
        x = tn__linear(network, "output", x, shape->width, all, shape->output_bias);
    }
    return tn__scaled(network, x, shape->logit_scale, shape->logit_cap);
}

/* Both blocks read the layer's input. */
static tn_value_id parallel_layer(tn__network *network, tn_value_id x) {
    const tn__architecture *shape = network->architecture;
    tn_value_id normed = tn__norm(network, tn__norm_op(network), "blk.#.attn_norm", x);
    tn_value_id sum = tn__rejoin(network, "blk.#.attn_output", x, tn__attend(network, normed),
                                 (uint64_t)shape->head_count * shape->value_size, shape->attention_bias);
    normed = shape->shared_norm
                 ? tn__keep_outputs(network, normed)
                 : tn__norm(network, tn__norm_op(network), "blk.#.ffn_norm", tn__keep_outputs(network, x));
    return tn__sum(network, sum, tn__hidden(network, normed));
}

static tn_value_id serial_layer(tn__network *network, tn_value_id x) {
    return tn__feed_forward(network, tn__attention(network, x));
}

tn_value_id tn__decoder(tn__network *network) {
    tn__block *layer = network->architecture->parallel ? parallel_layer : serial_layer;
    return tn__logits(network, tn__norm_op(network), tn__layers(network, tn__embed(network), layer));
}
