/* How the readers in this folder fill a tn_model. After a failure, tn_model_close() frees whatever was added. */
#ifndef TENON_FORMATS_LOADING_H
#define TENON_FORMATS_LOADING_H

#include <inttypes.h>

#include "formats/model.h"

enum {
    TN__MAX_TENSORS = 1 << 20,
    TN__MAX_FILES = 10000,
    TN__MAX_NAME_BYTES = 1024, /* of a key or a tensor */
};
#define TN__MAX_ELEMENTS (UINT64_C(1) << 40)

/* Refuses `file` with "PATH: damaged: CAUSE; download it again", or the same with "truncated". */
#define TN__FAIL_DAMAGED(error, file, format, ...)                                                                 \
    TN_FAIL(error, TN_ERROR_FORMAT, "%s: damaged: " format "; download it again", (file)->path, __VA_ARGS__)
#define TN__FAIL_TRUNCATED(error, file, format, ...)                                                               \
    TN_FAIL(error, TN_ERROR_FORMAT, "%s: truncated: " format ", the file has %" PRIu64 "; download it again",      \
            (file)->path, __VA_ARGS__, (file)->size)

/* The model owns `file` from here on, even if this fails. */
tn_status tn__model_add_file(tn_model *model, tn__file *file, tn_error *error);

/* Checks the shape, fills in `bytes` and adds a copy of `tensor` and of its name. A scalar becomes a vector of one.
 * The caller checks that the bytes lie inside the file, with tn__tensor_check_extent(). */
tn_status tn__model_add_tensor(tn_model *model, const tn__tensor *tensor, tn_error *error);
tn_status tn__tensor_check_extent(const tn__tensor *tensor, tn_error *error);

/* After the last tensor: fills `by_name`, and refuses a name or a byte that is used twice. */
tn_status tn__model_index_tensors(tn_model *model, tn_error *error);

/* Each fills all of an empty model. The first owns `file` as tn__model_add_file() does. */
tn_status tn__load_gguf(tn_model *model, tn__file *file, uint32_t flags, tn_error *error);
tn_status tn__load_folder(tn_model *model, const char *folder, uint32_t flags, tn_error *error);

/* Adds the tensors of one of the model's files. */
tn_status tn__read_safetensors(tn_model *model, const tn__file *file, tn_error *error);

/* Sets `path` and `family`. */
tn_status tn__model_set_identity(tn_model *model, const char *path, tn__text family, tn_error *error);

#endif
