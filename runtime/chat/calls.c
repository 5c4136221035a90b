/* Reads a tool call by its format's patterns. */
#include "chat/reader.h"
#include "chat/schema.h"

enum { LONGEST_NAME = 256 };

typedef struct matching {
    tn__reader *in;
    const tn__call_format *format;
    const json_t *tools;
    tn__call *call;
    tn__text key;          /* of the parameter that is being read */
    unsigned stated_types; /* by its %s, or 0 */
} matching;

static bool match(matching *self, const char *pattern);

tn__text tn__field_end(const char *rest) {
    rest += *rest == '\n';
    size_t length = strcspn(rest, "% \n>]");
    return (tn__text){rest, length + tn__is_one_of(rest[length], ">]")};
}

/* A name or an id. It stops before `end` too, unless that is empty. */
static bool read_word(tn__reader *in, tn__text end, tn__text *word) {
    size_t start = in->at;
    while (in->at - start < LONGEST_NAME && tn__peek(in, 0) > ' ' &&
           !tn__is_one_of(tn__peek(in, 0), TN__NOT_IN_NAMES) && !(end.length && tn__sees(in, end)))
        in->at++;
    *word = tn__slice(in->text, start, in->at);
    return word->length && word->length < LONGEST_NAME;
}

/* The same for text on one line, which may be empty. */
static bool read_short_text(tn__reader *in, tn__text end, tn__text *text) {
    size_t start = in->at;
    for (; !tn__sees(in, end); in->at++)
        if (in->at - start == LONGEST_NAME || tn__peek(in, 0) < ' ')
            return false;
    *text = tn__slice(in->text, start, in->at);
    return true;
}

static bool is_whole_literal(tn__text text, tn__buffer *out) {
    tn__reader in = {.text = text};
    bool read = tn__read_literal(&in, out);
    tn__skip_blanks(&in);
    return read && in.at == text.length && !out->failed;
}

/* Decodes a JSON string in place. */
static bool unquote(tn__buffer *text) {
    if (text->failed || !text->length || *text->data != '"')
        return false;
    json_t *string = json_loadb(text->data, text->length, JSON_DECODE_ANY, NULL);
    text->length = 0;
    tn__buffer_append_text(text, tn__string_text(string));
    json_decref(string);
    return string;
}

/* Some models write the object inside a string. */
static bool read_arguments(tn__reader *in, tn__buffer *out) {
    out->length = 0;
    tn__skip_blanks(in);
    if (tn__peek(in, 0) != '"')
        return tn__peek(in, 0) == '{' && tn__read_literal(in, out);
    tn__buffer inner = {0};
    bool read = tn__read_literal(in, &inner) && unquote(&inner) && is_whole_literal(tn__buffer_text(&inner), out) &&
                *out->data == '{';
    out->failed |= inner.failed;
    free(inner.data);
    return read;
}

static bool read_member(matching *self, tn__buffer *key) {
    tn__reader *in = self->in;
    tn__call *call = self->call;
    key->length = 0;
    tn__skip_blanks(in);
    if (!tn__is_one_of(tn__peek(in, 0), "\"'") || !tn__read_key(in, key))
        return false;
    tn__skip_blanks(in);
    tn__text quoted = tn__buffer_text(key);
    if (!tn__take(in, ":"))
        return false;
    if (tn__text_is(quoted, "\"arguments\"") || tn__text_is(quoted, "\"parameters\""))
        return read_arguments(in, &call->arguments);
    if (!tn__text_is(quoted, "\"name\""))
        return (self->format->opener || tn__text_is(quoted, "\"type\"") || tn__text_is(quoted, "\"id\"")) &&
               tn__read_literal(in, key);
    call->name.length = 0;
    return tn__read_literal(in, &call->name) && unquote(&call->name) &&
           (self->format->opener || tn__find_tool(self->tools, tn__buffer_text(&call->name)));
}

/* With no opener to say that it is a call, it must name a tool and have nothing that a call has not. */
static bool read_call_object(matching *self) {
    tn__buffer key = {0};
    bool read = tn__take(self->in, "{");
    for (bool more = read; more; more = read && tn__take(self->in, ",")) {
        read = read_member(self, &key);
        if (read)
            tn__skip_blanks(self->in);
    }
    self->call->name.failed |= key.failed;
    free(key.data);
    if (!self->call->arguments.length)
        tn__buffer_append_string(&self->call->arguments, "{}");
    return read && self->call->name.length && tn__take(self->in, "}");
}

