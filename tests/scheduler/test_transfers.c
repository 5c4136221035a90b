/* What travels between devices, and what overlaps. */
#include "rig.h"

enum { ROW_BYTES = 32 * sizeof(float) };

/* Runs a batch, and closes the sessions so that they report. */
static void run_batch(rig *self, const tn_registry *registry, uint32_t token_count, uint32_t run_count) {
    load_plan(self);
    assert_batch_matches_reference(self, registry, 0, token_count, run_count);
    destroy_plan(self);
}

static void end(rig *self, tn_registry *registry) {
    destroy_rig(self);
    tn_registry_destroy(registry);
}

/* The devices take turns three times, and each part reads a value that the first part made. */
static void add_shuttle(rig *self, uint32_t token_bound) {
    tn_builder *builder = begin_graph(token_bound);
    tn_value_id x = INPUT(builder, "x", F32, TOKENS, 0, 32);
    tn_value_id weights[] = {WEIGHT(builder, "a@0", 32, 32), WEIGHT(builder, "b@1", 32, 32)};
    tn_value_id shared = NODE(builder, MATMUL, x, weights[0]);
    for (int turn = 1; turn < 6; turn++)
        x = NODE(builder, MATMUL, shared, weights[turn % 2]);
    tn_builder_output(builder, x);
    add_graph(self, builder);
}

static void a_value_goes_through_the_host_to_a_device_once(void **state) {
    (void)state;
    static const uint32_t bounds[] = {4, 4096};
    for (size_t i = 0; i < 2 * COUNT_OF(bounds); i++) {
        /* Two drivers, or one that cannot copy. */
        const char *second = i % 2 ? "Decoy0" : "Mock1";
        tn_registry *registry = start_devices(";", "", i % 2);
        rig *self = create_rig();
        use_devices(self, registry, i % 2 ? "Mock0 Decoy0" : "Mock0 Mock1");
        add_shuttle(self, bounds[i / 2]);
        run_batch(self, registry, 3, 1);
        assert_int_equal(reported(second, "runs"), 3);
        assert_int_equal(reported("Mock0", "downloads"), 1);
        assert_int_equal(reported(second, "uploads"), 1);
        assert_int_equal(reported(second, "upload_bytes"), 3 * ROW_BYTES);
        assert_int_equal(reported(second, "copies"), 0);
        end(self, registry);
    }
}

static void devices_of_one_driver_copy_a_value_once_and_spare_the_host(void **state) {
    (void)state;
    tn_registry *registry = start_devices(";", NULL, true);
    rig *self = create_rig();
    use_devices(self, registry, "Mock0 Mock1");
    add_shuttle(self, 4);
    run_batch(self, registry, 3, 1);
    assert_int_equal(reported("Mock1", "copies"), 1);
    assert_int_equal(reported("Mock1", "copy_bytes"), 3 * ROW_BYTES);
    assert_int_equal(reported("Mock0", "downloads") + reported("Mock1", "uploads"), 0);
    end(self, registry);
}

static void the_small_values_of_a_part_travel_together(void **state) {
    (void)state;
    tn_registry *registry = start_devices("", "", true);
    rig *self = create_rig();
    use_devices(self, registry, "Mock0 Decoy0");
    tn_builder *builder = begin_graph(4);
    tn_value_id weights[] = {WEIGHT(builder, "a@0", 32, 32), WEIGHT(builder, "b@1", 32, 32)}, made[5];
    for (size_t i = 0; i < COUNT_OF(made); i++)
        made[i] = NODE(builder, MATMUL, INPUT(builder, "x", F32, TOKENS, 0, 32), weights[0]);
    tn_value_id sum = INPUT(builder, "y", F32, TOKENS, 0, 32);
    for (size_t i = 0; i < COUNT_OF(made); i++)
        sum = NODE(builder, ADD, NODE(builder, MATMUL, made[i], weights[1]), sum);
    tn_builder_output(builder, sum);
    add_graph(self, builder);
    run_batch(self, registry, 3, 1);
    assert_int_equal(reported("Mock0", "uploads"), 1);
    assert_int_equal(reported("Mock0", "downloads"), 1);
    assert_int_equal(reported("Decoy0", "uploads"), 1);
    end(self, registry);
}

static void unread_inputs_and_unwanted_outputs_stay_where_they_are(void **state) {
    (void)state;
    tn_registry *registry = start_devices("", NULL, true);
    rig *self = create_rig();
    use_devices(self, registry, "Mock0");
    tn_builder *builder = begin_graph(1);
    INPUT(builder, "unread", F32, TOKENS, 0, 32);
    tn_builder_output(builder, NODE(builder, ACTIVATE, INPUT(builder, "x", F32, TOKENS, 0, 32)));
    add_graph(self, builder);
    load_plan(self);
    float x[32] = {0};
    tn_run run = {sizeof run, 0, (uint32_t[]){1, 0, 0}, (void *[]){NULL, x, NULL}};
    tn_error error;
    assert_ok(tn_plan_run(self->plan, &run, 1, &error));
    destroy_plan(self);
    assert_int_equal(reported("Mock0", "upload_bytes"), ROW_BYTES);
    assert_int_equal(reported("Mock0", "downloads"), 0);
    end(self, registry);
}

