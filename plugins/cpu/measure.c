/* The limits extension. Each figure is the best of several short runs on all of the session's threads. */
#include <tenon/sdk/host.h>

#include "kernels/kernels.h"
#include "session.h"

/* Several times the largest cache that a thread is likely to have to itself. */
#define LEAST_STREAM_BYTES (512ull << 20)
#define STREAM_BYTES_PER_THREAD (32ull << 20)
#define ROUNDS 4000000
#define TRIES 8

typedef struct trial {
    enum { FILL, STREAM, FLOATS, INT8 } kind;
    uint8_t *data;
    size_t bytes_per_thread;
    double work_per_thread;
} trial;

static void run_trial(void *argument, uint32_t thread) {
    trial *self = argument;
    uint8_t *data = self->data + thread * self->bytes_per_thread;
    double work = 0;
    if (self->kind == FILL)
        memset(data, 1, self->bytes_per_thread);
    else if (self->kind == STREAM)
        work = tn__stream_bytes(data, self->bytes_per_thread);
    else
        work = self->kind == FLOATS ? tn__spin_floats(ROUNDS) : tn__spin_int8(ROUNDS);
    if (thread == 0)
        self->work_per_thread = work;
}

static double best_rate(tn_session *session, trial *self) {
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        double start = tn__seconds();
        tn__pool_run(session->pool, run_trial, self);
        double rate = self->work_per_thread * session->thread_count / (tn__seconds() - start);
        best = rate > best ? rate : best;
    }
    return best;
}

tn_status tn__measure(tn_session *session, tn_limits *limits, tn_error *error) {
    TN_TRY(tn__session_start_pool(session, error));
    trial self = {.kind = FILL, .bytes_per_thread = tn_round_up(LEAST_STREAM_BYTES / session->thread_count, 4096)};
    if (self.bytes_per_thread < STREAM_BYTES_PER_THREAD &&
        session->thread_count <= session->driver->topology.processor_count)
        self.bytes_per_thread = STREAM_BYTES_PER_THREAD;
    tn_buffer *buffer;
    TN_TRY(tn_host_create_buffer(session, self.bytes_per_thread * session->thread_count, &buffer, error));
    self.data = buffer->data;
    tn__pool_run(session->pool, run_trial, &self);

    tn_limits measured = {.size = sizeof measured};
    self.kind = STREAM;
    measured.bytes_per_second = best_rate(session, &self);
    self.kind = FLOATS;
    measured.float_per_second = best_rate(session, &self);
    self.kind = INT8;
    measured.int8_per_second = best_rate(session, &self);
    tn_host_destroy_buffer(session, buffer);
    tn_copy_sized(limits, &measured);
    return TN_OK;
}
