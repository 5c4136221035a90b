#include "formats/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/text.h"

enum { TEMPORARY_SUFFIX_BYTES = 48, NAME_ATTEMPTS = 1000 };

tn_status tn__refuse_write(const char *path, tn_error *error) {
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return TN_FAIL(error, TN_ERROR_IO, "%s: cannot write: %s; %s", path, strerror(errno),
                   is_full ? "make room, or save to another disk" : "check that the folder exists and is writable");
}

typedef struct temporary {
    int descriptor;
    bool is_named;
    char link[32]; /* by which a file without a name can be given one */
    char *name;
    size_t name_size;
} temporary;

/* A file without a name vanishes however the process ends. Not every system has them. */
static void create_unnamed(temporary *self, const char *path) {
#ifdef O_TMPFILE
    snprintf(self->name, self->name_size, "%.*s.", (int)(tn__path_name(path) - path), path);
    self->descriptor = open(self->name, O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
    snprintf(self->link, sizeof self->link, "/proc/self/fd/%d", self->descriptor);
    if (self->descriptor >= 0 && access(self->link, F_OK) != 0) {
        close(self->descriptor);
        self->descriptor = -1;
    }
#else
    (void)self, (void)path;
#endif
}

/* Names the file, or creates it if there is none. mkstemp() would ignore the umask and make it private. */
static bool give_name(temporary *self, const char *path) {
    errno = EEXIST;
    for (int attempt = 0; attempt < NAME_ATTEMPTS && !self->is_named && errno == EEXIST; attempt++) {
        snprintf(self->name, self->name_size, "%s.%ld-%d.partial", path, (long)getpid(), attempt);
        if (self->descriptor >= 0) {
            self->is_named = linkat(AT_FDCWD, self->link, AT_FDCWD, self->name, AT_SYMLINK_FOLLOW) == 0;
        } else {
            self->descriptor = open(self->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            self->is_named = self->descriptor >= 0;
        }
    }
    return self->is_named;
}

static tn_status write_through(const char *path, temporary *self, tn__fill_fn fill, void *user, tn_error *error) {
    create_unnamed(self, path);
    if (self->descriptor < 0 && !give_name(self, path))
        return tn__refuse_write(path, error);
    tn_status status = fill(user, self->descriptor, path, error);
    if (status == TN_OK && (fsync(self->descriptor) != 0 || !give_name(self, path)))
        status = tn__refuse_write(path, error);
    if (close(self->descriptor) != 0 && status == TN_OK)
        status = tn__refuse_write(path, error);
    if (status == TN_OK && rename(self->name, path) != 0)
        status = tn__refuse_write(path, error);
    if (status != TN_OK && self->is_named)
        unlink(self->name);
    return status;
}

tn_status tn__replace_file(const char *path, tn__fill_fn fill, void *user, tn_error *error) {
    /* Renaming would put the file in place of a device or a link, not write to it. */
    struct stat facts;
    if (lstat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return TN_FAIL(error, TN_ERROR_IO, "%s: is a folder, link, pipe or device; name a regular file to save to",
                       path);

    temporary file = {.descriptor = -1, .name_size = strlen(path) + TEMPORARY_SUFFIX_BYTES};
    if (!(file.name = malloc(file.name_size)))
        return TN_FAIL_MEMORY(error);
    tn_status status = write_through(path, &file, fill, user, error);
    free(file.name);
    return status;
}
