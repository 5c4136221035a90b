/* Gemma 4: as Gemma 3, with normalised values and larger heads in the layers that have no window. The small models
 * give each layer an embedding of its own, and their last layers borrow caches. A large one has experts beside the
 * hidden layer. */
#include <math.h>
#include <stdlib.h>

#include "models/network.h"

static const tn__alias aliases[] = {
    {"per_layer_token_embd", "embed_tokens_per_layer", TN__PLAIN},
    {"per_layer_model_proj", "per_layer_model_projection", TN__PLAIN},
    {"per_layer_proj_norm", "per_layer_projection_norm", TN__PLAIN},
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm", TN__PLAIN},
    {"blk.#.ffn_norm", "layers.#.pre_feedforward_layernorm", TN__PLAIN},
    {"blk.#.post_ffw_norm", "layers.#.post_feedforward_layernorm", TN__PLAIN},
    {"blk.#.post_ffw_norm_1", "layers.#.post_feedforward_layernorm_1", TN__PLAIN},
    {"blk.#.pre_ffw_norm_2", "layers.#.pre_feedforward_layernorm_2", TN__PLAIN},
    {"blk.#.post_ffw_norm_2", "layers.#.post_feedforward_layernorm_2", TN__PLAIN},
    {"blk.#.ffn_gate_inp", "layers.#.router.proj", TN__PLAIN},
    {"blk.#.ffn_gate_inp.scale$", "layers.#.router.scale$", TN__PLAIN},
    {"blk.#.ffn_down_exps.scale$", "layers.#.router.per_expert_scale$", TN__PLAIN},
    {"blk.#.ffn_gate_exps", "layers.#.experts.gate_up_proj$", TN__FIRST_HALF},
    {"blk.#.ffn_gate_exps", "layers.#.experts.*.gate_proj", TN__EACH_EXPERT},
    {"blk.#.ffn_up_exps", "layers.#.experts.gate_up_proj$", TN__SECOND_HALF},
    {"blk.#.ffn_up_exps", "layers.#.experts.*.up_proj", TN__EACH_EXPERT},
    {"blk.#.ffn_down_exps", "layers.#.experts.down_proj$", TN__PLAIN},
    {"blk.#.ffn_down_exps", "layers.#.experts.*.down_proj", TN__EACH_EXPERT},
    {"blk.#.inp_gate", "layers.#.per_layer_input_gate", TN__PLAIN},
    {"blk.#.proj", "layers.#.per_layer_projection", TN__PLAIN},
    {"blk.#.post_norm", "layers.#.post_per_layer_input_norm", TN__PLAIN},
    {"blk.#.layer_output_scale", "layers.#.layer_scalar$", TN__PLAIN},
    {0},
};

static const tn__default defaults[] = {{"max_position_embeddings", 131072},  {"sliding_window", 512},
                                       {"hidden_size_per_layer_input", 256}, {"rope_theta", 1e6},
                                       {"partial_rotary_factor", 0.25},      {0}};

/* Newer files list by number the layers whose heads differ. Those must be the ones without a window, all alike. */
static void read_listed_heads(tn__settings *settings, tn__architecture *self, json_t *list) {
    const char *number;
    json_t *own, *first = json_object_iter_value(json_object_iter(list));
    bool usual = true;
    size_t wanted = 0;
    for (uint32_t i = 0; i < self->layer_count; i++)
        wanted += self->layer_kinds[i] == TN__FULL;
    json_object_foreach(list, number, own) {
        unsigned long layer = strtoul(number, NULL, 10);
        usual &= layer < self->layer_count && self->layer_kinds[layer] == TN__FULL && json_equal(own, first);
    }
    json_t *size = json_object_get(first, "head_dim"), *count = json_object_get(first, "num_key_value_heads");
    json_int_t key_size = size ? json_integer_value(size) : self->window_head_size;
    json_int_t cache_count = count ? json_integer_value(count) : self->window_cache_head_count;
    if (!usual || (first && json_object_size(list) != wanted) ||
        json_object_size(first) != (size_t) !!size + !!count || key_size < 1 || key_size > TN__MAX_HEAD_SIZE ||
        cache_count < 1 || cache_count > self->head_count) {
        tn__refuse(settings, TN_ERROR_UNSUPPORTED,
                   "per_layer_config in config.json must give all full_attention layers, and no others, one "
                   "head_dim and num_key_value_heads");
        return;
    }
    self->key_size = (uint32_t)key_size;
    self->cache_head_count = (uint32_t)cache_count;
}

