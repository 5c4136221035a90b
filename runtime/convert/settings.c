/* The keys that most families have. */
#include <math.h>
#include <tenon/embedding.h>

#include "convert/export.h"

void tn__note_unread(const tn__conversion *self, const char *setting) {
    tn__note(self, TN_LOG_WARNING, "Tenon follows its %s in a %s GGUF, but llama.cpp does not", setting,
             self->convention->name);
}

void tn__put_by_kind(tn__conversion *self, const char *key, tn__gguf_kind item_kind, int layer_kind,
                     uint32_t matching, uint32_t other) {
    const tn__architecture *shape = tn__architecture_of(self);
    tn__gguf_begin_array(&self->writer, key, item_kind, shape->layer_count);
    for (uint32_t i = 0; i < shape->layer_count; i++) /* a narrower kind takes the low bytes */
        tn__gguf_put_number_item(&self->writer, item_kind,
                                 shape->layer_kinds[i] == layer_kind ? &matching : &other);
}

static bool lists_heads(const tn__conversion *self) {
    return self->convention && self->convention->flags & TN__LISTS_HEADS;
}

uint32_t tn__listed_heads(const tn__conversion *self, uint32_t layer) {
    const tn__architecture *shape = tn__architecture_of(self);
    if (shape->layer_kinds[layer] == TN__WINDOWED && shape->window_cache_head_count)
        return shape->window_cache_head_count;
    return shape->layer_kinds[layer] == TN__RECURRENT && lists_heads(self) ? 0 : shape->cache_head_count;
}

/* Latent attention gives the sizes of its cached row as those of a head. */
static void put_heads(tn__conversion *self) {
    const tn__architecture *shape = tn__architecture_of(self);
    tn__gguf_writer *writer = &self->writer;
    uint32_t windowed = shape->window_cache_head_count, rank = shape->latent.rank;
    tn__gguf_put_u32(writer, "attention.head_count", shape->head_count);
    if (!shape->head_count)
        return;
    if (lists_heads(self))
        tn__put_by_kind(self, "attention.head_count_kv", TN__GGUF_I32, TN__RECURRENT, 0, shape->cache_head_count);
    else if (windowed && windowed != shape->cache_head_count)
        tn__put_by_kind(self, "attention.head_count_kv", TN__GGUF_I32, TN__WINDOWED, windowed,
                        shape->cache_head_count);
    else
        tn__gguf_put_u32(writer, "attention.head_count_kv", shape->cache_head_count);
    tn__gguf_put_u32(writer, "attention.key_length", rank ? rank + 2 * shape->rope.pair_count : shape->key_size);
    tn__gguf_put_u32(writer, "attention.value_length", rank ? rank : shape->value_size);
}

static void put_window(tn__conversion *self) {
    const tn__architecture *shape = tn__architecture_of(self);
    uint32_t period = self->convention->window_period;
    if (!period || !shape->window)
        return;
    tn__gguf_put_u32(&self->writer, "attention.sliding_window", shape->window);
    tn__gguf_put_f32(&self->writer, "rope.freq_base_swa", (float)shape->window_rope.base);
    bool usual = true;
    for (uint32_t i = 0; i < shape->layer_count; i++)
        usual &= (shape->layer_kinds[i] == TN__WINDOWED) == ((i + 1) % period != 0);
    if (!usual)
        tn__put_by_kind(self, "attention.sliding_window_pattern", TN__GGUF_BOOL, TN__WINDOWED, true, false);
}

