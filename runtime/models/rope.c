/* Every way of scaling RoPE comes down to a frequency for each pair and one factor, so plugins know none of them.
 */
#include <math.h>

#include "models/architecture.h"

/* transformers has kept these under three names. */
#define SCALING(key) "rope_scaling." key "|rope_parameters." key "|rope_parameters.full_attention." key

static double clamp01(double value) {
    return value < 0 ? 0 : value > 1 ? 1 : value;
}

/* Slows a pair by `factor`, to the extent `share`. */
static void interpolate(tn__rope *rope, uint32_t pair, double factor, double share) {
    rope->frequencies[pair] = (float)(rope->frequencies[pair] * (1 - share + share / factor));
}

/* Pairs that turn fewer than `low` times in the original context are slowed fully, and those past `high` not at
 * all. */
static void scale_llama3(tn__settings *settings, tn__rope *rope, double factor, double context) {
    double low = tn__real(settings, NULL, SCALING("low_freq_factor"), 1);
    double high = tn__real(settings, NULL, SCALING("high_freq_factor"), 4);
    for (uint32_t i = 0; i < rope->pair_count; i++) {
        double turns = context * rope->frequencies[i] / (2 * M_PI);
        interpolate(rope, i, factor, high > low ? clamp01((high - turns) / (high - low)) : turns < low);
    }
}

double tn__yarn_gain(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * log(factor) + 1;
}

/* llama.cpp's converter stores two settings under one key: attention_factor, which replaces the gain, and
 * attn_factor, which transformers and llama.cpp both ignore. In published models the second either comes with an
 * extrapolation_factor, or is meant to cancel the gain. */
static double read_yarn_gain(tn__settings *settings, double usual) {
    double stated = tn__real(settings, "rope.scaling.yarn_attn_factor", SCALING("attention_factor"), usual);
    bool cancels = settings->model->gguf && fabs(stated * usual - 1) < 1e-5;
    return cancels || tn__has(settings, "rope.scaling.yarn_ext_factor", NULL) ? usual : stated;
}

/* Like Llama 3's, with a ramp that is linear in the pair's index, and sharper attention to make up for it. A GGUF
 * holds one of the two weights, which are equal in published models. */
static void scale_yarn(tn__settings *settings, tn__rope *rope) {
    double fast = rope->beta_fast = tn__real(settings, "rope.scaling.yarn_beta_fast", SCALING("beta_fast"), 0);
    double slow = rope->beta_slow = tn__real(settings, "rope.scaling.yarn_beta_slow", SCALING("beta_slow"), 0);
    double context = rope->original_context, factor = rope->factor;
    double first = rope->pair_count * log(context / (2 * M_PI * (fast > 0 ? fast : 32))) / log(rope->base);
    double last = rope->pair_count * log(context / (2 * M_PI * (slow > 0 ? slow : 1))) / log(rope->base);
    rope->truncated = tn__flag(settings, "rope.scaling.yarn_truncate", SCALING("truncate"), true);
    first = fmax(rope->truncated ? floor(first) : first, 0);
    last = fmin(rope->truncated ? ceil(last) : last, 2.0 * rope->pair_count - 1);
    for (uint32_t i = 0; i < rope->pair_count; i++)
        interpolate(rope, i, factor, clamp01((i - first) / (last == first ? 0.001 : last - first)));

    double weight = tn__real(settings, "rope.scaling.yarn_log_multiplier", SCALING("mscale"), 0);
    rope->whole_weight = tn__real(settings, "rope.scaling.yarn_log_multiplier", SCALING("mscale_all_dim"), 0);
    double gain = weight > 0 && rope->whole_weight > 0
                      ? tn__yarn_gain(factor, weight) / tn__yarn_gain(factor, rope->whole_weight)
                      : tn__yarn_gain(factor, 1);
    rope->scale = read_yarn_gain(settings, gain);
}

/* Gemma 4 spaces its frequencies as if whole heads turned, and then stops the slower pairs. */
static void scale_proportionally(tn__settings *settings, tn__rope *rope) {
    double share = tn__real(settings, NULL, SCALING("partial_rotary_factor") "|partial_rotary_factor", 1);
    for (uint32_t i = 0; i < rope->pair_count; i++)
        interpolate(rope, i, i + 1 <= share * rope->pair_count ? rope->factor : INFINITY, 1);
}

static void read_divisors(tn__settings *settings, const char *name, uint32_t count, float *divisors) {
    const tn__tensor *tensor = NULL;
    if (settings->status == TN_OK)
        settings->status = tn__model_need_tensor(settings->model, name, &tensor, settings->error);
    if (settings->status != TN_OK)
        return;
    if (tensor->type != TN_TYPE_F32 || tensor->bytes != count * sizeof(float))
        tn__refuse(settings, TN_ERROR_FORMAT, "tensor %s has the wrong shape: it should be F32[%u]", name, count);
    else
        settings->status = tn__file_read(tensor->file, tensor->offset, tensor->bytes, divisors, settings->error);
    for (uint32_t i = 0; i < count && settings->status == TN_OK; i++)
        if (!(divisors[i] > 0))
            tn__refuse(settings, TN_ERROR_FORMAT, "tensor %s holds a factor that is not positive", name);
}

