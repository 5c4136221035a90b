/* What the GGUFs of each family have of their own. */
#include <math.h>
#include <stdlib.h>

#include "convert/export.h"
#include "tokenizer/tokenizer.h"

/* The graph takes only the first of its types of token, and the file has them all. */
static tn_status finish_bert(tn__conversion *self, tn_error *error) {
    tn__recipe *types = tn__next_recipe(self, NULL, "token_types.weight");
    const tn__tensor *stored = ((const tn__weight *)types->stretches[0].weight->user)->tensor;
    uint64_t width = tn__architecture_of(self)->width, count = tn__element_count(stored) / width;
    (void)error;
    types->stretches[0] = (tn__stretch){count * width, .file = stored->file, .offset = stored->offset};
    types->stretch_count = 1;
    types->source_type = stored->type;
    types->tensor.rank = 2;
    types->tensor.dims[0] = count;
    types->tensor.dims[1] = width;
    self->writer.family = NULL;
    tn__gguf_put_u32(&self->writer, "tokenizer.ggml.token_type_count", (uint32_t)count);
    return TN_OK;
}

static tn_status finish_deepseek(tn__conversion *self, tn_error *error) {
    enum { SOFTMAX = 1, SIGMOID };
    const tn__architecture *shape = tn__architecture_of(self);
    const tn__experts *experts = &shape->experts;
    tn__gguf_writer *writer = &self->writer;
    uint32_t dense_count = 0;
    (void)error;
    for (const tn__recipe *each = NULL; (each = tn__next_recipe(self, each, ".ffn_up.weight"));)
        dense_count++;
    tn__gguf_put_u32(writer, "leading_dense_block_count", dense_count);
    tn__gguf_put_u32(writer, "attention.q_lora_rank", shape->latent.query_rank);
    tn__gguf_put_u32(writer, "attention.kv_lora_rank", shape->latent.rank);
    tn__gguf_put_u32(writer, "attention.key_length_mla", shape->key_size);
    tn__gguf_put_u32(writer, "attention.value_length_mla", shape->value_size);
    tn__gguf_put_u32(writer, "expert_shared_count", experts->count ? experts->shared_width / experts->width : 0);
    tn__gguf_put_u32(writer, "expert_gating_func", experts->sigmoid ? SIGMOID : SOFTMAX);
    tn__gguf_put_bool(writer, "expert_weights_norm",
                      experts->sharing == (experts->sigmoid ? TN_SHARING_PROPORTIONAL : TN_SHARING_CHOSEN));
    if (!experts->count)
        tn__gguf_put_u32(writer, "expert_feed_forward_length", shape->hidden_width);
    if (experts->scale > 0)
        tn__gguf_put_f32(writer, "expert_weights_scale", (float)experts->scale);
    if (experts->group_count) {
        tn__gguf_put_u32(writer, "expert_group_count", experts->group_count);
        tn__gguf_put_u32(writer, "expert_group_used_count", experts->kept_groups);
        if (!experts->sigmoid) /* it rates a group by its best two, as V3 does */
            tn__note_unread(self, "topk_method");
    }
    return TN_OK;
}

/* llama.cpp knows the 27B models, which have another scale, by their layers. */
static tn_status finish_gemma(tn__conversion *self, tn_error *error) {
    const tn__architecture *shape = tn__architecture_of(self);
    bool second = !shape->head_norms, is_27b = shape->layer_count == (second ? 46 : 62);
    double usual = 1 / sqrt(is_27b ? (double)shape->width / shape->head_count : shape->key_size);
    (void)error;
    if (fabs(shape->attention_scale / usual - 1) > 1e-6) {
        tn__gguf_put_f32(&self->writer, "attention.scale", (float)shape->attention_scale);
        tn__note_unread(self, "query_pre_attn_scalar");
    }
    if (second && (shape->attention_cap == 0 || shape->logit_cap == 0 || !shape->window))
        tn__note_unread(self, "null for attn_logit_softcapping, final_logit_softcapping or sliding_window");
    return TN_OK;
}

static tn_status finish_gemma4(tn__conversion *self, tn_error *error) {
    const tn__architecture *shape = tn__architecture_of(self);
    tn__gguf_writer *writer = &self->writer;
    (void)error;
    tn__gguf_put_u32(writer, "attention.key_length_swa", shape->window_head_size);
    tn__gguf_put_u32(writer, "attention.value_length_swa", shape->window_head_size);
    tn__gguf_put_u32(writer, "rope.dimension_count_swa", 2 * shape->window_rope.pair_count);
    tn__gguf_put_u32(writer, "attention.shared_kv_layers", shape->borrowing_layers);
    tn__gguf_put_u32(writer, "embedding_length_per_layer_input", shape->layer_input_width);
    /* The graph repeats the one number. */
    for (tn__recipe *each = NULL; (each = tn__next_recipe(self, each, ".layer_output_scale.weight"));)
        each->tensor.dims[0] = 1;
    return TN_OK;
}

static tn_status finish_gpt_neox(tn__conversion *self, tn_error *error) {
    (void)error;
    tn__gguf_put_bool(&self->writer, "use_parallel_residual", tn__architecture_of(self)->parallel);
    return TN_OK;
}

