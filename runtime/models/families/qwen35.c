/* Qwen3.5: three layers of four have the gated delta rule in place of attention, whose result is gated too. Its
 * RoPE has sections for the axes of an image, which for text all turn by the same position. */
#include "models/network.h"

#define DELTA "layers.#.linear_attn."

static const tn__alias in_folder[] = {
    {"blk.#.attn_norm", "layers.#.input_layernorm", TN__LESS_ONE},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm", TN__LESS_ONE},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm", TN__LESS_ONE},
    {"blk.#.attn_qkv", DELTA "in_proj_qkv", TN__PLAIN},
    {"blk.#.attn_gate", DELTA "in_proj_z", TN__PLAIN},
    {"blk.#.ssm_beta", DELTA "in_proj_b", TN__PLAIN},
    {"blk.#.ssm_alpha", DELTA "in_proj_a", TN__PLAIN},
    {"blk.#.ssm_conv1d", DELTA "conv1d", TN__PLAIN},
    {"blk.#.ssm_dt", DELTA "dt_bias$", TN__PLAIN},
    {"blk.#.ssm_a$", DELTA "A_log$", TN__LOG_OF_NEGATIVE},
    {"blk.#.ssm_norm", DELTA "norm", TN__PLAIN},
    {"blk.#.ssm_out", DELTA "out_proj", TN__PLAIN},
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm", TN__LESS_ONE},
    {"blk.#.ffn_gate_inp_shexp", "layers.#.mlp.shared_expert_gate", TN__PLAIN},
    {"output_norm", "norm", TN__LESS_ONE},
    {0},
};
static const tn__alias in_gguf[] = {
    {"blk.#.ssm_beta", "blk.#.ssm_beta_alpha", TN__FIRST_HALF},
    {"blk.#.ssm_alpha", "blk.#.ssm_beta_alpha", TN__SECOND_HALF},
    {0},
};

static const tn__default dense_defaults[] = {{"num_attention_heads", 16},
                                             {"num_key_value_heads", 4},
                                             {"head_dim", 256},
                                             {"max_position_embeddings", 32768},
                                             {0}};
static const tn__default moe_defaults[] = {{"num_attention_heads", 16},
                                           {"num_key_value_heads", 2},
                                           {"head_dim", 256},
                                           {"max_position_embeddings", 32768},
                                           {"num_experts", 256},
                                           {"num_experts_per_tok", 8},
                                           {"moe_intermediate_size", 512},
                                           {0}};

static void read_layers(tn__settings *settings, tn__architecture *self) {
    if (!settings->model->gguf && tn__read_layer_kinds(settings, self))
        return;
    bool listed = tn__lists_layers(settings, self, "attention.recurrent_layers", NULL);
    uint32_t period = tn__count(settings, "full_attention_interval", "full_attention_interval", 4, UINT32_MAX);
    for (settings->item = 0; settings->item < self->layer_count; settings->item++)
        if (listed ? tn__flag(settings, "attention.recurrent_layers[]", NULL, false)
                   : (settings->item + 1) % period != 0)
            self->layer_kinds[settings->item] = TN__RECURRENT;
}

static void read_delta_rule(tn__settings *settings, tn__architecture *self) {
    static const char *const activations[] = {"silu", "swish", NULL};
    tn__recurrence *shape = &self->recurrence;
    tn__choice(settings, NULL, "hidden_act", activations, 0);
    tn__choice(settings, NULL, "output_gate_type", activations, 0);
    shape->taps = tn__count_from(settings, "ssm.conv_kernel", "linear_conv_kernel_dim", 4, 2, TN__MAX_TAPS);
    shape->state_size = tn__count(settings, "ssm.state_size", "linear_key_head_dim", 128, TN__MAX_HEAD_SIZE);
    shape->group_count = tn__count(settings, "ssm.group_count", "linear_num_key_heads", 16, 4096);
    shape->step_count = tn__count(settings, "ssm.time_step_rank", "linear_num_value_heads", 32, 4096);
    uint32_t size = tn__count(settings, NULL, "linear_value_head_dim", 128, TN__MAX_HEAD_SIZE);
    shape->width = tn__count(settings, "ssm.inner_size", NULL, size * shape->step_count,
                             TN__MAX_HEAD_SIZE * shape->step_count);
    if (shape->width % shape->step_count || shape->step_count % shape->group_count)
        tn__refuse(settings, TN_ERROR_FORMAT,
                   "its linear attention of width %u does not divide into %u value heads for %u key heads",
                   shape->width, shape->step_count, shape->group_count);
    shape->inner_epsilon = 1e-6;
    /* Conversion to GGUF reorders the value heads. */
    shape->grouping = settings->model->gguf ? TN_GROUPING_CYCLE : TN_GROUPING_RUNS;
    self->gguf_order = TN__OTHER_ORDER;
}

static void read_dense(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_partial_rope(settings, self, TN_PAIRING_HALVES, 0.25);
    read_layers(settings, self);
    read_delta_rule(settings, self);
    tn__insist(settings, NULL, "attn_output_gate", true);
    if (self->key_size != self->value_size)
        tn__refuse(settings, TN_ERROR_FORMAT, "its key and value heads must be of one size, not %u and %u",
                   self->key_size, self->value_size);
    self->head_norms = self->gated_attention = true;
}

static void read_moe(tn__settings *settings, tn__architecture *self) {
    tn__experts *experts = &self->experts;
    self->hidden_width = experts->shared_width = tn__count(settings, "expert_shared_feed_forward_length",
                                                           "shared_expert_intermediate_size", 512, TN__MAX_WIDTH);
    read_dense(settings, self);
    tn__read_experts(settings, self);
    experts->sharing = TN_SHARING_CHOSEN;
    experts->shared_gate = true;
}

static tn_value_id layer(tn__network *network, tn_value_id x) {
    bool recurrent = network->architecture->layer_kinds[network->layer] == TN__RECURRENT;
    x = recurrent ? tn__delta_block(network, x) : tn__attention(network, x);
    return tn__sum(network, x,
                   tn__hidden(network, tn__norm(network, TN_OP_RMS_NORM, "blk.#.post_attention_norm", x)));
}

static tn_value_id build(tn__network *network) {
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, tn__embed(network), layer));
}

const tn__family tn__qwen35 = {
    "qwen35", "qwen3_5|qwen3_5_text", {TN__TEXT_PREFIXES, in_folder, in_gguf}, dense_defaults, read_dense, build};
const tn__family tn__qwen35_moe = {
    "qwen35moe", "qwen3_5_moe|qwen3_5_moe_text", {TN__TEXT_PREFIXES, in_folder, in_gguf}, moe_defaults, read_moe,
    build};
