/* JSON files as people have them, read through Jansson. */
#ifndef TENON_FORMATS_JSON_H
#define TENON_FORMATS_JSON_H

#include <jansson.h>
#include <tenon/status.h>

/* Accepts a byte-order mark and NUL in strings. Integers past 64 bits become reals, Infinity becomes the largest
 * real, and NaN becomes null. `name` heads the message. The caller releases `*json` with json_decref().
 * Keys may hold NUL too, so walk a vocabulary with json_object_keylen_foreach(). */
tn_status tn__json_parse(const char *name, const char *text, size_t length, json_t **json, tn_error *error);

/* Parses `folder`/`name`, which must hold an object. TN_ERROR_NOT_FOUND means that there is no such file. */
tn_status tn__json_load(const char *folder, const char *name, json_t **json, tn_error *error);

#endif
