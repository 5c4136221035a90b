#include "formats/gguf_writer.h"

#include <stdlib.h>

#include "formats/gguf_reader.h"

static void append_u32(tn__buffer *to, uint32_t value) {
    tn__buffer_append(to, &value, sizeof value);
}

static void append_u64(tn__buffer *to, uint64_t value) {
    tn__buffer_append(to, &value, sizeof value);
}

static void append_counted(tn__buffer *to, const char *data, size_t length) {
    append_u64(to, length);
    tn__buffer_append(to, data, length);
}

static uint64_t padding_after(uint64_t bytes) {
    return -bytes % TN__GGUF_DEFAULT_ALIGNMENT;
}

static void begin_key(tn__gguf_writer *writer, const char *key, tn__gguf_kind kind) {
    append_u64(&writer->keys, (writer->family ? strlen(writer->family) + 1 : 0) + strlen(key));
    if (writer->family) {
        tn__buffer_append_string(&writer->keys, writer->family);
        tn__buffer_append_string(&writer->keys, ".");
    }
    tn__buffer_append_string(&writer->keys, key);
    append_u32(&writer->keys, kind);
    writer->key_count++;
}

void tn__gguf_put_number_item(tn__gguf_writer *writer, tn__gguf_kind kind, const void *item) {
    tn__buffer_append(&writer->keys, item, tn__gguf_item_bytes(kind));
}

void tn__gguf_put_string_item(tn__gguf_writer *writer, tn__text item) {
    append_counted(&writer->keys, item.data, item.length);
}

static void put_number(tn__gguf_writer *writer, const char *key, tn__gguf_kind kind, const void *value) {
    begin_key(writer, key, kind);
    tn__gguf_put_number_item(writer, kind, value);
}

void tn__gguf_put_u32(tn__gguf_writer *writer, const char *key, uint32_t value) {
    put_number(writer, key, TN__GGUF_U32, &value);
}

void tn__gguf_put_f32(tn__gguf_writer *writer, const char *key, float value) {
    put_number(writer, key, TN__GGUF_F32, &value);
}

void tn__gguf_put_bool(tn__gguf_writer *writer, const char *key, bool value) {
    put_number(writer, key, TN__GGUF_BOOL, &(uint8_t){value});
}

void tn__gguf_put_string(tn__gguf_writer *writer, const char *key, const char *value) {
    begin_key(writer, key, TN__GGUF_STRING);
    append_counted(&writer->keys, value, strlen(value));
}

void tn__gguf_begin_array(tn__gguf_writer *writer, const char *key, tn__gguf_kind kind, uint64_t count) {
    begin_key(writer, key, TN__GGUF_ARRAY);
    append_u32(&writer->keys, kind);
    append_u64(&writer->keys, count);
}

void tn__gguf_put_entry(tn__gguf_writer *writer, const tn__gguf_entry *entry) {
    if (entry->is_array)
        tn__gguf_begin_array(writer, entry->key, entry->kind, entry->count);
    else
        begin_key(writer, entry->key, entry->kind);
    tn__buffer_append(&writer->keys, entry->items, (size_t)(tn__gguf_items_end(entry) - entry->items));
}

void tn__gguf_put_tensor(tn__gguf_writer *writer, tn__tensor *tensor) {
    uint64_t elements = 1;
    append_counted(&writer->tensors, tensor->name, strlen(tensor->name));
    append_u32(&writer->tensors, tensor->rank);
    for (uint32_t i = tensor->rank; i > 0; i--) {
        append_u64(&writer->tensors, tensor->dims[i - 1]);
        elements *= tensor->dims[i - 1];
    }
    tensor->offset = writer->data_bytes;
    tensor->bytes = tn_type_bytes(tensor->type, elements);
    append_u32(&writer->tensors, tensor->type);
    append_u64(&writer->tensors, tensor->offset);
    writer->tensor_count++;
    writer->data_bytes += tensor->bytes + padding_after(tensor->bytes);
}

void tn__gguf_discard(tn__gguf_writer *writer) {
    free(writer->keys.data);
    free(writer->tensors.data);
    *writer = (tn__gguf_writer){0};
}

tn_status tn__gguf_finish(tn__gguf_writer *writer, tn__file *file, tn_error *error) {
    static const uint8_t zeros[TN__GGUF_DEFAULT_ALIGNMENT];
    tn__buffer header = {.failed = writer->keys.failed || writer->tensors.failed};
    tn__buffer_append_string(&header, "GGUF");
    append_u32(&header, 3);
    append_u64(&header, writer->tensor_count);
    append_u64(&header, writer->key_count);
    tn__buffer_append(&header, writer->keys.data, writer->keys.length);
    tn__buffer_append(&header, writer->tensors.data, writer->tensors.length);
    tn__buffer_append(&header, zeros, padding_after(header.length));
    file->data = (const uint8_t *)header.data;
    file->mapped_bytes = header.length;
    file->size = header.length + writer->data_bytes;
    tn__gguf_discard(writer);
    return header.failed ? TN_FAIL_MEMORY(error) : TN_OK;
}
