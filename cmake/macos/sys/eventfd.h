/* A descriptor that wakes poll(), as a kqueue with one event. It does not count, never blocks and is not inherited.
 * Writing is a single system call, so a signal handler may do it. */
#ifndef TENON_MACOS_SYS_EVENTFD_H
#define TENON_MACOS_SYS_EVENTFD_H

#include <stdint.h>
#include <sys/event.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t eventfd_t;
enum { EFD_CLOEXEC = 1, EFD_NONBLOCK = 2 };

static inline int eventfd(unsigned start, int flags) {
    (void)flags;
    struct kevent event = {.filter = EVFILT_USER, .flags = EV_ADD | EV_CLEAR, .fflags = start ? NOTE_TRIGGER : 0};
    int queue = kqueue();
    if (queue < 0 || kevent(queue, &event, 1, NULL, 0, NULL) == 0)
        return queue;
    close(queue);
    return -1;
}

static inline int eventfd_write(int queue, eventfd_t value) {
    (void)value;
    return kevent(queue, &(struct kevent){.filter = EVFILT_USER, .fflags = NOTE_TRIGGER}, 1, NULL, 0, NULL);
}

static inline int eventfd_read(int queue, eventfd_t *value) {
    struct kevent event;
    *value = 1;
    return kevent(queue, NULL, 0, &event, 1, &(struct timespec){0}) == 1 ? 0 : -1;
}

#endif
