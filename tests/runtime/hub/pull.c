/* hub-pull NAME [offline] [file=PATH] [token=TEXT] [cancel=BYTES] [threads=N] [disk=BYTES] [no-locks] [no-links]
 *               [full=N] [die=N]
 * From the Nth change to the disk on it is full, or before that change the process is killed.
 * Prints the model's path; and on stderr, lines that start with "progress:", "warning:", "info:" or "error:". */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <tenon/hub.h>
#include <unistd.h>

enum { MAX_THREADS = 8 };

static char **arguments;

/* What follows `name` in the argument that starts with it, or NULL. */
static const char *argument(const char *name) {
    for (char **at = arguments + 2; *at; at++)
        if (strncmp(*at, name, strlen(name)) == 0)
            return *at + strlen(name);
    return NULL;
}

static uint64_t number(const char *name, uint64_t fallback) {
    const char *text = argument(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static int fail_with(int code) {
    errno = code;
    return -1;
}

/* Counts a change to the disk, and tells whether there is room for it. */
static bool has_room(void) {
    static atomic_ulong count;
    uint64_t change = ++count;
    if (change == number("die=", 0))
        raise(SIGKILL);
    if (change < number("full=", UINT64_MAX))
        return true;
    fputs("disk: full\n", stderr);
    return false;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names */
ssize_t __real_write(int file, const void *bytes, size_t count);
int __real_flock(int file, int operation);
int __real_symlink(const char *target, const char *path);
int __real_mkdir(const char *path, mode_t mode);
int __real_rename(const char *from, const char *to);
int __real_fsync(int file);
int __real_fputs(const char *text, FILE *file);

ssize_t __wrap_write(int file, const void *bytes, size_t count) {
    if (!has_room())
        return fail_with(ENOSPC);
    if (!argument("disk="))
        return __real_write(file, bytes, count);
    uint64_t room = number("disk=", 0) - (uint64_t)lseek(file, 0, SEEK_END);
    return room ? __real_write(file, bytes, count < room ? count : room) : fail_with(ENOSPC);
}

int __wrap_flock(int file, int operation) {
    return argument("no-locks") ? fail_with(ENOSYS) : __real_flock(file, operation);
}

int __wrap_symlink(const char *target, const char *path) {
    if (argument("no-links"))
        return fail_with(EPERM);
    return has_room() ? __real_symlink(target, path) : fail_with(ENOSPC);
}

int __wrap_mkdir(const char *path, mode_t mode) {
    return has_room() ? __real_mkdir(path, mode) : fail_with(ENOSPC);
}

int __wrap_rename(const char *from, const char *to) {
    return has_room() ? __real_rename(from, to) : fail_with(ENOSPC);
}

int __wrap_fsync(int file) {
    return has_room() ? __real_fsync(file) : fail_with(ENOSPC);
}

int __wrap_fputs(const char *text, FILE *file) {
    return file == stderr || has_room() ? __real_fputs(text, file) : fail_with(ENOSPC);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int32_t on_progress(void *user, const char *what, uint64_t done, uint64_t total) {
    (void)user;
    fprintf(stderr, "progress: %llu %llu %s\n", (unsigned long long)done, (unsigned long long)total, what);
    return done >= number("cancel=", UINT64_MAX);
}

static void on_log(void *user, tn_log_level level, const char *line) {
    (void)user;
    fprintf(stderr, "%s: %s\n", level == TN_LOG_WARNING ? "warning" : "info", line);
}

static void *pull(void *result) {
    const tn_hub_options options = {
        .size = sizeof options,
        .flags = argument("offline") ? TN_HUB_OFFLINE : 0,
        .file = argument("file="),
        .token = argument("token="),
        .progress = on_progress,
        .log = on_log,
    };
    char *path = NULL;
    tn_error error;
    tn_status status = tn_hub_pull(arguments[1], &options, &path, &error);
    if (status == TN_OK)
        printf("%s\n", path);
    else
        fprintf(stderr, "error: %d %s\n", status, error.message);
    free(path);
    *(tn_status *)result = status;
    return NULL;
}

int main(int argc, char **argv) {
    arguments = argv;
    uint64_t count = argc < 2 ? 0 : number("threads=", 1);
    if (count < 1 || count > MAX_THREADS)
        return 2;
    pthread_t threads[MAX_THREADS];
    static tn_status results[MAX_THREADS];
    for (uint64_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, pull, &results[i]) != 0)
            return 2;
    bool failed = false;
    for (uint64_t i = 0; i < count; i++)
        failed |= pthread_join(threads[i], NULL) != 0 || results[i] != TN_OK;
    return failed;
}
