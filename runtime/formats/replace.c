#include "formats/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TEMPORARY_SUFFIX_BYTES = 48, NAME_ATTEMPTS = 1000 };

tn_status tn__refuse_write(const char *path, tn_error *error) {
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return TN_FAIL(error, TN_ERROR_IO, "%s: cannot write: %s; %s", path, strerror(errno),
                   is_full ? "make room, or save to another disk" : "check that the folder exists and is writable");
}

/* mkstemp() would ignore the umask and make the file private. */
static int create_temporary(const char *path, char *name, size_t size) {
    int descriptor = -1;
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(name, size, "%s.%ld-%d.partial", path, (long)getpid(), attempt);
        descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0 || errno != EEXIST)
            break;
    }
    return descriptor;
}

static tn_status write_through(const char *path, char *temporary, size_t size, tn__fill_fn fill, void *user,
                               tn_error *error) {
    int descriptor = create_temporary(path, temporary, size);
    if (descriptor < 0)
        return tn__refuse_write(path, error);
    tn_status status = fill(user, descriptor, path, error);
    if (status == TN_OK && fsync(descriptor) != 0)
        status = tn__refuse_write(path, error);
    if (close(descriptor) != 0 && status == TN_OK)
        status = tn__refuse_write(path, error);
    if (status == TN_OK && rename(temporary, path) != 0)
        status = tn__refuse_write(path, error);
    if (status != TN_OK)
        unlink(temporary);
    return status;
}

tn_status tn__replace_file(const char *path, tn__fill_fn fill, void *user, tn_error *error) {
    /* Renaming would put the file in place of a device or a link, not write to it. */
    struct stat facts;
    if (lstat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return TN_FAIL(error, TN_ERROR_IO, "%s: is a folder, link, pipe or device; name a regular file to save to",
                       path);

    size_t size = strlen(path) + TEMPORARY_SUFFIX_BYTES;
    char *temporary = malloc(size);
    if (!temporary)
        return TN_FAIL_MEMORY(error);
    tn_status status = write_through(path, temporary, size, fill, user, error);
    free(temporary);
    return status;
}
