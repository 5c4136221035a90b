/* A trial: a case made into a graph with data, and the comparison of two devices on it. */
#ifndef TENON_CONFORMANCE_TRIAL_H
#define TENON_CONFORMANCE_TRIAL_H

#include <tenon/builder.h>
#include <tenon/plugin.h>

#include "conformance/case.h"

#define TN__MAX_VALUES 64

/* As tn_value has them. */
enum { TN__FIXED, TN__TOKENS, TN__SEQUENCES, TN__PREFILLED, TN__SYMBOL_COUNT = TN__PREFILLED };

/* What an input or a weight holds. */
typedef enum tn__role {
    TN__REALS,
    TN__FREQUENCIES,
    TN__LADDER,       /* reals, of which the first `limit` in a row lie far apart */
    TN__IDENTITY,     /* a matrix that picks the first elements */
    TN__IDS,          /* below `limit`, and a few that are not */
    TN__DISTINCT_IDS, /* the same, and none inside the range twice */
    TN__PREFILL_IDS,  /* every row of a cache */
    TN__POSITIONS,
    TN__SLOTS,
    TN__SPANS,
    TN__PAGES,
    TN__PAGED_SEQUENCES,
    TN__SLOTTED_SEQUENCES,
} tn__role;

typedef struct tn__content {
    tn__role role;
    tn__pattern pattern;
    float magnitude;
    uint32_t limit;
} tn__content;

typedef struct tn__slot {
    tn__content content;
    double tolerance;
    double leap;      /* a further error, for the few elements that were rounded the other way */
    void *data;       /* of a weight or input; of an output, what the device gave */
    void *expected;   /* of an output */
    tn_source source; /* of a weight, with no mapping */
} tn__slot;

struct tn__trial {
    tn__case spec;
    tn_builder *builder; /* while the graph is being built */
    tn_graph *graph;
    uint32_t declared_count;
    tn__slot slots[TN__MAX_VALUES]; /* by value id */
    uint64_t random;

    uint32_t counts[TN__SYMBOL_COUNT];      /* of the current step */
    uint32_t lengths[TN__MAX_SEQUENCES];    /* the position of each sequence's next token */
    uint32_t last_slots[TN__MAX_SEQUENCES]; /* where a convolution or scan left each sequence's state */
    uint32_t pages_each;                    /* of a sequence */
    int32_t *pages;
};

/* Builds the graph. Destroy the trial whatever the outcome. */
tn_status tn__trial_build(tn__trial *trial, const tn__case *spec, tn_error *error);
void tn__trial_destroy(tn__trial *trial);

/* Makes the weights, and room for inputs and outputs. */
tn_status tn__trial_fill(tn__trial *trial, tn_error *error);

/* Sets the counts and the inputs. Steps are made in order. */
tn_status tn__trial_step(tn__trial *trial, uint32_t step, tn_error *error);

/* A device, loaded with a trial's graph. `data` has host memory for each input and output, by value id. */
typedef struct tn__runner {
    void *self;
    tn_status (*run)(void *self, const uint32_t *counts, void *const *data, tn_error *error);
} tn__runner;

/* Runs all the steps on both. A difference is no failure: it clears `*same`, and `error` tells of it. */
tn_status tn__trial_compare(tn__trial *trial, tn__runner device, tn__runner reference, bool *same, tn_error *error);

/* For building graphs. */

tn_value_id tn__declare(tn__trial *trial, tn_value_kind kind, tn_type type, uint32_t symbol, const uint64_t *dims,
                        uint32_t rank, tn__content content);

/* Adds the nodes of a case of one op. */
void tn__add_op(tn__trial *trial);

#endif
