/* Deterministic automata over characters, for what must hold of one text all at once: its patterns, its length, its
 * bounds. State 0 is the first, and from every state some text is accepted, so one with no states accepts none. */
#ifndef TENON_GRAMMAR_DFA_H
#define TENON_GRAMMAR_DFA_H

#include "grammar/rules.h"

enum { TN__MAX_DFA_STATES = 1 << 15, TN__MAX_DFA_EDGES = 1 << 19 };

typedef struct tn__edge {
    uint32_t first, last, to;
} tn__edge;

/* Its edges are in order and do not overlap. */
typedef struct tn__dfa_state {
    uint32_t first_edge, edge_count;
    bool accepts;
} tn__dfa_state;

/* With a `problem` it accepts nothing, and passes the problem on to what is made from it. */
typedef struct tn__dfa {
    tn__buffer states, edges;
    const char *problem;
} tn__dfa;

void tn__dfa_free(tn__rules *rules, tn__dfa *dfa);

/* An automaton whose states are keys. `expand` is called once for each that is reached, calls tn__dfa_edge() for
 * its edges in order, and gives whether it accepts. */
typedef struct tn__dfa_maker tn__dfa_maker;
typedef bool (*tn__expand_fn)(void *user, tn__dfa_maker *maker, const uint32_t *key, uint32_t length);
tn__dfa tn__dfa_explore(tn__rules *rules, const uint32_t *key, uint32_t length, tn__expand_fn expand, void *user);
void tn__dfa_edge(tn__dfa_maker *maker, uint32_t first, uint32_t last, const uint32_t *key, uint32_t length);

tn__dfa tn__dfa_any(tn__rules *rules);

/* Leaves in `dfa` what `other` accepts too, or with `unless` what it does not. Frees `other`. */
void tn__dfa_narrow(tn__rules *rules, tn__dfa *dfa, tn__dfa other, bool unless);

bool tn__dfa_accepts(const tn__dfa *dfa, tn__text text);

/* The node for its texts of `least` to `most` characters, each written as `spell` says. Texts are cut shorter than
 * `most` if that takes too many nodes, and TN__NONE means that even `least` does. */
typedef uint32_t (*tn__spell_fn)(tn__rules *rules, uint32_t first, uint32_t last);
uint32_t tn__dfa_node(tn__rules *rules, const tn__dfa *dfa, tn__spell_fn spell, uint32_t least, uint32_t most);

/* The texts in which an ECMAScript pattern finds a match. Dialects differ on what \w, \d, \s, . and $ take: it
 * accepts what all of them would, or if `widely` what any would. */
tn__dfa tn__dfa_of_pattern(tn__rules *rules, tn__text pattern, bool widely);

/* Appends a pattern that matches just this text. */
void tn__quote_pattern(tn__buffer *pattern, tn__text text);

#endif
