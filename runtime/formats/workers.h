/* Shares numbered pieces of work among threads that live for one call. */
#ifndef TENON_FORMATS_WORKERS_H
#define TENON_FORMATS_WORKERS_H

#include <stddef.h>
#include <tenon/status.h>

typedef struct tn__work {
    uint64_t piece_count;
    uint32_t thread_count; /* the caller's included; 0 for one on each processor */
    size_t scratch_bytes;  /* that each thread has to itself */
    void *user;
    tn_status (*run)(void *user, uint64_t piece, void *scratch, tn_error *error);
    /* Called on the caller's thread after each of its pieces, unless NULL. */
    tn_status (*report)(void *user, uint64_t finished_count, tn_error *error);
} tn__work;

/* Pieces begin in order, and none does after a failure. A thread that cannot be started is done without. */
tn_status tn__share_work(const tn__work *work, tn_error *error);

#endif
