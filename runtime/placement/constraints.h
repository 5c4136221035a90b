/* What the user has said about where a model goes. */
#ifndef TENON_PLACEMENT_CONSTRAINTS_H
#define TENON_PLACEMENT_CONSTRAINTS_H

#include <tenon/context.h>

#define TN__UNSET UINT64_MAX

typedef struct tn__candidate_device {
    tn_device *device;
    bool is_gpu;         /* takes layers: anything but the CPU and a last resort */
    tn_device_info info; /* as it was at first */
    double share;        /* of the layers, by -ts */
    uint64_t cap;        /* by --device-memory, or learned from running out; or TN__UNSET */
    bool ran_out;
    uint64_t given_cap; /* once it has run out: what `cap` was before */
    uint64_t margin;    /* by --fit-target, or TN__UNSET */
} tn__candidate_device;

typedef struct tn__override {
    char *text; /* PATTERN=DEVICE */
    void *pattern;
    uint32_t device; /* TN_NO_DEVICE once that is lost */
} tn__override;

typedef struct tn__constraints {
    tn__candidate_device devices[TN_MAX_DEVICES];
    uint32_t device_count;
    uint32_t cpu;        /* its index, or TN_NO_DEVICE */
    uint32_t gpu_layers; /* the most, counting the output layer */
    bool layers_pinned;  /* and no fewer will do */
    bool has_shares;
    bool cpu_is_peer; /* it may have a share: it was named, or nothing was and other ranks lend theirs */
    uint32_t cpu_expert_layers;
    uint32_t flags; /* TN_CONTEXT_* */
    tn__override *overrides;
    uint32_t override_count;
    void *match; /* scratch of the patterns */
} tn__constraints;

/* Release it after a failure too. */
tn_status tn__constraints_parse(const tn_registry *registry, const tn_context_options *options,
                                tn__constraints *constraints, tn_error *error);
void tn__constraints_release(tn__constraints *constraints);

/* Forgets a lost device, and whatever cannot be kept to without it. */
void tn__constraints_drop(tn__constraints *constraints, uint32_t device);

bool tn__override_matches(const tn__constraints *constraints, uint32_t index, const char *name);

/* The first that matches a weight's name, or NULL. */
const tn__override *tn__find_override(const tn__constraints *constraints, const char *name);

#endif
