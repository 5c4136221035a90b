/* Writing the inputs of steps, running them, and handing on their outputs. */
#ifndef TENON_ENGINE_STEPS_H
#define TENON_ENGINE_STEPS_H

#include "engine/batch.h"

/* Steps are given to the plan up to this many at a time, so that its devices can work on several at once. */
#define TN__STEPS_AT_ONCE 32

typedef struct tn__step {
    uint32_t counts[TN__SYMBOL_COUNT];
    void **data; /* for each port; the integer inputs have memory of their own */
} tn__step;

/* An output of the graphs, and where it goes if not straight to the caller. */
typedef struct tn__outlet {
    const tn_value *value;
    const char *watched; /* its name, if it is */
    void *spare;
} tn__outlet;

typedef struct tn__steps {
    tn__step steps[TN__STEPS_AT_ONCE];
    uint32_t count;
    uint32_t most_tokens; /* in each step of this round */
    void **ports;
    int32_t *integers;
    float *embeddings;
    tn__outlet *outlets;
    uint32_t outlet_count;
    uint32_t logits; /* their outlet; ranking has the last two */
    /* Of the step being written, and afterwards of the last: */
    uint32_t *places;        /* of its tokens in the batch */
    uint32_t *output_places; /* likewise */
    uint32_t *output_rows;
    bool scattered; /* its outputs are not neighbours in the caller's memory, so no other step may follow */
} tn__steps;

/* Sizes them for the context's graphs, in place of any earlier ones. Release them after a failure too. */
tn_status tn__steps_start(tn_context *context, tn_error *error);
void tn__steps_release(tn__steps *steps);

/* In pipeline.c. How many steps a round of the batch may have, and how many tokens each, if `left` are to come. */
uint32_t tn__steps_at_once(const tn_context *context);
uint32_t tn__step_tokens(const tn_context *context, uint32_t left);

/* How many of a strand's next tokens, up to `most`, the step being written has room for. */
uint32_t tn__step_room(const tn_context *context, const tn__strand *strand, uint32_t most);

/* Adds them to their sequence and to that step. */
tn_status tn__step_add(tn_context *context, tn__strand *strand, uint32_t count, tn_error *error);

/* Goes on to the next step, unless this one is empty. */
bool tn__step_close(tn_context *context);

/* Runs those that are closed, and begins anew. */
tn_status tn__steps_run(tn_context *context, tn_error *error);

#endif
