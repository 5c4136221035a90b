/* Writing the GBNF of tool calls. */
#ifndef TENON_CHAT_CALL_RULES_H
#define TENON_CHAT_CALL_RULES_H

#include "chat/chat.h"

/* Each rule is written to a buffer of its own, and then added here. */
typedef struct tn__gbnf {
    const tn__call_format *format;
    tn__buffer text;
    unsigned rule_count;
    size_t work;            /* in rough steps, which references can make many of in a small schema */
    const json_t *function; /* whose call is being written */
    const char *unenforced; /* a keyword that the format gives no way to enforce */
} tn__gbnf;

/* If so, the rules are incomplete. */
static inline bool tn__gbnf_is_spent(const tn__gbnf *self) {
    return self->work > 128u << 20;
}

/* The part of a call that comes before its late opener. */
static inline tn__text tn__call_lead(const tn__call_format *format) {
    return (tn__text){format->call,
                      format->late_opener ? (size_t)(strstr(format->call, format->late_opener) - format->call) : 0};
}

/* Appends `shape`, in which %l is a literal made of a string, %t one made of a tn__text, %j is JSON, and %r is the
 * name of the rule of that number. */
void tn__gbnf_put(tn__buffer *out, const char *shape, ...);

/* Adds a rule that matches a call of the function after its lead, and gives its number. Rule N is line N + 1. */
unsigned tn__gbnf_call(tn__gbnf *self, const json_t *function);

#endif
