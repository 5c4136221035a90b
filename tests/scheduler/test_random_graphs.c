/* Random graphs over random devices, against the Reference alone. Arguments: the first seed, and how many. */
#include <math.h>
#include <stdlib.h>

#include "random_graphs.h"

enum { SEEDS_PER_MACHINE = 10, USUAL_SEED_COUNT = 1000, BATCH_COUNT = 3, LONGEST_BATCH = 6 };

static uint32_t first_seed, seed_count = USUAL_SEED_COUNT, current_seed;

/* What the graphs reached, to show that the test is not idle. */
static struct {
    uint64_t ops[TN_OP_WRITE_ROWS + 1], causes[TN_CAUSE_FALLBACK + 1];
    uint64_t parts, runs, empty_runs, copies, mapped_bytes, reals, finite_reals;
} seen;

static void describe_devices(char *text, size_t capacity, uint32_t count, uint64_t *random) {
    static const char *const kinds[] = {"class=cpu,compute=1e6", "class=integrated", "nostream=1", "", ""};
    for (uint32_t i = 0; i < count; i++) {
        uint32_t seed = draw(random, 1000), percent = 50 + draw(random, 60), async = draw(random, 3) != 0;
        size_t length = i ? strlen(text) : 0;
        snprintf(text + length, capacity - length, "%sseed=%u,ops=%u:%u,async=%u,%s", i ? ";" : "", seed, seed,
                 percent, async, kinds[draw(random, COUNT_OF(kinds))]);
    }
}

static void choose_devices(rig *self, const tn_registry *registry, uint64_t *random) {
    const char *names[] = {"Mock0", "Mock1", "Mock2", "Mock3", "Decoy0", "Decoy1"};
    uint32_t count = 2 + draw(random, 3);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t chosen = i + draw(random, COUNT_OF(names) - i);
        self->devices[i] = device_named(registry, names[chosen]);
        names[chosen] = names[i];
    }
    self->devices[count] = device_named(registry, "Reference");
    self->options.device_count = count + 1;
}

static void note_placements(const rig *self) {
    for (uint32_t g = 0; g < self->options.graph_count; g++) {
        const tn_graph *graph = self->graphs[g];
        for (uint32_t n = 0; n < graph->node_count; n++) {
            tn_plan_node node = node_of(self, g, n);
            seen.ops[tn_graph_node(graph, n)->op] += node.device + 1 < self->options.device_count;
            seen.causes[node.cause]++;
        }
        seen.parts += node_of(self, g, graph->node_count - 1).part + 1;
    }
}

static void note_results(const job *done) {
    seen.runs++;
    seen.empty_runs += done->counts[TOKENS - 1] == 0;
    for (uint32_t i = 0; i < done->port_count; i++) {
        const tn_value *value = done->ports[i];
        bool counts = value->kind == TN_VALUE_OUTPUT && value->type == TN_TYPE_F32;
        for (uint64_t j = 0; counts && j < tn_value_bytes(value, done->counts) / sizeof(float); j++) {
            seen.reals++;
            seen.finite_reals += isfinite(((const float *)done->data[i])[j]) != 0;
        }
    }
}

static void leave_outputs_unfetched(job *next, uint64_t *random) {
    for (uint32_t i = 0; i < next->port_count; i++)
        if (next->ports[i]->kind == TN_VALUE_OUTPUT && draw(random, 8) == 0) {
            free(next->data[i]);
            next->data[i] = NULL;
        }
}

static void check_batch(const rig *self, tn_plan *reference, uint64_t *random) {
    job jobs[LONGEST_BATCH], expected[LONGEST_BATCH];
    tn_error error;
    uint32_t count = 1 + draw(random, LONGEST_BATCH);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t graph = draw(random, self->options.graph_count), bound = self->graphs[graph]->bounds[TOKENS - 1];
        uint32_t tokens = draw(random, 40) ? draw(random, (bound < 8 ? bound : 8) + 1) : bound;
        make_job(&jobs[i], self, graph, tokens, *random);
        make_job(&expected[i], self, graph, tokens, *random);
        leave_outputs_unfetched(&jobs[i], random);
        assert_ok(tn_plan_run(reference, &expected[i].run, 1, &error));
    }
    assert_ok(run_jobs(self, jobs, count, &error));
    for (uint32_t i = 0; i < count; i++) {
        assert_true(same_data(&jobs[i], &expected[i]));
        note_results(&expected[i]);
        free_job(&jobs[i]);
        free_job(&expected[i]);
    }
}

