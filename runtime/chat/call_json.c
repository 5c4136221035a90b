/* Writes GBNF, and the parts of a call that are JSON, which are left to the grammar's own %json. */
#include "chat/call_rules.h"
#include "chat/reader.h"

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

unsigned tn__gbnf_add_rule(tn__gbnf *self, tn__buffer *body) {
    tn__gbnf_put(&self->text, "%r::= ", self->rule_count);
    tn__buffer_append_text(&self->text, body->length ? tn__buffer_text(body) : tn__text_of("\"\""));
    tn__buffer_append_string(&self->text, "\n");
    self->text.failed |= body->failed;
    free(body->data);
    *body = (tn__buffer){0};
    return self->rule_count++;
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

void tn__gbnf_json(tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    size_t start = out->length;
    if (!has_reference(schema)) {
        tn__gbnf_put(out, "%%json %j ", schema ? schema : json_true());
        self->work += TN__WORK_A_BYTE * (out->length - start);
        return;
    }
    json_t *whole = json_copy((json_t *)tn__gbnf_root(self));
    json_t *definitions = json_object_get(whole, "$defs");
    definitions = json_is_object(definitions) ? json_copy(definitions) : json_object();
    out->failed |= json_object_set(definitions, "argument-in-hand", (json_t *)schema) != 0;
    out->failed |= json_object_set_new(whole, "$defs", definitions) != 0;
    tn__gbnf_put(out, "%%json \"#/$defs/argument-in-hand\" %j ", whole);
    self->work += TN__WORK_A_BYTE * (out->length - start);
    json_decref(whole);
}

void tn__gbnf_json_but(tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned unwanted) {
    /* Behind a reference that cannot be followed there may be no other type, which would be an error. */
    schema = tn__resolve_schema(tn__gbnf_root(self), schema) ? schema : json_true();
    if (!(tn__gbnf_types(self, schema) & unwanted)) {
        tn__gbnf_json(self, out, schema);
        return;
    }
    json_t *narrowed =
        json_pack("{s:[O,{s:[ssss*s*]}]}", "allOf", schema, "type", "number", "boolean", "null",
                  unwanted & 1 << JSON_OBJECT ? NULL : "object", unwanted & 1 << JSON_ARRAY ? NULL : "array");
    out->failed |= !narrowed;
    tn__gbnf_json(self, out, narrowed);
    json_decref(narrowed);
}

/* Of true, false and null, each of which is a type here, those that the schema is sure to accept. */
static unsigned sure_words(tn__gbnf *self, const json_t *schema) {
    const json_t *branches = json_object_get(schema, "anyOf");
    unsigned types = branches ? 0 : TN__ANY_TYPE;
    for (size_t i = 0; i < json_array_size(branches) && !tn__gbnf_is_spent(self); i++)
        types |= sure_words(self, json_array_get(branches, i));
    return tn__find_assertion(schema, TN__BOOLEAN_TYPE, " const enum anyOf") ? 0
                                                                             : types & tn__gbnf_types(self, schema);
}

void tn__gbnf_python_words(tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    unsigned types = sure_words(self, schema);
    tn__gbnf_put(out, types & 1 << JSON_TRUE ? "| \"True\" " : "");
    tn__gbnf_put(out, types & 1 << JSON_FALSE ? "| \"False\" " : "");
    tn__gbnf_put(out, types & 1 << JSON_NULL ? "| \"None\" " : "");
}

void tn__gbnf_json_arguments(tn__gbnf *self, tn__buffer *out) {
    json_t *schema = tn__gbnf_root(self) ? json_copy((json_t *)tn__gbnf_root(self))
                                         : json_pack("{s:b}", "additionalProperties", 0);
    out->failed |= json_object_set_new(schema, "type", json_string("object")) != 0;
    tn__gbnf_put(out, "%%json %j ", schema);
    json_decref(schema);
}
