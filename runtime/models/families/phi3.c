/* Phi-3 and Phi-4: Llama's shape in fused tensors, often with LongRoPE. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"blk.#.attn_qkv", "layers.#.self_attn.qkv_proj", TN__PLAIN},
    {"blk.#.ffn_up", "layers.#.mlp.gate_up_proj", TN__PLAIN},
    {0},
};

static const tn__default defaults[] = {
    {"max_position_embeddings", 4096}, {"original_max_position_embeddings", 4096}, {"rms_norm_eps", 1e-5}, {0}};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_partial_rope(settings, self, TN_PAIRING_HALVES, 1);
    /* The models with a long context state a window that is longer still. */
    if (tn__real(settings, "attention.sliding_window", "sliding_window", 0) < self->trained_context)
        tn__read_window(settings, self, UINT32_MAX);
    self->fused_attention = !tn__has_weight(settings, self, "blk.#.attn_q", 0);
    self->fused_hidden = true;
}

const tn__family tn__phi3 = {"phi3", "phi3", {"model.", aliases, NULL}, defaults, read_settings, tn__decoder};