/* Returns the gain that a reader works out from these keys. */
static double put_yarn(tn__conversion *self, const tn__rope *rope) {
    tn__gguf_writer *writer = &self->writer;
    bool is_deepseek = tn__architecture_of(self)->latent.rank, is_gpt_oss = tn__architecture_of(self)->sinks;
    bool is_mistral = strcmp(self->convention->name, "mistral3") == 0;
    if (rope->beta_fast > 0)
        tn__gguf_put_f32(writer, "rope.scaling.yarn_beta_fast", (float)rope->beta_fast);
    if (rope->beta_slow > 0)
        tn__gguf_put_f32(writer, "rope.scaling.yarn_beta_slow", (float)rope->beta_slow);
    if (!is_mistral &&
        ((rope->beta_fast > 0 && rope->beta_fast != 32) || (rope->beta_slow > 0 && rope->beta_slow != 1)))
        tn__note_unread(self, "beta_fast or beta_slow");
    if (!rope->truncated || is_gpt_oss)
        tn__gguf_put_bool(writer, "rope.scaling.yarn_truncate", rope->truncated);
    if (!rope->truncated && !is_gpt_oss)
        tn__note_unread(self, "truncate");
    if (is_deepseek ? rope->whole_weight == 0 : !is_mistral || rope->whole_weight != 1)
        return tn__yarn_gain(rope->factor, 1);
    if (is_deepseek && fabs(rope->scale - 1) > 1e-6)
        tn__note_unread(self, "mscale");
    tn__gguf_put_f32(writer, "rope.scaling.yarn_log_multiplier",
                     (float)(rope->whole_weight / (is_deepseek ? 10 : 1)));
    return 1;
}

/* A scaling that has no keys is a divisor for each pair, in which 1e30 stops the pair. */
static tn_status put_divisors(tn__conversion *self, const tn__rope *rope, tn_error *error) {
    const tn__long_rope *both = &tn__architecture_of(self)->long_rope;
    if (!(self->convention->flags & TN__ROPE_TENSORS))
        tn__note_unread(self, "rope_type");
    if (rope->scaling == TN__LONGROPE) {
        TN_TRY(tn__add_vector(self, "rope_factors_short.weight", both->divisors[0], rope->pair_count, error));
        return tn__add_vector(self, "rope_factors_long.weight", both->divisors[1], rope->pair_count, error);
    }
    float divisors[TN__MAX_HEAD_SIZE / 2];
    for (uint32_t i = 0; i < rope->pair_count; i++) {
        float unscaled = (float)pow(rope->base, -(double)i / rope->pair_count);
        divisors[i] = rope->frequencies[i] > 0 ? unscaled / rope->frequencies[i] : 1e30f;
    }
    return tn__add_vector(self, "rope_freqs.weight", divisors, rope->pair_count, error);
}

static tn_status put_rope(tn__conversion *self, tn_error *error) {
    const tn__rope *rope = &tn__architecture_of(self)->rope;
    tn__gguf_writer *writer = &self->writer;
    bool has_keys = rope->scaling == TN__LINEAR || rope->scaling == TN__YARN;
    if (!rope->pair_count)
        return TN_OK;
    tn__gguf_put_u32(writer, "rope.dimension_count", 2 * rope->pair_count);
    tn__gguf_put_f32(writer, "rope.freq_base", (float)rope->base);
    if (has_keys) {
        tn__gguf_put_string(writer, "rope.scaling.type", rope->scaling == TN__YARN ? "yarn" : "linear");
        tn__gguf_put_f32(writer, "rope.scaling.factor", (float)rope->factor);
    }
    if (rope->scaling == TN__YARN || rope->scaling == TN__LONGROPE || tn__architecture_of(self)->query_growth > 0)
        tn__gguf_put_u32(writer, "rope.scaling.original_context_length",
                         (uint32_t)fmin(rope->original_context, UINT32_MAX));
    double gain = rope->scale / (rope->scaling == TN__YARN ? put_yarn(self, rope) : 1);
    if (fabs(gain - 1) > 1e-7)
        tn__gguf_put_f32(writer, "rope.scaling.attn_factor", (float)gain);
    return has_keys || rope->scaling == TN__UNSCALED ? TN_OK : put_divisors(self, rope, error);
}

