/* Qwen3's mixtures of experts: Llama's shape, with normalised query and key heads and many narrow experts. */
#include "models/network.h"

static const tn__default defaults[] = {
    {"num_key_value_heads", 4},
    {"num_experts", 128},
    {"num_experts_per_tok", 8},
    {"moe_intermediate_size", 768},
    {"norm_topk_prob", false},
    {"sliding_window", 4096},
    {0},
};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_experts(settings, self);
    tn__read_rope(settings, self, TN_PAIRING_HALVES);
    if (tn__flag(settings, NULL, "use_sliding_window", false))
        tn__read_window(settings, self, UINT32_MAX);
    self->head_norms = true;
}

const tn__family tn__qwen3_moe = {"qwen3moe", "qwen3_moe",   {"model.", NULL, NULL},
                                  defaults,   read_settings, tn__decoder};
