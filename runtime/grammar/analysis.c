/* Three facts spread from the leaves of the graph to the nodes that use them, each in linear time and without
 * recursion: that a node matches something, that it matches the empty text, and that it has a rank. */
#include "grammar/rules.h"

typedef enum fact { POSSIBLE, MAY_BE_EMPTY, RANKED } fact;

/* An edge is 2 * parent + side. */
typedef struct graph {
    tn__node *nodes;
    uint32_t count;
    uint32_t *first_use; /* by node */
    uint32_t *next_use;  /* by edge */
    uint32_t *waiting;   /* by node: how many more children must have the fact before it does */
    uint32_t *order;     /* the nodes that have it */
} graph;

static uint32_t child_count(const tn__node *node) {
    return node->kind == TN__PAIR || node->kind == TN__EITHER ? 2 : node->kind > TN__EITHER;
}

static uint32_t child_at(const graph *self, uint32_t edge) {
    return edge % 2 ? self->nodes[edge / 2].b : self->nodes[edge / 2].a;
}

/* Whether the parent can begin with the child. */
static bool leads(const graph *self, uint32_t edge) {
    const tn__node *parent = &self->nodes[edge / 2];
    return edge % 2 < child_count(parent) && parent->is_possible &&
           (edge % 2 == 0 || parent->kind != TN__PAIR || self->nodes[parent->a].may_be_empty);
}

static uint32_t children_needed(const graph *self, uint32_t id, fact sought) {
    const tn__node *node = &self->nodes[id];
    if (sought == RANKED)
        return leads(self, 2 * id) + leads(self, 2 * id + 1);
    if (node->kind == TN__BYTES || node->kind == TN__TOKENS)
        return sought == MAY_BE_EMPTY;
    if (node->kind == TN__EMPTY || (node->kind == TN__REPEAT && node->b == 0))
        return 0;
    return node->kind == TN__PAIR ? 2 : 1;
}

/* Gives how many nodes have the fact. */
static uint32_t spread(graph *self, fact sought) {
    uint32_t found = 0;
    for (uint32_t id = 0; id < self->count; id++)
        if (!(self->waiting[id] = children_needed(self, id, sought)))
            self->order[found++] = id;
    for (uint32_t i = 0; i < found; i++)
        for (uint32_t edge = self->first_use[self->order[i]]; edge != TN__NONE; edge = self->next_use[edge])
            if (self->waiting[edge / 2] && (sought != RANKED || leads(self, edge)) && !--self->waiting[edge / 2])
                self->order[found++] = edge / 2;
    return found;
}

/* A node without a rank leads to another, so a long enough walk ends on a cycle, and every cycle has a rule. */
static uint32_t find_cycle(const graph *self) {
    uint32_t id = 0;
    while (!self->waiting[id])
        id++;
    for (uint32_t steps = 0; steps < self->count || self->nodes[id].kind != TN__RULE; steps++)
        id = child_at(self, 2 * id + !self->waiting[self->nodes[id].a]);
    return id;
}

uint32_t tn__rules_finish(tn__rules *rules) {
    size_t count = TN__LENGTH(tn__node, rules->nodes);
    uint32_t *memory = rules->status == TN_OK ? malloc(5 * count * sizeof *memory) : NULL;
    if (!tn__rules_check(rules, memory))
        return TN__NEVER;
    graph self = {tn__node_at(rules, 0), (uint32_t)count,    memory,
                  memory + count,        memory + 3 * count, memory + 4 * count};
    memset(self.first_use, 0xFF, count * sizeof *memory);
    for (uint32_t edge = 0; edge < 2 * count; edge++) {
        if (edge % 2 < child_count(&self.nodes[edge / 2])) {
            self.next_use[edge] = self.first_use[child_at(&self, edge)];
            self.first_use[child_at(&self, edge)] = edge;
        }
    }
    for (uint32_t i = spread(&self, POSSIBLE); i--;)
        self.nodes[self.order[i]].is_possible = true;
    for (uint32_t i = spread(&self, MAY_BE_EMPTY); i--;)
        self.nodes[self.order[i]].may_be_empty = true;
    uint32_t ranked = spread(&self, RANKED), cycle = ranked < count ? find_cycle(&self) : TN__NEVER;
    for (uint32_t i = 0; i < ranked; i++)
        self.nodes[self.order[i]].rank = i;
    free(memory);
    return cycle;
}
