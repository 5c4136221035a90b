/* Saving a generated model. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/model.h"
#include "formats/replace.h"

enum { CHUNK_BYTES = 1 << 20 };

typedef struct copying {
    const tn__file *file;
    tn_progress_fn progress;
    void *user;
} copying;

static bool write_all(int descriptor, const uint8_t *bytes, size_t count) {
    while (count) {
        ssize_t written = write(descriptor, bytes, count);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return false;
        bytes += written;
        count -= (size_t)written;
    }
    return true;
}

static tn_status copy_file(void *user, int descriptor, const char *path, tn_error *error) {
    const copying *self = user;
    const tn__file *file = self->file;
    uint8_t *chunk = malloc(CHUNK_BYTES);
    tn_status status = chunk ? TN_OK : TN_FAIL_MEMORY(error);
    for (uint64_t done = 0; status == TN_OK && done < file->size;) {
        size_t count = file->size - done < CHUNK_BYTES ? file->size - done : CHUNK_BYTES;
        status = tn__file_read(file, done, count, chunk, error);
        done += count;
        if (status == TN_OK && !write_all(descriptor, chunk, count))
            status = tn__refuse_write(path, error);
        if (status == TN_OK && self->progress && self->progress(self->user, path, done, file->size))
            status = TN_FAIL(error, TN_ERROR_CANCELLED, "%s: saving was cancelled", path);
    }
    free(chunk);
    return status;
}

tn_status tn_model_save(const tn_model *model, const char *path, tn_progress_fn progress, void *user,
                        tn_error *error) {
    if (!model || !path || !*path)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_model_save: needs a model and a path");
    if (model->file_count != 1 || !model->files[0]->generate)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "%s: only a model with random weights can be saved; copy its files", model->path);
    return tn__replace_file(path, copy_file, &(copying){model->files[0], progress, user}, error);
}
