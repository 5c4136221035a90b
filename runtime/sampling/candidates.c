#include "sampling/candidates.h"

#include <math.h>

static bool outranks(tn__candidate a, tn__candidate b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

static void swap(tn__candidate *a, tn__candidate *b) {
    tn__candidate held = *a;
    *a = *b;
    *b = held;
}

/* Quickselect by weight. [0, low) is kept, [high, count) is dropped, and the cut lies between. */
uint32_t tn__candidates_keep_best(tn__candidate *candidates, uint32_t count, double target) {
    uint32_t low = 0;
    uint32_t high = count;
    uint64_t scramble = count; /* scattered pivots keep ordered logits from taking quadratic time */
    while (low < high) {
        scramble = scramble * 6364136223846793005u + 1442695040888963407u;
        swap(&candidates[low + (uint32_t)(scramble >> 32) % (high - low)], &candidates[high - 1]);
        tn__candidate pivot = candidates[high - 1];

        uint32_t middle = low;
        double above = 0;
        for (uint32_t i = low; i < high - 1; i++) {
            if (outranks(candidates[i], pivot)) {
                above += candidates[i].weight;
                swap(&candidates[i], &candidates[middle++]);
            }
        }
        swap(&candidates[middle], &candidates[high - 1]);

        if (above >= target) {
            high = middle;
            continue;
        }
        low = middle + 1;
        target -= above + pivot.weight;
        if (target <= 0)
            break;
    }
    return low;
}

void tn__candidates_sort(tn__candidate *candidates, uint32_t count) {
    for (uint32_t i = 1; i < count; i++)
        for (uint32_t at = i; at > 0 && outranks(candidates[at], candidates[at - 1]); at--)
            swap(&candidates[at], &candidates[at - 1]);
}

uint32_t tn__candidates_drop_light(tn__candidate *candidates, uint32_t count, float least) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        tn__candidate candidate = candidates[i];
        candidates[kept] = candidate;
        kept += candidate.weight >= least;
    }
    return kept;
}

double tn__candidates_weigh(tn__candidate *candidates, uint32_t count, float best, float temperature) {
    double sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        /* The comparison lets infinite logits share all the probability, where subtracting would give NaN. */
        float logit = candidates[i].logit;
        candidates[i].weight = logit == best ? 1 : expf((logit - best) / temperature);
        sum += candidates[i].weight;
    }
    return sum;
}

tn_token tn__candidates_at(const tn__candidate *candidates, uint32_t count, double point) {
    tn_token token = TN_NO_TOKEN;
    double sum = 0;
    for (uint32_t i = 0; i < count && sum <= point; i++) {
        if (candidates[i].weight > 0)
            token = candidates[i].token;
        sum += candidates[i].weight;
    }
    return token;
}