static tn_status finish_granite(tn__conversion *self, tn_error *error) {
    const tn__architecture *shape = tn__architecture_of(self);
    const struct {
        const char *key;
        double value;
    } scales[] = {{"attention.scale", shape->attention_scale},
                  {"embedding_scale", shape->embedding_scale},
                  {"residual_scale", shape->residual_scale},
                  {"logit_scale", shape->logit_scale > 0 ? 1 / shape->logit_scale : 1}};
    for (size_t i = 0; i < TN__COUNT(scales); i++)
        if (scales[i].value > 0)
            tn__gguf_put_f32(&self->writer, scales[i].key, (float)scales[i].value);
    /* Here the key says whether there is RoPE at all. */
    tn__gguf_put_bool(&self->writer, "rope.scaling.finetuned", shape->rope.pair_count);
    if (!shape->rope.pair_count && strcmp(self->convention->name, "granitemoe") == 0)
        tn__note_unread(self, "position_embedding_type");
    /* Without RoPE the order is of no account, but adapters expect the usual one. */
    return shape->gguf_order == TN__PAIRS_REORDERED ? TN_OK : tn__pair_neighbours(self, error);
}

static tn_status finish_lfm2(tn__conversion *self, tn_error *error) {
    tn__recipe *norm = tn__next_recipe(self, NULL, "output_norm.weight");
    char *name = strdup("token_embd_norm.weight");
    if (!name)
        return TN_FAIL_MEMORY(error);
    free(norm->tensor.name);
    norm->tensor.name = name;
    tn__gguf_put_u32(&self->writer, "shortconv.l_cache", tn__architecture_of(self)->recurrence.taps);
    return TN_OK;
}

static tn_status finish_mamba(tn__conversion *self, tn_error *error) {
    const tn__architecture *shape = tn__architecture_of(self);
    (void)error;
    tn__gguf_put_bool(&self->writer, "ssm.dt_b_c_rms", shape->recurrence.inner_epsilon > 0);
    if (shape->recurrence.width != 2 * shape->width)
        tn__note_unread(self, "expand or intermediate_size");
    return TN_OK;
}

static tn_status finish_mistral3(tn__conversion *self, tn_error *error) {
    (void)error;
    if (tn__architecture_of(self)->query_growth > 0)
        tn__gguf_put_f32(&self->writer, "attention.temperature_scale",
                         (float)tn__architecture_of(self)->query_growth);
    return TN_OK;
}

static tn_status finish_phi3(tn__conversion *self, tn_error *error) {
    (void)error;
    if (tn__architecture_of(self)->window)
        tn__note_unread(self, "sliding_window");
    return TN_OK;
}

/* In a folder the value heads of one key head lie together, and in a GGUF those of all key heads take turns. */
static tn_status deal_value_heads(const tn__conversion *self, tn_error *error) {
    static const struct {
        const char *ending;
        bool is_wide; /* a head has as many rows as its value is long, not one */
        bool columns;
    } tensors[] = {{".attn_qkv.weight", true, false},
                   {".attn_gate.weight", true, false},
                   {".ssm_conv1d.weight", true, false},
                   {".ssm_conv1d.bias", true, false},
                   {".ssm_out.weight", true, true},
                   {".ssm_beta.weight", false, false},
                   {".ssm_alpha.weight", false, false},
                   {".ssm_dt.bias", false, false},
                   {".ssm_a", false, false}};
    const tn__recurrence *scan = &tn__architecture_of(self)->recurrence;
    for (size_t i = 0; i < TN__COUNT(tensors); i++)
        for (tn__recipe *each = NULL; (each = tn__next_recipe(self, each, tensors[i].ending));)
            TN_TRY(tn__deal_out(each, tensors[i].columns, scan->step_count,
                                tensors[i].is_wide ? scan->width / scan->step_count : 1, scan->group_count, error));
    return TN_OK;
}

static tn_status finish_qwen35(tn__conversion *self, tn_error *error) {
    static const int32_t usual_sections[] = {11, 11, 10, 0};
    tn__settings settings = {.model = self->source};
    const json_t *sections = tn__json(&settings, "rope_parameters.mrope_section|rope_scaling.mrope_section");
    tn__gguf_begin_array(&self->writer, "rope.dimension_sections", TN__GGUF_I32, TN__COUNT(usual_sections));
    for (size_t i = 0; i < TN__COUNT(usual_sections); i++) {
        int32_t pairs = sections ? (int32_t)json_integer_value(json_array_get(sections, i)) : usual_sections[i];
        tn__gguf_put_number_item(&self->writer, TN__GGUF_I32, &pairs);
    }
    /* Older readers know only the interval. */
    const tn__architecture *shape = tn__architecture_of(self);
    const uint8_t *first = memchr(shape->layer_kinds, TN__FULL, shape->layer_count);
    tn__gguf_put_u32(&self->writer, "full_attention_interval",
                     1 + (first ? (uint32_t)(first - shape->layer_kinds) : shape->layer_count));
    tn__put_by_kind(self, "attention.recurrent_layers", TN__GGUF_BOOL, TN__RECURRENT, true, false);
    if (shape->recurrence.width != shape->recurrence.step_count * shape->recurrence.state_size)
        tn__note_unread(self, "linear_value_head_dim");
    return deal_value_heads(self, error);
}

