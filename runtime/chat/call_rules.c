/* The grammar of one call, from its format's pattern and its tool's schema. JSON is left to the grammar's own
 * %json; the other ways of writing arguments are spelled out here. */
#include "chat/call_rules.h"

#include "chat/reader.h"
#include "chat/schema.h"

/* Past either, a value in Gemma's notation is held to the notation alone. */
enum { MOST_DEPTH = 8, MOST_RULES = 1 << 16 };

static void put_literal(tn__buffer *out, tn__text text) {
    tn__append_json_string(out, text);
    tn__buffer_append_string(out, " ");
}

void tn__gbnf_put(tn__buffer *out, const char *shape, ...) {
    va_list values;
    va_start(values, shape);
    for (char number[16]; *shape; shape++) {
        /* NOLINTBEGIN(clang-analyzer-valist.Uninitialized): it is started above */
        if (*shape != '%' || *++shape == '%') {
            tn__buffer_append(out, shape, 1);
        } else if (*shape == 'l') {
            const char *text = va_arg(values, const char *);
            if (text && *text)
                put_literal(out, tn__text_of(text));
        } else if (*shape == 't') {
            put_literal(out, va_arg(values, tn__text));
        } else if (*shape == 'r') {
            snprintf(number, sizeof number, "r%u ", va_arg(values, unsigned));
            tn__buffer_append_string(out, number);
        } else {
            char *json = json_dumps(va_arg(values, const json_t *), JSON_COMPACT | JSON_ENCODE_ANY);
            out->failed |= !json;
            tn__buffer_append_string(out, json ? json : "");
            free(json);
        }
        /* NOLINTEND(clang-analyzer-valist.Uninitialized) */
    }
    va_end(values);
}

/* Empties `body`. */
static unsigned add_rule(tn__gbnf *self, tn__buffer *body) {
    tn__gbnf_put(&self->text, "%r::= ", self->rule_count);
    tn__buffer_append_text(&self->text, body->length ? tn__buffer_text(body) : tn__text_of("\"\""));
    tn__buffer_append_string(&self->text, "\n");
    self->text.failed |= body->failed;
    free(body->data);
    *body = (tn__buffer){0};
    return self->rule_count++;
}

static const json_t *root_of(const tn__gbnf *self) {
    return tn__given(self->function, "parameters");
}

static bool has_reference(const json_t *json) {
    const char *key;
    json_t *member;
    for (size_t i = 0; i < json_array_size(json); i++)
        if (has_reference(json_array_get(json, i)))
            return true;
    json_object_foreach((json_t *)json, key, member) {
        if (strcmp(key, "$ref") == 0 || has_reference(member))
            return true;
    }
    return false;
}

/* JSON that one part of the tool's schema accepts. Its references need the whole. */
static void put_json(const tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    if (!has_reference(schema)) {
        tn__gbnf_put(out, "%%json %j ", schema);
        return;
    }
    json_t *whole = json_copy((json_t *)root_of(self));
    json_t *definitions = json_object_get(whole, "$defs");
    definitions = json_is_object(definitions) ? json_copy(definitions) : json_object();
    out->failed |= json_object_set(definitions, "argument-in-hand", (json_t *)schema) != 0;
    out->failed |= json_object_set_new(whole, "$defs", definitions) != 0;
    tn__gbnf_put(out, "%%json \"#/$defs/argument-in-hand\" %j ", whole);
    json_decref(whole);
}

/* The same, without the `unwanted` types, which the caller writes in another way. */
static void put_json_but(const tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned unwanted) {
    if (!(tn__schema_types(root_of(self), schema) & unwanted)) {
        put_json(self, out, schema);
        return;
    }
    json_t *narrowed =
        json_pack("{s:[O,{s:[ssss*s*]}]}", "allOf", schema, "type", "number", "boolean", "null",
                  unwanted & 1 << JSON_OBJECT ? NULL : "object", unwanted & 1 << JSON_ARRAY ? NULL : "array");
    put_json(self, out, narrowed);
    json_decref(narrowed);
}

/* Templates write these as Python does, and so their models do too. */
static void put_python_words(const tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    unsigned types = tn__schema_types(root_of(self), schema);
    tn__gbnf_put(out, types & 1 << JSON_TRUE ? "| \"True\" " : "");
    tn__gbnf_put(out, types & 1 << JSON_FALSE ? "| \"False\" " : "");
    tn__gbnf_put(out, types & 1 << JSON_NULL ? "| \"None\" " : "");
}

static void put_json_arguments(const tn__gbnf *self, tn__buffer *out) {
    json_t *schema =
        root_of(self) ? json_copy((json_t *)root_of(self)) : json_pack("{s:b}", "additionalProperties", 0);
    out->failed |= json_object_set_new(schema, "type", json_string("object")) != 0;
    tn__gbnf_put(out, "%%json %j ", schema);
    json_decref(schema);
}

