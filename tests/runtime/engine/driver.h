/* Lets a Python test make the public calls on one context; remote.py is the other side.
 *
 * A request is a line of JSON with the `call`, its arguments and a count of `bytes`, and then those bytes. The
 * reply has the same form, with a `status` and a `message`. An argument that is left out is zero or NULL. */
#ifndef TENON_TESTS_DRIVER_H
#define TENON_TESTS_DRIVER_H

#include <jansson.h>
#include <stdlib.h>
#include <tenon/tenon.h>

typedef struct driver {
    tn_registry *registry;
    tn_model *model;
    tn_context *context;
    tn_engine *engine;
    struct client *clients;
    /* Of the call in progress: */
    json_t *request, *reply;
    void *given;
    size_t given_bytes;
    FILE *payload;
    void *owned[16];
    size_t owned_count;
} driver;

static inline uint32_t number(const driver *self, const char *key) {
    return (uint32_t)json_integer_value(json_object_get(self->request, key));
}

static inline const char *text(const driver *self, const char *key) {
    return json_string_value(json_object_get(self->request, key));
}

static inline uint32_t length(const driver *self, const char *key) {
    return (uint32_t)json_array_size(json_object_get(self->request, key));
}

/* Both last until the reply is sent, and have no byte to spare, so that a sanitizer sees any overrun. */
void *room(driver *self, size_t bytes);
void *integers(driver *self, const char *key);

/* Adds to a list in the reply, or sets its keys. Both release the value. */
void report(driver *self, const char *list, json_t *item);
void answer(driver *self, json_t *keys);

/* False if the call is none of theirs. */
bool drive_sequences(driver *self, const char *call, tn_status *status, tn_error *error);
bool drive_engine(driver *self, const char *call, tn_status *status, tn_error *error);
void release_engine(driver *self);

#endif
