/* From a conversation to a prompt, through the model's template. */
#include <stdlib.h>

#include "../chat_flags.h"
#include "request.h"

static bool begins_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The library's messages begin with a field of OpenAI's, which a client of another API knows by another name. */
static bool was_accepted(exchange *self, conversation talk, tn_status status, const tn_error *error) {
    if (status == TN_OK)
        return true;
    char path[FIELD_LENGTH] = "";
    const char *cause = error->message;
    size_t length = strcspn(cause, ": ");
    if (begins_with(cause + length, ": ")) {
        snprintf(path, sizeof path, "%.*s", (int)length, cause);
        cause += length + 2;
    }
    char *nested = talk.messages_name ? strstr(path, ".function") : NULL;
    if (nested)
        *nested = '\0';
    const char *name = talk.messages_name && (!*path || begins_with(path, "messages")) ? talk.messages_name
                       : talk.format_name && begins_with(path, "response_format")      ? talk.format_name
                       : *path                                                         ? path
                                                                                       : "messages";
    tn_error rest;
    tn_error_set(&rest, "%s", cause);
    return succeeded(&self->problem, status, name, &rest);
}

bool has_role(const json_t *message, const char *role) {
    const char *own = json_string_value(json_object_get(message, "role"));
    return own && strcmp(own, role) == 0;
}

static bool says(const json_t *talk, const char *key) {
    return json_object_get(talk, key) && !json_is_null(json_object_get(talk, key));
}

/* A last message of the assistant's is continued, unless the request says what to do. */
static bool is_prefilled(const json_t *talk) {
    const json_t *messages = json_object_get(talk, "messages");
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    return has_role(last, "assistant") && !json_array_size(json_object_get(last, "tool_calls")) &&
           !says(talk, "continue_final_message") && !says(talk, "add_generation_prompt");
}

void render_conversation(exchange *self, conversation talk, request *wanted) {
    const server *owner = self->server;
    buffer text = {.exact = true};
    tn_error error;
    if (!owner->chat)
        refuse(&self->problem, 501, NULL, "%s",
               owner->generates ? owner->no_chat.message : "the model cannot chat");
    if (!talk.json || (!owner->options->no_prefill && is_prefilled(talk.json) &&
                       json_object_set_new(talk.json, "continue_final_message", json_true()) != 0))
        refuse_for_memory(&self->problem);
    if (!self->problem.status &&
        was_accepted(self, talk, add_template_arguments(owner->job, talk.json, &error), &error))
        add_json(&text, json_incref(talk.json));
    if (text.failed)
        refuse_for_memory(&self->problem);
    bool inline_reasoning = as_choice(member_of(self->body, "reasoning_format"), !owner->inline_reasoning,
                                      CHOICES("none", "auto", "deepseek")) == 0;
    if (!self->problem.status)
        was_accepted(self, talk,
                     tn_chat_prompt_create(owner->chat, text.data, text.length,
                                           inline_reasoning ? TN_CHAT_INLINE_REASONING : 0, &wanted->chat, &error),
                     &error);
    json_decref(talk.json);
    free(text.data);
}

static void copy_prompt(exchange *self, const char *name, request *wanted) {
    size_t count;
    const tn_token *tokens = tn_chat_prompt_tokens(wanted->chat, &count);
    field source = member_of(self->body, name);
    buffer copy = {0};
    check_length(self->server, source, count);
    if (self->problem.status)
        return;
    add_bytes(&copy, tokens, count * sizeof *tokens);
    if (copy.failed || !(wanted->prompts.items = malloc(sizeof(prompt)))) {
        free(copy.data);
        refuse_for_memory(&self->problem);
        return;
    }
    wanted->prompts.items[wanted->prompts.count++] = (prompt){(tn_token *)copy.data, count};
}

static void add_default_shape(exchange *self, json_t *talk) {
    const server *owner = self->server;
    if (member_of(self->body, "grammar").json || says(talk, "response_format") ||
        json_array_size(json_object_get(talk, "tools")))
        return;
    add_default(self, self->body.json, "grammar", owner->grammar);
    if (owner->schema &&
        json_object_set_new(talk, "response_format", make_format(json_deep_copy(owner->schema), false)))
        refuse_for_memory(&self->problem);
}

void read_conversation(exchange *self, conversation talk, request *wanted) {
    tn_error error;
    add_default_shape(self, talk.json);
    render_conversation(self, talk, wanted);
    if (!self->problem.status)
        copy_prompt(self, talk.messages_name ? talk.messages_name : "messages", wanted);
    if (self->problem.status ||
        !was_accepted(self, talk, tn_chat_prompt_create_grammar(wanted->chat, &wanted->grammar, &error), &error))
        return;
    report_unenforced(self, wanted->grammar);
    field grammar = member_of(self->body, "grammar");
    if (*as_text(grammar, "") &&
        (!wanted->grammar || REFUSE_FIELD(grammar, "it cannot be combined with tools or a format")))
        read_grammar(self, wanted);
}

static json_t *text_of(field text) {
    return json_incref(as_json(text, JSON_STRING));
}

json_t *make_tool(field tool, const char *schema_name) {
    return json_pack("{ss s{so* so* sO* so*}}", "type", "function", "function", "name",
                     text_of(required(member_of(tool, "name"))), "description",
                     text_of(member_of(tool, "description")), "parameters",
                     as_json(member_of(tool, schema_name), JSON_OBJECT), "strict",
                     as_bool(member_of(tool, "strict"), false) ? json_true() : NULL);
}

json_t *make_call(field id, field name, json_t *arguments) {
    return json_pack("{so ss s{so so}}", "id", text_of(required(id)), "type", "function", "function", "name",
                     text_of(required(name)), "arguments", arguments);
}

json_t *make_tool_choice(field name) {
    return json_pack("{ss s{so}}", "type", "function", "function", "name", text_of(required(name)));
}

json_t *make_format(json_t *schema, bool lenient) {
    return schema ? json_pack("{ss s{ss so sb}}", "type", "json_schema", "json_schema", "name", "reply", "schema",
                              schema, "strict", !lenient)
                  : NULL;
}

json_t *translate_format(field format) {
    return make_format(read_format(format), is_lenient(format));
}

json_t *make_text_part(field text) {
    return json_pack("{ss so}", "type", "text", "text", text_of(required(text)));
}
