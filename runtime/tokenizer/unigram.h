/* Unigram: a word is cut into the tokens whose scores have the highest sum. */
#ifndef TENON_TOKENIZER_UNIGRAM_H
#define TENON_TOKENIZER_UNIGRAM_H

#include "tokenizer/vocabulary.h"

/* Starts zeroed. */
typedef struct tn__unigram {
    const tn__vocabulary *vocabulary; /* NULL if the tokenizer is of another kind */
    double *scores;                   /* by token */
    double unknown_score;
    uint8_t *beginnings; /* a bit for the hash of each beginning of a spelling, to end searches early */
    uint32_t hash_shift;
    tn_token unknown; /* for a run of characters that have no token, unless there are tokens for their bytes */
} tn__unigram;

/* The vocabulary is complete. The caller then sets `unknown` and each token's score. */
tn_status tn__unigram_init(tn__unigram *unigram, const tn__vocabulary *vocabulary, tn_error *error);
void tn__unigram_set_score(tn__unigram *unigram, tn_token token, double score);
void tn__unigram_free(tn__unigram *unigram);

/* Appends the word's tokens. `scratch` may be kept from word to word. False if memory ran out. */
bool tn__unigram_encode(const tn__unigram *unigram, tn__text word, tn__buffer *scratch, tn__buffer *tokens);

#endif
