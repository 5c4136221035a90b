/* What a tool's schema says of its arguments. */
#ifndef TENON_CHAT_SCHEMA_H
#define TENON_CHAT_SCHEMA_H

#include "chat/chat.h"

/* A set of types has a bit for each json_type. */
enum {
    TN__ANY_TYPE = 0xFF,
    TN__STRING_TYPE = 1 << JSON_STRING,
    TN__ARRAY_TYPE = 1 << JSON_ARRAY,
    TN__OBJECT_TYPE = 1 << JSON_OBJECT,
    TN__NUMBER_TYPE = 1 << JSON_INTEGER | 1 << JSON_REAL,
    TN__BOOLEAN_TYPE = 1 << JSON_TRUE | 1 << JSON_FALSE
};

/* What a $ref within `root` leads to: NULL if that is not found, and the schema itself if it has none. The first
 * takes one step, and the second goes on through further references. */
const json_t *tn__follow_reference(const json_t *root, const json_t *schema);
const json_t *tn__resolve_schema(const json_t *root, const json_t *schema);

/* The types that `schema`, which may be NULL, can accept. Adds rough steps to `*work`, unless that is NULL. */
unsigned tn__schema_types(const json_t *root, const json_t *schema, size_t *work);

/* The schema of an object's member, or NULL. */
const json_t *tn__member_schema(const json_t *schema, tn__text key);

/* One of the schema's keywords that rules out values of those types, or NULL. It passes over "type", and over those
 * that are in `handled`, each after a space. */
const char *tn__find_assertion(const json_t *schema, unsigned types, const char *handled);

#endif
