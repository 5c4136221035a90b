/* Writes a generated model beside its destination, and renames it once it is whole and on the disk. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/model.h"

enum { CHUNK_BYTES = 1 << 20, TEMPORARY_SUFFIX_BYTES = 48, NAME_ATTEMPTS = 1000 };

static tn_status refuse_write(const char *path, tn_error *error) {
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return TN_FAIL(error, TN_ERROR_IO, "%s: cannot write: %s; %s", path, strerror(errno),
                   is_full ? "make room, or save to another disk" : "check that the folder exists and is writable");
}

/* mkstemp() would ignore the umask and make the file private. */
static int create_temporary(const char *path, char *name, size_t size) {
    int descriptor = -1;
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(name, size, "%s.%ld-%d.partial", path, (long)getpid(), attempt);
        descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0 || errno != EEXIST)
            break;
    }
    return descriptor;
}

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

static tn_status copy_file(const tn__file *file, int descriptor, const char *path, tn_progress_fn progress,
                           void *user, tn_error *error) {
    uint8_t *chunk = malloc(CHUNK_BYTES);
    tn_status status = chunk ? TN_OK : TN_FAIL_MEMORY(error);
    for (uint64_t done = 0; status == TN_OK && done < file->size;) {
        size_t count = file->size - done < CHUNK_BYTES ? file->size - done : CHUNK_BYTES;
        status = tn__file_read(file, done, count, chunk, error);
        done += count;
        if (status == TN_OK && !write_all(descriptor, chunk, count))
            status = refuse_write(path, error);
        if (status == TN_OK && progress && progress(user, path, done, file->size))
            status = TN_FAIL(error, TN_ERROR_CANCELLED, "%s: saving was cancelled", path);
    }
    free(chunk);
    return status;
}

static tn_status save_through(const tn__file *file, const char *path, char *temporary, size_t size,
                              tn_progress_fn progress, void *user, tn_error *error) {
    int descriptor = create_temporary(path, temporary, size);
    if (descriptor < 0)
        return refuse_write(path, error);
    tn_status status = copy_file(file, descriptor, path, progress, user, error);
    if (status == TN_OK && fsync(descriptor) != 0)
        status = refuse_write(path, error);
    if (close(descriptor) != 0 && status == TN_OK)
        status = refuse_write(path, error);
    if (status == TN_OK && rename(temporary, path) != 0)
        status = refuse_write(path, error);
    if (status != TN_OK)
        unlink(temporary);
    return status;
}

tn_status tn_model_save(const tn_model *model, const char *path, tn_progress_fn progress, void *user,
                        tn_error *error) {
    if (!model || !path || !*path)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_model_save: needs a model and a path");
    if (model->file_count != 1 || !model->files[0]->generate)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "%s: only a model with random weights can be saved; copy its files", model->path);
    /* Renaming would put the file in place of a device or a link, not write to it. */
    struct stat facts;
    if (lstat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return TN_FAIL(error, TN_ERROR_IO, "%s: is a folder, link, pipe or device; name a regular file to save to",
                       path);

    size_t size = strlen(path) + TEMPORARY_SUFFIX_BYTES;
    char *temporary = malloc(size);
    if (!temporary)
        return TN_FAIL_MEMORY(error);
    tn_status status = save_through(model->files[0], path, temporary, size, progress, user, error);
    free(temporary);
    return status;
}
