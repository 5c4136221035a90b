/* Opens a path as whichever kind of model it is, and describes the result. */
#include <stdlib.h>
#include <sys/stat.h>

#include "formats/gguf_reader.h"
#include "formats/loading.h"
#include "formats/scaled.h"
#include "formats/text.h"

tn_status tn__model_set_identity(tn_model *model, const char *path, tn__text family, tn_error *error) {
    model->path = strdup(path);
    model->family = strndup(family.data, family.length < TN__MAX_NAME_BYTES ? family.length : TN__MAX_NAME_BYTES);
    if (!model->path || !model->family)
        return TN_FAIL_MEMORY(error);
    tn__make_printable(model->family);
    return TN_OK;
}

static bool stands_for_its_folder(const char *name) {
    return strcmp(name, "config.json") == 0 || strcmp(name, "tokenizer.json") == 0 ||
           strcmp(name, "model.safetensors.index.json") == 0 || tn__ends_with(name, ".safetensors");
}

/* Whoever names a weights file must not get the folder's other weights in silence. */
static tn_status require_among_weights(const tn_model *model, const char *path, tn_error *error) {
    for (uint32_t i = 0; i < model->file_count; i++)
        if (strcmp(tn__path_name(model->files[i]->path), tn__path_name(path)) == 0)
            return TN_OK;
    return TN_FAIL(error, TN_ERROR_FORMAT,
                   "%s: is not among the weights of the model in its folder; name the folder to use those", path);
}

/* The path is cut as written, not resolved: in the hub's cache every file is a link into a folder of blobs. */
static tn_status load_parent_folder(tn_model *model, const char *path, uint32_t flags, tn_error *error) {
    size_t length = (size_t)(tn__path_name(path) - path);
    char *folder = length ? strndup(path, length > 1 ? length - 1 : 1) : strdup(".");
    tn_status status = folder ? tn__load_folder(model, folder, flags, error) : TN_FAIL_MEMORY(error);
    free(folder);
    if (status == TN_OK && !(flags & TN_MODEL_NO_WEIGHTS) && tn__ends_with(path, ".safetensors"))
        status = require_among_weights(model, path, error);
    return status;
}

static tn_status load(tn_model *model, const char *path, uint32_t flags, tn_error *error) {
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    if (exists && S_ISDIR(facts.st_mode))
        return tn__load_folder(model, path, flags, error);
    if (exists && stands_for_its_folder(tn__path_name(path)))
        return load_parent_folder(model, path, flags, error);
    tn__file *file = NULL;
    TN_TRY(tn__file_open(path, &file, error));
    return tn__load_gguf(model, file, flags, error);
}

tn_status tn_model_open(const char *path, uint32_t flags, tn_model **model, tn_error *error) {
    if (model)
        *model = NULL;
    if (!path || !model)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_model_open: the path and the result must not be NULL");
    TN_TRY(tn__accept_flags(flags, TN_MODEL_NO_WEIGHTS, __func__, error));
    if (!*path)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                       "the model's path is empty; name a GGUF file or a model's folder");

    tn_model *opened = calloc(1, sizeof *opened);
    tn_status status = opened ? load(opened, path, flags, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        status = tn__fold_scales(opened, error);
    if (status == TN_OK) {
        *model = opened;
        return TN_OK;
    }
    tn_model_close(opened);
    if (error)
        tn__make_printable(error->message);
    return status;
}

void tn_model_close(tn_model *model) {
    if (!model)
        return;
    for (uint64_t i = 0; i < model->tensor_count; i++)
        free(model->tensors[i].name);
    free(model->tensors);
    free(model->by_name);
    json_decref(model->omitted);
    json_decref(model->config);
    tn__gguf_free(model->gguf);
    for (uint32_t i = 0; i < model->file_count; i++)
        tn__file_close(model->files[i]);
    free(model->files);
    free(model->family);
    free(model->path);
    free(model);
}

void tn_model_get_info(const tn_model *model, tn_model_info *info) {
    tn_model_info full = {
        .size = sizeof full,
        .file_count = model->file_count,
        .format = "safetensors",
        .family = model->family,
        .tensor_count = model->tensor_count,
        .metadata_count = json_object_size(model->config),
    };
    if (model->file_count > 1 && model->files[model->file_count - 1]->generate)
        full.file_count--; /* that of the scaled weights is no file on disk */
    if (model->gguf) {
        full.format = model->gguf->version == 2 ? "GGUF v2" : "GGUF v3";
        full.metadata_count = model->gguf->entry_count;
    }
    for (uint64_t i = 0; i < model->tensor_count; i++) {
        const tn__tensor *tensor = &model->tensors[i];
        uint64_t elements = 1;
        for (uint32_t axis = 0; axis < tensor->rank; axis++)
            elements *= tensor->dims[axis];
        full.parameter_count += elements;
        full.weight_bytes += tensor->bytes;
    }
    tn_copy_sized(info, &full);
}

tn_status tn_model_get_tensor(const tn_model *model, uint64_t index, tn_tensor_info *info, tn_error *error) {
    if (index >= model->tensor_count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s: has %" PRIu64 " tensors, so none with the index %" PRIu64,
                       model->path, model->tensor_count, index);
    const tn__tensor *tensor = &model->tensors[index];
    tn_tensor_info full = {
        .size = sizeof full,
        .type = tensor->type,
        .name = tensor->name,
        .bytes = tensor->bytes,
        .rank = tensor->rank,
    };
    memcpy(full.dims, tensor->dims, sizeof full.dims);
    tn_copy_sized(info, &full);
    return TN_OK;
}
