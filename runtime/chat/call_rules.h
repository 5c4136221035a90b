/* Writing the GBNF of tool calls. */
#ifndef TENON_CHAT_CALL_RULES_H
#define TENON_CHAT_CALL_RULES_H

#include "chat/chat.h"

/* Each rule is written to a buffer of its own, and then added here. */
typedef struct tn__gbnf {
    const tn__call_format *format;
    tn__buffer text;
    unsigned rule_count;
    const json_t *function; /* whose call is being written */
    const char *unenforced; /* a keyword that the format gives no way to enforce */
} tn__gbnf;

/* Appends `shape`, in which %l is a literal made of a string, %t one made of a tn__text, %j is JSON, and %r is the
 * name of the rule of that number. */
void tn__gbnf_put(tn__buffer *out, const char *shape, ...);

/* Adds a rule that matches a call of the function, and gives its number. */
unsigned tn__gbnf_call(tn__gbnf *self, const json_t *function);

#endif
