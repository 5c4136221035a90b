/* From logits to a token, and from tokens to text that can be shown. One thread at a time may use an object. */
#ifndef TENON_SAMPLER_H
#define TENON_SAMPLER_H

#include <tenon/grammar.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_sampler tn_sampler;

/* Applied in this order: grammar, biases, penalties, top-k, top-p, min-p, temperature. Zero turns each off, so
 * options that are all zero pick the likeliest token. */
typedef struct tn_sampler_options {
    uint32_t size;
    uint32_t top_k;
    uint64_t seed;           /* the same seed and logits give the same tokens */
    float temperature;       /* 0 picks the likeliest token, and the lowest id among equals */
    float top_p;             /* 0 to 1; 1 is off too */
    float min_p;             /* 0 to 1, as a share of the likeliest token's probability */
    float repeat_penalty;    /* divides a seen token's positive logit and multiplies a negative one; 1 is off too */
    float frequency_penalty; /* subtracted for each time that the token was seen */
    float presence_penalty;  /* subtracted once if the token was seen */
    uint32_t penalty_window; /* how many of the last accepted tokens count as seen */
    uint32_t bias_count;
    const tn_token *bias_tokens; /* both arrays are copied */
    const float *bias_values;    /* added to the logits; -INFINITY bans a token */
    /* It must outlive the sampler, which then serves one reply: each pick moves on in the grammar. */
    const tn_grammar *grammar;
} tn_sampler_options;

TN_EXPORT tn_status tn_sampler_create(const tn_sampler_options *options, uint32_t vocabulary_size,
                                      tn_sampler **sampler, tn_error *error);
TN_EXPORT void tn_sampler_destroy(tn_sampler *sampler);

/* Picks a token from `vocabulary_size` logits. Fails if a logit is NaN or every token is banned. */
TN_EXPORT tn_status tn_sampler_pick(tn_sampler *sampler, const float *logits, tn_token *token, tn_error *error);

/* How many of the highest logits are sure to decide the next pick; the size of the vocabulary if it takes them all.
 */
TN_EXPORT uint32_t tn_sampler_best_needed(const tn_sampler *sampler);

/* Picks from the `count` highest logits, at least as many as are needed, what tn_sampler_pick() would from all. */
TN_EXPORT tn_status tn_sampler_pick_best(tn_sampler *sampler, const tn_token *tokens, const float *logits,
                                         uint32_t count, tn_token *token, tn_error *error);

/* Makes the next pick this token, whatever the logits and biases. False, with no effect, if the grammar does not
 * allow it there. */
TN_EXPORT bool tn_sampler_force(tn_sampler *sampler, tn_token token);

/* Counts a token, of the prompt or of the reply, as seen by the penalties. Ids outside the vocabulary are ignored.
 */
TN_EXPORT void tn_sampler_accept(tn_sampler *sampler, tn_token token);

/* The natural logarithms of the model's own probabilities, before any setting: that of `token`, unless `logprob` is
 * NULL, and those of the `best_count` likeliest tokens, best first. That is at most `vocabulary_size`, or 0. */
TN_EXPORT void tn_logprobs(const float *logits, uint32_t vocabulary_size, tn_token token, float *logprob,
                           uint32_t best_count, tn_token *best_tokens, float *best_logprobs);

/* Turns the bytes of a reply into valid UTF-8 that ends before the first stop string. It holds back part of a
 * character and what may become a stop string, and replaces stray bytes with U+FFFD. */
typedef struct tn_text_stream tn_text_stream;

/* The stop strings are copied. An empty one is an error. */
TN_EXPORT tn_status tn_text_stream_create(const char *const *stops, uint32_t stop_count, tn_text_stream **stream,
                                          tn_error *error);
TN_EXPORT void tn_text_stream_destroy(tn_text_stream *stream);

/* Adds bytes, and gives the text that is now certain, valid until the next call. `last` releases what was held. */
TN_EXPORT tn_status tn_text_stream_push(tn_text_stream *stream, const char *bytes, size_t count, bool last,
                                        const char **text, size_t *length, tn_error *error);

/* The stop string that was met, or NULL. It lives as long as the stream, which then gives no more text. */
TN_EXPORT const char *tn_text_stream_stop(const tn_text_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
