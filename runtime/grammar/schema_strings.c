/* Strings, and the white space between the tokens of JSON. */
#include "grammar/schema.h"

enum { MAX_INDENT = 40 };

#define DATE                                                                                                       \
    "([1-9]\\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|"            \
    "([1-9]\\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"
#define N "\\d{1,6}"
#define HOURS "T(" N "H(" N "M(" N "S)?)?|" N "M(" N "S)?|" N "S)"
#define DAYS "(" N "Y(" N "M(" N "D)?)?|" N "M(" N "D)?|" N "D)"
#define LABEL "[a-zA-Z0-9](-?[a-zA-Z0-9])"
#define EMAIL "[\\w%+-]+(\\.[\\w%+-]+)*@(" LABEL "*\\.)+[a-zA-Z]{2,}"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
#define GROUPS(most) "(" GROUP "(:" GROUP "){0," #most "})?"
#define SEGMENT "([\\w.~!$&'()*+,;=:@-]|%" HEX HEX ")"
#define QUERY "(\\?(" SEGMENT "|[/?])*)?(#(" SEGMENT "|[/?])*)?"
#define URL "://[\\w.~-]+(:\\d{1,4})?(/" SEGMENT "*)*" QUERY
#define URI "[a-zA-Z][a-zA-Z0-9+.-]{0,15}(" URL "|:(///)?" SEGMENT "+(/" SEGMENT "*)*" QUERY ")"
#define REFERENCE URI "|/?([\\w.~-]+(/" SEGMENT "*)*)?" QUERY
#define POINTER "(/([^/~]|~[01])*)*"
#define WHOLE(pattern) "^(" pattern ")$"

/* Without a pattern a format says nothing of a string. */
static const struct {
    const char *name, *pattern;
} formats[] = {
    {"date", WHOLE(DATE)},
    {"time", WHOLE(TIME)},
    {"date-time", WHOLE(DATE "T" TIME)},
    {"duration", WHOLE("P(" N "W|" DAYS "(" HOURS ")?|" HOURS ")")},
    {"email", WHOLE(EMAIL)},
    {"idn-email", WHOLE(EMAIL)},
    {"hostname", WHOLE(LABEL "{0,20}(\\." LABEL "{0,20}){0,5}")},
    {"ipv4", WHOLE(OCTET "(\\." OCTET "){3}")},
    {"ipv6", WHOLE(GROUP "(:" GROUP "){7}|" GROUPS(1) "::" GROUPS(4) "|" GROUPS(3) "::" GROUPS(2) "|" GROUPS(
                 5) "::" GROUPS(0))},
    {"uri", WHOLE(URI)},
    {"iri", WHOLE(URI)},
    {"url", WHOLE("https?" URL)},
    {"uri-reference", WHOLE(REFERENCE)},
    {"iri-reference", WHOLE(REFERENCE)},
    {"uuid", WHOLE(HEX "{8}(-" HEX "{4}){3}-" HEX "{12}")},
    {"uuid4", WHOLE(HEX "{8}-" HEX "{4}-4" HEX "{3}-[89abAB]" HEX "{3}-" HEX "{12}")},
    {"json-pointer", WHOLE(POINTER)},
    {"relative-json-pointer", WHOLE("(0|[1-9]\\d{0,5})(#|" POINTER ")")},
    {"byte", WHOLE("([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?")},
    {"binary", NULL},
    {"password", NULL},
    {"path", NULL},
    {"int32", NULL},
    {"int64", NULL},
    {"float", NULL},
    {"double", NULL},
};

static size_t find_format(const char *name) {
    size_t i = 0;
    while (i < TN__COUNT(formats) && (!name || strcmp(name, formats[i].name) != 0))
        i++;
    return i;
}

bool tn__is_known_format(const char *name) {
    return find_format(name) < TN__COUNT(formats);
}

/* The one way in which each of these characters is written inside a string. */
static uint32_t spell(tn__rules *rules, uint32_t first, uint32_t last) {
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    uint32_t node = TN__NEVER, plain_from = first;
    for (uint32_t code = first; code <= last && code <= '\\'; code++) {
        if (code >= ' ' && code != '"' && code != '\\')
            continue;
        const char *known = code ? strchr(escaped, (int)code) : NULL;
        char escape[8];
        if (known)
            snprintf(escape, sizeof escape, "\\%c", letters[known - escaped]);
        else
            snprintf(escape, sizeof escape, "\\u%04x", code);
        if (code > plain_from)
            node = tn__either(rules, node, tn__characters(rules, plain_from, code - 1, TN__OF_TEXT));
        node = tn__either(rules, node, tn__literal(rules, tn__text_of(escape), TN__OF_TEXT));
        plain_from = code + 1;
    }
    return tn__either(rules, node, tn__characters(rules, plain_from, last, TN__OF_TEXT));
}

/* `pairs` holds the first and last byte of each range. */
static uint32_t one_of(tn__rules *rules, const char *pairs) {
    uint32_t node = TN__NEVER;
    for (; *pairs; pairs += 2)
        node = tn__either(rules, node, tn__bytes(rules, (uint8_t)pairs[0], (uint8_t)pairs[1], TN__OF_TEXT));
    return node;
}

