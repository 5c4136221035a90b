/* Runs and transfers. Each is sent at once, and its ticket is its number in the session. */
#include <inttypes.h>

#include "session.h"

static tn__work *work_of(tn_session *session, tn_ticket ticket) {
    return &session->work[ticket % TN__TICKETS];
}

static bool is_recent(const tn_session *session, tn_ticket ticket) {
    return session->issued - ticket < TN__TICKETS;
}

void tn__note_end(tn_session *session, const tn__message *answer) {
    tn__work *work = work_of(session, ++session->ended);
    work->begin = answer->header.words[0];
    work->end = answer->header.words[1];
    work->status = tn__verdict(answer, work->bytes, &session->cause);
    if (work->status == TN_OK && work->bytes)
        memcpy(work->to, answer->body, work->bytes);
    if (work->status == TN_OK)
        return;
    if (!session->last_failed || session->last_failed + 1 != session->ended)
        session->first_failed = session->ended;
    session->last_failed = session->ended;
    session->failure = work->status;
}

tn_status tn__wait(tn_session *session, tn_ticket ticket, uint64_t timeout_ns, tn_error *error) {
    if (ticket > session->issued)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no ticket %" PRIu64, ticket);
    for (uint64_t begun = tn__now_ns(); session->ended < ticket;) {
        uint64_t left = timeout_ns - (timeout_ns == TN_FOREVER ? 0 : tn__least(timeout_ns, tn__now_ns() - begun));
        tn_status status = tn__pump(session, left, NULL, error);
        TN_TRY(status == TN_ERROR_TIMEOUT ? TN_FAIL(error, status, "the work has not ended yet") : status);
    }
    tn_status status = ticket == 0                  ? TN_OK
                       : is_recent(session, ticket) ? work_of(session, ticket)->status
                       : ticket >= session->first_failed && ticket <= session->last_failed ? session->failure
                                                                                           : TN_OK;
    return status == TN_OK ? TN_OK : TN_FAIL(error, status, "%s", session->cause.message);
}

/* Sets the request's `after`. What is too old for that has ended, and is looked up here. */
static tn_status mark_order(tn_session *session, const tn_order *order, uint64_t *after, tn_error *error) {
    while (session->issued - session->ended == TN__TICKETS)
        TN_TRY(tn__pump(session, TN_FOREVER, NULL, error));
    for (uint32_t i = 0; i < order->after_count; i++) {
        tn_ticket ticket = order->after[i];
        if (ticket && is_recent(session, ticket))
            *after |= 1ull << (session->issued - ticket);
        else
            TN_TRY(tn__wait(session, ticket, 0, error));
    }
    return TN_OK;
}

/* Takes the request. `to` and `bytes` are those of a download. */
static tn_status submit(tn_session *session, tn__message *request, void *to, uint64_t bytes, tn_order *order,
                        tn_error *error) {
    tn_status status =
        request ? mark_order(session, order, &request->header.words[0], error) : TN_FAIL_MEMORY(error);
    if (status != TN_OK) {
        tn__message_destroy(session->driver->link, request);
        return status;
    }
    request->header.words[3] = bytes;
    TN_TRY(tn__request(&session->box, session->partner, request, error));
    order->ticket = ++session->issued;
    *work_of(session, order->ticket) = (tn__work){.to = to, .bytes = bytes};
    return TN_OK;
}

tn_status tn__run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                  tn_error *error) {
    tn__message *request =
        tn__message_create(session->driver->link, TN__RUN, counts, instance->symbol_count * sizeof *counts);
    return submit(session, tn__with_words(request, 0, instance->handle, 0), NULL, 0, order, error);
}

/* An upload has `from`, and a download `to`. Each piece comes after the one before. */
static tn_status transfer(tn_session *session, tn_buffer *buffer, uint64_t offset, const uint8_t *from, uint8_t *to,
                          uint64_t bytes, tn_order *order, tn_error *error) {
    tn__link *link = session->driver->link;
    tn_order piece = *order;
    uint64_t done = 0;
    do {
        uint64_t count = tn__least(bytes - done, TN__PIECE_BYTES);
        tn__message *request = to ? tn__message_create(link, TN__DOWNLOAD, NULL, 0)
                                  : tn__message_create(link, TN__UPLOAD, count ? from + done : NULL, count);
        tn_status status = submit(session, tn__with_words(request, 0, tn__word(buffer), offset + done),
                                  to ? to + done : NULL, to ? count : 0, &piece, error);
        if (status != TN_OK) {
            /* The caller gets no ticket to wait for, so the pieces that were sent must not outlive the call. */
            tn__wait(session, session->issued, TN_FOREVER, NULL);
            return status;
        }
        order->ticket = piece.ticket;
        piece = (tn_order){.after = &order->ticket, .after_count = 1};
        done += count;
    } while (done < bytes);
    return TN_OK;
}

tn_status tn__upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                     tn_order *order, tn_error *error) {
    return transfer(session, to, offset, from, NULL, bytes, order, error);
}

tn_status tn__download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                       tn_order *order, tn_error *error) {
    return transfer(session, from, offset, NULL, to, bytes, order, error);
}

tn_status tn__time(tn_session *session, tn_ticket ticket, uint64_t *begin, uint64_t *end, tn_error *error) {
    const tn__work *work = work_of(session, ticket);
    if (ticket == 0 || ticket > session->ended || !is_recent(session, ticket) || work->status != TN_OK)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "ticket %" PRIu64 " is not of work that has ended recently",
                       ticket);
    *begin = tn__own_time(session->driver->link, session->device->rank, work->begin);
    *end = *begin + (work->end - work->begin);
    return TN_OK;
}
