/* The subset construction. A key is whether the text so far would be accepted, and then the states that can read
 * on. The key {FOUND} stands for a match that is complete, whatever follows. */
#include "grammar/nfa.h"

enum { FOUND = 2 };

typedef struct subsets {
    tn__rules *rules;
    const tn__nfa *nfa;
    uint32_t first, last;
    bool from_start;
    uint32_t *seen; /* by state and whether the text must end there: the latest round that reached it */
    uint32_t round;
    tn__buffer stack, key, cuts;
} subsets;

static const tn__nfa_state *state_at(const subsets *self, uint32_t state) {
    return TN__ITEMS(tn__nfa_state, self->nfa->states) + state;
}

static void reach(subsets *self, uint32_t state, bool must_end) {
    if (state == TN__NONE || self->seen[2 * state + must_end] == self->round)
        return;
    self->seen[2 * state + must_end] = self->round;
    TN__APPEND(uint32_t, self->stack, 2 * state + must_end);
}

/* Makes the key of all that the states reached in this round lead to, and gives its length. */
static uint32_t close_over(subsets *self, bool at_start) {
    self->key.length = 0;
    TN__APPEND(uint32_t, self->key, 0);
    if (at_start || !self->from_start)
        reach(self, self->first, false);
    for (uint32_t i = 0; i < TN__LENGTH(uint32_t, self->stack); i++) {
        uint32_t id = TN__ITEMS(uint32_t, self->stack)[i] / 2;
        bool must_end = TN__ITEMS(uint32_t, self->stack)[i] % 2;
        const tn__nfa_state *state = state_at(self, id);
        if (state->kind == TN__NFA_CLASS && !must_end)
            TN__APPEND(uint32_t, self->key, id);
        if (state->kind == TN__NFA_CLASS || (state->kind == TN__NFA_AT_START && !at_start))
            continue;
        reach(self, state->next, must_end || state->kind == TN__NFA_AT_END);
        reach(self, state->other, must_end);
    }
    tn__rules_spend(self->rules, TN__LENGTH(uint32_t, self->stack));
    self->stack.length = 0;
    if (!tn__rules_check(self->rules, !self->key.failed && !self->stack.failed))
        return 0;
    uint32_t *key = TN__ITEMS(uint32_t, self->key);
    key[0] = self->seen[2 * self->last] == self->round ? FOUND : self->seen[2 * self->last + 1] == self->round;
    return key[0] == FOUND ? 1 : 1 + tn__sort_words(key + 1, TN__LENGTH(uint32_t, self->key) - 1);
}

static bool takes(const subsets *self, const tn__nfa_state *state, uint32_t code) {
    const tn__range *ranges = TN__ITEMS(tn__range, self->nfa->ranges) + state->first_range;
    uint32_t low = 0;
    for (uint32_t high = state->range_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (ranges[middle].last < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low < state->range_count && ranges[low].first <= code;
}

static bool expand(void *user, tn__dfa_maker *maker, const uint32_t *key, uint32_t length) {
    subsets *self = user;
    if (key[0] == FOUND) {
        tn__dfa_edge(maker, 0, TN__LAST_CHARACTER, key, length);
        return true;
    }
    self->cuts.length = 0;
    tn__ranges_add(&self->cuts, 0, TN__LAST_CHARACTER + 1);
    for (uint32_t i = 1; i < length && tn__rules_spend(self->rules, state_at(self, key[i])->range_count); i++) {
        const tn__nfa_state *state = state_at(self, key[i]);
        for (uint32_t r = state->first_range; r < state->first_range + state->range_count; r++) {
            tn__range range = TN__ITEMS(tn__range, self->nfa->ranges)[r];
            tn__ranges_add(&self->cuts, range.first, range.last + 1);
        }
    }
    uint32_t *cuts = TN__ITEMS(uint32_t, self->cuts),
             count = tn__sort_words(cuts, TN__LENGTH(uint32_t, self->cuts));
    for (uint32_t c = 0; c + 1 < count && tn__rules_spend(self->rules, length); c++) {
        self->round++;
        for (uint32_t i = 1; i < length; i++)
            if (takes(self, state_at(self, key[i]), cuts[c]))
                reach(self, state_at(self, key[i])->next, false);
        uint32_t next_length = close_over(self, false);
        if (next_length)
            tn__dfa_edge(maker, cuts[c], cuts[c + 1] - 1, TN__ITEMS(uint32_t, self->key), next_length);
    }
    return key[0];
}

tn__dfa tn__nfa_determinize(tn__rules *rules, const tn__nfa *nfa, uint32_t first, uint32_t last, bool from_start) {
    subsets self = {rules, nfa, first, last, from_start, .round = 1};
    self.seen = calloc(2 * (size_t)TN__LENGTH(tn__nfa_state, nfa->states), sizeof *self.seen);
    uint32_t length = tn__rules_check(rules, self.seen) ? close_over(&self, true) : 0;
    tn__dfa dfa =
        length ? tn__dfa_explore(rules, TN__ITEMS(uint32_t, self.key), length, expand, &self) : (tn__dfa){0};
    free(self.seen);
    tn__rules_release(rules, &self.stack);
    tn__rules_release(rules, &self.key);
    tn__rules_release(rules, &self.cuts);
    return dfa;
}
