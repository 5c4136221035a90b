/* The grammar of a whole reply: any reasoning, and then calls, JSON or free text. */
#include "chat/call_rules.h"

static const char gemma_rules[] =
    "gemma-value ::= \"<|\\\"|>\" %text(\"<|\\\"|>\") \"<|\\\"|>\" | gemma-object | "
    "\"[\" (gemma-value (\",\" gemma-value)*)? \"]\" | %json {\"type\":[\"number\",\"boolean\",\"null\"]}\n"
    "gemma-object ::= \"{\" (gemma-member (\",\" gemma-member)*)? \"}\"\n"
    "gemma-member ::= [a-zA-Z0-9_$.-]+ \":\" gemma-value\n";

static const json_t *function_at(const tn_chat_prompt *prompt, size_t index) {
    return tn__function_of(json_array_get(prompt->request.tools, index));
}

static bool is_offered(const tn_chat_prompt *prompt, const json_t *function) {
    return prompt->request.choice != TN__CHOICE_NONE &&
           (!prompt->request.only_tool || prompt->request.only_tool == function);
}

/* Compiles `rules` with a root that is `root`, and frees both. */
static tn_status compile(const tn_chat_prompt *prompt, tn__gbnf *rules, tn__buffer *root, bool lenient,
                         tn_grammar **grammar, tn_error *error) {
    tn__buffer *text = &rules->text;
    tn__buffer_append_string(text, strstr(rules->format->call, "%g") ? gemma_rules : "");
    tn__buffer_append_string(text, "root ::= ");
    tn__buffer_append_text(text, tn__buffer_text(root));
    tn_status status = text->failed || root->failed
                           ? TN_FAIL_MEMORY(error)
                           : tn_grammar_create(prompt->tokenizer, text->data, text->length,
                                               lenient ? TN_GRAMMAR_LENIENT : 0, grammar, error);
    free(text->data);
    free(root->data);
    /* A place in this text would mean nothing to whoever wrote the request. */
    const char *place = status != TN_OK && error ? strstr(error->message, " of the grammar: ") : NULL;
    if (place) {
        const char *cause = strchr(place, ':') + 2;
        memmove(error->message, cause, strlen(cause) + 1);
    }
    return status;
}

/* A tool's grammar alone, whose failure can name the tool. */
static tn_status check_tool(const tn_chat_prompt *prompt, size_t index, bool lenient, tn_error *error) {
    tn__gbnf rules = {.format = prompt->form->calls};
    tn__buffer root = {0};
    tn_grammar *grammar = NULL;
    char field[64];
    tn__gbnf_put(&root, "%r", tn__gbnf_call(&rules, function_at(prompt, index)));
    tn_status status = compile(prompt, &rules, &root, lenient, &grammar, error);
    tn_grammar_destroy(grammar);
    if (status == TN_OK && !lenient && rules.unenforced)
        status = TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                         "\"%s\" cannot be enforced in the %s format of calls; remove it, or \"strict\"",
                         rules.unenforced, rules.format->name);
    snprintf(field, sizeof field, "tools[%zu].function.parameters", index);
    if (status != TN_OK)
        tn_error_prefix(error, field);
    return status;
}

static tn_status check_schema(const tn_chat_prompt *prompt, tn_error *error) {
    tn__buffer text = {0};
    tn_grammar *grammar = NULL;
    uint32_t flags = TN_GRAMMAR_JSON_SCHEMA | (prompt->request.loose_schema ? TN_GRAMMAR_LENIENT : 0);
    tn__gbnf_put(&text, "%j", prompt->request.schema);
    tn_status status = text.failed
                           ? TN_FAIL_MEMORY(error)
                           : tn_grammar_create(prompt->tokenizer, text.data, text.length, flags, &grammar, error);
    tn_grammar_destroy(grammar);
    free(text.data);
    if (status != TN_OK)
        tn_error_prefix(error, "response_format");
    return status;
}

static void put_calls(const tn_chat_prompt *prompt, tn__gbnf *rules, tn__buffer *out) {
    const tn__call_format *format = rules->format;
    tn__buffer any = {0};
    for (size_t i = 0; i < json_array_size(prompt->request.tools); i++)
        if (is_offered(prompt, function_at(prompt, i)))
            tn__gbnf_put(&any, any.length ? "| %r" : "%r", tn__gbnf_call(rules, function_at(prompt, i)));
    tn__buffer_append_string(&rules->text, "call ::= ");
    tn__buffer_append_text(&rules->text, tn__buffer_text(&any));
    tn__buffer_append_string(&rules->text, "\n");
    rules->text.failed |= any.failed;
    free(any.data);
    tn__gbnf_put(out, "%lcall ", format->start);
    if (format->between && prompt->request.parallel && !prompt->request.only_tool)
        tn__gbnf_put(out, "(%lcall)* ", format->between);
    tn__gbnf_put(out, "%l", format->end);
}

