#include "tokenizer/unicode.h"

#include <utf8proc.h>

enum {
    LONGEST_DECOMPOSITION = 18, /* of U+FDFA */
    CODE_BITS = 21,
    /* The alphabet's stand-ins for bytes 0x00 to 0x20, 0x7F to 0xA0, and 0xAD. */
    LOW_STAND_INS = 0x100,
    HIGH_STAND_INS = 0x121,
    SOFT_HYPHEN_STAND_IN = 0x143,
};

bool tn__is_white_space(int32_t code) {
    if (code <= 0x85)
        return (code >= '\t' && code <= '\r') || code == ' ' || code == 0x85;
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

static bool is_enclosed_letter(int32_t code) {
    return (code >= 0x24B6 && code <= 0x24E9) || (code >= 0x1F130 && code <= 0x1F149) ||
           (code >= 0x1F150 && code <= 0x1F169) || (code >= 0x1F170 && code <= 0x1F189);
}

/* \w as Unicode Technical Standard 18 defines it. */
bool tn__is_word_character(int32_t code) {
    if (code == TN__NOT_UTF8)
        return false;
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D || is_enclosed_letter(code);
}

static void append_character(tn__buffer *out, int32_t code) {
    uint8_t *to = tn__buffer_reserve(out, 4);
    if (to)
        out->length += (size_t)utf8proc_encode_char(code, to);
}

static uint64_t combining_class(int32_t code) {
    return (uint64_t)utf8proc_get_property(code)->combining_class;
}

static int compare_keys(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* A stable sort by combining class. utf8proc's own takes quadratic time on a long run of marks. */
static bool sort_marks(int32_t *marks, size_t count) {
    uint64_t *keys = malloc(count * sizeof *keys);
    if (!keys)
        return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = combining_class(marks[i]) << 56 | (uint64_t)i << CODE_BITS | (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        marks[i] = (int32_t)(keys[i] & ((1U << CODE_BITS) - 1));
    free(keys);
    return true;
}

/* Orders, composes and appends the decomposed characters in `pending`, and empties it. */
static void flush_characters(tn__buffer *pending, uint32_t form, tn__buffer *out) {
    int32_t *codes = (int32_t *)pending->data;
    size_t count = pending->length / sizeof *codes;
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && combining_class(codes[end]))
            end++;
        if (end - start > 1 && !sort_marks(codes + start, end - start))
            out->failed = true;
    }
    if (count > 1 && (form & TN__FORM_COMPOSED))
        count =
            (size_t)utf8proc_normalize_utf32(codes, (utf8proc_ssize_t)count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    for (size_t i = 0; i < count; i++)
        append_character(out, codes[i]);
    pending->length = 0;
}

void tn__normalize(tn__text text, uint32_t form, tn__buffer *out) {
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form & TN__FORM_COMPATIBLE ? UTF8PROC_COMPAT : 0);
    tn__buffer pending = {0};
    for (size_t at = 0; at < text.length;) {
        int32_t code = tn__next_character(text, &at);
        /* Neither combines with what precedes it, though utf8proc 2.8 lets a syllable swallow U+11A7. */
        if (code < 0x80 || code == 0x11A7)
            flush_characters(&pending, form, out);
        int32_t *to = tn__buffer_reserve(&pending, LONGEST_DECOMPOSITION * sizeof *to);
        utf8proc_ssize_t count = to ? utf8proc_decompose_char(code, to, LONGEST_DECOMPOSITION, options, NULL) : -1;
        if (count < 0 || count > LONGEST_DECOMPOSITION) {
            out->failed = true;
            break;
        }
        pending.length += (size_t)count * sizeof *to;
    }
    flush_characters(&pending, form, out);
    free(pending.data);
}

void tn__lowercase(tn__text text, tn__buffer *out) {
    for (size_t at = 0; at < text.length;) {
        int32_t code = tn__next_character(text, &at);
        append_character(out, utf8proc_tolower(code));
        if (code == 0x130) /* the dotted I is the one letter whose lower case is two characters */
            append_character(out, 0x307);
    }
}

static int32_t character_of_byte(uint8_t byte) {
    if (byte <= 0x20)
        return LOW_STAND_INS + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return HIGH_STAND_INS + byte - 0x7F;
    return byte == 0xAD ? SOFT_HYPHEN_STAND_IN : byte;
}

void tn__spell_bytes(tn__text bytes, tn__buffer *out) {
    uint8_t *to = tn__buffer_reserve(out, 2 * bytes.length);
    if (!to)
        return;
    size_t length = 0;
    for (size_t i = 0; i < bytes.length; i++) {
        int32_t code = character_of_byte((uint8_t)bytes.data[i]);
        if (code < 0x80) {
            to[length++] = (uint8_t)code;
        } else {
            to[length++] = (uint8_t)(0xC0 | code >> 6);
            to[length++] = (uint8_t)(0x80 | (code & 0x3F));
        }
    }
    out->length += length;
}

bool tn__unspell_bytes(tn__text spelling, tn__buffer *out) {
    uint8_t *to = tn__buffer_reserve(out, spelling.length);
    if (!to)
        return false;
    size_t length = 0;
    for (size_t at = 0; at < spelling.length;) {
        int32_t code = tn__next_character(spelling, &at);
        uint8_t byte = (uint8_t)code;
        if (code >= HIGH_STAND_INS)
            byte = code == SOFT_HYPHEN_STAND_IN ? 0xAD : (uint8_t)(code - HIGH_STAND_INS + 0x7F);
        if (character_of_byte(byte) != code)
            return false;
        to[length++] = byte;
    }
    out->length += length;
    return true;
}
