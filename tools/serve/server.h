/* `tenon serve`. Each connection has a thread, which reads its request, turns it into tokens and writes the answer.
 * The main thread is the worker: it alone uses the contexts and the engine, and runs errands for the others. */
#ifndef TENON_SERVE_SERVER_H
#define TENON_SERVE_SERVER_H

#include <pthread.h>
#include <stdatomic.h>
#include <tenon/chat.h>

#include "../job.h"
#include "problem.h"

typedef enum phase { LOADING, READY, BROKEN, DRAINING, STOPPED } phase;

typedef struct slot {
    bool busy;
    uint64_t request_id;
    uint32_t held_count, prompt_count, reply_count;
} slot;

/* What the worker tells of itself. */
typedef struct figures {
    uint32_t longest_prompt, context_length, used_tokens, running_count, waiting_count, largest_sequence;
    uint64_t prompt_tokens, cached_tokens, reply_tokens, steps, evictions;
    uint64_t requests, cancellations, refusals;
    double prompt_seconds, reply_seconds;
} figures;

/* Names that options list. They point into `storage`, or into the options. */
typedef struct name_list {
    struct listed_name {
        const char *text;
        size_t length;
    } * items;
    size_t count;
    char *storage;
} name_list;

typedef struct server {
    /* Constant once it listens. */
    job *job;
    const options *options;
    name_list keys, origins, hosts;
    bool on_loopback, inline_reasoning;
    uint32_t slot_count;
    struct listener *listener;

    /* Constant once it is past LOADING. */
    const tn_tokenizer *tokenizer;
    tn_chat_template *chat; /* NULL if there is none */
    tn_error no_chat;       /* why not */
    const char *model_path;
    json_t *model_name; /* a string */
    int64_t started_at;
    bool generates;
    uint32_t vocabulary_size, width, trained_length, longest_window;
    tn_pooling pooling;
    tn_sampler_options sampling; /* the defaults */
    json_t *grammar, *schema;    /* likewise: a string, or a schema, or neither */

    /* The worker's own. A model that can do both has its other context loaded at the first use. */
    tn_context *generator, *embedder;
    bool generator_loaded, embedder_loaded;
    tn_engine *engine;
    struct errand *errands;
    double step_began;
    uint64_t last_salt;
    char *placed_flags;

    /* Under the lock. */
    pthread_mutex_t lock;
    phase phase;
    tn_error breakage;
    struct errand *arrivals;
    uint32_t place_count; /* of the replies that are computed, wait, or are being sent */
    uint32_t taken_count; /* of the requests that have had a place, until all of their response is sent */
    figures figures;
    slot *slots;
    json_t *placement;
} server;

/* model.c, for the worker. */

tn_status open_served_model(server *self, tn_error *error);
/* Makes sure that the context for embeddings, or that for tokens and its engine, is loaded. */
tn_status load_served_context(server *self, bool for_embeddings, tn_error *error);
/* Brings `figures`, `slots` and `placement` up to date. */
void publish_state(server *self);
void close_served_model(server *self);

/* listener.c */

tn_status start_listening(server *self, tn_error *error);
/* Such as "http://127.0.0.1:9931". */
const char *listening_address(const server *self);
/* Closes all connections, and waits for their threads. */
void stop_listening(server *self);

#endif