/* Any text that opens no call. */
static void put_free_text(const tn_chat_prompt *prompt, tn__buffer *out) {
    tn__gbnf_put(out, "%%text(%l", prompt->form->calls->opener);
    for (size_t i = 0; !prompt->form->calls->opener && i < json_array_size(prompt->request.tools); i++) {
        char opener[160];
        snprintf(opener, sizeof opener, "{\"name\": \"%s\"",
                 tn__string_text(json_object_get(function_at(prompt, i), "name")).data);
        tn__gbnf_put(out, "%l", opener);
    }
    tn__gbnf_put(out, ") ");
}

static void put_reasoning(const tn_chat_prompt *prompt, tn__buffer *out) {
    const tn__thought_format *thought = prompt->form->thought;
    const char *blanks = thought->next ? "" : "[ \\n]{0,2} ";
    bool may_open = prompt->start == TN__BEFORE_THOUGHT && prompt->form->thinks;
    if (may_open) {
        tn__gbnf_put(out, thought->next ? "(%l" : "(\"\\n\"? %l", thought->open);
    }
    if (may_open || prompt->start == TN__IN_THOUGHT) {
        tn__gbnf_put(out, "%%text(%l) %l%l", thought->close, thought->close, thought->next);
        tn__gbnf_put(out, blanks);
    }
    tn__gbnf_put(out, may_open ? ")? " : prompt->start == TN__AFTER_THOUGHT ? blanks : "");
}

static void put_reply(const tn_chat_prompt *prompt, tn__gbnf *rules, tn__buffer *out) {
    const tn__chat_request *request = &prompt->request;
    put_reasoning(prompt, out);
    tn__gbnf_put(out, "(");
    if (request->choice != TN__CHOICE_REQUIRED && request->wants_json) {
        tn__gbnf_put(out, "%l%%json ", prompt->form->thought->answer);
        if (json_is_object(request->schema))
            tn__gbnf_put(out, "%j ", request->schema);
        else
            tn__gbnf_put(out, request->schema ? "{\"allOf\":[%j]} " : "{\"type\":\"object\"} ", request->schema);
        tn__gbnf_put(out, request->choice == TN__CHOICE_AUTO ? "| (" : "");
    } else if (request->choice != TN__CHOICE_REQUIRED) {
        put_free_text(prompt, out);
        tn__gbnf_put(out, request->choice == TN__CHOICE_AUTO ? "(" : "");
    }
    if (request->choice != TN__CHOICE_NONE)
        put_calls(prompt, rules, out);
    tn__gbnf_put(out, request->choice != TN__CHOICE_AUTO ? ")" : request->wants_json ? "))" : ")?)");
}

/* The whole is compiled leniently, so each part that must be enforced is tried alone first. After a failure of the
 * whole, the others are tried too, to find the field that is to blame. */
static tn_status check_parts(const tn_chat_prompt *prompt, bool strict_ones, tn_error *error) {
    const tn__chat_request *request = &prompt->request;
    if (request->schema && request->loose_schema != strict_ones)
        TN_TRY(check_schema(prompt, error));
    for (size_t i = 0; i < json_array_size(request->tools); i++) {
        const json_t *function = function_at(prompt, i);
        if (is_offered(prompt, function) && json_is_true(json_object_get(function, "strict")) == strict_ones)
            TN_TRY(check_tool(prompt, i, !strict_ones, error));
    }
    return TN_OK;
}

tn_status tn_chat_prompt_grammar(const tn_chat_prompt *prompt, tn_grammar **grammar, tn_error *error) {
    if (!prompt || !prompt->tokenizer || !grammar)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_chat_prompt_grammar needs a prompt with tokens, and a place");
    *grammar = NULL;
    const tn__chat_request *request = &prompt->request;
    bool bans_calls = json_array_size(request->tools) && prompt->form->calls->opener;
    if (!request->wants_json && request->choice == TN__CHOICE_NONE && !bans_calls)
        return TN_OK;
    TN_TRY(check_parts(prompt, true, error));
    tn__gbnf rules = {.format = prompt->form->calls};
    tn__buffer root = {0};
    put_reply(prompt, &rules, &root);
    tn_status status = compile(prompt, &rules, &root, true, grammar, error);
    if (status == TN_OK)
        return TN_OK;
    tn_error_prefix(error, request->tools ? "tools" : "response_format");
    TN_TRY(check_parts(prompt, false, error));
    return status;
}
