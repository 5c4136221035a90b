#include "grammar/dfa.h"

enum { MAX_COUNTED_NODES = 1 << 17 };

struct tn__dfa_maker {
    tn__rules *rules;
    tn__dfa dfa;
    tn__table keys;
    uint32_t first_edge; /* of the state that is being expanded */
};

static tn__dfa_state *state_at(const tn__dfa *dfa, uint32_t state) {
    return TN__ITEMS(tn__dfa_state, dfa->states) + state;
}

static tn__edge *edge_at(const tn__dfa *dfa, uint32_t state, uint32_t index) {
    return TN__ITEMS(tn__edge, dfa->edges) + state_at(dfa, state)->first_edge + index;
}

void tn__dfa_free(tn__rules *rules, tn__dfa *dfa) {
    tn__rules_release(rules, &dfa->states);
    tn__rules_release(rules, &dfa->edges);
}

void tn__dfa_edge(tn__dfa_maker *maker, uint32_t first, uint32_t last, const uint32_t *key, uint32_t length) {
    uint32_t to = tn__table_add(&maker->keys, key, length), count = TN__LENGTH(tn__edge, maker->dfa.edges);
    tn__edge *before = count > maker->first_edge ? TN__ITEMS(tn__edge, maker->dfa.edges) + count - 1 : NULL;
    tn__rules_spend(maker->rules, 2 + length);
    if (before && before->to == to && before->last + 1 == first)
        before->last = last;
    else if (first < TN__FIRST_SURROGATE || last > TN__LAST_SURROGATE)
        TN__APPEND(tn__edge, maker->dfa.edges, first, last, to);
}

/* Numbers the states that lead to one that accepts, in order, and sets the others to TN__NONE. */
static void number_useful(const tn__dfa *dfa, uint32_t *numbers) {
    uint32_t count = TN__LENGTH(tn__dfa_state, dfa->states), found = 0;
    uint32_t *queue = numbers + count, *first_in = queue + count, *links = first_in + count;
    memset(numbers, 0xFF, 3 * count * sizeof *numbers);
    for (uint32_t state = 0, edge = 0; state < count; state++) {
        if (state_at(dfa, state)->accepts)
            numbers[queue[found++] = state] = 0;
        for (uint32_t i = 0; i < state_at(dfa, state)->edge_count; i++, edge += 2) {
            links[edge] = state;
            links[edge + 1] = first_in[edge_at(dfa, state, i)->to];
            first_in[edge_at(dfa, state, i)->to] = edge;
        }
    }
    for (uint32_t i = 0; i < found; i++)
        for (uint32_t edge = first_in[queue[i]]; edge != TN__NONE; edge = links[edge + 1])
            if (numbers[links[edge]] == TN__NONE)
                numbers[queue[found++] = links[edge]] = 0;
    for (uint32_t state = 0, next = 0; state < count; state++)
        if (numbers[state] != TN__NONE)
            numbers[state] = next++;
}

static void trim(tn__rules *rules, tn__dfa *dfa) {
    uint32_t count = TN__LENGTH(tn__dfa_state, dfa->states), kept = 0, kept_edges = 0;
    uint32_t *numbers = calloc(3 * count + 2 * TN__LENGTH(tn__edge, dfa->edges) + 1, sizeof *numbers);
    if (tn__rules_check(rules, numbers))
        number_useful(dfa, numbers);
    for (uint32_t state = 0; numbers && rules->status == TN_OK && state < count; state++) {
        if (numbers[state] == TN__NONE)
            continue;
        uint32_t first_edge = kept_edges;
        for (uint32_t i = 0; i < state_at(dfa, state)->edge_count; i++) {
            tn__edge edge = *edge_at(dfa, state, i);
            if ((edge.to = numbers[edge.to]) != TN__NONE)
                TN__ITEMS(tn__edge, dfa->edges)[kept_edges++] = edge;
        }
        *state_at(dfa, kept++) =
            (tn__dfa_state){first_edge, kept_edges - first_edge, state_at(dfa, state)->accepts};
    }
    dfa->states.length = kept * sizeof(tn__dfa_state);
    dfa->edges.length = kept_edges * sizeof(tn__edge);
    free(numbers);
}

