/* What the flags of `run` say about replies, and the conversation that is replied to. */
#include <math.h>
#include <stdlib.h>

#include "chat_flags.h"
#include "reply.h"
#include "sampling.h"
#include "text.h"

static tn_status collect_biases(const job *self, replier *out, tn_error *error) {
    const text_list *given = &self->options.biases;
    uint32_t size = self->info.vocabulary_size;
    size_t room = given->count + (self->options.ignore_end ? size : 1);
    out->bias_tokens = malloc(room * sizeof *out->bias_tokens);
    out->bias_values = malloc(room * sizeof *out->bias_values);
    if (!out->bias_tokens || !out->bias_values)
        return TN_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < given->count; i++, out->bias_count++)
        TN_TRY(parse_bias(given->items[i], size, &out->bias_tokens[i], &out->bias_values[i], error));
    for (tn_token token = 0; self->options.ignore_end && (uint32_t)token < size; token++) {
        if (tn_token_is_end(self->tokenizer, token)) {
            out->bias_tokens[out->bias_count] = token;
            out->bias_values[out->bias_count++] = -INFINITY;
        }
    }
    return TN_OK;
}

/* Through the request, a schema leaves the model free to reason first. One that Jansson cannot hold applies from
 * the first token. */
static tn_status move_schema_to_request(replier *self, const char *text, size_t length, tn_error *error) {
    json_t *schema = json_loadb(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!schema)
        return TN_OK;
    tn_grammar_destroy(self->grammar);
    self->grammar = NULL;
    json_t *format = json_pack("{s:s,s:{s:o}}", "type", "json_schema", "json_schema", "schema", schema);
    return json_object_set_new(self->request, "response_format", format) ? TN_FAIL_MEMORY(error) : TN_OK;
}

static tn_status read_grammar(replier *self, tn_error *error) {
    grammar_flags given;
    tn_status status = read_grammar_flags(self->job, &given, error);
    self->grammar = given.grammar;
    if (status == TN_OK && given.is_schema && self->chat)
        status = move_schema_to_request(self, given.text, given.length, error);
    free(given.text);
    return status;
}

static tn_status begin_conversation(replier *self, tn_error *error) {
    const options *given = &self->job->options;
    if (!(self->request = json_pack("{s:[]}", "messages")))
        return TN_FAIL_MEMORY(error);
    TN_TRY(add_template_arguments(self->job, self->request, error));
    if (given->system_prompt && given->system_prompt_file)
        return TN_FAIL(error, WRONG_CALL, "give the system prompt with either -sys TEXT or -sysf FILE");
    if (!given->system_prompt && !given->system_prompt_file)
        return TN_OK;
    char *text = NULL;
    size_t length = 0;
    tn_status status = read_option(given->system_prompt, given->system_prompt_file, &text, &length, error);
    if (status == TN_OK)
        status = add_message(self, "system", text,
                             given->escape && given->system_prompt ? unescape(text, length) : length, error);
    free(text);
    return status;
}

static tn_status choose_template(replier *self, tn_error *error) {
    const options *given = &self->job->options;
    bool plain = given->raw || given->no_conversation;
    bool needed = given->system_prompt || given->system_prompt_file || given->template_arguments;
    if (plain && (needed || given->template_file))
        return TN_FAIL(error, WRONG_CALL,
                       "%s skips the chat template, so it takes no system prompt or template option",
                       given->raw ? "--raw" : "-no-cnv");
    if (plain)
        return TN_OK;
    tn_status status = open_chat_template(self->job, &self->chat, error);
    if (status == TN_ERROR_FORMAT && !given->template_file)
        tn_error_append(error, "; ", "name another with --chat-template-file, or skip it with --raw");
    TN_TRY(status);
    if (self->chat)
        return begin_conversation(self, error);
    if (needed || !self->job->text)
        return TN_FAIL(error, WRONG_CALL,
                       "the model has no chat template, which %s; name one with --chat-template-file%s",
                       needed ? "a system prompt and template arguments need" : "a chat needs",
                       needed ? "" : ", or give a text to continue with -p TEXT or -f FILE");
    say(TN_LOG_INFO, "the model has no chat template, so the prompt is continued as plain text");
    return TN_OK;
}

tn_status open_replier(replier *self, job *owner, tn_error *error) {
    const options *given = &owner->options;
    *self = (replier){.job = owner, .seed = choose_seed(given), .summary_level = TN_LOG_INFO};
    for (uint32_t i = 0; i < given->stops.count; i++) {
        if (!*given->stops.items[i])
            return TN_FAIL(error, WRONG_CALL, "stop string %u is empty, and would end every reply at once", i + 1);
        /* The stop strings are argv's, which may be written to. */
        if (given->escape)
            unescape((char *)given->stops.items[i], strlen(given->stops.items[i]));
    }
    TN_TRY(collect_biases(owner, self, error));
    TN_TRY(choose_template(self, error));
    return read_grammar(self, error);
}

void close_replier(replier *self) {
    tn_grammar_destroy(self->grammar);
    tn_chat_template_destroy(self->chat);
    json_decref(self->request);
    free(self->bias_tokens);
    free(self->bias_values);
}

json_t *messages_of(const replier *self) {
    return json_object_get(self->request, "messages");
}

tn_status add_message(replier *self, const char *role, const char *text, size_t length, tn_error *error) {
    tn_text_stream *stream;
    TN_TRY(tn_text_stream_create(NULL, 0, &stream, error));
    tn_status status = tn_text_stream_push(stream, text, length, true, &text, &length, error);
    if (status == TN_OK && json_array_append_new(messages_of(self), json_pack("{s:s,s:s%}", "role", role, "content",
                                                                              length ? text : "", length)))
        status = TN_FAIL_MEMORY(error);
    tn_text_stream_destroy(stream);
    return status;
}

tn_status render_messages(replier *self, tn_chat_prompt **prompt, tn_error *error) {
    job *owner = self->job;
    char *request = json_dumps(self->request, JSON_COMPACT);
    *prompt = NULL;
    tn_status status = request ? tn_chat_prompt_create(self->chat, request, strlen(request), 0, prompt, error)
                               : TN_FAIL_MEMORY(error);
    free(request);
    TN_TRY(status);
    const tn_token *tokens = tn_chat_prompt_tokens(*prompt, &owner->token_count);
    if (!owner->token_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "the chat template makes an empty prompt");
    free(owner->tokens);
    if (!(owner->tokens = malloc(owner->token_count * sizeof *tokens)))
        return TN_FAIL_MEMORY(error);
    memcpy(owner->tokens, tokens, owner->token_count * sizeof *tokens);
    return TN_OK;
}

tn_status check_prompt_length(const job *owner, tn_error *error) {
    if (owner->token_count <= owner->info.context_length)
        return TN_OK;
    return TN_FAIL(error, TN_ERROR_FULL, "the prompt has %zu tokens, but the context holds %u; shorten it%s",
                   owner->token_count, owner->info.context_length,
                   owner->info.context_length < owner->info.longest_sequence ? ", or raise -c" : "");
}
