/* The objects of plugin.h, as every GPU plugin has them. */
#ifndef TENON_GPU_SESSION_H
#define TENON_GPU_SESSION_H

#include <stdlib.h>
#include <tenon/gpu/lowering.h>
#include <tenon/sdk/scratch.h>

#define TN__DRIVER (&tn_gpu_this_driver)

/* Work that may be in flight at once. Older tickets have succeeded, and their times are forgotten. */
#define TN__TICKETS 256
#define TN__STAGING_BYTES (32u << 20)
#define TN__MOST_STAGED (TN__STAGING_BYTES / 4)

typedef struct tn__work {
    tn_gpu_fence *fence;
    uint64_t submitted_ns;
    uint64_t staged_end; /* in the bytes ever staged */
    /* What is left to do when it has ended. */
    void *to;
    const void *from;
    uint64_t bytes;
    tn_gpu_recording *recording;
} tn__work;

struct tn_session {
    tn_gpu_platform *platform;
    uint32_t device;
    tn_gpu_traits traits;
    uint64_t largest_buffer;
    bool deterministic;

    tn_gpu_queue *queue; /* NULL until memory is needed */
    tn_gpu_memory *control;
    uint32_t counts[GPU_MOST_SYMBOLS]; /* what `control` will hold once the queue is through */
    tn_gpu_memory *unpacked;           /* rows on their way to being packed, until the next `bind` */

    /* A ring of host memory, pinned if the driver can. */
    uint8_t *staging;
    uint64_t staged, unstaged;

    tn_gpu_fence *epoch;
    uint64_t epoch_ns;
    tn_ticket issued, ended;
    tn__work work[TN__TICKETS];
    tn_status failure; /* once work has failed, all later work does */
    tn_error cause;
};

struct tn_buffer {
    tn_gpu_memory *memory;
};

struct tn_resident {
    uint32_t piece_count;
    tn_gpu_memory *pieces[];
};

struct tn_program {
    const tn_graph *graph;
    tn_gpu_launch *launches;
    uint32_t launch_count;
    tn_lease *leases; /* by the id of a reference */
};

static inline uint64_t tn__least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* NULL unless the host can write to it directly. */
static inline uint8_t *tn__mapping(const tn_session *session, tn_gpu_memory *memory) {
    return TN__DRIVER->mapping ? TN__DRIVER->mapping(session->queue, memory) : NULL;
}

/* queue.c */

/* Opens the queue unless it is open. */
tn_status tn__open_queue(tn_session *session, tn_error *error);
void tn__close_queue(tn_session *session);

/* Room in the ring for up to TN__MOST_STAGED bytes, which lasts until the next ticket has ended. */
tn_status tn__stage(tn_session *session, uint64_t bytes, uint8_t **room, tn_error *error);

/* Takes the status of adding work to the queue, and gives that work the next ticket. `then` may be NULL. */
tn_status tn__issue(tn_session *session, tn_status status, const tn__work *then, tn_error *error);

/* Runs one dispatch, which is recorded for the purpose. */
tn_status tn__dispatch(tn_session *session, tn_gpu_dispatch *dispatch, tn_error *error);

/* Remembers a status that means that the device is lost, and gives it back. */
tn_status tn__note(tn_session *session, tn_status status, const tn_error *error);

tn_status tn__wait(tn_session *session, tn_ticket ticket, uint64_t timeout_ns, tn_error *error);
tn_status tn__time(tn_session *session, tn_ticket ticket, uint64_t *begin, uint64_t *end, tn_error *error);

/* transfers.c */

tn_status tn__send(tn_session *session, tn_gpu_place to, const void *from, uint64_t bytes, tn_error *error);
tn_status tn__upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                     tn_order *order, tn_error *error);
tn_status tn__download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                       tn_order *order, tn_error *error);
tn_status tn__copy(tn_session *session, tn_buffer *to, uint64_t to_offset, tn_buffer *from, uint64_t from_offset,
                   uint64_t bytes, tn_order *order, tn_error *error);

/* memory.c */

tn_status tn__allocate(tn_session *session, uint64_t bytes, tn_gpu_memory **memory, tn_error *error);
/* Waits for the queue first. */
void tn__release(tn_session *session, tn_gpu_memory **memory);

/* How many of dims[0] each allocation of a dense weight holds; 0 if not even one fits. */
uint64_t tn__piece_length(const tn_value *value, uint64_t largest_buffer);

tn_status tn__lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                      uint64_t *layout, uint64_t *bytes, tn_error *error);
tn_status tn__pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                   tn_error *error);
void tn__destroy_resident(tn_session *session, tn_resident *resident);
tn_status tn__create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error);
void tn__destroy_buffer(tn_session *session, tn_buffer *buffer);

/* supports.c, compile.c, run.c, limits.c */

tn_status tn__supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason);
tn_status tn__compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                      tn_error *error);
void tn__destroy_program(tn_session *session, tn_program *program);
tn_status tn__bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                   tn_instance **instance, tn_error *error);
void tn__destroy_instance(tn_session *session, tn_instance *instance);
tn_status tn__run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                  tn_error *error);
tn_status tn__measure(tn_session *session, tn_limits *limits, tn_error *error);

#endif
