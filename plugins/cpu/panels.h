/* What steps of products and of experts share: multiplying prepared tokens with the panels of the step's weights.
 */
#ifndef TENON_CPU_PANELS_H
#define TENON_CPU_PANELS_H

#include "program.h"

/* Tokens that meet the same matrices. */
typedef struct tn__batch {
    const void *tokens; /* in the step's form */
    size_t token_count;
    size_t expert;        /* 0 in a MATMUL */
    const uint32_t *rows; /* for each token, its row of the results; NULL if they are in order */
} tn__batch;

static inline size_t tn__step_depth(const tn_graph *graph, const tn__step *step) {
    return tn__matrix_depth(tn__operand(graph, step->products[0], 1));
}

/* NULL for F32 rows. */
static inline const tn__token_form *tn__step_form(const tn_graph *graph, const tn__step *step) {
    return tn__kernel_for(tn__operand(graph, step->products[0], 1))->form;
}

static inline size_t tn__token_bytes(const tn_graph *graph, const tn__step *step) {
    const tn__token_form *form = tn__step_form(graph, step);
    size_t depth = tn__step_depth(graph, step);
    return form ? (depth + form->length - 1) / form->length * form->bytes : depth * sizeof(float);
}

/* How much of the start of a thread's scratch tn__run_items() takes: a multiple of 64. */
size_t tn__panels_work_bytes(const tn_graph *graph, const tn__step *step);

/* A thread works on its own team's panels, and then helps each other team: false when it is back at its own. */
static inline bool tn__help_next_team(tn__task *helping, const tn__task *own) {
    helping->team = (helping->team + 1) % tn__pool_seating(own->pool)->team_count;
    return helping->team != own->team;
}

/* A team's part of a batch is cut into items of a few panels, numbered through all the step's products. */
size_t tn__count_items(const tn__task *task, size_t token_count);
void tn__run_items(const tn__task *task, const tn__batch *batch, size_t first, size_t end);

#endif
