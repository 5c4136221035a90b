#include "tokenizer/charsmap.h"

#include <utf8proc.h>

enum { UNIT = 4, SHORT_GRAPHEME = 5, LONGEST_MATCH = 64, HAS_LEAF = 1 << 8, IS_FAR = 1 << 9 };
#define IS_VALUE 0x80000000U

static uint32_t trie_bytes(tn__text map) {
    uint32_t bytes = 0;
    memcpy(&bytes, map.data, UNIT);
    return bytes;
}

bool tn__is_charsmap(tn__text map) {
    return map.length >= UNIT && trie_bytes(map) <= map.length - UNIT;
}

static uint32_t unit_at(tn__text map, uint32_t index) {
    uint32_t unit = UINT32_MAX;
    if (index < trie_bytes(map) / UNIT)
        memcpy(&unit, map.data + UNIT + (size_t)index * UNIT, UNIT);
    return unit;
}

/* What to combine with a node's index, by exclusive or, to reach its children. */
static uint32_t offset_of(uint32_t unit) {
    return unit >> 10 << (unit & IS_FAR ? 8 : 0);
}

/* The length of the shortest or longest beginning of `text` that has a replacement, or 0. */
static size_t find(tn__text map, tn__text text, bool shortest, tn__text *replacement) {
    tn__text strings = tn__slice(map, UNIT + trie_bytes(map), map.length);
    uint32_t index = offset_of(unit_at(map, 0));
    size_t found = 0;
    for (size_t i = 0; i < text.length && i < LONGEST_MATCH && text.data[i] && !(found && shortest); i++) {
        uint32_t unit = unit_at(map, index ^= (uint8_t)text.data[i]);
        if ((unit & (IS_VALUE | 0xFF)) != (uint8_t)text.data[i])
            break;
        size_t start = unit_at(map, index ^= offset_of(unit)) & ~IS_VALUE;
        if (!(unit & HAS_LEAF) || start >= strings.length ||
            (i + 1 < text.length && (text.data[i + 1] & 0xC0) == 0x80))
            continue;
        tn__text to = {strings.data + start, strnlen(strings.data + start, strings.length - start)};
        if (tn__run_end(to, 0, true) == to.length) {
            *replacement = to;
            found = i + 1;
        }
    }
    return found;
}

static size_t grapheme_end(tn__text text, size_t at) {
    int32_t state = 0, before = tn__next_character(text, &at);
    for (size_t next = at; at < text.length; at = next) {
        int32_t code = tn__next_character(text, &next);
        if (utf8proc_grapheme_break_stateful(before, code, &state))
            break;
        before = code;
    }
    return at;
}

void tn__apply_charsmap(tn__text map, bool by_graphemes, tn__text text, size_t limit, tn__buffer *out) {
    for (size_t at = 0, end = 0, boundary = 0; at < text.length && out->length <= limit; at = end) {
        tn__next_character(text, &end);
        tn__text replacement = tn__slice(text, at, end);
        if (!by_graphemes) {
            size_t length = find(map, tn__slice(text, at, text.length), false, &replacement);
            end = length ? at + length : end;
        } else if (at == boundary && (boundary = grapheme_end(text, at)) - at <= SHORT_GRAPHEME &&
                   find(map, tn__slice(text, at, boundary), true, &replacement)) {
            end = boundary;
        } else {
            find(map, replacement, true, &replacement);
        }
        tn__buffer_append_text(out, replacement);
    }
}

bool tn__decode_base64(tn__text text, tn__buffer *out) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = 0, count = 0;
    for (size_t i = 0; i < text.length && text.data[i] != '='; i++) {
        const char *digit = text.data[i] ? strchr(digits, text.data[i]) : NULL;
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - digits);
        if ((count += 6) >= 8) {
            count -= 8;
            tn__buffer_append(out, &(uint8_t){(uint8_t)(bits >> count)}, 1);
        }
    }
    return true;
}
