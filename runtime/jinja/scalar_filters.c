/* The filters of strings and numbers, and those that take anything. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "jinja/call.h"

static j_value with_default(j_run *run, const j_call *call) {
    (void)run;
    bool lacking = call->self.kind == J_UNDEFINED || (tn__j_truth(call->at[1]) && !tn__j_truth(call->self));
    return lacking ? j_or(call->at[0], j_text(j_literal(""))) : call->self;
}

static j_value get_attribute(j_run *run, const j_call *call) {
    j_string name = tn__j_need_string(run, call->at[0]);
    return j_or(tn__j_own_attribute(run, call->self, name, false), j_undefined(name));
}

enum { PLAIN, SAFE, ESCAPED, ESCAPED_AGAIN };

static j_value to_string(j_run *run, const j_call *call) {
    j_value text = j_text_like(call->self, tn__j_str(run, call->self));
    if (call->variant == ESCAPED_AGAIN || (call->variant == ESCAPED && !text.safe))
        text.string = tn__j_escape_html(run, text.string);
    text.safe |= call->variant != PLAIN;
    return text;
}

static j_value change_case(j_run *run, const j_call *call) {
    return j_text_like(call->self, tn__j_change_case(run, tn__j_str(run, call->self), (j_case)call->variant));
}

static j_value trim(j_run *run, const j_call *call) {
    const j_function *strip = tn__j_find_function(tn__j_string_methods, j_literal("strip"));
    return tn__j_invoke(run, strip, j_text_like(call->self, tn__j_str(run, call->self)), call->given);
}

static j_value center(j_run *run, const j_call *call) {
    int64_t width = tn__j_need_integer(run, j_or(call->at[0], j_integer(80)));
    return j_text(tn__j_pad(run, tn__j_str(run, call->self), width, j_literal(" "), J_BOTH));
}

static j_value replace(j_run *run, const j_call *call) {
    int64_t count = j_is_given(call->at[2]) ? tn__j_need_integer(run, call->at[2]) : -1;
    return j_text(tn__j_replace(run, tn__j_str(run, call->self), tn__j_str(run, call->at[0]),
                                tn__j_str(run, call->at[1]), count));
}

static j_value format(j_run *run, const j_call *call) {
    j_dict named = call->given->named;
    j_value values = named.count ? (j_value){.kind = J_DICT, .dict = &named}
                                 : tn__j_copy_list(run, J_TUPLE, &call->given->positional);
    return j_text(tn__j_percent(run, tn__j_str(run, call->self), values));
}

/* A string itself, or so many spaces. */
static j_string indentation(j_run *run, j_value width) {
    if (width.kind == J_STRING)
        return width.string;
    return tn__j_pad(run, j_literal(""), tn__j_need_integer(run, width), j_literal(" "), J_LEFT);
}

static j_value indent(j_run *run, const j_call *call) {
    j_string margin = indentation(run, j_or(call->at[0], j_integer(4)));
    j_string text = tn__j_concatenate(run, tn__j_need_string(run, call->self), j_literal("\n"));
    const j_list *lines = tn__j_split_lines(run, text, false).list;
    j_writer out = {0};
    for (size_t i = 0; i < lines->count; i++) {
        j_put(run, &out, i ? "\n" : "");
        if (i ? lines->items[i].string.length || tn__j_truth(call->at[2]) : tn__j_truth(call->at[1]))
            tn__j_write(run, &out, margin);
        tn__j_write(run, &out, lines->items[i].string);
    }
    return j_text_like(call->self, j_written(&out));
}

static j_value truncate_text(j_run *run, const j_call *call) {
    j_value length = j_or(call->at[0], j_integer(255)), ending = j_or(call->at[2], j_text(j_literal("...")));
    j_value leeway = j_is_given(call->at[3]) ? call->at[3] : j_integer(5);
    int64_t ending_length = (int64_t)tn__j_count_characters(run, tn__j_need_string(run, ending));
    if (tn__j_need_integer(run, length) < ending_length)
        tn__j_fail(run, "truncate is given a length that is less than that of its ending");
    if ((int64_t)tn__j_length(run, call->self) <=
        tn__j_need_integer(run, tn__j_operate(run, J_ADD, length, leeway)))
        return call->self;
    j_string text = tn__j_need_string(run, call->self);
    size_t end = tn__j_offset(run, text, (size_t)(length.integer - ending_length));
    size_t space = tn__j_truth(call->at[1]) ? J_NOWHERE : tn__j_find_last(run, text, end, j_literal(" "));
    return j_text(tn__j_concatenate(run, j_part(text, 0, space == J_NOWHERE ? end : space), ending.string));
}

