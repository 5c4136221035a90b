/* Picks a token in one pass over the logits. They are read in blocks, in place: a block is looked at token by
 * token only if it holds a logit above the current cut, and copied only if a bias, a penalty or a grammar's mask
 * touches it. Where a grammar allows many tokens it gives no mask, and is asked about those above the cut. */
#include "sampling/sampler.h"

#include <math.h>
#include <stdlib.h>

#include "grammar/guide.h"
#include "sampling/candidates.h"
#include "sampling/whole.h"

enum { BLOCK_SIZE = TN__BLOCK_SIZE, MAX_PENALTY_WINDOW = 1 << 24 };

/* Up to this top-k the candidates are sorted, so that a draw does not depend on how they were found. */
enum { MOST_SORTED = 256 };

typedef struct adjustment {
    float bias;
    uint32_t seen_count;
} adjustment;

struct tn_sampler {
    tn_sampler_options options; /* with each setting that is off at its neutral value, and no bias arrays */
    uint32_t vocabulary_size;
    uint64_t random_state;
    tn__candidate *candidates;   /* room for every token */
    adjustment *adjustments;     /* by token */
    uint32_t *block_adjustments; /* by block: its sightings in the window, plus one if it has a bias */
    tn_token *window;            /* a ring of the last accepted tokens */
    uint32_t window_count;
    uint32_t window_next;
    uint32_t lowered_count; /* biases below zero, and tokens that are seen */
    bool raises;            /* a bias or penalty may lift a token from anywhere */
    tn_token forced;        /* the next pick, or TN_NO_TOKEN */
    tn__guide *guide;
    const uint64_t *mask; /* of this pick: a word for each block */
    /* Only if it draws from the whole vocabulary: */
    tn__block *blocks;
    float *copies;
};

static tn_status check_range(const char *setting, float value, float low, float high, const char *range,
                             tn_error *error) {
    if (isfinite(value) && value >= low && value <= high)
        return TN_OK;
    return TN_FAIL(error, TN_ERROR_INVALID, "%s is %g; it must be %s", setting, (double)value, range);
}

static tn_status check_options(const tn_sampler_options *options, uint32_t vocabulary_size, tn_error *error) {
    if (vocabulary_size == 0 || vocabulary_size > INT32_MAX)
        return TN_FAIL(error, TN_ERROR_INVALID, "the vocabulary size is %u; it must be from 1 to %d",
                       vocabulary_size, INT32_MAX);
    TN_TRY(check_range("temperature", options->temperature, 0, INFINITY, "finite, and 0 or more", error));
    TN_TRY(check_range("top-p", options->top_p, 0, 1, "from 0 to 1", error));
    TN_TRY(check_range("min-p", options->min_p, 0, 1, "from 0 to 1", error));
    TN_TRY(check_range("repeat penalty", options->repeat_penalty, 0, INFINITY, "finite, and 0 or more", error));
    TN_TRY(check_range("frequency penalty", options->frequency_penalty, -INFINITY, INFINITY, "finite", error));
    TN_TRY(check_range("presence penalty", options->presence_penalty, -INFINITY, INFINITY, "finite", error));
    if (options->penalty_window > MAX_PENALTY_WINDOW)
        return TN_FAIL(error, TN_ERROR_INVALID, "penalty window is %u tokens; it must be at most %d",
                       options->penalty_window, MAX_PENALTY_WINDOW);
    if (options->bias_count && (!options->bias_tokens || !options->bias_values))
        return TN_FAIL(error, TN_ERROR_INVALID, "logit bias: bias_count is %u, but an array is NULL",
                       options->bias_count);
    for (uint32_t i = 0; i < options->bias_count; i++) {
        tn_token token = options->bias_tokens[i];
        if ((uint32_t)token >= vocabulary_size)
            return TN_FAIL(error, TN_ERROR_INVALID, "logit bias: there is no token %d; ids run from 0 to %u", token,
                           vocabulary_size - 1);
        if (isnan(options->bias_values[i]))
            return TN_FAIL(error, TN_ERROR_INVALID, "logit bias: the value for token %d is not a number", token);
    }
    return TN_OK;
}

