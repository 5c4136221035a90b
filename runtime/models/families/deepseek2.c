/* DeepSeek V2 and V3, and GLM-4.7-Flash: latent attention, then routed and shared experts in all but the first
 * layers. The matrices that would make each head's key and value from the cached row are applied to its query and
 * its result instead. */
#include <math.h>

#include "models/network.h"

/* Whatever rms_norm_eps is. */
#define LATENT_EPSILON 1e-6

static const tn__alias in_folder[] = {
    {"blk.#.attn_q_a", "layers.#.self_attn.q_a_proj", TN__PLAIN},
    {"blk.#.attn_q_a_norm", "layers.#.self_attn.q_a_layernorm", TN__PLAIN},
    {"blk.#.attn_q_b", "layers.#.self_attn.q_b_proj", TN__PLAIN},
    {"blk.#.attn_kv_a_mqa", "layers.#.self_attn.kv_a_proj_with_mqa", TN__PLAIN},
    {"blk.#.attn_kv_a_norm", "layers.#.self_attn.kv_a_layernorm", TN__PLAIN},
    {"blk.#.attn_k_b", "layers.#.self_attn.kv_b_proj", TN__LATENT_KEYS},
    {"blk.#.attn_v_b", "layers.#.self_attn.kv_b_proj", TN__LATENT_VALUES},
    {"blk.#.exp_probs_b", "layers.#.mlp.gate.e_score_correction_bias$", TN__PLAIN},
    {0},
};
static const tn__alias in_gguf[] = {
    {"blk.#.attn_k_b", "blk.#.attn_kv_b", TN__LATENT_KEYS},
    {"blk.#.attn_v_b", "blk.#.attn_kv_b", TN__LATENT_VALUES},
    {0},
};

static const tn__default v2_defaults[] = {{"max_position_embeddings", 2048}, {"q_lora_rank", 1536},
                                          {"n_routed_experts", 64},          {"n_shared_experts", 2},
                                          {"moe_intermediate_size", 1407},   {0}};
static const tn__default v3_defaults[] = {{"max_position_embeddings", 4096},
                                          {"q_lora_rank", 1536},
                                          {"n_routed_experts", 256},
                                          {"n_shared_experts", 1},
                                          {"moe_intermediate_size", 2048},
                                          {"num_experts_per_tok", 8},
                                          {"n_group", 8},
                                          {"topk_group", 4},
                                          {"norm_topk_prob", true},
                                          {"routed_scaling_factor", 2.5},
                                          {"num_nextn_predict_layers", 1},
                                          {0}};
static const tn__default glm_defaults[] = {{"max_position_embeddings", 202752},
                                           {"q_lora_rank", 768},
                                           {"qk_nope_head_dim", 192},
                                           {"v_head_dim", 256},
                                           {"rms_norm_eps", 1e-5},
                                           {"n_routed_experts", 64},
                                           {"n_shared_experts", 1},
                                           {"moe_intermediate_size", 1536},
                                           {"num_experts_per_tok", 4},
                                           {"norm_topk_prob", true},
                                           {"routed_scaling_factor", 1.8},
                                           {0}};

