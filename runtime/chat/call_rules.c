/* The grammar of one call, from its format's pattern and its tool's schema. The ways of writing arguments other
 * than JSON are spelled out here. */
#include "chat/call_rules.h"

#include "chat/reader.h"

/* Past either, a value in Gemma's notation is held to the notation alone. */
enum { MOST_DEPTH = 8, MOST_RULES = 1 << 16 };

/* The types that Gemma's notation writes otherwise than JSON. */
enum { SPELLED_OUT = TN__STRING_TYPE | TN__OBJECT_TYPE | TN__ARRAY_TYPE };

static void note_unenforced(tn__gbnf *self, const char *keyword) {
    self->unenforced = self->unenforced ? self->unenforced : keyword;
}

static const json_t *resolve(tn__gbnf *self, const json_t *schema) {
    for (int hop = 0; hop < MOST_DEPTH && json_object_get(schema, "$ref"); hop++) {
        note_unenforced(self, tn__find_assertion(schema, TN__ANY_TYPE, " $ref"));
        schema = tn__follow_reference(tn__gbnf_root(self), schema);
        note_unenforced(self, schema ? NULL : "$ref");
    }
    return schema;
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
        unsigned types = tn__gbnf_types(self, branch);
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
    self->work += TN__WORK_A_BYTE * (json_array_size(list) + json_string_length(constant));
    for (size_t i = 0; i < json_array_size(list) && !tn__gbnf_is_spent(self); i++) {
        const json_t *item = json_array_get(list, i);
        if (values ? !json_is_string(item) : !(tn__gbnf_types(self, item) & TN__STRING_TYPE))
            continue;
        self->work += TN__WORK_A_BYTE * json_string_length(item);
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
    tn__gbnf_json(self, out, schema);
    if (is_plain && tn__member_is(schema, "type", "string"))
        tn__gbnf_put(out, "| \"'\" ([^'\\\\] | \"\\\\\" ['\"\\\\nrt])* \"'\" ");
    tn__gbnf_python_words(self, out, schema);
    tn__gbnf_put(out, ") ");
}

static void put_members(tn__gbnf *self, tn__buffer *out, const json_t *schema, char field, int depth);

static void put_gemma_value(tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned allowed, int depth);

static void put_gemma_array(tn__gbnf *self, tn__buffer *out, const json_t *schema, int depth) {
    const json_t *items = json_object_get(schema, "items");
    tn__buffer item = {0};
    note_unenforced(self, tn__find_assertion(schema, TN__ARRAY_TYPE, json_is_array(items) ? "" : " items"));
    if (!tn__gbnf_types(self, items)) {
        tn__gbnf_put(out, "\"[]\" ");
        return;
    }
    put_gemma_value(self, &item, items, TN__ANY_TYPE, depth + 1);
    unsigned rule = tn__gbnf_add_rule(self, &item);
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
        tn__gbnf_json_but(self, out, schema, SPELLED_OUT);
    }
}

static void put_gemma_value(tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned allowed, int depth) {
    unsigned own = tn__gbnf_types(self, schema), types = allowed & own;
    if (own & ~allowed & ~(unsigned)SPELLED_OUT)
        note_unenforced(self, "type");
    if (!(own & SPELLED_OUT)) {
        tn__gbnf_json(self, out, schema);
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
        if (types & tn__gbnf_types(self, json_array_get(branches, i))) {
            tn__gbnf_put(&body, body.length ? "| " : "");
            put_gemma_value(self, &body, json_array_get(branches, i), types, depth + 1);
        }
    }
    if (body.length)
        note_unenforced(self, tn__find_assertion(schema, types, enforced_choice(self, schema)));
    else
        put_gemma_types(self, &body, schema, types, depth);
    tn__gbnf_put(out, "%r", tn__gbnf_add_rule(self, &body));
}

/* NULL is any key. */
static void put_key(tn__buffer *out, const char *key) {
    tn__gbnf_put(out, key ? "%l" : "[a-zA-Z0-9_$.-]{1,128} ", key);
}

static void put_other_than_string(tn__gbnf *self, tn__buffer *out, const json_t *schema) {
    tn__gbnf_put(out, "(");
    tn__gbnf_json_but(self, out, schema, TN__STRING_TYPE);
    tn__gbnf_python_words(self, out, schema);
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
    unsigned types = tn__gbnf_types(self, schema);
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
        self->work += TN__WORK_A_BYTE * (strlen(key) + 32);
    }
    json_array_foreach(json_object_get(schema, "required"), index, member) {
        failed |= json_is_string(member) && json_object_set(names, json_string_value(member), json_true()) != 0;
        self->work += TN__WORK_A_BYTE * (json_string_length(member) + 32);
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
    unsigned rest = tn__gbnf_add_rule(self, &body), all = rest;
    if (tn__gbnf_root(self) && !json_object_get(schema, "properties") && tn__gbnf_types(self, others)) {
        put_member(self, &body, NULL, others, field, depth);
        unsigned member = tn__gbnf_add_rule(self, &body);
        tn__gbnf_put(&body, "(%l%r)*", comma, member);
        rest = tn__gbnf_add_rule(self, &body);
        tn__gbnf_put(&body, "(%r%r)?", member, rest);
        all = tn__gbnf_add_rule(self, &body);
    }
    while (count-- && !tn__gbnf_is_spent(self)) {
        const json_t *property = tn__member_schema(schema, tn__text_of(keys[count]));
        bool required = json_is_true(json_object_get(names, keys[count]));
        if (!required && !tn__gbnf_types(self, property))
            continue;
        put_member(self, &body, keys[count], property, field, depth);
        unsigned member = tn__gbnf_add_rule(self, &body);
        tn__gbnf_put(&body, required ? "%r%r" : "%r%r| %r", member, rest, all);
        all = tn__gbnf_add_rule(self, &body);
        tn__gbnf_put(&body, required ? "%l%r%r" : "(%l%r)? %r", comma, member, rest);
        rest = tn__gbnf_add_rule(self, &body);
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
        tn__gbnf_json_arguments(self, out);
        tn__gbnf_put(out, "\"}\" ");
    } else if (field == 'j') {
        tn__gbnf_json_arguments(self, out);
    } else if (field == 'n') {
        tn__gbnf_put(out, "%t", name);
    } else if (field == 'x') {
        tn__gbnf_put(out, "(\"<|channel|>\" (\"commentary\" | \"analysis\"))? (%l| \" json\")? ",
                     self->format->filler);
    } else if (field == 'd' || field == 'i') {
        tn__gbnf_put(out, field == 'd' ? "[0-9]{1,4} " : "[a-zA-Z0-9]{9} ");
    } else {
        put_members(self, out, resolve(self, tn__gbnf_root(self)), field, 0);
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
    return tn__gbnf_add_rule(self, &body);
}
