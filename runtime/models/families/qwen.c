/* Qwen2 and Qwen3: Llama's shape. Qwen2 has biases on its queries, keys and values. Qwen3 normalises its query and
 * key heads instead, and may have many narrow experts. */
#include "models/network.h"

static const tn__default qwen2_defaults[] = {
    {"num_key_value_heads", 32}, {"max_position_embeddings", 32768}, {"sliding_window", 4096}, {0}};
static const tn__default qwen3_defaults[] = {{"num_key_value_heads", 32},
                                             {"max_position_embeddings", 32768},
                                             {"sliding_window", 4096},
                                             {"head_dim", 128},
                                             {0}};
static const tn__default moe_defaults[] = {
    {"num_key_value_heads", 4},
    {"num_experts", 128},
    {"num_experts_per_tok", 8},
    {"moe_intermediate_size", 768},
    {"norm_topk_prob", false},
    {"sliding_window", 4096},
    {0},
};

static void read_qwen(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_rope(settings, self, TN_PAIRING_HALVES);
    if (tn__flag(settings, NULL, "use_sliding_window", false))
        tn__read_window(settings, self, UINT32_MAX);
}

/* Without experts, the first layers have no window. */
static void read_dense(tn__settings *settings, tn__architecture *self) {
    read_qwen(settings, self);
    if (!self->window || tn__has(settings, NULL, "layer_types"))
        return;
    uint32_t count = tn__count_from(settings, NULL, "max_window_layers", 28, 0, TN__MAX_LAYERS);
    memset(self->layer_kinds, TN__FULL, count);
}

static void read_qwen2(tn__settings *settings, tn__architecture *self) {
    read_dense(settings, self);
    self->attention_bias = false;
    self->head_bias = !settings->model->gguf;
}

static void read_qwen3(tn__settings *settings, tn__architecture *self) {
    read_dense(settings, self);
    self->head_norms = true;
}

static void read_moe(tn__settings *settings, tn__architecture *self) {
    read_qwen(settings, self);
    tn__read_experts(settings, self);
    self->head_norms = true;
}

const tn__family tn__qwen2 = {"qwen2", "qwen2", {"model.", NULL, NULL}, qwen2_defaults, read_qwen2, tn__decoder};
const tn__family tn__qwen3 = {"qwen3", "qwen3", {"model.", NULL, NULL}, qwen3_defaults, read_qwen3, tn__decoder};
const tn__family tn__qwen3_moe = {"qwen3moe",   "qwen3_moe", {"model.", NULL, NULL},
                                  moe_defaults, read_moe,    tn__decoder};
