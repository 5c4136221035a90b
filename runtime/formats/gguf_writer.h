/* Builds the header of a GGUF v3 file in memory. Keys and tensors may come in any mix, and only the last call can
 * fail. The caller writes the header, and then each tensor's bytes at its offset, with zeros between. */
#ifndef TENON_FORMATS_GGUF_WRITER_H
#define TENON_FORMATS_GGUF_WRITER_H

#include "formats/buffer.h"
#include "formats/model.h"

/* Starts as all zeros. */
typedef struct tn__gguf_writer {
    tn__buffer keys;
    tn__buffer tensors;
    const char *family; /* unless NULL, it and a dot go before each key */
    uint64_t key_count;
    uint64_t tensor_count;
    uint64_t data_bytes; /* that follow the header, with the padding after every tensor */
} tn__gguf_writer;

void tn__gguf_put_u32(tn__gguf_writer *writer, const char *key, uint32_t value);
void tn__gguf_put_f32(tn__gguf_writer *writer, const char *key, float value);
void tn__gguf_put_bool(tn__gguf_writer *writer, const char *key, bool value);
void tn__gguf_put_string(tn__gguf_writer *writer, const char *key, const char *value);

/* Copies a key of another file. */
void tn__gguf_put_entry(tn__gguf_writer *writer, const tn__gguf_entry *entry);

/* Exactly `count` items of that kind must follow before the next key. */
void tn__gguf_begin_array(tn__gguf_writer *writer, const char *key, tn__gguf_kind kind, uint64_t count);
void tn__gguf_put_number_item(tn__gguf_writer *writer, tn__gguf_kind kind, const void *item);
void tn__gguf_put_string_item(tn__gguf_writer *writer, tn__text item);

/* Sets the tensor's `bytes`, and its `offset` from the end of the header. */
void tn__gguf_put_tensor(tn__gguf_writer *writer, tn__tensor *tensor);

/* Makes the result the header of `file`, a generated one, and sets its size. Frees the writer's buffers, whatever
 * the outcome. */
tn_status tn__gguf_finish(tn__gguf_writer *writer, tn__file *file, tn_error *error);
void tn__gguf_discard(tn__gguf_writer *writer);

#endif
