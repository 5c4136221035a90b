/* The threads that do the work, and tickets. */
#include <time.h>
#include <unistd.h>

#include "mock.h"

#define SECOND 1000000000ull

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* False once the deadline has passed. */
static bool wait_until(tn_driver *driver, pthread_cond_t *condition, uint64_t deadline) {
    if (deadline == NEVER)
        return pthread_cond_wait(condition, &driver->lock) == 0;
    struct timespec time = {.tv_sec = (time_t)(deadline / SECOND), .tv_nsec = (long)(deadline % SECOND)};
    return pthread_cond_timedwait(condition, &driver->lock, &time) == 0;
}

/* NULL for work that the ring has forgotten. */
static work *remembered(tn_session *session, tn_ticket ticket) {
    return ticket && work_of(session, ticket)->ticket == ticket ? work_of(session, ticket) : NULL;
}

static tn_status outcome(const work *job, tn_error *error) {
    return !job || job->status == TN_OK ? TN_OK : TN_FAIL(error, job->status, "%s", job->message);
}

static tn_status meet(tn_driver *driver, tn_error *error) {
    driver->absent_count--;
    pthread_cond_broadcast(&driver->met);
    for (uint64_t deadline = now() + 120 * SECOND; driver->absent_count;)
        if (!wait_until(driver, &driver->met, deadline))
            return TN_FAIL(error, TN_ERROR_IO, "the runs that were to meet did not overlap");
    return TN_OK;
}

static tn_status check_start(tn_session *session, const work *job, tn_error *error) {
    TN_TRY(check_alive(session->device, error));
    for (uint32_t i = 0; i < job->after_count; i++)
        TN_TRY(outcome(remembered(session, job->after[i]), error));
    if (job->meets)
        TN_TRY(meet(session->driver, error));
    uint64_t delay = job->kind == RUN ? session->device->settings.delay : 0;
    for (uint64_t deadline = now() + delay * 1000; delay && !job->cancelled;)
        if (!wait_until(session->driver, &session->changed, deadline))
            break;
    if (job->cancelled)
        return TN_FAIL(error, TN_ERROR_CANCELLED, "the work was cancelled");
    return job->fatal ? TN_FAIL(error, TN_ERROR_DEVICE_LOST, "the device is lost") : TN_OK;
}

void perform(tn_session *session, work *job) {
    const device_settings *settings = &session->device->settings;
    tn_error error = {""};
    job->stage = STARTED;
    job->begin = now();
    tn_status status = check_start(session, job, &error);
    if (status == TN_OK) {
        pthread_mutex_unlock(&session->driver->lock);
        uint64_t jitter = mix(settings->seed + 1, job->ticket);
        if (settings->async && jitter % 16 == 0)
            usleep(jitter / 16 % 100);
        status = execute(settings, job, &error);
        pthread_mutex_lock(&session->driver->lock);
    }
    session->device->lost |= status == TN_ERROR_DEVICE_LOST;
    job->status = status;
    snprintf(job->message, sizeof job->message, "%.*s", (int)sizeof job->message - 1, error.message);
    job->end = now();
    job->stage = ENDED;
    pthread_cond_broadcast(&session->changed);
}

static bool is_ready(tn_session *session, const work *job) {
    for (uint32_t i = 0; i < job->after_count; i++) {
        const work *earlier = remembered(session, job->after[i]);
        if (earlier && earlier->stage < ENDED)
            return false;
    }
    return job->stage == QUEUED;
}

/* Each piece of work falls to a random queue, which takes the newest that is ready. */
static work *pick(const queue *own) {
    tn_session *session = own->session;
    for (tn_ticket ticket = session->newest; ticket >= session->oldest; ticket--)
        if (own == &session->queues[mix(session->device->settings.seed, ticket) % QUEUE_COUNT] &&
            is_ready(session, work_of(session, ticket)))
            return work_of(session, ticket);
    return NULL;
}

