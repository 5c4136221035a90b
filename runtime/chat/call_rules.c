/* The grammar of one call, from its format's pattern and its tool's schema. JSON is left to the grammar's own
 * %json; the other ways of writing arguments are spelled out here. */
#include "chat/call_rules.h"

#include "chat/reader.h"
#include "chat/schema.h"

/* Past either, a value in Gemma's notation is held to the notation alone. */
enum { MOST_DEPTH = 8, MOST_RULES = 1 << 16 };
enum { WORK_A_BYTE = 24 }; /* so that the work is spent soon after the text is past a grammar's limit */

/* The types that Gemma's notation writes otherwise than JSON. */
enum { SPELLED_OUT = TN__STRING_TYPE | TN__OBJECT_TYPE | TN__ARRAY_TYPE };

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

static unsigned types_of(tn__gbnf *self, const json_t *schema) {
    return tn__schema_types(root_of(self), schema, &self->work);
}

static void note_unenforced(tn__gbnf *self, const char *keyword) {
    self->unenforced = self->unenforced ? self->unenforced : keyword;
}

static const json_t *resolve(tn__gbnf *self, const json_t *schema) {
    for (int hop = 0; hop < MOST_DEPTH && json_object_get(schema, "$ref"); hop++) {
        note_unenforced(self, tn__find_assertion(schema, TN__ANY_TYPE, " $ref"));
        schema = tn__follow_reference(root_of(self), schema);
        note_unenforced(self, schema ? NULL : "$ref");
    }
    return schema;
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
static void put_json(tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    size_t start = out->length;
    if (!has_reference(schema)) {
        tn__gbnf_put(out, "%%json %j ", schema ? schema : json_true());
        self->work += WORK_A_BYTE * (out->length - start);
        return;
    }
    json_t *whole = json_copy((json_t *)root_of(self));
    json_t *definitions = json_object_get(whole, "$defs");
    definitions = json_is_object(definitions) ? json_copy(definitions) : json_object();
    out->failed |= json_object_set(definitions, "argument-in-hand", (json_t *)schema) != 0;
    out->failed |= json_object_set_new(whole, "$defs", definitions) != 0;
    tn__gbnf_put(out, "%%json \"#/$defs/argument-in-hand\" %j ", whole);
    self->work += WORK_A_BYTE * (out->length - start);
    json_decref(whole);
}

/* The same, without the `unwanted` types, which the caller writes in another way. */
static void put_json_but(tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned unwanted) {
    /* Behind a reference that cannot be followed there may be no other type, which would be an error. */
    schema = tn__resolve_schema(root_of(self), schema) ? schema : json_true();
    if (!(types_of(self, schema) & unwanted)) {
        put_json(self, out, schema);
        return;
    }
    json_t *narrowed =
        json_pack("{s:[O,{s:[ssss*s*]}]}", "allOf", schema, "type", "number", "boolean", "null",
                  unwanted & 1 << JSON_OBJECT ? NULL : "object", unwanted & 1 << JSON_ARRAY ? NULL : "array");
    out->failed |= !narrowed;
    put_json(self, out, narrowed);
    json_decref(narrowed);
}

/* Of true, false and null, each of which is a type here, those that the schema is sure to accept. */
static unsigned sure_words(tn__gbnf *self, const json_t *schema) {
    const json_t *branches = json_object_get(schema, "anyOf");
    unsigned types = branches ? 0 : TN__ANY_TYPE;
    for (size_t i = 0; i < json_array_size(branches) && !tn__gbnf_is_spent(self); i++)
        types |= sure_words(self, json_array_get(branches, i));
    return tn__find_assertion(schema, TN__BOOLEAN_TYPE, " const enum anyOf") ? 0 : types & types_of(self, schema);
}

/* Templates write these as Python does, and so their models do too. */
static void put_python_words(tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    unsigned types = sure_words(self, schema);
    tn__gbnf_put(out, types & 1 << JSON_TRUE ? "| \"True\" " : "");
    tn__gbnf_put(out, types & 1 << JSON_FALSE ? "| \"False\" " : "");
    tn__gbnf_put(out, types & 1 << JSON_NULL ? "| \"None\" " : "");
}

static void put_json_arguments(tn__gbnf *self, tn__buffer *out) {
    json_t *schema =
        root_of(self) ? json_copy((json_t *)root_of(self)) : json_pack("{s:b}", "additionalProperties", 0);
    out->failed |= json_object_set_new(schema, "type", json_string("object")) != 0;
    tn__gbnf_put(out, "%%json %j ", schema);
    json_decref(schema);
}

static const json_t *branches_of(const json_t *schema) {
    return json_object_get(schema, json_object_get(schema, "anyOf") ? "anyOf" : "oneOf");
}

/* The keyword of the branches, if allowing any of them enforces it. That is so for a oneOf whose branches are
 * constants or differ in type. */
static const char *enforced_choice(tn__gbnf *self, const json_t *schema) {
    const json_t *branches = branches_of(schema);
    unsigned seen = 0, of_constants = 0;
    if (json_object_get(schema, "anyOf"))
        return " anyOf";
    for (size_t i = 0; i < json_array_size(branches) && !tn__gbnf_is_spent(self); i++) {
        const json_t *branch = json_array_get(branches, i);
        bool is_constant = json_object_get(branch, "const");
        unsigned types = types_of(self, branch);
        if (types & (is_constant ? seen : seen | of_constants))
            return "";
        *(is_constant ? &of_constants : &seen) |= types;
    }
    return " oneOf";
}

/* Appends the alternatives for a string that is written bare, up to `end`. */
static void put_bare_string(tn__gbnf *self, tn__buffer *out, const json_t *schema, tn__text end, int depth) {
    schema = resolve(self, schema);
    const json_t *constant = json_object_get(schema, "const"), *values = json_object_get(schema, "enum");
    const json_t *list = constant ? NULL : values ? values : depth < MOST_DEPTH ? branches_of(schema) : NULL;
    const char *bar = "", *handled = !list ? " const" : values ? " enum" : enforced_choice(self, schema);
    note_unenforced(self, tn__find_assertion(schema, TN__STRING_TYPE, handled));
    tn__gbnf_put(out, "(");
    self->work += WORK_A_BYTE * (json_array_size(list) + json_string_length(constant));
    for (size_t i = 0; i < json_array_size(list) && !tn__gbnf_is_spent(self); i++) {
        const json_t *item = json_array_get(list, i);
        if (values ? !json_is_string(item) : !(types_of(self, item) & TN__STRING_TYPE))
            continue;
        self->work += WORK_A_BYTE * json_string_length(item);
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

static void put_gemma_value(tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned allowed, int depth);

static void put_gemma_array(tn__gbnf *self, tn__buffer *out, const json_t *schema, int depth) {
    const json_t *items = json_object_get(schema, "items");
    tn__buffer item = {0};
    note_unenforced(self, tn__find_assertion(schema, TN__ARRAY_TYPE, json_is_array(items) ? "" : " items"));
    if (!types_of(self, items)) {
        tn__gbnf_put(out, "\"[]\" ");
        return;
    }
    put_gemma_value(self, &item, items, TN__ANY_TYPE, depth + 1);
    unsigned rule = add_rule(self, &item);
    tn__gbnf_put(out, "\"[\" (%r(\",\" %r)*)? \"]\" ", rule, rule);
}

static void put_gemma_types(tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned types, int depth) {
    if (types & TN__STRING_TYPE) {
        tn__gbnf_put(out, "%l", TN__GEMMA_QUOTE);
        put_bare_string(self, out, schema, tn__text_of(TN__GEMMA_QUOTE), 0);
        tn__gbnf_put(out, "%l", TN__GEMMA_QUOTE);
    }
    if (types & TN__OBJECT_TYPE) {
        tn__gbnf_put(out, out->length ? "| " : "");
        put_members(self, out, schema, 'g', depth + 1);
    }
    if (types & TN__ARRAY_TYPE) {
        tn__gbnf_put(out, out->length ? "| " : "");
        put_gemma_array(self, out, schema, depth);
    }
    if (types & ~(unsigned)SPELLED_OUT) {
        tn__gbnf_put(out, out->length ? "| " : "");
        put_json_but(self, out, schema, SPELLED_OUT);
    }
}

static void put_gemma_value(tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned allowed, int depth) {
    unsigned own = types_of(self, schema), types = allowed & own;
    if (own & ~allowed & ~(unsigned)SPELLED_OUT)
        note_unenforced(self, "type");
    if (!(own & SPELLED_OUT)) {
        put_json(self, out, schema);
        return;
    }
    schema = resolve(self, schema);
    bool is_free = types == TN__ANY_TYPE && !tn__find_assertion(schema, types, "");
    if (is_free || depth > MOST_DEPTH || self->rule_count > MOST_RULES || tn__gbnf_is_spent(self)) {
        note_unenforced(self, is_free ? NULL : "nesting");
        tn__gbnf_put(out, "gemma-value ");
        return;
    }
    const json_t *branches = branches_of(schema);
    tn__buffer body = {0};
    for (size_t i = 0; i < json_array_size(branches) && !tn__gbnf_is_spent(self); i++) {
        if (types & types_of(self, json_array_get(branches, i))) {
            tn__gbnf_put(&body, body.length ? "| " : "");
            put_gemma_value(self, &body, json_array_get(branches, i), types, depth + 1);
        }
    }
    if (body.length)
        note_unenforced(self, tn__find_assertion(schema, types, enforced_choice(self, schema)));
    else
        put_gemma_types(self, &body, schema, types, depth);
    tn__gbnf_put(out, "%r", add_rule(self, &body));
}

/* NULL is any key. */
static void put_key(tn__buffer *out, const char *key) {
    tn__gbnf_put(out, key ? "%l" : "[a-zA-Z0-9_$.-]{1,128} ", key);
}

static void put_other_than_string(tn__gbnf *self, tn__buffer *out, const json_t *schema) {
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
        else if (next[1] == 'k')
            put_key(out, key);
        else if (next[1] == 's')
            tn__gbnf_put(out, "%l", as_string ? "true" : "false");
        else if (as_string)
            put_bare_string(self, out, schema, tn__field_end(next + 2), 0);
        else
            put_other_than_string(self, out, schema);
    }
}

static void put_member(tn__gbnf *self, tn__buffer *out, const char *key, const json_t *schema, char field,
                       int depth) {
    unsigned types = types_of(self, schema);
    if (field == 'g') {
        put_key(out, key);
        tn__gbnf_put(out, "\":\" ");
        put_gemma_value(self, out, schema, TN__ANY_TYPE, depth);
    } else if (field == 'y') {
        put_key(out, key);
        tn__gbnf_put(out, "\"=\" ");
        put_python_value(self, out, schema);
    } else {
        put_tagged_as(self, out, key, schema, types & TN__STRING_TYPE);
        if ((types & TN__STRING_TYPE) && types != TN__STRING_TYPE) {
            tn__gbnf_put(out, "| ");
            put_tagged_as(self, out, key, schema, false);
        }
    }
}

/* The members that the schema names, each with whether it is required. NULL when out of memory. */
static json_t *name_members(tn__gbnf *self, const json_t *schema) {
    json_t *names = json_object(), *member;
    const char *key;
    size_t index;
    bool failed = false;
    json_object_foreach(json_object_get(schema, "properties"), key, member) {
        failed |= json_object_set(names, key, json_false()) != 0;
        self->work += WORK_A_BYTE * (strlen(key) + 32);
    }
    json_array_foreach(json_object_get(schema, "required"), index, member) {
        failed |= json_is_string(member) && json_object_set(names, json_string_value(member), json_true()) != 0;
        self->work += WORK_A_BYTE * (json_string_length(member) + 32);
    }
    if (!failed)
        return names;
    json_decref(names);
    return NULL;
}

static int compare_keys(const void *left, const void *right) {
    return strcasecmp(*(const char *const *)left, *(const char *const *)right);
}

/* The named members in the order in which the template lists them, which for Gemma is alphabetical, and then any
 * others if there are no "properties". From the last to the first, `rest` matches those that follow some other, and
 * `all` those that begin the list. */
static void put_members(tn__gbnf *self, tn__buffer *out, const json_t *schema, char field, int depth) {
    const char *comma = field == 'g' ? "," : field == 'y' ? ", " : "";
    const json_t *others = json_object_get(schema, "additionalProperties");
    json_t *names = name_members(self, schema);
    const char **keys = names ? calloc(json_object_size(names) + 1, sizeof *keys) : NULL;
    size_t count = 0;
    for (void *at = keys ? json_object_iter(names) : NULL; at; at = json_object_iter_next(names, at))
        keys[count++] = json_object_iter_key(at);
    if (field == 'g' && count)
        qsort(keys, count, sizeof *keys, compare_keys);
    note_unenforced(self, tn__find_assertion(schema, TN__OBJECT_TYPE, " properties required additionalProperties"));
    tn__buffer body = {0};
    unsigned rest = add_rule(self, &body), all = rest;
    if (root_of(self) && !json_object_get(schema, "properties") && types_of(self, others)) {
        put_member(self, &body, NULL, others, field, depth);
        unsigned member = add_rule(self, &body);
        tn__gbnf_put(&body, "(%l%r)*", comma, member);
        rest = add_rule(self, &body);
        tn__gbnf_put(&body, "(%r%r)?", member, rest);
        all = add_rule(self, &body);
    }
    while (count-- && !tn__gbnf_is_spent(self)) {
        const json_t *property = tn__member_schema(schema, tn__text_of(keys[count]));
        bool required = json_is_true(json_object_get(names, keys[count]));
        if (!required && !types_of(self, property))
            continue;
        put_member(self, &body, keys[count], property, field, depth);
        unsigned member = add_rule(self, &body);
        tn__gbnf_put(&body, required ? "%r%r" : "%r%r| %r", member, rest, all);
        all = add_rule(self, &body);
        tn__gbnf_put(&body, required ? "%l%r%r" : "(%l%r)? %r", comma, member, rest);
        rest = add_rule(self, &body);
    }
    tn__gbnf_put(out, field == 'g' ? "\"{\" %r\"}\" " : "%r", all);
    out->failed |= !keys;
    free(keys);
    json_decref(names);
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
        tn__gbnf_put(out, "(\"<|channel|>\" (\"commentary\" | \"analysis\"))? (%l| \" json\")? ",
                     self->format->filler);
    } else if (field == 'd' || field == 'i') {
        tn__gbnf_put(out, field == 'd' ? "[0-9]{1,4} " : "[a-zA-Z0-9]{9} ");
    } else {
        put_members(self, out, resolve(self, root_of(self)), field, 0);
    }
}

unsigned tn__gbnf_call(tn__gbnf *self, const json_t *function) {
    tn__buffer body = {0};
    const char *next = self->format->call + tn__call_lead(self->format).length;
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
