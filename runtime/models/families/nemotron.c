/* Nemotron and Minitron: layer norms, and an ungated hidden layer with a squared ReLU. Half of each head turns. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"blk.#.attn_norm", "layers.#.input_layernorm", TN__LESS_ONE},
    {"blk.#.ffn_norm", "layers.#.post_attention_layernorm", TN__LESS_ONE},
    {"output_norm", "norm", TN__LESS_ONE},
    {0},
};

static const tn__default defaults[] = {{"max_position_embeddings", 4096}, {0}};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_partial_rope(settings, self, TN_PAIRING_HALVES, 0.5);
    self->activation = tn__read_activation(settings, "hidden_act", TN_ACTIVATION_RELU_SQUARED);
    self->epsilon = tn__real(settings, "attention.layer_norm_epsilon", "norm_eps", 1e-5);
    self->layer_norms = self->ungated_hidden = true;
}

const tn__family tn__nemotron = {"nemotron", "nemotron",    {"model.", aliases, NULL},
                                 defaults,   read_settings, tn__decoder};