/* A GGUF holds Llama 3's scaling as a divisor for each pair, and stops a pair with one of 1e30. */
static void divide_by_tensor(tn__settings *settings, tn__rope *rope) {
    float divisors[TN__MAX_HEAD_SIZE / 2] = {0};
    if (!tn__model_find_tensor(settings->model, "rope_freqs.weight"))
        return;
    read_divisors(settings, "rope_freqs.weight", rope->pair_count, divisors);
    for (uint32_t i = 0; i < rope->pair_count && settings->status == TN_OK; i++)
        rope->frequencies[i] = divisors[i] < 1e29F ? rope->frequencies[i] / divisors[i] : 0;
}

static void read_listed_divisors(tn__settings *settings, const char *config, const char *name, uint32_t count,
                                 float *divisors) {
    const json_t *list = tn__json(settings, config);
    bool sound = json_array_size(list) == count;
    for (uint32_t i = 0; i < count; i++) {
        divisors[i] = (float)fmin(json_number_value(json_array_get(list, i)), 1e30);
        sound &= divisors[i] > 0;
    }
    if (!sound)
        tn__refuse(settings, TN_ERROR_FORMAT, "%s in config.json must be a list of %u positive numbers", name,
                   count);
}

static void slow_by_divisors(tn__rope *rope, const float *divisors) {
    for (uint32_t i = 0; i < rope->pair_count; i++)
        rope->frequencies[i] = (float)(pow(rope->base, -(double)i / rope->pair_count) / divisors[i]);
}

static void check_frequencies(tn__settings *settings, const tn__rope *rope) {
    for (uint32_t i = 0; i < rope->pair_count; i++)
        if (!isfinite(rope->frequencies[i]))
            tn__refuse(settings, TN_ERROR_FORMAT, "its RoPE scaling has a factor that is too small to divide by");
}

/* Leaves the short frequencies in place. A GGUF has its gain under the key that any scaling may have. */
static void scale_long(tn__settings *settings, tn__rope *rope, tn__long_rope *both) {
    if (settings->model->gguf) {
        read_divisors(settings, "rope_factors_short.weight", rope->pair_count, both->divisors[0]);
        read_divisors(settings, "rope_factors_long.weight", rope->pair_count, both->divisors[1]);
    } else {
        read_listed_divisors(settings, SCALING("short_factor"), "short_factor", rope->pair_count,
                             both->divisors[0]);
        read_listed_divisors(settings, SCALING("long_factor"), "long_factor", rope->pair_count, both->divisors[1]);
        double gain = rope->factor > 1 ? sqrt(1 + log(rope->factor) / log(fmax(rope->original_context, 2))) : 1;
        rope->scale = tn__real(settings, NULL, SCALING("attention_factor"), gain);
    }
    if (settings->status != TN_OK)
        return;
    slow_by_divisors(rope, both->divisors[1]);
    check_frequencies(settings, rope);
    slow_by_divisors(rope, both->divisors[0]);
}

void tn__choose_rope(tn__architecture *architecture, uint32_t context_length) {
    tn__long_rope *both = &architecture->long_rope;
    if (architecture->rope.scaling != TN__LONGROPE)
        return;
    both->is_long = context_length > architecture->rope.original_context;
    slow_by_divisors(&architecture->rope, both->divisors[both->is_long]);
    architecture->window_rope = architecture->rope;
}

/* A config.json that states half of a scaling is refused, as any guess would change the logits unnoticed. Early
 * ones of Phi-3 call LongRoPE su or yarn, and a GGUF has only its tensors to tell it by. */
