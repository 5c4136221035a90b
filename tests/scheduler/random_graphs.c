/* Each step adds an op on earlier values. Residents come from a small stock of names, so that distant nodes and
 * other graphs meet them again; their type and home follow from the name and the seed. */
#include "random_graphs.h"

enum { WIDTH = 32, HEAD_SIZE = 16, EXPERT_COUNT = 4, STATE_SIZE = 4, MOST_STEPS = 30, STOCK = 2 };

typedef struct matrix {
    tn_value_id id;
    uint32_t symbol;
    uint64_t width;
} matrix;

typedef struct maker {
    tn_builder *builder;
    uint64_t seed, random;
    uint32_t device_count;
    matrix matrices[4 * MOST_STEPS];
    uint32_t matrix_count;
    struct {
        char name[48];
        tn_value_id id;
    } declared[8 * MOST_STEPS];
    uint32_t declared_count;
} maker;

static uint32_t roll(maker *self, uint32_t limit) {
    return draw(&self->random, limit);
}

/* Mostly gives the id that the name has already, but sometimes declares it again. */
static tn_value_id named(maker *self, tn_value_kind kind, const char *name, tn_type type, uint32_t symbol,
                         const uint64_t *dims) {
    for (uint32_t i = 0; i < self->declared_count; i++)
        if (strcmp(self->declared[i].name, name) == 0 && roll(self, 8))
            return self->declared[i].id;
    snprintf(self->declared[self->declared_count].name, sizeof self->declared->name, "%s", name);
    return self->declared[self->declared_count++].id = declare(self->builder, kind, name, type, symbol, dims);
}

static tn_value_id integers(maker *self, const char *role, uint32_t symbol, uint64_t columns) {
    return named(self, TN_VALUE_INPUT, role, TN_TYPE_I32, symbol, (uint64_t[TN_MAX_RANK]){PAGE_COUNT, columns});
}

/* Its type is among the first `type_count` of F32, F16 and Q8_0. */
static tn_value_id resident(maker *self, tn_value_kind kind, uint32_t number, uint32_t type_count,
                            const uint64_t dims[TN_MAX_RANK]) {
    static const tn_type types[] = {TN_TYPE_F32, TN_TYPE_F16, TN_TYPE_Q8_0};
    static const char *const sources[] = {"computed", "odd", "mapped", "mapped", "mapped", "mapped"};
    uint32_t shape = (uint32_t)(((dims[0] * 100 + dims[1]) * 100 + dims[2]) * 100 + dims[3]);
    uint64_t random = self->seed << 40 ^ (uint64_t)shape << 4 ^ number;
    const char *source = kind == TN_VALUE_STATE ? "state" : sources[draw(&random, COUNT_OF(sources))];
    uint32_t home = draw(&random, self->device_count + 1);
    char name[48];
    snprintf(name, sizeof name, "%s.%u.%u%c%u", source, shape, number, home < self->device_count ? '@' : '.', home);
    return named(self, kind, name, types[draw(&random, type_count)], 0, dims);
}

#define SOME_WEIGHT(self, type_count, ...)                                                                         \
    resident(self, TN_VALUE_WEIGHT, roll(self, STOCK), type_count, (uint64_t[TN_MAX_RANK]){__VA_ARGS__})

static tn_value_id cache(maker *self, uint32_t number) {
    return resident(self, TN_VALUE_STATE, number, 2,
                    (uint64_t[TN_MAX_RANK]){PAGE_COUNT, PAGE_LENGTH, WIDTH / HEAD_SIZE, HEAD_SIZE});
}

static tn_value_id history(maker *self, uint32_t number) {
    return resident(self, TN_VALUE_STATE, number, 1, (uint64_t[TN_MAX_RANK]){MOST_SEQUENCES, 2, WIDTH});
}

static tn_value_id scanned(maker *self, uint32_t number) {
    return resident(self, TN_VALUE_STATE, number, 1, (uint64_t[TN_MAX_RANK]){MOST_SEQUENCES, WIDTH, STATE_SIZE});
}

/* A recent or any earlier value. 0 stands for any symbol or width. */
static matrix pick(maker *self, uint32_t symbol, uint64_t width) {
    uint32_t count = self->matrix_count, at = roll(self, 3) ? count - 1 : roll(self, count);
    while ((symbol && self->matrices[at].symbol != symbol) || (width && self->matrices[at].width != width))
        at = (at + count - 1) % count;
    return self->matrices[at];
}

static void keep(maker *self, tn_value_id id, uint32_t symbol, uint64_t width) {
    self->matrices[self->matrix_count++] = (matrix){id, symbol, width};
    if (roll(self, 4) == 0)
        tn_builder_output(self->builder, id);
}

static tn_value_id maybe(maker *self, tn_value_id id) {
    return roll(self, 2) ? id : TN_NO_VALUE;
}

