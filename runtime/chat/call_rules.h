/* Writing the GBNF of tool calls. */
#ifndef TENON_CHAT_CALL_RULES_H
#define TENON_CHAT_CALL_RULES_H

#include "chat/schema.h"

/* Each rule is written to a buffer of its own, and then added here. */
typedef struct tn__gbnf {
    const tn__call_format *format;
    tn__buffer text;
    unsigned rule_count;
    size_t work;            /* in rough steps, which references can make many of in a small schema */
    const json_t *function; /* whose call is being written */
    const char *unenforced; /* a keyword that the format gives no way to enforce */
} tn__gbnf;

enum { TN__WORK_A_BYTE = 24 }; /* so that the work is spent soon after the text is past a grammar's limit */

/* Whether the work is past its limit, which leaves the rules incomplete. */
static inline bool tn__gbnf_is_spent(const tn__gbnf *self) {
    return self->work > 128u << 20;
}

static inline const json_t *tn__gbnf_root(const tn__gbnf *self) {
    return tn__given(self->function, "parameters");
}

static inline unsigned tn__gbnf_types(tn__gbnf *self, const json_t *schema) {
    return tn__schema_types(tn__gbnf_root(self), schema, &self->work);
}

/* The part of a call that comes before its late opener. */
static inline tn__text tn__call_lead(const tn__call_format *format) {
    return (tn__text){format->call,
                      format->late_opener ? (size_t)(strstr(format->call, format->late_opener) - format->call) : 0};
}

/* Appends `shape`, in which %l is a literal made of a string, %t one made of a tn__text, %j is JSON, and %r is the
 * name of the rule of that number. */
void tn__gbnf_put(tn__buffer *out, const char *shape, ...);

/* Empties `body`. */
unsigned tn__gbnf_add_rule(tn__gbnf *self, tn__buffer *body);

/* JSON that one part of the tool's schema accepts. Its references need the whole. */
void tn__gbnf_json(tn__gbnf *self, tn__buffer *out, const json_t *schema);

/* The same, without the `unwanted` types, which the caller writes in another way. */
void tn__gbnf_json_but(tn__gbnf *self, tn__buffer *out, const json_t *schema, unsigned unwanted);

/* Adds True, False and None as alternatives: templates write them as Python does, and so their models do too. */
void tn__gbnf_python_words(tn__gbnf *self, tn__buffer *out, const json_t *schema);

void tn__gbnf_json_arguments(tn__gbnf *self, tn__buffer *out);

/* Adds a rule that matches a call of the function after its lead, and gives its number. Rule N is line N + 1. */
unsigned tn__gbnf_call(tn__gbnf *self, const json_t *function);

#endif