static uint32_t first_of_kind(const tn__architecture *self, int kind) {
    const uint8_t *found = memchr(self->layer_kinds, kind, self->layer_count);
    return found ? (uint32_t)(found - self->layer_kinds) : 0;
}

static void read_heads(tn__settings *settings, tn__architecture *self) {
    uint32_t full = first_of_kind(self, TN__FULL), windowed = first_of_kind(self, TN__WINDOWED);
    self->keys_are_values = settings->model->gguf ? !tn__has_weight(settings, self, "blk.#.attn_v", full) &&
                                                        !tn__has_weight(settings, self, "blk.#.attn_qkv", full)
                                                  : tn__flag(settings, NULL, "attention_k_eq_v", false);
    self->head_count = tn__count(settings, "attention.head_count", "num_attention_heads", 8, 4096);
    settings->item = windowed;
    self->window_cache_head_count =
        tn__count(settings, "attention.head_count_kv[]", "num_key_value_heads", 4, 4096);
    self->window_head_size = tn__count(settings, "attention.key_length_swa", "head_dim", 256, TN__MAX_HEAD_SIZE);
    settings->item = full;
    self->cache_head_count =
        tn__count(settings, "attention.head_count_kv[]",
                  self->keys_are_values ? "num_global_key_value_heads" : NULL, self->window_cache_head_count, 4096);
    self->key_size = tn__count(settings, "attention.key_length", "global_head_dim", 512, TN__MAX_HEAD_SIZE);
    if (tn__json(settings, "per_layer_config"))
        read_listed_heads(settings, self, (json_t *)tn__json(settings, "per_layer_config"));
    self->value_size = self->key_size;
    if (self->head_count % self->cache_head_count || self->head_count % self->window_cache_head_count)
        tn__refuse(settings, TN_ERROR_FORMAT,
                   "its %u attention heads are no multiple of its %u and %u key and value heads", self->head_count,
                   self->window_cache_head_count, self->cache_head_count);

    /* A layer can only borrow from an earlier one of its kind. */
    static const char gguf[] = "attention.shared_kv_layers", config[] = "num_kv_shared_layers";
    if (tn__has(settings, gguf, config))
        self->borrowing_layers = tn__count_from(settings, gguf, config, TN__REQUIRED, 0,
                                                self->layer_count - 1 - (full > windowed ? full : windowed));
}

static void read_hidden(tn__settings *settings, tn__architecture *self) {
    settings->item = 0;
    self->hidden_width =
        tn__count(settings, "feed_forward_length[]", "intermediate_size", TN__REQUIRED, TN__MAX_WIDTH);
    settings->item = self->layer_count - 1;
    bool doubled = tn__real(settings, "feed_forward_length[]", NULL, 0) == 2 * self->hidden_width;
    self->doubled_hidden = tn__flag(settings, NULL, "use_double_wide_mlp", doubled);
    self->activation = tn__read_activation(settings, "hidden_activation", TN_ACTIVATION_GELU_TANH);
    if (tn__flag(settings, NULL, "enable_moe_block",
                 settings->model->gguf && tn__has_weight(settings, self, "blk.#.ffn_gate_inp", 0)))
        tn__read_experts(settings, self);
    self->experts.has_factors = true;
    static const char gguf[] = "embedding_length_per_layer_input", config[] = "hidden_size_per_layer_input";
    if (!strstr(settings->model->family, "unified") && tn__real(settings, gguf, config, 0) > 0)
        self->layer_input_width =
            tn__count(settings, gguf, config, TN__REQUIRED, TN__MAX_WIDTH / self->layer_count);
}

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_window(settings, self, 6);
    if (!settings->model->gguf)
        self->layer_kinds[self->layer_count - 1] = TN__FULL;
    read_heads(settings, self);
    read_hidden(settings, self);
    self->rope.scaling = settings->model->gguf ? TN__UNSCALED : TN__PROPORTIONAL;
    tn__read_rope(settings, self, TN_PAIRING_HALVES);
    tn__read_window_rope(settings, self);
    self->epsilon = tn__real(settings, "attention.layer_norm_rms_epsilon", "rms_norm_eps", 1e-6);
    self->tied_output = tn__flag(settings, NULL, "tie_word_embeddings", true);
    self->attention_bias = tn__flag(settings, NULL, "attention_bias", false);
    self->logit_cap = tn__real(settings, "final_logit_softcapping", "final_logit_softcapping", 0);
    self->embedding_scale = sqrt(self->width);
    self->attention_scale = 1;
    self->head_norms = self->value_norms = self->post_norms = true;
}