tn__dfa tn__dfa_explore(tn__rules *rules, const uint32_t *key, uint32_t length, tn__expand_fn expand, void *user) {
    tn__dfa_maker maker = {.rules = rules};
    tn__dfa *dfa = &maker.dfa;
    tn__buffer copy = {0};
    tn__table_add(&maker.keys, key, length);
    for (uint32_t state = 0; state < maker.keys.count && !dfa->problem; state++) {
        copy.length = 0;
        tn__buffer_append(&copy, tn__table_key(&maker.keys, state),
                          tn__table_at(&maker.keys, state)->length * sizeof *key);
        if (!tn__rules_check(rules, !copy.failed))
            break;
        maker.first_edge = TN__LENGTH(tn__edge, dfa->edges);
        bool accepts = expand(user, &maker, TN__ITEMS(uint32_t, copy), TN__LENGTH(uint32_t, copy));
        uint32_t edge_count = TN__LENGTH(tn__edge, dfa->edges);
        TN__APPEND(tn__dfa_state, dfa->states, maker.first_edge, edge_count - maker.first_edge, accepts);
        if (maker.keys.count > TN__MAX_DFA_STATES || edge_count > TN__MAX_DFA_EDGES)
            dfa->problem = "its automaton is past the limit of 32768 states or 524288 edges";
    }
    if (tn__rules_check(rules, !maker.keys.failed && !dfa->states.failed && !dfa->edges.failed) && !dfa->problem)
        trim(rules, dfa);
    else
        tn__dfa_free(rules, dfa);
    free(copy.data);
    tn__table_free(&maker.keys);
    return *dfa;
}

tn__dfa tn__dfa_any(tn__rules *rules) {
    tn__dfa dfa = {0};
    TN__APPEND(tn__dfa_state, dfa.states, 0, 1, true);
    TN__APPEND(tn__edge, dfa.edges, 0, TN__LAST_CHARACTER, 0);
    if (dfa.states.failed || dfa.edges.failed)
        tn__dfa_free(rules, &dfa);
    return dfa;
}

typedef struct product {
    const tn__dfa *one, *other;
    bool unless;
} product;

/* A key is a state of each, where the other's is TN__NONE once it has refused. */
static bool expand_product(void *user, tn__dfa_maker *maker, const uint32_t *key, uint32_t length) {
    const product *self = user;
    uint32_t other_count = key[1] == TN__NONE ? 0 : state_at(self->other, key[1])->edge_count;
    for (uint32_t i = 0, j = 0; i < state_at(self->one, key[0])->edge_count; i++) {
        tn__edge edge = *edge_at(self->one, key[0], i);
        for (uint32_t first = edge.first, last; first <= edge.last; first = last + 1) {
            while (j < other_count && edge_at(self->other, key[1], j)->last < first)
                j++;
            tn__edge next = j < other_count ? *edge_at(self->other, key[1], j) : (tn__edge){.first = UINT32_MAX};
            bool is_inside = next.first <= first;
            last = is_inside ? next.last : next.first - 1;
            last = last < edge.last ? last : edge.last;
            if (is_inside || self->unless)
                tn__dfa_edge(maker, first, last, (uint32_t[]){edge.to, is_inside ? next.to : TN__NONE}, length);
        }
    }
    bool other_accepts = key[1] != TN__NONE && state_at(self->other, key[1])->accepts;
    return state_at(self->one, key[0])->accepts && other_accepts != self->unless;
}

void tn__dfa_narrow(tn__rules *rules, tn__dfa *dfa, tn__dfa other, bool unless) {
    tn__dfa made = {.problem = dfa->problem ? dfa->problem : other.problem};
    if (dfa->states.length && !made.problem)
        made = tn__dfa_explore(rules, (uint32_t[]){0, other.states.length ? 0 : TN__NONE}, 2, expand_product,
                               &(product){dfa, &other, unless});
    tn__dfa_free(rules, dfa);
    tn__dfa_free(rules, &other);
    *dfa = made;
}

