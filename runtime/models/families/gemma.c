/* Gemma 2 and 3: a norm on both sides of each block, scaled embeddings, and windows in most layers. Gemma 2 caps
 * its scores and logits. Gemma 3 normalises its heads, and turns its windowed layers by another base. */
#include <math.h>

#include "models/network.h"

static const tn__alias aliases[] = {
    {"blk.#.attn_norm", "layers.#.input_layernorm", TN__LESS_ONE},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm", TN__LESS_ONE},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm", TN__LESS_ONE},
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm", TN__LESS_ONE},
    {"blk.#.ffn_norm", "layers.#.pre_feedforward_layernorm", TN__LESS_ONE},
    {"blk.#.post_ffw_norm", "layers.#.post_feedforward_layernorm", TN__LESS_ONE},
    {"output_norm", "norm", TN__LESS_ONE},
    {0},
};

static const tn__default gemma2_defaults[] = {
    {"num_attention_heads", 8},
    {"num_key_value_heads", 4},
    {"head_dim", 256},
    {"max_position_embeddings", 8192},
    {"query_pre_attn_scalar", 256},
    {"sliding_window", 4096},
    {"tie_word_embeddings", true},
    {"attn_logit_softcapping", 50},
    {"final_logit_softcapping", 30},
    {0},
};
static const tn__default gemma3_defaults[] = {
    {"num_attention_heads", 8},
    {"num_key_value_heads", 4},
    {"head_dim", 256},
    {"max_position_embeddings", 131072},
    {"query_pre_attn_scalar", 256},
    {"sliding_window", 4096},
    {"tie_word_embeddings", true},
    {"rope_theta", 1e6},
    {0},
};

/* A GGUF does not hold query_pre_attn_scalar. It is the head size in all but the 27B models, which are known by
 * their layers. */
static void read_gemma(tn__settings *settings, tn__architecture *self, uint32_t period, uint32_t layers_of_27b) {
    tn__read_llama_shape(settings, self);
    tn__read_rope(settings, self, TN_PAIRING_HALVES);
    tn__read_window(settings, self, period);
    double usual = self->layer_count == layers_of_27b ? (double)self->width / self->head_count : self->key_size;
    double scalar = tn__real(settings, NULL, "query_pre_attn_scalar", usual);
    if (scalar == 0)
        tn__refuse(settings, TN_ERROR_FORMAT, "query_pre_attn_scalar in config.json must be above 0");
    self->attention_scale = tn__real(settings, "attention.scale", NULL, 1 / sqrt(scalar));
    self->activation = tn__read_activation(settings, "hidden_activation", TN_ACTIVATION_GELU_TANH);
    self->logit_cap = tn__real(settings, "final_logit_softcapping", "final_logit_softcapping", 0);
    self->embedding_scale = sqrt(self->width);
    self->post_norms = true;
}

static void read_gemma2(tn__settings *settings, tn__architecture *self) {
    read_gemma(settings, self, 2, 46);
    self->attention_cap = tn__real(settings, "attn_logit_softcapping", "attn_logit_softcapping", 0);
}

static void read_gemma3(tn__settings *settings, tn__architecture *self) {
    read_gemma(settings, self, 6, 62);
    tn__read_window_rope(settings, self);
    tn__insist(settings, "attn_logit_softcapping", "attn_logit_softcapping", 0);
    self->head_norms = true;
}

const tn__family tn__gemma2 = {"gemma2",        "gemma2",    {"model.", aliases, NULL},
                               gemma2_defaults, read_gemma2, tn__decoder};
const tn__family tn__gemma3 = {"gemma3",        "gemma3|gemma3_text", {TN__TEXT_PREFIXES, aliases, NULL},
                               gemma3_defaults, read_gemma3,          tn__decoder};