static tn_sampler_options neutralised(tn_sampler_options options, uint32_t vocabulary_size) {
    if (options.temperature == 0)
        options.top_k = 1;
    if (options.top_k == 0 || options.top_k > vocabulary_size)
        options.top_k = vocabulary_size;
    if (options.top_p == 0)
        options.top_p = 1;
    if (options.repeat_penalty == 0)
        options.repeat_penalty = 1;
    if (options.repeat_penalty == 1 && options.frequency_penalty == 0 && options.presence_penalty == 0)
        options.penalty_window = 0;
    options.bias_count = 0;
    options.bias_tokens = NULL;
    options.bias_values = NULL;
    return options;
}

/* A ban outweighs even an infinite gain. */
static float add_bias(float logit, float bias) {
    return isinf(logit) && isinf(bias) && logit != bias ? -INFINITY : logit + bias;
}

tn_status tn_sampler_create(const tn_sampler_options *options, uint32_t vocabulary_size, tn_sampler **sampler,
                            tn_error *error) {
    if (!sampler)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_sampler_create: sampler is NULL");
    *sampler = NULL;
    tn_sampler_options given = {.size = sizeof given};
    TN_TRY(tn__accept_sized(&given, options, "tn_sampler_options", error));
    TN_TRY(check_options(&given, vocabulary_size, error));

    tn_sampler *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->options = neutralised(given, vocabulary_size);
    made->vocabulary_size = vocabulary_size;
    made->random_state = given.seed;
    made->forced = TN_NO_TOKEN;
    made->candidates = calloc(vocabulary_size, sizeof *made->candidates);
    made->adjustments = calloc(vocabulary_size, sizeof *made->adjustments);
    made->block_adjustments = calloc(vocabulary_size / BLOCK_SIZE + 1, sizeof *made->block_adjustments);
    made->window = calloc(made->options.penalty_window + 1, sizeof *made->window);
    made->guide = given.grammar ? tn__guide_create(given.grammar, vocabulary_size) : NULL;
    bool is_whole = made->options.top_k == vocabulary_size && vocabulary_size > MOST_SORTED;
    if (is_whole) {
        made->blocks = calloc(vocabulary_size / BLOCK_SIZE + 1, sizeof *made->blocks);
        made->copies = calloc((size_t)vocabulary_size + BLOCK_SIZE, sizeof *made->copies);
    }
    if (!made->candidates || !made->adjustments || !made->block_adjustments || !made->window ||
        (given.grammar && !made->guide) || (is_whole && (!made->blocks || !made->copies))) {
        tn_sampler_destroy(made);
        return TN_FAIL_MEMORY(error);
    }
    for (uint32_t i = 0; i < given.bias_count; i++) {
        tn_token token = given.bias_tokens[i];
        made->adjustments[token].bias = add_bias(made->adjustments[token].bias, given.bias_values[i]);
        made->block_adjustments[token / BLOCK_SIZE] = 1;
        made->lowered_count += given.bias_values[i] < 0;
        made->raises |= given.bias_values[i] > 0;
    }
    made->raises |= made->options.penalty_window &&
                    (made->options.repeat_penalty < 1 || given.frequency_penalty < 0 || given.presence_penalty < 0);
    *sampler = made;
    return TN_OK;
}

void tn_sampler_destroy(tn_sampler *sampler) {
    if (!sampler)
        return;
    free(sampler->candidates);
    free(sampler->adjustments);
    free(sampler->block_adjustments);
    free(sampler->window);
    tn__guide_destroy(sampler->guide);
    free(sampler->blocks);
    free(sampler->copies);
    free(sampler);
}

uint32_t tn__sampler_vocabulary_size(const tn_sampler *sampler) {
    return sampler->vocabulary_size;
}

