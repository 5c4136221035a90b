/* The worker's loop: errands, then a step of the engine. It sleeps only while it has no errand. */
#include "generation.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Between tries of a model that has failed, and for the last errors to be sent. */
#define RETRY_SECONDS 1.0
#define FAREWELL_SECONDS 5.0
enum { DRAIN_POLL_MILLISECONDS = 20 };

static atomic_int alarm_clock = -1, signal_count;

void wake_worker(void) {
    eventfd_write(alarm_clock, 1);
}

static void note_signal(int number) {
    (void)number;
    signal_count++;
    /* NOLINTNEXTLINE(bugprone-signal-handler): it only writes to a descriptor */
    wake_worker();
}

static void sleep_for(int milliseconds) {
    eventfd_t count;
    if (poll(&(struct pollfd){alarm_clock, POLLIN, 0}, 1,
             alarm_clock < 0 ? DRAIN_POLL_MILLISECONDS : milliseconds) > 0)
        eventfd_read(alarm_clock, &count);
}

static void set_phase(server *self, phase next) {
    pthread_mutex_lock(&self->lock);
    self->phase = next;
    pthread_mutex_unlock(&self->lock);
}

static void take_arrivals(server *self) {
    errand **end = &self->errands;
    while (*end)
        end = &(*end)->next;
    pthread_mutex_lock(&self->lock);
    *end = self->arrivals;
    self->arrivals = NULL;
    pthread_mutex_unlock(&self->lock);
}

/* With a `failure`, all end with it. Their clients are told last, so that they find the figures up to date. */
static void run_errands(server *self, const problem *failure) {
    errand *ended = NULL;
    uint32_t cancellations = 0;
    take_arrivals(self);
    for (errand **link = &self->errands, *task; (task = *link);) {
        if (failure && !task->problem.status)
            task->problem = *failure;
        if (task->cancelled && !refuse(&task->problem, 499, NULL, "the client has gone"))
            cancellations++;
        if (!task->problem.status && !task->advance(self, task) && !task->problem.status) {
            link = &task->next;
            continue;
        }
        if (task->tidy)
            task->tidy(self, task);
        *link = task->next;
        task->next = ended;
        ended = task;
    }
    publish_state(self);
    pthread_mutex_lock(&self->lock);
    self->figures.cancellations += cancellations;
    for (; ended; ended = ended->next) {
        ended->done = true;
        pthread_cond_signal(&ended->changed);
    }
    pthread_mutex_unlock(&self->lock);
}

void break_down(server *self, const tn_error *cause) {
    say(TN_LOG_WARNING, "the model failed: %s", cause->message);
    pthread_mutex_lock(&self->lock);
    self->breakage = *cause;
    self->phase = self->phase == READY ? BROKEN : self->phase;
    pthread_mutex_unlock(&self->lock);
}

/* A step that fails changes nothing, so it gets a second try. */
static void step(server *self) {
    tn_engine_info info = {.size = sizeof info};
    tn_error error;
    if (self->engine)
        tn_engine_get_info(self->engine, &info);
    if (!info.running_count && !info.waiting_count)
        return;
    self->step_began = seconds_now();
    tn_status status = tn_engine_step(self->engine, &error);
    if (status != TN_OK && tn_engine_step(self->engine, &error) != TN_OK) {
        problem failure = {0};
        refuse(&failure, 500, NULL, "the model failed: %s", error.message);
        break_down(self, &error);
        run_errands(self, &failure);
    }
    note_starts(self);
    pthread_mutex_lock(&self->lock);
    self->figures.steps++;
    pthread_mutex_unlock(&self->lock);
}

static void try_to_recover(server *self) {
    tn_batch batch = {.size = sizeof batch, .count = 1, .tokens = &(tn_token){0}};
    tn_context *context = self->generator_loaded ? self->generator : self->embedder;
    tn_sequence_clear(context, TN_ALL_SEQUENCES, 0, NULL);
    if (tn_context_decode(context, &batch, NULL) != TN_OK)
        return;
    tn_sequence_clear(context, 0, 0, NULL);
    say(TN_LOG_INFO, "the model answers again");
    set_phase(self, READY);
}

static uint32_t count_taken(server *self) {
    pthread_mutex_lock(&self->lock);
    uint32_t count = self->taken_count;
    pthread_mutex_unlock(&self->lock);
    return count;
}

/* Only the worker changes the phase, so it reads it without the lock. */
static void serve_until_signal(server *self) {
    for (double next_try = 0; !signal_count;) {
        run_errands(self, NULL);
        step(self);
        if (self->phase == BROKEN && !self->errands && seconds_now() >= next_try) {
            try_to_recover(self);
            next_try = seconds_now() + RETRY_SECONDS;
        }
        if (!self->errands && !signal_count)
            sleep_for(self->phase == BROKEN ? (int)(1000 * RETRY_SECONDS) : -1);
    }
}

/* A second signal ends it at once. */
static void drain(server *self) {
    double deadline = seconds_now() + (double)self->options->drain_limit;
    set_phase(self, DRAINING);
    uint32_t count = count_taken(self);
    if (count)
        say(TN_LOG_INFO, "stopping: requests in progress (%u) have %d s to end", count,
            (int)self->options->drain_limit);
    while (count_taken(self) && signal_count < 2 && seconds_now() < deadline) {
        run_errands(self, NULL);
        step(self);
        if (!self->errands)
            sleep_for(DRAIN_POLL_MILLISECONDS);
    }
    problem failure = {0};
    refuse(&failure, 503, NULL, "the server stopped before the reply was complete");
    set_phase(self, STOPPED);
    run_errands(self, &failure);
    for (deadline = seconds_now() + FAREWELL_SECONDS; count_taken(self) && seconds_now() < deadline;)
        sleep_for(DRAIN_POLL_MILLISECONDS);
}

/* The descriptor stays open, since a signal may come at any time. Without one, the worker polls. */
void work(server *self) {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    alarm_clock = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    set_phase(self, READY);
    say(TN_LOG_INFO, "ready at %s", listening_address(self));
    serve_until_signal(self);
    drain(self);
}
