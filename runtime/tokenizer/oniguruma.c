/* Rewrites the constructs that Oniguruma and PCRE2 read differently, and refuses those that cannot be rewritten. */
#include "tokenizer/pattern.h"

/* PCRE2's \s also takes U+180E, and its \w leaves out marks. Outside a class Oniguruma's \w takes Latin-1's
 * superscripts and fractions as well. */
#define SPACE "\\t-\\r\\x{20}\\x{85}\\p{Z}"
#define WORD "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"
#define LONE_WORD WORD "\\x{b2}\\x{b3}\\x{b9}\\x{bc}-\\x{be}"
#define W "[" LONE_WORD "]"

static const struct {
    char letter;
    const char *alone;
    const char *in_class; /* NULL if it has no equivalent there */
} rewritten_escapes[] = {
    {'s', "[" SPACE "]", SPACE},
    {'S', "[^" SPACE "]", "\\P{White_Space}"},
    {'w', W, WORD},
    {'W', "[^" LONE_WORD "]", NULL},
    {'h', "[0-9A-Fa-f]", "0-9A-Fa-f"},
    {'H', "[^0-9A-Fa-f]", NULL},
    {'v', "\\x{b}", "\\x{b}"},
    {'b', "(?:(?<=" W ")(?!" W ")|(?<!" W ")(?=" W "))", "\\x{8}"},
    {'B', "(?:(?<=" W ")(?=" W ")|(?<!" W ")(?!" W "))", NULL},
};

static const char shared_escapes[] = "adDefnrtxAzZ";
static const char *const shared_groups[] = {"(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?i:", "(?-i:"};

typedef struct translation {
    tn__text rest;
    tn__buffer *out;
    uint32_t class_depth;
    tn_error *error;
} translation;

static bool looking_at(const translation *state, const char *prefix) {
    return tn__starts_with(state->rest, tn__text_of(prefix));
}

/* Consumes `count` bytes, and writes `replacement`, or with NULL the bytes themselves. */
static tn_status emit(translation *state, size_t count, const char *replacement) {
    tn__buffer_append_text(state->out, replacement ? tn__text_of(replacement) : tn__slice(state->rest, 0, count));
    state->rest = tn__slice(state->rest, count, state->rest.length);
    return TN_OK;
}

static tn_status refuse(const translation *state, size_t count) {
    tn__text construct = tn__slice(state->rest, 0, count < state->rest.length ? count : state->rest.length);
    return TN_FAIL(state->error, TN_ERROR_UNSUPPORTED, "%.*s is not supported%s", TN__SHOWN(construct),
                   state->class_depth ? " in a character class" : "");
}

/* The end of the run from `at` of bytes that are in `set`. */
static size_t span_of(const translation *state, size_t at, const char *set) {
    while (at < state->rest.length && state->rest.data[at] && strchr(set, state->rest.data[at]))
        at++;
    return at;
}

/* To PCRE2 a bare script name also means the characters that the script shares with others. */
static tn_status translate_property(translation *state) {
    const char *close = memchr(state->rest.data, '}', state->rest.length);
    if (!close || state->rest.data[2] != '{')
        return refuse(state, 3);
    size_t start = state->rest.data[3] == '^' ? 4 : 3, end = (size_t)(close - state->rest.data);
    bool is_script = tn__is_script_name(tn__slice(state->rest, start, end));
    emit(state, start, NULL);
    emit(state, 0, is_script ? "sc:" : "");
    return emit(state, end + 1 - start, NULL);
}