static void put_experts(tn__conversion *self) {
    const tn__architecture *shape = tn__architecture_of(self);
    const tn__experts *experts = &shape->experts;
    tn__gguf_writer *writer = &self->writer;
    if (!experts->count)
        return;
    tn__gguf_put_u32(writer, "expert_count", experts->count);
    tn__gguf_put_u32(writer, "expert_used_count", experts->used);
    tn__gguf_put_u32(writer, "expert_feed_forward_length", experts->width);
    if (shape->latent.rank) /* DeepSeek has other keys for the rest */
        return;
    if (experts->shared_width)
        tn__gguf_put_u32(writer, "expert_shared_feed_forward_length", experts->shared_width);
    if (experts->sharing == TN_SHARING_ALL) {
        tn__gguf_put_bool(writer, "expert_weights_norm", false);
        tn__note_unread(self, "norm_topk_prob");
    }
}

static void put_scan(tn__conversion *self) {
    const tn__recurrence *scan = &tn__architecture_of(self)->recurrence;
    if (!scan->state_size)
        return;
    tn__gguf_put_u32(&self->writer, "ssm.conv_kernel", scan->taps);
    tn__gguf_put_u32(&self->writer, "ssm.inner_size", scan->width);
    tn__gguf_put_u32(&self->writer, "ssm.state_size", scan->state_size);
    tn__gguf_put_u32(&self->writer, "ssm.time_step_rank", scan->step_count);
    if (scan->group_count)
        tn__gguf_put_u32(&self->writer, "ssm.group_count", scan->group_count);
}

/* Granite gives the width of an expert here. */
static void put_hidden_width(tn__conversion *self) {
    const tn__architecture *shape = tn__architecture_of(self);
    bool of_expert = shape->experts.count && strncmp(self->convention->name, "granite", strlen("granite")) == 0;
    if (!shape->doubled_hidden) {
        tn__gguf_put_u32(&self->writer, "feed_forward_length",
                         of_expert ? shape->experts.width : shape->hidden_width);
        return;
    }
    tn__gguf_begin_array(&self->writer, "feed_forward_length", TN__GGUF_I32, shape->layer_count);
    for (uint32_t i = 0; i < shape->layer_count; i++)
        tn__gguf_put_number_item(
            &self->writer, TN__GGUF_I32,
            &(uint32_t){shape->hidden_width << (i + shape->borrowing_layers >= shape->layer_count)});
}

static tn_status put_pooling(tn__conversion *self, tn_error *error) {
    tn_pooling pooling = TN_POOLING_NONE;
    tn_error cause;
    tn_status status = tn_model_get_pooling(self->source, &pooling, &cause);
    if (status == TN_ERROR_UNSUPPORTED)
        tn__note(self, TN_LOG_WARNING, "the GGUF names no pooling (%s)", cause.message);
    else if (status != TN_OK)
        return TN_FAIL(error, status, "%s", cause.message);
    else if (pooling != TN_POOLING_NONE)
        tn__gguf_put_u32(&self->writer, "pooling_type", pooling);
    return TN_OK;
}

tn_status tn__put_settings(tn__conversion *self, tn_error *error) {
    const tn__architecture *shape = tn__architecture_of(self);
    tn__gguf_writer *writer = &self->writer;
    tn__gguf_put_u32(writer, "block_count", shape->layer_count);
    tn__gguf_put_u32(writer, "context_length", shape->trained_context);
    tn__gguf_put_u32(writer, "embedding_length", shape->width);
    tn__gguf_put_u32(writer, "vocab_size", shape->vocabulary_size);
    put_hidden_width(self);
    put_heads(self);
    bool layer_norms = self->convention->flags & TN__LAYER_NORMS;
    tn__gguf_put_f32(writer, layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon",
                     (float)shape->epsilon);
    if (shape->bidirectional)
        tn__gguf_put_bool(writer, "attention.causal", false);
    if (shape->attention_cap > 0)
        tn__gguf_put_f32(writer, "attn_logit_softcapping", (float)shape->attention_cap);
    if (shape->logit_cap > 0)
        tn__gguf_put_f32(writer, "final_logit_softcapping", (float)shape->logit_cap);
    put_window(self);
    put_experts(self);
    put_scan(self);
    TN_TRY(put_pooling(self, error));
    return put_rope(self, error);
}
