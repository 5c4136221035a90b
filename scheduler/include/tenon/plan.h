/* A plan: graphs placed on devices and compiled once, to be run many times. One thread at a time. */
#ifndef TENON_PLAN_H
#define TENON_PLAN_H

#include <tenon/registry.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_plan tn_plan;

typedef struct tn_plan_options {
    uint32_t size;
    uint32_t thread_count; /* of devices that compute on the host; 0 for their default */
    /* From tn_builder_finish(), and lent until the plan is destroyed. They share scratch memory, and the weights
     * and states that have the same name. */
    const tn_graph *const *graphs;
    /* In order of preference. A node goes to the first that supports it, and all the nodes that touch a state go to
     * the first that supports them all. */
    tn_device *const *devices;
    uint32_t graph_count;
    uint32_t device_count;
} tn_plan_options;

/* Places and compiles. It reads no weight and takes no device memory. */
TN_EXPORT tn_status tn_plan_create(const tn_plan_options *options, tn_plan **plan, tn_error *error);
TN_EXPORT void tn_plan_destroy(tn_plan *plan);

/* What a plan needs of one of its devices. */
typedef struct tn_plan_usage {
    uint32_t size;
    uint32_t node_count; /* of the first graph */
    uint32_t part_count; /* runs of those nodes with no other device's between them */
    tn_device *device;
    uint64_t weight_bytes;
    uint64_t state_bytes;
    uint64_t work_bytes; /* scratch, inputs and outputs */
} tn_plan_usage;

/* TN_ERROR_NOT_FOUND past the last device. */
TN_EXPORT tn_status tn_plan_get_usage(const tn_plan *plan, uint32_t device, tn_plan_usage *usage, tn_error *error);

/* Gives the source of a weight, which must outlive the plan; or NULL if there is none. */
typedef const tn_source *(*tn_source_fn)(void *user, const char *name);

/* Packs the weights, takes all the memory and binds. After a failure the plan can only be destroyed. `progress` may
 * be NULL. */
TN_EXPORT tn_status tn_plan_load(tn_plan *plan, tn_source_fn find_source, void *source_user,
                                 tn_progress_fn progress, void *progress_user, tn_error *error);

/* Runs a graph to its end, and allocates nothing. `counts` gives its symbols. `data` holds host memory for each of
 * its inputs and outputs, in the order of their ids; an output with NULL there is not fetched. */
TN_EXPORT tn_status tn_plan_run(tn_plan *plan, uint32_t graph, const uint32_t *counts, void *const *data,
                                tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
