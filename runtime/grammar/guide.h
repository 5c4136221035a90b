/* One reply's way through a grammar: which tokens may come next. */
#ifndef TENON_GRAMMAR_GUIDE_H
#define TENON_GRAMMAR_GUIDE_H

#include <tenon/grammar.h>

typedef struct tn__guide tn__guide;

/* NULL if memory ran out. */
tn__guide *tn__guide_create(const tn_grammar *grammar, uint32_t vocabulary_size);
void tn__guide_destroy(tn__guide *guide);

/* A bit for each token, set if it may come next, and valid until the guide advances. Unless it is `needed`, NULL
 * where so many may that asking about the likeliest ones is quicker. */
const uint64_t *tn__guide_mask(tn__guide *guide, bool needed);
bool tn__guide_allows(tn__guide *guide, tn_token token);

/* Fails if memory or the allowance of work ran out, so that the answers since may be wrong. A failure sticks. */
tn_status tn__guide_status(const tn__guide *guide, tn_error *error);

/* Whether the grammar could end here. */
bool tn__guide_is_complete(const tn__guide *guide);

/* Moves past a token that is allowed. After an end token, only end tokens are. */
void tn__guide_advance(tn__guide *guide, tn_token token);

#endif
