/* Reads the values of a parsed GGUF. */
#include <stdlib.h>

#include "formats/gguf_reader.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Model files are read in place, which takes a little-endian host"
#endif

uint32_t tn__gguf_item_bytes(uint32_t kind) {
    static const uint8_t bytes[] = {
        [TN__GGUF_U8] = 1,  [TN__GGUF_I8] = 1,  [TN__GGUF_BOOL] = 1, [TN__GGUF_U16] = 2,
        [TN__GGUF_I16] = 2, [TN__GGUF_U32] = 4, [TN__GGUF_I32] = 4,  [TN__GGUF_F32] = 4,
        [TN__GGUF_U64] = 8, [TN__GGUF_I64] = 8, [TN__GGUF_F64] = 8,
    };
    return kind < sizeof bytes ? bytes[kind] : 0;
}

static int compare_to_key(const void *key, const void *entry) {
    return strcmp(key, (*(const tn__gguf_entry *const *)entry)->key);
}

const tn__gguf_entry *tn__gguf_find(const tn__gguf *gguf, const char *key) {
    if (!gguf)
        return NULL;
    const tn__gguf_entry *const *found =
        bsearch(key, gguf->by_key, gguf->entry_count, sizeof(tn__gguf_entry *), compare_to_key);
    return found ? *found : NULL;
}

typedef union number {
    uint64_t u64; /* also any narrower unsigned kind */
    int64_t i64;
    int32_t i32;
    int16_t i16;
    float f32;
    double f64;
} number;

static bool load_number(const tn__gguf_entry *entry, uint64_t index, number *item) {
    uint32_t bytes = entry && index < entry->count ? tn__gguf_item_bytes(entry->kind) : 0;
    item->u64 = 0;
    if (bytes)
        memcpy(item, entry->items + index * bytes, bytes);
    return bytes != 0;
}

bool tn__gguf_integer(const tn__gguf_entry *entry, uint64_t index, int64_t *value) {
    number item;
    if (!load_number(entry, index, &item) || entry->kind == TN__GGUF_F32 || entry->kind == TN__GGUF_F64)
        return false;
    switch (entry->kind) {
    case TN__GGUF_BOOL:
        *value = item.u64 != 0;
        break;
    case TN__GGUF_I8:
        *value = item.i64 < 128 ? item.i64 : item.i64 - 256;
        break;
    case TN__GGUF_I16:
        *value = item.i16;
        break;
    case TN__GGUF_I32:
        *value = item.i32;
        break;
    case TN__GGUF_I64:
        *value = item.i64;
        break;
    default: /* saturating keeps an absurd count absurd, where wrapping could make it look like a flag of -1 */
        *value = item.u64 > INT64_MAX ? INT64_MAX : item.i64;
        break;
    }
    return true;
}

bool tn__gguf_real(const tn__gguf_entry *entry, uint64_t index, double *value) {
    number item;
    int64_t integer = 0;
    if (!load_number(entry, index, &item))
        return false;
    if (entry->kind == TN__GGUF_U64)
        *value = (double)item.u64;
    else if (tn__gguf_integer(entry, index, &integer))
        *value = (double)integer;
    else
        *value = entry->kind == TN__GGUF_F32 ? item.f32 : item.f64;
    return true;
}

bool tn__gguf_next_string(const tn__gguf_entry *entry, const uint8_t **cursor, tn__text *text) {
    if (!entry || entry->kind != TN__GGUF_STRING || entry->count == 0)
        return false;
    const uint8_t *at = *cursor ? *cursor : entry->items;
    uint64_t length;
    memcpy(&length, at, sizeof length);
    *text = (tn__text){(const char *)at + sizeof length, length};
    *cursor = at + sizeof length + length;
    return true;
}

tn__gguf_entry tn__gguf_inner_array(const uint8_t *at) {
    uint32_t kind;
    uint64_t count;
    memcpy(&kind, at, sizeof kind);
    memcpy(&count, at + sizeof kind, sizeof count);
    return (tn__gguf_entry){
        .is_array = true, .kind = (tn__gguf_kind)kind, .count = count, .items = at + sizeof kind + sizeof count};
}

const uint8_t *tn__gguf_skip_item(tn__gguf_kind kind, const uint8_t *at) {
    if (kind == TN__GGUF_STRING) {
        uint64_t length;
        memcpy(&length, at, sizeof length);
        return at + sizeof length + length;
    }
    if (kind != TN__GGUF_ARRAY)
        return at + tn__gguf_item_bytes(kind);
    tn__gguf_entry inner = tn__gguf_inner_array(at);
    return tn__gguf_items_end(&inner);
}

const uint8_t *tn__gguf_items_end(const tn__gguf_entry *entry) {
    const uint8_t *at = entry->items;
    for (uint64_t i = 0; i < entry->count; i++)
        at = tn__gguf_skip_item(entry->kind, at);
    return at;
}
