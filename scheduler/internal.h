/* What a plan holds. It is made in stages, one file each: residents.c, place.c, split.c, load.c; then run.c. */
#ifndef TENON_SCHEDULER_INTERNAL_H
#define TENON_SCHEDULER_INTERNAL_H

#include <tenon/plan.h>

#include "core/calls.h"
#include "core/draft.h"

#define TN__NONE UINT32_MAX

typedef struct tn__station {
    tn__link link;
    tn_plan_usage usage;
    uint64_t scratch_bytes, exchange_bytes;
    tn_buffer *scratch;
    tn_buffer *exchange; /* the inputs and outputs of its parts */
} tn__station;

/* A weight or state on one device. */
typedef struct tn__copy {
    tn__array uses; /* of tn_use; empty if the device has no copy */
    uint64_t layout, bytes;
    tn_resident *handle;
} tn__copy;

typedef struct tn__resident {
    const char *name;
    const tn_value *value;
    tn__copy *copies; /* one for each device */
} tn__resident;

/* The move of one value between the host and a part's exchange buffer. */
typedef struct tn__transfer {
    const tn_value *value;
    uint64_t offset;  /* in the exchange buffer */
    uint32_t port;    /* index in a run's `data`, or TN__NONE */
    uint32_t maker;   /* of an upload: the device that must have finished first, or TN__NONE */
    bool staged;      /* it goes from one device to another, through the host */
    uint64_t staging; /* where, in the plan's staging memory */
} tn__transfer;

/* Consecutive nodes on one device, as a graph of their own. */
typedef struct tn__part {
    uint32_t device;
    tn__draft *draft;
    tn__array origins; /* of uint64_t, for each value: its resident's index, or its offset in the exchange buffer */
    tn__array uploads, downloads; /* of tn__transfer */
    tn_program *program;
    tn_instance *instance;
} tn__part;

typedef struct tn__route {
    const tn_graph *graph;
    uint32_t *residents; /* for each value: its index among the plan's, or TN__NONE */
    uint32_t *devices;   /* for each node */
    tn__array parts;
} tn__route;

struct tn_plan {
    tn_plan_options options;
    tn__station *stations;
    uint32_t device_count;
    tn__route *routes;
    uint32_t graph_count;
    tn__resident *residents;
    uint32_t resident_count;
    uint64_t staging_bytes;
    uint8_t *staging;
    bool load_begun, loaded;
};

/* Matches the weights and states of all graphs by name. */
tn_status tn__match_residents(tn_plan *plan, tn_error *error);

/* Gives each node a device. */
tn_status tn__place(tn_plan *plan, tn_error *error);

/* Has each device choose a layout for the residents that its nodes use. */
tn_status tn__lay_out_residents(tn_plan *plan, tn_error *error);

/* Cuts a placed graph into parts, compiles them, and lists the transfers between them. */
tn_status tn__split(tn_plan *plan, tn__route *route, tn_error *error);

static inline tn__part *tn__route_part(const tn__route *route, uint32_t index) {
    return (tn__part *)route->parts.items + index;
}

/* calloc() for which NULL always means failure. */
static inline void *tn__zeroed(size_t count, size_t size) {
    return calloc(count ? count : 1, size);
}

#endif
