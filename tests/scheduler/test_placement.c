/* Where nodes go, and why. */
#include "rig.h"

static tn_registry *registry;

static rig *begin(const char *mocks, const char *names) {
    registry = start_devices(mocks, NULL, true);
    rig *self = create_rig();
    use_devices(self, registry, names);
    return self;
}

static void end(rig *self) {
    destroy_rig(self);
    tn_registry_destroy(registry);
}

#define assert_placed(self, graph, node, expected_device, expected_cause)                                          \
    do {                                                                                                           \
        assert_int_equal(node_of(self, graph, node).device, expected_device);                                      \
        assert_int_equal(node_of(self, graph, node).cause, TN_CAUSE_##expected_cause);                             \
    } while (0)

static void nodes_follow_their_weights_and_neighbours_share_a_part(void **state) {
    (void)state;
    rig *self = begin(";", "Mock0 Mock1");
    add_chain(self, 4, 32, "a@0 b@1 c@1 d@0");
    create_plan(self);
    static const struct {
        const char *subject;
        uint32_t device, part, arriving_bytes;
    } expected[] = {{"a@0", 0, 0, 512}, {"b@1", 1, 1, 512}, {"c@1", 1, 1, 0}, {"d@0", 0, 2, 512}};
    for (uint32_t n = 0; n < COUNT_OF(expected); n++) {
        tn_plan_node node = node_of(self, 0, n);
        assert_placed(self, 0, n, expected[n].device, HOME);
        assert_string_equal(node.subject, expected[n].subject);
        assert_contains(node.reason, "lives there");
        assert_int_equal(node.part, expected[n].part);
        assert_int_equal(node.arriving_bytes, expected[n].arriving_bytes);
    }
    assert_int_equal(usage_of(self, 1).node_count, 2);
    end(self);
}

static void without_homes_all_goes_to_the_first_device(void **state) {
    (void)state;
    rig *self = begin(";", "Mock1 Mock0");
    add_chain(self, 4, 32, "a@1 b@1");
    self->options.home = NULL;
    create_plan(self);
    assert_int_equal(usage_of(self, 0).node_count, 2);
    tn_plan_usage idle = usage_of(self, 1);
    assert_int_equal(idle.node_count + idle.weight_bytes + idle.work_bytes, 0);
    end(self);
}

static void the_largest_weight_of_a_node_decides(void **state) {
    (void)state;
    rig *self = begin(";", "Mock0 Mock1");
    tn_builder *builder = begin_graph(4);
    NODE(builder, MATMUL, INPUT(builder, "x", F32, TOKENS, 0, 32), WEIGHT(builder, "w@1", 32, 32),
         WEIGHT(builder, "bias@0", 32));
    add_graph(self, builder);
    create_plan(self);
    assert_placed(self, 0, 0, 1, HOME);
    assert_int_equal(usage_of(self, 0).weight_bytes, 0);
    end(self);
}

static void a_node_with_no_home_stays_with_its_neighbours(void **state) {
    (void)state;
    rig *self = begin(";", "Mock0 Mock1");
    tn_builder *builder = begin_graph(4);
    tn_value_id x = INPUT(builder, "x", F32, TOKENS, 0, 32), w = WEIGHT(builder, "w@1", 32, 32);
    x = NODE(builder, MATMUL, NODE(builder, ACTIVATE, x), w);
    x = NODE(builder, RMS_NORM, x, WEIGHT(builder, "norm", 32));
    tn_builder_name(builder, NODE(builder, ADD, x, x), "sum");
    add_graph(self, builder);
    create_plan(self);
    assert_placed(self, 0, 0, 1, CHEAPEST);
    assert_placed(self, 0, 2, 1, CHEAPEST);
    assert_placed(self, 0, 3, 1, CHEAPEST);
    assert_string_equal(node_of(self, 0, 3).subject, "sum");
    end(self);
}

static void a_declined_node_falls_to_the_next_device_with_the_reason(void **state) {
    (void)state;
    rig *self = begin(";decline=MATMUL;decline=MATMUL;", "Mock0 Mock1 Mock2 Mock3");
    add_chain(self, 4, 32, "a@1");
    create_plan(self);
    assert_placed(self, 0, 0, 3, FALLBACK);
    assert_string_equal(node_of(self, 0, 0).reason, "Mock1: it was told to decline MATMUL");
    assert_int_equal(usage_of(self, 1).weight_bytes, 0);
    end(self);
}

static void a_node_that_no_device_takes_is_refused_with_every_reason(void **state) {
    (void)state;
    rig *self = begin("decline=MATMUL;decline=MATMUL", "Mock0 Mock1");
    add_chain(self, 4, 32, "a@1");
    tn_error error;
    assert_int_equal(tn_plan_create(&self->options, &self->plan, &error), TN_ERROR_UNSUPPORTED);
    assert_null(self->plan);
    assert_contains(error.message, "MATMUL on a@1");
    assert_contains(error.message, "Mock0: it was told");
    assert_contains(error.message, "Mock1: it was told");
    end(self);
}

static tn_status veto_second_node(void *user, tn_device *device, const tn_graph *graph, uint32_t node,
                                  tn_error *reason) {
    (void)graph;
    bool objects = node == 1 && device == ((const rig *)user)->devices[0];
    return objects ? TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "it failed its self-test") : TN_OK;
}

