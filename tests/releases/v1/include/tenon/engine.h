/* Continuous batching: any number of requests share a context. Each step makes a token for every request that is
 * past its prompt, and fills the rest of the batch with pieces of prompts. When memory is short, the newest
 * requests wait, or give theirs up and are computed again later. One thread at a time, as for the context. */
#ifndef TENON_ENGINE_H
#define TENON_ENGINE_H

#include <tenon/context.h>
#include <tenon/sampler.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_engine tn_engine;

/* It clears and uses the first `sequence_count` sequences, or all for 0. The context must outlive it. If that has a
 * `best_count`, the device ranks the logits whenever the samplers can do with so few. */
TN_EXPORT tn_status tn_engine_create(tn_context *context, uint32_t sequence_count, tn_engine **engine,
                                     tn_error *error);

/* Cancels all requests. */
TN_EXPORT void tn_engine_destroy(tn_engine *engine);

/* Why an event is its request's last. */
typedef uint32_t tn_ending;
enum {
    TN_ENDING_NONE = 0,
    TN_ENDING_LIMIT = 1,  /* it has its `most_tokens` */
    TN_ENDING_FULL = 2,   /* it fills the context alone */
    TN_ENDING_FAILED = 3, /* its sampler failed */
};

typedef struct tn_event {
    uint32_t size;
    tn_token token; /* TN_NO_TOKEN if the request ends without one */
    tn_ending ending;
    uint32_t reused_count; /* the tokens of its prompt that did not have to be computed */
    const float *logits;   /* that the token was picked from, with TN_REQUEST_LOGITS */
    const char *failure;   /* in words, with TN_ENDING_FAILED */
    uint32_t sequence;     /* in which it runs now */
    uint32_t reserved;
} tn_event;

/* A non-zero result ends the request, as an end token or a stop string should. It may submit and cancel. */
typedef int32_t (*tn_event_fn)(void *user, const tn_event *event);

enum {
    TN_REQUEST_LOGITS = 1,
    /* Its tokens stay in its sequence when it ends, until that or its room is needed. A prompt that begins like the
     * tokens of an idle sequence goes on from them to the token, where the prefix cache gives whole pages. */
    TN_REQUEST_KEEP = 2,
    /* It waits for its `sequence`, and lets others pass meanwhile. */
    TN_REQUEST_IN_SEQUENCE = 4,
};

typedef struct tn_request {
    uint32_t size;
    uint32_t flags;
    const tn_token *prompt; /* copied */
    uint32_t prompt_count;
    uint32_t most_tokens; /* 0 for no limit */
    uint64_t salt;        /* as for tn_sequence_clear() */
    /* For the model's vocabulary, and lent until the request ends. It is told of the prompt and of each token. */
    tn_sampler *sampler;
    tn_event_fn on_event;
    void *user;
    uint32_t sequence; /* with TN_REQUEST_IN_SEQUENCE */
    uint32_t reserved;
} tn_request;

/* Queues a request, or gives TN_ERROR_FULL if its prompt is longer than the context. `id` may be NULL. */
TN_EXPORT tn_status tn_engine_submit(tn_engine *engine, const tn_request *request, uint64_t *id, tn_error *error);

/* The request gets no more events. One that has ended is ignored. */
TN_EXPORT void tn_engine_cancel(tn_engine *engine, uint64_t id);

/* Decodes one batch and delivers its events. After a failure no request has ended, and it may be called again. */
TN_EXPORT tn_status tn_engine_step(tn_engine *engine, tn_error *error);

typedef struct tn_engine_info {
    uint32_t size;
    uint32_t running_count, waiting_count;
    uint64_t eviction_count; /* how often a request has had to give up its memory */
} tn_engine_info;

TN_EXPORT void tn_engine_get_info(const tn_engine *engine, tn_engine_info *info);

typedef struct tn_running {
    uint32_t size;
    uint32_t sequence;
    uint64_t id;
    void *user;
    uint32_t prompt_count, reply_count;
} tn_running;

/* One of the `running_count` requests, oldest first; TN_ERROR_NOT_FOUND past the last. Between steps, the sequences
 * that none of them has may be saved, restored and cleared. */
TN_EXPORT tn_status tn_engine_get_running(const tn_engine *engine, uint32_t index, tn_running *running,
                                          tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
