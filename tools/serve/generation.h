/* A request in the engine: the worker turns each token into an event, for the connection to take. */
#ifndef TENON_SERVE_GENERATION_H
#define TENON_SERVE_GENERATION_H

#include "request.h"
#include "worker.h"

typedef enum finish { UNFINISHED, AT_END, AT_STOP, AT_LIMIT, AT_FULL } finish;

/* One allocation, with all that it points to but `stop`. */
typedef struct event {
    struct event *next;
    uint32_t reply; /* that of prompt p and copy c is p * copies + c */
    tn_token token; /* may be TN_NO_TOKEN in a reply's last */
    float logprob;
    uint32_t best_count;
    tn_token *best_tokens;
    float *best_logprobs;
    const char *text; /* that has become certain */
    size_t length;
    finish finish;
    const char *stop;
    uint32_t slot, cached_count;
    double prompt_seconds, reply_seconds; /* so far */
} event;

typedef struct generation {
    errand errand;
    server *server;
    const request *request;
    struct writer *writers;
    uint32_t count, finished_count;
    bool submitted;
    event *first, **end; /* under the server's lock */
} generation;

/* Takes places in the queue, and starts. It must be ended after a failure too, and before the request is freed. */
bool start_generation(exchange *self, const request *wanted, generation *work);
/* The events since the last call, which the caller frees. */
event *take_events(generation *work);
void free_events(event *list);
void end_generation(exchange *self, generation *work);

/* For the worker, after a step: a reply's time begins with the step that it first runs in. */
void note_starts(server *owner);

#endif
