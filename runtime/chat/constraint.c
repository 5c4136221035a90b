/* The grammar of a whole reply: any reasoning, and then calls, JSON or free text. */
#include "chat/call_rules.h"
#include "formats/text.h"
#include "grammar/grammar.h"

#define UNENFORCED "\"%s\" cannot be enforced in the %s format of calls"

/* The rules of a reply. */
typedef struct reply_rules {
    tn__gbnf calls;
    tn__buffer last_rules; /* an unsigned for each tool: the number after that of its last rule */
    tn_error warning;      /* of the first keyword that the format leaves unenforced */
} reply_rules;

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

/* Compiles `rules` with a root that is `root`, and frees both. `*line` is that of a failure, if it has one. */
static tn_status compile(const tn_chat_prompt *prompt, tn__gbnf *rules, tn__buffer *root, bool lenient,
                         tn_grammar **grammar, unsigned long *line, tn_error *error) {
    tn__buffer *text = &rules->text;
    tn__buffer_append_string(text, strstr(rules->format->call, "%g") ? gemma_rules : "");
    tn__buffer_append_string(text, "root ::= ");
    tn__buffer_append_text(text, tn__buffer_text(root));
    tn_status status = text->failed || root->failed ? TN_FAIL_MEMORY(error)
                       : tn__gbnf_is_spent(rules)
                           ? TN_FAIL(error, TN_ERROR_INVALID,
                                     "their grammar would be too large; give them fewer or simpler parameters")
                           : tn_grammar_create(prompt->tokenizer, text->data, text->length,
                                               lenient ? TN_GRAMMAR_LENIENT : 0, grammar, error);
    free(text->data);
    free(root->data);
    /* A place in this text would mean nothing to whoever wrote the request. */
    const char *place = status != TN_OK && error ? strstr(error->message, " of the grammar: ") : NULL;
    *line = place ? strtoul(error->message + strlen("line "), NULL, 10) : 0;
    if (place) {
        const char *cause = strchr(place, ':') + 2;
        memmove(error->message, cause, strlen(cause) + 1);
    }
    return status;
}

static void blame_tool(size_t index, tn_error *error) {
    char field[64];
    snprintf(field, sizeof field, "tools[%zu].function.parameters", index);
    tn_error_prefix(error, field);
}

static tn_status check_strict_tool(const tn_chat_prompt *prompt, size_t index, tn_error *error) {
    tn__gbnf rules = {.format = prompt->form->calls};
    tn__buffer root = {0};
    tn_grammar *grammar = NULL;
    unsigned long line;
    tn__gbnf_put(&root, "%r", tn__gbnf_call(&rules, function_at(prompt, index)));
    tn_status status = compile(prompt, &rules, &root, false, &grammar, &line, error);
    tn_grammar_destroy(grammar);
    if (status == TN_OK && rules.unenforced)
        status = TN_FAIL(error, TN_ERROR_UNSUPPORTED, UNENFORCED "; remove it, or \"strict\"", rules.unenforced,
                         rules.format->name);
    if (status != TN_OK)
        blame_tool(index, error);
    return status;
}

static tn_status check_strict_schema(const tn_chat_prompt *prompt, tn_error *error) {
    tn__buffer text = {0};
    tn_grammar *grammar = NULL;
    tn__gbnf_put(&text, "%j", prompt->request.schema);
    tn_status status = text.failed ? TN_FAIL_MEMORY(error)
                                   : tn_grammar_create(prompt->tokenizer, text.data, text.length,
                                                       TN_GRAMMAR_JSON_SCHEMA, &grammar, error);
    tn_grammar_destroy(grammar);
    free(text.data);
    if (status != TN_OK)
        tn_error_prefix(error, "response_format");
    return status;
}

