/* Reads a pattern into states with choices. The states of a piece are the latest ones, so a repeat copies them. */
#include "grammar/classes.h"
#include "grammar/nfa.h"

enum { MAX_DEPTH = 100 };

/* It is left from the `next` of its last state. */
typedef struct piece {
    uint32_t first, last;
} piece;

typedef struct builder {
    tn__pattern_reader reader;
    tn__nfa nfa;
    bool widely;
    bool has_outer_choice;
} builder;

static tn__nfa_state *state_at(const builder *self, uint32_t state) {
    return TN__ITEMS(tn__nfa_state, self->nfa.states) + state;
}

static uint32_t state_count(const builder *self) {
    return TN__LENGTH(tn__nfa_state, self->nfa.states);
}

/* After a failure all states are state 0, which is there only for that. */
static uint32_t add_state(builder *self, tn__nfa_state state) {
    if (state_count(self) < TN__MAX_NFA_STATES)
        tn__buffer_append(&self->nfa.states, &state, sizeof state);
    if (state_count(self) >= TN__MAX_NFA_STATES || !tn__rules_check(self->reader.rules, !self->nfa.states.failed) ||
        !tn__rules_spend(self->reader.rules, 1))
        tn__pattern_refuse(&self->reader, "with its repeats written out it is past the limit of 131072 states");
    return self->reader.problem ? 0 : state_count(self) - 1;
}

static piece add_step(builder *self, uint32_t kind, uint32_t next, uint32_t other) {
    uint32_t state = add_state(self, (tn__nfa_state){.kind = kind, .next = next, .other = other});
    return (piece){state, state};
}

static piece add_empty(builder *self) {
    return add_step(self, TN__NFA_FORK, TN__NONE, TN__NONE);
}

static piece join(builder *self, piece before, piece after) {
    state_at(self, before.last)->next = after.first;
    return (piece){before.first, after.last};
}

/* Takes the ranges. */
static piece add_class(builder *self, tn__buffer *ranges) {
    uint32_t state =
        add_state(self, (tn__nfa_state){TN__NFA_CLASS, TN__NONE, TN__NONE, TN__LENGTH(tn__range, self->nfa.ranges),
                                        TN__LENGTH(tn__range, *ranges)});
    tn__buffer_append_text(&self->nfa.ranges, tn__buffer_text(ranges));
    tn__rules_release(self->reader.rules, ranges);
    return (piece){state, state};
}

/* To Python a line feed may follow the $. */
static piece add_end(builder *self) {
    piece end = add_step(self, TN__NFA_AT_END, TN__NONE, TN__NONE);
    if (!self->widely)
        return end;
    tn__buffer line_feed = {0};
    tn__ranges_add(&line_feed, '\n', '\n');
    piece longer = join(self, add_class(self, &line_feed), end);
    return (piece){add_step(self, TN__NFA_FORK, longer.first, end.first).first, end.last};
}

/* Copies the states from `start` up to `end`, which make up `item`. */
static piece copy(builder *self, piece item, uint32_t start, uint32_t end) {
    uint32_t shift = state_count(self) - start;
    for (uint32_t i = start; i < end && !self->reader.problem; i++) {
        tn__nfa_state state = *state_at(self, i);
        state.next += state.next == TN__NONE ? 0 : shift;
        state.other += state.other == TN__NONE ? 0 : shift;
        add_state(self, state);
    }
    return self->reader.problem ? (piece){0} : (piece){item.first + shift, item.last + shift};
}

/* The item itself is the last turn, so that the others can be copied from it. */
static piece repeat(builder *self, piece item, uint32_t start, uint32_t least, uint32_t most) {
    uint32_t end = state_count(self), turns = most != TN__UNBOUNDED ? most : least ? least : 1;
    piece whole = add_empty(self), out = add_empty(self);
    for (uint32_t turn = 0; turn < turns && !self->reader.problem; turn++) {
        if (turn >= least)
            whole = join(self, whole, add_step(self, TN__NFA_FORK, TN__NONE, out.first));
        whole = join(self, whole, turn + 1 < turns ? copy(self, item, start, end) : item);
    }
    if (most == TN__UNBOUNDED)
        whole = join(self, whole, add_step(self, TN__NFA_FORK, TN__NONE, item.first));
    return join(self, whole, out);
}

static bool read_count(tn__pattern_reader *reader, uint32_t *count) {
    size_t start = reader->at;
    uint32_t value = 0;
    for (; reader->at < reader->text.length && (unsigned)(reader->text.data[reader->at] - '0') < 10; reader->at++)
        value = value < TN__MAX_NFA_STATES ? 10 * value + (uint32_t)(reader->text.data[reader->at] - '0') : value;
    *count = reader->at > start ? value : *count;
    return reader->at > start;
}

/* A brace that opens no count is a character. */
static bool read_quantifier(tn__pattern_reader *reader, uint32_t *least, uint32_t *most) {
    size_t start = reader->at;
    *least = tn__pattern_skip(reader, "+");
    *most = !*least && tn__pattern_skip(reader, "?") ? 1 : TN__UNBOUNDED;
    if (reader->at > start || tn__pattern_skip(reader, "*"))
        return true;
    if (!tn__pattern_skip(reader, "{"))
        return false;
    bool has_least = read_count(reader, least), has_comma = tn__pattern_skip(reader, ",");
    *most = has_comma ? TN__UNBOUNDED : *least;
    if (has_comma)
        read_count(reader, most);
    if ((!has_least && !has_comma) || !tn__pattern_skip(reader, "}")) {
        reader->at = start;
        return false;
    }
    if (*least > *most)
        tn__pattern_refuse(reader, "the counts of a repeat run backwards");
    return true;
}