static bool read_keywords(tn__reader *in, tn__buffer *out) {
    tn__buffer_append_string(out, "{");
    for (const char *comma = ""; tn__peek(in, 0) != ')'; comma = ", ") {
        tn__buffer_append_string(out, comma);
        if (!tn__read_key(in, out) || !tn__take(in, "="))
            return false;
        tn__buffer_append_string(out, ": ");
        if (!tn__read_literal(in, out))
            return false;
        tn__skip_blanks(in);
        if (!tn__take(in, ","))
            break;
        tn__skip_blanks(in);
    }
    tn__buffer_append_string(out, "}");
    return true;
}

static unsigned type_of_json(const char *json) {
    switch (*json) {
    case '{':
        return 1 << JSON_OBJECT;
    case '[':
        return 1 << JSON_ARRAY;
    case '"':
        return TN__STRING_TYPE;
    case 'n':
        return 1 << JSON_NULL;
    default:
        return *json == 't' || *json == 'f' ? TN__BOOLEAN_TYPE : 1 << JSON_INTEGER | 1 << JSON_REAL;
    }
}

/* Bare text is a string, unless it reads as something else that the schema allows or the schema allows no string.
 */
static void add_parameter(matching *self, tn__text value) {
    tn__buffer *out = &self->call->arguments;
    const json_t *root =
        json_object_get(tn__find_tool(self->tools, tn__buffer_text(&self->call->name)), "parameters");
    unsigned types =
        self->stated_types
            ? self->stated_types
            : tn__schema_types(root, tn__member_schema(tn__resolve_schema(root, root), self->key), NULL);
    tn__buffer_append_string(out, out->length > 1 ? ", " : "");
    tn__append_json_string(out, self->key);
    tn__buffer_append_string(out, ": ");
    size_t start = out->length;
    if (is_whole_literal(value, out) &&
        (!(types & TN__STRING_TYPE) || (type_of_json(out->data + start) & types & ~(unsigned)TN__STRING_TYPE)))
        return;
    out->length = start;
    tn__append_json_string(out, value);
}

static bool read_bare_value(matching *self, const char *rest) {
    tn__text value;
    if (!tn__read_until(self->in, tn__field_end(rest), &value))
        return false;
    value.length -= *rest == '\n' && value.length && value.data[value.length - 1] == '\n';
    add_parameter(self, value);
    return true;
}

static bool read_parameters(matching *self) {
    tn__buffer_append_string(&self->call->arguments, "{");
    for (; tn__sees(self->in, tn__field_end(self->format->parameter)); tn__skip_blanks(self->in))
        if (!match(self, self->format->parameter))
            return false;
    tn__buffer_append_string(&self->call->arguments, "}");
    return true;
}

static bool read_field(matching *self, char field, const char *rest) {
    tn__reader *in = self->in;
    tn__text word;
    if (field == 'v')
        return read_bare_value(self, rest);
    tn__skip_blanks(in);
    switch (field) {
    case 'o':
        return read_call_object(self);
    case 'j':
    case 'g':
        return read_arguments(in, &self->call->arguments);
    case 'y':
        return read_keywords(in, &self->call->arguments);
    case 'p':
        return read_parameters(self);
    case 'k':
        return read_short_text(in, tn__field_end(rest), &self->key);
    case 'x':
        return read_short_text(in, tn__field_end(rest), &word);
    case 's':
        self->stated_types = tn__take(in, "true") ? TN__STRING_TYPE : TN__ANY_TYPE & ~TN__STRING_TYPE;
        return self->stated_types == TN__STRING_TYPE || tn__take(in, "false");
    default:
        if (!read_word(in, tn__field_end(rest), &word))
            return false;
        if (field == 'n')
            tn__buffer_append_text(&self->call->name, word);
        return true;
    }
}

/* White space may also come before a bracket or a comma. Around a bare value, only one line end is not its own. */
static bool match(matching *self, const char *pattern) {
    for (const char *next = pattern; *next; next++) {
        if (*next == '%') {
            next++;
            if (!read_field(self, *next, next + 1))
                return false;
        } else if (strncmp(next, "\n%v", 3) == 0) {
            tn__take(self->in, "\n");
        } else if (tn__is_blank(*next)) {
            tn__skip_blanks(self->in);
        } else {
            if (next > pattern && tn__is_one_of(*next, "<[],"))
                tn__skip_blanks(self->in);
            if (tn__peek(self->in, 0) != (unsigned char)*next)
                return false;
            self->in->at++;
        }
    }
    return true;
}

bool tn__read_pattern(tn__reader *in, const char *pattern, const tn__call_format *format, const json_t *tools,
                      tn__call *call) {
    matching self = {.in = in, .format = format, .tools = tools, .call = call};
    call->name.length = call->arguments.length = 0;
    return !pattern || match(&self, pattern);
}
