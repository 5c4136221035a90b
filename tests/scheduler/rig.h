/* What the scheduler's tests share: mock devices, graphs with made-up weights, and runs with made-up inputs. */
#ifndef TENON_TESTS_RIG_H
#define TENON_TESTS_RIG_H

#include <setjmp.h>
#include <stdbool.h>
#include <tenon/builder.h>
#include <tenon/plan.h>

#include <cmocka.h>

enum { MOST_DEVICES = 6, MOST_GRAPHS = 4, MOST_WEIGHTS = 160, MOST_PORTS = 128, MOST_EVENTS = 256 };

/* The symbols of every graph, as tn_builder_declare() numbers them. */
enum { TOKENS = 1, PICKS = 2, SEQUENCES = 3, SYMBOL_COUNT = 3 };

enum { MOST_SEQUENCES = 3, PAGE_COUNT = 4, PAGE_LENGTH = 4, STATE_ROWS = PAGE_COUNT * PAGE_LENGTH };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Needs a tn_error `error` in scope. */
#define assert_ok(call)                                                                                            \
    do {                                                                                                           \
        if ((call) != TN_OK)                                                                                       \
            fail_msg("%s", error.message);                                                                         \
    } while (0)

#define assert_contains(text, words)                                                                               \
    do {                                                                                                           \
        if (!strstr(text, words))                                                                                  \
            fail_msg("\"%s\" lacks \"%s\"", text, words);                                                          \
    } while (0)

/* A number below `limit`. */
uint32_t draw(uint64_t *random, uint32_t limit);

/* Devices. The group's set-up and tear-down keep a temporary folder for the mock's reports. */

int set_up_group(void **state);
int tear_down_group(void **state);

/* The Reference, and devices with the settings of mock.h. `decoys` may be NULL. */
tn_registry *start_devices(const char *mocks, const char *decoys, bool copy);
tn_device *device_named(const tn_registry *registry, const char *name);

/* A figure of the mock's report, summed over the device's sessions. Fails if any device saw a breach. */
uint64_t reported(const char *device, const char *key);
void forget_reports(void);

/* Graphs. */

tn_builder *begin_graph(uint32_t token_bound);
tn_value_id declare(tn_builder *builder, tn_value_kind kind, const char *name, tn_type type, uint32_t symbol,
                    const uint64_t dims[TN_MAX_RANK]);

#define INPUT(builder, name, type, symbol, ...)                                                                    \
    declare(builder, TN_VALUE_INPUT, name, TN_TYPE_##type, symbol, (uint64_t[TN_MAX_RANK]){__VA_ARGS__})
#define WEIGHT(builder, name, ...)                                                                                 \
    declare(builder, TN_VALUE_WEIGHT, name, TN_TYPE_F32, 0, (uint64_t[TN_MAX_RANK]){__VA_ARGS__})
#define STATE(builder, name, ...)                                                                                  \
    declare(builder, TN_VALUE_STATE, name, TN_TYPE_F32, 0, (uint64_t[TN_MAX_RANK]){__VA_ARGS__})
#define NODE_WITH(builder, op, state, attributes, attribute_count, ...)                                            \
    tn_builder_add(builder, op, (tn_value_id[]){__VA_ARGS__},                                                      \
                   sizeof((tn_value_id[]){__VA_ARGS__}) / sizeof(tn_value_id), state, attributes, attribute_count)
#define NODE(builder, op, ...) NODE_WITH(builder, TN_OP_##op, TN_NO_VALUE, NULL, 0, __VA_ARGS__)
#define WRITE(builder, op, state, ...) NODE_WITH(builder, TN_OP_##op, state, NULL, 0, __VA_ARGS__)

typedef struct weight {
    const char *name;
    uint8_t *memory;
    const uint8_t *bytes;
    tn_source source;
} weight;

/* Graphs, their weights and a plan of them. A weight or state whose name ends in "@2" has device 2 for its home.
 * A weight whose name begins with "computed" has no mapping, and with "odd" one that is not aligned. The
 * one named "negative" is so throughout. */
typedef struct rig {
    tn_graph *graphs[MOST_GRAPHS];
    weight weights[MOST_WEIGHTS];
    uint32_t weight_count;
    tn_device *devices[MOST_DEVICES];
    tn_plan_options options;
    tn_plan *plan;
    tn_trace_event events[MOST_EVENTS]; /* the first ones */
    uint32_t event_count;
} rig;

rig *create_rig(void);
/* x[TOKENS, width] times a square weight for each of `names`, which are separated by spaces, in turn. */
void add_chain(rig *self, uint32_t token_bound, uint64_t width, const char *names);
void add_graph(rig *self, tn_builder *builder);
/* `names` are separated by spaces. */
void use_devices(rig *self, const tn_registry *registry, const char *names);
void create_plan(rig *self);
void load_plan(rig *self); /* creates it too */
void destroy_plan(rig *self);
void destroy_rig(rig *self);

tn_plan_usage usage_of(const rig *self, uint32_t device);
tn_plan_node node_of(const rig *self, uint32_t graph, uint32_t node);

/* Runs. Integer inputs are valid for the role that their name gives: "rows" to scatter, "sequences", "pages" and
 * "spans" to attend, "slots" to convolve. Others are small numbers from -1. */

typedef struct job {
    tn_run run;
    uint32_t counts[SYMBOL_COUNT];
    uint32_t port_count;
    const tn_value *ports[MOST_PORTS];
    void *data[MOST_PORTS];
} job;

/* Equal arguments give equal jobs. */
void make_job(job *made, const rig *self, uint32_t graph, uint32_t token_count, uint64_t seed);
tn_status run_jobs(const rig *self, const job *jobs, uint32_t count, tn_error *error);
/* Outputs that either did not fetch are passed over. */
bool same_data(const job *a, const job *b);
void free_job(job *gone);

/* Runs a batch of the graph, and checks it against a new plan on the Reference. The states must be fresh. */
void assert_batch_matches_reference(const rig *self, const tn_registry *registry, uint32_t graph,
                                    uint32_t token_count, uint32_t run_count);

/* A plan of the rig's graphs on the Reference alone, loaded. */
tn_plan *plan_on_reference(const rig *self, const tn_registry *registry);

#endif
