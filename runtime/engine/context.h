/* What a tn_context holds. */
#ifndef TENON_ENGINE_CONTEXT_H
#define TENON_ENGINE_CONTEXT_H

#include "engine/steps.h"
#include "memory/state.h"
#include "placement/placer.h"

struct tn_context {
    const tn_model *model;
    tn__architecture architecture;
    tn__weights weights;
    tn__step_shape shape;
    tn__buffer states;
    uint32_t sequence_count, step_outputs;
    tn__placer placer; /* holds the graphs and the plan */
    uint32_t step_graph_count;
    char *flags, *watched;
    tn_progress_fn progress;
    void *progress_user;
    tn_watch_fn watch;
    void *watch_user;
    bool loaded;
    tn__memory memory;
    tn__sorted_batch batch;
    tn__steps steps;
    uint64_t products_per_token; /* as in tn_context_info */
    uint64_t computed_tokens;
    tn__origin origin;
    bool knows_origin;
};

/* The bounds of the largest step. */
static inline const uint32_t *tn__largest_step(const tn_context *context) {
    return context->placer.graphs[context->step_graph_count - 1]->bounds;
}

/* Fits the model anew, to what is free now. No sequence may have entries. */
tn_status tn__context_fit(tn_context *context, tn_error *error);

/* Tells apart the models, adapters and scales whose saved states do not fit one another. */
tn_status tn__context_identify(const tn_context *context, uint8_t digest[TN__DIGEST_BYTES], tn_error *error);

/* Loads the context, so that any plan made on the way holds `tokens`. */
tn_status tn__load_for(tn_context *context, uint64_t tokens, tn_error *error);

/* Both refuse an id that is wrong, and the second a sequence that is lost. */
tn_status tn__check_id(const tn_context *context, uint32_t id, tn_error *error);
tn_status tn__check_sequence(const tn_context *context, uint32_t id, tn_error *error);

/* Checks a sequence, and computes what it owes. `cause` is the batch that needs it, or NULL. */
tn_status tn__settle(tn_context *context, uint32_t id, const tn_batch *cause, tn_error *error);

/* If `status` is a failure that came of losing devices, plans anew without them, with room for `tokens` more. True
 * if the work can then be tried again. */
bool tn__recover(tn_context *context, uint32_t tokens, tn_status *status, tn_error *cause);

/* Returns the outcome of `work`, which reports to `cause`, and is tried again whenever a device is lost. */
#define TN__RECOVERING(context, tokens, error, work)                                                               \
    tn_error cause;                                                                                                \
    tn_status outcome;                                                                                             \
    do                                                                                                             \
        outcome = (work);                                                                                          \
    while (tn__recover(context, tokens, &outcome, &cause));                                                        \
    return outcome == TN_OK ? TN_OK : TN_FAIL(error, outcome, "%s", cause.message)

#endif
