/* Reading the settings that several families have. */
#include "models/architecture.h"

void tn__read_heads(tn__settings *settings, tn__architecture *self) {
    self->head_count =
        tn__count(settings, "attention.head_count", "num_attention_heads|n_head", TN__REQUIRED, 4096);
    self->cache_head_count =
        tn__count(settings, "attention.head_count_kv", "num_key_value_heads", self->head_count, 4096);
    if (self->head_count % self->cache_head_count)
        tn__refuse(settings, TN_ERROR_FORMAT,
                   "its %u attention heads are no multiple of its %u key and value heads", self->head_count,
                   self->cache_head_count);
    uint32_t share = self->width / self->head_count;
    if (!tn__has(settings, "attention.key_length", "head_dim") &&
        (self->width % self->head_count || share > TN__MAX_HEAD_SIZE))
        tn__refuse(settings, TN_ERROR_FORMAT,
                   "its width of %u does not divide into %u attention heads of at most %d", self->width,
                   self->head_count, TN__MAX_HEAD_SIZE);
    self->key_size = tn__count(settings, "attention.key_length", "head_dim", share, TN__MAX_HEAD_SIZE);
    self->value_size = tn__count(settings, "attention.value_length", "head_dim", self->key_size, TN__MAX_HEAD_SIZE);
}

int64_t tn__read_activation(tn__settings *settings, const char *config, int64_t absent) {
    static const char *const names[] = {"silu",  "swish", "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh",
                                        "relu2", NULL};
    static const int64_t kinds[] = {TN_ACTIVATION_SILU,        TN_ACTIVATION_SILU,      TN_ACTIVATION_GELU_ERF,
                                    TN_ACTIVATION_GELU_TANH,   TN_ACTIVATION_GELU_TANH, TN_ACTIVATION_GELU_TANH,
                                    TN_ACTIVATION_RELU_SQUARED};
    int index = tn__choice(settings, NULL, config, names, -1);
    return index < 0 ? absent : kinds[index];
}

void tn__read_llama_shape(tn__settings *settings, tn__architecture *self) {
    tn__read_heads(settings, self);
    tn__read_llama_layers(settings, self);
}

void tn__read_llama_layers(tn__settings *settings, tn__architecture *self) {
    self->hidden_width = tn__count(settings, "feed_forward_length", "intermediate_size|block_ff_dim",
                                   self->hidden_width, TN__MAX_WIDTH);
    self->activation = tn__read_activation(settings, "hidden_act", TN_ACTIVATION_SILU);
    self->epsilon = tn__real(settings, "attention.layer_norm_rms_epsilon", "rms_norm_eps|norm_eps", 1e-6);
    self->tied_output = tn__flag(settings, NULL, "tie_embedding|tie_word_embeddings", false);
    self->attention_bias = tn__flag(settings, NULL, "attention_bias", false);
    self->hidden_bias = tn__flag(settings, NULL, "mlp_bias", false);
}

bool tn__lists_layers(tn__settings *settings, const tn__architecture *self, const char *gguf, const char *config) {
    bool in_gguf = settings->model->gguf;
    uint64_t length = tn__length(settings, gguf, config);
    uint32_t wanted = self->layer_count + (in_gguf ? self->skipped_layers : 0);
    const char *key = in_gguf ? gguf : config;
    if (!key)
        return false;
    /* A GGUF may give one number for all layers. */
    if ((length || tn__has(settings, NULL, config)) && length != wanted)
        tn__refuse(settings, TN_ERROR_FORMAT, "%.*s%s lists %llu layers, but the model has %u",
                   (int)strcspn(key, "|"), key, in_gguf ? "" : " in config.json", (unsigned long long)length,
                   wanted);
    return length == wanted;
}

bool tn__read_layer_kinds(tn__settings *settings, tn__architecture *self) {
    static const char *const names[] = {
        "full_attention", "attention", "sliding_attention", "linear_attention", "mamba", "conv", NULL};
    static const uint8_t kinds[] = {TN__FULL, TN__FULL, TN__WINDOWED, TN__RECURRENT, TN__RECURRENT, TN__RECURRENT};
    if (!tn__lists_layers(settings, self, "attention.head_count_kv", "layer_types|layers_block_type"))
        return false;
    for (settings->item = 0; settings->item < self->layer_count; settings->item++)
        self->layer_kinds[settings->item] =
            tn__real(settings, "attention.head_count_kv[]", NULL, 1) == 0
                ? TN__RECURRENT
                : kinds[tn__choice(settings, NULL, "layer_types[]|layers_block_type[]", names, 0)];
    return true;
}

void tn__read_window(tn__settings *settings, tn__architecture *self, uint32_t period) {
    if (tn__real(settings, "attention.sliding_window", "sliding_window", 0) > 0)
        self->window = tn__count(settings, "attention.sliding_window", "sliding_window", TN__REQUIRED, INT32_MAX);
    if (!self->window || (!settings->model->gguf && tn__read_layer_kinds(settings, self)))
        return;
    bool listed = tn__lists_layers(settings, self, "attention.sliding_window_pattern", NULL);
    if (!listed)
        period =
            tn__count(settings, "attention.sliding_window_pattern", "sliding_window_pattern", period, UINT32_MAX);
    for (settings->item = 0; settings->item < self->layer_count; settings->item++)
        if (listed ? tn__flag(settings, "attention.sliding_window_pattern[]", NULL, false)
                   : (settings->item + 1) % period != 0)
            self->layer_kinds[settings->item] = TN__WINDOWED;
}

bool tn__has_layer(const tn__architecture *self, int kind) {
    return memchr(self->layer_kinds, kind, self->layer_count) != NULL;
}

bool tn__has_weight(const tn__settings *settings, const tn__architecture *self, const char *name, uint32_t layer) {
    return tn__locate(settings->model, &self->family->naming, name, layer, 0, "weight").tensor != NULL;
}

void tn__read_experts(tn__settings *settings, tn__architecture *self) {
    static const char gguf[] = "expert_count", config[] = "num_local_experts|num_experts|n_routed_experts";
    tn__experts *experts = &self->experts;
    if (tn__real(settings, gguf, config, 0) == 0)
        return;
    experts->count = tn__count(settings, gguf, config, TN__REQUIRED, TN__MAX_EXPERTS);
    experts->used =
        tn__count(settings, "expert_used_count", "num_experts_per_tok|top_k_experts", TN__REQUIRED, experts->count);
    experts->width = tn__count(settings, "expert_feed_forward_length",
                               "moe_intermediate_size|expert_intermediate_size", self->hidden_width, TN__MAX_WIDTH);
    experts->sharing =
        tn__flag(settings, "expert_weights_norm", "norm_topk_prob", true) ? TN_SHARING_CHOSEN : TN_SHARING_ALL;
}
