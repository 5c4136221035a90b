#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "wire.h"

enum { USUAL_SILENCE_SECONDS = 30, USUAL_PATIENCE_SECONDS = 600 };
/* Ranks start at different times, and each first probes its drivers. */
enum { JOINING_SILENCES = 4 };
/* For MPI to wind up, when all else is done. Workers wait twice as long, so that rank 0's status is the job's. */
enum { PARTING_SECONDS = 5 };
/* Messages are used again, so that steps allocate nothing and a network card can keep their pages pinned. */
enum { MOST_SPARES = 64, MOST_SPARE_BYTES = 16 << 20, GRAIN = 1024 };

tn_status tn__start_thread(pthread_t *thread, void *(*body)(void *), void *argument, tn_error *error) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure ? TN_FAIL(error, TN_ERROR_HOST_MEMORY, "cannot start a thread: %s", strerror(failure)) : TN_OK;
}

static void create_condition(pthread_cond_t *condition) {
    pthread_condattr_t settings;
    pthread_condattr_init(&settings);
    pthread_condattr_setclock(&settings, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &settings);
    pthread_condattr_destroy(&settings);
}

bool tn__sleep_until(tn__link *link, pthread_cond_t *condition, uint64_t deadline_ns) {
    if (deadline_ns == TN_FOREVER)
        return pthread_cond_wait(condition, &link->lock) == 0;
    struct timespec deadline = {(time_t)(deadline_ns / TN__SECOND), (long)(deadline_ns % TN__SECOND)};
    return pthread_cond_timedwait(condition, &link->lock, &deadline) != ETIMEDOUT;
}

tn__message *tn__message_create(tn__link *link, uint32_t kind, const void *body, uint64_t bytes) {
    if (bytes > TN__MOST_BODY_BYTES)
        return NULL;
    pthread_mutex_lock(&link->lock);
    tn__message **at = &link->spares;
    while (*at && ((*at)->capacity < bytes || (*at)->capacity > 2 * bytes + GRAIN))
        at = &(*at)->next;
    tn__message *message = *at;
    uint64_t capacity = message ? message->capacity : bytes / GRAIN * GRAIN + GRAIN;
    if (message) {
        *at = message->next;
        link->spare_count--;
        link->spare_bytes -= capacity;
    }
    pthread_mutex_unlock(&link->lock);
    if (!message && !(message = malloc(sizeof *message + capacity)))
        return NULL;
    *message = (tn__message){.capacity = capacity, .bytes = bytes, .header.kind = kind};
    if (body)
        memcpy(message->body, body, bytes);
    return message;
}

void tn__message_destroy(tn__link *link, tn__message *message) {
    if (!message)
        return;
    pthread_mutex_lock(&link->lock);
    message->next = link->spares;
    link->spares = message;
    link->spare_count++;
    link->spare_bytes += message->capacity;
    while (link->spares && (link->spare_count > MOST_SPARES || link->spare_bytes > MOST_SPARE_BYTES)) {
        tn__message **oldest = &link->spares;
        while ((*oldest)->next)
            oldest = &(*oldest)->next;
        link->spare_count--;
        link->spare_bytes -= (*oldest)->capacity;
        free(*oldest);
        *oldest = NULL;
    }
    pthread_mutex_unlock(&link->lock);
}

static void free_all(tn__message *message) {
    for (tn__message *next; message; message = next) {
        next = message->next;
        free(message);
    }
}

void tn__mailbox_open(tn__mailbox *box, tn__link *link, uint32_t rank) {
    pthread_mutex_lock(&link->lock);
    link->last_id = link->last_id == UINT32_MAX ? TN__FRONT_DOOR + 1 : link->last_id + 1;
    *box = (tn__mailbox){.link = link, .next = link->boxes, .id = link->last_id, .rank = rank};
    create_condition(&box->filled);
    link->boxes = box;
    pthread_mutex_unlock(&link->lock);
}

void tn__mailbox_close(tn__mailbox *box) {
    tn__link *link = box->link;
    pthread_mutex_lock(&link->lock);
    tn__mailbox **at = &link->boxes;
    while (*at != box)
        at = &(*at)->next;
    *at = box->next;
    link->awaited -= box->awaited;
    pthread_mutex_unlock(&link->lock);
    free_all(box->queue.first);
    pthread_cond_destroy(&box->filled);
}

void tn__deliver(tn__link *link, tn__message *message) {
    tn__mailbox *box = link->boxes;
    while (box && box->id != message->header.to)
        box = box->next;
    if (!box) {
        free(message);
        return;
    }
    link->owed += message->header.from != 0;
    if (message->header.kind == TN__ANSWER && box->awaited)
        box->awaited--, link->awaited--;
    box->heard_ns = link->awake_ns;
    tn__push(&box->queue, message);
    pthread_cond_signal(&box->filled);
}

