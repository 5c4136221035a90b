/* gpt-oss: attention with sinks and a window in every other layer, then experts with biases and a clamped gate. */
#include "models/network.h"

#define EXPERTS "layers.#.mlp.experts."

/* Experts in MXFP4 have a suffix, and their outputs first. */
static const tn__alias aliases[] = {
    {"blk.#.attn_sinks", "layers.#.self_attn.sinks$", TN__PLAIN},
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm", TN__PLAIN},
    {"blk.#.ffn_gate_inp", "layers.#.mlp.router", TN__PLAIN},
    {"blk.#.ffn_gate_exps", EXPERTS "gate_up_proj$", TN__EVEN_COLUMNS},
    {"blk.#.ffn_gate_exps", EXPERTS "gate_up_proj", TN__EVEN_ROWS},
    {"blk.#.ffn_gate_exps.bias$", EXPERTS "gate_up_proj_bias$", TN__EVEN_ROWS},
    {"blk.#.ffn_up_exps", EXPERTS "gate_up_proj$", TN__ODD_COLUMNS},
    {"blk.#.ffn_up_exps", EXPERTS "gate_up_proj", TN__ODD_ROWS},
    {"blk.#.ffn_up_exps.bias$", EXPERTS "gate_up_proj_bias$", TN__ODD_ROWS},
    {"blk.#.ffn_down_exps", EXPERTS "down_proj$", TN__INPUTS_FIRST},
    {"blk.#.ffn_down_exps", EXPERTS "down_proj", TN__PLAIN},
    {"blk.#.ffn_down_exps.bias$", EXPERTS "down_proj_bias$", TN__PLAIN},
    {0},
};

/* The published models do not truncate YaRN's ramp, and their first GGUFs had no key to say so. */
static const tn__default defaults[] = {
    {"num_key_value_heads", 8},
    {"head_dim", 64},
    {"max_position_embeddings", 131072},
    {"rms_norm_eps", 1e-5},
    {"rope_theta", 150000},
    {"sliding_window", 128},
    {"attention_bias", true},
    {"num_local_experts", 128},
    {"num_experts_per_tok", 4},
    {"gpt-oss.rope.scaling.yarn_truncate", false},
    {0},
};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__require_rope(settings);
    tn__read_llama_shape(settings, self);
    tn__read_rope(settings, self, TN_PAIRING_HALVES);
    tn__read_window(settings, self, 2);
    tn__read_experts(settings, self);
    self->activation = TN_ACTIVATION_CLAMPED_SWISH;
    self->activation_limit = tn__real(settings, NULL, "swiglu_limit", 7);
    self->activation_scale = tn__real(settings, NULL, "swiglu_alpha", 1.702);
    if (self->activation_limit == 0 || self->activation_scale == 0)
        tn__refuse(settings, TN_ERROR_FORMAT, "swiglu_limit and swiglu_alpha in config.json must be above 0");
    self->experts.sharing = TN_SHARING_CHOSEN;
    self->experts.biased = self->sinks = true;
}

static tn_value_id layer(tn__network *network, tn_value_id x) {
    x = tn__attention(network, x);
    return tn__sum(network, x,
                   tn__hidden(network, tn__norm(network, TN_OP_RMS_NORM, "blk.#.post_attention_norm", x)));
}

static tn_value_id build(tn__network *network) {
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, tn__embed(network), layer));
}

const tn__family tn__gpt_oss = {"gpt-oss", "gpt_oss", {"model.", aliases, NULL}, defaults, read_settings, build};
