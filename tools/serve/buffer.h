/* Bytes that grow, and bytes as JSON. */
#ifndef TENON_SERVE_BUFFER_H
#define TENON_SERVE_BUFFER_H

#include "../console.h"

/* Starts as zeroes. Free `data` with free(). */
typedef struct buffer {
    char *data;
    size_t length, room;
    bool failed; /* for want of memory, at any time */
    bool exact;  /* its JSON holds a client's or a model's numbers, and must keep all their bits */
} buffer;

void add_bytes(buffer *self, const void *data, size_t length);
TN_PRINTF(2) void add_format(buffer *self, const char *format, ...);
/* Writes it on one line, and releases it. NULL stands for having run out of memory. */
void add_json(buffer *self, json_t *json);

/* A string in which what is not UTF-8 has become U+FFFD. */
json_t *json_repaired(const char *data, size_t length);
json_t *json_of_bytes(const buffer *self);
/* A list of numbers, one for each byte. */
json_t *json_byte_list(const char *data, size_t length);
/* JSON has no infinity, so that of an impossible token becomes very low. */
json_t *json_logprob(float logprob);

#endif
