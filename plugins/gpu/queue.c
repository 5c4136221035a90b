/* Tickets over a driver's ordered queue. As work runs in order, whatever a piece of work comes after is already
 * ahead of it. */
#include <inttypes.h>
#include <tenon/sdk/codebooks.h>
#include <time.h>

#include "session.h"

enum { POLL_NS = 20000 };

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static tn__work *work_of(tn_session *session, tn_ticket ticket) {
    return &session->work[ticket % TN__TICKETS];
}

static tn_status remember(tn_session *session, tn_status status, const tn_error *error) {
    if (session->failure == TN_OK) {
        session->failure = status;
        tn_error_set(&session->cause, "%s", error ? error->message : "the device is lost");
        if (session->queue && TN__DRIVER->drain)
            TN__DRIVER->drain(session->queue);
    }
    return status;
}

tn_status tn__note(tn_session *session, tn_status status, const tn_error *error) {
    return status == TN_ERROR_DEVICE_LOST ? remember(session, status, error) : status;
}

/* The ring is idle, and is not used again before the upload has ended. */
static tn_status send_codebooks(tn_session *session, tn_error *error) {
    uint16_t *room = (uint16_t *)session->staging;
#define COPY(name) memcpy(room + GPU_CODEBOOK_##name, tn_##name##_codebook, sizeof tn_##name##_codebook)
    COPY(iq1), COPY(iq2_xxs), COPY(iq2_xs), COPY(iq2_s), COPY(iq3_xxs), COPY(iq3_s);
    return TN__DRIVER->upload(session->queue, (tn_gpu_place){session->control, GPU_CODEBOOK_iq1 * sizeof *room},
                              room + GPU_CODEBOOK_iq1, (GPU_CODEBOOKS_END - GPU_CODEBOOK_iq1) * sizeof *room,
                              error);
}

static tn_status furnish(tn_session *session, tn_error *error) {
    tn_gpu_queue *queue = session->queue;
    void *staging = NULL;
    if (TN__DRIVER->allocate_pinned)
        TN_TRY(TN__DRIVER->allocate_pinned(queue, TN__STAGING_BYTES, &staging, error));
    else if (!(staging = malloc(TN__STAGING_BYTES)))
        return TN_FAIL_MEMORY(error);
    session->staging = staging;
    tn_gpu_memory *control;
    bool has_shaders = session->traits.shading.features;
    uint64_t control_bytes =
        has_shaders ? sizeof(uint16_t) * GPU_CODEBOOKS_END
                    : sizeof(uint32_t) * (GPU_MOST_SYMBOLS + (session->traits.tuning ? GPU_COUNTERS : 0));
    TN_TRY(TN__DRIVER->allocate(queue, control_bytes, &control, error));
    session->control = control;
    TN_TRY(TN__DRIVER->zero(queue, (tn_gpu_place){control, 0}, control_bytes, error));
    if (has_shaders)
        TN_TRY(send_codebooks(session, error));
    tn_gpu_fence *epoch;
    TN_TRY(TN__DRIVER->create_fence(queue, &epoch, error));
    session->epoch = epoch;
    TN_TRY(TN__DRIVER->signal(queue, epoch, error));
    TN_TRY(TN__DRIVER->await(queue, epoch, true, error));
    session->epoch_ns = now_ns();
    return TN_OK;
}

tn_status tn__open_queue(tn_session *session, tn_error *error) {
    if (session->failure != TN_OK)
        return TN_FAIL(error, session->failure, "%s", session->cause.message);
    if (session->queue)
        return TN_OK;
    tn_gpu_queue *queue;
    TN_TRY(TN__DRIVER->open(session->platform, session->device, &queue, error));
    session->queue = queue;
    tn_status status = furnish(session, error);
    if (status == TN_OK)
        return TN_OK;
    if (TN__DRIVER->drain)
        TN__DRIVER->drain(queue);
    tn__close_queue(session);
    return tn__note(session, status, error);
}

void tn__close_queue(tn_session *session) {
    tn_gpu_queue *queue = session->queue;
    if (!queue)
        return;
    tn__release(session, &session->unpacked);
    tn__release(session, &session->control);
    for (tn__work *work = session->work; work < session->work + TN__TICKETS; work++) {
        if (work->recording)
            TN__DRIVER->erase(queue, work->recording);
        if (work->fence)
            TN__DRIVER->destroy_fence(queue, work->fence);
    }
    if (session->epoch)
        TN__DRIVER->destroy_fence(queue, session->epoch);
    if (session->staging && TN__DRIVER->release_pinned)
        TN__DRIVER->release_pinned(queue, session->staging);
    else
        free(session->staging);
    TN__DRIVER->close(queue);
    session->queue = NULL;
    session->epoch = NULL;
    session->staging = NULL;
}

