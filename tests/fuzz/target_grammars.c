/* gbnf: a grammar. schema: a byte whose lowest bit makes it lenient, and a JSON Schema. */
#include "fuzz.h"

static void use_grammar(input text, uint32_t flags) {
    tn_grammar *grammar;
    if (!TAKES(tn_grammar_create(usual_tokenizer(), text.data, text.length, flags, &grammar, &said)))
        return;
    const char *warning = tn_grammar_warning(grammar);
    REQUIRE(!warning || !strchr(warning, '\n'));
    walk_grammar(grammar, seed_of(text), flags & TN_GRAMMAR_JSON_SCHEMA);
    tn_grammar_destroy(grammar);
}

void fuzz_gbnf(input given) {
    use_grammar(given, 0);
}

void fuzz_schema(input given) {
    uint32_t lenient = take_byte(&given) & 1 ? TN_GRAMMAR_LENIENT : 0;
    use_grammar(given, TN_GRAMMAR_JSON_SCHEMA | lenient);
}
