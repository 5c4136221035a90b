/* The graphs that tend a model's states between steps. They are small: a run moves a page's rows, or one slot. */
#ifndef TENON_MEMORY_ROWS_H
#define TENON_MEMORY_ROWS_H

#include <tenon/plan.h>

#include "models/step.h"

typedef enum tn__chore {
    TN__COPY,  /* rows to others, bit for bit */
    TN__TURN,  /* keys, each by a distance */
    TN__READ,  /* rows to the host */
    TN__WRITE, /* and back */
    TN__CHORE_COUNT
} tn__chore;

typedef struct tn__row_mover {
    const tn__state *states;
    uint32_t state_count;
    tn_plan *plan;
    uint32_t first_graph; /* of the plan's, that of TN__COPY */
    void **data;          /* of a run; tn__chore_ports() long */
} tn__row_mover;

static inline size_t tn__chore_ports(uint32_t state_count) {
    return 2 * TN__KIND_COUNT + (size_t)state_count;
}

static inline uint64_t tn__row_bytes(const tn__state *state) {
    return tn_type_bytes(state->value.type, tn_value_width(&state->value));
}

tn_status tn__build_chore(const tn__state *states, uint32_t state_count, tn__chore chore, tn_graph **graph,
                          tn_error *error);

/* Copies or turns `count` rows in each state of a kind. `second` holds their targets or their distances. */
tn_status tn__change_rows(const tn__row_mover *mover, tn__chore chore, tn__kind kind, const int32_t *rows,
                          const int32_t *second, uint32_t count, tn_error *error);

/* Reads or writes them. The host has `total` rows of each state of the kind, state after state, and these are the
 * ones from `first`. */
tn_status tn__carry_rows(const tn__row_mover *mover, tn__chore chore, tn__kind kind, const int32_t *rows,
                         uint32_t count, const uint8_t *host, uint32_t first, uint32_t total, tn_error *error);

#endif
