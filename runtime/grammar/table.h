/* Numbers sequences of words from 0, in the order in which they are first seen, and keeps a value for each. */
#ifndef TENON_GRAMMAR_TABLE_H
#define TENON_GRAMMAR_TABLE_H

#include "tokenizer/text.h"

#define TN__NONE UINT32_MAX

/* A buffer as an array. */
#define TN__ITEMS(type, buffer) ((type *)(buffer).data)
#define TN__LENGTH(type, buffer) ((uint32_t)((buffer).length / sizeof(type)))
#define TN__APPEND(type, buffer, ...) tn__buffer_append(&(buffer), &(type){__VA_ARGS__}, sizeof(type))

typedef struct tn__table_entry {
    uint32_t start, length, hash;
    uint32_t value; /* TN__NONE until the owner sets it */
} tn__table_entry;

/* Starts zeroed. A failed allocation sticks. */
typedef struct tn__table {
    tn__buffer words, entries;
    uint32_t *slots;
    uint32_t slot_count, count;
    bool failed;
} tn__table;

/* The number of the key, or TN__NONE if memory ran out. The key must not point into the table. */
uint32_t tn__table_add(tn__table *table, const uint32_t *key, uint32_t length);
void tn__table_free(tn__table *table);

/* Both are valid until the next addition. */
static inline tn__table_entry *tn__table_at(const tn__table *table, uint32_t number) {
    return TN__ITEMS(tn__table_entry, table->entries) + number;
}

static inline const uint32_t *tn__table_key(const tn__table *table, uint32_t number) {
    return TN__ITEMS(uint32_t, table->words) + tn__table_at(table, number)->start;
}

/* Sorts the words, drops repeats, and gives how many are left. */
uint32_t tn__sort_words(uint32_t *words, uint32_t count);

#endif
