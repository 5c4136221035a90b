/* What a tn_grammar holds, and the readers that fill it. */
#ifndef TENON_GRAMMAR_GRAMMAR_H
#define TENON_GRAMMAR_GRAMMAR_H

#include <tenon/grammar.h>

#include "grammar/rules.h"
#include "tokenizer/trie.h"

struct tn_grammar {
    const tn_tokenizer *tokenizer;
    const tn__trie *trie;
    tn__rules rules;
    uint32_t root;
    bool is_lenient;
    bool names_tokens;
    tn_error warning;
    tn_error omission; /* what to blame, if a schema left values out and none turns out to be left */
};

/* Reads the text, finishes the rules, and sets the root. */
void tn__read_gbnf(tn_grammar *grammar, tn__text text);

/* The node for the part of a schema that the reference `part` names. With `used`, other text may follow the JSON,
 * whose length is written there. */
uint32_t tn__read_schema(tn_grammar *grammar, tn__text text, const char *part, size_t *used);

#endif
