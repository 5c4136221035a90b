/* WordPiece: a word is cut into the longest tokens, from the left, and is the unknown token if any part has none.
 */
#ifndef TENON_TOKENIZER_WORDPIECE_H
#define TENON_TOKENIZER_WORDPIECE_H

#include "tokenizer/vocabulary.h"

enum { TN__USUAL_LONGEST_WORD = 100 };

/* The vocabulary's alphabet marks either the tokens that begin a word or those that continue one. */
typedef struct tn__wordpiece {
    const tn__vocabulary *vocabulary; /* NULL if the tokenizer merges instead */
    tn_token unknown;
    size_t longest_word; /* in characters */
    size_t longest_spelling;
} tn__wordpiece;

/* The vocabulary is complete, and holds `unknown`. */
tn__wordpiece tn__wordpiece_make(const tn__vocabulary *vocabulary, tn_token unknown, size_t longest_word);

/* Appends the word's tokens. */
void tn__wordpiece_encode(const tn__wordpiece *wordpiece, tn__text word, tn__buffer *tokens);

#endif
