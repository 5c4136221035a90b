#include "grammar/machine.h"

/* In place of a node, it heads the key of a set. The members are sorted, and none is a set. */
#define SET TN__NONE

/* Work may run this far ahead of what the tokens so far allow, so that no reply holds up the others for long. */
enum { MAX_WORK = 1 << 24, TOKEN_WORK = 1 << 18, PLACE_WORK = 32 };
enum { KEPT_PLACES = 4096, KEPT_BYTES = 8 << 20, MAX_BYTES = 64 << 20 };

typedef struct rest_link {
    uint32_t rest, next;
} rest_link;

static bool is_sound(tn__machine *self) {
    if (self->states.failed || self->places.failed || self->exits.failed || self->links.failed ||
        self->heap.failed || self->stack.failed || self->members.failed || self->seen.failed)
        self->status = TN_ERROR_HOST_MEMORY;
    else if (self->status == TN_OK && (self->work > MAX_WORK || self->states.words.length > MAX_BYTES))
        self->status = TN_ERROR_UNSUPPORTED;
    return self->status == TN_OK;
}

static uint32_t add_state(tn__machine *self, const uint32_t *key, uint32_t length) {
    uint32_t state = tn__table_add(&self->states, key, length);
    while (TN__LENGTH(uint32_t, self->seen) < self->states.count && !self->seen.failed)
        TN__APPEND(uint32_t, self->seen, 0);
    self->work += length;
    return is_sound(self) ? state : TN__DEAD;
}

static uint32_t push(tn__machine *self, uint32_t node, uint32_t count, uint32_t rest) {
    return add_state(self, (uint32_t[]){node, count, rest}, 3);
}

/* A set is gathered in `members`, behind its head. */
static void gather(tn__machine *self, uint32_t state) {
    const uint32_t *key = tn__table_key(&self->states, state);
    uint32_t length = key[0] == SET ? tn__table_at(&self->states, state)->length - 1 : 1;
    const uint32_t *members = key[0] == SET ? key + 1 : &state;
    if (!self->members.length) {
        TN__APPEND(uint32_t, self->members, SET);
        self->round++;
    }
    for (uint32_t i = 0, *seen = TN__ITEMS(uint32_t, self->seen); i < length; i++) {
        if (seen[members[i]] != self->round)
            TN__APPEND(uint32_t, self->members, members[i]);
        seen[members[i]] = self->round;
    }
    self->work += length;
}

static uint32_t take_gathered(tn__machine *self) {
    uint32_t *key = TN__ITEMS(uint32_t, self->members), length = TN__LENGTH(uint32_t, self->members);
    self->members.length = 0;
    if (length < 2 || !is_sound(self))
        return TN__DEAD;
    length = 1 + tn__sort_words(key + 1, length - 1);
    return length == 2 ? key[1] : add_state(self, key, length);
}