/* A newer GGUF gives the sizes of the cached row as those of a head, and a head's own under other keys. */
static void read_attention(tn__settings *settings, tn__architecture *self, bool adjacent) {
    bool in_file = settings->model->gguf;
    uint32_t turned = tn__count(settings, "rope.dimension_count", "qk_rope_head_dim", 64, TN__MAX_HEAD_SIZE / 2);
    uint32_t still = tn__count(settings, NULL, "qk_nope_head_dim", 128, TN__MAX_HEAD_SIZE / 2);
    self->head_count = tn__count(settings, "attention.head_count", "num_attention_heads", TN__REQUIRED, 4096);
    self->cache_head_count = 1;
    self->key_size = tn__count_from(settings, "attention.key_length_mla|attention.key_length", NULL, still + turned,
                                    turned + 1, TN__MAX_HEAD_SIZE);
    self->value_size = tn__count(settings, "attention.value_length_mla|attention.value_length", "v_head_dim", 128,
                                 TN__MAX_HEAD_SIZE);
    self->latent.rank =
        tn__count(settings, "attention.kv_lora_rank", "kv_lora_rank", 512, TN__MAX_HEAD_SIZE - turned);
    if (tn__real(settings, "attention.q_lora_rank", "q_lora_rank", 0) > 0)
        self->latent.query_rank =
            tn__count(settings, "attention.q_lora_rank", "q_lora_rank", TN__REQUIRED, TN__MAX_WIDTH);
    tn__read_rope_over(settings, self, adjacent ? TN_PAIRING_ADJACENT : TN_PAIRING_HALVES, turned);
    tn__insist(settings, "attention.temperature_scale", NULL, 0);
    /* This family's GGUFs hold a tenth of the weight. */
    self->rope.whole_weight *= in_file ? 10 : 1;
    self->attention_scale =
        pow(tn__yarn_gain(self->rope.factor, self->rope.whole_weight), 2) / sqrt(self->key_size);
}

static void read_groups(tn__settings *settings, tn__experts *experts) {
    uint32_t count = tn__count(settings, "expert_group_count", "n_group", 1, experts->count);
    uint32_t kept = tn__count(settings, "expert_group_used_count", "topk_group", count, count),
             size = experts->count / count;
    if (kept == count)
        return;
    if (experts->count % count || kept * size < experts->used || size < 1U + experts->sigmoid)
        tn__refuse(settings, TN_ERROR_FORMAT, "%u of its %u experts cannot be chosen from %u of %u equal groups",
                   experts->used, experts->count, kept, count);
    experts->group_count = count;
    experts->kept_groups = kept;
}

static void read_deepseek(tn__settings *settings, tn__architecture *self, bool sigmoid, bool grouped,
                          bool adjacent) {
    tn__experts *experts = &self->experts;
    read_attention(settings, self, adjacent);
    tn__read_llama_layers(settings, self);
    tn__read_experts(settings, self);
    if (!experts->count)
        return;
    bool normalised = tn__flag(settings, "expert_weights_norm", "norm_topk_prob", false);
    experts->sigmoid = sigmoid;
    experts->sharing = sigmoid ? (normalised ? TN_SHARING_PROPORTIONAL : TN_SHARING_SCORES)
                               : (normalised ? TN_SHARING_CHOSEN : TN_SHARING_ALL);
    experts->scale = tn__real(settings, "expert_weights_scale", "routed_scaling_factor", 0);
    if (tn__real(settings, "expert_shared_count", "n_shared_experts", 0) > 0)
        experts->shared_width = experts->width * tn__count(settings, "expert_shared_count", "n_shared_experts",
                                                           TN__REQUIRED, TN__MAX_WIDTH / experts->width);
    if (grouped)
        read_groups(settings, experts);
}

/* A GGUF of either version comes here. One that names no gating function is of V3 if it has the biases. */
static void read_v2(tn__settings *settings, tn__architecture *self) {
    static const char *const scorings[] = {"softmax", NULL}, *const methods[] = {"greedy", "group_limited_greedy",
                                                                                 NULL};
    enum { SOFTMAX = 1, SIGMOID };
    const tn_model *model = settings->model;
    bool has_biases =
        model->gguf && tn__locate(model, NULL, "blk.#.exp_probs_b", self->layer_count - 1, 0, "bias").tensor;
    uint32_t gating = tn__count(settings, "expert_gating_func", NULL, has_biases ? SIGMOID : SOFTMAX, SIGMOID);
    tn__choice(settings, NULL, "scoring_func", scorings, 0);
    read_deepseek(settings, self, gating == SIGMOID,
                  tn__choice(settings, NULL, "topk_method", methods, model->gguf != NULL), true);
}

