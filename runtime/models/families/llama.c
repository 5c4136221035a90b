/* Llama, and the many models of its shape: RMS norms, RoPE, grouped heads and a gated hidden layer. Mistral adds a
 * window and Mixtral experts; a GGUF calls both llama. */
#include "models/network.h"

static const tn__alias mixtral_aliases[] = {
    {"blk.#.ffn_gate_inp", "layers.#.block_sparse_moe.gate", TN__PLAIN},
    {"blk.#.ffn_gate_exps", "layers.#.block_sparse_moe.experts.*.w1", TN__EACH_EXPERT},
    {"blk.#.ffn_up_exps", "layers.#.block_sparse_moe.experts.*.w3", TN__EACH_EXPERT},
    {"blk.#.ffn_down_exps", "layers.#.block_sparse_moe.experts.*.w2", TN__EACH_EXPERT},
    {0},
};

static const tn__default mistral_defaults[] = {{"num_key_value_heads", 8}, {"sliding_window", 4096}, {0}};
static const tn__default mixtral_defaults[] = {
    {"num_key_value_heads", 8}, {"rms_norm_eps", 1e-5},     {"rope_theta", 1e6},
    {"num_local_experts", 8},   {"num_experts_per_tok", 2}, {0},
};

static void read_llama(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_experts(settings, self);
    tn__read_reordered_rope(settings, self);
}

static void read_mistral(tn__settings *settings, tn__architecture *self) {
    read_llama(settings, self);
    tn__read_window(settings, self, UINT32_MAX);
}

/* Llama knows Mixtral's names too, for a PEFT adapter on a GGUF. */
const tn__family tn__llama = {"llama", "llama", {"model.", mixtral_aliases, NULL}, NULL, read_llama, tn__decoder};
const tn__family tn__mistral = {NULL,         "mistral|ministral", {"model.", NULL, NULL}, mistral_defaults,
                                read_mistral, tn__decoder};
const tn__family tn__mixtral = {NULL,         "mixtral",  {"model.", mixtral_aliases, NULL}, mixtral_defaults,
                                read_mistral, tn__decoder};
