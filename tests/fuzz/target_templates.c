/* jinja: a template, which is rendered with fixed variables.
 * chat: a byte of flags, a request, a NUL and a template. They become a prompt and the grammar of its reply. */
#include "formats/text.h"
#include "fuzz.h"
#include "jinja/jinja.h"

static void check_rendering(const tn__rendering *result) {
    REQUIRE(result->text[result->length] == '\0' && is_utf8(result->text, result->length));
    for (size_t i = 0; i < result->length; i++)
        REQUIRE(result->foreign[i] <= TN__FOREIGN_TAGGED);
}

void fuzz_jinja(input given) {
    static json_t *variables;
    if (!variables)
        REQUIRE((variables = json_load_file(fixture_path("variables.json"), 0, NULL)));
    tn__jinja *jinja;
    tn__rendering own, foreign;
    if (!TAKES(tn__jinja_parse(given.data, given.length, &jinja, &said)))
        return;
    if (TAKES(tn__jinja_render(jinja, NULL, variables, &foreign, &said))) {
        check_rendering(&foreign);
        /* Where the text came from changes only its marks, and a rendering leaves the template as it was. Marks
         * take work, so the limits may differ. */
        tn_status status = tn__jinja_render(jinja, variables, NULL, &own, &said);
        REQUIRE(status == TN_OK || status == TN_ERROR_FORMAT);
        if (status == TN_OK && !memmem(given.data, given.length, "strftime", strlen("strftime")))
            REQUIRE(own.length == foreign.length && memcmp(own.text, foreign.text, own.length) == 0);
        free(own.text);
        free(foreign.text);
    }
    tn__jinja_destroy(jinja);
}

static void use_prompt(const tn_chat_prompt *prompt, uint64_t seed) {
    size_t length, count;
    const char *text = tn_chat_prompt_text(prompt, &length);
    const tn_token *tokens = tn_chat_prompt_tokens(prompt, &count);
    tn_grammar *grammar;
    REQUIRE(text[length] == '\0' && is_utf8(text, length));
    for (size_t i = 0; i < count; i++)
        REQUIRE(tokens[i] >= 0 && (uint32_t)tokens[i] < tn_tokenizer_size(usual_tokenizer()));
    if (TAKES(tn_chat_prompt_create_grammar(prompt, &grammar, &said)) && grammar) {
        walk_grammar(grammar, seed, false);
        tn_grammar_destroy(grammar);
    }
}

void fuzz_chat(input given) {
    uint32_t flags = take_byte(&given) & (TN_CHAT_EXACT | TN_CHAT_INLINE_REASONING);
    input request = take_part(&given);
    tn_chat_template *chat;
    tn_chat_prompt *prompt;
    if (!TAKES(tn_chat_template_create(NULL, usual_tokenizer(), given.data, given.length, &chat, &said)))
        return;
    char *copy = copy_of(request);
    bool rendered = TAKES(tn_chat_prompt_create(chat, copy, request.length, flags, &prompt, &said));
    free(copy);
    if (rendered) {
        use_prompt(prompt, seed_of(request));
        tn_chat_prompt_destroy(prompt);
    }
    tn_chat_template_destroy(chat);
}
