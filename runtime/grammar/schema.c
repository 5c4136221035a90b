/* Reads a schema's text, and keeps what the other parts share. */
#include "grammar/schema.h"

#include "formats/json.h"

enum { MAX_DEPTH = 512, LONGEST_PATH = 200 };

static void describe(const tn__schema *self, const json_t *schema, const char *keyword, const char *verdict,
                     const char *reason, tn_error *line) {
    tn__buffer path = {0};
    bool is_found = tn__find_path(self->root, schema, &path) && !path.failed;
    size_t cut = path.length > LONGEST_PATH ? path.length - LONGEST_PATH : 0;
    tn_error_set(line, "the schema's \"%.80s\" %s%s%s %s: %s", keyword,
                 is_found ? "at " : "in a part that is negated or names keys", is_found && cut ? "..." : "",
                 is_found ? path.data + cut : "", verdict, reason);
    free(path.data);
}

void tn__warn(tn__schema *self, const json_t *schema, const char *keyword, const char *reason) {
    static const char more[] = "and more";
    tn_error *warning = &self->grammar->warning, line;
    size_t length = strlen(warning->message);
    if (length >= strlen(more) && strcmp(warning->message + length - strlen(more), more) == 0)
        return;
    describe(self, schema, keyword, "is not enforced", reason, &line);
    tn__rules_spend(self->rules, self->length); /* for finding its path */
    if (!strstr(warning->message, line.message))
        tn_error_append(warning, "; ",
                        length + strlen(line.message) + 16 < sizeof line.message ? line.message : more);
}

void tn__report(tn__schema *self, tn_status status, const json_t *schema, const char *keyword, const char *reason) {
    tn_error line;
    if (self->rules->status != TN_OK)
        return;
    if (self->grammar->is_lenient) {
        tn__warn(self, schema, keyword, reason);
        return;
    }
    describe(self, schema, keyword, status == TN_ERROR_INVALID ? "is wrong" : "cannot be enforced", reason, &line);
    tn__rules_fail(self->rules, status, "%s", line.message);
}

void tn__omit(tn__schema *self, const json_t *schema, const char *keyword) {
    self->omissions++;
    self->omitting_schema = schema;
    self->omitting_keyword = keyword;
}

json_t *tn__keep(tn__schema *self, json_t *made) {
    tn__rules_spend(self->rules, 200);
    return tn__rules_check(self->rules, json_array_append_new(self->kept, made) == 0) ? made : NULL;
}

void tn__append_made(tn__schema *self, json_t *list, json_t *made) {
    tn__rules_spend(self->rules, 200);
    tn__rules_check(self->rules, json_array_append_new(list, made) == 0);
}

uint32_t tn__subschema_id(tn__schema *self, json_t *json) {
    uint64_t address = (uintptr_t)json;
    uint32_t id = tn__table_add(&self->addresses, (uint32_t[]){(uint32_t)address, (uint32_t)(address >> 32)}, 2);
    if (id == TN__LENGTH(tn__subschema, self->subschemas))
        TN__APPEND(tn__subschema, self->subschemas, .json = json);
    return tn__rules_check(self->rules, id != TN__NONE && !self->subschemas.failed) ? id : TN__NONE;
}

bool tn__descend(tn__schema *self) {
    if (self->depth == MAX_DEPTH)
        tn__rules_fail(self->rules, TN_ERROR_INVALID,
                       "the schema's parts, references and choices nest past the limit of %d", MAX_DEPTH);
    self->depth += self->rules->status == TN_OK;
    return self->rules->status == TN_OK;
}

/* How far the first JSON value reaches, if it is an object or a word. */
static size_t value_length(tn__text text) {
    size_t at = 0, depth = 0;
    while (at < text.length && text.data[at] && strchr(" \t\r\n", text.data[at]))
        at++;
    if (at < text.length && text.data[at] != '{') {
        while (at < text.length && text.data[at] >= 'a' && text.data[at] <= 'z')
            at++;
        return at;
    }
    for (bool in_string = false; at < text.length; at++) {
        char byte = text.data[at];
        at += in_string && byte == '\\';
        in_string ^= byte == '"';
        depth += !in_string && byte == '{';
        if (!in_string && byte == '}' && !--depth)
            return at + 1;
    }
    return text.length;
}

static json_t *parse(tn__rules *rules, tn__text text) {
    json_t *json = NULL;
    tn_status status = tn__json_parse("", text.data, text.length, &json, NULL);
    if (!tn__rules_check(rules, status != TN_ERROR_HOST_MEMORY) || status == TN_OK)
        return json;
    json_error_t problem = {0};
    json_decref(json_loadb(text.data, text.length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem));
    tn__rules_fail(rules, TN_ERROR_INVALID, "the schema is not JSON: %s, in its line %d", problem.text,
                   problem.line);
    return NULL;
}

static uint32_t read_part(tn__schema *self, const char *reference) {
    json_t *part = tn__resolve(self, self->root, reference);
    if (!json_is_object(part) && !json_is_boolean(part))
        return tn__rules_fail(self->rules, TN_ERROR_INVALID,
                              "there is no schema at %.200s: a schema is an object, true or false", reference);
    tn__buffer list = {0};
    tn__make_text_nodes(self);
    tn__require(self, &list, part);
    uint32_t node = tn__solve(self, &list);
    static const char reason[] = "no value is left that is sure to be accepted";
    if (self->omissions)
        describe(self, self->omitting_schema, self->omitting_keyword, "cannot be enforced", reason,
                 &self->grammar->omission);
    if (node != TN__NEVER)
        return node;
    if (self->omissions)
        tn__report(self, TN_ERROR_UNSUPPORTED, self->omitting_schema, self->omitting_keyword, reason);
    else
        tn__rules_fail(self->rules, TN_ERROR_INVALID,
                       "the schema at %.200s accepts no value: its keywords contradict each other", reference);
    return tn__solve(self, &list);
}

uint32_t tn__read_schema(tn_grammar *grammar, tn__text text, const char *part, size_t *used) {
    if (used)
        *used = text.length = value_length(text);
    tn__schema self = {.grammar = grammar, .rules = &grammar->rules, .length = text.length, .kept = json_array()};
    self.root = parse(self.rules, text);
    self.has_inner_ids = tn__has_inner_ids(self.root);
    uint32_t node = tn__rules_check(self.rules, self.kept) ? read_part(&self, part) : TN__NEVER;
    tn__table_free(&self.addresses);
    tn__table_free(&self.lists);
    free(self.subschemas.data);
    free(self.solutions.data);
    json_decref(self.kept);
    json_decref(self.root);
    return node;
}
