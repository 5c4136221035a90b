/* Parses one GGUF file:
 *
 *   "GGUF"  u32 version  u64 tensor count  u64 key count
 *   keys     string key, u32 kind, value          an array is: u32 kind, u64 count, items
 *   tensors  string name, u32 rank, u64 dims (innermost first), u32 type, u64 offset into the data
 *   padding to the alignment, then the data       a string is: u64 length, bytes
 */
#ifndef TENON_FORMATS_GGUF_READER_H
#define TENON_FORMATS_GGUF_READER_H

#include "formats/model.h"

enum { TN__GGUF_DEFAULT_ALIGNMENT = 32 };

struct tn__gguf {
    const tn__file *file;
    uint32_t version;
    tn__gguf_entry *entries;       /* in the file's order */
    const tn__gguf_entry **by_key; /* sorted */
    uint64_t entry_count;
    uint64_t tensor_count;
    uint64_t tensor_table; /* its offset in the file */
};

/* Whether the file starts as a GGUF does, as far as it goes. */
bool tn__gguf_has_magic(const tn__file *file);

/* Reads up to the tensor table. `file` must outlive the result. */
tn_status tn__gguf_read_metadata(const tn__file *file, tn__gguf **gguf, tn_error *error);
void tn__gguf_free(tn__gguf *gguf);

/* Adds the file's tensors to `model`. */
tn_status tn__gguf_read_tensors(const tn__gguf *gguf, tn_model *model, tn_error *error);

/* The bytes in one item; 0 for strings, arrays and kinds that do not exist. */
uint32_t tn__gguf_item_bytes(uint32_t kind);

/* Reads the head of an array that is an item of another. */
tn__gguf_entry tn__gguf_inner_array(const uint8_t *at);

/* What follows one item, or all of an entry's. */
const uint8_t *tn__gguf_skip_item(tn__gguf_kind kind, const uint8_t *at);
const uint8_t *tn__gguf_items_end(const tn__gguf_entry *entry);

#endif
