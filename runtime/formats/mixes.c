#include "formats/mixes.h"

#include <stdlib.h>
#include <strings.h>

#include "formats/text.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { Q3 = TN_TYPE_Q3_K, Q4 = TN_TYPE_Q4_K, Q5 = TN_TYPE_Q5_K, Q6 = TN_TYPE_Q6_K };

/* MXFP4 must stay last, where tn__find_mix() can leave it out. */
static const tn__mix mixes[] = {
    {"F32", NULL, 0, TN_TYPE_F32, {0}, {0}, 0, 0},
    {"F16", NULL, 1, TN_TYPE_F16, {0}, {0}, 0, 0},
    {"BF16", NULL, 32, TN_TYPE_BF16, {0}, {0}, 0, 0},
    {"Q8_0", NULL, 7, TN_TYPE_Q8_0, {0}, {0}, 0, 0},
    {"Q4_0", NULL, 2, TN_TYPE_Q4_0, {0}, {0}, 0, 0},
    {"Q4_1", NULL, 3, TN_TYPE_Q4_1, {0}, {0}, 0, 0},
    {"Q5_0", NULL, 8, TN_TYPE_Q5_0, {0}, {0}, 0, 0},
    {"Q5_1", NULL, 9, TN_TYPE_Q5_1, {0}, {0}, 0, 0},
    {"Q2_K", NULL, 10, TN_TYPE_Q2_K, {Q3, Q4, TN__IF_GROUPED}, {Q3, 0, TN__NO_LAYERS}, Q3, Q5},
    {"Q3_K_S", NULL, 11, Q3, {0}, {0}, 0, Q5},
    {"Q3_K_M", "Q3_K", 12, Q3, {Q4, Q5, TN__FIRST_TWO}, {Q4, Q5, TN__FIRST_SIXTEENTH}, Q4, Q5},
    {"Q3_K_L", NULL, 13, Q3, {Q5, 0, TN__NO_LAYERS}, {Q5, 0, TN__NO_LAYERS}, Q5, 0},
    {"Q4_K_S", NULL, 14, Q4, {0, Q5, TN__FIRST_FOUR}, {0, Q5, TN__FIRST_EIGHTH}, 0, Q5},
    {"Q4_K_M", "Q4_K", 15, Q4, {0, Q6, TN__SPREAD}, {0, Q6, TN__SPREAD}, 0, Q5},
    {"Q5_K_S", NULL, 16, Q5, {0}, {0}, 0, 0},
    {"Q5_K_M", "Q5_K", 17, Q5, {0, Q6, TN__SPREAD}, {0, Q6, TN__SPREAD}, 0, 0},
    {"Q6_K", NULL, 18, Q6, {0}, {0}, 0, 0},
    {"IQ4_NL", NULL, 25, TN_TYPE_IQ4_NL, {0, Q5, TN__IF_GROUPED}, {0, Q5, TN__FIRST_EIGHTH}, 0, Q5},
    {"IQ4_XS", NULL, 30, TN_TYPE_IQ4_XS, {0, Q5, TN__IF_GROUPED}, {0, Q5, TN__FIRST_EIGHTH}, 0, Q5},
    {"MXFP4", "MXFP4_MOE", 38, TN_TYPE_MXFP4, {0}, {0}, 0, 0},
};

tn_status tn__find_mix(const char *name, bool for_random, const tn__mix **mix, tn_error *error) {
    tn_error known = {""};
    for (*mix = mixes; *mix < mixes + COUNT_OF(mixes) - !for_random; ++*mix) {
        if (strcasecmp((*mix)->name, name) == 0 || ((*mix)->alias && strcasecmp((*mix)->alias, name) == 0))
            return TN_OK;
        tn_error_append(&known, ", ", (*mix)->name);
    }
    return TN_FAIL(error, TN_ERROR_INVALID, "unknown type \"%s\"; choose from %s", name, known.message);
}

bool tn__takes_mix(const tn__tensor *tensor) {
    static const char *const kept[] = {
        "_norm.weight", "ffn_gate_inp.weight",  "position_embd", "token_types", "ssm_conv1d",  "shortconv.conv.",
        "altup",        "per_layer_model_proj", "laurel",        "attn_rel_b.", ".patch_embd", "time_mix_first",
        "time_mix_w",   "time_mix_v0",          "time_mix_v1",   "time_mix_v2", "time_mix_a",  "time_mix_g1",
        "time_mix_g2",  "time_mix_decay_w",     "time_mix_lerp"};
    uint64_t rows = 1;
    for (uint32_t i = 0; i + 1 < tensor->rank; i++)
        rows *= tensor->dims[i];
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (strstr(tensor->name, kept[i]))
            return false;
    return rows > 1 && tn__ends_with(tensor->name, "weight") && !tn_type_is_integer(tensor->type) &&
           tensor->type != TN_TYPE_F64;
}

static int64_t layer_of(const char *name) {
    return strncmp(name, "blk.", 4) == 0 ? strtoll(name + 4, NULL, 10) : -1;
}

static int by_layer_and_name(const void *left, const void *right) {
    const char *a = ((const tn__tensor *)left)->name, *b = ((const tn__tensor *)right)->name;
    int64_t first = layer_of(a), second = layer_of(b);
    return first != second ? (first > second) - (first < second) : strcmp(a, b);
}