static tn_status finish_smollm3(tn__conversion *self, tn_error *error) {
    const tn__architecture *shape = tn__architecture_of(self);
    bool usual = true;
    (void)error;
    tn__gguf_begin_array(&self->writer, "attention.rope_pattern", TN__GGUF_BOOL, shape->layer_count);
    for (uint32_t i = 0; i < shape->layer_count; i++) {
        tn__gguf_put_number_item(&self->writer, TN__GGUF_BOOL, &(uint8_t){!shape->unturned[i]});
        usual &= shape->unturned[i] == (i % 4 == 3);
    }
    if (!usual)
        tn__note_unread(self, "no_rope_layers");
    return TN_OK;
}

#define OTHER_BIASES "attn_output.bias|ffn_up.bias"

enum { AS_GPT = TN__LAYER_NORMS | TN__NEVER_TIED };

static const tn__convention conventions[] = {
    {"bert", TN__LAYER_NORMS, 0, finish_bert, NULL, NULL, NULL},
    {"deepseek2", 0, 0, finish_deepseek, NULL, OTHER_BIASES, NULL},
    {"gemma2", 0, 2, finish_gemma, NULL, OTHER_BIASES, NULL},
    {"gemma3", 0, 6, finish_gemma, NULL, OTHER_BIASES, NULL},
    {"gemma4", TN__ROPE_TENSORS, 1, finish_gemma4, NULL, OTHER_BIASES, "rope_freqs.weight"},
    {"glm4", 0, 0, NULL, "glm4", OTHER_BIASES, NULL},
    {"gpt-oss", TN__NEVER_TIED, 2, NULL, "gpt-4o", NULL, "attn_output.bias"},
    {"gpt2", TN__LAYER_NORMS, 0, NULL, "gpt-2", NULL, NULL},
    {"gptneox", AS_GPT, 0, finish_gpt_neox, "olmo", NULL, "attn_qkv.bias"},
    {"granite", TN__ROPE_TENSORS, 0, finish_granite, "refact", NULL, NULL},
    {"granitehybrid", TN__ROPE_TENSORS | TN__LISTS_HEADS, 0, finish_granite, "dbrx", "ssm_in.bias", NULL},
    {"granitemoe", TN__ROPE_TENSORS, 0, finish_granite, "refact", NULL, NULL},
    {"lfm2", TN__LISTS_HEADS, 0, finish_lfm2, "lfm2", "shortconv.conv.bias|" OTHER_BIASES, NULL},
    {"llama", TN__ROPE_TENSORS, 0, NULL, NULL, NULL, NULL},
    {"mamba", 0, 0, finish_mamba, "olmo", "ssm_in.bias", "ssm_conv1d.bias"},
    {"mamba2", 0, 0, NULL, "olmo", "ssm_in.bias", "ssm_conv1d.bias"},
    {"mistral3", TN__ROPE_TENSORS, 0, finish_mistral3, "tekken", NULL, NULL},
    {"nemotron", AS_GPT, 0, NULL, NULL, NULL, NULL},
    {"phi2", AS_GPT, 0, NULL, "phi-2", "attn_q_norm.weight", NULL},
    {"phi3", TN__ROPE_TENSORS, UINT32_MAX, finish_phi3, NULL, OTHER_BIASES, NULL},
    {"qwen2", 0, 0, NULL, "qwen2", OTHER_BIASES, NULL},
    {"qwen3", 0, 0, NULL, "qwen2", OTHER_BIASES, NULL},
    {"qwen35", 0, 0, finish_qwen35, "qwen35", OTHER_BIASES, NULL},
    {"qwen35moe", 0, 0, finish_qwen35, "qwen35", OTHER_BIASES, NULL},
    {"qwen3moe", 0, 0, NULL, "qwen2", "attn_output.bias|ffn_up.weight", NULL},
    {"smollm3", 0, 0, finish_smollm3, "smaug-bpe", OTHER_BIASES, NULL},
};

/* Some families have no GGUF name of their own, and Granite's depends on its layers. */
static const char *name_in_gguf(const tn__architecture *shape) {
    const tn__family *family = shape->family;
    if (family == &tn__granite || family == &tn__granite_moe || family == &tn__granite_hybrid)
        return tn__has_layer(shape, TN__RECURRENT) ? "granitehybrid"
               : shape->experts.count              ? "granitemoe"
                                                   : "granite";
    if (family == &tn__mistral || family == &tn__mixtral)
        return "llama";
    return family == &tn__deepseek3 || family == &tn__glm4_lite ? "deepseek2" : family->in_gguf;
}

const tn__convention *tn__find_convention(const tn__architecture *architecture) {
    const char *name = name_in_gguf(architecture);
    for (size_t i = 0; name && i < TN__COUNT(conventions); i++)
        if (strcmp(conventions[i].name, name) == 0)
            return &conventions[i];
    return NULL;
}
