/* Llama, and the many models of its shape: RMS norms, RoPE, grouped heads and a gated hidden layer. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"token_embd", "embed_tokens", false},
    {"blk.#.attn_norm", "layers.#.input_layernorm", false},
    {"blk.#.attn_q", "layers.#.self_attn.q_proj", false},
    {"blk.#.attn_k", "layers.#.self_attn.k_proj", false},
    {"blk.#.attn_v", "layers.#.self_attn.v_proj", false},
    {"blk.#.attn_output", "layers.#.self_attn.o_proj", false},
    {"blk.#.ffn_norm", "layers.#.post_attention_layernorm", false},
    {"blk.#.ffn_gate", "layers.#.mlp.gate_proj", false},
    {"blk.#.ffn_up", "layers.#.mlp.up_proj", false},
    {"blk.#.ffn_down", "layers.#.mlp.down_proj", false},
    {"output_norm", "norm", false},
    {"output", "lm_head", false},
    {NULL, NULL, false},
};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    static const char *const activations[] = {"silu", "swish", NULL};
    if (tn__real(settings, "expert_count", NULL, 0) > 0)
        tn__refuse(settings, TN_ERROR_UNSUPPORTED, "it is a mixture of experts, which is not supported");
    tn__choice(settings, NULL, "hidden_act", activations, 0);
    self->hidden_width =
        tn__count(settings, "feed_forward_length", "intermediate_size", TN__REQUIRED, TN__MAX_WIDTH);
    self->epsilon = tn__real(settings, "attention.layer_norm_rms_epsilon", "rms_norm_eps", 1e-6);
    self->tied_output = tn__flag(settings, NULL, "tie_word_embeddings", false);
    self->attention_bias = tn__flag(settings, NULL, "attention_bias", false);
    self->hidden_bias = tn__flag(settings, NULL, "mlp_bias", false);
    tn__read_rope(settings, self);
    /* Conversion to GGUF reorders the rows of the query and key weights. */
    self->rope.pairing = settings->model->gguf ? TN_PAIRING_ADJACENT : TN_PAIRING_HALVES;
}

static tn_value_id attention(tn__network *network, tn_value_id x) {
    const tn__architecture *self = network->architecture;
    uint64_t width = self->width, heads = self->head_count, cache_heads = self->cache_head_count;
    bool biased = self->attention_bias;
    tn_value_id normed = tn__norm(network, TN_OP_RMS_NORM, "blk.#.attn_norm", x);
    tn_value_id q =
        tn__linear(network, "blk.#.attn_q", normed, width, tn__all_rows(heads * self->key_size), biased);
    tn_value_id k =
        tn__linear(network, "blk.#.attn_k", normed, width, tn__all_rows(cache_heads * self->key_size), biased);
    tn_value_id v =
        tn__linear(network, "blk.#.attn_v", normed, width, tn__all_rows(cache_heads * self->value_size), biased);
    tn_value_id mixed = tn__keep_outputs(network, tn__self_attention(network, q, k, v, false));
    x = tn__keep_outputs(network, x);
    return tn__sum(
        network, x,
        tn__linear(network, "blk.#.attn_output", mixed, heads * self->value_size, tn__all_rows(width), biased));
}

static tn_value_id feed_forward(tn__network *network, tn_value_id x) {
    const tn__architecture *self = network->architecture;
    uint64_t width = self->width, hidden = self->hidden_width;
    tn_value_id normed = tn__norm(network, TN_OP_RMS_NORM, "blk.#.ffn_norm", x);
    tn_value_id gate =
        tn__linear(network, "blk.#.ffn_gate", normed, width, tn__all_rows(hidden), self->hidden_bias);
    tn_value_id up = tn__linear(network, "blk.#.ffn_up", normed, width, tn__all_rows(hidden), self->hidden_bias);
    tn_value_id gated = tn__activation(network, TN_ACTIVATION_SILU, gate, up);
    return tn__sum(network, x,
                   tn__linear(network, "blk.#.ffn_down", gated, hidden, tn__all_rows(width), self->hidden_bias));
}

static tn_value_id build(tn__network *network) {
    tn_value_id x = tn__embed(network);
    for (; network->layer < network->architecture->layer_count; network->layer++)
        x = feed_forward(network, attention(network, x));
    return tn__logits(network, TN_OP_RMS_NORM, x);
}

const tn__family tn__llama = {"llama", "model.", aliases, read_settings, build};
