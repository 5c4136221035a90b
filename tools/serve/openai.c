/* OpenAI's chat completions and text completions, with llama-server's `timings`. */
#include <stdlib.h>

#include "answer.h"
#include "routes.h"

static const char *finish_reason(const reply *self) {
    return was_cut(self) ? "length" : self->call_count ? "tool_calls" : "stop";
}

static json_t *describe_usage(const answer *self) {
    usage used = count_usage(self);
    return json_pack("{sI sI sI s{sI} s{sI}}", "prompt_tokens", used.prompt, "completion_tokens", used.written,
                     "total_tokens", used.prompt + used.written, "prompt_tokens_details", "cached_tokens",
                     used.cached, "completion_tokens_details", "reasoning_tokens", used.reasoning);
}

/* `counts` and `timed` may be NULL. */
static json_t *wrap(const answer *self, json_t *choices, json_t *counts, const reply *timed) {
    bool chats = self->request.chat != NULL;
    return json_pack("{ss+ ss sI so ss+ so so* so*}", "id", chats ? "chatcmpl-" : "cmpl-", self->id, "object",
                     !chats                  ? "text_completion"
                     : self->request.streams ? "chat.completion.chunk"
                                             : "chat.completion",
                     "created", self->created_at, "model", model_name(self->exchange->server), "system_fingerprint",
                     "tenon-", tn_version(), "choices", choices, "usage", counts, "timings",
                     timed ? describe_timings(timed) : NULL);
}

static void send_choice(const reply *self, json_t *choice, bool finishes) {
    const answer *whole = self->answer;
    send_event(whole->exchange, NULL,
               wrap(whole, json_pack("[o]", choice), whole->tells_usage ? json_null() : NULL,
                    finishes || (whole->tells_timings && self->last) ? self : NULL));
}

static void end_stream(answer *self) {
    if (self->tells_usage)
        send_event(self->exchange, NULL, wrap(self, json_array(), describe_usage(self), self->replies));
    add_format(&self->exchange->out, "data: [DONE]\n\n");
}

static json_t *describe_all(answer *self, json_t *(*describe_choice)(reply *)) {
    json_t *choices = json_array();
    for (uint32_t i = 0; i < self->reply_count; i++)
        json_push(&choices, describe_choice(&self->replies[i]));
    return wrap(self, choices, describe_usage(self), self->replies);
}

static void read_stream_options(field body, answer *out) {
    out->tells_usage = as_bool(member_of(member_of(body, "stream_options"), "include_usage"), false);
}

/* Chat. */

/* The body itself, with llama-server's ways to give a schema in OpenAI's. */
static conversation read_chat_body(field body) {
    static const unsupported others[] = {{"modalities", "[\"text\"]"},
                                         {"audio", NULL},
                                         {"functions", NULL},
                                         {"function_call", "\"none\""},
                                         {"web_search_options", NULL},
                                         {"verbosity", "\"medium\""},
                                         {"echo", "false"},
                                         {"chat_template", NULL},
                                         {NULL, NULL}};
    conversation talk = {.json = json_copy(body.json)};
    field schema = member_of(body, "json_schema"), format = member_of(body, "response_format");
    refuse_unsupported(body, others);
    if (schema.json && format.json)
        REFUSE_FIELD(schema, "give only one of json_schema and response_format");
    if (schema.json || member_of(format, "schema").json) {
        talk.format_name = schema.json ? "json_schema" : "response_format.schema";
        json_object_set_new(talk.json, "response_format",
                            schema.json ? make_format(json_incref(schema.json), false) : translate_format(format));
    }
    return talk;
}

static void read_chat(exchange *self, answer *out) {
    field best = member_of(self->body, "top_logprobs");
    int32_t count = (int32_t)as_integer(best, 0, 0, MOST_LOGPROBS);
    if (as_bool(member_of(self->body, "logprobs"), false))
        out->request.logprobs = count;
    else if (count)
        REFUSE_FIELD(best, "it needs \"logprobs\": true");
    read_limit(self->server, member_of(self->body, "max_completion_tokens"), &out->request);
    read_stream_options(self->body, out);
    read_conversation(self, read_chat_body(self->body), &out->request);
}