static j_value count_words(j_run *run, const j_call *call) {
    j_string text = tn__j_str(run, call->self);
    int64_t count = 0;
    bool in_word = false;
    j_spend(run, text.length);
    for (size_t at = 0; at < text.length;) {
        int32_t code = tn__j_next(text, &at);
        bool of_word = code == '_' || tn__j_is_letter(code) || tn__j_is_number(code);
        count += of_word && !in_word;
        in_word = of_word;
    }
    return j_integer(count);
}

static void write_for_url(j_run *run, j_writer *out, j_value value, bool in_query) {
    j_string text = tn__j_str(run, value);
    j_spend(run, 4 * text.length);
    for (size_t at = 0; at < text.length; at++) {
        unsigned char byte = (unsigned char)text.data[at];
        bool plain = isalnum(byte) || (byte && strchr(in_query ? "_.-~" : "_.-~/", byte));
        char escape[4] = "+";
        if (byte != ' ' || !in_query)
            snprintf(escape, sizeof escape, plain ? "%c" : "%%%02X", byte);
        tn__j_write_marked(run, out, escape, strlen(escape), j_is_foreign(text, at));
    }
}

static j_value encode_url(j_run *run, const j_call *call) {
    j_writer out = {0};
    j_dict query = {0};
    if (call->self.kind == J_DICT || j_has_list(call->self))
        tn__j_store_all(run, &query, call->self);
    else
        write_for_url(run, &out, call->self, false);
    for (size_t i = 0; i < query.count; i++) {
        j_put(run, &out, i ? "&" : "");
        write_for_url(run, &out, query.pairs[i].key, true);
        j_put(run, &out, "=");
        write_for_url(run, &out, query.pairs[i].value, true);
    }
    return j_text(j_written(&out));
}

static j_value to_json(j_run *run, const j_call *call) {
    bool indented = j_is_given(call->at[1]);
    j_json_style style = {.ascii = tn__j_truth(call->at[0]),
                          .sorted = tn__j_truth(call->at[3]),
                          .indented = indented,
                          .indent = indented ? indentation(run, call->at[1]) : j_literal(""),
                          .comma = j_literal(indented ? "," : ", "),
                          .colon = j_literal(": ")};
    if (j_is_given(call->at[2])) {
        const j_list *separators = tn__j_items(run, call->at[2]);
        if (separators->count != 2)
            tn__j_fail(run, "tojson takes two separators, not %zu", separators->count);
        style.comma = tn__j_need_string(run, separators->items[0]);
        style.colon = tn__j_need_string(run, separators->items[1]);
    }
    return j_text(tn__j_json(run, call->self, &style));
}

/* A copy for the C library to read, without the space around a number and the underscores between its digits. */
static const char *numeral(j_run *run, j_string text) {
    text = tn__j_strip(run, text, NULL, J_BOTH);
    char *copy = tn__j_allocate(run, text.length + 1, 1);
    for (size_t at = 0, length = 0; at < text.length; at++) {
        bool between = at && at + 1 < text.length && isxdigit((unsigned char)text.data[at - 1]) &&
                       isxdigit((unsigned char)text.data[at + 1]);
        if (text.data[at] != '_' || !between)
            copy[length++] = (char)(text.data[at] ? text.data[at] : '?');
    }
    return copy;
}

static bool read_real(j_run *run, j_value value, double *real) {
    if (value.kind == J_UNDEFINED)
        tn__j_refuse(run, "", value);
    if (value.kind != J_STRING) {
        *real = j_is_number(value) ? j_as_real(value) : 0;
        return j_is_number(value);
    }
    const char *text = numeral(run, value.string);
    char *end;
    *real = strtod(text, &end);
    return end != text && !*end && !strpbrk(text, "xX(");
}