static void add_gather(maker *self) {
    uint32_t kind = roll(self, 3), symbol = roll(self, 2) ? TOKENS : PICKS;
    tn_value_id ids = integers(self, symbol == TOKENS ? "ids" : "picks", symbol, 0);
    tn_value_id table = kind == 0   ? SOME_WEIGHT(self, 3, WIDTH, WIDTH) /* tied with a product's */
                        : kind == 1 ? cache(self, roll(self, 2 * STOCK))
                                    : pick(self, 0, WIDTH).id;
    keep(self, NODE(self->builder, GATHER_ROWS, table, ids), symbol, WIDTH);
}

static void add_product(maker *self) {
    matrix x = pick(self, 0, 0);
    uint64_t height = roll(self, 4) ? WIDTH : 2 * WIDTH;
    tn_value_id weights = SOME_WEIGHT(self, 3, height, x.width), bias = maybe(self, SOME_WEIGHT(self, 1, height));
    keep(self, NODE(self->builder, MATMUL, x.id, weights, bias), x.symbol, height);
}

static void add_experts(maker *self) {
    matrix x = pick(self, 0, WIDTH);
    tn_value_id router = SOME_WEIGHT(self, 1, EXPERT_COUNT, WIDTH);
    tn_value_id scores = NODE(self->builder, MATMUL, x.id, router);
    tn_attribute attributes[] = {{.key = TN_ATTRIBUTE_COUNT, .value.integer = 2},
                                 {.key = TN_ATTRIBUTE_SHARING, .value.integer = roll(self, 3)}};
    tn_value_id experts = NODE_WITH(self->builder, TN_OP_ROUTE, TN_NO_VALUE, attributes, 2, scores);
    if (roll(self, 2))
        tn_builder_output(self->builder, experts + roll(self, 2));
    for (uint32_t layers = 1 + roll(self, 2); layers--;) {
        tn_value_id weights = SOME_WEIGHT(self, 3, EXPERT_COUNT, WIDTH, WIDTH);
        x.id = NODE(self->builder, ROUTED_MATMUL, x.id, weights, experts);
        keep(self, x.id, x.symbol, 2 * WIDTH);
    }
    if (roll(self, 2))
        keep(self, NODE(self->builder, COMBINE, x.id, experts + 1), x.symbol, WIDTH);
}

static void add_rowwise(maker *self, tn_op op) {
    matrix x = pick(self, op == TN_OP_ROPE ? TOKENS : 0, 0);
    tn_value_id second, third = TN_NO_VALUE;
    tn_attribute attribute = {0};
    if (op == TN_OP_ADD || op == TN_OP_MUL) {
        second = roll(self, 4) ? pick(self, x.symbol, x.width).id : SOME_WEIGHT(self, 1, x.width);
    } else if (op == TN_OP_ACTIVATE) {
        second = maybe(self, pick(self, x.symbol, x.width).id);
        attribute = (tn_attribute){.key = TN_ATTRIBUTE_ACTIVATION, .value.integer = roll(self, 3)};
    } else if (op == TN_OP_SCALE) {
        second = TN_NO_VALUE;
        attribute =
            (tn_attribute){.key = roll(self, 2) ? TN_ATTRIBUTE_SCALE : TN_ATTRIBUTE_CAP, .value.real = 0.75};
    } else if (op == TN_OP_ROPE) {
        second = integers(self, "positions", TOKENS, 0);
        third = SOME_WEIGHT(self, 1, HEAD_SIZE / 2);
        attribute = (tn_attribute){.key = TN_ATTRIBUTE_HEAD_SIZE, .value.integer = HEAD_SIZE};
    } else {
        second = SOME_WEIGHT(self, 1, WIDTH);
        third = maybe(self, SOME_WEIGHT(self, 1, WIDTH));
        attribute = (tn_attribute){.key = TN_ATTRIBUTE_EPSILON, .value.real = 1e-3};
    }
    keep(self, NODE_WITH(self->builder, op, TN_NO_VALUE, &attribute, 1, x.id, second, third), x.symbol, x.width);
}

static void add_stateful(maker *self, tn_op op) {
    matrix x = pick(self, TOKENS, op == TN_OP_ATTENTION ? 0 : WIDTH);
    if (op == TN_OP_SCATTER_ROWS) {
        tn_value_id rows = integers(self, "rows", TOKENS, 0), state = cache(self, roll(self, 2 * STOCK));
        WRITE(self->builder, SCATTER_ROWS, state, x.id, rows);
    } else if (op == TN_OP_ATTENTION) {
        uint32_t layer = roll(self, STOCK);
        tn_value_id keys = cache(self, 2 * layer), values = cache(self, 2 * layer + 1);
        tn_value_id sequences = integers(self, "sequences", SEQUENCES, 3), pages = integers(self, "pages", 0, 0);
        tn_value_id spans = integers(self, "spans", TOKENS, 2);
        keep(self, NODE(self->builder, ATTENTION, x.id, keys, values, sequences, pages, spans), TOKENS, x.width);
    } else {
        tn_value_id taps = SOME_WEIGHT(self, 1, WIDTH, 3), slots = integers(self, "slots", SEQUENCES, 4);
        tn_value_id bias = maybe(self, SOME_WEIGHT(self, 1, WIDTH)), state = history(self, roll(self, STOCK));
        keep(self, WRITE(self->builder, CAUSAL_CONV, state, x.id, taps, slots, bias), TOKENS, WIDTH);
    }
}

