/* What a registry holds. */
#ifndef TENON_CORE_PLUGINS_H
#define TENON_CORE_PLUGINS_H

#include <tenon/registry.h>

#include "core/array.h"

typedef enum tn__verdict { TN__UNDECIDED, TN__LOADED, TN__OUTRANKED, TN__UNAVAILABLE, TN__REJECTED } tn__verdict;

typedef struct tn__candidate {
    char *path;
    bool named; /* asked for by path, not found in a folder */
    tn__verdict verdict;
    tn_error reason;
    char name[64];
    uint64_t identity; /* a digest of the file, and of its driver as far as that is known */
    void *library;
    tn_plugin table; /* a copy at today's size, so fields that an older plugin lacks are zero */
    tn_driver *driver;
    uint32_t device_count;
} tn__candidate;

struct tn_device {
    const tn_registry *registry;
    const tn__candidate *plugin;
    uint32_t index; /* within its plugin */
    tn_device_info info;
};

struct tn_registry {
    tn_host host;
    tn__array candidates; /* of tn__candidate, in the order of the search */
    tn__array devices;    /* of tn_device, best first */
};

/* Lists the files that might be plugins, without opening them. */
tn_status tn__discover(const tn_registry_options *options, tn__array *candidates, tn_error *error);

/* Opens the file and checks its table. A failure leaves the candidate rejected, with the reason. */
void tn__candidate_load(tn__candidate *candidate);
void tn__candidate_unload(tn__candidate *candidate);

#endif
