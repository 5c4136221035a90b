/* Spans of bytes, writing into buffers in place, and UTF-8. */
#ifndef TENON_TOKENIZER_TEXT_H
#define TENON_TOKENIZER_TEXT_H

#include <stdlib.h>
#include <string.h>

#include "formats/buffer.h"
#include "formats/gguf.h"

#define TN__COUNT(array) (sizeof(array) / sizeof *(array))

/* The arguments of "%.*s" for a message, cut so that the rest of the message still fits. */
#define TN__SHOWN(text) (int)((text).length < 80 ? (text).length : 80), (text).data

static inline tn__text tn__text_of(const char *string) {
    return (tn__text){string, strlen(string)};
}

static inline tn__text tn__slice(tn__text text, size_t start, size_t end) {
    return (tn__text){text.data + start, end - start};
}

static inline bool tn__starts_with(tn__text text, tn__text prefix) {
    return text.length >= prefix.length && (!prefix.length || memcmp(text.data, prefix.data, prefix.length) == 0);
}

static inline bool tn__same_text(tn__text left, tn__text right) {
    return left.length == right.length && tn__starts_with(left, right);
}

static inline bool tn__text_is(tn__text text, const char *string) {
    return tn__same_text(text, tn__text_of(string));
}

/* Makes room for `extra` bytes past `length`, and returns where they begin, or NULL. The caller adds what it
 * writes there to `length`, and gets no NUL after it. */
static inline void *tn__buffer_reserve(tn__buffer *buffer, size_t extra) {
    if (!buffer->data || extra > buffer->capacity - buffer->length) {
        size_t capacity = buffer->length + (extra > buffer->length ? extra : buffer->length) + 64;
        char *data = buffer->failed ? NULL : realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->length;
}

static inline void tn__buffer_append_text(tn__buffer *buffer, tn__text text) {
    tn__buffer_append(buffer, text.data, text.length);
}

static inline tn__text tn__buffer_text(const tn__buffer *buffer) {
    return (tn__text){buffer->data ? buffer->data : "", buffer->length};
}

#define TN__NOT_UTF8 (-1)

/* Reads the character at `*at`, which is inside the text, and steps past it. A byte that begins no well-formed
 * character is stepped over alone, and gives TN__NOT_UTF8. */
static inline int32_t tn__next_character(tn__text text, size_t *at) {
    static const int32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text.data + (*at)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    size_t tail = bytes[0] < 0xE0 ? 1 : bytes[0] < 0xF0 ? 2 : 3;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || tail > text.length - *at)
        return TN__NOT_UTF8;
    int32_t code = bytes[0] & (0x3F >> tail);
    for (size_t i = 1; i <= tail; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return TN__NOT_UTF8;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    if (code < smallest[tail] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        return TN__NOT_UTF8;
    *at += tail;
    return code;
}

/* The same, for the character that ends at `*at`, which is not 0. */
static inline int32_t tn__previous_character(tn__text text, size_t *at) {
    size_t start = *at - 1;
    while (start > 0 && *at - start < 4 && (text.data[start] & 0xC0) == 0x80)
        start--;
    size_t end = start;
    int32_t code = tn__next_character(text, &end);
    bool whole = end == *at;
    *at = whole ? start : *at - 1;
    return whole ? code : TN__NOT_UTF8;
}

/* The end of the run from `at` that is all UTF-8 (`well_formed`), or that holds none. */
static inline size_t tn__run_end(tn__text text, size_t at, bool well_formed) {
    for (size_t next = at; at < text.length; at = next)
        if ((tn__next_character(text, &next) != TN__NOT_UTF8) != well_formed)
            break;
    return at;
}

#endif
