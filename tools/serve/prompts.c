/* Prompts that come without a conversation, and the grammars of their replies. */
#include <stdlib.h>

#include "../chat_flags.h"
#include "request.h"

static void add_text(const server *owner, field text, uint32_t flags, buffer *tokens) {
    tn_token *made = NULL, bos = tn_tokenizer_added_bos(owner->tokenizer);
    size_t count = 0;
    tn_error error;
    if (succeeded(text.problem,
                  tn_tokenize(owner->tokenizer, json_string_value(text.json), json_string_length(text.json), flags,
                              &made, &count, &error),
                  text.path, &error) &&
        count) {
        bool doubled = flags & TN_TOKENIZE_ADD_SPECIAL && count >= 2 && made[0] == bos && made[1] == bos;
        add_bytes(tokens, made + doubled, (count - doubled) * sizeof *made);
    }
    free(made);
}

void read_tokens(const server *owner, field source, uint32_t flags, prompt *out) {
    buffer tokens = {0};
    if (json_is_string(source.json))
        add_text(owner, source, flags, &tokens);
    else if (source.json && !json_is_array(source.json))
        REFUSE_FIELD(source, "it must be a string, or a list of tokens");
    for (size_t i = 0; json_is_array(source.json) && i < length_of(source); i++) {
        field item = item_of(source, i);
        if (json_is_string(item.json))
            add_text(owner, item, i ? flags & ~(uint32_t)TN_TOKENIZE_ADD_SPECIAL : flags, &tokens);
        else
            add_bytes(&tokens, &(tn_token){(tn_token)as_integer(item, 0, 0, owner->vocabulary_size - 1)},
                      sizeof(tn_token));
    }
    if (tokens.failed)
        refuse_for_memory(source.problem);
    *out = (prompt){(tn_token *)tokens.data, tokens.length / sizeof(tn_token)};
}

void spell_tokens(const server *owner, const prompt *source, bool all, buffer *text) {
    bool skips = !all && source->count && source->tokens[0] == tn_tokenizer_bos(owner->tokenizer);
    for (size_t i = skips, length; i < source->count; i++) {
        const char *piece = tn_token_text(owner->tokenizer, source->tokens[i], &length);
        add_bytes(text, piece, length);
    }
}

void check_length(server *owner, field source, size_t count) {
    pthread_mutex_lock(&owner->lock);
    size_t most = owner->figures.longest_prompt;
    pthread_mutex_unlock(&owner->lock);
    if (count > most)
        refuse_long_prompt(source.problem, source.path, count, most);
    if (count == 0)
        REFUSE_FIELD(source, "it is empty");
}

static void read_prompt(server *owner, field source, prompt *out) {
    tn_token bos = tn_tokenizer_bos(owner->tokenizer);
    read_tokens(owner, source, TN_TOKENIZE_ADD_SPECIAL | TN_TOKENIZE_PARSE_SPECIAL, out);
    if (!out->tokens && json_is_string(source.json) && bos != TN_NO_TOKEN && (out->tokens = malloc(sizeof bos)))
        out->tokens[out->count++] = bos;
    check_length(owner, source, out->count);
}

/* A list with a token in it is one prompt. */
void read_prompts(server *owner, field source, size_t most, prompt_list *out) {
    size_t count = json_array_size(required(source).json);
    bool alone = count == 0;
    for (size_t i = 0; i < count; i++)
        alone |= json_is_number(json_array_get(source.json, i));
    count = alone ? 1 : count;
    if (count > most)
        REFUSE_FIELD(source, "it has %zu texts, past the limit of %zu", count, most);
    else if (!(out->items = calloc(count, sizeof *out->items)))
        refuse_for_memory(source.problem);
    for (; out->items && out->count < count && !source.problem->status; out->count++)
        read_prompt(owner, alone ? source : item_of(source, out->count), &out->items[out->count]);
}

void free_prompts(prompt_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].tokens);
    free(list->items);
}

/* OpenAI's chat keeps the schema one level down, and the other APIs beside the type. */
json_t *read_format(field format) {
    enum { PLAIN, ANY_OBJECT, SCHEMA };
    if (!format.json)
        return NULL;
    int type = as_choice(required(member_of(format, "type")), PLAIN, CHOICES("text", "json_object", "json_schema"));
    field wrapper = member_of(format, "json_schema"), schema = member_of(format, "schema");
    if (!schema.json && type == SCHEMA)
        schema = required(wrapper.json ? member_of(wrapper, "schema") : schema);
    return type == PLAIN ? NULL : schema.json ? json_incref(schema.json) : json_pack("{ss}", "type", "object");
}

bool is_lenient(field format) {
    field wrapper = member_of(format, "json_schema");
    return !as_bool(member_of(wrapper.json ? wrapper : format, "strict"), true);
}

void report_unenforced(exchange *self, const tn_grammar *grammar) {
    const char *warning = grammar ? tn_grammar_warning(grammar) : NULL;
    if (!warning)
        return;
    tn_error_set(&self->warning, "%s", warning);
    say(TN_LOG_INFO, "%s", warning);
}

tn_status read_default_shape(server *owner, tn_error *error) {
    grammar_flags given;
    json_error_t fault;
    tn_status status = read_grammar_flags(owner->job, &given, error);
    if (status == TN_OK && given.is_schema && !(owner->schema = parse_json(given.text, given.length, &fault)))
        status = TN_FAIL(error, WRONG_CALL, "--json-schema: %s; give a JSON object", fault.text);
    if (status == TN_OK && given.text && !given.is_schema &&
        !(owner->grammar = json_repaired(given.text, given.length)))
        status = TN_FAIL_MEMORY(error);
    tn_grammar_destroy(given.grammar);
    free(given.text);
    return status;
}

void add_default(exchange *self, json_t *object, const char *name, const json_t *value) {
    if (value && json_object_set_new(object, name, json_deep_copy(value)) != 0)
        refuse_for_memory(&self->problem);
}

void read_grammar(exchange *self, request *wanted) {
    if (!either_of(self->body, "grammar", "json_schema").json && !member_of(self->body, "response_format").json) {
        add_default(self, self->body.json, "grammar", self->server->grammar);
        add_default(self, self->body.json, "json_schema", self->server->schema);
    }
    field grammar = member_of(self->body, "grammar"), schema = member_of(self->body, "json_schema"),
          format = member_of(self->body, "response_format");
    json_t *shape = read_format(format);
    bool is_gbnf = wanted->has_gbnf = *as_text(grammar, "");
    uint32_t flags = is_gbnf ? 0 : TN_GRAMMAR_JSON_SCHEMA | (is_lenient(format) ? TN_GRAMMAR_LENIENT : 0);
    buffer text = {.exact = true};
    tn_error error;
    if (is_gbnf + (schema.json != NULL) + (shape != NULL) > 1)
        REFUSE_FIELD(is_gbnf ? grammar : schema, "give only one of grammar, json_schema and response_format");
    const char *name = is_gbnf ? grammar.path : shape ? format.path : schema.path;
    if (is_gbnf)
        add_bytes(&text, json_string_value(grammar.json), json_string_length(grammar.json));
    else if (shape || schema.json)
        add_json(&text, json_incref(shape ? shape : schema.json));
    if (text.failed)
        refuse_for_memory(&self->problem);
    if (text.length && !self->problem.status)
        succeeded(
            &self->problem,
            tn_grammar_create(self->server->tokenizer, text.data, text.length, flags, &wanted->grammar, &error),
            name, &error);
    report_unenforced(self, wanted->grammar);
    json_decref(shape);
    free(text.data);
}
