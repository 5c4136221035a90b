/* chat-driver [MODEL] answers each line of standard input, a JSON object, with another.
 *
 *   source, request, flags    for the template and the prompt; gives `format`, `text` and `tokens`, or `error`
 *   replies                   lists of pieces; gives `replies`, each a list of [part, text, name]
 *   trials                    lists of tokens; gives `trials`, each the parser's text if the grammar allows them
 *   samples                   a count; gives `samples`, the texts of so many random replies that the grammar allows
 *
 * With either of the last two it gives the grammar's `warning`. */
#include <jansson.h>
#include <stdlib.h>
#include <tenon/chat.h>
#include <tenon/sampler.h>

enum { MOST_TOKENS = 1024, LONGEST_SAMPLE = 600 };

typedef struct session {
    tn_model *model;
    tn_tokenizer *tokenizer;
    tn_chat_template *chat;
    tn_chat_prompt *prompt;
    tn_grammar *grammar;
    tn_error error;
} session;

static json_t *list_in(json_t *object, const char *key) {
    json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

static void note_delta(void *user, const tn_chat_delta *delta) {
    json_array_append_new(user, json_pack("[is%s?]", (int)delta->part, delta->text, delta->length, delta->name));
}

static tn_status parse_reply(session *self, const json_t *pieces, json_t *deltas) {
    tn_chat_parser *parser;
    TN_TRY(tn_chat_parser_create(self->prompt, note_delta, deltas, &parser, &self->error));
    tn_status status = TN_OK;
    for (size_t i = 0; status == TN_OK && i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        status = tn_chat_parser_push(parser, json_string_value(piece), json_string_length(piece),
                                     i + 1 == json_array_size(pieces), &self->error);
    }
    tn_chat_parser_destroy(parser);
    return status;
}

/* Follows `script` if there is one, and else picks at random. `*text` stays NULL unless it gets to an end token. */
static tn_status walk(session *self, tn_sampler *sampler, const json_t *script, json_t **text) {
    static char bytes[LONGEST_SAMPLE * 64];
    float logits[MOST_TOKENS];
    size_t used = 0;
    for (size_t step = 0; step < LONGEST_SAMPLE || step < json_array_size(script); step++) {
        tn_token wanted = (tn_token)json_integer_value(json_array_get(script, step)), token;
        for (tn_token i = 0; i < (tn_token)tn_tokenizer_size(self->tokenizer); i++) {
            /* A random reply leans to the tokens that close things, which are the later ones and punctuation. */
            bool closes = i >= 256 || (i && strchr("\"'}]),", i));
            logits[i] = script ? (float)(i == wanted) : closes ? 3.0f : i < 127 ? 0.0f : -9.0f;
        }
        TN_TRY(tn_sampler_pick(sampler, logits, &token, &self->error));
        if (script && token != wanted)
            break;
        if (tn_token_is_end(self->tokenizer, token)) {
            *text = json_stringn(bytes, used);
            break;
        }
        size_t length;
        const char *piece = tn_chat_token_text(self->prompt, token, &length);
        memcpy(bytes + used, piece, length);
        used += length;
    }
    return TN_OK;
}

static tn_status add_walk(session *self, const json_t *script, json_t *results) {
    tn_sampler_options options = {
        .size = sizeof options, .seed = json_array_size(results), .temperature = !script, .grammar = self->grammar};
    tn_sampler *sampler;
    json_t *text = NULL;
    TN_TRY(tn_sampler_create(&options, tn_tokenizer_size(self->tokenizer), &sampler, &self->error));
    tn_status status = walk(self, sampler, script, &text);
    tn_sampler_destroy(sampler);
    json_array_append_new(results, text ? text : json_null());
    return status;
}

static tn_status try_grammar(session *self, const json_t *order, json_t *result) {
    const json_t *scripts = json_object_get(order, "trials"), *count = json_object_get(order, "samples");
    if (!scripts && !count)
        return TN_OK;
    if (tn_tokenizer_size(self->tokenizer) > MOST_TOKENS)
        return TN_FAIL(&self->error, TN_ERROR_INVALID, "the vocabulary is too large for this program");
    TN_TRY(tn_chat_prompt_create_grammar(self->prompt, &self->grammar, &self->error));
    json_object_set_new(result, "warning", json_pack("s?", tn_grammar_warning(self->grammar)));
    json_t *trials = list_in(result, "trials"), *samples = list_in(result, "samples");
    for (size_t i = 0; i < json_array_size(scripts); i++)
        TN_TRY(add_walk(self, json_array_get(scripts, i), trials));
    for (json_int_t i = 0; i < json_integer_value(count); i++)
        TN_TRY(add_walk(self, NULL, samples));
    return TN_OK;
}

static tn_status serve(session *self, const json_t *order, json_t *result) {
    const json_t *source = json_object_get(order, "source"), *request = json_object_get(order, "request");
    const json_t *replies = json_object_get(order, "replies");
    uint32_t flags = (uint32_t)json_integer_value(json_object_get(order, "flags"));
    TN_TRY(tn_chat_template_create(self->model, self->tokenizer, json_string_value(source),
                                   json_string_length(source), &self->chat, &self->error));
    json_object_set_new(result, "format", json_string(tn_chat_template_format(self->chat)));
    TN_TRY(tn_chat_prompt_create(self->chat, json_string_value(request), json_string_length(request), flags,
                                 &self->prompt, &self->error));
    size_t length, count;
    const char *text = tn_chat_prompt_text(self->prompt, &length);
    const tn_token *tokens = tn_chat_prompt_tokens(self->prompt, &count);
    json_object_set_new(result, "text", json_stringn(text, length));
    json_t *ids = list_in(result, "tokens"), *parsed = list_in(result, "replies");
    for (size_t i = 0; i < count; i++)
        json_array_append_new(ids, json_integer(tokens[i]));
    for (size_t i = 0; i < json_array_size(replies); i++) {
        json_array_append_new(parsed, json_array());
        TN_TRY(parse_reply(self, json_array_get(replies, i), json_array_get(parsed, i)));
    }
    return try_grammar(self, order, result);
}

int main(int count, char **arguments) {
    session shared = {0};
    int failed =
        count > 1 && (tn_model_open(arguments[1], TN_MODEL_NO_WEIGHTS, &shared.model, &shared.error) != TN_OK ||
                      tn_tokenizer_create(shared.model, &shared.tokenizer, &shared.error) != TN_OK);
    fputs(failed ? shared.error.message : "", stderr);
    for (json_t *order; !failed && (order = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));) {
        session self = shared;
        json_t *result = json_object();
        if (serve(&self, order, result) != TN_OK)
            json_object_set_new(result, "error", json_string(self.error.message));
        json_dumpf(result, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
        tn_grammar_destroy(self.grammar);
        tn_chat_prompt_destroy(self.prompt);
        tn_chat_template_destroy(self.chat);
        json_decref(result);
        json_decref(order);
    }
    tn_tokenizer_destroy(shared.tokenizer);
    tn_model_close(shared.model);
    return failed;
}
