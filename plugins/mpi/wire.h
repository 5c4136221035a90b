/* What a link holds. mail.c is its users' side, and wire.c its thread. */
#ifndef TENON_MPI_WIRE_H
#define TENON_MPI_WIRE_H

#include "link.h"

#define TN__SECOND 1000000000ull

typedef struct tn__peer {
    char name[96];
    /* Under the lock: */
    int64_t clock_offset; /* this rank's clock less that one's */
    uint64_t offset_ns;   /* when that was last set; 0 if never */
    /* The thread's own: */
    tn__queue leaving, arriving; /* that MPI has not finished with */
    uint64_t heard_ns, beat_ns;
    bool ended;
    uint64_t counts[2], bytes[2]; /* sent and received, without beats */
} tn__peer;

struct tn__link {
    const tn_host *host;
    const tn_job_services *job;
    uint64_t silence_ns, patience_ns; /* the limits on a rank's silence, and on one request */
    pthread_t thread;
    uint32_t rank, count;          /* as in `job`, which an abandoned thread may outlive */
    uint32_t first_peer, end_peer; /* the ranks that this one talks to */

    pthread_mutex_t lock;
    pthread_cond_t roused, changed; /* for the thread; and from it, when the phase changes */
    enum { TN__JOINING, TN__JOINED, TN__FINALIZING, TN__GONE } phase;
    bool armed, closing;
    tn_status failure; /* which every call then gives */
    tn_error cause;
    /* A clock that stands while this process does, so that a job that was suspended whole is not taken for lost. */
    uint64_t awake_ns;
    tn__queue outbox;
    tn__mailbox *boxes, front_door;
    uint32_t last_id;
    uint32_t awaited, owed; /* answers */
    tn__message *spares;
    uint64_t spare_count, spare_bytes;
    tn__peer peers[];
};

void *tn__wire_thread(void *link);
/* In world.c. Either may wait for the other ranks without end. */
tn_status tn__enter_world(uint32_t expected_rank, uint32_t expected_count, tn_error *error);
void tn__leave_world(uint32_t rank, uint32_t count);

void tn__create_condition(pthread_cond_t *condition);
/* Frees it and all after it. */
void tn__free_messages(tn__message *message);

/* The rest need the lock. */

void tn__deliver(tn__link *link, tn__message *message);
/* Fails every call from now on. */
void tn__fail_link(tn__link *link, tn_status status, const char *cause);
/* False once `deadline_ns` has come. */
bool tn__sleep_until(tn__link *link, pthread_cond_t *condition, uint64_t deadline_ns);

static inline void tn__push(tn__queue *queue, tn__message *message) {
    message->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = message;
    queue->last = message;
}

static inline tn__message *tn__pop(tn__queue *queue) {
    tn__message *message = queue->first;
    if (message)
        queue->first = message->next;
    return message;
}

#endif