static j_value to_real(j_run *run, const j_call *call) {
    double real;
    return read_real(run, call->self, &real) ? j_real(real) : j_or(call->at[0], j_real(0));
}

static j_value to_integer(j_run *run, const j_call *call) {
    if (j_is_whole(call->self))
        return j_integer(call->self.integer);
    int64_t base = tn__j_need_integer(run, j_or(call->at[1], j_integer(10)));
    if (call->self.kind == J_STRING && base >= 2 && base <= 36) {
        const char *text = numeral(run, call->self.string);
        char *end;
        if (*text == '0' && (text[1] | 0x20) == (base == 2 ? 'b' : base == 8 ? 'o' : 0))
            text += 2;
        errno = 0;
        long long whole = strtoll(text, &end, (int)base);
        if (end != text && !*end && !errno)
            return j_integer(whole);
    }
    double real;
    if (!read_real(run, call->self, &real) || !isfinite(real))
        return j_or(call->at[0], j_integer(0));
    if (fabs(real) >= 0x1p63)
        tn__j_fail(run, "an integer is past the limit of 64 bits");
    return j_integer((int64_t)real);
}

static j_value need_number(j_run *run, j_value value) {
    if (!j_is_number(value))
        tn__j_refuse(run, "a number is needed", value);
    return value;
}

static j_value absolute(j_run *run, const j_call *call) {
    j_value number = need_number(run, call->self);
    return tn__j_operate(run, J_MULTIPLY, number, j_integer(signbit(j_as_real(number)) ? -1 : 1));
}

static j_value round_number(j_run *run, const j_call *call) {
    j_value number = need_number(run, call->self);
    int64_t digits = tn__j_need_integer(run, j_or(call->at[0], j_integer(0)));
    j_string method = tn__j_need_string(run, j_or(call->at[1], j_text(j_literal("common"))));
    double real = j_as_real(number), scale = pow(10, fabs((double)digits));
    if (j_is(method, "ceil") || j_is(method, "floor")) {
        scale = pow(10, (double)digits);
        return j_real(((j_is(method, "ceil") ? ceil(real * scale) : floor(real * scale)) + 0.0) / scale);
    }
    if (!j_is(method, "common"))
        tn__j_fail(run, "round's method is common, ceil or floor, not '%.*s'", J_SHOWN(method));
    if (digits < 0) {
        j_call rounded = {.self = j_real(isfinite(scale) ? nearbyint(real / scale) * scale : 0)};
        return j_is_whole(number) ? to_integer(run, &rounded) : rounded.self;
    }
    if (j_is_whole(number))
        return j_integer(number.integer);
    /* Printing rounds the exact value, which scaling would not. */
    char text[700];
    j_spend(run, 32);
    snprintf(text, sizeof text, "%.*f", (int)(digits < 340 ? digits : 340), real);
    return j_real(strtod(text, NULL));
}

const j_function tn__j_scalar_filters[] = {
    {"abs", "", absolute, 0},
    {"attr", "name", get_attribute, 0},
    {"capitalize", "", change_case, J_CAPITAL},
    {"center", "width?", center, 0},
    {"d", "default_value? boolean?", with_default, 0},
    {"default", "default_value? boolean?", with_default, 0},
    {"e", "", to_string, ESCAPED},
    {"escape", "", to_string, ESCAPED},
    {"float", "default?", to_real, 0},
    {"forceescape", "", to_string, ESCAPED_AGAIN},
    {"format", NULL, format, 0},
    {"indent", "width? first? blank?", indent, 0},
    {"int", "default? base?", to_integer, 0},
    {"lower", "", change_case, J_LOWER},
    {"replace", "old new count?", replace, 0},
    {"round", "precision? method?", round_number, 0},
    {"safe", "", to_string, SAFE},
    {"string", "", to_string, PLAIN},
    {"title", "", change_case, J_HEADING},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", to_json, 0},
    {"trim", "chars?", trim, 0},
    {"truncate", "length? killwords? end? leeway?", truncate_text, 0},
    {"upper", "", change_case, J_UPPER},
    {"urlencode", "", encode_url, 0},
    {"wordcount", "", count_words, 0},
    {0},
};
