/* The tokens that may still be picked, and the cuts that narrow them. Nothing here allocates. */
#ifndef TENON_SAMPLING_CANDIDATES_H
#define TENON_SAMPLING_CANDIDATES_H

#include <tenon/tokenizer.h>

/* Candidates rank by logit, and by lower id among equals. `weight` is a probability that is not normalised. */
typedef struct tn__candidate {
    float logit;
    float weight;
    tn_token token;
} tn__candidate;

/* Moves to the front the fewest best candidates whose weights reach `target`, and gives their count. The worst of
 * them comes last; the others are in no order. If the weights fall short, all stay. Linear time on average. */
uint32_t tn__candidates_keep_best(tn__candidate *candidates, uint32_t count, double target);

/* Puts a few candidates in the order of their rank. */
void tn__candidates_sort(tn__candidate *candidates, uint32_t count);

/* Drops the candidates that weigh less than `least`, and gives the count of the others. */
uint32_t tn__candidates_drop_light(tn__candidate *candidates, uint32_t count, float least);

/* Sets each weight to exp((logit - best) / temperature), and gives their sum. */
double tn__candidates_weigh(tn__candidate *candidates, uint32_t count, float best, float temperature);

/* The candidate at which the running sum of weights passes `point`. At least one weight must be positive. */
tn_token tn__candidates_at(const tn__candidate *candidates, uint32_t count, double point);

#endif