static const json_t *branches_of(const json_t *schema) {
    return json_object_get(schema, json_object_get(schema, "anyOf") ? "anyOf" : "oneOf");
}

/* Appends the alternatives for a string that is written bare, up to `end`. */
static void put_bare_string(tn__gbnf *self, tn__buffer *out, const json_t *schema, tn__text end, int depth) {
    static const char *const keywords[] = {"pattern", "format", "minLength", "maxLength", "allOf", "not"};
    schema = tn__resolve_schema(root_of(self), schema);
    const json_t *constant = json_object_get(schema, "const"), *values = json_object_get(schema, "enum");
    const json_t *list = values ? values : depth < 2 ? branches_of(schema) : NULL;
    const char *bar = "";
    tn__gbnf_put(out, "(");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (values ? !json_is_string(item) : !(tn__schema_types(root_of(self), item) & TN__STRING_TYPE))
            continue;
        tn__gbnf_put(out, bar);
        if (values)
            tn__gbnf_put(out, "%t", tn__string_text(item));
        else
            put_bare_string(self, out, item, end, depth + 1);
        bar = "| ";
    }
    if (!*bar)
        tn__gbnf_put(out, constant ? "%t" : "%%text(%t)", constant ? tn__string_text(constant) : end);
    tn__gbnf_put(out, ") ");
    for (size_t i = 0; i < TN__COUNT(keywords); i++)
        self->unenforced = json_object_get(schema, keywords[i]) ? keywords[i] : self->unenforced;
}

static void put_python_value(tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    bool is_plain = json_object_size(schema) == 1u + (json_object_get(schema, "description") != NULL);
    tn__gbnf_put(out, "(");
    put_json(self, out, schema);
    if (is_plain && tn__member_is(schema, "type", "string"))
        tn__gbnf_put(out, "| \"'\" ([^'\\\\] | \"\\\\\" ['\"\\\\nrt])* \"'\" ");
    put_python_words(self, out, schema);
    tn__gbnf_put(out, ") ");
}

static void put_members(tn__gbnf *self, tn__buffer *out, const json_t *schema, char field, int depth);

/* Numbers, booleans and null are as in JSON. */
static void put_gemma_value(tn__gbnf *self, tn__buffer *out, const json_t *schema, int depth) {
    static const char *const keywords[] = {"minItems",    "maxItems", "uniqueItems",
                                           "prefixItems", "contains", "allOf"};
    schema = tn__resolve_schema(root_of(self), schema);
    unsigned types = tn__schema_types(root_of(self), schema);
    const json_t *branches = branches_of(schema);
    const unsigned spelled_out = TN__STRING_TYPE | 1 << JSON_OBJECT | 1 << JSON_ARRAY;
    const char *bar = "(";
    if (!types || types == TN__ANY_TYPE || depth > MOST_DEPTH || self->rule_count > MOST_RULES) {
        self->unenforced = types == TN__ANY_TYPE ? self->unenforced : "nesting";
        tn__gbnf_put(out, "gemma-value ");
        return;
    }
    tn__buffer body = {0};
    for (size_t i = 0; i < json_array_size(branches); i++, bar = "| ") {
        tn__gbnf_put(&body, bar);
        put_gemma_value(self, &body, json_array_get(branches, i), depth + 1);
    }
    types = json_array_size(branches) ? 0 : types;
    if (types & TN__STRING_TYPE) {
        tn__gbnf_put(&body, bar);
        tn__gbnf_put(&body, "%l", TN__GEMMA_QUOTE);
        put_bare_string(self, &body, schema, tn__text_of(TN__GEMMA_QUOTE), 0);
        tn__gbnf_put(&body, "%l", TN__GEMMA_QUOTE);
        bar = "| ";
    }
    if (types & 1 << JSON_OBJECT) {
        tn__gbnf_put(&body, bar);
        put_members(self, &body, schema, 'g', depth + 1);
        bar = "| ";
    }
    if (types & 1 << JSON_ARRAY) {
        tn__buffer item = {0};
        put_gemma_value(self, &item, json_object_get(schema, "items"), depth + 1);
        unsigned rule = add_rule(self, &item);
        tn__gbnf_put(&body, bar);
        tn__gbnf_put(&body, "\"[\" (%r(\",\" %r)*)? \"]\" ", rule, rule);
        bar = "| ";
    }
    if (types & ~spelled_out) {
        tn__gbnf_put(&body, bar);
        put_json_but(self, &body, schema, spelled_out);
    }
    tn__gbnf_put(&body, ")");
    tn__gbnf_put(out, "%r", add_rule(self, &body));
    for (size_t i = 0; i < TN__COUNT(keywords); i++)
        self->unenforced = json_object_get(schema, keywords[i]) ? keywords[i] : self->unenforced;
}

static void put_other_than_string(const tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    tn__gbnf_put(out, "(");
    put_json_but(self, out, schema, TN__STRING_TYPE);
    put_python_words(self, out, schema);
    tn__gbnf_put(out, ") ");
}