static tn_value_id norm(tn__network *network, const char *name, tn_value_id x) {
    return tn__norm(network, TN_OP_RMS_NORM, name, x);
}

/* For all layers at once: a row of a second table, and a projection of the token's embedding. */
static tn_value_id make_layer_inputs(tn__network *network, tn_value_id x) {
    const tn__architecture *self = network->architecture;
    const tn__tensor *stored = tn__tensor_of(network, "per_layer_token_embd");
    uint64_t size = self->layer_input_width, width = size * self->layer_count;
    tn_value_id table = tn__matrix(network, "per_layer_token_embd",
                                   tn__all_rows(stored ? stored->dims[0] : self->vocabulary_size), width);
    tn_value_id own = tn_builder_add(network->builder, TN_OP_GATHER_ROWS,
                                     TN__IDS(table, network->step.inputs[TN__IN_TOKENS]), TN_NO_VALUE, NULL, 0);
    own = tn__scaled(network, own, sqrt((double)size), 0);
    x = tn__linear(network, "per_layer_model_proj", x, self->width, tn__all_rows(width), false);
    x = tn__norm_groups(network, TN_OP_RMS_NORM, "per_layer_proj_norm",
                        tn__scaled(network, x, 1 / sqrt(self->width), 0), size);
    return tn__scaled(network, tn__sum(network, x, own), M_SQRT1_2, 0);
}

static tn_value_id add_layer_input(tn__network *network, tn_value_id x) {
    uint64_t width = network->architecture->width, size = network->architecture->layer_input_width;
    tn_value_id own = tn__keep_outputs(
        network, tn__slice(network->builder, network->layer_inputs, 0, network->layer * size, size));
    tn_value_id y = tn__linear(network, "blk.#.inp_gate", x, width, tn__all_rows(size), false);
    y = tn__activation(network, network->architecture->activation, y, own);
    return tn__residual(network, x, tn__linear(network, "blk.#.proj", y, size, tn__all_rows(width), false),
                        "blk.#.post_norm");
}

/* The hidden layer, the router and the experts each normalise the residual their own way. */
static tn_value_id mix(tn__network *network, tn_value_id x) {
    const tn__architecture *self = network->architecture;
    tn_value_id dense = tn__gated_hidden(network, norm(network, "blk.#.ffn_norm", x), false);
    dense = norm(network, "blk.#.post_ffw_norm_1", dense);
    tn_value_id scores = tn__linear(network, "blk.#.ffn_gate_inp", norm(network, "blk.#.ffn_gate_inp.scale$", x),
                                    self->width, tn__all_rows(self->experts.count), false);
    scores = tn__scaled(network, scores, 1 / sqrt(self->width), 0);
    tn_value_id routed = tn__routed_hidden(network, norm(network, "blk.#.pre_ffw_norm_2", x), scores);
    return tn__residual(network, x, tn__sum(network, dense, norm(network, "blk.#.post_ffw_norm_2", routed)),
                        "blk.#.post_ffw_norm");
}

static tn_value_id layer(tn__network *network, tn_value_id x) {
    const tn__architecture *self = network->architecture;
    x = tn__attention(network, x);
    x = self->experts.count ? mix(network, x) : tn__feed_forward(network, x);
    if (self->layer_input_width)
        x = add_layer_input(network, x);
    if (network->settings.model->gguf && !tn__tensor_of(network, "blk.#.layer_output_scale"))
        return x;
    return tn__product(network, x, tn__repeated(network, "blk.#.layer_output_scale", self->width));
}

static tn_value_id build(tn__network *network) {
    tn_value_id x = tn__embed(network);
    if (network->architecture->layer_input_width)
        network->layer_inputs = make_layer_inputs(network, x);
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, x, layer));
}

const tn__family tn__gemma4 = {"gemma4",
                               "gemma4|gemma4_text|gemma4_unified|gemma4_unified_text",
                               {TN__TEXT_PREFIXES, aliases, NULL},
                               defaults,
                               read_settings,
                               build};
