/* Messages between rank 0 and the workers. One thread of the link makes every call into MPI, and all others reach
 * it through mailboxes, so they may sleep while they wait. Every function here may be called from any thread. */
#ifndef TENON_MPI_LINK_H
#define TENON_MPI_LINK_H

#include <pthread.h>
#include <stdbool.h>
#include <time.h>

#include "protocol.h"

typedef struct tn__link tn__link;

typedef struct tn__message {
    struct tn__message *next;
    uint64_t transfer;        /* room for MPI's request */
    uint64_t capacity, bytes; /* of the body */
    uint64_t rank;            /* where it goes, or whence it came */
    tn__header header;
    uint8_t body[]; /* aligned to 8 bytes */
} tn__message;

typedef struct tn__queue {
    tn__message *first, *last;
} tn__queue;

/* One thread's end of a conversation with one rank. Its fields are the link's. */
typedef struct tn__mailbox {
    tn__link *link;
    struct tn__mailbox *next;
    uint32_t id, rank;
    uint32_t awaited; /* answers */
    uint64_t heard_ns;
    tn__queue queue;
    pthread_cond_t filled;
} tn__mailbox;

/* Joins the job. `front_door` is opened first, for rank 0; the link closes it. */
tn_status tn__link_open(const tn_host *host, const tn_job_services *job, tn__link **link, tn__mailbox **front_door,
                        tn_error *error);
/* From now on the host is told if the job is lost. */
void tn__link_arm(tn__link *link);
/* Takes leave of the other ranks, unless the job is lost. */
void tn__link_close(tn__link *link);

/* For messages: "rank 2 (node7)". Set it before any other thread could ask. */
void tn__name_rank(tn__link *link, uint32_t rank, const char *machine);
const char *tn__rank_name(const tn__link *link, uint32_t rank);

/* A time of that rank's clock, by this one's; late by the link's latency. */
uint64_t tn__own_time(tn__link *link, uint32_t rank, uint64_t nanoseconds);

void tn__mailbox_open(tn__mailbox *box, tn__link *link, uint32_t rank);
void tn__mailbox_close(tn__mailbox *box);

/* With a zero header but for the kind, and a copy of `body` unless that is NULL. NULL if there is no memory. */
tn__message *tn__message_create(tn__link *link, uint32_t kind, const void *body, uint64_t bytes);
void tn__message_destroy(tn__link *link, tn__message *message);

/* These take the message, which may be NULL for want of memory. A request's answer comes to `box`. */
tn_status tn__tell(tn__mailbox *box, uint32_t to, tn__message *message, tn_error *error);
tn_status tn__request(tn__mailbox *box, uint32_t to, tn__message *message, tn_error *error);
/* With a failure, `answer` is dropped for `cause`. It may be NULL if there is nothing to say but the status. */
void tn__answer(tn__link *link, const tn__message *request, tn_status status, tn__message *answer,
                const tn_error *cause);

/* TN_ERROR_TIMEOUT leaves `error` alone. Once rank 0 has ended, a worker gets TN_ERROR_CANCELLED. */
tn_status tn__receive(tn__mailbox *box, uint64_t timeout_ns, tn__message **message, tn_error *error);

/* The status that an answer brings. With success, it must have a body of at least `bytes`. */
tn_status tn__verdict(const tn__message *answer, uint64_t bytes, tn_error *error);

/* A request and its answer, through a mailbox of their own. With a failure there is no answer to destroy. */
tn_status tn__ask(tn__link *link, uint32_t rank, uint32_t to, tn__message *request, uint64_t answer_bytes,
                  tn__message **answer, tn_error *error);

static inline tn__message *tn__with_words(tn__message *message, uint64_t a, uint64_t b, uint64_t c) {
    if (message)
        memcpy(message->header.words, (uint64_t[]){a, b, c}, 3 * sizeof a);
    return message;
}

static inline tn__message *tn__words(tn__link *link, uint32_t kind, uint64_t a, uint64_t b, uint64_t c) {
    return tn__with_words(tn__message_create(link, kind, NULL, 0), a, b, c);
}

static inline uint64_t tn__now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static inline uint64_t tn__least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* Starts a thread that leaves signals to the program's own. */
tn_status tn__start_thread(pthread_t *thread, void *(*body)(void *), void *argument, tn_error *error);

#endif
