/* The worker, its errands, and the queue that bounds them. */
#ifndef TENON_SERVE_WORKER_H
#define TENON_SERVE_WORKER_H

#include "exchange.h"

/* Work that a connection has the worker do. It is the first member of what it works on. */
typedef struct errand {
    /* Both run on the worker. The first is called between steps, until it gives true or sets `problem`. The second,
     * if there is one, is called once at the end, however that came. */
    bool (*advance)(server *owner, struct errand *self);
    void (*tidy)(server *owner, struct errand *self);
    problem problem; /* the worker's until it is done */
    struct errand *next;
    atomic_bool cancelled;
    bool started;
    /* Under the server's lock. */
    pthread_cond_t changed;
    bool done, has_news;
} errand;

/* Runs errands and the engine, until a signal has come and the requests have ended. */
void work(server *self);

/* For an errand: the model has failed, and no request is taken until it has computed a token again. */
void break_down(server *self, const tn_error *cause);

/* For connections. These set the exchange's problem when they give false. */

bool check_loaded(exchange *self);
bool check_ready(exchange *self);
/* Makes the exchange hold this many places in the queue. */
bool take_places(exchange *self, uint32_t count);
void give_up_places(exchange *self);
/* Its response is sent, or never will be. */
void note_answered(exchange *self);

bool start_errand(exchange *self, errand *task);
/* Waits for news, for the time `until`, or for the client to hang up. True if the errand is done. */
bool await_errand(exchange *self, errand *task, double until);
/* Cancels it if it is not done, and waits until the worker has let go of it. */
void end_errand(exchange *self, errand *task);
/* Starts it, awaits it and ends it. */
bool run_errand(exchange *self, errand *task);

/* A condition variable on the clock of seconds_now(). */
void start_condition(pthread_cond_t *condition);
void wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double until);

/* Makes the worker look at its errands. */
void wake_worker(void);

#endif
