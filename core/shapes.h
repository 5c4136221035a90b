/* The rules of each op: what it takes, and the shapes of what it makes. */
#ifndef TENON_CORE_SHAPES_H
#define TENON_CORE_SHAPES_H

#include <tenon/graph.h>
#include <tenon/status.h>

#define TN__MAX_INPUTS 8
#define TN__MAX_NEW_RESULTS 2
#define TN__MAX_OPERANDS (TN__MAX_INPUTS + TN__MAX_NEW_RESULTS + 1)
#define TN__MAX_ATTRIBUTES 8

typedef struct tn__proposal {
    tn_op op;
    const tn_value *inputs[TN__MAX_INPUTS]; /* NULL where absent */
    const tn_value *state;
    tn_attribute attributes[TN__MAX_ATTRIBUTES]; /* none at its default */
    uint32_t attribute_count;
    tn_value results[TN__MAX_NEW_RESULTS]; /* filled by the check */
    uint32_t result_count;
} tn__proposal;

tn_status tn__check_value(const tn_value *value, tn_error *error);
tn_status tn__check_node(tn__proposal *node, tn_error *error);

#endif
