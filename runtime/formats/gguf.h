/* The metadata of a GGUF file. Everything points into the file's mapping, and was bounds-checked when parsed. */
#ifndef TENON_FORMATS_GGUF_H
#define TENON_FORMATS_GGUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum tn__gguf_kind {
    TN__GGUF_U8 = 0,
    TN__GGUF_I8 = 1,
    TN__GGUF_U16 = 2,
    TN__GGUF_I16 = 3,
    TN__GGUF_U32 = 4,
    TN__GGUF_I32 = 5,
    TN__GGUF_F32 = 6,
    TN__GGUF_BOOL = 7,
    TN__GGUF_STRING = 8,
    TN__GGUF_ARRAY = 9,
    TN__GGUF_U64 = 10,
    TN__GGUF_I64 = 11,
    TN__GGUF_F64 = 12,
} tn__gguf_kind;

/* Bytes that are not terminated. */
typedef struct tn__text {
    const char *data;
    size_t length;
} tn__text;

/* A scalar is held as an array of one. */
typedef struct tn__gguf_entry {
    char *key;
    bool is_array;
    tn__gguf_kind kind; /* of the items */
    uint64_t count;
    const uint8_t *items; /* not aligned */
} tn__gguf_entry;

typedef struct tn__gguf tn__gguf;

/* NULL if there is no such key. */
const tn__gguf_entry *tn__gguf_find(const tn__gguf *gguf, const char *key);

/* Item `index` as a number. False if `entry` is NULL, too short or of another kind. Any integer or boolean kind
 * reads as an integer, and those and the float kinds read as a real. */
bool tn__gguf_integer(const tn__gguf_entry *entry, uint64_t index, int64_t *value);
bool tn__gguf_real(const tn__gguf_entry *entry, uint64_t index, double *value);

/* Walks strings: `*cursor` starts as NULL. Call it at most `count` times. False if `entry` is NULL or holds none.
 */
bool tn__gguf_next_string(const tn__gguf_entry *entry, const uint8_t **cursor, tn__text *text);

#endif
