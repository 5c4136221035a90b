/* Granite: Llama's shape, in which embeddings, scores, residuals and logits each have a multiplier. Experts may
 * take the place of the hidden layer or stand beside it, and in Granite 4 Mamba 2 may take that of attention. */
#include "models/network.h"

#define SHARED "layers.#.shared_mlp."
#define ROUTED "layers.#.block_sparse_moe."

static const tn__alias aliases[] = {
    {"blk.#.ffn_gate", SHARED "input_linear", TN__FIRST_HALF},
    {"blk.#.ffn_up", SHARED "input_linear", TN__SECOND_HALF},
    {"blk.#.ffn_down", SHARED "output_linear", TN__PLAIN},
    {"blk.#.ffn_gate_shexp", SHARED "input_linear", TN__FIRST_HALF},
    {"blk.#.ffn_up_shexp", SHARED "input_linear", TN__SECOND_HALF},
    {"blk.#.ffn_down_shexp", SHARED "output_linear", TN__PLAIN},
    {"blk.#.ffn_gate_inp", ROUTED "router.layer|" ROUTED "router", TN__PLAIN},
    {"blk.#.ffn_gate_exps", ROUTED "input_linear|" ROUTED "experts.gate_up_proj$", TN__FIRST_HALF},
    {"blk.#.ffn_up_exps", ROUTED "input_linear|" ROUTED "experts.gate_up_proj$", TN__SECOND_HALF},
    {"blk.#.ffn_down_exps", ROUTED "output_linear|" ROUTED "experts.down_proj$", TN__PLAIN},
    {0},
};

static const tn__default dense_defaults[] = {{"attention_multiplier", 1}, {"max_position_embeddings", 2048}, {0}};
static const tn__default moe_defaults[] = {{"attention_multiplier", 1},
                                           {"max_position_embeddings", 2048},
                                           {"num_local_experts", 8},
                                           {"num_experts_per_tok", 2},
                                           {0}};
static const tn__default hybrid_defaults[] = {
    {"attention_multiplier", 1},
    {"num_local_experts", 8},
    {"num_experts_per_tok", 2},
    {"shared_intermediate_size", 1024},
    {"mamba_n_heads", 128},
    {"mamba_d_state", 256},
    {0},
};

static void read_granite(tn__settings *settings, tn__architecture *self, bool turns) {
    static const char gguf[] = "expert_shared_feed_forward_length", config[] = "shared_intermediate_size";
    tn__read_llama_shape(settings, self);
    if (turns)
        tn__read_reordered_rope(settings, self);
    tn__read_experts(settings, self);
    if (tn__real(settings, gguf, config, 0) > 0)
        self->hidden_width = tn__count(settings, gguf, config, TN__REQUIRED, TN__MAX_WIDTH);
    else if (self->experts.count)
        self->hidden_width = 0;
    self->experts.shared_width = self->experts.count ? self->hidden_width : 0;

    self->embedding_scale = tn__real(settings, "embedding_scale", "embedding_multiplier", 0);
    self->attention_scale = tn__real(settings, "attention.scale", "attention_multiplier", 0);
    self->residual_scale = tn__real(settings, "residual_scale", "residual_multiplier", 0);
    double divisor = tn__real(settings, "logit_scale", "logits_scaling", 0);
    self->logit_scale = divisor > 0 ? 1 / divisor : 0;
}

static void read_attending(tn__settings *settings, tn__architecture *self) {
    read_granite(settings, self, true);
}

/* Every GGUF comes here. It tells whether there is RoPE at all by a key that elsewhere means something else. */
static void read_hybrid(tn__settings *settings, tn__architecture *self) {
    static const char *const positions[] = {"nope", "rope", NULL};
    bool in_gguf = settings->model->gguf;
    if (!tn__read_layer_kinds(settings, self) && !in_gguf)
        memset(self->layer_kinds, TN__RECURRENT, self->layer_count);
    if (tn__has_layer(self, TN__RECURRENT))
        tn__read_mamba2(settings, self);
    read_granite(settings, self,
                 tn__flag(settings, "rope.scaling.finetuned", NULL, in_gguf) ||
                     tn__choice(settings, NULL, "position_embedding_type", positions, 0));
}

static tn_value_id layer(tn__network *network, tn_value_id x) {
    bool recurrent = network->architecture->layer_kinds[network->layer] == TN__RECURRENT;
    return tn__feed_forward(network, recurrent ? tn__mamba2_block(network, x) : tn__attention(network, x));
}

static tn_value_id build(tn__network *network) {
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, tn__embed(network), layer));
}

const tn__family tn__granite = {NULL, "granite", {"model.", NULL, NULL}, dense_defaults, read_attending, build};
const tn__family tn__granite_moe = {
    NULL, "granitemoe|granitemoeshared", {"model.", aliases, NULL}, moe_defaults, read_attending, build};
const tn__family tn__granite_hybrid = {"granite|granitehybrid|granitemoe",
                                       "granitemoehybrid",
                                       {"model.", aliases, NULL},
                                       hybrid_defaults,
                                       read_hybrid,
                                       build};
