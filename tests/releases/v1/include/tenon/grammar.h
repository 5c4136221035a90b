/* Grammars, which hold a reply to a form. A sampler takes one in its options. */
#ifndef TENON_GRAMMAR_H
#define TENON_GRAMMAR_H

#include <tenon/tokenizer.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable, so any number of samplers and threads may share it. */
typedef struct tn_grammar tn_grammar;

enum {
    TN_GRAMMAR_JSON_SCHEMA = 1, /* the text is a JSON Schema, not GBNF */
    TN_GRAMMAR_LENIENT = 2,     /* a schema keyword that cannot be enforced is a warning, not an error */
};

/* GBNF starts at the rule `root`, and has two more items than llama.cpp's:
 *
 *   %json {...}             a JSON value that the schema accepts, with no space around it
 *   %json "#/a/b" {...}     the same for one part of the schema, whose $refs still see the whole
 *   %text("a" "b")          any text, empty too, that holds none of these strings
 *
 * So `root ::= %text("<call>") ("<call>" %json {...} "</call>")?` leaves a reply free until it opens a call.
 *
 * A control token is matched by a reference to it (<name> or <[id]>), by literals that spell it, and by %text as
 * its spelling would be; never by a class or a schema. An end token may come wherever the grammar is complete, and
 * where a reference or literal that matches it completes the grammar.
 *
 * Gives TN_ERROR_INVALID for a text that is wrong or past a limit, and TN_ERROR_UNSUPPORTED for a keyword that
 * cannot be enforced. The tokenizer must outlive the grammar. */
TN_EXPORT tn_status tn_grammar_create(const tn_tokenizer *tokenizer, const char *text, size_t length,
                                      uint32_t flags, tn_grammar **grammar, tn_error *error);
TN_EXPORT void tn_grammar_destroy(tn_grammar *grammar);

/* One line with the name and path of each keyword that TN_GRAMMAR_LENIENT left unenforced, or NULL. */
TN_EXPORT const char *tn_grammar_warning(const tn_grammar *grammar);

#ifdef __cplusplus
}
#endif

#endif
