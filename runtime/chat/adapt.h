/* Turning a request into the variables of a template. */
#ifndef TENON_CHAT_ADAPT_H
#define TENON_CHAT_ADAPT_H

#include "chat/chat.h"

/* A failed allocation sticks, and is checked once at the end. */
typedef struct tn__adapter {
    const tn__template *form;
    const tn__chat_request *request;
    uint32_t changes;
    bool failed;
} tn__adapter;

/* Takes over `value`, which may be NULL for want of memory. */
static inline void tn__set(tn__adapter *self, json_t *object, const char *key, json_t *value) {
    self->failed |= json_object_set_new(object, key, value) != 0;
}

/* Empties `text`, which may hold TN__JINJA_OWN. */
void tn__set_text(tn__adapter *self, json_t *object, const char *key, tn__buffer *text);

/* The content of each message must be a string or absent. */
void tn__fill_gaps(tn__adapter *self, json_t *messages);

#endif
