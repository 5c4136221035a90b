#include "grammar/classes.h"

#include <utf8proc.h>

/* What all of ECMAScript, Python and PCRE take for an escape, and what only some do. Lists end at a `last` of 0. */
static const struct {
    char letter;
    tn__range all[10], some[4];
} shorthands[] = {
    {'d', {{'0', '9'}}, {{0x660, TN__LAST_CHARACTER}}},
    {'w', {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, {{0xAA, TN__LAST_CHARACTER}}},
    {'s',
     {{'\t', '\r'},
      {' ', ' '},
      {0xA0, 0xA0},
      {0x1680, 0x1680},
      {0x2000, 0x200A},
      {0x2028, 0x2029},
      {0x202F, 0x202F},
      {0x205F, 0x205F},
      {0x3000, 0x3000}},
     {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}}},
};

static void add_list(tn__buffer *ranges, const tn__range *list) {
    for (; list->last; list++)
        tn__ranges_add(ranges, list->first, list->last);
}

static void read_category(tn__pattern_reader *reader, tn__buffer *ranges) {
    const char *name = reader->text.data + reader->at + 1;
    size_t left = reader->text.length - reader->at, length = left > 2 && name[1] == '}' ? 1 : 2;
    bool is_short =
        left >= length + 2 && name[-1] == '{' && name[length] == '}' && tn__rules_spend(reader->rules, 1000000);
    for (uint32_t code = 0, first = 0; is_short && code <= TN__LAST_CHARACTER + 1; code++) {
        if (code <= TN__LAST_CHARACTER && memcmp(utf8proc_category_string((int32_t)code), name, length) == 0)
            continue;
        if (first < code)
            tn__ranges_add(ranges, first, code - 1);
        first = code + 1;
    }
    if (ranges->length)
        reader->at += length + 2;
    else
        tn__pattern_refuse(reader, "\\p takes only general categories, such as \\p{L} or \\p{Nd}");
}

/* Reads an escape for many characters, if one is next. */
static bool read_shorthand(tn__pattern_reader *reader, bool widely, tn__buffer *ranges) {
    const char *next = reader->text.data + reader->at;
    if (reader->text.length - reader->at < 2 || next[0] != '\\' || !next[1] || !strchr("dDwWsSpP", next[1]))
        return false;
    bool is_inverse = next[1] < 'a';
    tn__buffer own = {0};
    reader->at += 2;
    if ((next[1] | 0x20) == 'p')
        read_category(reader, &own);
    for (size_t i = 0; i < TN__COUNT(shorthands); i++) {
        if (shorthands[i].letter != (next[1] | 0x20))
            continue;
        add_list(&own, shorthands[i].all);
        if (widely != is_inverse)
            add_list(&own, shorthands[i].some);
    }
    if (is_inverse)
        tn__ranges_invert(&own, TN__LAST_CHARACTER);
    if (own.length)
        tn__buffer_append_text(ranges, tn__buffer_text(&own));
    tn__rules_release(reader->rules, &own);
    return true;
}

static uint32_t read_code(tn__pattern_reader *reader, uint32_t digit_count) {
    uint32_t code = 0, low = 0;
    bool is_read = false;
    if (digit_count == 4 && tn__pattern_skip(reader, "{")) {
        for (; code <= TN__LAST_CHARACTER && tn__read_hex(reader->text, &reader->at, 1, &low); is_read = true)
            code = code << 4 | low;
        is_read = is_read && code <= TN__LAST_CHARACTER && tn__pattern_skip(reader, "}");
    } else {
        is_read = tn__read_hex(reader->text, &reader->at, digit_count, &code);
    }
    size_t after = reader->at;
    if (code >> 10 == TN__FIRST_SURROGATE >> 10 && tn__pattern_skip(reader, "\\u") &&
        tn__read_hex(reader->text, &reader->at, 4, &low) && low >> 10 == TN__LAST_SURROGATE >> 10)
        return 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    reader->at = after;
    if (!is_read)
        tn__pattern_refuse(reader, "a \\x or \\u has no character's code after it");
    return is_read ? code : 0;
}

static uint32_t read_character(tn__pattern_reader *reader, bool in_brackets) {
    static const char letters[] = "fnrtv0b", codes[] = "\f\n\r\t\v\0\b";
    bool is_escape = tn__pattern_skip(reader, "\\");
    if (reader->at == reader->text.length) {
        tn__pattern_refuse(reader, "it ends inside an escape or a class");
        return 0;
    }
    uint32_t code = (uint32_t)tn__next_character(reader->text, &reader->at);
    if (!is_escape || !((code >= '0' && code <= '9') || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z')))
        return code;
    if (code == 'x' || code == 'u')
        return read_code(reader, code == 'x' ? 2 : 4);
    if (strchr(letters, (int)code) && (code != 'b' || in_brackets))
        return (uint32_t)codes[strchr(letters, (int)code) - letters];
    tn__pattern_refuse(reader, "word boundaries, back references and unknown escapes are not supported");
    return 0;
}

static void read_brackets(tn__pattern_reader *reader, bool widely, tn__buffer *ranges) {
    bool is_inverse = tn__pattern_skip(reader, "^");
    while (!reader->problem && !tn__pattern_skip(reader, "]")) {
        if (read_shorthand(reader, widely != is_inverse, ranges))
            continue;
        uint32_t first = read_character(reader, true), last = first;
        if (tn__pattern_skip(reader, "-]")) {
            reader->at -= 2;
        } else if (tn__pattern_skip(reader, "-")) {
            if (read_shorthand(reader, widely != is_inverse, ranges))
                tn__ranges_add(ranges, '-', '-');
            else
                last = read_character(reader, true);
        }
        if (last < first)
            tn__pattern_refuse(reader, "a range of characters runs backwards");
        else
            tn__ranges_add(ranges, first, last);
    }
    if (is_inverse)
        tn__ranges_invert(ranges, TN__LAST_CHARACTER);
}

void tn__read_class(tn__pattern_reader *reader, bool widely, tn__buffer *ranges) {
    if (tn__pattern_skip(reader, "[")) {
        read_brackets(reader, widely, ranges);
    } else if (tn__pattern_skip(reader, ".")) {
        tn__ranges_add(ranges, '\n', '\n');
        if (!widely)
            add_list(ranges, (tn__range[]){{'\r', '\r'}, {0x2028, 0x2029}, {0}});
        tn__ranges_invert(ranges, TN__LAST_CHARACTER);
    } else if (!read_shorthand(reader, widely, ranges)) {
        uint32_t code = read_character(reader, false);
        tn__ranges_add(ranges, code, code);
    }
    tn__ranges_tidy(ranges);
}
