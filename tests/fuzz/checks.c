#include <jansson.h>

#include "formats/text.h"
#include "fuzz.h"

tn_error said;

void broken(const char *file, int line, const char *promise, const char *detail) {
    fprintf(stderr, "%s:%d: broken: %s%s%s\n", file, line, promise, *detail ? ": " : "", detail);
    abort();
}

/* No input is large enough to deserve running out of memory. */
bool check_outcome(tn_status status, const char *file, int line) {
    if (status == TN_ERROR_HOST_MEMORY)
        broken(file, line, "memory does not run out", said.message);
    if (status != TN_OK && (!said.message[0] || strchr(said.message, '\n')))
        broken(file, line, "a refusal has a message of one line", said.message);
    return status == TN_OK;
}

bool is_utf8(const char *text, size_t length) {
    for (size_t at = 0, count; at < length; at += count)
        if (!(count = tn__utf8_character_length(text + at, length - at)))
            return false;
    return true;
}

/* What is JSON, but more than Jansson can hold, gets the benefit of the doubt. */
bool is_json(const char *text, size_t length) {
    json_error_t problem;
    json_t *json = json_loadb(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    json_decref(json);
    return json || json_error_code(&problem) == json_error_null_byte_in_key ||
           json_error_code(&problem) == json_error_numeric_overflow;
}