static void *serve(void *argument) {
    const queue *own = argument;
    tn_session *session = own->session;
    pthread_mutex_lock(&session->driver->lock);
    while (!session->closing) {
        work *job = pick(own);
        if (job)
            perform(session, job);
        else
            wait_until(session->driver, &session->changed, NEVER);
    }
    pthread_mutex_unlock(&session->driver->lock);
    return NULL;
}

tn_status start_queues(tn_session *session, tn_error *error) {
    for (; session->device->settings.async && session->queue_count < QUEUE_COUNT; session->queue_count++) {
        queue *next = &session->queues[session->queue_count];
        next->session = session;
        if (pthread_create(&next->thread, NULL, serve, next) != 0)
            return TN_FAIL(error, TN_ERROR_HOST_MEMORY, "a thread cannot be started");
    }
    return TN_OK;
}

void drain(tn_session *session) {
    for (; session->oldest <= session->newest; session->oldest++)
        while (work_of(session, session->oldest)->stage < ENDED)
            wait_until(session->driver, &session->changed, NEVER);
}

void stop_queues(tn_session *session) {
    if (session->oldest <= session->newest && !session->device->lost)
        breach(session, NULL, "the session is closed with work that nothing has waited for");
    drain(session);
    session->closing = true;
    pthread_cond_broadcast(&session->changed);
    pthread_mutex_unlock(&session->driver->lock);
    for (uint32_t i = 0; i < session->queue_count; i++)
        pthread_join(session->queues[i].thread, NULL);
    pthread_mutex_lock(&session->driver->lock);
}

void mark_earlier(tn_session *session, tn_ticket ticket, tn_ticket mark) {
    work *job = remembered(session, ticket);
    if (!job || job->stage == AWAITED || job->precedes == mark)
        return;
    job->precedes = mark;
    for (uint32_t i = 0; i < job->after_count; i++)
        mark_earlier(session, job->after[i], mark);
}

static void mark_awaited(tn_session *session, tn_ticket ticket) {
    mark_earlier(session, ticket, NEVER);
    for (tn_ticket earlier = session->oldest; earlier <= ticket; earlier++)
        if (work_of(session, earlier)->precedes == NEVER)
            work_of(session, earlier)->stage = AWAITED;
    while (session->oldest <= session->newest && work_of(session, session->oldest)->stage == AWAITED)
        session->oldest++;
}

static tn_status check_ticket(tn_session *session, tn_ticket ticket, tn_error *error) {
    return ticket > session->newest ? breach(session, error, "the session never gave that ticket") : TN_OK;
}

tn_status mock_wait(tn_session *session, tn_ticket ticket, uint64_t timeout_ns, tn_error *error) {
    TN_TRY(check_ticket(session, ticket, error));
    const work *job = remembered(session, ticket);
    uint64_t start = now(), deadline = timeout_ns > NEVER - start ? NEVER : start + timeout_ns;
    while (job && job->stage < ENDED)
        if (!timeout_ns || !wait_until(session->driver, &session->changed, deadline))
            return TN_FAIL(error, TN_ERROR_TIMEOUT, "the work has not ended yet");
    mark_awaited(session, ticket);
    /* A failure on request stands for that of the work, so it too comes only at the end. */
    TN_TRY(admit(session, "wait", error));
    return outcome(job, error);
}

void mock_cancel(tn_session *session, tn_ticket ticket) {
    work *job = remembered(session, ticket);
    if (check_ticket(session, ticket, NULL) == TN_OK && job) {
        job->cancelled = true;
        pthread_cond_broadcast(&session->changed);
    }
}

tn_status mock_time(tn_session *session, tn_ticket ticket, uint64_t *begin, uint64_t *end, tn_error *error) {
    TN_TRY(check_ticket(session, ticket, error));
    const work *job = remembered(session, ticket);
    if (!job)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "the work is not recent");
    if (job->stage < ENDED)
        return TN_FAIL(error, TN_ERROR_TIMEOUT, "the work has not ended yet");
    *begin = job->begin;
    *end = job->end;
    return TN_OK;
}
