/* A growing array of items of one size. */
#ifndef TENON_CORE_ARRAY_H
#define TENON_CORE_ARRAY_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Zero is the empty array. Free `items` with free(). */
typedef struct tn__array {
    void *items;
    uint32_t count;
    uint32_t capacity;
} tn__array;

/* False if there is no memory, which leaves the array as it was. */
static inline bool tn__array_append(tn__array *array, const void *items, size_t count, size_t item_size) {
    if (count == 0)
        return true;
    if (count > UINT32_MAX / 4 || array->count > UINT32_MAX / 4)
        return false;
    if (!array->items || array->count + count > array->capacity) {
        size_t capacity = 2 * (array->count + count);
        void *grown = realloc(array->items, capacity * item_size);
        if (!grown)
            return false;
        array->items = grown;
        array->capacity = (uint32_t)capacity;
    }
    memcpy((char *)array->items + array->count * item_size, items, count * item_size);
    array->count += (uint32_t)count;
    return true;
}

#define TN__PUSH(array, item) tn__array_append(array, item, 1, sizeof *(item))

#endif
