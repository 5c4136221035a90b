/* A link's life: joining the job, and leaving it. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "wire.h"

enum { USUAL_SILENCE_SECONDS = 30, USUAL_PATIENCE_SECONDS = 600 };
/* Ranks start at different times, and each first probes its drivers. */
enum { JOINING_SILENCES = 4 };
/* For MPI to wind up, when all else is done. Workers wait twice as long, so that rank 0's status is the job's. */
enum { PARTINGS_IN_A_SILENCE = 6 };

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

void tn__create_condition(pthread_cond_t *condition) {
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
    tn__free_messages(link->outbox.first);
    tn__free_messages(link->spares);
    pthread_cond_destroy(&link->roused);
    pthread_cond_destroy(&link->changed);
    free(link);
}

/* True if the thread has left `phase` in time. If not, it is stuck in MPI and cannot be had back: it is abandoned,
 * keeps the link, and touches nothing else. */
static bool await_phase_after(tn__link *link, unsigned phase, uint64_t timeout_ns) {
    uint64_t deadline = timeout_ns == TN_FOREVER ? timeout_ns : tn__now_ns() + timeout_ns;
    pthread_mutex_lock(&link->lock);
    while (link->phase <= phase && tn__sleep_until(link, &link->changed, deadline))
        continue;
    bool passed = link->phase > phase;
    if (!passed) {
        link->failure = TN_ERROR_JOB_LOST;
        pthread_detach(link->thread);
    }
    pthread_mutex_unlock(&link->lock);
    return passed;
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
                       .rank = job->rank,
                       .count = job->count,
                       .first_peer = job->rank == 0,
                       .end_peer = job->rank == 0 ? job->count : 1,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    tn__create_condition(&made->roused);
    tn__create_condition(&made->changed);
    tn__mailbox_open(*front_door = &made->front_door, made, 0);
    for (uint32_t rank = 0; rank < job->count; rank++)
        tn__name_rank(made, rank, "");
    tn_status status = tn__start_thread(&made->thread, tn__wire_thread, made, error);
    if (status != TN_OK) {
        destroy(made);
        return status;
    }
    if (!await_phase_after(made, TN__JOINING, JOINING_SILENCES * silence_ns))
        return TN_FAIL(error, TN_ERROR_JOB_LOST,
                       "the %u ranks have not all joined within %g s; each must run tenon with the mpi plugin, "
                       "and TENON_MPI_TIMEOUT sets a quarter of this limit",
                       job->count, (double)(JOINING_SILENCES * silence_ns) / 1e9);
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
    if (!await_phase_after(link, TN__FINALIZING, (link->rank ? 2 : 1) * link->silence_ns / PARTINGS_IN_A_SILENCE))
        return;
    pthread_join(link->thread, NULL);
    destroy(link);
}
