#include "sampling.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

tn_status parse_bias(const char *text, uint32_t vocabulary_size, tn_token *token, float *value, tn_error *error) {
    char *sign, *end;
    long long id = strtoll(text, &sign, 10);
    *value = strtof(sign, &end);
    if (sign == text || (*sign != '+' && *sign != '-') || end == sign || *end || isnan(*value) ||
        *value == INFINITY)
        return TN_FAIL(error, WRONG_CALL, "--logit-bias: \"%s\" is not of the form 15043+1.5 or 15043-inf", text);
    if (id < 0 || id >= vocabulary_size)
        return TN_FAIL(error, WRONG_CALL, "--logit-bias: the model has no token %lld; its ids go from 0 to %u", id,
                       vocabulary_size - 1);
    *token = (tn_token)id;
    return TN_OK;
}

uint64_t choose_seed(const options *given) {
    if (given->seed >= 0)
        return (uint64_t)given->seed;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint32_t)((uint64_t)now.tv_sec * 1000000007u + (uint64_t)now.tv_nsec + ((uint64_t)getpid() << 12));
}

tn_sampler_options sampling_from_flags(const job *self) {
    const options *given = &self->options;
    uint32_t top_k = given->top_k > 0 ? (uint32_t)given->top_k : 0;
    uint32_t window = given->penalty_window < 0 ? self->info.context_length : (uint32_t)given->penalty_window;
    /* To the sampler a top-p of 0 is off, and to llama.cpp's users it keeps one token. */
    return (tn_sampler_options){.size = sizeof(tn_sampler_options),
                                .temperature = (float)fmax(given->temperature, 0),
                                .top_k = given->top_p == 0 ? 1 : top_k,
                                .top_p = (float)given->top_p,
                                .min_p = (float)given->min_p,
                                .repeat_penalty = (float)given->repeat_penalty,
                                .frequency_penalty = (float)given->frequency_penalty,
                                .presence_penalty = (float)given->presence_penalty,
                                .penalty_window = window};
}

/* Each token that is penalised may take the place of one more among the best. */
tn_context_options context_for_sampling(const job *self) {
    const options *given = &self->options;
    tn_context_options wanted = usual_context(self);
    int64_t window = given->penalty_window;
    if (given->repeat_penalty > 1 || given->frequency_penalty > 0 || given->presence_penalty > 0)
        wanted.best_count =
            window < 0 || window > MOST_BEST - BEST_COUNT ? MOST_BEST : BEST_COUNT + (uint32_t)window;
    return wanted;
}
