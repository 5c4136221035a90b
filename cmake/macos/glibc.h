/* What Tenon takes from glibc and macOS lacks. On macOS the build puts this before every source. A name that macOS
 * may gain is a macro for a function of another name, so that the two never clash. What needs a header with
 * common words in it is beside this file, under that header's name. */
#ifndef TENON_MACOS_GLIBC_H
#define TENON_MACOS_GLIBC_H

#include <crt_externs.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xlocale.h>

/* Only a program can name `environ`, and not a library. */
#define environ (*_NSGetEnviron())
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
/* Here a socket hangs up as soon as its peer has stopped sending. poll() tells of that only if it is asked. */
#define POLLRDHUP POLLHUP

#define secure_getenv(name) (issetugid() ? NULL : getenv(name))

#define mempcpy tn__mempcpy
static inline void *mempcpy(void *to, const void *from, size_t bytes) {
    return (char *)memcpy(to, from, bytes) + bytes;
}

#define memrchr tn__memrchr
static inline void *memrchr(const void *bytes, int wanted, size_t count) {
    while (count--)
        if (((const unsigned char *)bytes)[count] == (unsigned char)wanted)
            return (char *)bytes + count;
    return NULL;
}

/* That of <string.h>, which leaves its argument alone. */
#define basename tn__basename
static inline char *basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return (char *)(slash ? slash + 1 : path);
}

/* For up to 256 bytes. */
#define getrandom tn__getrandom
static inline ssize_t getrandom(void *to, size_t bytes, unsigned flags) {
    (void)flags;
    return getentropy(to, bytes) == 0 ? (ssize_t)bytes : -1;
}

/* Here and in socket(), a program that another thread starts in between inherits the descriptor. */
static inline void tn__set_flags(int descriptor, int flags) {
    if (flags & O_CLOEXEC)
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    if (flags & O_NONBLOCK)
        fcntl(descriptor, F_SETFL, O_NONBLOCK);
}

#define pipe2 tn__pipe2
static inline int pipe2(int ends[2], int flags) {
    if (pipe(ends) != 0)
        return -1;
    tn__set_flags(ends[0], flags);
    tn__set_flags(ends[1], flags);
    return 0;
}

/* A file system that cannot set room aside only makes the file longer. */
#define posix_fallocate tn__posix_fallocate
static inline int posix_fallocate(int descriptor, off_t offset, off_t bytes) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return errno;
    fstore_t more = {
        .fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = offset + bytes - facts.st_size};
    if (more.fst_length <= 0)
        return 0;
    if (fcntl(descriptor, F_PREALLOCATE, &more) == -1 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return errno;
    return ftruncate(descriptor, offset + bytes) == 0 ? 0 : errno;
}

/* A thread's stack has 8 MiB by default, as under glibc, and not 512 KiB. */
static inline int tn__pthread_create(pthread_t *thread, const pthread_attr_t *given, void *(*run)(void *),
                                     void *argument) {
    pthread_attr_t roomy;
    int failure = pthread_attr_init(&roomy);
    if (failure)
        return failure;
    pthread_attr_setstacksize(&roomy, 8 << 20);
    failure = pthread_create(thread, given ? given : &roomy, run, argument);
    pthread_attr_destroy(&roomy);
    return failure;
}
#define pthread_create tn__pthread_create

#endif
