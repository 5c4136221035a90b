#include "buffer.h"

#include <math.h>
#include <stdlib.h>
#include <tenon/sampler.h>

void add_bytes(buffer *self, const void *data, size_t length) {
    if (length > self->room - self->length) {
        size_t room = self->length + length + self->room / 2 + 64;
        char *grown = realloc(self->data, room);
        self->failed |= !grown;
        if (!grown)
            return;
        self->data = grown;
        self->room = room;
    }
    if (length)
        memcpy(self->data + self->length, data, length);
    self->length += length;
}

void add_format(buffer *self, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    self->failed |= length < 0;
    if (length < 0)
        return;
    add_bytes(self, text, (size_t)length);
    free(text);
}

static int add_piece(const char *data, size_t length, void *user) {
    add_bytes(user, data, length);
    return 0;
}

/* Fifteen digits keep a short decimal short, and are more than a float holds. A double takes seventeen. */
void add_json(buffer *self, json_t *json) {
    size_t digits = self->exact ? 17 : 15;
    if (json_dump_callback(json, add_piece, self, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits)) !=
        0)
        self->failed = true;
    json_decref(json);
}

json_t *json_repaired(const char *data, size_t length) {
    json_t *json = json_stringn(length ? data : "", length);
    tn_text_stream *stream = NULL;
    if (!json && tn_text_stream_create(NULL, 0, &stream, NULL) == TN_OK &&
        tn_text_stream_push(stream, data, length, true, &data, &length, NULL) == TN_OK)
        json = json_stringn(data, length);
    tn_text_stream_destroy(stream);
    return json;
}

json_t *json_of_bytes(const buffer *self) {
    return self->failed ? NULL : json_repaired(self->data, self->length);
}

json_t *json_byte_list(const char *data, size_t length) {
    json_t *list = json_array();
    for (size_t i = 0; i < length; i++)
        json_push(&list, json_integer((unsigned char)data[i]));
    return list;
}

json_t *json_logprob(float logprob) {
    return json_real(isfinite(logprob) ? logprob : -9999);
}