static void a_veto_moves_only_its_node_and_gives_its_reason(void **state) {
    (void)state;
    rig *self = begin(";", "Mock0 Mock1");
    add_chain(self, 4, 32, "a@0 b@0 c@0");
    self->options.veto = veto_second_node;
    load_plan(self);
    assert_placed(self, 0, 0, 0, HOME);
    assert_placed(self, 0, 1, 1, FALLBACK);
    assert_placed(self, 0, 2, 0, HOME);
    assert_string_equal(node_of(self, 0, 1).reason, "Mock0: it failed its self-test");
    assert_batch_matches_reference(self, registry, 0, 4, 2);
    end(self);
}

/* One graph writes two caches, and another attends to them. */
static void add_cache_graphs(rig *self) {
    for (int attends = 0; attends < 2; attends++) {
        tn_builder *builder = begin_graph(4);
        tn_value_id x = INPUT(builder, "x", F32, TOKENS, 0, 32), rows = INPUT(builder, "rows", I32, TOKENS, 0);
        tn_value_id keys = STATE(builder, "keys@0", PAGE_COUNT, PAGE_LENGTH, 1, 32);
        tn_value_id values = STATE(builder, "values@1", PAGE_COUNT, PAGE_LENGTH, 1, 32);
        if (attends) {
            NODE(builder, ATTENTION, x, keys, values, INPUT(builder, "sequences", I32, SEQUENCES, 0, 3),
                 INPUT(builder, "pages", I32, 0, PAGE_COUNT), INPUT(builder, "spans", I32, TOKENS, 0, 2));
        } else {
            WRITE(builder, SCATTER_ROWS, keys, x, rows);
            WRITE(builder, SCATTER_ROWS, values, x, rows);
        }
        add_graph(self, builder);
    }
}

static void the_nodes_of_a_state_stay_together_across_graphs(void **state) {
    (void)state;
    rig *self = begin("decline=ATTENTION;decline=SCATTER_ROWS;", "Mock0 Mock1 Mock2");
    add_cache_graphs(self);
    create_plan(self);
    assert_placed(self, 0, 0, 2, FALLBACK);
    assert_placed(self, 0, 1, 2, FALLBACK);
    assert_placed(self, 1, 0, 2, FALLBACK);
    assert_contains(node_of(self, 0, 0).reason, "another op on the same state");
    assert_int_equal(usage_of(self, 0).state_bytes + usage_of(self, 1).state_bytes, 0);
    end(self);
}