static int read_scaling(tn__settings *settings, int usual) {
    static const char *const names[] = {"default",  "none", "linear",       "yarn", "llama3",
                                        "longrope", "su",   "proportional", NULL};
    static const int kinds[] = {TN__UNSCALED, TN__UNSCALED, TN__LINEAR,   TN__YARN,
                                TN__LLAMA3,   TN__LONGROPE, TN__LONGROPE, TN__PROPORTIONAL};
    int index = tn__choice(settings, "rope.scaling.type", SCALING("rope_type") "|" SCALING("type"), names, -1);
    int kind = index < 0 ? usual : kinds[index];
    bool has_factor = tn__has(settings, "rope.scaling.factor|rope.scale_linear", SCALING("factor"));
    if (settings->model->gguf)
        return tn__model_find_tensor(settings->model, "rope_factors_long.weight") ? TN__LONGROPE
               : index < 0 && has_factor                                          ? TN__LINEAR
                                                                                  : kind;
    const char *key = tn__has(settings, NULL, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    bool malformed = tn__has(settings, NULL, key) && !json_is_object(tn__json(settings, key));
    bool has_lists = tn__has(settings, NULL, SCALING("long_factor"));
    if (index < 0 && (has_factor || has_lists || malformed))
        tn__refuse(settings, TN_ERROR_FORMAT, "config.json lacks %s.rope_type", key);
    if ((kind == TN__LINEAR || kind == TN__LLAMA3) && !has_factor)
        tn__refuse(settings, TN_ERROR_FORMAT, "config.json lacks %s.factor", key);
    return kind == TN__YARN && has_lists ? TN__LONGROPE : kind;
}

static void spread_frequencies(tn__settings *settings, tn__rope *rope, int64_t pairing, uint32_t turned,
                               double base) {
    if (turned % 2 || base <= 1) {
        tn__refuse(settings, TN_ERROR_FORMAT, "RoPE needs an even head size and a base above 1, not %u and %g",
                   turned, base);
        return;
    }
    *rope = (tn__rope){.pair_count = turned / 2, .pairing = pairing, .scale = 1, .base = base, .factor = 1};
    for (uint32_t i = 0; i < rope->pair_count; i++)
        rope->frequencies[i] = (float)pow(base, -(double)i / rope->pair_count);
}

void tn__read_rope_over(tn__settings *settings, tn__architecture *architecture, int64_t pairing, uint32_t turned) {
    tn__rope *rope = &architecture->rope;
    int usual = rope->scaling;
    turned = tn__count(settings, "rope.dimension_count", NULL, turned, architecture->key_size);
    double base = tn__real(settings, "rope.freq_base", SCALING("rope_theta") "|rope_theta|rotary_emb_base", 10000);
    spread_frequencies(settings, rope, pairing, turned, base);
    if (settings->status != TN_OK)
        return;

    int kind = rope->scaling = read_scaling(settings, usual);
    double context = tn__real(settings, "rope.scaling.original_context_length",
                              "original_max_position_embeddings|" SCALING("original_max_position_embeddings"), 0);
    context = rope->original_context = context >= 1 ? context : architecture->trained_context;
    rope->factor = tn__real(settings, "rope.scaling.factor|rope.scale_linear", SCALING("factor"), 0);
    if (rope->factor == 0)
        rope->factor = kind == TN__YARN || kind == TN__LONGROPE ? architecture->trained_context / context : 1;

    for (uint32_t i = 0; kind == TN__LINEAR && i < rope->pair_count; i++)
        interpolate(rope, i, rope->factor, 1);
    if (kind == TN__YARN)
        scale_yarn(settings, rope);
    if (kind == TN__LLAMA3)
        scale_llama3(settings, rope, rope->factor, context);
    if (kind == TN__LONGROPE)
        scale_long(settings, rope, &architecture->long_rope);
    if (kind == TN__PROPORTIONAL)
        scale_proportionally(settings, rope);
    rope->scale *= tn__real(settings, "rope.scaling.attn_factor", NULL, 1);
    divide_by_tensor(settings, rope);
    check_frequencies(settings, rope);
    architecture->window_rope = *rope;
}

void tn__read_rope(tn__settings *settings, tn__architecture *architecture, int64_t pairing) {
    tn__read_rope_over(settings, architecture, pairing, architecture->key_size);
}

void tn__read_partial_rope(tn__settings *settings, tn__architecture *architecture, int64_t pairing, double usual) {
    double share =
        tn__real(settings, NULL, SCALING("partial_rotary_factor") "|partial_rotary_factor|rotary_pct", usual);
    double turned = floor(share * architecture->key_size);
    if (!settings->model->gguf && (turned < 2 || share > 1))
        tn__refuse(settings, TN_ERROR_FORMAT,
                   "partial_rotary_factor or rotary_pct in config.json is %g, but must cover from one pair to all "
                   "of a head of %u",
                   share, architecture->key_size);
    else
        tn__read_rope_over(settings, architecture, pairing, (uint32_t)turned);
}

void tn__read_reordered_rope(tn__settings *settings, tn__architecture *architecture) {
    tn__read_rope(settings, architecture, settings->model->gguf ? TN_PAIRING_ADJACENT : TN_PAIRING_HALVES);
    architecture->gguf_order = TN__PAIRS_REORDERED;
}

void tn__read_window_rope(tn__settings *settings, tn__architecture *architecture) {
    static const char *const kinds[] = {"default", NULL};
    tn__choice(settings, NULL, "rope_parameters.sliding_attention.rope_type", kinds, 0);
    double base = tn__real(settings, "rope.freq_base_swa",
                           "rope_parameters.sliding_attention.rope_theta|rope_local_base_freq", 10000);
    uint32_t own = architecture->window_head_size;
    uint32_t turned =
        own ? tn__count(settings, "rope.dimension_count_swa", NULL, own, own) : 2 * architecture->rope.pair_count;
    spread_frequencies(settings, &architecture->window_rope, architecture->rope.pairing, turned, base);
}

void tn__require_rope(tn__settings *settings) {
    if (!settings->model->gguf && !tn__has(settings, NULL, "rope_parameters|rope_scaling"))
        tn__refuse(settings, TN_ERROR_FORMAT, "config.json lacks rope_parameters or rope_scaling");
}

float tn__query_scale(const tn__architecture *architecture, int32_t position) {
    if (architecture->query_growth == 0)
        return 1;
    return (float)(1 + architecture->query_growth * log1p(floor(position / architecture->rope.original_context)));
}