static void add_scan(maker *self) {
    tn_value_id x = pick(self, TOKENS, WIDTH).id, steps = pick(self, TOKENS, WIDTH).id;
    tn_value_id rates = named(self, TN_VALUE_WEIGHT, "negative", TN_TYPE_F32, 0, (uint64_t[TN_MAX_RANK]){WIDTH});
    tn_value_id b = NODE(self->builder, MATMUL, x, SOME_WEIGHT(self, 1, STATE_SIZE, WIDTH));
    b = NODE_WITH(self->builder, TN_OP_SCALE, TN_NO_VALUE,
                  (&(tn_attribute){.key = TN_ATTRIBUTE_CAP, .value.real = 0.25}), 1, b);
    tn_value_id slots = integers(self, "slots", SEQUENCES, 4), state = scanned(self, roll(self, STOCK));
    keep(self, WRITE(self->builder, SELECTIVE_SCAN, state, x, steps, rates, b, b, rates, slots), TOKENS, WIDTH);
}

/* Within a cache, or to an output. */
static void add_copy(maker *self, bool writes) {
    tn_value_id state = cache(self, roll(self, 2 * STOCK)), from = integers(self, "ids", TOKENS, 0);
    tn_value_id rows = NODE(self->builder, READ_ROWS, state, from);
    if (writes)
        WRITE(self->builder, WRITE_ROWS, state, rows, integers(self, "rows", TOKENS, 0));
    else
        tn_builder_output(self->builder, rows);
}

static void add_step(maker *self) {
    tn_op op = 1 + roll(self, TN_OP_WRITE_ROWS);
    if (op == TN_OP_GATHER_ROWS)
        add_gather(self);
    else if (op == TN_OP_MATMUL || op == TN_OP_ROUTE)
        add_product(self);
    else if (op == TN_OP_ROUTED_MATMUL || op == TN_OP_COMBINE)
        add_experts(self);
    else if (op == TN_OP_SELECTIVE_SCAN)
        add_scan(self);
    else if (op == TN_OP_READ_ROWS || op == TN_OP_WRITE_ROWS)
        add_copy(self, op == TN_OP_WRITE_ROWS);
    else if (op == TN_OP_SCATTER_ROWS || op == TN_OP_ATTENTION || op == TN_OP_CAUSAL_CONV)
        add_stateful(self, op);
    else
        add_rowwise(self, op);
}

/* Shows all of every state, so that a wrong write cannot go unread. */
static void add_audit(maker *self) {
    tn_value_id rows = named(self, TN_VALUE_INPUT, "rows", TN_TYPE_I32, 0, (uint64_t[TN_MAX_RANK]){STATE_ROWS});
    for (uint32_t i = 0; i < 4 * STOCK; i++) {
        tn_value_id state = i < STOCK       ? history(self, i)
                            : i < 2 * STOCK ? scanned(self, i - STOCK)
                                            : cache(self, i - 2 * STOCK);
        tn_builder_output(self->builder, NODE(self->builder, GATHER_ROWS, state, rows));
    }
}

void add_random_graphs(rig *self, uint64_t seed, uint32_t device_count) {
    /* At the largest bound, values are too large to travel in bundles. */
    static const uint32_t bounds[] = {1, 2, 5, 8, 8, 300, 600};
    uint64_t random = seed << 32;
    for (uint32_t left = 1 + draw(&random, MOST_GRAPHS - 1); left--;) {
        maker graph = {.builder = begin_graph(bounds[draw(&random, COUNT_OF(bounds))]),
                       .seed = seed,
                       .random = draw(&random, UINT32_MAX),
                       .device_count = device_count};
        for (uint32_t inputs = 1 + roll(&graph, 3); inputs--;)
            graph.matrices[graph.matrix_count++] =
                (matrix){INPUT(graph.builder, "x", F32, TOKENS, 0, WIDTH), TOKENS, WIDTH};
        for (uint32_t steps = roll(&graph, MOST_STEPS); steps--;)
            add_step(&graph);
        add_product(&graph);
        tn_builder_output(graph.builder, graph.matrices[graph.matrix_count - 1].id);
        add_graph(self, graph.builder);
    }
    if (draw(&random, 2)) {
        maker audit = {.builder = begin_graph(1), .seed = seed, .device_count = device_count};
        add_audit(&audit);
        add_graph(self, audit.builder);
    }
}
