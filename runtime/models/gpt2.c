/* GPT-2: learned positions, layer norms, biases everywhere, and one tensor for queries, keys and values. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"token_embd", "wte", false},
    {"position_embd", "wpe", false},
    {"blk.#.attn_norm", "h.#.ln_1", false},
    {"blk.#.attn_qkv", "h.#.attn.c_attn", true},
    {"blk.#.attn_output", "h.#.attn.c_proj", true},
    {"blk.#.ffn_norm", "h.#.ln_2", false},
    {"blk.#.ffn_up", "h.#.mlp.c_fc", true},
    {"blk.#.ffn_down", "h.#.mlp.c_proj", true},
    {"output_norm", "ln_f", false},
    {"output", "lm_head", false},
    {NULL, NULL, false},
};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    static const char *const activations[] = {"gelu_new", "gelu_fast", "gelu_pytorch_tanh", NULL};
    tn__choice(settings, NULL, "activation_function", activations, 0);
    self->hidden_width = tn__count(settings, "feed_forward_length", "n_inner", 4 * self->width, TN__MAX_WIDTH);
    self->epsilon = tn__real(settings, "attention.layer_norm_epsilon", "layer_norm_epsilon", 1e-5);
    self->tied_output = tn__flag(settings, NULL, "tie_word_embeddings", true);
    self->attention_scale = tn__flag(settings, NULL, "scale_attn_weights", true) ? 0 : 1;
    self->scale_by_layer = tn__flag(settings, NULL, "scale_attn_by_inverse_layer_idx", false);
    self->learned_positions = true;
}

static tn_value_id attention(tn__network *network, tn_value_id x) {
    uint64_t width = network->architecture->width;
    tn_value_id normed = tn__norm(network, TN_OP_LAYER_NORM, "blk.#.attn_norm", x), qkv[3];
    for (uint64_t i = 0; i < 3; i++)
        qkv[i] =
            tn__linear(network, "blk.#.attn_qkv", normed, width, (tn__rows){i * width, width, 3 * width}, true);
    tn_value_id mixed = tn__keep_outputs(network, tn__self_attention(network, qkv[0], qkv[1], qkv[2], false));
    x = tn__keep_outputs(network, x);
    return tn__sum(network, x, tn__linear(network, "blk.#.attn_output", mixed, width, tn__all_rows(width), true));
}

static tn_value_id feed_forward(tn__network *network, tn_value_id x) {
    uint64_t width = network->architecture->width, hidden = network->architecture->hidden_width;
    tn_value_id normed = tn__norm(network, TN_OP_LAYER_NORM, "blk.#.ffn_norm", x);
    tn_value_id up = tn__linear(network, "blk.#.ffn_up", normed, width, tn__all_rows(hidden), true);
    tn_value_id active = tn__activation(network, TN_ACTIVATION_GELU_TANH, up, TN_NO_VALUE);
    return tn__sum(network, x, tn__linear(network, "blk.#.ffn_down", active, hidden, tn__all_rows(width), true));
}

static tn_value_id build(tn__network *network) {
    const tn__architecture *self = network->architecture;
    tn_value_id x = tn__embed(network);
    x = tn__sum(network, x, tn__lookup(network, "position_embd", self->trained_context, tn__positions(network)));
    for (; network->layer < self->layer_count; network->layer++)
        x = feed_forward(network, attention(network, x));
    return tn__logits(network, TN_OP_LAYER_NORM, x);
}

const tn__family tn__gpt2 = {"gpt2", "transformer.", aliases, read_settings, build};
