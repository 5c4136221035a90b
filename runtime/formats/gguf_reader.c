#include "formats/gguf_reader.h"

#include <stdlib.h>

#include "formats/loading.h"
#include "formats/sniff.h"
#include "formats/text.h"

enum {
    MAX_KEYS = 1 << 16,
    MAX_ARRAY_ITEMS = 1 << 26,
    MAX_ARRAY_DEPTH = 8,
    MAX_STRING_BYTES = 1 << 30,
    MAX_ALIGNMENT = 1 << 30,
};
#define MAX_OFFSET (UINT64_C(1) << 60)

typedef struct reader {
    const tn__file *file;
    uint64_t at;
    tn_error *error;
} reader;

/* Every other read goes through this one. */
static tn_status skip(reader *in, uint64_t count) {
    if (count > in->file->mapped_bytes - in->at)
        return TN__FAIL_TRUNCATED(in->error, in->file, "the header runs to byte %" PRIu64 " or beyond",
                                  in->at + count);
    in->at += count;
    return TN_OK;
}

static tn_status take(reader *in, void *to, size_t count) {
    TN_TRY(skip(in, count));
    memcpy(to, in->file->data + in->at - count, count);
    return TN_OK;
}

static tn_status take_count(reader *in, uint64_t *count, uint64_t limit, const char *what) {
    TN_TRY(take(in, count, sizeof *count));
    if (*count > limit)
        return TN__FAIL_DAMAGED(in->error, in->file,
                                "byte %" PRIu64 " claims %" PRIu64 " %s, past the limit of %" PRIu64,
                                in->at - sizeof *count, *count, what, limit);
    return TN_OK;
}

static tn_status take_name(reader *in, char name[TN__MAX_NAME_BYTES + 1]) {
    uint64_t length = 0;
    TN_TRY(take_count(in, &length, TN__MAX_NAME_BYTES, "bytes in a name"));
    TN_TRY(take(in, name, length));
    name[length] = '\0';
    if (length == 0 || !tn__is_printable(name, length))
        return TN__FAIL_DAMAGED(in->error, in->file, "the name at byte %" PRIu64 " is empty or not text",
                                in->at - length);
    return TN_OK;
}

static tn_status take_kind(reader *in, const char *key, tn__gguf_kind *kind) {
    uint32_t number = 0;
    TN_TRY(take(in, &number, sizeof number));
    if (number > TN__GGUF_F64)
        return TN__FAIL_DAMAGED(in->error, in->file, "key %s has the unknown value kind %" PRIu32, key, number);
    *kind = (tn__gguf_kind)number;
    return TN_OK;
}

static tn_status take_array_head(reader *in, const char *key, tn__gguf_kind *kind, uint64_t *count) {
    TN_TRY(take_kind(in, key, kind));
    return take_count(in, count, MAX_ARRAY_ITEMS, "items in an array");
}

static tn_status skip_items(reader *in, const char *key, tn__gguf_kind kind, uint64_t count, int depth) {
    if (depth > MAX_ARRAY_DEPTH)
        return TN__FAIL_DAMAGED(in->error, in->file, "key %s nests arrays past the limit of %d", key,
                                MAX_ARRAY_DEPTH);
    if (tn__gguf_item_bytes(kind))
        return skip(in, count * tn__gguf_item_bytes(kind));
    for (uint64_t i = 0; i < count; i++) {
        uint64_t length = 0;
        if (kind == TN__GGUF_STRING) {
            TN_TRY(take_count(in, &length, MAX_STRING_BYTES, "bytes in a string"));
            TN_TRY(skip(in, length));
        } else {
            tn__gguf_kind inner_kind = TN__GGUF_U8;
            TN_TRY(take_array_head(in, key, &inner_kind, &length));
            TN_TRY(skip_items(in, key, inner_kind, length, depth + 1));
        }
    }
    return TN_OK;
}

static tn_status take_entry(reader *in, tn__gguf_entry *entry) {
    char key[TN__MAX_NAME_BYTES + 1];
    TN_TRY(take_name(in, key));
    TN_TRY(take_kind(in, key, &entry->kind));
    entry->count = 1;
    entry->is_array = entry->kind == TN__GGUF_ARRAY;
    if (entry->is_array)
        TN_TRY(take_array_head(in, key, &entry->kind, &entry->count));
    entry->items = in->file->data + in->at;
    TN_TRY(skip_items(in, key, entry->kind, entry->count, 1));
    entry->key = strdup(key);
    return entry->key ? TN_OK : TN_FAIL_MEMORY(in->error);
}

bool tn__gguf_has_magic(const tn__file *file) {
    return memcmp(file->data, "GGUF", file->mapped_bytes < 4 ? file->mapped_bytes : 4) == 0;
}

static tn_status take_version(reader *in, uint32_t *version) {
    const char *path = in->file->path;
    if (!tn__gguf_has_magic(in->file)) {
        tn__sniff_explain(in->file, "a GGUF file", in->error);
        return TN_ERROR_FORMAT;
    }
    TN_TRY(skip(in, 4));
    TN_TRY(take(in, version, sizeof *version));
    if (*version == 2 || *version == 3)
        return TN_OK;
    if (*version == 0)
        return TN__FAIL_DAMAGED(in->error, in->file, "there is no GGUF version %" PRIu32, *version);
    if (*version == 1)
        return TN_FAIL(in->error, TN_ERROR_UNSUPPORTED,
                       "%s: is GGUF version 1, and Tenon reads versions 2 and 3; download a newer conversion",
                       path);
    if ((*version & 0xffffff) == 0)
        return TN_FAIL(in->error, TN_ERROR_UNSUPPORTED,
                       "%s: is a big-endian GGUF, which Tenon does not read; download the little-endian file",
                       path);
    return TN_FAIL(in->error, TN_ERROR_UNSUPPORTED,
                   "%s: is GGUF version %" PRIu32 ", and Tenon reads versions 2 and 3; try a newer Tenon", path,
                   *version);
}

