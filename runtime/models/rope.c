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

static double yarn_gain(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * log(factor) + 1;
}

/* The same, with a ramp that is linear in the pair's index, and sharper attention to make up for it. */
static void scale_yarn(tn__settings *settings, tn__rope *rope, double factor, double context, double base) {
    double fast = tn__real(settings, "rope.scaling.yarn_beta_fast", SCALING("beta_fast"), 0);
    double slow = tn__real(settings, "rope.scaling.yarn_beta_slow", SCALING("beta_slow"), 0);
    double first = rope->pair_count * log(context / (2 * M_PI * (fast > 0 ? fast : 32))) / log(base);
    double last = rope->pair_count * log(context / (2 * M_PI * (slow > 0 ? slow : 1))) / log(base);
    if (tn__flag(settings, "rope.scaling.yarn_truncate", SCALING("truncate"), true)) {
        first = floor(first);
        last = ceil(last);
    }
    first = fmax(first, 0);
    last = fmin(last, 2.0 * rope->pair_count - 1);
    for (uint32_t i = 0; i < rope->pair_count; i++)
        interpolate(rope, i, factor, clamp01((i - first) / (last == first ? 0.001 : last - first)));

    double weight = tn__real(settings, NULL, SCALING("mscale"), 0);
    double whole_weight = tn__real(settings, NULL, SCALING("mscale_all_dim"), 0);
    double gain = weight > 0 && whole_weight > 0 ? yarn_gain(factor, weight) / yarn_gain(factor, whole_weight)
                                                 : yarn_gain(factor, 1);
    rope->scale = tn__real(settings, "rope.scaling.yarn_attn_factor", SCALING("attention_factor"), gain);
}

/* A GGUF holds Llama 3's scaling as a divisor for each pair. */
static void divide_by_tensor(tn__settings *settings, tn__rope *rope) {
    const tn__tensor *tensor = tn__model_find_tensor(settings->model, "rope_freqs.weight");
    float divisors[TN__MAX_HEAD_SIZE / 2] = {0};
    if (!tensor || settings->status != TN_OK)
        return;
    if (tensor->type != TN_TYPE_F32 || tensor->bytes != rope->pair_count * sizeof(float))
        tn__refuse(settings, TN_ERROR_FORMAT, "tensor %s has the wrong shape: it should be F32[%u]", tensor->name,
                   rope->pair_count);
    else
        settings->status = tn__file_read(tensor->file, tensor->offset, tensor->bytes, divisors, settings->error);
    for (uint32_t i = 0; i < rope->pair_count && settings->status == TN_OK; i++) {
        if (divisors[i] > 0)
            rope->frequencies[i] /= divisors[i];
        else
            tn__refuse(settings, TN_ERROR_FORMAT, "tensor %s holds a factor that is not positive", tensor->name);
    }
}

enum { UNNAMED = -1, DEFAULT, NONE, LINEAR, YARN, LLAMA3 };

/* A config.json that states half of a scaling is refused, as any guess would change the logits unnoticed. */
static int read_scaling_kind(tn__settings *settings) {
    static const char *const kinds[] = {"default", "none", "linear", "yarn", "llama3", NULL};
    int kind = tn__choice(settings, "rope.scaling.type", SCALING("rope_type") "|" SCALING("type"), kinds, UNNAMED);
    if (settings->model->gguf)
        return kind == UNNAMED ? LINEAR : kind;
    const char *key = tn__has(settings, NULL, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    bool has_factor = tn__has(settings, NULL, SCALING("factor"));
    bool malformed = tn__has(settings, NULL, key) && !tn__is_object(settings, key);
    if (kind == UNNAMED && (has_factor || malformed))
        tn__refuse(settings, TN_ERROR_FORMAT, "config.json lacks %s.rope_type", key);
    if ((kind == LINEAR || kind == LLAMA3) && !has_factor)
        tn__refuse(settings, TN_ERROR_FORMAT, "config.json lacks %s.factor", key);
    return kind;
}

static void spread_frequencies(tn__settings *settings, tn__rope *rope, uint32_t turned, double base) {
    if (turned % 2 || base <= 1) {
        tn__refuse(settings, TN_ERROR_FORMAT, "RoPE needs an even head size and a base above 1, not %u and %g",
                   turned, base);
        return;
    }
    rope->pair_count = turned / 2;
    rope->scale = 1;
    for (uint32_t i = 0; i < rope->pair_count; i++)
        rope->frequencies[i] = (float)pow(base, -(double)i / rope->pair_count);
}

void tn__read_rope(tn__settings *settings, tn__architecture *architecture, int64_t pairing) {
    tn__rope *rope = &architecture->rope;
    uint32_t turned =
        tn__count(settings, "rope.dimension_count", NULL, architecture->key_size, architecture->key_size);
    double base = tn__real(settings, "rope.freq_base", SCALING("rope_theta") "|rope_theta", 10000);
    rope->pairing = pairing;
    spread_frequencies(settings, rope, turned, base);
    if (settings->status != TN_OK)
        return;

    int kind = read_scaling_kind(settings);
    double context =
        tn__real(settings, "rope.scaling.original_context_length", SCALING("original_max_position_embeddings"), 0);
    context = context > 0 ? context : architecture->trained_context;
    double factor = tn__real(settings, "rope.scaling.factor|rope.scale_linear", SCALING("factor"), 0);
    if (factor == 0)
        factor = kind == YARN ? architecture->trained_context / context : 1;

    for (uint32_t i = 0; kind == LINEAR && i < rope->pair_count; i++)
        interpolate(rope, i, factor, 1);
    if (kind == YARN)
        scale_yarn(settings, rope, factor, context, base);
    if (kind == LLAMA3)
        scale_llama3(settings, rope, factor, context);
    rope->scale *= tn__real(settings, "rope.scaling.attn_factor", NULL, 1);
    divide_by_tensor(settings, rope);
    for (uint32_t i = 0; i < rope->pair_count; i++)
        if (!isfinite(rope->frequencies[i]))
            tn__refuse(settings, TN_ERROR_FORMAT, "its RoPE scaling has a factor that is too small to divide by");
    architecture->window_rope = *rope;
}

void tn__read_window_rope(tn__settings *settings, tn__architecture *architecture) {
    static const char *const kinds[] = {"default", NULL};
    tn__choice(settings, NULL, "rope_parameters.sliding_attention.rope_type", kinds, 0);
    double base = tn__real(settings, "rope.freq_base_swa",
                           "rope_parameters.sliding_attention.rope_theta|rope_local_base_freq", 10000);
    spread_frequencies(settings, &architecture->window_rope, 2 * architecture->rope.pair_count, base);
}
