/* Jinja as `transformers` sets it up for chat templates. It also tells which bytes of the result are foreign: made
 * from text that the template was given, and not from its own. */
#ifndef TENON_JINJA_JINJA_H
#define TENON_JINJA_JINJA_H

#include <jansson.h>
#include <tenon/status.h>

/* Immutable, so any number of threads may render it. */
typedef struct tn__jinja tn__jinja;

/* A mistake gives TN_ERROR_FORMAT, and a message that begins with its line. */
tn_status tn__jinja_parse(const char *source, size_t length, tn__jinja **jinja, tn_error *error);
void tn__jinja_destroy(tn__jinja *jinja);

/* Free `text` with free(), which frees both. */
typedef struct tn__rendering {
    char *text;       /* terminated */
    uint8_t *foreign; /* for each byte: 0, or one of the two below */
    size_t length;
} tn__rendering;

enum { TN__FOREIGN = 1, TN__FOREIGN_TAGGED = 2 };

/* A foreign string that begins with this has the second mark, in the bytes that reach the result unchanged. */
#define TN__JINJA_TAGGED "\xfe"

/* In a foreign string, what lies between two of these is not foreign. UTF-8 holds neither byte. */
#define TN__JINJA_OWN "\xff"

/* The variables are the members of two objects, either of which may be NULL. The strings in `foreign` are foreign.
 * An exception gives TN_ERROR_INVALID and a limit TN_ERROR_FORMAT, with a message that begins with the line. */
tn_status tn__jinja_render(const tn__jinja *jinja, const json_t *own, const json_t *foreign, tn__rendering *result,
                           tn_error *error);

#endif
