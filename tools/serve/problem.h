/* Why a request gets no answer. A problem keeps the first cause that it is given, so a reader of many fields need
 * only look at the end. */
#ifndef TENON_SERVE_PROBLEM_H
#define TENON_SERVE_PROBLEM_H

#include "../console.h"

enum { FIELD_LENGTH = 96 };

typedef struct problem {
    unsigned status; /* of HTTP; 0 while all is well */
    char field[FIELD_LENGTH];
    tn_error error;
    size_t prompt_count, context_length; /* of a prompt that does not fit */
} problem;

/* These return false, for the caller to pass on. `field` may be NULL, and otherwise begins the message. */
TN_PRINTF(4) bool refuse(problem *self, unsigned status, const char *field, const char *format, ...);
bool refuse_for_memory(problem *self);
bool refuse_long_prompt(problem *self, const char *field, size_t count, size_t most);

/* True for TN_OK. What the library finds wrong with its input is a 400, and any other failure a 500. */
bool succeeded(problem *self, tn_status status, const char *field, const tn_error *error);

/* The body of the response, in OpenAI's shape. Anthropic's has the same keys, and other words. */
json_t *describe_problem(const problem *self, bool for_anthropic);

#endif