void tn__fail_link(tn__link *link, tn_status status, const char *cause) {
    link->failure = TN_FAIL(&link->cause, status, "%s", cause);
    for (tn__mailbox *box = link->boxes; box; box = box->next)
        pthread_cond_signal(&box->filled);
}

static tn_status post(tn__link *link, tn__mailbox *asker, uint32_t rank, uint32_t to, tn__message *message,
                      tn_error *error) {
    if (!message)
        return TN_FAIL_MEMORY(error);
    message->rank = rank;
    message->header.to = to;
    message->header.from = asker ? asker->id : 0;
    pthread_mutex_lock(&link->lock);
    tn_status status = link->failure;
    if (status == TN_OK) {
        if (asker && asker->awaited++ == 0)
            asker->heard_ns = link->awake_ns;
        link->awaited += asker != NULL;
        link->owed -= message->header.kind == TN__ANSWER;
        tn__push(&link->outbox, message);
    } else {
        tn_error_set(error, "%s", link->cause.message);
        free(message);
    }
    pthread_mutex_unlock(&link->lock);
    pthread_cond_signal(&link->roused);
    return status;
}

tn_status tn__tell(tn__mailbox *box, uint32_t to, tn__message *message, tn_error *error) {
    return post(box->link, NULL, box->rank, to, message, error);
}

tn_status tn__request(tn__mailbox *box, uint32_t to, tn__message *message, tn_error *error) {
    return post(box->link, box, box->rank, to, message, error);
}

/* If not even a failure can be sent, the asker's patience runs out. */
void tn__answer(tn__link *link, const tn__message *request, tn_status status, tn__message *answer,
                const tn_error *cause) {
    if (status != TN_OK) {
        tn__message_destroy(link, answer);
        answer = tn__message_create(link, TN__ANSWER, cause->message, strnlen(cause->message, sizeof *cause));
    }
    if (!answer && !(answer = tn__message_create(link, TN__ANSWER, NULL, 0)))
        return;
    answer->header.status = status;
    post(link, NULL, (uint32_t)request->rank, request->header.from, answer, NULL);
}

tn_status tn__receive(tn__mailbox *box, uint64_t timeout_ns, tn__message **message, tn_error *error) {
    tn__link *link = box->link;
    uint64_t now = tn__now_ns(), deadline = now + tn__least(timeout_ns, TN_FOREVER - now);
    pthread_mutex_lock(&link->lock);
    while (!box->queue.first && link->failure == TN_OK && timeout_ns &&
           tn__sleep_until(link, &box->filled, deadline))
        continue;
    *message = tn__pop(&box->queue);
    tn_status status = *message                 ? TN_OK
                       : link->failure == TN_OK ? TN_ERROR_TIMEOUT
                                                : TN_FAIL(error, link->failure, "%s", link->cause.message);
    pthread_mutex_unlock(&link->lock);
    return status;
}

tn_status tn__verdict(const tn__message *answer, uint64_t bytes, tn_error *error) {
    if (answer->header.status != TN_OK)
        return TN_FAIL(error, answer->header.status, "%.*s", (int)answer->bytes, (const char *)answer->body);
    return answer->bytes >= bytes ? TN_OK : TN_FAIL(error, TN_ERROR_FORMAT, "an answer is cut short");
}

tn_status tn__ask(tn__link *link, uint32_t rank, uint32_t to, tn__message *request, uint64_t answer_bytes,
                  tn__message **answer, tn_error *error) {
    tn__mailbox box;
    tn__mailbox_open(&box, link, rank);
    *answer = NULL;
    tn_status status = tn__request(&box, to, request, error);
    if (status == TN_OK)
        status = tn__receive(&box, TN_FOREVER, answer, error);
    if (*answer && (status = tn__verdict(*answer, answer_bytes, error)) != TN_OK) {
        tn__message_destroy(link, *answer);
        *answer = NULL;
    }
    tn__mailbox_close(&box);
    return status;
}

void tn__name_rank(tn__link *link, uint32_t rank, const char *machine) {
    pthread_mutex_lock(&link->lock);
    snprintf(link->peers[rank].name, sizeof link->peers->name, *machine ? "rank %u (%.63s)" : "rank %u", rank,
             machine);
    pthread_mutex_unlock(&link->lock);
}

const char *tn__rank_name(const tn__link *link, uint32_t rank) {
    return link->peers[rank].name;
}

