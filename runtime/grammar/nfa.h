/* A pattern on its way to a tn__dfa: states with choices, built piece by piece. */
#ifndef TENON_GRAMMAR_NFA_H
#define TENON_GRAMMAR_NFA_H

#include "grammar/dfa.h"

enum { TN__MAX_NFA_STATES = 1 << 17 };
enum { TN__NFA_FORK, TN__NFA_CLASS, TN__NFA_AT_START, TN__NFA_AT_END };

/* A fork goes on to `next` and `other` without reading, where they are not TN__NONE. */
typedef struct tn__nfa_state {
    uint32_t kind, next, other;
    uint32_t first_range, range_count;
} tn__nfa_state;

typedef struct tn__nfa {
    tn__buffer states, ranges;
} tn__nfa;

/* The texts that have a stretch which leads from `first` to `last`, or with `from_start` that begin with one. */
tn__dfa tn__nfa_determinize(tn__rules *rules, const tn__nfa *nfa, uint32_t first, uint32_t last, bool from_start);

#endif
