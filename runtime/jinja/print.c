/* Values as text. An escape is foreign if the character that it stands for is. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "jinja/value.h"

/* The fewest digits that read back as the same number, with an exponent only outside 1e-4 to 1e16. */
static void write_real(j_run *run, j_writer *out, double real) {
    char text[48];
    if (!isfinite(real)) {
        j_put(run, out, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    int decimals = -1;
    do {
        j_spend(run, 16);
        snprintf(text, sizeof text, "%.*e", ++decimals, real);
    } while (decimals < 16 && strtod(text, NULL) != real);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16)
        snprintf(text, sizeof text, "%.*f", decimals > exponent ? decimals - exponent : 1, real);
    j_put(run, out, text);
}

static void write_number(j_run *run, j_writer *out, j_value number) {
    char text[24];
    if (number.kind == J_REAL) {
        write_real(run, out, number.real);
        return;
    }
    j_spend(run, 4);
    snprintf(text, sizeof text, "%" PRId64, number.integer);
    j_put(run, out, text);
}

/* Each gives the length of the escape that it wrote, or 0 if the character needs none. */
static int python_escape(char escape[16], int32_t code, char quote) {
    if (code == quote || code == '\\')
        return snprintf(escape, 16, "\\%c", code);
    if (code == '\n' || code == '\r' || code == '\t')
        return snprintf(escape, 16, "\\%c", code == '\n' ? 'n' : code == '\r' ? 'r' : 't');
    if (tn__j_is_printable(code))
        return 0;
    return snprintf(escape, 16, code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x", (unsigned)code);
}

static int json_escape(char escape[16], int32_t code, bool ascii) {
    static const char special[] = "\"\\\n\r\t\b\f", letters[] = "\"\\nrtbf";
    const char *found = code < 0x80 ? memchr(special, code, sizeof special - 1) : NULL;
    if (found)
        return snprintf(escape, 16, "\\%c", letters[found - special]);
    if (code >= ' ' && (code < 0x7F || !ascii))
        return 0;
    if (code < 0x10000)
        return snprintf(escape, 16, "\\u%04x", (unsigned)code);
    return snprintf(escape, 16, "\\u%04x\\u%04x", (0xD7C0 + (code >> 10)) & 0xFFFF, 0xDC00 + (code & 0x3FF));
}

/* As Python does if `style` is NULL. */
static void write_quoted(j_run *run, j_writer *out, j_string string, const j_json_style *style) {
    bool doubled = style || (memchr(string.data, '\'', string.length) && !memchr(string.data, '"', string.length));
    const char *quote = doubled ? "\"" : "'";
    size_t copied = 0;
    j_spend(run, string.length / 4);
    j_put(run, out, quote);
    for (size_t at = 0, next = 0; at < string.length; at = next) {
        char escape[16];
        int32_t code = tn__j_next(string, &next);
        int length = style ? json_escape(escape, code, style->ascii) : python_escape(escape, code, *quote);
        if (!length)
            continue;
        j_spend(run, 4);
        tn__j_write(run, out, j_part(string, copied, at));
        tn__j_write_marked(run, out, escape, (size_t)length, j_is_foreign(string, at));
        copied = next;
    }
    tn__j_write(run, out, j_part(string, copied, string.length));
    j_put(run, out, quote);
}

static void write_repr(j_run *run, j_writer *out, j_value value);

static void write_list_repr(j_run *run, j_writer *out, j_value value) {
    if (value.kind == J_VIEW) {
        j_put(run, out, value.list->view_name);
        j_put(run, out, "(");
    }
    j_put(run, out, value.kind == J_TUPLE ? "(" : "[");
    for (size_t i = 0; i < value.list->count; i++) {
        j_put(run, out, i ? ", " : "");
        write_repr(run, out, value.list->items[i]);
    }
    j_put(run, out,
          value.kind == J_VIEW     ? "])"
          : value.kind != J_TUPLE  ? "]"
          : value.list->count == 1 ? ",)"
                                   : ")");
}

static void write_dict_repr(j_run *run, j_writer *out, j_value value) {
    j_put(run, out, value.kind == J_DICT ? "{" : "<Namespace {");
    for (size_t i = 0; i < value.dict->count; i++) {
        j_put(run, out, i ? ", " : "");
        write_repr(run, out, value.dict->pairs[i].key);
        j_put(run, out, ": ");
        write_repr(run, out, value.dict->pairs[i].value);
    }
    j_put(run, out, value.kind == J_DICT ? "}" : "}>");
}

static void write_repr(j_run *run, j_writer *out, j_value value) {
    j_descend(run);
    if (value.kind <= J_NONE) {
        j_put(run, out, value.kind == J_NONE ? "None" : "Undefined");
    } else if (value.kind == J_BOOLEAN) {
        j_put(run, out, value.integer ? "True" : "False");
    } else if (j_is_number(value)) {
        write_number(run, out, value);
    } else if (value.kind == J_STRING) {
        j_put(run, out, value.safe ? "Markup(" : "");
        write_quoted(run, out, value.string, NULL);
        j_put(run, out, value.safe ? ")" : "");
    } else if (j_has_list(value) && value.kind != J_GENERATOR) {
        write_list_repr(run, out, value);
    } else if (value.kind == J_DICT || value.kind == J_NAMESPACE) {
        write_dict_repr(run, out, value);
    } else {
        j_put(run, out, "<");
        j_put(run, out, tn__j_type_name(value));
        j_put(run, out, ">");
    }
    run->depth--;
}

j_string tn__j_repr(j_run *run, j_value value) {
    j_writer out = {0};
    write_repr(run, &out, value);
    return j_written(&out);
}

j_string tn__j_str(j_run *run, j_value value) {
    return value.kind == J_STRING      ? value.string
           : value.kind == J_UNDEFINED ? j_literal("")
                                       : tn__j_repr(run, value);
}

static void write_json(j_run *run, j_writer *out, j_value value, const j_json_style *style, int64_t level);

static void write_json_line(j_run *run, j_writer *out, const j_json_style *style, int64_t level) {
    if (!style->indented)
        return;
    j_put(run, out, "\n");
    tn__j_write_repeated(run, out, style->indent, level);
}

static void write_json_items(j_run *run, j_writer *out, j_value value, const j_json_style *style, int64_t level) {
    bool is_dict = value.kind == J_DICT;
    j_list *items = is_dict ? tn__j_pairs(run, J_LIST, value.dict).list : value.list;
    if (is_dict && style->sorted)
        tn__j_sort(run, items, tn__j_items(run, value), false);
    j_put(run, out, is_dict ? "{" : "[");
    for (size_t i = 0; i < items->count; i++) {
        j_value item = items->items[i];
        if (i)
            tn__j_write(run, out, style->comma);
        write_json_line(run, out, style, level + 1);
        if (is_dict) {
            j_value key = item.list->items[0];
            if (j_has_list(key))
                tn__j_refuse(run, "a key in JSON must be a string or a number", key);
            write_quoted(run, out, key.kind == J_STRING ? key.string : tn__j_json(run, key, style), style);
            tn__j_write(run, out, style->colon);
        }
        write_json(run, out, is_dict ? item.list->items[1] : item, style, level + 1);
    }
    if (items->count)
        write_json_line(run, out, style, level);
    j_put(run, out, is_dict ? "}" : "]");
}

static void write_json(j_run *run, j_writer *out, j_value value, const j_json_style *style, int64_t level) {
    j_descend(run);
    if (value.kind == J_NONE || value.kind == J_BOOLEAN)
        j_put(run, out, value.kind == J_NONE ? "null" : value.integer ? "true" : "false");
    else if (value.kind == J_REAL && !isfinite(value.real))
        j_put(run, out, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
    else if (j_is_number(value))
        write_number(run, out, value);
    else if (value.kind == J_STRING)
        write_quoted(run, out, value.string, style);
    else if (value.kind == J_LIST || value.kind == J_TUPLE || value.kind == J_DICT)
        write_json_items(run, out, value, style, level);
    else
        tn__j_refuse(run, "tojson takes strings, numbers, lists and dictionaries", value);
    run->depth--;
}

j_string tn__j_json(j_run *run, j_value value, const j_json_style *style) {
    j_writer out = {0};
    write_json(run, &out, value, style, 0);
    return j_written(&out);
}
