/* A trial's graph taken through a plugin's whole life cycle, as one partition. */
#ifndef TENON_CONFORMANCE_RIG_H
#define TENON_CONFORMANCE_RIG_H

#include "conformance/target.h"
#include "conformance/trial.h"

/* How the graph and its weights reach the plugin. */
typedef enum tn__delivery {
    TN__PACKED,     /* in the layout that it chooses, from a source with no mapping */
    TN__MISALIGNED, /* the same, with a mapping at an odd address */
    TN__IN_PLACE,   /* in layout 0, with an aligned mapping */
    TN__STREAMED,   /* the weights of products are inputs */
    TN__GROWN,      /* the graph, its values and its nodes are longer, with zeros in the new fields */
} tn__delivery;

#define TN__GROWTH 16 /* bytes */

typedef struct tn__rig {
    const tn__target *target;
    const tn__trial *trial;
    tn__delivery delivery;

    /* A copy of the trial's graph, which may be altered. */
    tn_graph graph;
    uint8_t graph_growth[TN__GROWTH];
    uint64_t values[TN__MAX_VALUES * (sizeof(tn_value) + TN__GROWTH) / 8];
    uint32_t nodes[TN__MAX_VALUES * (sizeof(tn_node) + TN__GROWTH) / 4];

    uint64_t resident_bytes[TN__MAX_VALUES], scratch_bytes, exchange_bytes;
    tn_source sources[TN__MAX_VALUES];
    void *copies[TN__MAX_VALUES]; /* what misaligned mappings point into */
    tn_binding bindings[TN__MAX_VALUES];
    tn_program *program;
    tn_buffer *scratch, *exchange;
    tn_instance *instance;
    uint8_t *sent, *received, *poison; /* the exchange buffer before and after a run, and the scratch before */
} tn__rig;

/* The target is open. Both it and the trial outlive the rig, which must not be moved. */
void tn__rig_init(tn__rig *rig, const tn__target *target, const tn__trial *trial, tn__delivery delivery);
void tn__rig_destroy(tn__rig *rig);

tn_value *tn__rig_value(tn__rig *rig, tn_value_id id);
tn_node *tn__rig_node(tn__rig *rig, uint32_t index);

/* The first node with the case's op. */
uint32_t tn__rig_subject(const tn__rig *rig);

/* TN_ERROR_UNSUPPORTED, with the plugin's reason, if it declines the node, or any node. */
tn_status tn__rig_ask(const tn__rig *rig, uint32_t node, tn_error *error);
tn_status tn__rig_ask_all(const tn__rig *rig, tn_error *error);

/* Lays out and compiles. */
tn_status tn__rig_plan(tn__rig *rig, tn_error *error);

/* Packs and binds, once the trial is filled. */
tn_status tn__rig_load(tn__rig *rig, tn_error *error);

/* For a tn__runner. It also fails if the run changes an input or writes outside its outputs. */
tn_status tn__rig_run(void *self, const uint32_t *counts, void *const *data, tn_error *error);

#endif
