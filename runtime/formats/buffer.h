/* Bytes that grow. A failed allocation sticks, so a writer checks once, at the end. */
#ifndef TENON_FORMATS_BUFFER_H
#define TENON_FORMATS_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

/* Starts as all zeros. The owner frees `data`, which has a NUL after its last byte once anything was appended. */
typedef struct tn__buffer {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} tn__buffer;

void tn__buffer_append(tn__buffer *buffer, const void *bytes, size_t count);
void tn__buffer_append_string(tn__buffer *buffer, const char *string);

#endif