bool tn__dfa_accepts(const tn__dfa *dfa, tn__text text) {
    uint32_t state = dfa->states.length ? 0 : TN__NONE;
    for (size_t at = 0; at < text.length && state != TN__NONE;) {
        uint32_t code = (uint32_t)tn__next_character(text, &at), i = 0, count = state_at(dfa, state)->edge_count;
        while (i < count && edge_at(dfa, state, i)->last < code)
            i++;
        state = i < count && edge_at(dfa, state, i)->first <= code ? edge_at(dfa, state, i)->to : TN__NONE;
    }
    return state != TN__NONE && state_at(dfa, state)->accepts;
}

/* Each state's edges, with all those to one state as one node. */
typedef struct spelling {
    const tn__dfa *dfa;
    uint32_t count;
    uint32_t *characters; /* by edge; TN__NEVER for all but the first to each state */
    uint32_t *after;      /* by state: the node for what follows it */
} spelling;

static uint32_t state_node(tn__rules *rules, const spelling *self, uint32_t state, bool may_end) {
    const tn__dfa_state *from = state_at(self->dfa, state);
    uint32_t node = from->accepts && may_end ? TN__EMPTY : TN__NEVER;
    for (uint32_t i = 0; i < from->edge_count; i++)
        node = tn__either(
            rules, node,
            tn__pair(rules, self->characters[from->first_edge + i], self->after[edge_at(self->dfa, state, i)->to]));
    tn__rules_spend(rules, from->edge_count);
    return node;
}

/* Gives how many edges are left. `first_to` is scratch, by state. */
static uint32_t spell_edges(tn__rules *rules, spelling *self, tn__spell_fn spell, uint32_t *first_to) {
    uint32_t left = 0;
    for (uint32_t state = 0, index = 0; state < self->count; state++) {
        const tn__dfa_state *from = state_at(self->dfa, state);
        for (uint32_t i = 0; i < from->edge_count; i++, index++) {
            const tn__edge *edge = edge_at(self->dfa, state, i);
            if (first_to[edge->to] <= from->first_edge) {
                first_to[edge->to] = index + 1;
                left++;
            }
            uint32_t *node = &self->characters[first_to[edge->to] - 1];
            *node = tn__either(rules, *node, spell(rules, edge->first, edge->last));
        }
    }
    return left;
}

/* With no upper bound the states are rules that refer to each other. Characters that must be counted are layers of
 * states before those, built from the last back. */
uint32_t tn__dfa_node(tn__rules *rules, const tn__dfa *dfa, tn__spell_fn spell, uint32_t least, uint32_t most) {
    uint32_t count = TN__LENGTH(tn__dfa_state, dfa->states), edge_count = TN__LENGTH(tn__edge, dfa->edges);
    uint32_t *memory = count && least <= most ? calloc(edge_count + 2 * count, sizeof *memory) : NULL;
    if (!count || least > most || !tn__rules_check(rules, memory)) {
        free(memory);
        return TN__NEVER;
    }
    spelling self = {dfa, count, memory, memory + edge_count};
    uint32_t *layer = self.after + count;
    uint32_t layers = MAX_COUNTED_NODES / (1 + 2 * spell_edges(rules, &self, spell, layer));
    layers = layers > 64 ? layers : 64;
    bool fits = least < layers;
    for (uint32_t state = 0; most == TN__UNBOUNDED && state < count; state++)
        self.after[state] = tn__rule(rules, 0);
    for (uint32_t state = 0; most == TN__UNBOUNDED && state < count; state++)
        tn__define(rules, self.after[state], state_node(rules, &self, state, true));
    uint32_t depth = most == TN__UNBOUNDED ? least : most < layers ? most + 1 : layers;
    while (fits && depth-- && rules->status == TN_OK) {
        for (uint32_t state = 0; state < count; state++)
            layer[state] = state_node(rules, &self, state, depth >= least);
        memcpy(self.after, layer, count * sizeof *layer);
    }
    uint32_t node = self.after[0];
    free(memory);
    return !fits || (node == TN__NEVER && most != TN__UNBOUNDED && most >= layers) ? TN__NONE : node;
}
