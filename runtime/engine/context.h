/* What a tn_context holds. */
#ifndef TENON_ENGINE_CONTEXT_H
#define TENON_ENGINE_CONTEXT_H

#include <tenon/context.h>

#include "models/network.h"

/* One token, a few, and a full step. Each has a graph of its own, so that a plugin can compile it its own way. */
#define TN__MAX_CLASSES 3

struct tn_context {
    const tn_model *model;
    tn__architecture architecture;
    tn__weights weights;
    tn_graph *graphs[TN__MAX_CLASSES]; /* smallest first */
    uint32_t class_count;
    tn_plan *plan;
    tn_progress_fn progress;
    void *progress_user;
    bool loaded;
    tn_context_info info;
    /* The inputs of a step, in one allocation. */
    int32_t *positions, *outputs, *pages, (*spans)[2];
};

#endif
