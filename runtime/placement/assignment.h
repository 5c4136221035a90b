/* One way of laying a model over the devices. It knows a model only by its GGUF tensor names. */
#ifndef TENON_PLACEMENT_ASSIGNMENT_H
#define TENON_PLACEMENT_ASSIGNMENT_H

#include "placement/constraints.h"

/* Layers are dealt from the end: the first device takes the output layer and the layers before it, the next device
 * the ones before those, and the CPU what is left. So a device's layers stay the same while later ones are fitted.
 * Experts are dealt from the end too: first those that go with their layer, then those that spill to each device.
 */
typedef struct tn__assignment {
    uint32_t layer_count; /* layer number `layer_count` is the output layer */
    uint32_t context_length;
    uint32_t step_tokens;
    uint32_t plan_flags;
    uint32_t following_experts;
    uint32_t tables_follow; /* non-zero if the tables of embeddings go with the first layer, and not to the CPU */
    uint32_t layers[TN_MAX_DEVICES];
    uint32_t spilled_experts[TN_MAX_DEVICES];
    bool barred[TN_MAX_DEVICES]; /* it has no room for the ops that would fall back to it */
} tn__assignment;

uint32_t tn__layer_device(const tn__constraints *constraints, const tn__assignment *assignment, uint32_t layer);
uint32_t tn__expert_device(const tn__constraints *constraints, const tn__assignment *assignment, uint32_t layer);

/* For tn_plan_options. */
uint32_t tn__home(const tn__constraints *constraints, const tn__assignment *assignment, const char *name, tn_op op);

/* The layers that were dealt to any device. */
uint32_t tn__dealt_layers(const tn__assignment *assignment);

/* Whether any weight is an expert's. */
bool tn__has_experts(const tn_graph *graph);

#endif
