#include "formats/buffer.h"

#include <stdlib.h>
#include <string.h>

void tn__buffer_append(tn__buffer *buffer, const void *bytes, size_t count) {
    if (buffer->failed)
        return;
    if (count >= buffer->capacity - buffer->length) {
        size_t capacity = buffer->capacity * 2 + count + 64;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    if (count)
        memcpy(buffer->data + buffer->length, bytes, count);
    buffer->length += count;
    buffer->data[buffer->length] = '\0';
}

void tn__buffer_append_string(tn__buffer *buffer, const char *string) {
    tn__buffer_append(buffer, string, strlen(string));
}