static json_t *describe_call(const part *call, bool numbered) {
    return json_pack("{so* ss+ ss s{so so}}", "index", numbered ? json_integer(call->call_index) : NULL, "id",
                     "call_", call->id, "type", "function", "function", "name", json_of_bytes(&call->name),
                     "arguments", json_of_bytes(&call->text));
}

static json_t *describe_chat_choice(reply *self, const char *name, json_t *message, bool finishes) {
    const answer *whole = self->answer;
    json_t *logprobs =
        whole->request.logprobs < 0 || !self->last
            ? json_null()
            : json_pack("{so sn}", "content", describe_logprobs(whole, take_untold(self), NULL, true), "refusal");
    return json_pack("{si so so ss?}", "index", self->index, name, message, "logprobs", logprobs, "finish_reason",
                     finishes ? finish_reason(self) : NULL);
}

static json_t *describe_message(reply *self) {
    json_t *calls = self->call_count ? json_array() : NULL, *content = join_parts(self, TN_CHAT_CONTENT);
    for (const part *each = self->parts; each; each = each->next)
        if (each->kind == TN_CHAT_CALL)
            self->answer->exchange->out.failed |= json_array_append_new(calls, describe_call(each, false)) != 0;
    json_t *message = json_pack("{ss so so* so*}", "role", "assistant", "content",
                                content ? content
                                : calls ? json_null()
                                        : json_string(""),
                                "reasoning_content", join_parts(self, TN_CHAT_REASONING), "tool_calls", calls);
    return describe_chat_choice(self, "message", message, true);
}

static json_t *describe_chat(answer *self) {
    return describe_all(self, describe_message);
}

static void send_delta(reply *self, json_t *delta, bool finishes) {
    send_choice(self, describe_chat_choice(self, "delta", delta, finishes), finishes);
}

static void begin_chat(answer *self) {
    for (uint32_t i = 0; i < self->reply_count; i++)
        send_delta(&self->replies[i], json_pack("{ss sn}", "role", "assistant", "content"), false);
}

static void add_to_chat(reply *self, const part *piece, json_t *text) {
    send_delta(self,
               piece->kind == TN_CHAT_CALL
                   ? json_pack("{s[o]}", "tool_calls", describe_call(piece, true))
                   : json_pack("{sO}", piece->kind == TN_CHAT_REASONING ? "reasoning_content" : "content", text),
               false);
    json_decref(text);
}

/* A client that joins the deltas gets an empty text where the whole message would have one. */
static void finish_chat(reply *self) {
    bool has_content = self->call_count != 0;
    for (const part *each = self->parts; each; each = each->next)
        has_content |= each->kind == TN_CHAT_CONTENT;
    send_delta(self, json_pack("{ss*}", "content", has_content ? NULL : ""), true);
}

void serve_chat(exchange *self) {
    static const dialect words = {.read = read_chat,
                                  .describe = describe_chat,
                                  .begin = begin_chat,
                                  .add = add_to_chat,
                                  .finish = finish_chat,
                                  .end = end_stream};
    answer_in(self, &words);
}

void serve_template(exchange *self) {
    request wanted = {0};
    size_t length;
    render_conversation(self, read_chat_body(self->body), &wanted);
    if (wanted.chat) {
        const char *text = tn_chat_prompt_text(wanted.chat, &length);
        add_json(&self->out, json_pack("{so}", "prompt", json_repaired(text, length)));
    }
    free_request(&wanted);
}

/* Text. */

static void read_text_request(exchange *self, answer *out) {
    field body = self->body, logprobs = member_of(body, "logprobs"), echo = member_of(body, "echo"),
          best_of = member_of(body, "best_of");
    request *wanted = &out->request;
    refuse_unsupported(body, (const unsupported[]){{"suffix", NULL}, {NULL, NULL}});
    wanted->logprobs = json_is_boolean(logprobs.json) ? json_is_true(logprobs.json) - 1
                                                      : (int32_t)as_integer(logprobs, -1, 0, MOST_LOGPROBS);
    if ((out->echoes = as_bool(echo, false)) && wanted->logprobs >= 0)
        REFUSE_FIELD(echo, "the prompt's tokens have no logprobs; leave out one of the two");
    if (as_integer(best_of, 1, 1, INT32_MAX) > wanted->copies)
        REFUSE_FIELD(best_of, "it is not supported; leave it out");
    read_stream_options(body, out);
    read_prompts(self->server, member_of(body, "prompt"), MOST_REPLIES, &wanted->prompts);
    read_grammar(self, wanted);
}