static int compare_keys(const void *left, const void *right) {
    return strcmp((*(const tn__gguf_entry *const *)left)->key, (*(const tn__gguf_entry *const *)right)->key);
}

static tn_status take_metadata(reader *in, tn__gguf *gguf) {
    uint64_t count = 0;
    TN_TRY(take_version(in, &gguf->version));
    TN_TRY(take_count(in, &gguf->tensor_count, TN__MAX_TENSORS, "tensors"));
    TN_TRY(take_count(in, &count, MAX_KEYS, "keys"));
    gguf->entries = calloc(count + 1, sizeof *gguf->entries);
    gguf->by_key = calloc(count + 1, sizeof(tn__gguf_entry *));
    if (!gguf->entries || !gguf->by_key)
        return TN_FAIL_MEMORY(in->error);
    gguf->entry_count = count;
    for (uint64_t i = 0; i < count; i++) {
        TN_TRY(take_entry(in, &gguf->entries[i]));
        gguf->by_key[i] = &gguf->entries[i];
    }
    gguf->tensor_table = in->at;

    qsort(gguf->by_key, count, sizeof(tn__gguf_entry *), compare_keys);
    for (uint64_t i = 1; i < count; i++)
        if (compare_keys(&gguf->by_key[i - 1], &gguf->by_key[i]) == 0)
            return TN__FAIL_DAMAGED(in->error, in->file, "key %s appears twice", gguf->by_key[i]->key);
    return TN_OK;
}

tn_status tn__gguf_read_metadata(const tn__file *file, tn__gguf **gguf, tn_error *error) {
    *gguf = NULL;
    tn__gguf *parsed = calloc(1, sizeof *parsed);
    if (!parsed)
        return TN_FAIL_MEMORY(error);
    parsed->file = file;
    reader in = {file, 0, error};
    tn_status status = take_metadata(&in, parsed);
    if (status == TN_OK)
        *gguf = parsed;
    else
        tn__gguf_free(parsed);
    return status;
}

void tn__gguf_free(tn__gguf *gguf) {
    if (!gguf)
        return;
    for (uint64_t i = 0; i < gguf->entry_count; i++)
        free(gguf->entries[i].key);
    free(gguf->entries);
    free(gguf->by_key);
    free(gguf);
}

static tn_status find_alignment(const tn__gguf *gguf, uint64_t *alignment, tn_error *error) {
    const tn__gguf_entry *entry = tn__gguf_find(gguf, "general.alignment");
    int64_t value = TN__GGUF_DEFAULT_ALIGNMENT;
    if (entry && (!tn__gguf_integer(entry, 0, &value) || value < 1 || value > MAX_ALIGNMENT || value & (value - 1)))
        return TN__FAIL_DAMAGED(error, gguf->file, "%s is not a power of two up to 2^30", entry->key);
    *alignment = (uint64_t)value;
    return TN_OK;
}

/* Leaves the offset relative to the data, whose start is known only after the last tensor. */
static tn_status take_tensor(reader *in, uint64_t alignment, tn_model *model) {
    char name[TN__MAX_NAME_BYTES + 1];
    tn__tensor tensor = {.name = name, .file = in->file};
    TN_TRY(take_name(in, name));
    TN_TRY(take(in, &tensor.rank, sizeof tensor.rank));
    if (tensor.rank > TN_MAX_RANK)
        return TN__FAIL_DAMAGED(in->error, in->file, "tensor %s has %" PRIu32 " dimensions, past the limit of %d",
                                name, tensor.rank, TN_MAX_RANK);
    for (uint32_t i = tensor.rank; i > 0; i--)
        TN_TRY(take(in, &tensor.dims[i - 1], sizeof *tensor.dims));
    TN_TRY(take(in, &tensor.type, sizeof tensor.type));
    /* These numbers are Tenon's own, and do not mean those types in a file. */
    if (tensor.type >= TN_TYPE_F8_SCALED && tn_type_describe(tensor.type).name)
        return TN_FAIL(in->error, TN_ERROR_UNSUPPORTED,
                       "%s: tensor %s has the unknown type number %" PRIu32
                       "; use another quantisation of this model",
                       in->file->path, name, tensor.type);
    TN_TRY(take(in, &tensor.offset, sizeof tensor.offset));
    if (tensor.offset > MAX_OFFSET)
        return TN__FAIL_DAMAGED(in->error, in->file, "tensor %s has the absurd offset %" PRIu64, name,
                                tensor.offset);
    if (tensor.offset % alignment)
        return TN__FAIL_DAMAGED(in->error, in->file, "tensor %s at offset %" PRIu64 " is not aligned to %" PRIu64,
                                name, tensor.offset, alignment);
    return tn__model_add_tensor(model, &tensor, in->error);
}

tn_status tn__gguf_read_tensors(const tn__gguf *gguf, tn_model *model, tn_error *error) {
    uint64_t alignment = 0, first = model->tensor_count;
    TN_TRY(find_alignment(gguf, &alignment, error));
    reader in = {gguf->file, gguf->tensor_table, error};
    for (uint64_t i = 0; i < gguf->tensor_count; i++)
        TN_TRY(take_tensor(&in, alignment, model));

    uint64_t data_start = (in.at + alignment - 1) & ~(alignment - 1);
    for (uint64_t i = first; i < model->tensor_count; i++) {
        model->tensors[i].offset += data_start;
        TN_TRY(tn__tensor_check_extent(&model->tensors[i], error));
    }
    return TN_OK;
}
