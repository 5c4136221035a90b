/* The rules of the ABI, other than computing rightly. */
#ifndef TENON_CONFORMANCE_RULES_H
#define TENON_CONFORMANCE_RULES_H

#include "conformance/rig.h"

/* It has one of the two functions. Each gives TN_OK if the rule is kept, and otherwise says how it was broken. */
typedef struct tn__rule {
    const char *label; /* NULL ends a table */
    /* Applied to each op that `ops` has a bit for, or to all with 0: the rig is TN__GROWN, and
     * the device supports its nodes. */
    tn_status (*of_op)(tn__rig *rig, tn_error *error);
    uint64_t ops;
    tn_status (*of_device)(const tn__target *target, tn_error *error);
} tn__rule;

extern const tn__rule tn__graph_rules[], tn__device_rules[];

#endif
