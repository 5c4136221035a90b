/* A signal for when the parent has ended, from a thread that looks for that. */
#ifndef TENON_MACOS_SYS_PRCTL_H
#define TENON_MACOS_SYS_PRCTL_H

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

enum { PR_SET_PDEATHSIG = 1 };

/* Process 1 adopts all orphans. */
static inline void *tn__outlive_parent(void *number) {
    while (getppid() != 1)
        sleep(1);
    kill(getpid(), (int)(intptr_t)number);
    return NULL;
}

static inline int prctl(int option, int number) {
    pthread_t watcher;
    if (option != PR_SET_PDEATHSIG || pthread_create(&watcher, NULL, tn__outlive_parent, (void *)(intptr_t)number))
        return -1;
    return pthread_detach(watcher);
}

#endif
