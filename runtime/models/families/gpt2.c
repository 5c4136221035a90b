/* GPT-2: learned positions, layer norms, biases everywhere, and one tensor for queries, keys and values. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"token_embd", "wte", TN__PLAIN},
    {"position_embd", "wpe", TN__PLAIN},
    {"blk.#.attn_norm", "h.#.ln_1", TN__PLAIN},
    {"blk.#.attn_qkv", "h.#.attn.c_attn", TN__INPUTS_FIRST},
    {"blk.#.attn_output", "h.#.attn.c_proj", TN__INPUTS_FIRST},
    {"blk.#.ffn_norm", "h.#.ln_2", TN__PLAIN},
    {"blk.#.ffn_up", "h.#.mlp.c_fc", TN__INPUTS_FIRST},
    {"blk.#.ffn_down", "h.#.mlp.c_proj", TN__INPUTS_FIRST},
    {"output_norm", "ln_f", TN__PLAIN},
    {0},
};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_heads(settings, self);
    self->activation = tn__read_activation(settings, "activation_function", TN_ACTIVATION_GELU_TANH);
    self->hidden_width = tn__count(settings, "feed_forward_length", "n_inner", 4 * self->width, TN__MAX_WIDTH);
    self->epsilon = tn__real(settings, "attention.layer_norm_epsilon", "layer_norm_epsilon", 1e-5);
    self->tied_output = tn__flag(settings, NULL, "tie_word_embeddings", true);
    self->attention_scale = tn__flag(settings, NULL, "scale_attn_weights", true) ? 0 : 1;
    self->scale_by_layer = tn__flag(settings, NULL, "scale_attn_by_inverse_layer_idx", false);
    self->learned_positions = self->fused_attention = self->attention_bias = self->hidden_bias = true;
    self->layer_norms = self->ungated_hidden = true;
}

static tn_value_id layer(tn__network *network, tn_value_id x) {
    return tn__feed_forward(network, tn__attention(network, x));
}

static tn_value_id build(tn__network *network) {
    tn_value_id x = tn__embed(network);
    x = tn__sum(
        network, x,
        tn__lookup(network, "position_embd", network->architecture->trained_context, tn__positions(network)));
    return tn__logits(network, TN_OP_LAYER_NORM, tn__layers(network, x, layer));
}

const tn__family tn__gpt2 = {"gpt2", "gpt2", {"transformer.", aliases, NULL}, NULL, read_settings, build};
