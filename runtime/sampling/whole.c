#include "sampling/whole.h"

#include <math.h>

/* The width that every 64-bit processor has. */
enum { LANES = 4 };
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t ints __attribute__((vector_size(LANES * sizeof(int32_t))));

/* Tokens count if they rank above this logit at this id. */
typedef struct cutoff {
    float logit;
    tn_token token;
} cutoff;

static floats load(const float *from) {
    floats values;
    memcpy(&values, from, sizeof values);
    return values;
}

static floats only(floats values, ints kept) {
    return (floats)((ints)values & kept);
}

static float total(floats values) {
    return (values[0] + values[1]) + (values[2] + values[3]);
}

static floats higher(floats one, floats other) {
    ints is_higher = one > other;
    return (floats)(((ints)one & is_higher) | ((ints)other & ~is_higher));
}

float tn__highest_of(const float *logits) {
    floats highest = load(logits);
    ints is_number = {-1, -1, -1, -1};
    for (int i = 0; i < TN__BLOCK_SIZE; i += 2 * LANES) {
        floats one = load(logits + i), other = load(logits + i + LANES);
        is_number &= (one <= INFINITY) & (other <= INFINITY);
        highest = higher(highest, higher(one, other));
    }
    highest = higher(highest, (floats){highest[2], highest[3], highest[0], highest[1]});
    highest = higher(highest, (floats){highest[1], highest[0], highest[3], highest[2]});
    return is_number[0] & is_number[1] & is_number[2] & is_number[3] ? highest[0] : NAN;
}

/* 2 to the power of (logit - best) * scale, within 3e-7 of it, and 0 where that underflows. The comparison lets
 * infinite logits share all the probability, where subtracting would give NaN. */
static floats weigh(floats logits, float best, float scale) {
    const float rounding = 0x1.8p23f;
    floats power = only((logits - best) * scale, logits != best), shifted = power + rounding;
    floats f = power - (shifted - rounding), square = f * f;
    floats near = (1 + f * 0.69314697f) +
                  square * ((0.24022120f + f * 0.05550713f) + square * (0.00967554f + f * 0.00132765f));
    typedef uint32_t words __attribute__((vector_size(sizeof(floats))));
    return only((floats)((words)near + ((words)shifted << 23)), power > -120);
}

static ints outranking(floats logits, tn_token first, cutoff cut) {
    ints tokens = first + (ints){0, 1, 2, 3};
    return (logits > cut.logit) | ((logits == cut.logit) & (tokens < cut.token));
}

/* Writes the weights of a block, with 0 for the tokens that do not count, and gives their sum. */
static float weigh_counted(const tn__block *block, tn_token first, float best, float scale, cutoff cut,
                           float *weights) {
    floats sum = {0};
    for (int i = 0; i < TN__BLOCK_SIZE; i += LANES) {
        floats logits = load(block->logits + i), some = weigh(logits, best, scale);
        if (cut.logit > -INFINITY)
            some = only(some, outranking(logits, first + i, cut));
        memcpy(weights + i, &some, sizeof some);
        sum += some;
    }
    return total(sum);
}

/* Whether the tokens that rank above this one have less than `top_p` of the probability. The blocks that hold
 * those are weighed first, and the others only until the answer is sure. */
static bool is_in_top(const tn__block *blocks, uint32_t count, float best, float top_p, cutoff token) {
    double above = 0, sum = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t b = 0; b < count && (pass == 0 || above >= top_p * sum); b++) {
            floats some_above = {0}, some = {0};
            if ((blocks[b].highest < token.logit) != pass || blocks[b].highest == -INFINITY)
                continue;
            for (uint32_t i = 0; i < TN__BLOCK_SIZE; i += LANES) {
                floats logits = load(blocks[b].logits + i), weights = weigh(logits, best, (float)M_LOG2E);
                some_above += only(weights, outranking(logits, (tn_token)(b * TN__BLOCK_SIZE + i), token));
                some += weights;
            }
            above += total(some_above);
            sum += total(some);
        }
    }
    return above < top_p * sum;
}

static tn_token draw_counted(tn__block *blocks, uint32_t count, float best, float scale, cutoff cut,
                             double uniform) {
    float weights[TN__BLOCK_SIZE];
    double point = 0;
    for (uint32_t b = 0; b < count; b++) {
        bool counts = blocks[b].highest >= cut.logit && blocks[b].highest > -INFINITY;
        blocks[b].sum =
            counts ? weigh_counted(&blocks[b], (tn_token)(b * TN__BLOCK_SIZE), best, scale, cut, weights) : 0;
        point += blocks[b].sum;
    }
    point *= uniform;
    uint32_t block = 0, lane = 0;
    for (uint32_t b = 0; b < count && point >= 0; point -= blocks[b++].sum)
        block = blocks[b].sum > 0 ? b : block;
    point += weigh_counted(&blocks[block], (tn_token)(block * TN__BLOCK_SIZE), best, scale, cut, weights);
    for (uint32_t i = 0; i < TN__BLOCK_SIZE && point >= 0; point -= weights[i++])
        lane = weights[i] > 0 ? i : lane;
    return (tn_token)(block * TN__BLOCK_SIZE + lane);
}

tn_token tn__draw_from_whole(tn__block *blocks, uint32_t count, float best, const tn_sampler_options *options,
                             double (*uniform)(uint64_t *state), uint64_t *state) {
    float scale = (float)fmin(M_LOG2E / options->temperature, 0x1p127);
    cutoff cut = {options->min_p > 0 ? best + logf(options->min_p) : -INFINITY, INT32_MAX};
    for (;;) {
        tn_token token = draw_counted(blocks, count, best, scale, cut, uniform(state));
        cut = (cutoff){blocks[token / TN__BLOCK_SIZE].logits[token % TN__BLOCK_SIZE], token};
        if (options->top_p == 1 || is_in_top(blocks, count, best, options->top_p, cut))
            return token;
    }
}
