/* GLM-4: a norm on both sides of each block, and one tensor for gate and up. Half of each head turns, in adjacent
 * pairs. */
#include "models/network.h"

static const tn__alias aliases[] = {
    {"blk.#.post_attention_norm", "layers.#.post_self_attn_layernorm", TN__PLAIN},
    {"blk.#.ffn_up", "layers.#.mlp.gate_up_proj", TN__PLAIN},
    {"blk.#.post_ffw_norm", "layers.#.post_mlp_layernorm", TN__PLAIN},
    {0},
};

static const tn__default defaults[] = {
    {"num_key_value_heads", 2},  {"head_dim", 128},        {"max_position_embeddings", 131072},
    {"rms_norm_eps", 1.5625e-7}, {"attention_bias", true}, {0}};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    /* Converting the text model of a GLM-4V reorders its rows. */
    bool reordered = tn__has(settings, "rope.dimension_sections", NULL);
    tn__read_partial_rope(settings, self, reordered ? TN_PAIRING_HALVES : TN_PAIRING_ADJACENT, 0.5);
    self->gguf_order = reordered ? TN__OTHER_ORDER : TN__SAME_ORDER;
    self->head_bias = self->attention_bias;
    self->attention_bias = false;
    self->post_norms = self->fused_hidden = true;
}

const tn__family tn__glm4 = {"glm4", "glm4", {"model.", aliases, NULL}, defaults, read_settings, tn__decoder};
