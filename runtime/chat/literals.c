/* Values as models write them, turned into JSON. Numbers keep their digits. */
#include "chat/reader.h"

enum { MOST_DEPTH = 100 };

bool tn__read_until(tn__reader *in, tn__text end, tn__text *text) {
    const char *start = in->text.data + in->at,
               *found = memmem(start, in->text.length - in->at, end.data, end.length);
    in->starved |= !found;
    *text = (tn__text){start, found ? (size_t)(found - start) : 0};
    in->at += text->length;
    return found;
}

static void append_escaped(tn__buffer *out, int byte) {
    static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    char text[16] = {(char)byte};
    if (tn__is_one_of(byte, special))
        snprintf(text, sizeof text, "\\%c", letters[strchr(special, byte) - special]);
    else if (byte < ' ')
        snprintf(text, sizeof text, "\\u%04x", (unsigned)byte);
    tn__buffer_append_string(out, text);
}

void tn__append_json_string(tn__buffer *out, tn__text text) {
    tn__buffer_append_string(out, "\"");
    for (size_t i = 0; i < text.length; i++)
        append_escaped(out, (unsigned char)text.data[i]);
    tn__buffer_append_string(out, "\"");
}

static void append_scalar(tn__buffer *out, const json_t *json) {
    char text[48];
    size_t length = 0;
    bool is_exact = false;
    for (size_t digits = 15; digits <= 17 && !is_exact; digits++) {
        length = json_dumpb(json, text, sizeof text, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        json_t *read = json_loadb(text, length, JSON_DECODE_ANY, NULL);
        is_exact = json_equal(json, read);
        json_decref(read);
    }
    out->failed |= !is_exact;
    tn__buffer_append(out, text, length);
}

/* The JSON parser's limit on nesting bounds the recursion. */
void tn__append_json(tn__buffer *out, const json_t *json) {
    const char *key, *comma = "";
    size_t index, length;
    json_t *member;
    if (json_is_string(json)) {
        tn__append_json_string(out, tn__string_text(json));
    } else if (json_is_array(json)) {
        tn__buffer_append_string(out, "[");
        json_array_foreach(json, index, member) {
            tn__buffer_append_string(out, index ? ", " : "");
            tn__append_json(out, member);
        }
        tn__buffer_append_string(out, "]");
    } else if (json_is_object(json)) {
        tn__buffer_append_string(out, "{");
        json_object_keylen_foreach((json_t *)json, key, length, member) {
            tn__buffer_append_string(out, comma);
            tn__append_json_string(out, (tn__text){key, length});
            tn__buffer_append_string(out, ": ");
            tn__append_json(out, member);
            comma = ", ";
        }
        tn__buffer_append_string(out, "}");
    } else {
        append_scalar(out, json);
    }
}

/* The number in an escape such as \u00e9 that is so far ahead, or -1. */
static int32_t peek_code(tn__reader *in, size_t ahead, char letter, size_t digit_count) {
    char digits[9] = "";
    if (tn__peek(in, ahead) != '\\' || tn__peek(in, ahead + 1) != letter)
        return -1;
    for (size_t i = 0; i < digit_count; i++)
        if (!tn__is_one_of(digits[i] = (char)tn__peek(in, ahead + 2 + i), "0123456789abcdefABCDEF"))
            return -1;
    return (int32_t)strtol(digits, NULL, 16);
}

/* Half a surrogate pair becomes U+FFFD, and a backslash that begins no escape stands for itself. */
static void read_escape(tn__reader *in, tn__buffer *out) {
    int letter = tn__peek(in, 1);
    int32_t code = peek_code(in, 0, 'u', 4), byte = peek_code(in, 0, 'x', 2);
    bool paired = (code & ~0x3FF) == 0xD800 && (peek_code(in, 6, 'u', 4) & ~0x3FF) == 0xDC00;
    size_t length = paired ? 12 : code >= 0 ? 6 : byte >= 0 ? 4 : tn__is_one_of(letter, "\"'\\/bfnrt") ? 2 : 1;
    const char *escape = in->text.data + in->at;
    if (length == 1 || letter == '\'') {
        append_escaped(out, length == 1 ? '\\' : '\'');
    } else if (byte >= 0) {
        tn__buffer_append_string(out, "\\u00");
        tn__buffer_append(out, escape + 2, 2);
    } else {
        tn__buffer_append(out, !paired && (code & ~0x7FF) == 0xD800 ? "\\ufffd" : escape, length);
    }
    in->at += length;
}

/* Models leave apostrophes unescaped, so one ends a string only before what may follow a string. */
static bool ends_string(tn__reader *in, int quote) {
    if (tn__peek(in, 0) != quote || quote == '"')
        return tn__peek(in, 0) == quote;
    size_t ahead = 1;
    while (tn__is_blank(tn__peek(in, ahead)))
        ahead++;
    return tn__peek(in, ahead) < 0 || tn__is_one_of(tn__peek(in, ahead), ",:)]}");
}

static bool read_string(tn__reader *in, tn__buffer *out) {
    tn__text raw;
    if (tn__take(in, TN__GEMMA_QUOTE)) {
        bool closed = tn__read_until(in, tn__text_of(TN__GEMMA_QUOTE), &raw) && tn__take(in, TN__GEMMA_QUOTE);
        tn__append_json_string(out, raw);
        return closed;
    }
    int quote = tn__peek(in, 0);
    if (!tn__is_one_of(quote, "\"'"))
        return false;
    tn__buffer_append_string(out, "\"");
    for (in->at++; !ends_string(in, quote);) {
        if (tn__peek(in, 0) < 0)
            return false;
        if (tn__peek(in, 0) == '\\')
            read_escape(in, out);
        else
            append_escaped(out, (unsigned char)in->text.data[in->at++]);
    }
    in->at++;
    tn__buffer_append_string(out, "\"");
    return true;
}

bool tn__read_key(tn__reader *in, tn__buffer *out) {
    tn__skip_blanks(in);
    if (tn__is_one_of(tn__peek(in, 0), "\"'<"))
        return read_string(in, out);
    size_t start = in->at, end = start;
    for (int byte; (byte = tn__peek(in, 0)) >= ' ' && !tn__is_one_of(byte, ":=,\"'<(){}");)
        end = in->text.data[in->at++] == ' ' ? end : in->at;
    tn__append_json_string(out, tn__slice(in->text, start, end));
    return end > start;
}

static bool skip_digits(tn__reader *in) {
    size_t start = in->at;
    while (tn__is_one_of(tn__peek(in, 0), "0123456789"))
        in->at++;
    return in->at > start;
}

static bool read_number(tn__reader *in, tn__buffer *out) {
    size_t start = in->at;
    tn__take(in, "-");
    if ((!tn__take(in, "0") && !skip_digits(in)) || (tn__take(in, ".") && !skip_digits(in)))
        return false;
    if (tn__take(in, "e") || tn__take(in, "E")) {
        in->at += tn__is_one_of(tn__peek(in, 0), "+-");
        if (!skip_digits(in))
            return false;
    }
    tn__buffer_append_text(out, tn__slice(in->text, start, in->at));
    return true;
}

static bool read_value(tn__reader *in, tn__buffer *out, int depth);

/* After the opening bracket. A comma may follow the last item. */
static bool read_items(tn__reader *in, tn__buffer *out, const char *closer, int depth) {
    bool is_object = *closer == '}';
    tn__buffer_append_string(out, is_object ? "{" : "[");
    tn__skip_blanks(in);
    for (const char *comma = ""; !tn__take(in, closer); comma = ", ") {
        tn__buffer_append_string(out, comma);
        if (is_object) {
            bool has_key = tn__read_key(in, out);
            tn__skip_blanks(in);
            if (!has_key || !tn__take(in, ":"))
                return false;
            tn__buffer_append_string(out, ": ");
        }
        if (!read_value(in, out, depth + 1))
            return false;
        tn__skip_blanks(in);
        if (!tn__take(in, ",") && tn__peek(in, 0) != *closer)
            return false;
        tn__skip_blanks(in);
    }
    tn__buffer_append_string(out, is_object ? "}" : "]");
    return true;
}

static bool read_value(tn__reader *in, tn__buffer *out, int depth) {
    static const char *const words[][2] = {{"true", "True"}, {"false", "False"}, {"null", "None"}};
    tn__skip_blanks(in);
    int first = tn__peek(in, 0);
    if (tn__is_one_of(first, "{[(")) {
        in->at++;
        return depth < MOST_DEPTH && read_items(in, out, first == '{' ? "}" : first == '[' ? "]" : ")", depth);
    }
    for (size_t i = 0; i < TN__COUNT(words); i++) {
        if (tn__take(in, words[i][0]) || tn__take(in, words[i][1])) {
            tn__buffer_append_string(out, words[i][0]);
            return true;
        }
    }
    return tn__is_one_of(first, "\"'<") ? read_string(in, out) : read_number(in, out);
}

bool tn__read_literal(tn__reader *in, tn__buffer *out) {
    return read_value(in, out, 0);
}
