/* What a tool's schema says of the types of its arguments. */
#ifndef TENON_CHAT_SCHEMA_H
#define TENON_CHAT_SCHEMA_H

#include <jansson.h>

/* A set of types has a bit for each json_type. */
enum {
    TN__ANY_TYPE = 0xFF,
    TN__STRING_TYPE = 1 << JSON_STRING,
    TN__BOOLEAN_TYPE = 1 << JSON_TRUE | 1 << JSON_FALSE
};

/* What a $ref within `root` leads to, or else the schema itself. */
const json_t *tn__resolve_schema(const json_t *root, const json_t *schema);

/* The types that `schema`, which may be NULL, can accept. */
unsigned tn__schema_types(const json_t *root, const json_t *schema);

#endif
