/* Loads a GGUF model from one file, or from parts named NAME-00001-of-0000N.gguf. The first part holds the
 * metadata, and every part has split.no (from 0), split.count and split.tensors.count. */
#include <stdlib.h>

#include "formats/gguf_reader.h"
#include "formats/loading.h"
#include "formats/text.h"

#define SUFFIX_FORMAT "-%05" PRId64 "-of-%05" PRId64 ".gguf"
#define SAME_SOURCE "download all the parts again, from one source"

typedef struct split {
    int64_t number;
    int64_t count;
    int64_t tensor_count; /* in all parts; -1 if the file does not say */
} split;

static tn_status read_split(const tn__gguf *gguf, split *keys, tn_error *error) {
    *keys = (split){.number = 0, .count = 1, .tensor_count = -1};
    int64_t count = 0;
    /* A file that was merged from parts keeps the keys, with a count of 0. */
    if (!tn__gguf_integer(tn__gguf_find(gguf, "split.count"), 0, &count) || count == 0 || count == 1)
        return TN_OK;
    keys->count = count;
    tn__gguf_integer(tn__gguf_find(gguf, "split.no"), 0, &keys->number);
    tn__gguf_integer(tn__gguf_find(gguf, "split.tensors.count"), 0, &keys->tensor_count);
    if (count > TN__MAX_FILES || keys->number < 0 || keys->number >= count)
        return TN__FAIL_DAMAGED(error, gguf->file,
                                "split.no is %" PRId64 " and split.count %" PRId64 ", with a limit of %d parts",
                                keys->number, count, TN__MAX_FILES);
    return TN_OK;
}

/* Opens part `number` of the set to which `known_path`, with the keys `known`, belongs. */
static tn_status open_part(const char *known_path, const split *known, int64_t number, tn__file **file,
                           tn_error *error) {
    char suffix[64];
    size_t suffix_length = (size_t)snprintf(suffix, sizeof suffix, SUFFIX_FORMAT, known->number + 1, known->count);
    if (!tn__ends_with(known_path, suffix))
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "%s: is part %" PRId64 " of %" PRId64
                       ", and the others are found by its name; rename it to end in %s",
                       known_path, known->number + 1, known->count, suffix);
    char *path = strdup(known_path);
    if (!path)
        return TN_FAIL_MEMORY(error);
    snprintf(suffix, sizeof suffix, SUFFIX_FORMAT, number + 1, known->count);
    memcpy(path + strlen(path) - suffix_length, suffix, suffix_length);
    tn_status status = tn__file_open(path, file, error);
    if (status == TN_ERROR_NOT_FOUND)
        tn_error_set(error, "%s: part %" PRId64 " of %" PRId64 " is missing; download it into the same folder",
                     path, number + 1, known->count);
    free(path);
    return status;
}

static tn_status check_part(const tn__gguf *gguf, const split *known, int64_t number, tn_error *error) {
    split keys;
    TN_TRY(read_split(gguf, &keys, error));
    if (keys.number != number || keys.count != known->count)
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "%s: says that it is part %" PRId64 " of %" PRId64 ", not %" PRId64 " of %" PRId64
                       "; " SAME_SOURCE,
                       gguf->file->path, keys.number + 1, keys.count, number + 1, known->count);
    if (keys.tensor_count != known->tensor_count)
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "%s: is part of a model with %" PRId64 " tensors, not %" PRId64 "; " SAME_SOURCE,
                       gguf->file->path, keys.tensor_count, known->tensor_count);
    return TN_OK;
}

/* Replaces the later part that the model was opened with by the first. */
static tn_status rewind_to_first(tn_model *model, split *keys, tn_error *error) {
    tn__file *first = NULL;
    TN_TRY(open_part(model->files[0]->path, keys, 0, &first, error));
    tn__gguf_free(model->gguf);
    tn__file_close(model->files[0]);
    model->files[0] = first;
    keys->number = 0;
    TN_TRY(tn__gguf_read_metadata(first, &model->gguf, error));
    return check_part(model->gguf, keys, 0, error);
}

static tn_status add_part(tn_model *model, const split *first, int64_t number, tn_error *error) {
    tn__file *file = NULL;
    tn__gguf *gguf = NULL;
    TN_TRY(open_part(model->path, first, number, &file, error));
    TN_TRY(tn__model_add_file(model, file, error));
    TN_TRY(tn__gguf_read_metadata(file, &gguf, error));
    tn_status status = check_part(gguf, first, number, error);
    if (status == TN_OK)
        status = tn__gguf_read_tensors(gguf, model, error);
    tn__gguf_free(gguf);
    return status;
}

tn_status tn__load_gguf(tn_model *model, tn__file *file, uint32_t flags, tn_error *error) {
    split keys;
    TN_TRY(tn__model_add_file(model, file, error));
    TN_TRY(tn__gguf_read_metadata(file, &model->gguf, error));
    TN_TRY(read_split(model->gguf, &keys, error));
    if (keys.number != 0)
        TN_TRY(rewind_to_first(model, &keys, error));

    tn__text family = {"", 0};
    const uint8_t *cursor = NULL;
    tn__gguf_next_string(tn__gguf_find(model->gguf, "general.architecture"), &cursor, &family);
    TN_TRY(tn__model_set_identity(model, model->files[0]->path, family, error));
    if (flags & TN_MODEL_NO_WEIGHTS)
        return TN_OK;

    TN_TRY(tn__gguf_read_tensors(model->gguf, model, error));
    for (int64_t number = 1; number < keys.count; number++)
        TN_TRY(add_part(model, &keys, number, error));
    if (keys.tensor_count >= 0 && (uint64_t)keys.tensor_count != model->tensor_count)
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "%s: its parts hold %" PRIu64 " tensors and should hold %" PRId64 "; " SAME_SOURCE,
                       model->path, model->tensor_count, keys.tensor_count);
    return tn__model_index_tensors(model, error);
}