/* Sees the oldest work in flight to its end. */
static tn_status retire(tn_session *session, bool blocks, tn_error *error) {
    if (session->failure != TN_OK)
        return TN_FAIL(error, session->failure, "%s", session->cause.message);
    tn__work *work = work_of(session, session->ended + 1);
    tn_error cause;
    tn_status status = TN__DRIVER->await(session->queue, work->fence, blocks, &cause);
    if (status == TN_ERROR_TIMEOUT && !blocks)
        return TN_FAIL(error, status, "the work has not ended yet");
    if (status != TN_OK)
        return TN_FAIL(error, remember(session, status, &cause), "%s", cause.message);
    if (work->bytes)
        memcpy(work->to, work->from, work->bytes);
    if (work->recording)
        TN__DRIVER->erase(session->queue, work->recording);
    work->recording = NULL;
    session->unstaged = work->staged_end;
    session->ended++;
    return TN_OK;
}

tn_status tn__wait(tn_session *session, tn_ticket ticket, uint64_t timeout_ns, tn_error *error) {
    if (ticket > session->issued)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no ticket %" PRIu64, ticket);
    uint64_t begun = timeout_ns && timeout_ns != TN_FOREVER ? now_ns() : 0;
    while (session->ended < ticket) {
        tn_status status = retire(session, timeout_ns == TN_FOREVER, error);
        if (status == TN_ERROR_TIMEOUT && begun && session->failure == TN_OK && now_ns() - begun < timeout_ns)
            nanosleep(&(struct timespec){0, POLL_NS}, NULL);
        else
            TN_TRY(status);
    }
    return TN_OK;
}

tn_status tn__stage(tn_session *session, uint64_t bytes, uint8_t **room, tn_error *error) {
    uint64_t start = tn_round_up(session->staged, TN_BUFFER_ALIGNMENT);
    /* An idle ring starts over, so that a decode step keeps to the same few pages. */
    bool is_idle = session->ended == session->issued;
    if (is_idle || start % TN__STAGING_BYTES + bytes > TN__STAGING_BYTES)
        start = tn_round_up(start, TN__STAGING_BYTES);
    if (is_idle)
        session->unstaged = start;
    while (start + bytes - session->unstaged > TN__STAGING_BYTES && session->ended < session->issued)
        TN_TRY(retire(session, true, error));
    session->staged = start + bytes;
    *room = session->staging + start % TN__STAGING_BYTES;
    return TN_OK;
}

tn_status tn__issue(tn_session *session, tn_status status, const tn__work *then, tn_error *error) {
    TN_TRY(tn__note(session, status, error));
    if (session->issued - session->ended == TN__TICKETS - 1)
        TN_TRY(retire(session, true, error));
    tn__work *work = work_of(session, session->issued + 1);
    tn_gpu_fence *fence = work->fence;
    if (!fence && (status = TN__DRIVER->create_fence(session->queue, &fence, error)) == TN_OK)
        work->fence = fence;
    if (status == TN_OK)
        status = TN__DRIVER->signal(session->queue, fence, error);
    /* The work is in the queue, and nothing can tell any more when it ends. */
    if (status != TN_OK)
        return remember(session, TN_ERROR_DEVICE_LOST, error);
    *work = then ? *then : (tn__work){0};
    work->fence = fence;
    work->submitted_ns = now_ns();
    work->staged_end = session->staged;
    session->issued++;
    return TN_OK;
}

tn_status tn__dispatch(tn_session *session, tn_gpu_dispatch *dispatch, tn_error *error) {
    tn__work then = {0};
    dispatch->places[GPU_CONTROL].memory = session->control;
    TN_TRY(tn__note(session, TN__DRIVER->record(session->queue, dispatch, 1, &then.recording, error), error));
    tn_status status = tn__issue(session, TN__DRIVER->replay(session->queue, then.recording, error), &then, error);
    if (status != TN_OK)
        TN__DRIVER->erase(session->queue, then.recording);
    return status;
}

/* Work begins when it is submitted, or when that before it ends. Vendors give times as floats, which grow coarse
 * far from the epoch, so its length is taken from its neighbour. */
tn_status tn__time(tn_session *session, tn_ticket ticket, uint64_t *begin, uint64_t *end, tn_error *error) {
    if (ticket == 0 || ticket > session->ended || session->issued - ticket >= TN__TICKETS - 1)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "ticket %" PRIu64 " is not of work that has ended recently",
                       ticket);
    const tn__work *work = work_of(session, ticket);
    tn_gpu_fence *before = ticket > 1 ? work_of(session, ticket - 1)->fence : session->epoch;
    uint64_t length;
    TN_TRY(TN__DRIVER->elapsed(session->queue, before, work->fence, &length, error));
    TN_TRY(TN__DRIVER->elapsed(session->queue, session->epoch, work->fence, end, error));
    *end += session->epoch_ns;
    *begin = *end - tn__least(length, *end - tn__least(*end, work->submitted_ns));
    return TN_OK;
}