void tn_sampler_accept(tn_sampler *sampler, tn_token token) {
    if (!sampler || !sampler->options.penalty_window || (uint32_t)token >= sampler->vocabulary_size)
        return;
    tn_token *slot = &sampler->window[sampler->window_next];
    if (sampler->window_count == sampler->options.penalty_window) {
        sampler->lowered_count -= --sampler->adjustments[*slot].seen_count == 0;
        sampler->block_adjustments[*slot / BLOCK_SIZE]--;
    } else {
        sampler->window_count++;
    }
    *slot = token;
    sampler->lowered_count += sampler->adjustments[token].seen_count++ == 0;
    sampler->block_adjustments[token / BLOCK_SIZE]++;
    sampler->window_next = (sampler->window_next + 1) % sampler->options.penalty_window;
}

static float adjusted(const tn_sampler_options *options, adjustment by, float logit) {
    if (by.bias != 0)
        logit = add_bias(logit, by.bias);
    if (!by.seen_count)
        return logit;
    logit = logit > 0 ? logit / options->repeat_penalty : logit * options->repeat_penalty;
    return (float)(logit - ((double)by.seen_count * options->frequency_penalty + options->presence_penalty));
}

/* The block that starts at token `first`: in place if it can be, otherwise in `copy`, padded with bans. NULL if the
 * mask allows none of it. */
static const float *read_block(const tn_sampler *sampler, const float *logits, uint32_t first, float *copy) {
    uint32_t left = sampler->vocabulary_size - first;
    uint64_t allowed = sampler->mask ? sampler->mask[first / BLOCK_SIZE] : UINT64_MAX;
    bool is_plain = left >= BLOCK_SIZE && !sampler->block_adjustments[first / BLOCK_SIZE];
    if (!allowed || (is_plain && allowed == UINT64_MAX))
        return allowed ? logits + first : NULL;
    if (is_plain)
        memcpy(copy, logits + first, BLOCK_SIZE * sizeof *copy);
    for (uint32_t i = 0; !is_plain && i < BLOCK_SIZE; i++)
        copy[i] =
            i < left ? adjusted(&sampler->options, sampler->adjustments[first + i], logits[first + i]) : -INFINITY;
    for (uint64_t banned = ~allowed; banned; banned &= banned - 1)
        copy[__builtin_ctzll(banned)] = -INFINITY;
    return copy;
}

/* Counts NaN too. A fixed length and no branch let the compiler vectorise it. */
static uint32_t count_above(const float *block, float cut) {
    uint32_t at_most = 0;
    for (uint32_t i = 0; i < BLOCK_SIZE; i++)
        at_most += block[i] <= cut;
    return BLOCK_SIZE - at_most;
}

static tn_status refuse_logit(uint32_t token, tn_error *error) {
    return TN_FAIL(error, TN_ERROR_INVALID,
                   "the logit of token %u is not a number; the model's weights may be damaged", token);
}

/* The candidates come to hold the top k tokens that are not banned, less some that min-p is sure to drop. */
static tn_status gather(tn_sampler *sampler, const float *logits, uint32_t *count, float *best, tn_error *error) {
    const tn_sampler_options *options = &sampler->options;
    tn__candidate *candidates = sampler->candidates;
    /* Top-p needs the weight of the tokens that min-p drops. The margin leaves close calls to min-p itself. */
    float reach = options->top_p == 1 && options->min_p > 0 ? 0.01f - logf(options->min_p) : INFINITY;
    float highest = -INFINITY;
    float cut = -INFINITY;
    uint32_t kept = 0;

    for (uint32_t first = 0; first < sampler->vocabulary_size; first += BLOCK_SIZE) {
        float copy[BLOCK_SIZE];
        const float *block = read_block(sampler, logits, first, copy);
        uint32_t left = block ? count_above(block, cut) : 0;
        if (!left)
            continue;
        for (uint32_t i = 0; i < BLOCK_SIZE && left; i++) {
            if (block[i] <= cut)
                continue;
            if (isnan(block[i]))
                return refuse_logit(first + i, error);
            left--;
            if (sampler->guide && !sampler->mask && !tn__guide_allows(sampler->guide, (tn_token)(first + i)))
                continue;
            candidates[kept++] = (tn__candidate){.logit = block[i], .weight = 1, .token = (tn_token)(first + i)};
            highest = block[i] > highest ? block[i] : highest;
        }
        if (kept / 2 >= options->top_k) {
            kept = tn__candidates_keep_best(candidates, kept, options->top_k);
            cut = fmaxf(cut, candidates[kept - 1].logit);
        }
        if (isfinite(reach))
            cut = fmaxf(cut, nextafterf(highest - reach, -INFINITY));
    }
    *count = kept;
    *best = highest;
    return TN_OK;
}

