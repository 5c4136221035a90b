#include "field.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "buffer.h"

enum { MOST_DEPTH = 128, MOST_JSON_VALUES = 4 << 20 };

/* Jansson recurses, and takes up to a hundred times a value's text, so both are bounded before it starts. */
static bool is_within_limits(const char *text, size_t length, problem *found) {
    size_t depth = 0, values = 0;
    bool quoted = false;
    for (size_t i = 0; i < length; i++) {
        char next = text[i];
        quoted ^= next == '"';
        if (quoted) {
            i += next == '\\';
            continue;
        }
        depth += (next == '[' || next == '{') - (depth && (next == ']' || next == '}'));
        values += next == ',' || next == '[' || next == '{';
        if (depth > MOST_DEPTH)
            return refuse(found, 400, NULL, "the body is nested deeper than the limit of %d", MOST_DEPTH);
        if (values > MOST_JSON_VALUES)
            return refuse(found, 413, NULL, "the body has more values than the limit of %d", MOST_JSON_VALUES);
    }
    return true;
}

/* `word` is a run of the characters that numbers have. */
static bool is_huge_integer(const char *word, size_t length) {
    static const char *const limits[] = {"9223372036854775807", "-9223372036854775808"};
    bool negative = *word == '-';
    for (size_t i = negative; i < length; i++)
        if (!isdigit((unsigned char)word[i]))
            return false;
    size_t most = strlen(limits[negative]);
    return length > most || (length == most && memcmp(word, limits[negative], most) > 0);
}

static void widen_integers(const char *text, size_t length, buffer *out) {
    bool quoted = false;
    for (size_t at = 0, end; at < length; at = end) {
        quoted ^= text[at] == '"';
        for (end = at; !quoted && end < length && text[end] && strchr("0123456789+-.eE", text[end]);)
            end++;
        bool huge = is_huge_integer(text + at, end - at);
        if (end == at)
            end += quoted && text[at] == '\\' && at + 1 < length ? 2 : 1;
        add_bytes(out, text + at, end - at);
        add_bytes(out, ".0", huge ? 2 : 0);
    }
}

json_t *parse_json(const char *text, size_t length, json_error_t *error) {
    enum { FLAGS = JSON_ALLOW_NUL | JSON_DECODE_ANY };
    json_error_t unwanted;
    error = error ? error : &unwanted;
    json_t *json = json_loadb(text, length, FLAGS, error);
    if (json || json_error_code(error) != json_error_numeric_overflow)
        return json;
    buffer wide = {0};
    widen_integers(text, length, &wide);
    json = wide.failed ? NULL : json_loadb(wide.data, wide.length, FLAGS, error);
    free(wide.data);
    return json;
}

field parse_body(const char *text, size_t length, problem *found) {
    field body = {.problem = found};
    json_error_t error;
    if (length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3, length -= 3;
    if (!is_within_limits(text, length, found))
        return body;
    body.json = parse_json(length ? text : "{}", length ? length : 2, &error);
    if (!body.json)
        refuse(found, 400, NULL, "the body is not valid JSON: line %d, column %d: %s", error.line, error.column,
               error.text);
    else if (!json_is_object(body.json))
        refuse(found, 400, NULL, "the body must be a JSON object");
    return body;
}

static const char *name_type(json_type type) {
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "a boolean",
        [JSON_FALSE] = "a boolean",  [JSON_NULL] = "null"};
    return names[type];
}

/* Whether it is there, and `right`. */
static bool is_usable(field self, bool right, json_type wanted) {
    return self.json && (right || REFUSE_FIELD(self, "it must be %s, but is %s", name_type(wanted),
                                               name_type(json_typeof(self.json))));
}

json_t *as_json(field self, json_type type) {
    return is_usable(self, self.json && json_typeof(self.json) == type, type) ? self.json : NULL;
}

TN_PRINTF(3) static field inside(field outer, json_t *json, const char *format, ...) {
    size_t length = strlen(outer.path);
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(outer.path + length, sizeof outer.path - length, format, arguments);
    va_end(arguments);
    outer.json = json_is_null(json) ? NULL : json;
    return outer;
}

field member_of(field object, const char *name) {
    return inside(object, json_object_get(as_json(object, JSON_OBJECT), name), "%s%s", *object.path ? "." : "",
                  name);
}

field either_of(field object, const char *name, const char *other_name) {
    field first = member_of(object, name), second = member_of(object, other_name);
    return first.json || !second.json ? first : second;
}

field item_of(field list, size_t index) {
    return required(inside(list, json_array_get(list.json, index), "[%zu]", index));
}

size_t length_of(field list) {
    return list.problem->status ? 0 : json_array_size(as_json(list, JSON_ARRAY));
}

field required(field self) {
    if (!self.json)
        REFUSE_FIELD(self, "it is required");
    return self;
}

bool as_bool(field self, bool fallback) {
    return is_usable(self, json_is_boolean(self.json), JSON_TRUE) ? json_is_true(self.json) : fallback;
}

int64_t as_integer(field self, int64_t fallback, int64_t least, int64_t most) {
    if (!is_usable(self, json_is_number(self.json), JSON_INTEGER))
        return fallback;
    double real = json_real_value(self.json);
    bool whole = real == floor(real) && fabs(real) < 0x1p63;
    int64_t value = json_is_real(self.json) && whole ? (int64_t)real : json_integer_value(self.json);
    if (whole && value >= least && value <= most)
        return value;
    REFUSE_FIELD(self, "it must be a whole number from %" PRId64 " to %" PRId64 ", but is %.15g", least, most,
                 json_number_value(self.json));
    return fallback;
}

double as_real(field self, double fallback, double least, double most) {
    if (!is_usable(self, json_is_number(self.json), JSON_REAL))
        return fallback;
    double value = json_number_value(self.json);
    if (value >= least && value <= most)
        return value;
    REFUSE_FIELD(self, "it must be from %g to %g, but is %g", least, most, value);
    return fallback;
}

const char *as_text(field self, const char *fallback) {
    const char *text = json_string_value(as_json(self, JSON_STRING));
    bool usable = text && (strlen(text) == json_string_length(self.json) || REFUSE_FIELD(self, "it holds a NUL"));
    return usable ? text : fallback;
}

int as_choice(field self, int fallback, const char *const *names) {
    const char *text = as_text(self, NULL);
    if (!text)
        return fallback;
    for (int i = 0; names[i]; i++)
        if (strcmp(text, names[i]) == 0)
            return i;
    tn_error known = {""};
    for (int i = 0; names[i]; i++)
        tn_error_append(&known, ", ", names[i]);
    REFUSE_FIELD(self, "\"%.64s\" is not supported; use one of: %s", text, known.message);
    return fallback;
}

static bool is_harmless(const json_t *value, const char *harmless) {
    if (!value || (json_is_array(value) && !json_array_size(value)) ||
        (json_is_string(value) && !json_string_length(value)))
        return true;
    json_t *expected = harmless ? json_loads(harmless, JSON_DECODE_ANY, NULL) : NULL;
    bool same = json_is_number(value) && json_is_number(expected)
                    ? json_number_value(value) == json_number_value(expected)
                    : json_equal(value, expected);
    json_decref(expected);
    return same;
}

void refuse_unsupported(field object, const unsupported *list) {
    for (; list->name; list++) {
        field option = member_of(object, list->name);
        if (!is_harmless(option.json, list->harmless))
            REFUSE_FIELD(option, "it is not supported; leave it out%s%s", list->harmless ? ", or send " : "",
                         list->harmless ? list->harmless : "");
    }
}