/* Nodes wait in a heap by rank, so that each is opened once, after all that lead to it. */
static void schedule(tn__machine *self, uint32_t node, uint32_t rest) {
    if (!self->nodes[node].is_possible || node == TN__EMPTY)
        return;
    bool is_new = !self->pending[node];
    TN__APPEND(rest_link, self->links, rest, self->pending[node]);
    self->pending[node] = TN__LENGTH(rest_link, self->links);
    if (is_new)
        TN__APPEND(uint32_t, self->heap, node);
    if (!is_new || !is_sound(self))
        return;
    uint32_t *heap = TN__ITEMS(uint32_t, self->heap), at = TN__LENGTH(uint32_t, self->heap) - 1;
    for (; at && self->nodes[heap[(at - 1) / 2]].rank < self->nodes[node].rank; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = node;
}

static uint32_t take_highest(tn__machine *self) {
    self->heap.length -= sizeof(uint32_t);
    uint32_t *heap = TN__ITEMS(uint32_t, self->heap), count = TN__LENGTH(uint32_t, self->heap);
    uint32_t highest = heap[0], last = heap[count], at = 0;
    for (uint32_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && self->nodes[heap[child + 1]].rank > self->nodes[heap[child]].rank;
        if (self->nodes[heap[child]].rank < self->nodes[last].rank)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return highest;
}

/* Once a repeat with no upper bound has had its least, the count stands still, and so states recur. */
static void schedule_turn(tn__machine *self, uint32_t id, uint32_t count, uint32_t rest) {
    const tn__node *node = &self->nodes[id];
    uint32_t next = node->c == TN__UNBOUNDED && count >= node->b ? count : count + 1;
    schedule(self, node->a, next == node->c ? rest : push(self, id, next, rest));
}

/* Schedules what the state begins with, looking past all that may be empty. Gives whether the whole may be. */
static bool schedule_state(tn__machine *self, uint32_t first) {
    bool is_complete = false;
    self->round++;
    TN__APPEND(uint32_t, self->stack, first);
    while (self->stack.length && is_sound(self)) {
        self->stack.length -= sizeof first;
        uint32_t state = TN__ITEMS(uint32_t, self->stack)[TN__LENGTH(uint32_t, self->stack)];
        uint32_t *seen = TN__ITEMS(uint32_t, self->seen) + state,
                 length = tn__table_at(&self->states, state)->length;
        const uint32_t *key = tn__table_key(&self->states, state);
        is_complete |= state == TN__DONE;
        self->work++;
        if (*seen == self->round || state <= TN__DONE)
            continue;
        *seen = self->round;
        if (key[0] == SET) {
            tn__buffer_append(&self->stack, key + 1, (length - 1) * sizeof *key);
            continue;
        }
        uint32_t node = key[0], count = key[1], rest = key[2];
        if (self->nodes[node].may_be_empty || (count && count >= self->nodes[node].b))
            TN__APPEND(uint32_t, self->stack, rest);
        if (count)
            schedule_turn(self, node, count, rest);
        else
            schedule(self, node, rest);
    }
    return is_complete;
}

/* Follows only the ways in which the node matches something, as the empty way was taken already. */
static void open_node(tn__machine *self, uint32_t id, tn__place *place) {
    for (uint32_t at = self->pending[id]; at; at = TN__ITEMS(rest_link, self->links)[at - 1].next)
        gather(self, TN__ITEMS(rest_link, self->links)[at - 1].rest);
    self->pending[id] = 0;
    uint32_t rest = take_gathered(self);
    const tn__node *node = &self->nodes[id];
    if (node->kind == TN__REPEAT) {
        schedule_turn(self, id, 0, rest);
    } else if (node->kind >= TN__PAIR) {
        schedule(self, node->a, node->kind == TN__PAIR ? push(self, node->b, 0, rest) : rest);
        if (node->kind == TN__EITHER || (node->kind == TN__PAIR && self->nodes[node->a].may_be_empty))
            schedule(self, node->b, rest);
    } else {
        TN__APPEND(tn__exit, self->exits, id, rest);
        place->exit_count++;
        place->takes_control |= node->c != TN__OF_TEXT;
        place->takes_tokens |= node->kind == TN__TOKENS;
        place->takes_token_ranges |= node->kind == TN__TOKENS && node->a < node->b;
    }
}

static uint32_t place_of(tn__machine *self, uint32_t state) {
    if (!is_sound(self))
        return TN__DEAD;
    if (tn__table_at(&self->states, state)->value != TN__NONE)
        return tn__table_at(&self->states, state)->value;
    tn__place place = {.state = state, .first_exit = TN__LENGTH(tn__exit, self->exits)};
    self->links.length = 0;
    place.is_complete = schedule_state(self, state);
    while (self->heap.length && is_sound(self))
        open_node(self, take_highest(self), &place);
    if (!is_sound(self))
        return TN__DEAD;
    for (uint32_t i = 0; i < place.exit_count; i++) {
        const tn__node *node = &self->nodes[TN__ITEMS(tn__exit, self->exits)[place.first_exit + i].node];
        if (node->kind == TN__BYTES)
            memset(place.next + node->a, 0xFF, (node->b - node->a + 1) * sizeof *place.next);
    }
    self->work += PLACE_WORK;
    tn__buffer_append(&self->places, &place, sizeof place);
    if (!is_sound(self))
        return TN__DEAD;
    return tn__table_at(&self->states, state)->value = TN__LENGTH(tn__place, self->places) - 1;
}

uint32_t tn__machine_step(tn__machine *machine, uint32_t place, uint8_t kind, uint32_t symbol, tn__reach reach,
                          uint32_t also) {
    if (machine->status != TN_OK)
        return TN__DEAD;
    const tn__exit *exits = tn__exits_of(machine, place);
    uint32_t count = tn__place_at(machine, place)->exit_count;
    for (uint32_t i = 0; i < count; i++) {
        const tn__node *node = &machine->nodes[exits[i].node];
        if (node->kind == kind && symbol >= node->a && symbol <= node->b && node->c >= reach)
            gather(machine, exits[i].rest);
    }
    machine->work += count / 4;
    if (!machine->members.length)
        return is_sound(machine) ? also : TN__DEAD;
    if (also != TN__DEAD)
        gather(machine, tn__place_at(machine, also)->state);
    return place_of(machine, take_gathered(machine));
}

static void add_first_states(tn__machine *self) {
    push(self, TN__NEVER, 0, 0);
    push(self, TN__EMPTY, 0, 0);
    tn__buffer_reserve(&self->exits, 0);
    place_of(self, TN__DEAD);
}

uint32_t tn__machine_init(tn__machine *machine, const tn__rules *rules, uint32_t root) {
    *machine = (tn__machine){.nodes = tn__node_at(rules, 0),
                             .pending = calloc(TN__LENGTH(tn__node, rules->nodes), sizeof *machine->pending)};
    if (!machine->pending)
        machine->status = TN_ERROR_HOST_MEMORY;
    add_first_states(machine);
    return place_of(machine, push(machine, root, 0, TN__DONE));
}

void tn__machine_free(tn__machine *machine) {
    tn__table_free(&machine->states);
    free(machine->places.data);
    free(machine->exits.data);
    free(machine->pending);
    free(machine->links.data);
    free(machine->heap.data);
    free(machine->stack.data);
    free(machine->members.data);
    free(machine->seen.data);
}

/* A state refers only to earlier ones, so one pass back finds those in use and one pass forward copies them. */
bool tn__machine_tidy(tn__machine *machine, uint32_t *place) {
    machine->work -= machine->work < TOKEN_WORK ? machine->work : TOKEN_WORK;
    if (machine->status != TN_OK || (TN__LENGTH(tn__place, machine->places) < KEPT_PLACES &&
                                     machine->states.words.length + machine->exits.length < KEPT_BYTES))
        return false;
    tn__table old = machine->states;
    uint32_t current = tn__place_at(machine, *place)->state;
    for (uint32_t state = 0; state <= current; state++)
        tn__table_at(&old, state)->value = state <= TN__DONE || state == current ? state : TN__NONE;
    for (uint32_t state = current; state > TN__DONE; state--) {
        const uint32_t *key = tn__table_key(&old, state);
        const tn__table_entry *entry = tn__table_at(&old, state);
        for (uint32_t i = key[0] == SET ? 1 : 2; entry->value != TN__NONE && i < entry->length; i++)
            tn__table_at(&old, key[i])->value = key[i];
    }
    machine->states = (tn__table){0};
    machine->places.length = machine->exits.length = 0;
    add_first_states(machine);
    for (uint32_t state = TN__DONE + 1; state <= current; state++) {
        tn__table_entry *entry = tn__table_at(&old, state);
        uint32_t *key = TN__ITEMS(uint32_t, old.words) + entry->start;
        if (entry->value == TN__NONE)
            continue;
        for (uint32_t i = key[0] == SET ? 1 : 2; i < entry->length; i++)
            key[i] = tn__table_at(&old, key[i])->value;
        entry->value = add_state(machine, key, entry->length);
    }
    *place = place_of(machine, tn__table_at(&old, current)->value);
    tn__table_free(&old);
    return true;
}
