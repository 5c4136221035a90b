#include "formats/workers.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_THREADS = 256 };

typedef struct crew {
    const tn__work *work;
    atomic_uint_fast64_t next, finished;
    atomic_int status; /* the first failure; whoever sets it writes `error` */
    tn_error error;
} crew;

static uint32_t processor_count(void) {
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (uint32_t)CPU_COUNT(&allowed);
#endif
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (uint32_t)count : 1;
}

static void take_pieces(crew *self, bool reports) {
    const tn__work *work = self->work;
    tn_error error = {""};
    void *scratch = malloc(work->scratch_bytes + 1);
    tn_status status = scratch ? TN_OK : TN_FAIL_MEMORY(&error);
    for (uint64_t piece; status == TN_OK && self->status == TN_OK && (piece = self->next++) < work->piece_count;) {
        status = work->run(work->user, piece, scratch, &error);
        uint64_t finished = ++self->finished;
        if (status == TN_OK && reports)
            status = work->report(work->user, finished, &error);
    }
    free(scratch);
    int expected = TN_OK;
    if (status != TN_OK && atomic_compare_exchange_strong(&self->status, &expected, status))
        self->error = error;
}

static void *help(void *self) {
    take_pieces(self, false);
    return NULL;
}

tn_status tn__share_work(const tn__work *work, tn_error *error) {
    crew self = {.work = work};
    pthread_t threads[MOST_THREADS];
    uint32_t wanted = work->thread_count ? work->thread_count : processor_count(), started = 0;
    while (started + 1 < wanted && started + 1 < work->piece_count && started + 1 < MOST_THREADS &&
           pthread_create(&threads[started], NULL, help, &self) == 0)
        started++;
    take_pieces(&self, work->report != NULL);
    while (started)
        pthread_join(threads[--started], NULL);
    tn_status status = self.status;
    return status == TN_OK ? TN_OK : TN_FAIL(error, status, "%s", self.error.message);
}
