/* What the scheduler itself costs, for the decode graph of a Llama 3 8B on devices that do nothing. */
#include <math.h>
#include <stdlib.h>
#include <tenon/builder.h>
#include <tenon/plan.h>
#include <time.h>

enum { LAYER_COUNT = 32, WIDTH = 4096, HIDDEN_WIDTH = 14336, VOCABULARY_SIZE = 128256 };
enum {
    HEAD_SIZE = 128,
    CACHE_HEADS = 8,
    CACHE_WIDTH = CACHE_HEADS * HEAD_SIZE,
    PAGE_COUNT = 128,
    PAGE_LENGTH = 64
};
enum { ROUND_COUNT = 9, STEP_COUNT = 10000, TARGET_MICROSECONDS = 20 };

/* The graph's inputs, which are its first values, and then its output. */
enum { TOKENS, POSITIONS, ROWS, SEQUENCES, PAGES, SPANS, LOGITS, PORT_COUNT };

typedef struct network {
    tn_builder *builder;
    uint32_t layer;
} network;

static tn_value_id declare(const network *self, tn_value_kind kind, const char *role, tn_type type,
                           const uint64_t *dims, uint32_t rank) {
    char name[64];
    snprintf(name, sizeof name, "%u.%s", self->layer, role);
    return tn_builder_declare(self->builder, kind, name, type, kind == TN_VALUE_INPUT && !dims[0], dims, rank);
}

