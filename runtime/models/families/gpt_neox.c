/* GPT-NeoX and Pythia: layer norms, and an ungated hidden layer that usually runs beside attention. Part of each
 * head turns. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"token_embd", "embed_in", TN__PLAIN},
    {"blk.#.attn_qkv", "layers.#.attention.query_key_value", TN__HEAD_BY_HEAD},
    {"blk.#.attn_output", "layers.#.attention.dense", TN__PLAIN},
    {"blk.#.ffn_up", "layers.#.mlp.dense_h_to_4h", TN__PLAIN},
    {"blk.#.ffn_down", "layers.#.mlp.dense_4h_to_h", TN__PLAIN},
    {"output_norm", "final_layer_norm", TN__PLAIN},
    {"output", "embed_out", TN__PLAIN},
    {0},
};

static const tn__default defaults[] = {{"max_position_embeddings", 2048}, {"attention_bias", true}, {0}};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__insist(settings, NULL, "num_key_value_heads", self->head_count);
    tn__read_partial_rope(settings, self, TN_PAIRING_HALVES, 0.25);
    self->activation = tn__read_activation(settings, "hidden_act", TN_ACTIVATION_GELU_ERF);
    self->epsilon = tn__real(settings, "attention.layer_norm_epsilon", "layer_norm_eps", 1e-5);
    self->parallel = tn__flag(settings, "use_parallel_residual", "use_parallel_residual", true);
    self->layer_norms = self->ungated_hidden = self->fused_attention = self->hidden_bias = true;
}

const tn__family tn__gpt_neox = {"gptneox", "gpt_neox",    {"gpt_neox.", aliases, NULL},
                                 defaults,  read_settings, tn__decoder};