static tn_status translate_escape(translation *state) {
    if (state->rest.length < 2)
        return emit(state, 1, NULL);
    char letter = state->rest.data[1];
    for (size_t i = 0; i < TN__COUNT(rewritten_escapes); i++) {
        if (rewritten_escapes[i].letter == letter) {
            const char *same = state->class_depth ? rewritten_escapes[i].in_class : rewritten_escapes[i].alone;
            return same ? emit(state, 2, same) : refuse(state, 2);
        }
    }
    if (letter == 'p' || letter == 'P')
        return translate_property(state);
    if (letter == 'u' && span_of(state, 2, "0123456789abcdefABCDEF") >= 6) {
        emit(state, 2, "\\x{");
        emit(state, 4, NULL);
        return emit(state, 0, "}");
    }
    bool is_alphanumeric = (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
    return is_alphanumeric && !strchr(shared_escapes, letter) ? refuse(state, 2) : emit(state, 2, NULL);
}

/* PCRE2 has no nested classes, but a plain one is just more members. */
static tn_status translate_in_class(translation *state) {
    if (looking_at(state, "&&") || looking_at(state, "[^") || looking_at(state, "[:"))
        return refuse(state, 2);
    if (looking_at(state, "[")) {
        state->class_depth++;
        return emit(state, 1, "");
    }
    if (looking_at(state, "]"))
        return emit(state, 1, --state->class_depth ? "" : "]");
    return emit(state, 1, looking_at(state, "^") ? "\\^" : NULL);
}

/* PCRE2 has no && either. But [A&&[^B]], where neither has brackets of its own, is an A that is not a B. */
static bool translate_difference(translation *state, tn_status *status) {
    tn__text rest = state->rest;
    size_t inner = 1, end = 0;
    while (inner < rest.length && rest.data[inner] != '[' && rest.data[inner] != ']')
        inner += 1 + (rest.data[inner] == '\\');
    if (inner < 4 || inner >= rest.length || looking_at(state, "[^") ||
        !tn__starts_with(tn__slice(rest, inner - 2, rest.length), tn__text_of("&&[^")))
        return false;
    for (end = inner + 2; end < rest.length && rest.data[end] != '[' && rest.data[end] != ']';)
        end += 1 + (rest.data[end] == '\\');
    if (end >= rest.length || !tn__starts_with(tn__slice(rest, end, rest.length), tn__text_of("]]")))
        return false;
    tn__buffer same = {0};
    tn__buffer_append_string(&same, "(?:(?=");
    tn__buffer_append_text(&same, tn__slice(rest, inner, end + 1));
    tn__buffer_append_string(&same, ")");
    tn__buffer_append_text(&same, tn__slice(rest, 0, inner - 2));
    tn__buffer_append_string(&same, "])");
    *status = same.failed ? TN_FAIL_MEMORY(state->error)
                          : tn__translate_oniguruma(tn__buffer_text(&same), state->out, state->error);
    free(same.data);
    emit(state, end + 2, "");
    return true;
}

static tn_status open_class(translation *state) {
    tn_status status = TN_OK;
    if (translate_difference(state, &status))
        return status;
    state->class_depth = 1;
    emit(state, looking_at(state, "[^") ? 2 : 1, NULL);
    return looking_at(state, "]") ? emit(state, 1, "\\]") : TN_OK;
}

/* Oniguruma reads {,n} as {0,n}, and both {n,m}+ and {n}? as one repeat inside another. */
static tn_status translate_interval(translation *state) {
    size_t end = span_of(state, 1, "0123456789,");
    tn__text tail = tn__slice(state->rest, end, state->rest.length);
    if (end == 1 || looking_at(state, "{,}") || !tn__starts_with(tail, tn__text_of("}")))
        return emit(state, 1, NULL);
    bool is_exact = !memchr(state->rest.data, ',', end);
    if (tn__starts_with(tail, tn__text_of("}+")) || (is_exact && tn__starts_with(tail, tn__text_of("}?"))))
        return refuse(state, end + 2);
    return emit(state, 1, looking_at(state, "{,") ? "{0" : NULL);
}

static tn_status translate_group(translation *state) {
    for (size_t i = 0; i < TN__COUNT(shared_groups); i++)
        if (looking_at(state, shared_groups[i]))
            return emit(state, strlen(shared_groups[i]), NULL);
    /* Further in, (?i) takes the alternatives after it into a group of its own. */
    return !state->out->length && looking_at(state, "(?i)") ? emit(state, 4, NULL) : refuse(state, 3);
}

static tn_status translate_next(translation *state) {
    if (looking_at(state, "\\"))
        return translate_escape(state);
    if (state->class_depth)
        return translate_in_class(state);
    if (looking_at(state, "["))
        return open_class(state);
    if (looking_at(state, "{"))
        return translate_interval(state);
    if (looking_at(state, "(?") || looking_at(state, "(*"))
        return translate_group(state);
    return emit(state, 1, NULL);
}

tn_status tn__translate_oniguruma(tn__text source, tn__buffer *out, tn_error *error) {
    translation state = {source, out, 0, error};
    while (state.rest.length)
        TN_TRY(translate_next(&state));
    return out->failed ? TN_FAIL_MEMORY(error) : TN_OK;
}