uint64_t tn__own_time(tn__link *link, uint32_t rank, uint64_t nanoseconds) {
    pthread_mutex_lock(&link->lock);
    nanoseconds += (uint64_t)link->peers[rank].clock_offset;
    pthread_mutex_unlock(&link->lock);
    return nanoseconds;
}

static tn_status read_limit(const char *variable, double usual, uint64_t *nanoseconds, tn_error *error) {
    char *text = secure_getenv(variable), *end = "";
    double seconds = text && *text ? strtod(text, &end) : usual;
    if (*end || !(seconds >= 1 && seconds <= 86400))
        return TN_FAIL(error, TN_ERROR_INVALID, "%s=%s is not from 1 to 86400 seconds", variable, text);
    *nanoseconds = (uint64_t)(seconds * 1e9);
    return TN_OK;
}

static void destroy(tn__link *link) {
    tn__mailbox_close(&link->front_door);
    free_all(link->outbox.first);
    free_all(link->spares);
    pthread_cond_destroy(&link->roused);
    pthread_cond_destroy(&link->changed);
    free(link);
}

/* True if the thread has left `phase` in time. */
static bool await_phase_after(tn__link *link, unsigned phase, uint64_t timeout_ns) {
    uint64_t deadline = timeout_ns == TN_FOREVER ? timeout_ns : tn__now_ns() + timeout_ns;
    pthread_mutex_lock(&link->lock);
    while (link->phase <= phase && tn__sleep_until(link, &link->changed, deadline))
        continue;
    bool passed = link->phase > phase;
    pthread_mutex_unlock(&link->lock);
    return passed;
}

/* A thread that is stuck in MPI cannot be had back. It keeps the link, and touches nothing else. */
static void abandon(tn__link *link) {
    pthread_mutex_lock(&link->lock);
    link->failure = TN_ERROR_JOB_LOST;
    pthread_mutex_unlock(&link->lock);
    pthread_detach(link->thread);
}

tn_status tn__link_open(const tn_host *host, const tn_job_services *job, tn__link **link, tn__mailbox **front_door,
                        tn_error *error) {
    uint64_t silence_ns, patience_ns;
    TN_TRY(read_limit("TENON_MPI_TIMEOUT", USUAL_SILENCE_SECONDS, &silence_ns, error));
    TN_TRY(read_limit("TENON_MPI_WORK_TIMEOUT", USUAL_PATIENCE_SECONDS, &patience_ns, error));
    tn__link *made = calloc(1, sizeof *made + job->count * sizeof *made->peers);
    if (!made)
        return TN_FAIL_MEMORY(error);
    *made = (tn__link){.host = host,
                       .job = job,
                       .silence_ns = silence_ns,
                       .patience_ns = patience_ns,
                       .first_peer = job->rank == 0,
                       .end_peer = job->rank == 0 ? job->count : 1,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    create_condition(&made->roused);
    create_condition(&made->changed);
    tn__mailbox_open(*front_door = &made->front_door, made, 0);
    for (uint32_t rank = 0; rank < job->count; rank++)
        tn__name_rank(made, rank, "");
    tn_status status = tn__start_thread(&made->thread, tn__wire_thread, made, error);
    if (status != TN_OK) {
        destroy(made);
        return status;
    }
    if (!await_phase_after(made, TN__JOINING, JOINING_SILENCES * silence_ns)) {
        abandon(made);
        return TN_FAIL(error, TN_ERROR_JOB_LOST,
                       "the %u ranks have not all joined within %g s; each must run tenon with the mpi plugin, "
                       "and TENON_MPI_TIMEOUT sets a quarter of this limit",
                       job->count, (double)(JOINING_SILENCES * silence_ns) / 1e9);
    }
    pthread_mutex_lock(&made->lock);
    if (made->failure == TN_ERROR_JOB_LOST)
        status = TN_FAIL(error, made->failure, "%s", made->cause.message);
    pthread_mutex_unlock(&made->lock);
    if (status == TN_OK)
        *link = made;
    else
        tn__link_close(made);
    return status;
}

void tn__link_arm(tn__link *link) {
    pthread_mutex_lock(&link->lock);
    link->armed = true;
    pthread_mutex_unlock(&link->lock);
}

void tn__link_close(tn__link *link) {
    pthread_mutex_lock(&link->lock);
    link->closing = true;
    pthread_mutex_unlock(&link->lock);
    pthread_cond_signal(&link->roused);
    await_phase_after(link, TN__JOINED, TN_FOREVER);
    if (!await_phase_after(link, TN__FINALIZING, (link->job->rank ? 2 : 1) * TN__SECOND * PARTING_SECONDS)) {
        abandon(link);
        return;
    }
    pthread_join(link->thread, NULL);
    destroy(link);
}
