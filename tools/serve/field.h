/* Reading a request's JSON. A field knows its path, so whatever is wrong with it becomes a 400 that names it. A
 * null counts as absent, and a reader gives its fallback for a field that is absent or wrong. */
#ifndef TENON_SERVE_FIELD_H
#define TENON_SERVE_FIELD_H

#include "problem.h"

typedef struct field {
    json_t *json; /* NULL if it is absent */
    problem *problem;
    char path[FIELD_LENGTH];
} field;

/* An integer past 64 bits, as schemas have for a maximum, becomes a real. `error` may be NULL. */
json_t *parse_json(const char *text, size_t length, json_error_t *error);
/* A request's body, which must be an object, or empty. The caller releases its `json`. */
field parse_body(const char *text, size_t length, problem *found);

field member_of(field object, const char *name);
/* The member of the first name, or else that of the second. */
field either_of(field object, const char *name, const char *other_name);
field item_of(field list, size_t index);
/* 0 once there is a problem, which ends a loop over the items. */
size_t length_of(field list);

field required(field self);
bool as_bool(field self, bool fallback);
int64_t as_integer(field self, int64_t fallback, int64_t least, int64_t most);
double as_real(field self, double fallback, double least, double most);
/* Refuses a NUL. as_json() with JSON_STRING takes any string. */
const char *as_text(field self, const char *fallback);
json_t *as_json(field self, json_type type);
/* The place of its text among `names`, which end with NULL. */
int as_choice(field self, int fallback, const char *const *names);

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define REFUSE_FIELD(self, ...) refuse((self).problem, 400, (self).path, __VA_ARGS__)

/* An option that is not implemented, and so is refused unless it is empty or has the value that changes nothing. */
typedef struct unsupported {
    const char *name;
    const char *harmless; /* as JSON, or NULL */
} unsupported;

/* The list ends with a NULL name. */
void refuse_unsupported(field object, const unsupported *list);

#endif