void tn__make_text_nodes(tn__schema *self) {
    tn__rules *rules = self->rules;
    uint32_t indent =
        tn__pair(rules, tn__mark(self, "\n"), tn__repeat(rules, one_of(rules, "  \t\t"), 0, MAX_INDENT));
    self->space = tn__repeat(rules, tn__either(rules, tn__mark(self, " "), indent), 0, 1);

    /* Surrogates come only in pairs. */
    uint32_t hex = one_of(rules, "09afAF"), d = one_of(rules, "ddDD"), u = tn__mark(self, "\\u"),
             two = tn__pair(rules, hex, hex);
    uint32_t start = tn__either(rules, tn__pair(rules, one_of(rules, "09acefACEF"), hex),
                                tn__pair(rules, d, one_of(rules, "07")));
    uint32_t pair = TN__SEQUENCE(rules, d, one_of(rules, "89abAB"), two, u, d, one_of(rules, "cfCF"));
    uint32_t escape =
        tn__either(rules, TN__SEQUENCE(rules, u, tn__either(rules, start, pair), two), tn__mark(self, "\\/"));
    self->character = tn__either(rules, spell(rules, 0, TN__LAST_CHARACTER), escape);
}

uint32_t tn__quoted(tn__schema *self, tn__text text) {
    uint32_t quote = tn__mark(self, "\""), node = quote;
    for (size_t i = text.length; i-- && node != TN__NEVER;) {
        uint8_t byte = (uint8_t)text.data[i];
        node = tn__pair(
            self->rules,
            byte < 0x80 ? spell(self->rules, byte, byte) : tn__bytes(self->rules, byte, byte, TN__OF_TEXT), node);
    }
    return tn__pair(self->rules, quote, node);
}

/* False, with `dfa` as it was, if the keyword had to be reported. */
static bool narrow(tn__schema *self, tn__dfa *dfa, const json_t *schema, const char *keyword, tn__text pattern,
                   bool unless) {
    tn__dfa narrowed = {0};
    tn__buffer_append_text(&narrowed.edges, tn__buffer_text(&dfa->edges));
    if (!narrowed.edges.failed)
        tn__buffer_append_text(&narrowed.states, tn__buffer_text(&dfa->states));
    tn__dfa_narrow(self->rules, &narrowed, tn__dfa_of_pattern(self->rules, pattern, unless), unless);
    if (narrowed.problem) {
        tn__report(self, TN_ERROR_UNSUPPORTED, schema, keyword, narrowed.problem);
        return false;
    }
    tn__dfa_free(self->rules, dfa);
    *dfa = narrowed;
    return true;
}

/* A format counts as one more pattern. Gives whether there was any. */
static bool narrow_by_patterns(tn__schema *self, tn__dfa *dfa, const json_t *schema) {
    const json_t *pattern = json_object_get(schema, "pattern"), *others = json_object_get(schema, TN__NOT_PATTERNS);
    bool narrows = pattern && narrow(self, dfa, schema, "pattern", tn__string_of(pattern), false);
    for (size_t i = 0; i < json_array_size(others); i++)
        narrows |= narrow(self, dfa, schema, "pattern", tn__string_of(json_array_get(others, i)), true);
    size_t format = find_format(json_string_value(json_object_get(schema, "format")));
    if (format < TN__COUNT(formats) && formats[format].pattern)
        narrows |= narrow(self, dfa, schema, "format", tn__text_of(formats[format].pattern), false);
    return narrows;
}

tn__dfa tn__string_patterns(tn__schema *self, tn__plain plain) {
    tn__dfa dfa = tn__dfa_any(self->rules);
    for (uint32_t i = 0; i < plain.count; i++)
        narrow_by_patterns(self, &dfa, plain.schemas[i]);
    return dfa;
}

static bool narrow_by_values(tn__schema *self, tn__dfa *dfa, const json_t *schema) {
    const json_t *values = json_object_get(schema, TN__NOT_VALUES);
    tn__buffer pattern = {0};
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (json_is_string(json_array_get(values, i))) {
            tn__buffer_append_string(&pattern, pattern.length ? "|" : "^(");
            tn__quote_pattern(&pattern, tn__string_of(json_array_get(values, i)));
        }
    }
    tn__buffer_append_string(&pattern, pattern.length ? ")$" : "");
    bool narrows = pattern.length && narrow(self, dfa, schema, "enum", tn__buffer_text(&pattern), true);
    tn__rules_release(self->rules, &pattern);
    return narrows;
}

uint32_t tn__string_node(tn__schema *self, tn__plain plain) {
    uint32_t least = 0, most = 0, quote = tn__mark(self, "\"");
    tn__count_bounds(plain, "minLength", "maxLength", &least, &most);
    tn__dfa dfa = tn__dfa_any(self->rules);
    const json_t *narrowing = NULL;
    for (uint32_t i = 0; i < plain.count; i++) {
        const json_t *schema = plain.schemas[i];
        bool narrows = narrow_by_patterns(self, &dfa, schema);
        narrows |= narrow_by_values(self, &dfa, schema);
        narrowing = narrows ? schema : narrowing;
    }
    uint32_t inner = narrowing ? tn__dfa_node(self->rules, &dfa, spell, least, most)
                               : tn__repeat(self->rules, self->character, least, most);
    if (inner == TN__NONE) {
        tn__report(self, TN_ERROR_UNSUPPORTED, narrowing, "minLength",
                   "with a pattern or a format so many characters cannot be counted");
        inner = tn__dfa_node(self->rules, &dfa, spell, 0, TN__UNBOUNDED);
    }
    tn__dfa_free(self->rules, &dfa);
    return TN__SEQUENCE(self->rules, quote, inner, quote);
}
