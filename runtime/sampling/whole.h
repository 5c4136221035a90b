/* Draws from a whole vocabulary, where no top-k makes the candidates few. Nothing is sorted: a token is drawn, and
 * if it lies outside top-p, it and all that rank below it are ruled out for the next try. */
#ifndef TENON_SAMPLING_WHOLE_H
#define TENON_SAMPLING_WHOLE_H

#include <tenon/sampler.h>

enum { TN__BLOCK_SIZE = 64 };

typedef struct tn__block {
    const float *logits; /* TN__BLOCK_SIZE of them; not read if the highest is -INFINITY */
    float highest;
    float sum; /* of its weights in the current try */
} tn__block;

/* NaN if one of the block's logits is. */
float tn__highest_of(const float *logits);

/* `best` is the highest logit, and is not -INFINITY. `uniform` gives numbers from 0 up to 1. */
tn_token tn__draw_from_whole(tn__block *blocks, uint32_t count, float best, const tn_sampler_options *options,
                             double (*uniform)(uint64_t *state), uint64_t *state);

#endif
