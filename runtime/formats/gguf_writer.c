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
    append_counted(&writer->keys, key, strlen(key));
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

uint64_t tn__gguf_put_tensor(tn__gguf_writer *writer, const char *name, tn_type type, uint32_t rank,
                             const uint64_t *dims) {
    uint64_t offset = writer->data_bytes, elements = 1;
    append_counted(&writer->tensors, name, strlen(name));
    append_u32(&writer->tensors, rank);
    for (uint32_t i = rank; i > 0; i--) {
        append_u64(&writer->tensors, dims[i - 1]);
        elements *= dims[i - 1];
    }
    append_u32(&writer->tensors, type);
    append_u64(&writer->tensors, offset);
    writer->tensor_count++;
    writer->data_bytes += tn_type_bytes(type, elements);
    writer->data_bytes += padding_after(writer->data_bytes);
    return offset;
}

tn_status tn__gguf_finish(tn__gguf_writer *writer, tn__buffer *header, tn_error *error) {
    static const uint8_t zeros[TN__GGUF_DEFAULT_ALIGNMENT];
    *header = (tn__buffer){.failed = writer->keys.failed || writer->tensors.failed};
    tn__buffer_append_string(header, "GGUF");
    append_u32(header, 3);
    append_u64(header, writer->tensor_count);
    append_u64(header, writer->key_count);
    tn__buffer_append(header, writer->keys.data, writer->keys.length);
    tn__buffer_append(header, writer->tensors.data, writer->tensors.length);
    tn__buffer_append(header, zeros, padding_after(header->length));
    free(writer->keys.data);
    free(writer->tensors.data);
    writer->keys = writer->tensors = (tn__buffer){0};
    if (!header->failed)
        return TN_OK;
    free(header->data);
    *header = (tn__buffer){0};
    return TN_FAIL_MEMORY(error);
}
