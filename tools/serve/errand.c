/* The connections' side of the worker. */
#include <math.h>
#include <time.h>

#include "worker.h"

/* How often a connection that waits looks whether its client is still there. */
#define LOOK_SECONDS 0.1

#ifdef __APPLE__
/* A condition has no choice of clock here. */
void start_condition(pthread_cond_t *condition) {
    pthread_cond_init(condition, NULL);
}

void wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double until) {
    double left = fmax(until - seconds_now(), 0);
    pthread_cond_timedwait_relative_np(condition, lock,
                                       &(struct timespec){(time_t)left, (long)(fmod(left, 1) * 1e9)});
}
#else
void start_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double until) {
    pthread_cond_timedwait(condition, lock, &(struct timespec){(time_t)until, (long)(fmod(until, 1) * 1e9)});
}
#endif

/* Under the lock. */
static bool is_ready(exchange *self) {
    const server *owner = self->server;
    if (owner->phase == BROKEN)
        return refuse(&self->problem, 503, NULL, "the model cannot answer: %s", owner->breakage.message);
    return owner->phase == READY || refuse(&self->problem, 503, NULL, "%s",
                                           owner->phase == LOADING ? "Loading model" : "the server is stopping");
}

bool check_loaded(exchange *self) {
    pthread_mutex_lock(&self->server->lock);
    bool loaded = self->server->phase != LOADING || is_ready(self);
    pthread_mutex_unlock(&self->server->lock);
    return loaded;
}

bool check_ready(exchange *self) {
    pthread_mutex_lock(&self->server->lock);
    bool ready = is_ready(self);
    pthread_mutex_unlock(&self->server->lock);
    return ready;
}

/* A request for more replies than the queue holds is taken when it is alone, or it never would be. */
bool take_places(exchange *self, uint32_t count) {
    server *owner = self->server;
    uint32_t most = owner->slot_count + (uint32_t)owner->options->queue_length;
    pthread_mutex_lock(&owner->lock);
    uint32_t others = owner->place_count - self->place_count;
    bool taken = self->taken || is_ready(self);
    if (taken && others && others + count > most) {
        taken =
            refuse(&self->problem, 429, NULL,
                   "the server is busy with %u replies, and takes %u; try again, or see --max-queue", others, most);
        owner->figures.refusals++;
    }
    if (taken) {
        owner->place_count = others + (self->place_count = count);
        owner->taken_count += !self->taken;
        self->taken = true;
    }
    pthread_mutex_unlock(&owner->lock);
    return taken;
}

void give_up_places(exchange *self) {
    if (!self->place_count)
        return;
    pthread_mutex_lock(&self->server->lock);
    self->server->place_count -= self->place_count;
    pthread_mutex_unlock(&self->server->lock);
    self->place_count = 0;
}

void note_answered(exchange *self) {
    pthread_mutex_lock(&self->server->lock);
    self->server->taken_count -= self->taken;
    pthread_mutex_unlock(&self->server->lock);
}

bool start_errand(exchange *self, errand *task) {
    server *owner = self->server;
    pthread_mutex_lock(&owner->lock);
    /* What has a place was taken before the drain, and is served. */
    task->started = owner->phase == DRAINING || is_ready(self);
    if (task->started) {
        start_condition(&task->changed);
        errand **end = &owner->arrivals;
        while (*end)
            end = &(*end)->next;
        *end = task;
        owner->figures.requests++;
    }
    pthread_mutex_unlock(&owner->lock);
    wake_worker();
    return task->started;
}

bool await_errand(exchange *self, errand *task, double until) {
    for (;;) {
        pthread_mutex_lock(&self->server->lock);
        if (!task->done && !task->has_news)
            wait_until(&task->changed, &self->server->lock, fmin(until, seconds_now() + LOOK_SECONDS));
        bool done = task->done, waits = !done && !task->has_news;
        task->has_news = false;
        pthread_mutex_unlock(&self->server->lock);
        if (done || has_hung_up(self) || !waits || seconds_now() >= until)
            return done;
    }
}

void end_errand(exchange *self, errand *task) {
    if (!task->started)
        return;
    task->cancelled = true;
    pthread_mutex_lock(&self->server->lock);
    while (!task->done)
        pthread_cond_wait(&task->changed, &self->server->lock);
    pthread_mutex_unlock(&self->server->lock);
    pthread_cond_destroy(&task->changed);
    task->started = false;
    if (!self->problem.status)
        self->problem = task->problem;
}

bool run_errand(exchange *self, errand *task) {
    if (start_errand(self, task))
        await_errand(self, task, INFINITY);
    end_errand(self, task);
    return !self->problem.status;
}