static void read_v3(tn__settings *settings, tn__architecture *self) {
    static const char *const scorings[] = {"sigmoid", NULL};
    tn__choice(settings, NULL, "scoring_func", scorings, 0);
    read_deepseek(settings, self, true, true, tn__flag(settings, NULL, "rope_interleave", true));
}

static tn_value_id latent_norm(tn__network *network, const char *name, tn_value_id x, uint64_t rank) {
    tn_attribute epsilon = TN__REAL(EPSILON, LATENT_EPSILON);
    tn_value_id weight = tn__vector(network, name, "weight", tn__all_rows(rank), true);
    return tn_builder_add(network->builder, TN_OP_RMS_NORM, TN__IDS(x, weight), TN_NO_VALUE, &epsilon, 1);
}

static tn_value_id by_head(tn__network *network, const char *name, tn_value_id x, uint64_t width,
                           uint64_t row_count) {
    tn_value_id weights = tn__head_matrices(network, name, row_count, width);
    return tn_builder_add(network->builder, TN_OP_ROUTED_MATMUL, TN__IDS(x, weights), TN_NO_VALUE, NULL, 0);
}

/* A query head is the part that stays still, then the part that turns. So is attn_kv_a_mqa. */
static tn_value_id attend(tn__network *network, tn_value_id x) {
    const tn__architecture *self = network->architecture;
    uint64_t rank = self->latent.rank, query_rank = self->latent.query_rank, size = self->key_size;
    uint64_t turned = 2 * (uint64_t)self->rope.pair_count, still = size - turned;
    tn__rows heads = tn__all_rows(self->head_count * size);
    bool biased = self->attention_bias;
    tn_value_id queries[2], keys[2];
    tn_value_id q = query_rank
                        ? tn__linear(network, "blk.#.attn_q_a", x, self->width, tn__all_rows(query_rank), biased)
                        : tn__linear(network, "blk.#.attn_q", x, self->width, heads, false);
    keys[0] =
        tn__linear(network, "blk.#.attn_kv_a_mqa", x, self->width, (tn__rows){0, rank, rank + turned}, biased);
    keys[1] =
        tn__linear(network, "blk.#.attn_kv_a_mqa", x, self->width, (tn__rows){rank, turned, rank + turned}, biased);
    keys[0] = latent_norm(network, "blk.#.attn_kv_a_norm", keys[0], rank);
    if (query_rank)
        q = tn__linear(network, "blk.#.attn_q_b", latent_norm(network, "blk.#.attn_q_a_norm", q, query_rank),
                       query_rank, heads, false);
    queries[0] = by_head(network, "blk.#.attn_k_b", tn__slice(network->builder, q, size, 0, still), still, rank);
    queries[1] = tn__slice(network->builder, q, size, still, turned);
    tn__pass_over(network, "blk.#.attn_kv_b");
    return by_head(network, "blk.#.attn_v_b", tn__latent_attention(network, queries, keys), rank, self->value_size);
}

static tn_value_id layer(tn__network *network, tn_value_id x) {
    const tn__architecture *self = network->architecture;
    tn_value_id mixed = attend(network, tn__norm(network, TN_OP_RMS_NORM, "blk.#.attn_norm", x));
    x = tn__rejoin(network, "blk.#.attn_output", x, mixed, (uint64_t)self->head_count * self->value_size,
                   self->attention_bias);
    return tn__feed_forward(network, x);
}

static tn_value_id build(tn__network *network) {
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, tn__embed(network), layer));
}

const tn__family tn__deepseek2 = {"deepseek2", "deepseek_v2", {"model.", in_folder, in_gguf},
                                  v2_defaults, read_v2,       build};
const tn__family tn__deepseek3 = {NULL, "deepseek_v3|kimi_k2", {"model.", in_folder, NULL}, v3_defaults, read_v3,
                                  build};
const tn__family tn__glm4_lite = {NULL, "glm4_moe_lite", {"model.", in_folder, NULL}, glm_defaults, read_v3, build};
