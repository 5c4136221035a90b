/* Fitting a model to the memory that is free. Nothing is estimated: each candidate is planned, which is exact and
 * takes no device memory. */
#ifndef TENON_PLACEMENT_PLACER_H
#define TENON_PLACEMENT_PLACER_H

#include "conformance/self_test.h"
#include "placement/assignment.h"

#define TN__MAX_GRAPHS 10

/* The model to be placed. */
typedef struct tn__subject {
    uint32_t layer_count;
    uint32_t thread_count;
    uint32_t step_tokens; /* lowered if a device has no buffer large enough */
    /* The context is as long as fits between these. */
    uint32_t least_context, most_context;
    void *user;
    tn_status (*build)(void *user, const tn__assignment *assignment, tn_graph *graphs[TN__MAX_GRAPHS],
                       uint32_t *count, tn_error *error);
    const tn_source *(*source)(void *user, const char *name);
    tn_trace_fn trace;
    void *trace_user;
} tn__subject;

typedef struct tn__budget {
    uint64_t free, margin;
    uint64_t bytes; /* what may be used */
    bool on_host;
} tn__budget;

typedef struct tn__placer {
    const tn_registry *registry;
    tn__constraints constraints;
    tn__subject subject;
    tn__self_test *self_test;
    bool vetoed;
    tn__budget budgets[TN_MAX_DEVICES];
    bool has_experts;
    /* The last trial, which after a fit is the choice. */
    tn__assignment assignment;
    tn_graph *graphs[TN__MAX_GRAPHS];
    uint32_t graph_count;
    tn_plan *plan;
    uint64_t needs[TN_MAX_DEVICES]; /* memory of its own that each device is asked for */
    uint64_t mapped_bytes, streamed_bytes;
} tn__placer;

/* Starts from a zeroed placer, which must then stay where it is. Release it after a failure too. */
tn_status tn__placer_start(tn__placer *placer, const tn_registry *registry, const tn_context_options *options,
                           tn_error *error);
void tn__placer_release(tn__placer *placer);

/* Destroys the plan, if there is one, and with it all that it had loaded. */
void tn__placer_forget(tn__placer *placer);

/* Reads what is free now. */
tn_status tn__read_budgets(tn__placer *placer, tn_error *error);

/* Makes `assignment` the last trial. */
tn_status tn__try(tn__placer *placer, const tn__assignment *assignment, tn_error *error);

/* By how much the last trial is over a device's budget. The CPU answers for all that uses the host's memory, and
 * for `wanted_too` bytes more. */
uint64_t tn__shortfall(const tn__placer *placer, uint32_t device, uint64_t wanted_too);

/* In spread.c. Deals `count` layers so that the best devices of all ranks take about equally long, as far as their
 * budgets allow. Leaves no layer dealt if they have no room for all, or if they are all in this process. */
tn_status tn__spread(tn__placer *placer, tn__assignment *assignment, uint32_t count, tn_error *error);

/* In fit.c. Chooses an assignment for `subject`, or refuses with the shortfall. It says what it gave up. */
tn_status tn__fit(tn__placer *placer, tn_error *error);

/* In report.c. `most_layers` is how many would have fitted on the GPUs. */
tn_status tn__refuse_shortfall(const tn__placer *placer, uint32_t device, uint32_t most_layers, tn_error *error);
tn_status tn__require_gpu(const tn__placer *placer, uint32_t wanted_layers, tn_error *error);
void tn__report_fit(const tn__placer *placer);
void tn__report_fallbacks(const tn__placer *placer);

/* The flags that give the same assignment, quoted for a shell. Free it with free(). NULL if there is no memory. */
char *tn__assignment_flags(const tn__placer *placer);

#endif
