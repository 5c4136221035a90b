/* For probe_main.c, on macOS. Apple's frameworks do not work in a process that has only been forked, so the child
 * is this program, started anew with one argument. It finds the shared memory at TN__PROBE_FD. */
#ifndef TENON_CORE_PROBE_MACOS_H
#define TENON_CORE_PROBE_MACOS_H

#include <dlfcn.h>
#include <mach-o/dyld.h>
#include <spawn.h>

static int shared_memory;

static void *share(size_t bytes) {
    char name[32];
    snprintf(name, sizeof name, "/tenon-probe-%d", (int)getpid());
    shared_memory = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    shm_unlink(name);
    if (ftruncate(shared_memory, (off_t)bytes) != 0)
        return MAP_FAILED;
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, shared_memory, 0);
}

static pid_t start_child(const char *program) {
    char *arguments[] = {(char *)program, found->plugin.path, NULL};
    posix_spawn_file_actions_t files;
    pid_t child;
    int failure = posix_spawn_file_actions_init(&files);
    if (!failure) {
        if (!(failure = posix_spawn_file_actions_adddup2(&files, shared_memory, TN__PROBE_FD)))
            failure = posix_spawn(&child, program, &files, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&files);
    }
    errno = failure;
    return failure ? -1 : child;
}

/* In the form of Linux's maps. The loader calls it for one library at a time, before any of its code runs. The
 * system's own are no files, and change only with a boot. */
static void note_library(const struct mach_header *header, intptr_t slide) {
    (void)slide;
    Dl_info library;
    size_t length = strlen(found->maps);
    if (dladdr(header, &library) && library.dli_fname && access(library.dli_fname, F_OK) == 0)
        snprintf(found->maps + length, sizeof found->maps - length, " r-xp %s\n", library.dli_fname);
}

/* False if something else started the program. */
static bool become_child(char *plugin) {
    if (getsid(0) != getppid())
        return false;
    found = mmap(NULL, sizeof *found, PROT_READ | PROT_WRITE, MAP_SHARED, TN__PROBE_FD, 0);
    if (found == MAP_FAILED)
        return false;
    found->plugin.path = plugin;
    _dyld_register_func_for_add_image(note_library);
    return true;
}

/* There is no ppoll(), and the end of a pipe that has lost its reader shows it only to a poll() for writing. */
static bool rest(int64_t milliseconds) {
    (void)milliseconds;
    nanosleep(&(struct timespec){0, 1000000}, NULL);
    struct pollfd library = {.fd = TN__PROBE_FD, .events = POLLOUT};
    return poll(&library, 1, 0) <= 0 || library.revents == POLLOUT;
}

#endif