/* One parameter by the format's pattern, as a string or as anything else. */
static void put_tagged_as(tn__gbnf *self, tn__buffer *out, const char *key, const json_t *schema, bool as_string) {
    const char *next = self->format->parameter;
    for (size_t length; *next; next += length ? length : 2) {
        if ((length = strcspn(next, "%")))
            tn__gbnf_put(out, "%t", (tn__text){next, length});
        else if (next[1] != 'v')
            tn__gbnf_put(out, "%l", next[1] == 'k' ? key : as_string ? "true" : "false");
        else if (as_string)
            put_bare_string(self, out, schema, tn__field_end(next + 2), 0);
        else
            put_other_than_string(self, out, schema);
    }
}

static void put_member(tn__gbnf *self, tn__buffer *out, const char *key, const json_t *schema, char field,
                       int depth) {
    unsigned types = tn__schema_types(root_of(self), schema);
    if (field == 'g') {
        tn__gbnf_put(out, "%l\":\" ", key);
        put_gemma_value(self, out, schema, depth);
    } else if (field == 'y') {
        tn__gbnf_put(out, "%l\"=\" ", key);
        put_python_value(self, out, schema);
    } else {
        put_tagged_as(self, out, key, schema, types & TN__STRING_TYPE);
        if ((types & TN__STRING_TYPE) && types != TN__STRING_TYPE) {
            tn__gbnf_put(out, "| ");
            put_tagged_as(self, out, key, schema, false);
        }
    }
}

static bool is_required(const json_t *schema, const char *key) {
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(required); i++)
        if (tn__text_is(tn__string_text(json_array_get(required, i)), key))
            return true;
    return false;
}

static int compare_keys(const void *left, const void *right) {
    return strcasecmp(*(const char *const *)left, *(const char *const *)right);
}

/* The properties in the order in which the template lists them, which for Gemma is alphabetical. From the last to
 * the first, `rest` matches those that follow some other, and `all` those that begin the list. */
static void put_members(tn__gbnf *self, tn__buffer *out, const json_t *schema, char field, int depth) {
    const json_t *properties = json_object_get(schema, "properties");
    const char *comma = field == 'g' ? "," : field == 'y' ? ", " : "", *key;
    if (field == 'g' && schema && !properties) {
        tn__gbnf_put(out, "gemma-object ");
        return;
    }
    size_t count = 0;
    json_t *property;
    const char **keys = calloc(json_object_size(properties) + 1, sizeof *keys);
    if (!keys) {
        out->failed = true;
        return;
    }
    json_object_foreach((json_t *)properties, key, property) {
        keys[count++] = key;
    }
    if (field == 'g')
        qsort(keys, count, sizeof *keys, compare_keys);
    tn__buffer body = {0};
    unsigned rest = add_rule(self, &body), all = rest;
    while (count--) {
        bool required = is_required(schema, keys[count]);
        put_member(self, &body, keys[count], json_object_get(properties, keys[count]), field, depth);
        unsigned member = add_rule(self, &body);
        tn__gbnf_put(&body, required ? "%r%r" : "%r%r| %r", member, rest, all);
        all = add_rule(self, &body);
        tn__gbnf_put(&body, required ? "%l%r%r" : "(%l%r)? %r", comma, member, rest);
        rest = add_rule(self, &body);
    }
    tn__gbnf_put(out, field == 'g' ? "\"{\" %r\"}\" " : "%r", all);
    free(keys);
}

static void put_field(tn__gbnf *self, tn__buffer *out, char field) {
    tn__text name = tn__string_text(json_object_get(self->function, "name"));
    if (field == 'o') {
        tn__gbnf_put(out, "%l%t%l%l%l", "{\"name\": \"", name, "\", \"", self->format->arguments_key, "\": ");
        put_json_arguments(self, out);
        tn__gbnf_put(out, "\"}\" ");
    } else if (field == 'j') {
        put_json_arguments(self, out);
    } else if (field == 'n') {
        tn__gbnf_put(out, "%t", name);
    } else if (field == 'x') {
        tn__gbnf_put(out, "(%l| \" json\")? ", self->format->filler);
    } else if (field == 'd' || field == 'i') {
        tn__gbnf_put(out, field == 'd' ? "[0-9]{1,4} " : "[a-zA-Z0-9]{9} ");
    } else {
        put_members(self, out, tn__resolve_schema(root_of(self), root_of(self)), field, 0);
    }
}

unsigned tn__gbnf_call(tn__gbnf *self, const json_t *function) {
    tn__buffer body = {0};
    const char *next = self->format->call;
    self->function = function;
    self->unenforced = NULL;
    for (size_t length; *next; next += length ? length : 2) {
        if ((length = strcspn(next, "%")))
            tn__gbnf_put(&body, "%t", (tn__text){next, length});
        else
            put_field(self, &body, next[1]);
    }
    return add_rule(self, &body);
}