/* Tokens that are no UTF-8 are written as OpenAI does, so that they stay apart as keys. */
static json_t *spell_token(const server *owner, tn_token token) {
    size_t length;
    const char *text = tn_token_text(owner->tokenizer, token, &length);
    json_t *spelling = json_stringn(length ? text : "", length);
    if (spelling)
        return spelling;
    buffer escaped = {0};
    add_format(&escaped, "bytes:");
    for (size_t i = 0; i < length; i++)
        add_format(&escaped, "\\x%02x", (unsigned char)text[i]);
    spelling = json_of_bytes(&escaped);
    free(escaped.data);
    return spelling;
}

/* Offsets count the characters of the reply. */
static json_t *describe_text_logprobs(reply *self) {
    const server *owner = self->answer->exchange->server;
    json_t *tokens = json_array(), *values = json_array(), *tops = json_array(), *offsets = json_array();
    for (const event *each = take_untold(self); each; each = each->next) {
        if (each->token == TN_NO_TOKEN || tn_token_is_end(owner->tokenizer, each->token))
            continue;
        json_t *best = json_object();
        for (uint32_t i = 0; i < each->best_count; i++) {
            json_t *key = spell_token(owner, each->best_tokens[i]);
            if (!json_object_getn(best, json_string_value(key), json_string_length(key)))
                json_object_setn_new(best, json_string_value(key), json_string_length(key),
                                     json_logprob(each->best_logprobs[i]));
            json_decref(key);
        }
        json_push(&tokens, spell_token(owner, each->token));
        json_push(&values, json_logprob(each->logprob));
        json_push(&tops, best);
        json_push(&offsets, json_integer((json_int_t)self->told_characters));
        size_t length;
        const char *text = tn_token_text(owner->tokenizer, each->token, &length);
        for (size_t i = 0; i < length && !tn_token_is_control(owner->tokenizer, each->token); i++)
            self->told_characters += (text[i] & 0xc0) != 0x80;
    }
    return json_pack("{so so so so}", "tokens", tokens, "token_logprobs", values, "top_logprobs", tops,
                     "text_offset", offsets);
}

static json_t *describe_text_choice(reply *self, json_t *text, bool finishes) {
    return json_pack("{si so so ss?}", "index", self->index, "text", text, "logprobs",
                     self->answer->request.logprobs < 0 ? json_null() : describe_text_logprobs(self),
                     "finish_reason", finishes ? finish_reason(self) : NULL);
}

/* The prompt if it is echoed, and the reply so far. */
static json_t *echo_and_text(const reply *self) {
    buffer all = {0};
    if (self->answer->echoes)
        spell_tokens(self->answer->exchange->server, self->prompt, false, &all);
    if (self->parts) {
        add_bytes(&all, self->parts->text.data, self->parts->text.length);
        all.failed |= self->parts->text.failed;
    }
    json_t *text = json_of_bytes(&all);
    free(all.data);
    return text;
}

static json_t *describe_whole_text(reply *self) {
    return describe_text_choice(self, echo_and_text(self), true);
}

static json_t *describe_texts(answer *self) {
    return describe_all(self, describe_whole_text);
}

static void add_to_text(reply *self, const part *piece, json_t *text) {
    (void)piece;
    send_choice(self, describe_text_choice(self, text, false), false);
}

static void begin_texts(answer *self) {
    for (uint32_t i = 0; self->echoes && i < self->reply_count; i++)
        add_to_text(&self->replies[i], NULL, echo_and_text(&self->replies[i]));
}

static void finish_text(reply *self) {
    send_choice(self, describe_text_choice(self, json_string(""), true), true);
}

void serve_completions(exchange *self) {
    static const dialect words = {.read = read_text_request,
                                  .describe = describe_texts,
                                  .begin = begin_texts,
                                  .add = add_to_text,
                                  .finish = finish_text,
                                  .end = end_stream};
    answer_in(self, &words);
}
