/* Saving a generated model. Each thread makes a chunk and writes it at its place, so while one waits for a disk the
 * others compute. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "formats/model.h"
#include "formats/replace.h"
#include "formats/text.h"
#include "formats/workers.h"

enum { CHUNK_BYTES = 1 << 20, CHUNKS_IN_A_FLUSH = 8 };

typedef struct saving {
    const tn_model *model;
    tn_progress_fn progress;
    void *user;
    int descriptor;
    const char *path;
} saving;

static bool write_all(int descriptor, const uint8_t *bytes, size_t count, uint64_t offset) {
    for (size_t done = 0; done < count;) {
        ssize_t written = pwrite(descriptor, bytes + done, count - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

static tn_status save_chunk(void *user, uint64_t chunk, void *bytes, tn_error *error) {
    const saving *self = user;
    const tn__file *file = self->model->files[0];
    uint64_t offset = chunk * CHUNK_BYTES;
    size_t count = file->size - offset < CHUNK_BYTES ? file->size - offset : CHUNK_BYTES;
    TN_TRY(tn__file_read(file, offset, count, bytes, error));
    if (!write_all(self->descriptor, bytes, count, offset))
        return tn__refuse_write(self->path, error);
#ifdef __linux__
    /* The disk starts now, and leaves little for the final fsync(). */
    const uint64_t span = (uint64_t)CHUNKS_IN_A_FLUSH * CHUNK_BYTES;
    if (chunk && chunk % CHUNKS_IN_A_FLUSH == 0)
        sync_file_range(self->descriptor, (off_t)(offset - span), (off_t)span, SYNC_FILE_RANGE_WRITE);
#endif
    return TN_OK;
}

static tn_status tell(const saving *self, uint64_t done, tn_error *error) {
    if (self->progress && self->progress(self->user, self->path, done, self->model->files[0]->size))
        return TN_FAIL(error, TN_ERROR_CANCELLED, "%s: saving was cancelled", self->path);
    return TN_OK;
}

static tn_status report(void *user, uint64_t chunk_count, tn_error *error) {
    const saving *self = user;
    uint64_t done = chunk_count * CHUNK_BYTES;
    return done < self->model->files[0]->size ? tell(self, done, error) : TN_OK;
}

static tn_status fill(void *user, int descriptor, const char *path, tn_error *error) {
    saving *self = user;
    uint64_t size = self->model->files[0]->size;
    self->descriptor = descriptor;
    /* Other threads may finish every chunk before this one has anything to report. */
    TN_TRY(tell(self, 0, error));
#ifdef __linux__
    /* A full disk is found before the work, where the file system can tell. */
    if (fallocate(descriptor, 0, 0, (off_t)size) != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return tn__refuse_write(path, error);
#else
    (void)path;
#endif
    tn__work work = {.piece_count = (size + CHUNK_BYTES - 1) / CHUNK_BYTES,
                     .thread_count = self->model->thread_count,
                     .scratch_bytes = CHUNK_BYTES,
                     .user = self,
                     .run = save_chunk,
                     .report = report};
    TN_TRY(tn__share_work(&work, error));
    return tell(self, size, error);
}

tn_status tn_model_save(const tn_model *model, const char *path, tn_progress_fn progress, void *user,
                        tn_error *error) {
    if (!model || !path || !*path)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_model_save: needs a model and a path");
    if (!model->gguf || model->file_count != 1 || !model->files[0]->generate)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "%s: only a model that was converted to a GGUF, or has random weights, can be saved",
                       model->path);
    if (tn__ends_with(path, ".safetensors") || tn__ends_with(path, ".json"))
        return TN_FAIL(error, TN_ERROR_INVALID, "%s: is named as a file of a model's folder; end the name in .gguf",
                       path);
    return tn__replace_file(path, fill, &(saving){model, progress, user, -1, path}, error);
}
