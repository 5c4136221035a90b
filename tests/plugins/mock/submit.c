/* Accepting work, and finding work that races with it. */
#include "mock.h"

static const char *const work_names[] = {"an upload", "a download", "a copy", "a run"};

static const span *spans_of(const work *job, uint32_t *count) {
    *count = job->instance ? job->instance->graph->value_count + 1 : 2;
    return job->instance ? job->instance->spans : job->ends;
}

static bool touches(const work *job, const span *range) {
    uint32_t count;
    const span *spans = spans_of(job, &count);
    for (uint32_t i = 0; i < count; i++)
        if (collide(&spans[i], range))
            return true;
    return false;
}

bool is_in_use(tn_driver *driver, const object *used) {
    const span whole = {.object = (object *)used, .bytes = NEVER, .written = true};
    for (tn_session *session = driver->sessions; session; session = session->next)
        for (tn_ticket ticket = session->oldest; ticket <= session->newest; ticket++) {
            const work *job = work_of(session, ticket);
            bool over = job->stage == AWAITED || (session->device->lost && job->stage != STARTED);
            if (!over && (job->instance == used || touches(job, &whole)))
                return true;
        }
    return false;
}

static tn_status check_races(tn_session *session, const work *job, tn_error *error) {
    for (uint32_t i = 0; i < job->after_count; i++)
        mark_earlier(session, job->after[i], job->ticket);
    uint32_t count;
    const span *spans = spans_of(job, &count);
    for (tn_session *other = session->driver->sessions; other; other = other->next)
        for (tn_ticket ticket = other->oldest; ticket <= other->newest && !other->device->lost; ticket++) {
            const work *earlier = work_of(other, ticket);
            if (earlier->stage == AWAITED || (other == session && earlier->precedes == job->ticket))
                continue;
            for (uint32_t i = 0; i < count; i++)
                if (touches(earlier, &spans[i]))
                    return breach(session, error, "%s races with %s over %s memory", work_names[job->kind],
                                  work_names[earlier->kind], spans[i].object ? "device" : "host");
        }
    return TN_OK;
}

static tn_status submit(tn_session *session, work *job, tn_order *order, tn_error *error) {
    if (order->after_count > MOST_AFTER)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "work may come after at most %d tickets", MOST_AFTER);
    job->ticket = session->newest + 1;
    for (uint32_t i = 0; i < order->after_count; i++) {
        if (order->after[i] > session->newest || (order->after[i] && !session->device->settings.async))
            return breach(session, error, "work comes after a ticket that the session never gave");
        if (order->after[i])
            job->after[job->after_count++] = order->after[i];
    }
    TN_TRY(check_races(session, job, error));

    /* A full ring forgets its oldest work, as if the host had waited for it. */
    work *place = work_of(session, job->ticket);
    while (place->ticket && place->stage < ENDED)
        pthread_cond_wait(&session->changed, &session->driver->lock);
    if (place->ticket >= session->oldest)
        session->oldest = place->ticket + 1;
    *place = *job;
    session->newest = job->ticket;
    session->work_counts[job->kind]++;
    if (job->kind != RUN)
        session->work_bytes[job->kind] += job->ends[0].bytes;

    if (session->device->settings.async) {
        order->ticket = job->ticket;
        pthread_cond_broadcast(&session->changed);
        return TN_OK;
    }
    perform(session, place);
    place->stage = AWAITED;
    session->oldest = job->ticket + 1;
    order->ticket = 0;
    return place->status == TN_OK ? TN_OK : TN_FAIL(error, place->status, "%s", place->message);
}

tn_status mock_run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                   tn_error *error) {
    work job = {.kind = RUN};
    TN_TRY(find(session, instance, INSTANCE, &job.instance, error));
    const tn_graph *graph = job.instance->graph;
    for (uint32_t s = 0; s < graph->symbol_count; s++) {
        if (!counts || counts[s] > graph->bounds[s])
            return breach(session, error, "the count of symbol %u is missing or past its bound", s);
        job.counts[s] = counts[s];
    }
    mock_device *device = session->device;
    job.meets = ++device->runs == device->settings.meet;
    job.fatal = session->weight_bytes > device->settings.die_above && ++device->mortal_runs == device->settings.die;
    return submit(session, &job, order, error);
}

static tn_status transfer(tn_session *session, work_kind kind, tn_buffer *buffer, uint64_t offset, void *host,
                          uint64_t bytes, tn_order *order, tn_error *error) {
    work job = {.kind = kind, .host = host};
    span *range = &job.ends[kind == DOWNLOAD];
    *range = (span){.offset = offset, .bytes = bytes};
    job.ends[kind == UPLOAD] = (span){.offset = (uintptr_t)host, .bytes = bytes};
    job.ends[0].written = true;
    if (bytes && !host)
        return breach(session, error, "%s has no host memory", work_names[kind]);
    TN_TRY(find(session, buffer, BUFFER, &range->object, error));
    TN_TRY(check_span(session, range, error));
    return submit(session, &job, order, error);
}

tn_status mock_upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                      tn_order *order, tn_error *error) {
    return transfer(session, UPLOAD, to, offset, (void *)from, bytes, order, error);
}

tn_status mock_download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                        tn_order *order, tn_error *error) {
    return transfer(session, DOWNLOAD, from, offset, to, bytes, order, error);
}

tn_status mock_copy(tn_session *session, tn_buffer *to, uint64_t to_offset, tn_buffer *from, uint64_t from_offset,
                    uint64_t bytes, tn_order *order, tn_error *error) {
    work job = {.kind = COPY, .ends = {{NULL, to_offset, bytes, true}, {NULL, from_offset, bytes, false}}};
    TN_TRY(find(session, to, BUFFER, &job.ends[0].object, error));
    TN_TRY(find_foreign(session, from, BUFFER, &job.ends[1].object, error));
    TN_TRY(check_span(session, &job.ends[0], error));
    TN_TRY(check_span(session, &job.ends[1], error));
    if (collide(&job.ends[0], &job.ends[1]))
        return breach(session, error, "a copy overlaps its source");
    return submit(session, &job, order, error);
}
