/* The tables of a model's files and tensors, with the checks that hold for every format. */
#include <stdlib.h>

#include "formats/loading.h"

tn_status tn__model_add_file(tn_model *model, tn__file *file, tn_error *error) {
    tn__file **files = realloc(model->files, (model->file_count + 1) * sizeof(tn__file *));
    if (!files) {
        tn__file_close(file);
        return TN_FAIL_MEMORY(error);
    }
    model->files = files;
    files[model->file_count++] = file;
    return TN_OK;
}

static tn_status measure(tn__tensor *tensor, tn_error *error) {
    tn_type_info type = tn_type_describe(tensor->type);
    if (!type.name)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "%s: tensor %s has the unknown type number %" PRIu32
                       "; use another quantisation of this model, or a newer Tenon",
                       tensor->file->path, tensor->name, tensor->type);
    /* An empty dimension must not hide an absurd one, so it counts as 1 towards the limit. */
    uint64_t elements = 1, extent = 1;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        if (tensor->dims[i] > TN__MAX_ELEMENTS / extent)
            return TN__FAIL_DAMAGED(error, tensor->file, "tensor %s is past the limit of 2^40 elements",
                                    tensor->name);
        extent *= tensor->dims[i] ? tensor->dims[i] : 1;
        elements *= tensor->dims[i];
    }
    uint64_t row_length = tensor->dims[tensor->rank - 1];
    if (row_length % type.block_length)
        return TN__FAIL_DAMAGED(error, tensor->file,
                                "tensor %s has rows of %" PRIu64 ", which are not whole %s blocks of %" PRIu32,
                                tensor->name, row_length, type.name, type.block_length);
    tensor->bytes = tn_type_bytes(tensor->type, elements);
    return TN_OK;
}

tn_status tn__model_add_tensor(tn_model *model, const tn__tensor *tensor, tn_error *error) {
    if (model->tensor_count == TN__MAX_TENSORS)
        return TN__FAIL_DAMAGED(error, tensor->file, "the model is past the limit of %d tensors", TN__MAX_TENSORS);
    tn__tensor added = *tensor;
    if (added.rank == 0)
        added.dims[added.rank++] = 1;
    TN_TRY(measure(&added, error));

    if (model->tensor_count == model->tensor_capacity) {
        uint64_t capacity = model->tensor_capacity * 2 + 64;
        tn__tensor *tensors = realloc(model->tensors, capacity * sizeof *tensors);
        if (!tensors)
            return TN_FAIL_MEMORY(error);
        model->tensors = tensors;
        model->tensor_capacity = capacity;
    }
    added.name = strdup(tensor->name);
    if (!added.name)
        return TN_FAIL_MEMORY(error);
    model->tensors[model->tensor_count++] = added;
    return TN_OK;
}

tn_status tn__tensor_check_extent(const tn__tensor *tensor, tn_error *error) {
    uint64_t end = tensor->offset + tensor->bytes;
    if (end > tensor->file->size)
        return TN__FAIL_TRUNCATED(error, tensor->file, "tensor %s ends at byte %" PRIu64, tensor->name, end);
    return TN_OK;
}

static int compare_names(const void *left, const void *right) {
    return strcmp((*(const tn__tensor *const *)left)->name, (*(const tn__tensor *const *)right)->name);
}

/* An empty tensor sorts before one that starts at the same byte. */
static int compare_places(const void *left, const void *right) {
    const tn__tensor *a = *(const tn__tensor *const *)left, *b = *(const tn__tensor *const *)right;
    if (a->file != b->file)
        return strcmp(a->file->path, b->file->path);
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

tn_status tn__model_index_tensors(tn_model *model, tn_error *error) {
    uint64_t count = model->tensor_count;
    const tn__tensor **order = model->by_name = calloc(count + 1, sizeof(tn__tensor *));
    if (!order)
        return TN_FAIL_MEMORY(error);
    for (uint64_t i = 0; i < count; i++)
        order[i] = &model->tensors[i];

    qsort(order, count, sizeof(tn__tensor *), compare_places);
    for (uint64_t i = 1; i < count; i++) {
        const tn__tensor *a = order[i - 1], *b = order[i];
        if (a->file == b->file && a->offset + a->bytes > b->offset)
            return TN__FAIL_DAMAGED(error, a->file, "tensors %s and %s overlap", a->name, b->name);
    }

    qsort(order, count, sizeof(tn__tensor *), compare_names);
    for (uint64_t i = 1; i < count; i++) {
        const tn__tensor *a = order[i - 1], *b = order[i];
        if (strcmp(a->name, b->name) != 0)
            continue;
        if (a->file == b->file)
            return TN__FAIL_DAMAGED(error, a->file, "tensor %s appears twice", a->name);
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "%s: tensor %s is also in %s; download all the files again, from one revision",
                       b->file->path, a->name, a->file->path);
    }
    return TN_OK;
}

static int compare_to_name(const void *name, const void *entry) {
    return strcmp(name, (*(const tn__tensor *const *)entry)->name);
}

const tn__tensor *tn__model_find_tensor(const tn_model *model, const char *name) {
    if (model->tensor_count == 0)
        return NULL;
    const tn__tensor *const *found =
        bsearch(name, model->by_name, model->tensor_count, sizeof(tn__tensor *), compare_to_name);
    return found ? *found : NULL;
}

tn_status tn__model_need_tensor(const tn_model *model, const char *name, const tn__tensor **tensor,
                                tn_error *error) {
    *tensor = tn__model_find_tensor(model, name);
    if (*tensor)
        return TN_OK;
    const char *dtype = json_string_value(json_object_get(model->omitted, name));
    if (dtype)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "%s: tensor %s has the dtype %s, which Tenon does not read; use a GGUF, or the model's "
                       "BF16, F16 or F32 weights",
                       model->path, name, dtype);
    if (model->tensor_count == 0)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s: holds no weights; name a whole model", model->path);
    return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s: tensor %s is missing; download or convert the model again",
                   model->path, name);
}
