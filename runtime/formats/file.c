#include "formats/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/sniff.h"

static tn_status refuse_unopened(const char *path, int cause, tn_error *error) {
    struct stat link;
    if (cause == ENOENT && lstat(path, &link) == 0)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s: is a link to a file that is gone; download it again", path);
    if (cause == ENOENT || cause == ENOTDIR)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s: no such file or folder; check the path", path);
    const char *advice =
        cause == EMFILE ? "raise the limit with `ulimit -n`" : "check the path and its permissions";
    return TN_FAIL(error, TN_ERROR_IO, "%s: cannot open: %s; %s", path, strerror(cause), advice);
}

static tn_status require_regular(const char *path, const struct stat *facts, tn_error *error) {
    if (S_ISDIR(facts->st_mode))
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: is a folder where a file should be; download it again", path);
    if (!S_ISREG(facts->st_mode))
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "%s: is a pipe, socket or device, which cannot be mapped; save the model to a regular file",
                       path);
    return TN_OK;
}

static tn_status open_and_map(tn__file *file, tn_error *error) {
    /* Opening a device can have effects, so look first. O_NONBLOCK covers a pipe that appears in between. */
    struct stat facts;
    if (stat(file->path, &facts) != 0)
        return refuse_unopened(file->path, errno, error);
    TN_TRY(require_regular(file->path, &facts, error));
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->descriptor < 0 || fstat(file->descriptor, &facts) != 0)
        return refuse_unopened(file->path, errno, error);
    TN_TRY(require_regular(file->path, &facts, error));

    file->size = (uint64_t)facts.st_size;
    if (file->size) {
        void *data = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
        if (data == MAP_FAILED && errno == ENOMEM)
            return TN_FAIL(error, TN_ERROR_HOST_MEMORY,
                           "%s: no address space left to map it; raise the limit with `ulimit -v`", file->path);
        if (data == MAP_FAILED)
            return TN_FAIL(error, TN_ERROR_IO, "%s: cannot map: %s; copy it to a local disk", file->path,
                           strerror(errno));
        file->data = data;
        file->mapped_bytes = file->size;
    }
    return tn__sniff_failed_download(file, error);
}

tn_status tn__file_open(const char *path, tn__file **file, tn_error *error) {
    *file = NULL;
    tn__file *opened = calloc(1, sizeof *opened);
    if (!opened)
        return TN_FAIL_MEMORY(error);
    opened->descriptor = -1;
    opened->path = strdup(path);
    tn_status status = opened->path ? open_and_map(opened, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        *file = opened;
    else
        tn__file_close(opened);
    return status;
}

void tn__file_close(tn__file *file) {
    if (!file)
        return;
    if (file->generate)
        free((void *)file->data);
    else if (file->data)
        munmap((void *)file->data, file->mapped_bytes);
    if (file->descriptor >= 0)
        close(file->descriptor);
    (file->free_generator ? file->free_generator : free)(file->generator);
    free(file->path);
    free(file);
}

static tn_status read_generated(const tn__file *file, uint64_t offset, uint64_t count, uint8_t *to,
                                tn_error *error) {
    uint64_t from_header = 0;
    if (offset < file->mapped_bytes) {
        from_header = count < file->mapped_bytes - offset ? count : file->mapped_bytes - offset;
        memcpy(to, file->data + offset, from_header);
    }
    if (count == from_header)
        return TN_OK;
    return file->generate(file, offset + from_header, count - from_header, to + from_header, error);
}

static tn_status read_from_disk(const tn__file *file, uint64_t offset, uint64_t count, uint8_t *to,
                                tn_error *error) {
    const uint64_t largest_read = 1u << 30; /* some systems refuse 2 GiB at once */
    while (count) {
        ssize_t got = pread(file->descriptor, to, count < largest_read ? count : largest_read, (off_t)offset);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return TN_FAIL(error, TN_ERROR_IO, "%s: cannot read: %s; check the disk", file->path, strerror(errno));
        if (got == 0)
            return TN_FAIL(error, TN_ERROR_IO, "%s: became shorter while in use; open it again once it is whole",
                           file->path);
        to += got;
        offset += (uint64_t)got;
        count -= (uint64_t)got;
    }
    return TN_OK;
}

tn_status tn__file_read(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    if (offset > file->size || count > file->size - offset)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "%s: a read of %" PRIu64 " bytes at %" PRIu64 " passes its end at %" PRIu64, file->path,
                       count, offset, file->size);
    if (!file->generate)
        return read_from_disk(file, offset, count, to, error);
    return count ? read_generated(file, offset, count, to, error) : TN_OK;
}

void tn__file_release(const tn__file *file, uint64_t offset, uint64_t count) {
    if (file->generate || offset >= file->mapped_bytes || count == 0)
        return;
    if (count > file->mapped_bytes - offset)
        count = file->mapped_bytes - offset;
    /* Rounding outwards is harmless: a neighbour's page is read in again. */
    uint64_t slack = offset % (uint64_t)sysconf(_SC_PAGESIZE);
    madvise((void *)(file->data + offset - slack), count + slack, MADV_DONTNEED);
}