#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define DECLARE(self, kind, role, type, ...)                                                                       \
    declare(self, TN_VALUE_##kind, role, TN_TYPE_##type, LIST(uint64_t, __VA_ARGS__))
#define NODE(self, op, state, ...)                                                                                 \
    tn_builder_add((self)->builder, TN_OP_##op, LIST(tn_value_id, __VA_ARGS__), state, NULL, 0)

static tn_value_id project(const network *self, tn_value_id x, const char *role, uint64_t to, uint64_t from) {
    return NODE(self, MATMUL, TN_NO_VALUE, x, DECLARE(self, WEIGHT, role, Q4_0, to, from));
}

static tn_value_id normalise(const network *self, tn_value_id x, const char *role) {
    return NODE(self, RMS_NORM, TN_NO_VALUE, x, DECLARE(self, WEIGHT, role, F32, WIDTH));
}

static tn_value_id rotate(const network *self, tn_value_id x, tn_value_id frequencies) {
    tn_attribute head_size = {.key = TN_ATTRIBUTE_HEAD_SIZE, .value.integer = HEAD_SIZE};
    return tn_builder_add(self->builder, TN_OP_ROPE, LIST(tn_value_id, x, POSITIONS, frequencies), TN_NO_VALUE,
                          &head_size, 1);
}

static tn_value_id remember(const network *self, tn_value_id x, const char *role) {
    tn_value_id cache = DECLARE(self, STATE, role, F16, PAGE_COUNT, PAGE_LENGTH, CACHE_HEADS, HEAD_SIZE);
    return NODE(self, SCATTER_ROWS, cache, x, ROWS);
}

static tn_value_id add_layer(const network *self, tn_value_id x, tn_value_id frequencies) {
    tn_value_id y = normalise(self, x, "attention_norm");
    tn_value_id q = rotate(self, project(self, y, "q", WIDTH, WIDTH), frequencies);
    tn_value_id keys = remember(self, rotate(self, project(self, y, "k", CACHE_WIDTH, WIDTH), frequencies), "keys");
    tn_value_id values = remember(self, project(self, y, "v", CACHE_WIDTH, WIDTH), "values");
    y = NODE(self, ATTENTION, TN_NO_VALUE, q, keys, values, SEQUENCES, PAGES, SPANS);
    x = NODE(self, ADD, TN_NO_VALUE, x, project(self, y, "output", WIDTH, WIDTH));
    y = normalise(self, x, "feed_norm");
    tn_value_id gate = project(self, y, "gate", HIDDEN_WIDTH, WIDTH);
    y = NODE(self, ACTIVATE, TN_NO_VALUE, gate, project(self, y, "up", HIDDEN_WIDTH, WIDTH));
    return NODE(self, ADD, TN_NO_VALUE, x, project(self, y, "down", WIDTH, HIDDEN_WIDTH));
}

static tn_status build(uint32_t layer_count, tn_graph **graph, tn_error *error) {
    network self = {0};
    TN_TRY(tn_builder_create((uint32_t[]){1}, 1, &self.builder, error));
    DECLARE(&self, INPUT, "tokens", I32, 0);
    DECLARE(&self, INPUT, "positions", I32, 0);
    DECLARE(&self, INPUT, "rows", I32, 0);
    DECLARE(&self, INPUT, "sequences", I32, 0, 3);
    DECLARE(&self, INPUT, "pages", I32, PAGE_COUNT);
    DECLARE(&self, INPUT, "spans", I32, 0, 2);
    tn_value_id frequencies = DECLARE(&self, WEIGHT, "frequencies", F32, HEAD_SIZE / 2);
    tn_value_id table = DECLARE(&self, WEIGHT, "embeddings", Q4_0, VOCABULARY_SIZE, WIDTH);
    tn_value_id x = NODE(&self, GATHER_ROWS, TN_NO_VALUE, table, TOKENS);
    for (; self.layer < layer_count; self.layer++)
        x = add_layer(&self, x, frequencies);
    tn_builder_output(self.builder, project(&self, normalise(&self, x, "norm"), "head", VOCABULARY_SIZE, WIDTH));
    return tn_builder_finish(self.builder, graph, error);
}

static const tn_source *any_source(void *user, const char *name) {
    (void)user, (void)name;
    static const tn_source unread = {.size = sizeof unread};
    return &unread;
}

/* The worst case for two devices: they take the layers in turn. */
static uint32_t alternate(void *user, const char *name, tn_op op) {
    (void)user;
    return op == TN_OP_ROPE ? TN_NO_DEVICE : (uint32_t)strtoul(name, NULL, 10) % 2;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The least of several rounds, in seconds. */
typedef struct timing {
    double planning, step;
} timing;

static tn_status time_steps(tn_plan *plan, timing *best, tn_error *error) {
    static float memory[PORT_COUNT][VOCABULARY_SIZE];
    void *data[PORT_COUNT];
    for (int port = 0; port < PORT_COUNT; port++)
        data[port] = memory[port];
    tn_run run = {.size = sizeof run, .counts = (uint32_t[]){1}, .data = data};
    TN_TRY(tn_plan_load(plan, NULL, NULL, error));
    double start = seconds();
    for (int step = 0; step < STEP_COUNT; step++)
        TN_TRY(tn_plan_run(plan, &run, 1, error));
    best->step = fmin(best->step, (seconds() - start) / STEP_COUNT);
    return TN_OK;
}

static tn_status measure(tn_device *const *devices, uint32_t device_count, uint32_t layer_count, timing *best,
                         tn_error *error) {
    tn_graph *graph;
    TN_TRY(build(layer_count, &graph, error));
    tn_plan_options options = {.size = sizeof options,
                               .graphs = (const tn_graph *[]){graph},
                               .graph_count = 1,
                               .devices = devices,
                               .device_count = device_count,
                               .source = any_source,
                               .home = device_count > 1 ? alternate : NULL};
    *best = (timing){INFINITY, INFINITY};
    tn_status status = TN_OK;
    for (int round = 0; round < ROUND_COUNT && status == TN_OK; round++) {
        tn_plan *plan;
        double start = seconds();
        status = tn_plan_create(&options, &plan, error);
        best->planning = fmin(best->planning, seconds() - start);
        if (status == TN_OK && round < 3)
            status = time_steps(plan, best, error);
        tn_plan_destroy(plan);
    }
    if (status == TN_OK)
        printf("%7u %7u %7u %12.2f %12.0f %12.3f\n", device_count, layer_count, graph->node_count,
               best->planning * 1e3, best->planning * 1e9 / graph->node_count, best->step * 1e6);
    tn_graph_destroy(graph);
    return status;
}

static tn_status report(const tn_registry *registry, tn_error *error) {
    tn_device *devices[TN_MAX_DEVICES];
    uint32_t count;
    TN_TRY(tn_registry_select(registry, "Idle0,Idle1", devices, TN_MAX_DEVICES, &count, error));
    printf("%7s %7s %7s %12s %12s %12s\n", "devices", "layers", "nodes", "planning ms", "ns a node", "step us");
    timing best[2][3];
    for (uint32_t device_count = 1; device_count <= 2; device_count++)
        for (uint32_t size = 0; size < 3; size++)
            TN_TRY(measure(devices, device_count, LAYER_COUNT << 2 * size, &best[device_count - 1][size], error));
    printf("\nScheduling a decode step of %d layers on one device takes %.3f us; the target is under %d us.\n",
           LAYER_COUNT, best[0][0].step * 1e6, TARGET_MICROSECONDS);
    return TN_OK;
}

int main(void) {
    tn_registry_options options = {.size = sizeof options, .files = (const char *[]){IDLE_PLUGIN}, .file_count = 1};
    tn_registry *registry = NULL;
    tn_error error;
    tn_status status = tn_registry_create(&options, &registry, &error);
    if (status == TN_OK)
        status = report(registry, &error);
    if (status != TN_OK)
        fprintf(stderr, "bench-scheduling: %s\n", error.message);
    tn_registry_destroy(registry);
    return status != TN_OK;
}
