/* llama-server's own routes for text and tokens. */
#include <stdlib.h>

#include "answer.h"
#include "routes.h"

static void read_completion(exchange *self, answer *out) {
    field body = self->body, names = member_of(body, "response_fields");
    int32_t best = (int32_t)as_integer(member_of(body, "n_probs"), 0, 0, MOST_LOGPROBS);
    out->request.logprobs = best ? best : -1;
    out->tells_tokens = as_bool(member_of(body, "return_tokens"), false) || out->request.streams;
    for (size_t i = 0; i < length_of(names); i++)
        as_text(item_of(names, i), NULL);
    read_prompts(self->server, member_of(body, "prompt"), MOST_REPLIES, &out->request.prompts);
    read_grammar(self, &out->request);
}

static json_t *describe_piece(reply *self, json_t *text, bool stops) {
    const answer *whole = self->answer;
    const event *first = take_untold(self);
    json_t *tokens = json_array();
    for (const event *each = first; each && whole->tells_tokens; each = each->next)
        if (each->token != TN_NO_TOKEN)
            json_push(&tokens, json_integer(each->token));
    return json_pack("{si so so sb si si si so* so*}", "index", self->index, "content", text, "tokens", tokens,
                     "stop", stops, "id_slot", self->last->slot, "tokens_predicted", self->token_count,
                     "tokens_evaluated", (int)self->prompt->count, "completion_probabilities",
                     whole->request.logprobs < 0 ? NULL : describe_logprobs(whole, first, NULL, false), "timings",
                     stops || whole->tells_timings ? describe_timings(self) : NULL);
}

/* Keeps what `response_fields` names, if it names any. A slash leads into an object. */
static json_t *select_fields(json_t *result, const json_t *names) {
    if (!result || !json_array_size(names))
        return result;
    json_t *kept = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        json_t *value = result;
        for (size_t at = 0, length; value && at <= strlen(name); at += length + 1)
            value = json_object_getn(value, name + at, length = strcspn(name + at, "/"));
        if (value)
            json_object_set(kept, name, value);
    }
    json_decref(result);
    return kept;
}

static json_t *describe_result(reply *self, json_t *text) {
    static const char *const causes[] = {
        [AT_END] = "eos", [AT_STOP] = "word", [AT_LIMIT] = "limit", [AT_FULL] = "limit"};
    const answer *whole = self->answer;
    const event *last = self->last;
    const buffer *written = self->parts ? &self->parts->text : NULL;
    buffer spelled = {0};
    spell_tokens(whole->exchange->server, self->prompt, true, &spelled);
    json_t *result = describe_piece(self, text, true);
    json_t *more =
        json_pack("{so so so sb sb ss so si}", "model", model_name(whole->exchange->server), "generation_settings",
                  describe_sampling(&whole->request), "prompt", json_of_bytes(&spelled), "has_new_line",
                  written && written->length && memchr(written->data, '\n', written->length), "truncated",
                  last->finish == AT_FULL, "stop_type", causes[last->finish], "stopping_word",
                  json_text(last->stop ? last->stop : ""), "tokens_cached", last->cached_count);
    whole->exchange->out.failed |= json_object_update_new(result, more) != 0;
    free(spelled.data);
    return select_fields(result, member_of(whole->exchange->body, "response_fields").json);
}

static json_t *describe_whole(reply *self) {
    json_t *text = join_parts(self, TN_CHAT_CONTENT);
    return describe_result(self, text ? text : json_string(""));
}

static json_t *describe_completion(answer *self) {
    if (self->reply_count == 1)
        return describe_whole(self->replies);
    json_t *results = json_array();
    for (uint32_t i = 0; i < self->reply_count; i++)
        json_push(&results, describe_whole(&self->replies[i]));
    return results;
}

static void add_piece(reply *self, const part *piece, json_t *text) {
    (void)piece;
    send_event(self->answer->exchange, NULL, describe_piece(self, text, false));
}

static void finish_completion(reply *self) {
    send_event(self->answer->exchange, NULL, describe_result(self, json_string("")));
}

void serve_completion(exchange *self) {
    static const dialect words = {
        .read = read_completion, .describe = describe_completion, .add = add_piece, .finish = finish_completion};
    answer_in(self, &words);
}

static json_t *describe_token_piece(const server *owner, tn_token token) {
    size_t length;
    const char *text = tn_token_text(owner->tokenizer, token, &length);
    json_t *piece = json_stringn(length ? text : "", length);
    return json_pack("{si so}", "id", token, "piece", piece ? piece : json_byte_list(text, length));
}

/* A text can have millions of tokens, so they are written one at a time. */
void serve_tokenize(exchange *self) {
    field body = self->body;
    bool with_pieces = as_bool(member_of(body, "with_pieces"), false);
    uint32_t flags = (as_bool(member_of(body, "add_special"), false) ? TN_TOKENIZE_ADD_SPECIAL : 0) |
                     (as_bool(member_of(body, "parse_special"), true) ? TN_TOKENIZE_PARSE_SPECIAL : 0);
    prompt made;
    read_tokens(self->server, required(member_of(body, "content")), flags, &made);
    add_format(&self->out, "{\"tokens\":[");
    for (size_t i = 0; i < made.count; i++) {
        add_bytes(&self->out, ",", i > 0);
        add_json(&self->out,
                 with_pieces ? describe_token_piece(self->server, made.tokens[i]) : json_integer(made.tokens[i]));
    }
    add_format(&self->out, "]}");
    free(made.tokens);
}

void serve_detokenize(exchange *self) {
    field tokens = required(member_of(self->body, "tokens"));
    buffer text = {0};
    for (size_t i = 0; i < length_of(tokens); i++) {
        tn_token token = (tn_token)as_integer(item_of(tokens, i), 0, 0, self->server->vocabulary_size - 1);
        spell_tokens(self->server, &(prompt){&token, 1}, true, &text);
    }
    add_json(&self->out, json_pack("{so}", "content", json_of_bytes(&text)));
    free(text.data);
}
