/* The texts of a vocabulary as a trie, for finding all tokens that something allows in one walk. */
#ifndef TENON_TOKENIZER_TRIE_H
#define TENON_TOKENIZER_TRIE_H

#include "tokenizer/vocabulary.h"

/* Nodes lie in depth-first order. Tokens with the same text are siblings with the same byte. */
typedef struct tn__trie_node {
    uint8_t byte;
    uint16_t depth; /* how many bytes come before it */
    uint32_t skip;  /* the first node that is not below it */
    tn_token token; /* that ends here, or TN_NO_TOKEN */
} tn__trie_node;

typedef struct tn__trie {
    tn__trie_node *nodes;
    uint32_t node_count;
    uint32_t special_count;
    tn_token specials[]; /* control and end tokens, which are not in the nodes */
} tn__trie;

/* Built at the first call, from any thread, and freed with the tokenizer. NULL if memory ran out. */
const tn__trie *tn__tokenizer_trie(const tn_tokenizer *tokenizer);
void tn__trie_free(tn__trie *trie);

#endif
