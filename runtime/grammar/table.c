#include "grammar/table.h"

static uint32_t *find_slot(const tn__table *table, const uint32_t *key, uint32_t length, uint32_t hash) {
    for (uint32_t index = hash;; index++) {
        uint32_t *slot = &table->slots[index & (table->slot_count - 1)];
        if (*slot == TN__NONE)
            return slot;
        const tn__table_entry *entry = tn__table_at(table, *slot);
        if (entry->hash == hash && entry->length == length &&
            (!length || memcmp(tn__table_key(table, *slot), key, length * sizeof *key) == 0))
            return slot;
    }
}

static bool grow(tn__table *table) {
    uint32_t slot_count = table->slot_count ? 2 * table->slot_count : 64;
    uint32_t *slots = tn__buffer_reserve(&table->words, 0) ? malloc(slot_count * sizeof *slots) : NULL;
    if (!slots)
        return false;
    memset(slots, 0xFF, slot_count * sizeof *slots);
    for (uint32_t i = 0; i < table->count; i++) {
        uint32_t index = tn__table_at(table, i)->hash;
        while (slots[index & (slot_count - 1)] != TN__NONE)
            index++;
        slots[index & (slot_count - 1)] = i;
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    return true;
}

uint32_t tn__table_add(tn__table *table, const uint32_t *key, uint32_t length) {
    table->failed = table->failed || (2 * table->count >= table->slot_count && !grow(table));
    if (table->failed)
        return TN__NONE;
    uint64_t mixed = length;
    for (uint32_t i = 0; i < length; i++)
        mixed = (mixed ^ mixed >> 29 ^ key[i]) * 0x9E3779B97F4A7C15;
    uint32_t hash = (uint32_t)(mixed >> 32), *slot = find_slot(table, key, length, hash);
    if (*slot != TN__NONE)
        return *slot;
    TN__APPEND(tn__table_entry, table->entries, TN__LENGTH(uint32_t, table->words), length, hash, TN__NONE);
    if (length)
        tn__buffer_append(&table->words, key, length * sizeof *key);
    table->failed = table->entries.failed || table->words.failed;
    return table->failed ? TN__NONE : (*slot = table->count++);
}

void tn__table_free(tn__table *table) {
    free(table->words.data);
    free(table->entries.data);
    free(table->slots);
    *table = (tn__table){0};
}

static int compare_words(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

uint32_t tn__sort_words(uint32_t *words, uint32_t count) {
    if (count < 2)
        return count;
    qsort(words, count, sizeof *words, compare_words);
    uint32_t kept = 1;
    for (uint32_t i = 1; i < count; i++)
        if (words[i] != words[kept - 1])
            words[kept++] = words[i];
    return kept;
}