static bool holds_values(const char *name) {
    return strstr(name, "attn_v.weight") || strstr(name, "attn_qkv.weight") ||
           strstr(name, "attn_qkv_gate.weight") || strstr(name, "attn_kv_b.weight");
}

typedef struct chooser {
    const tn__mix *mix;
    const tn__mix_subject *subject;
    bool tied;
    int64_t value_count, values_seen, downs_seen;
} chooser;

static tn_type type_in_layer(const chooser *self, tn__role_types role, int64_t layer, int64_t count) {
    const tn__mix_subject *subject = self->subject;
    bool outer = layer < count / 8 || layer >= count * 7 / 8;
    bool finer[] = {
        [TN__NO_LAYERS] = false,
        [TN__FIRST_TWO] = layer < 2,
        [TN__FIRST_FOUR] = layer < 4,
        [TN__FIRST_SIXTEENTH] = layer < count / 16,
        [TN__FIRST_EIGHTH] = layer < count / 8,
        [TN__SPREAD] = outer || (layer - count / 8 + 1) % 3 == 0,
        [TN__IF_GROUPED] = subject->cache_head_count && subject->head_count / subject->cache_head_count >= 4,
    };
    return finer[role.rule] ? role.finer : role.usual ? role.usual : self->mix->most;
}

/* In the 70B models the values are so small a share that a finer type costs next to nothing. */
static bool is_70b(const tn__mix_subject *subject) {
    bool llama = strcmp(subject->family, "llama") == 0 && subject->head_count != subject->cache_head_count;
    return subject->layer_count == 80 && (llama || strcmp(subject->family, "qwen2") == 0);
}

static tn_type choose(chooser *self, const char *name) {
    const tn__mix *mix = self->mix;
    const tn__mix_subject *subject = self->subject;
    bool is_table = strcmp(name, "token_embd.weight") == 0 || strcmp(name, "per_layer_token_embd.weight") == 0;
    bool is_output = strcmp(name, "output.weight") == 0 || (is_table && self->tied);
    bool eight = subject->expert_count == 8;
    if (subject->pure || tn_type_describe(mix->most).block_length == 1)
        return mix->most;
    if (mix->most == TN_TYPE_MXFP4) /* it is for experts; a model without them has it in every layer instead */
        return is_output || (subject->expert_count && !strstr(name, "_exps.")) ? TN_TYPE_Q8_0 : TN_TYPE_MXFP4;
    if (is_output)
        return mix->most == TN_TYPE_Q8_0 ? TN_TYPE_Q8_0 : Q6;
    if (eight && (holds_values(name) || strstr(name, "attn_k.weight")))
        return TN_TYPE_Q8_0;
    if (holds_values(name)) {
        tn_type type = type_in_layer(self, mix->values, self->values_seen++, self->value_count);
        return is_70b(subject) && (type == Q3 || type == Q4) ? Q5 : type;
    }
    if (strstr(name, "ffn_down"))
        return type_in_layer(self, mix->down, subject->expert_count > 1 ? layer_of(name) : self->downs_seen++,
                             subject->layer_count);
    tn_type output = eight ? mix->attention_output_of_eight : mix->attention_output;
    return output && strstr(name, "attn_output.weight") ? output : mix->most;
}

/* For rows that are not whole blocks of `type`: one with blocks of 32 that is at least as fine. */
static tn_type fall_back(tn_type type, uint64_t row_length) {
    if (row_length % 32)
        return TN_TYPE_F16;
    switch (type) {
    case TN_TYPE_IQ4_XS:
        return TN_TYPE_IQ4_NL;
    case Q4:
        return TN_TYPE_Q5_0;
    case Q5:
        return TN_TYPE_Q5_1;
    case Q6:
        return TN_TYPE_Q8_0;
    default:
        return TN_TYPE_Q4_0;
    }
}

uint64_t tn__apply_mix(const tn__mix *mix, const tn__mix_subject *subject, void *items, size_t count,
                       size_t stride) {
    chooser self = {.mix = mix, .subject = subject, .tied = true};
    uint64_t fallback_count = 0;
    if (count)
        qsort(items, count, stride, by_layer_and_name);
    for (size_t i = 0; i < count; i++) {
        const tn__tensor *tensor = (const tn__tensor *)((const char *)items + i * stride);
        self.value_count += holds_values(tensor->name);
        self.tied &= strcmp(tensor->name, "output.weight") != 0;
    }
    for (size_t i = 0; i < count; i++) {
        tn__tensor *tensor = (tn__tensor *)((char *)items + i * stride);
        if (!tn__takes_mix(tensor))
            continue;
        uint64_t row_length = tensor->dims[tensor->rank - 1];
        tn_type chosen = choose(&self, tensor->name);
        if (tensor->type == TN_TYPE_MXFP4 && strstr(tensor->name, "_exps.") && !subject->pure)
            continue;
        tensor->type = chosen;
        if (row_length % tn_type_describe(tensor->type).block_length) {
            tensor->type = fall_back(tensor->type, row_length);
            fallback_count++;
        }
    }
    return fallback_count;
}
