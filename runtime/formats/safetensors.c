/* Parses one safetensors file:
 *
 *   u64 header length
 *   {"NAME": {"dtype": "F32", "shape": [...], "data_offsets": [begin, end]}, ..., "__metadata__": {...}}
 *   the data, from whose start the offsets count
 */
#include <errno.h>

#include "formats/loading.h"
#include "formats/sniff.h"
#include "formats/text.h"

enum { MAX_HEADER_BYTES = 100 * 1000 * 1000 }; /* the format's own limit */

/* Safetensors spells the plain types as TN_TYPES does. */
static bool find_type(const char *dtype, tn_type *type) {
    static const tn_type plain[] = {TN_TYPE_F32, TN_TYPE_F16, TN_TYPE_BF16, TN_TYPE_F64,
                                    TN_TYPE_I8,  TN_TYPE_I16, TN_TYPE_I32,  TN_TYPE_I64};
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++) {
        *type = plain[i];
        if (strcmp(dtype, tn_type_describe(*type).name) == 0)
            return true;
    }
    return false;
}

static bool get_count(const json_t *array, size_t index, uint64_t *count) {
    const json_t *item = json_array_get(array, index);
    *count = (uint64_t)json_integer_value(item);
    return json_is_integer(item) && json_integer_value(item) >= 0;
}

/* Past TN_MAX_RANK, the outer dimensions are multiplied into one, which moves no byte. */
static bool read_shape(const json_t *shape, tn__tensor *tensor) {
    size_t rank = json_array_size(shape), folded = rank > TN_MAX_RANK ? rank - TN_MAX_RANK : 0;
    tensor->rank = (uint32_t)(rank - folded);
    tensor->dims[0] = 1;
    for (size_t i = 0; i < rank; i++) {
        uint64_t length = 0;
        if (!get_count(shape, i, &length))
            return false;
        if (i > folded)
            tensor->dims[i - folded] = length;
        else if (__builtin_mul_overflow(tensor->dims[0], length, &tensor->dims[0]))
            return false;
    }
    return json_is_array(shape);
}

static tn_status omit(tn_model *model, const char *name, json_t *dtype, tn_error *error) {
    if (!model->omitted)
        model->omitted = json_object();
    return json_object_set(model->omitted, name, dtype) == 0 ? TN_OK : TN_FAIL_MEMORY(error);
}

static tn_status add_entry(tn_model *model, const tn__file *file, uint64_t data_start, const char *name,
                           const json_t *entry, tn_error *error) {
    size_t name_length = strlen(name);
    if (name_length > TN__MAX_NAME_BYTES || !tn__is_printable(name, name_length))
        return TN__FAIL_DAMAGED(error, file, "a tensor's name is not text, or is past the limit of %d bytes",
                                TN__MAX_NAME_BYTES);
    tn__tensor tensor = {.name = (char *)name, .file = file};
    json_t *dtype = json_object_get(entry, "dtype");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    uint64_t begin = 0, end = 0;
    if (!json_is_string(dtype) || !tn__is_printable(json_string_value(dtype), json_string_length(dtype)))
        return TN__FAIL_DAMAGED(error, file, "tensor %s has no valid dtype", name);
    if (!read_shape(json_object_get(entry, "shape"), &tensor))
        return TN__FAIL_DAMAGED(error, file, "tensor %s has no valid shape", name);
    if (json_array_size(offsets) != 2 || !get_count(offsets, 0, &begin) || !get_count(offsets, 1, &end) ||
        end < begin)
        return TN__FAIL_DAMAGED(error, file, "tensor %s has no valid data_offsets", name);
    tensor.offset = data_start + begin;
    tensor.bytes = end - begin;
    TN_TRY(tn__tensor_check_extent(&tensor, error));

    if (!find_type(json_string_value(dtype), &tensor.type)) {
        TN_TRY(omit(model, name, dtype, error));
        /* Bytes may be part of a scaled weight, so they are listed until tn__fold_scales() has seen them. */
        if (strcmp(json_string_value(dtype), "U8") != 0 && strncmp(json_string_value(dtype), "F8_", 3) != 0)
            return TN_OK;
        tensor.type = TN_TYPE_I8;
    }
    TN_TRY(tn__model_add_tensor(model, &tensor, error));
    uint64_t needed = model->tensors[model->tensor_count - 1].bytes;
    if (needed != tensor.bytes)
        return TN__FAIL_DAMAGED(error, file, "tensor %s has %" PRIu64 " bytes, and its shape takes %" PRIu64, name,
                                tensor.bytes, needed);
    return TN_OK;
}

static tn_status find_data_start(const tn__file *file, uint64_t *data_start, tn_error *error) {
    uint64_t length = 0;
    memcpy(&length, file->data, file->size < sizeof length ? file->size : sizeof length);
    if (length > MAX_HEADER_BYTES || (file->size > sizeof length && file->data[sizeof length] != '{')) {
        tn__sniff_explain(file, "a safetensors file with a header of up to 100 MB", error);
        return TN_ERROR_FORMAT;
    }
    *data_start = sizeof length + length;
    if (*data_start > file->size)
        return TN__FAIL_TRUNCATED(error, file, "the header runs to byte %" PRIu64, *data_start);
    return TN_OK;
}

tn_status tn__read_safetensors(tn_model *model, const tn__file *file, tn_error *error) {
    uint64_t data_start = 0;
    TN_TRY(find_data_start(file, &data_start, error));
    json_error_t problem;
    errno = 0;
    json_t *header = json_loadb((const char *)file->data + sizeof(uint64_t), data_start - sizeof(uint64_t),
                                JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (!header && (!problem.text[0] || json_error_code(&problem) == json_error_out_of_memory || errno == ENOMEM))
        return TN_FAIL_MEMORY(error);
    if (!header)
        return TN__FAIL_DAMAGED(error, file, "the header is invalid JSON: %s", problem.text);

    tn_status status = TN_OK;
    for (void *at = json_object_iter(header); at && status == TN_OK; at = json_object_iter_next(header, at))
        if (strcmp(json_object_iter_key(at), "__metadata__") != 0)
            status =
                add_entry(model, file, data_start, json_object_iter_key(at), json_object_iter_value(at), error);
    json_decref(header);
    return status;
}