/* Streamed parts are submitted together, so the host stages the second one's input while the first one's is still
 * to be uploaded. */
static void staging_is_not_reused_before_a_late_upload_has_read_it(void **state) {
    (void)state;
    tn_registry *registry = start_devices("delay=2000", "class=cpu,compute=1e6", true);
    rig *self = create_rig();
    use_devices(self, registry, "Mock0 Decoy0");
    tn_builder *builder = begin_graph(4096);
    tn_value_id x = INPUT(builder, "x", F32, TOKENS, 0, 32), streamed = WEIGHT(builder, "w@1", 32, 32);
    x = NODE(builder, MATMUL, NODE(builder, MATMUL, x, WEIGHT(builder, "computed@1", 32, 32)), streamed);
    tn_builder_output(builder, NODE(builder, MATMUL, x, streamed, INPUT(builder, "bias", F32, 0, 32)));
    add_graph(self, builder);
    self->options.flags = TN_PLAN_STREAM;
    run_batch(self, registry, 3, 4);
    assert_int_equal(reported("Mock0", "runs"), 2 * 4);
    end(self, registry);
}

/* The runs that meet fail unless all of them are under way at one time. */
static void the_runs_of_a_batch_overlap_across_devices(void **state) {
    (void)state;
    for (int copy = 0; copy < 2; copy++) {
        tn_registry *registry = start_devices("meet=3;meet=2;meet=1", NULL, copy);
        rig *self = create_rig();
        use_devices(self, registry, "Mock0 Mock1 Mock2");
        tn_builder *builder = begin_graph(4);
        tn_value_id x = INPUT(builder, "x", F32, TOKENS, 0, 32), rows = INPUT(builder, "rows", I32, TOKENS, 0);
        static const char *const layers[] = {"cache@0", "cache@1", "cache@2"};
        for (size_t i = 0; i < COUNT_OF(layers); i++) {
            tn_value_id cache = STATE(builder, layers[i], STATE_ROWS, 32);
            WRITE(builder, SCATTER_ROWS, cache, x, rows);
            x = NODE(builder, GATHER_ROWS, cache, INPUT(builder, "ids", I32, TOKENS, 0));
        }
        tn_builder_output(builder, x);
        add_graph(self, builder);
        run_batch(self, registry, 4, 6);
        assert_int_equal(reported("Mock2", "runs"), 6);
        end(self, registry);
    }
}

static void the_trace_holds_each_piece_of_work_in_order(void **state) {
    (void)state;
    tn_registry *registry = start_devices("delay=200;", "async=0", true);
    rig *self = create_rig();
    use_devices(self, registry, "Mock0 Mock1 Decoy0");
    add_chain(self, 1, 32, "unused@0");
    add_chain(self, 4, 32, "a@0 b@1 c@2");
    load_plan(self);
    assert_batch_matches_reference(self, registry, 1, 1, 1);
    static const struct {
        uint32_t device;
        const char *action, *first;
    } expected[] = {{0, "upload", "a@0"},   {0, "run", "a@0"},    {1, "copy", "b@1"}, {1, "run", "b@1"},
                    {1, "download", "b@1"}, {2, "upload", "c@2"}, {2, "run", "c@2"},  {2, "download", "c@2"}};
    assert_int_equal(self->event_count, COUNT_OF(expected));
    for (uint32_t i = 0; i < COUNT_OF(expected); i++) {
        const tn_trace_event *event = &self->events[i];
        assert_int_equal(event->graph, 1);
        assert_ptr_equal(event->device, self->devices[expected[i].device]);
        assert_string_equal(event->action, expected[i].action);
        assert_string_equal(event->first, expected[i].first);
        assert_int_equal(event->bytes, strcmp(event->action, "run") == 0 ? 0 : ROW_BYTES);
        assert_true(event->begin <= event->end && (i == 0 || event[-1].end <= event->begin));
    }
    end(self, registry);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_goes_through_the_host_to_a_device_once),
        cmocka_unit_test(devices_of_one_driver_copy_a_value_once_and_spare_the_host),
        cmocka_unit_test(the_small_values_of_a_part_travel_together),
        cmocka_unit_test(unread_inputs_and_unwanted_outputs_stay_where_they_are),
        cmocka_unit_test(staging_is_not_reused_before_a_late_upload_has_read_it),
        cmocka_unit_test(the_runs_of_a_batch_overlap_across_devices),
        cmocka_unit_test(the_trace_holds_each_piece_of_work_in_order),
    };
    return cmocka_run_group_tests(tests, set_up_group, tear_down_group);
}
