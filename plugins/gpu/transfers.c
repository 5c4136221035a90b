/* Moving bytes. Where the driver has pinned memory they pass through the ring in slices, so that the host copies
 * one while the device moves another. Memory that the host can reach is written in place if the queue is idle. */
#include "session.h"

enum { SLICE_BYTES = 1 << 20 };

static tn_status finish(const tn_session *session, tn_status status, tn_order *order) {
    order->ticket = session->issued;
    return status;
}

tn_status tn__send(tn_session *session, tn_gpu_place to, const void *from, uint64_t bytes, tn_error *error) {
    uint8_t *mapping = session->ended == session->issued && bytes ? tn__mapping(session, to.memory) : NULL;
    if (mapping) {
        memcpy(mapping + to.offset, from, bytes);
        return TN_OK;
    }
    for (uint64_t done = 0, length; done < bytes; done += length) {
        uint8_t *room;
        length = tn__least(bytes - done, SLICE_BYTES);
        TN_TRY(tn__stage(session, length, &room, error));
        memcpy(room, (const uint8_t *)from + done, length);
        tn_gpu_place place = {to.memory, to.offset + done};
        TN_TRY(tn__issue(session, TN__DRIVER->upload(session->queue, place, room, length, error), NULL, error));
    }
    return TN_OK;
}

tn_status tn__upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                     tn_order *order, tn_error *error) {
    tn_gpu_place place = {to->memory, offset};
    TN_TRY(tn__open_queue(session, error));
    if (TN__DRIVER->allocate_pinned || bytes == 0)
        return finish(session, tn__send(session, place, from, bytes, error), order);
    tn_status status = TN__DRIVER->upload(session->queue, place, from, bytes, error);
    return finish(session, tn__issue(session, status, NULL, error), order);
}

static tn_status fetch(tn_session *session, uint8_t *to, tn_gpu_place from, uint64_t bytes, tn_error *error) {
    for (uint64_t done = 0, length; done < bytes; done += length) {
        uint8_t *room = to + done;
        length = TN__DRIVER->allocate_pinned ? tn__least(bytes - done, SLICE_BYTES) : bytes;
        if (TN__DRIVER->allocate_pinned)
            TN_TRY(tn__stage(session, length, &room, error));
        tn__work then = {.to = to + done, .from = room, .bytes = room == to + done ? 0 : length};
        tn_gpu_place place = {from.memory, from.offset + done};
        TN_TRY(tn__issue(session, TN__DRIVER->download(session->queue, room, place, length, error), &then, error));
    }
    return TN_OK;
}

tn_status tn__download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                       tn_order *order, tn_error *error) {
    TN_TRY(tn__open_queue(session, error));
    tn_status status = fetch(session, to, (tn_gpu_place){from->memory, offset}, bytes, error);
    /* The caller gets no ticket to wait for, so the slices that were queued must not outlive the call. */
    if (status != TN_OK)
        tn__wait(session, session->issued, TN_FOREVER, NULL);
    return finish(session, status, order);
}

tn_status tn__copy(tn_session *session, tn_buffer *to, uint64_t to_offset, tn_buffer *from, uint64_t from_offset,
                   uint64_t bytes, tn_order *order, tn_error *error) {
    TN_TRY(tn__open_queue(session, error));
    if (bytes == 0)
        return finish(session, TN_OK, order);
    tn_status status = TN__DRIVER->copy(session->queue, (tn_gpu_place){to->memory, to_offset},
                                        (tn_gpu_place){from->memory, from_offset}, bytes, error);
    return finish(session, tn__issue(session, status, NULL, error), order);
}