static piece read_choice(builder *self, uint32_t depth);

static piece read_rest_of_group(builder *self, uint32_t depth) {
    if (depth == MAX_DEPTH)
        tn__pattern_refuse(&self->reader, "its groups nest past the limit of 100");
    piece inner = self->reader.problem ? (piece){0} : read_choice(self, depth + 1);
    if (!tn__pattern_skip(&self->reader, ")"))
        tn__pattern_refuse(&self->reader, "a group is not closed");
    return inner;
}

static piece read_atom(builder *self, uint32_t depth) {
    tn__pattern_reader *reader = &self->reader;
    uint32_t least = 0, most = 0;
    if (tn__pattern_skip(reader, "^") || tn__pattern_skip(reader, "\\A"))
        return add_step(self, TN__NFA_AT_START, TN__NONE, TN__NONE);
    if (tn__pattern_skip(reader, "$") || tn__pattern_skip(reader, "\\Z") || tn__pattern_skip(reader, "\\z"))
        return add_end(self);
    if (tn__pattern_skip(reader, "(?<=") || tn__pattern_skip(reader, "(?<!"))
        tn__pattern_refuse(reader, "looking behind is not supported");
    if (tn__pattern_skip(reader, "(?<") || tn__pattern_skip(reader, "(?P<")) {
        while (reader->at < reader->text.length && reader->text.data[reader->at++] != '>')
            continue;
        return read_rest_of_group(self, depth);
    }
    if (tn__pattern_skip(reader, "(?:"))
        return read_rest_of_group(self, depth);
    if (tn__pattern_skip(reader, "(?"))
        tn__pattern_refuse(reader, "flags are not supported, nor is looking ahead but right after a leading ^");
    if (tn__pattern_skip(reader, "("))
        return read_rest_of_group(self, depth);
    if (read_quantifier(reader, &least, &most))
        tn__pattern_refuse(reader, "a repeat has nothing before it");
    tn__buffer ranges = {0};
    tn__read_class(reader, self->widely, &ranges);
    return add_class(self, &ranges);
}

static piece read_sequence(builder *self, uint32_t depth) {
    tn__pattern_reader *reader = &self->reader;
    piece whole = add_empty(self);
    while (reader->at < reader->text.length && reader->text.data[reader->at] != '|' &&
           reader->text.data[reader->at] != ')') {
        uint32_t start = state_count(self), least = 0, most = 0;
        piece item = read_atom(self, depth);
        if (read_quantifier(reader, &least, &most)) {
            tn__pattern_skip(reader, "?"); /* a lazy repeat matches the same texts */
            item = repeat(self, item, start, least, most);
        }
        whole = join(self, whole, item);
    }
    return whole;
}

static piece read_choice(builder *self, uint32_t depth) {
    piece out = add_empty(self), whole = join(self, read_sequence(self, depth), out);
    while (tn__pattern_skip(&self->reader, "|")) {
        piece other = join(self, read_sequence(self, depth), out);
        whole.first = add_step(self, TN__NFA_FORK, whole.first, other.first).first;
        self->has_outer_choice |= depth == 0;
    }
    return whole;
}

static tn__dfa determinize(builder *self, piece whole, bool from_start) {
    if (self->reader.problem || !tn__rules_check(self->reader.rules, !self->nfa.ranges.failed))
        return (tn__dfa){.problem = self->reader.problem};
    return tn__nfa_determinize(self->reader.rules, &self->nfa, whole.first, whole.last, from_start);
}

/* Looking ahead from the start is one more pattern that the text must match, or must not. */
tn__dfa tn__dfa_of_pattern(tn__rules *rules, tn__text pattern, bool widely) {
    builder self = {.reader = {.rules = rules, .text = pattern}};
    tn__dfa dfa = tn__dfa_any(rules);
    add_empty(&self);
    bool is_anchored = tn__pattern_skip(&self.reader, "^"), looks_ahead = false;
    while (is_anchored && (tn__pattern_skip(&self.reader, "(?=") || tn__pattern_skip(&self.reader, "(?!"))) {
        bool unless = pattern.data[self.reader.at - 1] == '!';
        self.widely = widely != unless;
        tn__dfa_narrow(rules, &dfa, determinize(&self, read_rest_of_group(&self, 0), true), unless);
        looks_ahead = true;
    }
    self.widely = widely;
    self.reader.at = looks_ahead ? self.reader.at : 0;
    piece whole = self.nfa.states.length ? read_choice(&self, 0) : (piece){0};
    if (self.reader.at < pattern.length)
        tn__pattern_refuse(&self.reader, "a ) closes no group");
    if (looks_ahead && self.has_outer_choice)
        tn__pattern_refuse(&self.reader, "looking ahead is not supported in one of several alternatives");
    tn__dfa_narrow(rules, &dfa, determinize(&self, whole, looks_ahead), false);
    tn__rules_release(rules, &self.nfa.states);
    tn__rules_release(rules, &self.nfa.ranges);
    return dfa;
}

void tn__quote_pattern(tn__buffer *pattern, tn__text text) {
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] && strchr("\\^$.|?*+()[]{}", text.data[i]))
            tn__buffer_append(pattern, "\\", 1);
        tn__buffer_append(pattern, text.data + i, 1);
    }
}
