/* A plan: graphs placed on devices and compiled once, to be run many times. One thread at a time. */
#ifndef TENON_PLAN_H
#define TENON_PLAN_H

#include <tenon/registry.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_plan tn_plan;

#define TN_NO_DEVICE UINT32_MAX

enum {
    /* Weights that live on the CPU may be uploaded for each run of a large graph, where that is faster. */
    TN_PLAN_STREAM = 1,
    /* Devices that can compute on a mapped file do so, and make no packed copy of the weights. */
    TN_PLAN_IN_PLACE = 2,
    /* The devices are opened with TN_SESSION_DETERMINISTIC. */
    TN_PLAN_DETERMINISTIC = 4,
};

/* One piece of work on a device. The times are nanoseconds of CLOCK_MONOTONIC. */
typedef struct tn_trace_event {
    uint32_t size;
    uint32_t graph;
    const tn_device *device;
    const char *action; /* "upload", "run", "download" or "copy" */
    const char *first;  /* the weight, state or value that the part begins with */
    uint64_t bytes;     /* moved; 0 for a run */
    uint64_t begin, end;
} tn_trace_event;

typedef void (*tn_trace_fn)(void *user, const tn_trace_event *event);

typedef struct tn_plan_options {
    uint32_t size;
    uint32_t flags;
    /* From tn_builder_finish(), and lent until the plan is destroyed. They share scratch memory, and the weights
     * and states that have the same name. */
    const tn_graph *const *graphs;
    tn_device *const *devices; /* in order of preference */
    uint32_t graph_count;
    uint32_t device_count;
    uint32_t thread_count; /* of devices that compute on the host; 0 for their default */

    /* The callbacks run on the calling thread, and each may be NULL. All but `trace` are used only while the plan
     * is being made. */
    void *user;
    /* The source of a weight, which must outlive the plan. Loading fails for a weight that has none. */
    const tn_source *(*source)(void *user, const char *name);
    /* The index of the device where a weight or state should live for the sake of `op`, or TN_NO_DEVICE if it
     * should go wherever its nodes do. Without this callback, every home is the first device.
     *
     * A node goes to the home of its largest such operand, or to the next device in order that takes it. All the
     * nodes that touch a state go to one device. A node with no home goes where it costs least. */
    uint32_t (*home)(void *user, const char *name, tn_op op);
    /* TN_ERROR_UNSUPPORTED, with the reason, keeps a node off a device that claims to support it. A
     * weight that would be streamed is an input in `graph`. */
    tn_status (*veto)(void *user, tn_device *device, const tn_graph *graph, uint32_t node, tn_error *reason);
    tn_trace_fn trace;
} tn_plan_options;

/* Places and compiles, in time linear in the size of the graphs. It reads no weight and takes no device memory. */
TN_EXPORT tn_status tn_plan_create(const tn_plan_options *options, tn_plan **plan, tn_error *error);
TN_EXPORT void tn_plan_destroy(tn_plan *plan);

/* Packs the weights, takes all the memory and binds. After a failure the plan can only be asked about and
 * destroyed. `progress` may be NULL. */
TN_EXPORT tn_status tn_plan_load(tn_plan *plan, tn_progress_fn progress, void *user, tn_error *error);

typedef struct tn_run {
    uint32_t size;
    uint32_t graph;
    const uint32_t *counts; /* its symbols */
    /* Host memory for each of its inputs and outputs, in the order of their ids. An output with NULL there is not
     * fetched. */
    void *const *data;
} tn_run;

/* Does the runs, with the effect of doing them one after another, and returns when all have ended. A later one
 * starts on a device as soon as the earlier ones have left it, so the memory of a run's output may be no other
 * input or output of the call. The stride of `runs` is the size of the first. It allocates nothing. */
TN_EXPORT tn_status tn_plan_run(tn_plan *plan, const tn_run *runs, uint32_t run_count, tn_error *error);

/* Asking about a plan. Each call gives TN_ERROR_NOT_FOUND past the last item. */

typedef struct tn_plan_usage {
    uint32_t size;
    tn_status failure; /* of the last load or run, if this device caused it */
    tn_device *device;
    /* What loading requests of the plugin, to the byte. */
    uint64_t weight_bytes;
    uint64_t state_bytes;
    uint64_t work_bytes;      /* scratch, inputs and outputs */
    uint64_t mapped_bytes;    /* those of `weight_bytes` that stay in their file, and take no memory of their own */
    uint64_t streamed_bytes;  /* weights that are uploaded to it in each run of the graph that streams most */
    uint64_t requested_bytes; /* so far, not counting mapped weights but counting a request that failed */
    uint32_t node_count;      /* over all graphs */
    uint32_t oversized;       /* non-zero if it needs a buffer past its largest, so that loading would fail */
} tn_plan_usage;

TN_EXPORT tn_status tn_plan_get_usage(const tn_plan *plan, uint32_t device, tn_plan_usage *usage, tn_error *error);

/* The host memory that the plan itself takes when loaded, for what passes between devices. */
TN_EXPORT uint64_t tn_plan_staging_bytes(const tn_plan *plan);

/* NULL past the last. */
TN_EXPORT const tn_graph *tn_plan_graph(const tn_plan *plan, uint32_t graph);

typedef uint32_t tn_cause;
enum {
    TN_CAUSE_HOME = 1,     /* its weight or state lives there */
    TN_CAUSE_CHEAPEST = 2, /* it has no home, and costs least there */
    TN_CAUSE_STREAMED = 3, /* uploading its weight is faster than computing at home */
    TN_CAUSE_FALLBACK = 4, /* the device that should have had it does not take it */
};

typedef struct tn_plan_node {
    uint32_t size;
    uint32_t device;
    tn_cause cause;
    uint32_t part;           /* nodes with the same number are compiled together */
    uint64_t arriving_bytes; /* on the first node of a part: the most that is brought to the device for it */
    const char *subject;     /* the name of its largest weight or state, or else of its result */
    const char *reason;      /* the cause in words, which for a fallback are the refusing device's own */
} tn_plan_node;

TN_EXPORT tn_status tn_plan_get_node(const tn_plan *plan, uint32_t graph, uint32_t node, tn_plan_node *info,
                                     tn_error *error);

/* A weight or state on one device. A weight may be on several. */
typedef struct tn_plan_resident {
    uint32_t size;
    uint32_t device;
    const char *name;
    const tn_value *value;
    uint64_t bytes;
} tn_plan_resident;

TN_EXPORT tn_status tn_plan_get_resident(const tn_plan *plan, uint32_t index, tn_plan_resident *info,
                                         tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
