/* Reading a reply that may not be whole yet. A result that was reached without looking past the end of the text
 * holds whatever follows; any other leaves the reader `starved`. */
#ifndef TENON_CHAT_READER_H
#define TENON_CHAT_READER_H

#include "chat/chat.h"

typedef struct tn__reader {
    tn__text text;
    size_t at;
    bool starved;
} tn__reader;

/* The byte so far ahead, or -1. */
static inline int tn__peek(tn__reader *in, size_t ahead) {
    bool there = ahead < in->text.length - in->at;
    in->starved |= !there;
    return there ? (unsigned char)in->text.data[in->at + ahead] : -1;
}

static inline bool tn__is_one_of(int byte, const char *bytes) {
    return byte > 0 && strchr(bytes, byte);
}

static inline bool tn__is_blank(int byte) {
    return tn__is_one_of(byte, " \t\r\n");
}

static inline void tn__skip_blanks(tn__reader *in) {
    while (tn__is_blank(tn__peek(in, 0)))
        in->at++;
}

static inline bool tn__sees(tn__reader *in, tn__text text) {
    for (size_t i = 0; i < text.length; i++)
        if (tn__peek(in, i) != (unsigned char)text.data[i])
            return false;
    return true;
}

static inline bool tn__take(tn__reader *in, const char *text) {
    bool seen = tn__sees(in, tn__text_of(text));
    in->at += seen ? strlen(text) : 0;
    return seen;
}

/* Gives the text before the next `end`, and steps up to that. */
bool tn__read_until(tn__reader *in, tn__text end, tn__text *text);

/* These read what JSON, Python or Gemma 4 would write, and append it as JSON. */
bool tn__read_literal(tn__reader *in, tn__buffer *out);
bool tn__read_key(tn__reader *in, tn__buffer *out);

void tn__append_json_string(tn__buffer *out, tn__text text);

/* Spaced as Python does, and each number with the fewest digits that read back the same. */
void tn__append_json(tn__buffer *out, const json_t *json);

/* A call as it is found. Starts as all zeros, and the owner frees the buffers. */
typedef struct tn__call {
    tn__buffer name, arguments;
} tn__call;

/* Reads one of the format's patterns, which sets the parts of `call` that it has. */
bool tn__read_pattern(tn__reader *in, const char *pattern, const tn__call_format *format, const json_t *tools,
                      tn__call *call);

/* The text that ends a field, given the pattern after it. */
tn__text tn__field_end(const char *rest);

#endif
