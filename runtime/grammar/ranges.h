/* Sets of characters or of token ids, as buffers of ranges. */
#ifndef TENON_GRAMMAR_RANGES_H
#define TENON_GRAMMAR_RANGES_H

#include "grammar/table.h"

enum { TN__FIRST_SURROGATE = 0xD800, TN__LAST_SURROGATE = 0xDFFF, TN__LAST_CHARACTER = 0x10FFFF };

typedef struct tn__range {
    uint32_t first, last;
} tn__range;

static inline void tn__ranges_add(tn__buffer *ranges, uint32_t first, uint32_t last) {
    TN__APPEND(tn__range, *ranges, first, last);
}

/* Sorts the ranges and joins those that touch. */
void tn__ranges_tidy(tn__buffer *ranges);

/* Turns them into the rest of 0 to `last`, tidied. */
void tn__ranges_invert(tn__buffer *ranges, uint32_t last);

/* Reads `count` hexadecimal digits at `*at` and steps past them, or is false. */
bool tn__read_hex(tn__text text, size_t *at, uint32_t count, uint32_t *value);

#endif
