/* Phi-1 to Phi-2: one layer norm feeds both attention and an ungated hidden layer. Part of each head turns, and
 * everything has a bias. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_layernorm", TN__PLAIN},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_layernorm", TN__PLAIN},
    {"blk.#.attn_output", "layers.#.self_attn.dense", TN__PLAIN},
    {"blk.#.ffn_up", "layers.#.mlp.fc1", TN__PLAIN},
    {"blk.#.ffn_down", "layers.#.mlp.fc2", TN__PLAIN},
    {"output_norm", "final_layernorm", TN__PLAIN},
    {0},
};

static const tn__default defaults[] = {{"max_position_embeddings", 2048}, {0}};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_partial_rope(settings, self, TN_PAIRING_HALVES, 0.5);
    self->activation = tn__read_activation(settings, "hidden_act", TN_ACTIVATION_GELU_TANH);
    self->epsilon = tn__real(settings, "attention.layer_norm_epsilon", "layer_norm_eps", 1e-5);
    self->head_norms = tn__flag(settings, NULL, "qk_layernorm",
                                settings->model->gguf && tn__has_weight(settings, self, "blk.#.attn_q_norm", 0));
    self->attention_bias = self->hidden_bias = self->output_bias = true;
    self->layer_norms = self->ungated_hidden = self->parallel = self->shared_norm = true;
}

const tn__family tn__phi2 = {"phi2", "phi", {"model.", aliases, NULL}, defaults, read_settings, tn__decoder};
