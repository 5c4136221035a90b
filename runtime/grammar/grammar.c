#include <tenon/grammar.h>

tn_status tn_grammar_create(const tn_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                            tn_grammar **grammar, tn_error *error) {
    (void)tokenizer, (void)text, (void)length, (void)flags;
    *grammar = NULL;
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "this build has no grammars");
}

void tn_grammar_destroy(tn_grammar *grammar) {
    (void)grammar;
}

const char *tn_grammar_warning(const tn_grammar *grammar) {
    (void)grammar;
    return NULL;
}