static void a_state_whose_ops_no_one_device_takes_is_refused(void **state) {
    (void)state;
    rig *self = begin("decline=ATTENTION;decline=SCATTER_ROWS", "Mock0 Mock1");
    add_cache_graphs(self);
    tn_error error;
    assert_int_equal(tn_plan_create(&self->options, &self->plan, &error), TN_ERROR_UNSUPPORTED);
    assert_contains(error.message, "keys@0");
    end(self);
}

static uint32_t embed_on_second(void *user, const char *name, tn_op op) {
    (void)user, (void)name;
    return op == TN_OP_GATHER_ROWS;
}

static void a_tied_weight_is_packed_once_on_each_device_that_uses_it(void **state) {
    (void)state;
    rig *self = begin(";", "Mock0 Mock1");
    for (int graph = 0; graph < 2; graph++) {
        tn_builder *builder = begin_graph(4);
        tn_value_id table = WEIGHT(builder, "table", 32, 32);
        NODE(builder, MATMUL, NODE(builder, GATHER_ROWS, table, INPUT(builder, "ids", I32, TOKENS, 0)), table);
        add_graph(self, builder);
    }
    self->options.home = embed_on_second;
    create_plan(self);
    tn_plan_resident resident = {.size = sizeof resident};
    uint32_t count = 0, devices = 0;
    for (; tn_plan_get_resident(self->plan, count, &resident, NULL) == TN_OK; count++) {
        assert_string_equal(resident.name, "table");
        assert_int_equal(resident.bytes, 32 * 32 * 4 + 64); /* with the mock's padding */
        devices |= 1u << resident.device;
    }
    assert_int_equal(count, 2);
    assert_int_equal(devices, 3);
    end(self);
}

static void one_name_with_two_shapes_is_refused(void **state) {
    (void)state;
    rig *self = begin("", "Mock0");
    add_chain(self, 4, 32, "w");
    add_chain(self, 4, 64, "w");
    tn_error error;
    assert_int_equal(tn_plan_create(&self->options, &self->plan, &error), TN_ERROR_INVALID);
    assert_contains(error.message, "w is declared twice");
    end(self);
}

/* On the home, 256 tokens take 34 ms. Uploading the weight takes 2.6 ms, ten times as long as one token there. */
#define SLOW_HOME "class=cpu,compute=1e9"
#define FAST_GUEST "compute=1e13,transfer=1e8"

static void only_a_large_graph_streams_its_weights(void **state) {
    (void)state;
    rig *self = begin(FAST_GUEST ";" SLOW_HOME, "Mock0 Mock1");
    add_chain(self, 1, 256, "a@1 b@1");
    add_chain(self, 512, 256, "a@1 b@1");
    self->options.flags = TN_PLAN_STREAM;
    load_plan(self);
    for (uint32_t n = 0; n < 2; n++) {
        assert_placed(self, 0, n, 1, HOME);
        assert_placed(self, 1, n, 0, STREAMED);
    }
    assert_int_equal(usage_of(self, 0).weight_bytes, 0);
    assert_int_equal(usage_of(self, 0).streamed_bytes, 2 * 256 * 256 * 4);
    assert_batch_matches_reference(self, registry, 1, 3, 3);
    end(self);
}

static void nothing_is_streamed_unless_allowed_possible_and_faster(void **state) {
    (void)state;
    static const struct {
        const char *devices, *weight;
        uint32_t flags;
    } cases[] = {
        {FAST_GUEST ";" SLOW_HOME, "a@1", 0},
        {FAST_GUEST ";" SLOW_HOME, "computed@1", TN_PLAN_STREAM},
        {FAST_GUEST ",nostream=1;" SLOW_HOME, "a@1", TN_PLAN_STREAM},
        {FAST_GUEST ",transfer=1e6;" SLOW_HOME, "a@1", TN_PLAN_STREAM},
        {FAST_GUEST ",compute=1e8;" SLOW_HOME, "a@1", TN_PLAN_STREAM},
        {FAST_GUEST ";" SLOW_HOME ",class=discrete", "a@1", TN_PLAN_STREAM},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig *self = begin(cases[i].devices, "Mock0 Mock1");
        add_chain(self, 512, 256, cases[i].weight);
        self->options.flags = cases[i].flags;
        create_plan(self);
        assert_placed(self, 0, 0, 1, HOME);
        assert_int_equal(usage_of(self, 0).streamed_bytes, 0);
        end(self);
    }
}

