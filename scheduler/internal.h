/* What a plan holds. It is made in stages, one file each: residents.c, place.c, split.c, load.c; then run.c. */
#ifndef TENON_SCHEDULER_INTERNAL_H
#define TENON_SCHEDULER_INTERNAL_H

#include <tenon/plan.h>

#include "core/calls.h"
#include "core/draft.h"

#define TN__NONE UINT32_MAX

/* A run in flight has a lane: its own inputs, outputs and instances. */
#define TN__MAX_LANES 32

/* A device, as the plan uses it. */
typedef struct tn__station {
    tn__link link;
    tn_plan_usage usage;
    uint64_t scratch_bytes, stream_bytes, exchange_bytes;
    /* A device does its work in order, so the lanes can share the first two. */
    tn_buffer *scratch;
    tn_buffer *stream;                  /* the one weight that a part may stream */
    tn_buffer *exchange[TN__MAX_LANES]; /* the inputs and outputs of its parts */
} tn__station;

/* A weight or state on one device. */
typedef struct tn__copy {
    uint32_t resident, device;
    tn__array uses; /* of tn_use */
    uint64_t layout, bytes;
    bool mapped;
    tn_resident *handle;
} tn__copy;

typedef struct tn__resident {
    const char *name;
    const tn_value *value;
    const tn_source *source; /* of a weight, if it has one */
    uint32_t *copies;        /* for each device: the index of its copy, or TN__NONE */
} tn__resident;

/* Where some bytes are during a run. */
typedef struct tn__spot {
    enum { TN__AT_PORT, TN__IN_STAGING, TN__IN_FILE, TN__IN_EXCHANGE, TN__IN_STREAM, TN__IN_COPY } kind;
    uint32_t index; /* of the port, of the resident whose file it is, of the device, or of the copy */
    uint32_t lease; /* while splitting, `offset` counts from the start of this */
    uint64_t offset;
} tn__spot;

/* Moves `lead` bytes and the value that follows them. */
typedef struct tn__move {
    tn__spot from, to;
    const tn_value *value;
    uint64_t lead;
    bool alike; /* the lead has as many rows as the value, so with none there is nothing to move */
} tn__move;

/* Consecutive nodes on one device, as a graph of their own. */
typedef struct tn__part {
    uint32_t device;
    uint32_t first_node, end_node;
    uint32_t stage_end; /* the last of the consecutive parts on its device */
    tn__draft *draft;
    tn__array spots;         /* of tn__spot, for each value of the draft */
    tn__array states;        /* of uint32_t: the residents that are states */
    tn__array before, after; /* of tn__move */
    tn_program *program;
    tn_instance *instances[TN__MAX_LANES];
} tn__part;

typedef struct tn__placement {
    uint32_t device, part;
    tn_cause cause;
    uint64_t refused; /* a bit for each device */
    char *refusal;    /* of a fallback */
} tn__placement;

typedef struct tn__route {
    const tn_graph *graph;
    uint32_t *residents;       /* for each value: its index among the plan's, or TN__NONE */
    tn__placement *placements; /* for each node */
    tn__part *parts;
    uint32_t part_count;
    tn__array deliveries;  /* of tn__move: from staging memory to ports, once the run has ended */
    uint32_t *state_parts; /* for each resident: how many parts must be through before it is left alone */
} tn__route;

/* Work that was submitted, for the trace. */
typedef struct tn__record {
    tn_trace_event event;
    tn_ticket ticket;
    uint32_t device;
} tn__record;

typedef struct tn__lane {
    uint8_t *staging; /* host memory for what passes between devices */
    tn__record *records;
    uint32_t record_count;
    /* Of the run in flight: */
    tn_run run;
    uint32_t next_part;
    tn_ticket ticket; /* the last of the part before that; 0 once it is known to have succeeded */
} tn__lane;

struct tn_plan {
    tn_plan_options options;
    tn__station *stations;
    uint32_t device_count;
    tn__route *routes;
    uint32_t graph_count;
    tn__array residents; /* of tn__resident */
    tn__array copies;    /* of tn__copy */
    tn__lane lanes[TN__MAX_LANES];
    uint32_t lane_count;
    uint64_t staging_bytes; /* of each lane */
    bool load_begun, loaded;
};

/* Matches the weights and states of all graphs by name. */
tn_status tn__match_residents(tn_plan *plan, tn_error *error);

/* Gives each node a device. */
tn_status tn__place(tn_plan *plan, tn_error *error);

/* Has each device choose a layout for the residents that its nodes use. */
tn_status tn__lay_out_residents(tn_plan *plan, tn_error *error);

/* Cuts a placed graph into parts, compiles them, and lists the moves between them. */
tn_status tn__split(tn_plan *plan, tn__route *route, tn_error *error);

/* The cost model, in seconds, for runs at half of their bounds. */
double tn__compute_seconds(const tn__station *station, const tn_graph *graph, const tn_node *node);
double tn__transfer_seconds(const tn__station *station, const tn_value *value);

/* The name of the node's largest weight or state, or else of its result. */
const char *tn__node_subject(const tn_graph *graph, const tn_node *node);

/* Whether the operand is a weight that is uploaded for each run. */
static inline bool tn__is_streamed(const tn__route *route, uint32_t node, uint32_t operand) {
    return route->placements[node].cause == TN_CAUSE_STREAMED && operand == 1;
}

static inline tn__resident *tn__resident_at(const tn_plan *plan, uint32_t index) {
    return (tn__resident *)plan->residents.items + index;
}

static inline tn__copy *tn__copy_at(const tn_plan *plan, uint32_t index) {
    return (tn__copy *)plan->copies.items + index;
}

/* NULL for a spot in host memory. */
static inline tn_buffer *tn__buffer_at(const tn_plan *plan, const tn__spot *spot, uint32_t lane) {
    if (spot->kind == TN__IN_EXCHANGE)
        return plan->stations[spot->index].exchange[lane];
    return spot->kind == TN__IN_STREAM ? plan->stations[spot->index].stream : NULL;
}

static inline bool tn__fits_a_buffer(const tn__station *station, uint64_t bytes) {
    uint64_t largest = station->link.device->info.largest_buffer;
    return largest == 0 || bytes <= largest;
}

/* Notes a failure against the device that caused it, and passes it on. */
static inline tn_status tn__blame(tn__station *station, tn_status status) {
    if (status != TN_OK && station->usage.failure != TN_ERROR_DEVICE_LOST)
        station->usage.failure = status;
    return status;
}

/* calloc() for which NULL always means failure. */
static inline void *tn__zeroed(size_t count, size_t size) {
    return calloc(count ? count : 1, size);
}

#endif
