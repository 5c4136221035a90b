/* What a tn_context holds. */
#ifndef TENON_ENGINE_CONTEXT_H
#define TENON_ENGINE_CONTEXT_H

#include "models/network.h"
#include "placement/placer.h"

struct tn_context {
    const tn_model *model;
    tn__architecture architecture;
    tn__weights weights;
    tn__cache_shape cache;
    uint32_t step_outputs;
    tn__placer placer; /* holds the graphs and the plan */
    char *flags;
    tn_progress_fn progress;
    void *progress_user;
    bool loaded;
    uint32_t token_count;
    /* An entry for each place in the context, touched as it fills. With one sequence that has all the pages in
     * order, positions, cache slots, pages and outputs are all slices of `counting`. */
    tn_token *tokens;
    int32_t *counting, (*spans)[2], (*window_spans)[2];
};

/* Fits the model anew, to what is free now. */
tn_status tn__context_fit(tn_context *context, tn_error *error);

/* Drops the devices that the plan's last load or run found lost, with a warning that gives `cause`. False if there
 * were none. */
bool tn__context_drop_lost(tn_context *context, const tn_error *cause);

#endif
