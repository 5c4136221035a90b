/* Rank 0's hold on a worker's device. The worker does a session's requests in order, and answers in order. */
#ifndef TENON_MPI_SESSION_H
#define TENON_MPI_SESSION_H

#include "driver.h"

/* As many as a request's `after` has bits. */
#define TN__TICKETS 64

typedef struct tn__work {
    void *to; /* of a download */
    uint64_t bytes;
    tn_status status;
    uint64_t begin, end; /* by the worker's clock */
} tn__work;

struct tn_session {
    tn_driver *driver;
    tn__remote_device *device;
    tn_session_options options;
    tn__mailbox box;
    uint32_t partner; /* the worker's mailbox */
    tn_ticket issued, ended;
    tn__work work[TN__TICKETS];
    /* The latest stretch of work that failed, which is remembered after it has left the ring. */
    tn_ticket first_failed, last_failed;
    tn_status failure;
    tn_error cause;
};

struct tn_program {
    uint64_t handle;
    const tn_graph *graph;
};

struct tn_instance {
    uint64_t handle;
    uint32_t symbol_count;
};

/* session.c */
tn_status tn__open(tn_driver *driver, uint32_t device, const tn_session_options *options, tn_session **session,
                   tn_error *error);
void tn__close(tn_session *session);
/* Deals with one message: notes the end of work, serves a read, or else gives the answer to a call. */
tn_status tn__pump(tn_session *session, uint64_t timeout_ns, tn__message **answer, tn_error *error);
/* Takes the request, and gives the first two words of the answer. */
tn_status tn__call(tn_session *session, tn__message *request, uint64_t words[2], tn_error *error);
void tn__destroy(tn_session *session, uint32_t kind, uint64_t handle);
tn_status tn__pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                   tn_error *error);
void tn__destroy_resident(tn_session *session, tn_resident *resident);
tn_status tn__create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error);
void tn__destroy_buffer(tn_session *session, tn_buffer *buffer);
tn_status tn__bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                   tn_instance **instance, tn_error *error);
void tn__destroy_instance(tn_session *session, tn_instance *instance);
tn_status tn__measure(tn_session *session, tn_limits *limits, tn_error *error);

/* planning.c */
tn_status tn__supports(tn_session *session, const tn_graph *graph, uint32_t node, tn_error *reason);
tn_status tn__lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                      uint64_t *layout, uint64_t *bytes, tn_error *error);
tn_status tn__compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                      tn_error *error);
void tn__destroy_program(tn_session *session, tn_program *program);
void tn__forget_answers(tn__remote_device *device);

/* work.c */
void tn__note_end(tn_session *session, const tn__message *answer);
tn_status tn__run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                  tn_error *error);
tn_status tn__upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                     tn_order *order, tn_error *error);
tn_status tn__download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                       tn_order *order, tn_error *error);
tn_status tn__wait(tn_session *session, tn_ticket ticket, uint64_t timeout_ns, tn_error *error);
tn_status tn__time(tn_session *session, tn_ticket ticket, uint64_t *begin, uint64_t *end, tn_error *error);

#endif