static uint64_t bytes_taken(const tn_device *device) {
    tn_device_info info = {.size = sizeof info};
    assert_int_equal(tn_device_get_info(device, &info, NULL), TN_OK);
    return info.memory_total - info.memory_free;
}

static void only_aligned_mappings_are_used_in_place_and_they_take_no_memory(void **state) {
    (void)state;
    rig *self = begin("class=cpu;", "Mock0 Mock1");
    add_chain(self, 4, 32, "mapped@0 odd@0 computed@0 elsewhere@1");
    self->options.flags = TN_PLAN_IN_PLACE;
    load_plan(self);
    tn_plan_usage usage = usage_of(self, 0);
    assert_int_equal(usage.mapped_bytes, 32 * 32 * 4);
    assert_int_equal(usage_of(self, 1).mapped_bytes, 0);
    assert_int_equal(bytes_taken(self->devices[0]), usage.weight_bytes - usage.mapped_bytes + usage.work_bytes);
    end(self);
}

static void planning_reads_no_weight_and_takes_no_device_memory(void **state) {
    (void)state;
    rig *self = begin("", "Mock0");
    add_chain(self, 4, 32, "computed");
    self->weights[0].source.read = NULL;
    create_plan(self);
    assert_true(usage_of(self, 0).weight_bytes > 0);
    assert_int_equal(bytes_taken(self->devices[0]), 0);
    end(self);
}

static void questions_past_the_last_item_find_nothing(void **state) {
    (void)state;
    rig *self = begin("", "Mock0");
    add_chain(self, 4, 32, "w");
    create_plan(self);
    tn_plan_usage usage = {.size = sizeof usage};
    tn_plan_node node = {.size = sizeof node};
    assert_ptr_equal(tn_plan_graph(self->plan, 0), self->graphs[0]);
    assert_null(tn_plan_graph(self->plan, 1));
    assert_int_equal(tn_plan_get_usage(self->plan, 1, &usage, NULL), TN_ERROR_NOT_FOUND);
    assert_int_equal(tn_plan_get_node(self->plan, 0, 1, &node, NULL), TN_ERROR_NOT_FOUND);
    assert_int_equal(tn_plan_get_node(self->plan, 1, 0, &node, NULL), TN_ERROR_NOT_FOUND);
    end(self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_follow_their_weights_and_neighbours_share_a_part),
        cmocka_unit_test(without_homes_all_goes_to_the_first_device),
        cmocka_unit_test(the_largest_weight_of_a_node_decides),
        cmocka_unit_test(a_node_with_no_home_stays_with_its_neighbours),
        cmocka_unit_test(a_declined_node_falls_to_the_next_device_with_the_reason),
        cmocka_unit_test(a_node_that_no_device_takes_is_refused_with_every_reason),
        cmocka_unit_test(a_veto_moves_only_its_node_and_gives_its_reason),
        cmocka_unit_test(the_nodes_of_a_state_stay_together_across_graphs),
        cmocka_unit_test(a_state_whose_ops_no_one_device_takes_is_refused),
        cmocka_unit_test(a_tied_weight_is_packed_once_on_each_device_that_uses_it),
        cmocka_unit_test(one_name_with_two_shapes_is_refused),
        cmocka_unit_test(only_a_large_graph_streams_its_weights),
        cmocka_unit_test(nothing_is_streamed_unless_allowed_possible_and_faster),
        cmocka_unit_test(only_aligned_mappings_are_used_in_place_and_they_take_no_memory),
        cmocka_unit_test(planning_reads_no_weight_and_takes_no_device_memory),
        cmocka_unit_test(questions_past_the_last_item_find_nothing),
    };
    return cmocka_run_group_tests(tests, set_up_group, tear_down_group);
}
