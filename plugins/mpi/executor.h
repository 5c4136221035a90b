/* A session in a worker: a thread that passes rank 0's requests to the plugin that has the device. */
#ifndef TENON_MPI_EXECUTOR_H
#define TENON_MPI_EXECUTOR_H

#include <stdatomic.h>

#include "driver.h"

typedef struct tn__executor {
    struct tn__executor *next;
    tn__link *link;
    const tn_plugin *table;
    tn_session *session;
    tn__mailbox box;
    pthread_t thread;
    atomic_bool ended;
    uint64_t failed; /* a bit for each recent piece of work, as in a request's `after` */
    tn_status failure;
    tn_error cause;
} tn__executor;

/* What rank 0 knows as a resident. */
typedef struct tn__weight {
    tn_resident *resident;
    tn_source source;
    const tn__copy *copy; /* if NULL, the bytes come from: */
    tn__link *link;
    uint32_t mailbox;
    uint64_t remote_source, piece_bytes;
} tn__weight;

/* The body of its thread, which ends with the session or with the job. */
void *tn__execute(void *executor);

/* In sources.c. Fills in the source, from a request to pack. */
void tn__find_source(tn__weight *weight, tn__link *link, const tn__message *request);

#endif
