/* The public calls. */
#include "grammar/grammar.h"

#include "formats/text.h"

enum { KNOWN_FLAGS = TN_GRAMMAR_JSON_SCHEMA | TN_GRAMMAR_LENIENT, MAX_TEXT = 4 << 20 };

static void read_text(tn_grammar *grammar, tn__text text, uint32_t flags) {
    tn__rules *rules = &grammar->rules;
    if (tn__starts_with(text, tn__text_of("\xEF\xBB\xBF")))
        text = tn__slice(text, 3, text.length);
    if (!(flags & TN_GRAMMAR_JSON_SCHEMA)) {
        tn__read_gbnf(grammar, text);
        return;
    }
    grammar->root = tn__read_schema(grammar, text, "#", NULL);
    tn__rules_finish(rules);
    if (rules->status != TN_OK || tn__node_at(rules, grammar->root)->is_possible)
        return;
    if (*grammar->omission.message)
        tn__rules_fail(rules, TN_ERROR_UNSUPPORTED, "%s", grammar->omission.message);
    else
        tn__rules_fail(rules, TN_ERROR_INVALID,
                       "the schema accepts no value that ends; make a recursive part optional");
}

tn_status tn_grammar_create(const tn_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                            tn_grammar **grammar, tn_error *error) {
    if (!tokenizer || (!text && length) || !grammar)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "tn_grammar_create needs a tokenizer, a text and a place for the grammar");
    *grammar = NULL;
    TN_TRY(tn__accept_flags(flags, KNOWN_FLAGS, __func__, error));
    if (length > MAX_TEXT)
        return TN_FAIL(error, TN_ERROR_INVALID, "the %s has %zu bytes; the limit is %d",
                       flags & TN_GRAMMAR_JSON_SCHEMA ? "schema" : "grammar", length, MAX_TEXT);
    tn_grammar *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->tokenizer = tokenizer;
    made->is_lenient = flags & TN_GRAMMAR_LENIENT;
    tn__rules_init(&made->rules, error);
    read_text(made, (tn__text){length ? text : "", length}, flags);
    made->trie = made->rules.status == TN_OK ? tn__tokenizer_trie(tokenizer) : NULL;
    tn__rules_check(&made->rules, made->trie);
    tn__table_free(&made->rules.known);
    tn__make_printable(made->warning.message);
    tn_status status = made->rules.status;
    if (status == TN_OK) {
        *grammar = made;
        return TN_OK;
    }
    if (error)
        tn__make_printable(error->message);
    tn_grammar_destroy(made);
    return status;
}

void tn_grammar_destroy(tn_grammar *grammar) {
    if (grammar)
        free(grammar->rules.nodes.data);
    free(grammar);
}

const char *tn_grammar_warning(const tn_grammar *grammar) {
    return grammar && *grammar->warning.message ? grammar->warning.message : NULL;
}