/* Top-p and min-p each keep a run of the best tokens, so the cheaper cut can go first. */
static uint32_t cut_by_probability(tn_sampler *sampler, uint32_t count, float best) {
    const tn_sampler_options *options = &sampler->options;
    if (options->top_p == 1 && options->min_p == 0)
        return count;
    double sum = tn__candidates_weigh(sampler->candidates, count, best, 1);
    /* All the tokens lighter than this together weigh less than what top-p leaves out. */
    float negligible = (float)(0.99 * (1.0 - options->top_p) * sum / count);
    count = tn__candidates_drop_light(sampler->candidates, count, fmaxf(options->min_p, negligible));
    return options->top_p < 1 ? tn__candidates_keep_best(sampler->candidates, count, options->top_p * sum) : count;
}

/* The SplitMix64 generator, scaled to [0, 1). Neighbouring seeds give unrelated numbers. */
static double next_uniform(uint64_t *state) {
    *state += 0x9e3779b97f4a7c15u;
    uint64_t bits = *state;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return (double)((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

static tn_status refuse_all(const tn_sampler *sampler, tn_error *error) {
    if (!sampler->guide)
        return TN_FAIL(error, TN_ERROR_INVALID, "every token is banned; remove a logit bias");
    TN_TRY(tn__guide_status(sampler->guide, error));
    return TN_FAIL(error, TN_ERROR_INVALID, "%s",
                   tn__guide_is_complete(sampler->guide)
                       ? "the grammar is complete, but no end token is left to pick; do not ban them"
                       : "no token can continue the grammar: the vocabulary lacks one, or a logit bias bans it");
}

static tn_status draw(tn_sampler *sampler, uint32_t count, float best, tn_token *token, tn_error *error) {
    if (!count)
        return refuse_all(sampler, error);
    if (count > sampler->options.top_k)
        count = tn__candidates_keep_best(sampler->candidates, count, sampler->options.top_k);
    if (sampler->options.top_k <= MOST_SORTED)
        tn__candidates_sort(sampler->candidates, count);
    count = cut_by_probability(sampler, count, best);
    /* At temperature 0 only the best token is left, and its weight takes no division. */
    double sum = tn__candidates_weigh(sampler->candidates, count, best, sampler->options.temperature);
    *token = tn__candidates_at(sampler->candidates, count, next_uniform(&sampler->random_state) * sum);
    return TN_OK;
}

static tn_status draw_from_whole(tn_sampler *sampler, const float *logits, tn_token *token, tn_error *error) {
    float best = -INFINITY;
    uint32_t count = 0;
    for (uint32_t first = 0; first < sampler->vocabulary_size; first += BLOCK_SIZE) {
        const float *block = read_block(sampler, logits, first, sampler->copies + first);
        float highest = block ? tn__highest_of(block) : -INFINITY;
        for (uint32_t i = 0; block && isnan(highest) && i < BLOCK_SIZE; i++)
            if (isnan(block[i]))
                return refuse_logit(first + i, error);
        sampler->blocks[count++] = (tn__block){.logits = block, .highest = highest};
        best = highest > best ? highest : best;
    }
    if (best == -INFINITY)
        return refuse_all(sampler, error);
    *token =
        tn__draw_from_whole(sampler->blocks, count, best, &sampler->options, next_uniform, &sampler->random_state);
    return TN_OK;
}

static tn_status advance(tn_sampler *sampler, tn_token token, tn_error *error) {
    if (!sampler->guide)
        return TN_OK;
    TN_TRY(tn__guide_status(sampler->guide, error));
    tn__guide_advance(sampler->guide, token);
    return TN_OK;
}

bool tn_sampler_force(tn_sampler *sampler, tn_token token) {
    if (!sampler || (uint32_t)token >= sampler->vocabulary_size ||
        (sampler->guide && !tn__guide_allows(sampler->guide, token)))
        return false;
    sampler->forced = token;
    return true;
}

static tn_status take_forced(tn_sampler *sampler, tn_token *token, tn_error *error) {
    *token = sampler->forced;
    sampler->forced = TN_NO_TOKEN;
    return advance(sampler, *token, error);
}

tn_status tn_sampler_pick(tn_sampler *sampler, const float *logits, tn_token *token, tn_error *error) {
    if (!sampler || !logits || !token)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_sampler_pick: an argument is NULL");
    if (sampler->forced != TN_NO_TOKEN)
        return take_forced(sampler, token, error);
    uint32_t count = 0;
    float best = 0;
    sampler->mask = sampler->guide ? tn__guide_mask(sampler->guide, sampler->options.top_k > MOST_SORTED) : NULL;
    if (sampler->blocks) {
        TN_TRY(draw_from_whole(sampler, logits, token, error));
    } else {
        TN_TRY(gather(sampler, logits, &count, &best, error));
        TN_TRY(draw(sampler, count, best, token, error));
    }
    return advance(sampler, *token, error);
}

/* If nothing is raised, the top k are among the best k that nothing lowers and those that rank before them. A
 * grammar may ban any number of them. */
uint32_t tn_sampler_best_needed(const tn_sampler *sampler) {
    uint64_t needed = (uint64_t)sampler->options.top_k + sampler->lowered_count;
    return sampler->raises || sampler->guide || sampler->options.top_k > MOST_SORTED ||
                   needed > sampler->vocabulary_size
               ? sampler->vocabulary_size
               : (uint32_t)needed;
}

tn_status tn_sampler_pick_best(tn_sampler *sampler, const tn_token *tokens, const float *logits, uint32_t count,
                               tn_token *token, tn_error *error) {
    if (!sampler || !tokens || !logits || !token)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_sampler_pick_best: an argument is NULL");
    if (sampler->forced != TN_NO_TOKEN)
        return take_forced(sampler, token, error);
    uint32_t needed = tn_sampler_best_needed(sampler), kept = 0;
    if (count < needed)
        return TN_FAIL(error, TN_ERROR_INVALID, "the sampler needs the best %u logits, but has %u", needed, count);
    float best = -INFINITY;
    for (uint32_t i = 0; i < needed; i++) {
        if ((uint32_t)tokens[i] >= sampler->vocabulary_size)
            return TN_FAIL(error, TN_ERROR_INVALID, "there is no token %d; ids run from 0 to %u", tokens[i],
                           sampler->vocabulary_size - 1);
        float logit = adjusted(&sampler->options, sampler->adjustments[tokens[i]], logits[i]);
        if (isnan(logit))
            return refuse_logit((uint32_t)tokens[i], error);
        if (logit == -INFINITY || (sampler->guide && !tn__guide_allows(sampler->guide, tokens[i])))
            continue;
        sampler->candidates[kept++] = (tn__candidate){.logit = logit, .weight = 1, .token = tokens[i]};
        best = logit > best ? logit : best;
    }
    TN_TRY(draw(sampler, kept, best, token, error));
    return advance(sampler, *token, error);
}