static void put_calls(const tn_chat_prompt *prompt, reply_rules *rules, tn__buffer *out) {
    tn__gbnf *calls = &rules->calls;
    const tn__call_format *format = calls->format;
    tn__buffer any = {0};
    for (size_t i = 0; i < json_array_size(prompt->request.tools); i++) {
        const json_t *function = function_at(prompt, i);
        if (is_offered(prompt, function))
            tn__gbnf_put(&any, any.length ? "| %r" : "%r", tn__gbnf_call(calls, function));
        if (calls->unenforced && !*rules->warning.message)
            tn_error_set(&rules->warning, "in %s, " UNENFORCED,
                         tn__string_text(json_object_get(function, "name")).data, calls->unenforced, format->name);
        tn__buffer_append(&rules->last_rules, &calls->rule_count, sizeof calls->rule_count);
    }
    bool is_lazy = prompt->request.choice == TN__CHOICE_AUTO && !prompt->request.wants_json;
    tn__gbnf_put(&calls->text, is_lazy ? "call ::= (%t)? (" : "call ::= %t(", tn__call_lead(format));
    tn__buffer_append_text(&calls->text, tn__buffer_text(&any));
    tn__buffer_append_string(&calls->text, ")\n");
    calls->text.failed |= any.failed || rules->last_rules.failed;
    free(any.data);
    tn__gbnf_put(out, "%lcall ", format->start);
    if (format->between && prompt->request.parallel && !prompt->request.only_tool)
        tn__gbnf_put(out, "(%lcall)* ", format->between);
    tn__gbnf_put(out, "%l", format->end);
}

/* Any text that opens no call. */
static void put_free_text(const tn_chat_prompt *prompt, tn__buffer *out) {
    tn__gbnf_put(out, "%%text(%l%l", prompt->form->calls->opener, prompt->form->calls->late_opener);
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

static void put_reply(const tn_chat_prompt *prompt, reply_rules *rules, tn__buffer *out) {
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

/* The whole is compiled leniently, so each part that must be enforced is also tried alone. That comes second, so
 * that the limits on the whole bound the sum of these. */
static tn_status check_strict_parts(const tn_chat_prompt *prompt, tn_error *error) {
    const tn__chat_request *request = &prompt->request;
    if (request->schema && !request->loose_schema)
        TN_TRY(check_strict_schema(prompt, error));
    for (size_t i = 0; i < json_array_size(request->tools); i++) {
        const json_t *function = function_at(prompt, i);
        if (is_offered(prompt, function) && json_is_true(json_object_get(function, "strict")))
            TN_TRY(check_strict_tool(prompt, i, error));
    }
    return TN_OK;
}

static void blame_line(const tn_chat_prompt *prompt, const reply_rules *rules, unsigned long line,
                       tn_error *error) {
    const unsigned *last_rules = (const unsigned *)rules->last_rules.data;
    size_t count = rules->last_rules.length / sizeof *last_rules, index = 0;
    while (index < count && last_rules[index] < line)
        index++;
    if (line && index < count)
        blame_tool(index, error);
    else
        tn_error_prefix(error, prompt->request.schema && (line || !count) ? "response_format" : "tools");
}

tn_status tn_chat_prompt_create_grammar(const tn_chat_prompt *prompt, tn_grammar **grammar, tn_error *error) {
    if (!prompt || !prompt->tokenizer || !grammar)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "tn_chat_prompt_create_grammar needs a prompt with tokens, and a place");
    *grammar = NULL;
    const tn__chat_request *request = &prompt->request;
    bool bans_calls = json_array_size(request->tools) && prompt->form->calls->opener;
    if (!request->wants_json && request->choice == TN__CHOICE_NONE && !bans_calls)
        return TN_OK;
    reply_rules rules = {.calls = {.format = prompt->form->calls}};
    tn__buffer root = {0};
    tn_grammar *made = NULL;
    unsigned long line;
    put_reply(prompt, &rules, &root);
    tn_status status = compile(prompt, &rules.calls, &root, true, &made, &line, error);
    if (status == TN_OK)
        status = check_strict_parts(prompt, error);
    else
        blame_line(prompt, &rules, line, error);
    free(rules.last_rules.data);
    if (status != TN_OK) {
        tn_grammar_destroy(made);
        return status;
    }
    tn__make_printable(rules.warning.message);
    if (*rules.warning.message)
        tn_error_append(&made->warning, "; ", rules.warning.message);
    *grammar = made;
    return TN_OK;
}
