/* Follows a text through a grammar, as a deterministic automaton whose states are made when they are first reached.
 *
 * A state is "what must still come", and equal ones are one number:
 *
 *   done                     nothing
 *   (node, count, rest)      the node, of which a repeat has had `count` turns, and then the state `rest`
 *   {state, state, ...}      any of them
 *
 * Readings that reach the same node share it and join their rests, so an ambiguous grammar costs polynomial time.
 */
#ifndef TENON_GRAMMAR_MACHINE_H
#define TENON_GRAMMAR_MACHINE_H

#include "grammar/rules.h"

enum { TN__DEAD, TN__DONE };

/* A BYTES or TOKENS node that may come next, and the state after it. */
typedef struct tn__exit {
    uint32_t node, rest;
} tn__exit;

/* What is known of a state that a text has reached. */
typedef struct tn__place {
    uint32_t state, first_exit, exit_count;
    bool is_complete, takes_control, takes_tokens, takes_token_ranges;
    uint32_t visits;    /* for the owner */
    uint32_t next[256]; /* the place after each byte of a text token, or TN__NONE until it is asked for */
} tn__place;

/* Place TN__DEAD takes nothing. After a failure, which sticks, every step leads there. */
typedef struct tn__machine {
    const tn__node *nodes;
    tn__table states; /* whose values are places */
    tn__buffer places, exits;
    uint64_t work; /* in rough steps, less an allowance for each token */
    tn_status status;
    /* For opening a state: */
    uint32_t *pending; /* by node: its list of rests in `links`, plus one */
    tn__buffer links, heap, stack, members, seen;
    uint32_t round;
} tn__machine;

/* Gives the first place. */
uint32_t tn__machine_init(tn__machine *machine, const tn__rules *rules, uint32_t root);
void tn__machine_free(tn__machine *machine);

static inline tn__place *tn__place_at(const tn__machine *machine, uint32_t place) {
    return TN__ITEMS(tn__place, machine->places) + place;
}

static inline const tn__exit *tn__exits_of(const tn__machine *machine, uint32_t place) {
    return TN__ITEMS(tn__exit, machine->exits) + tn__place_at(machine, place)->first_exit;
}

/* The place after a byte or a token id (`kind` is TN__BYTES or TN__TOKENS), joined with the place `also`. */
uint32_t tn__machine_step(tn__machine *machine, uint32_t place, uint8_t kind, uint32_t symbol, tn__reach reach,
                          uint32_t also);

/* The same for a byte of a text token, remembered. */
static inline uint32_t tn__machine_next(tn__machine *machine, uint32_t place, uint8_t byte) {
    uint32_t next = tn__place_at(machine, place)->next[byte];
    if (next == TN__NONE) {
        next = tn__machine_step(machine, place, TN__BYTES, byte, TN__OF_TEXT, TN__DEAD);
        tn__place_at(machine, place)->next[byte] = next;
    }
    return next;
}

/* Call it after each token. If much has gathered, forgets all but `*place`, which gets a new number, and is true.
 */
bool tn__machine_tidy(tn__machine *machine, uint32_t *place);

#endif