static uint64_t resident_bytes(const rig *self, uint32_t device) {
    uint64_t bytes = 0;
    tn_plan_resident resident = {.size = sizeof resident};
    for (uint32_t i = 0; tn_plan_get_resident(self->plan, i, &resident, NULL) == TN_OK; i++)
        bytes += resident.device == device ? resident.bytes : 0;
    return bytes;
}

static void check_seed(const tn_registry *registry, uint64_t seed) {
    uint64_t random = ~seed << 20;
    rig *self = create_rig();
    choose_devices(self, registry, &random);
    uint32_t mock_count = self->options.device_count - 1;
    add_random_graphs(self, seed, mock_count);
    self->options.flags = draw(&random, (TN_PLAN_STREAM | TN_PLAN_IN_PLACE) + 1);
    if (draw(&random, 2))
        self->options.trace = NULL;
    if (draw(&random, 10) == 0)
        self->options.home = NULL;

    create_plan(self);
    note_placements(self);
    tn_plan_usage promised[MOST_DEVICES];
    for (uint32_t d = 0; d < mock_count; d++) {
        promised[d] = usage_of(self, d);
        assert_int_equal(resident_bytes(self, d), promised[d].weight_bytes + promised[d].state_bytes);
    }
    tn_error error;
    assert_ok(tn_plan_load(self->plan, NULL, NULL, &error));
    tn_plan *reference = plan_on_reference(self, registry);
    for (uint32_t i = 0; i < BATCH_COUNT; i++)
        check_batch(self, reference, &random);
    tn_plan_destroy(reference);
    destroy_rig(self);

    for (uint32_t d = 0; d < mock_count; d++) {
        const char *name = tn_device_name(promised[d].device);
        assert_int_equal(reported(name, "weight_bytes"), promised[d].weight_bytes);
        assert_int_equal(reported(name, "state_bytes"), promised[d].state_bytes);
        assert_int_equal(reported(name, "buffer_bytes"), promised[d].work_bytes);
        seen.copies += reported(name, "copies");
        seen.mapped_bytes += promised[d].mapped_bytes;
    }
    forget_reports();
}

static void random_graphs_give_the_result_of_one_device_with_the_memory_promised(void **state) {
    (void)state;
    for (current_seed = first_seed; current_seed < first_seed + seed_count;) {
        uint64_t random = (uint64_t)(current_seed / SEEDS_PER_MACHINE) << 24;
        char mocks[512], decoys[256];
        describe_devices(mocks, sizeof mocks, 4, &random);
        describe_devices(decoys, sizeof decoys, 2, &random);
        tn_registry *registry = start_devices(mocks, decoys, draw(&random, 3));
        do
            check_seed(registry, current_seed);
        while (++current_seed % SEEDS_PER_MACHINE && current_seed < first_seed + seed_count);
        tn_registry_destroy(registry);
    }
    print_message("%u seeds: %llu parts, %llu runs\n", seed_count, (unsigned long long)seen.parts,
                  (unsigned long long)seen.runs);
    if (seed_count < USUAL_SEED_COUNT)
        return;
    for (tn_op op = 1; op < COUNT_OF(seen.ops); op++)
        assert_true(seen.ops[op] > 100);
    for (tn_cause cause = 1; cause < COUNT_OF(seen.causes); cause++)
        assert_true(seen.causes[cause] > 100);
    assert_true(seen.empty_runs > 100 && seen.copies > 100 && seen.mapped_bytes > 0);
    assert_true(seen.finite_reals > seen.reals / 100 * 99);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        first_seed = (uint32_t)strtoul(argv[1], NULL, 10);
        seed_count = argc > 2 ? (uint32_t)strtoul(argv[2], NULL, 10) : 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_give_the_result_of_one_device_with_the_memory_promised)};
    int failures = cmocka_run_group_tests(tests, set_up_group, tear_down_group);
    if (current_seed < first_seed + seed_count)
        print_error("to repeat the failure: %s %u\n", argv[0], current_seed);
    return failures;
}
