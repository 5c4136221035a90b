/* Devices and callers that fail. The mock reports any leak, and any work that was left in flight. */
#include "rig.h"

enum { RUN_COUNT = 3 };

typedef enum stage { CREATING, LOADING, RUNNING, DONE } stage;

/* Mock0 copies from Mock1 and to it, and reaches Decoy0 through the host. */
static rig *create_ring(const tn_registry *registry) {
    rig *self = create_rig();
    use_devices(self, registry, "Mock0 Mock1 Decoy0");
    add_chain(self, 4, 32, "a@0 b@1 c@2 d@0 e@2 f@1 g@0");
    tn_builder *builder = begin_graph(4);
    tn_value_id x = INPUT(builder, "x", F32, TOKENS, 0, 32);
    WRITE(builder, SCATTER_ROWS, STATE(builder, "cache@0", STATE_ROWS, 32), x,
          INPUT(builder, "rows", I32, TOKENS, 0));
    add_graph(self, builder);
    return self;
}

/* The runs' memory is freed at once, so that a sanitizer sees work that outlives the call. */
static tn_status run_batch(const rig *self, tn_error *error) {
    job jobs[RUN_COUNT];
    for (uint32_t i = 0; i < RUN_COUNT; i++)
        make_job(&jobs[i], self, i % self->options.graph_count, 4, i);
    tn_status status = run_jobs(self, jobs, RUN_COUNT, error);
    for (uint32_t i = 0; i < RUN_COUNT; i++)
        free_job(&jobs[i]);
    return status;
}

static stage go_through(rig *self, tn_status *status, tn_error *error) {
    if ((*status = tn_plan_create(&self->options, &self->plan, error)) != TN_OK)
        return CREATING;
    if ((*status = tn_plan_load(self->plan, NULL, NULL, error)) != TN_OK)
        return LOADING;
    return (*status = run_batch(self, error)) != TN_OK ? RUNNING : DONE;
}

static void assert_blamed(const rig *self, uint32_t culprit, tn_status status) {
    for (uint32_t d = 0; d < self->options.device_count; d++)
        assert_int_equal(usage_of(self, d).failure, d == culprit ? status : TN_OK);
}

/* Gives Mock0 the fault, and tells whether it struck. */
static bool strike(const char *fault, uint32_t number, bool async, stage expected_stage, tn_status expected) {
    char mocks[96];
    snprintf(mocks, sizeof mocks, "%s%u,async=%d;delay=300", fault, number, async);
    tn_registry *registry = start_devices(mocks, "delay=300", true);
    rig *self = create_ring(registry);
    tn_status status;
    tn_error error;
    stage reached = go_through(self, &status, &error);
    if (reached != DONE) {
        assert_contains(error.message, "Mock0: ");
        assert_int_equal(reached, expected_stage);
        assert_int_equal(status, expected);
        if (reached == CREATING)
            assert_null(self->plan);
        else
            assert_blamed(self, 0, expected);
    }
    if (reached == RUNNING) {
        /* Only a lost device stays broken. */
        tn_status again = expected == TN_ERROR_DEVICE_LOST ? expected : TN_OK;
        assert_int_equal(run_batch(self, &error), again);
        assert_blamed(self, 0, again);
    }
    destroy_rig(self);
    if (reached == DONE)
        assert_int_equal(reported("Mock0", "injected_failures"), 0);
    tn_registry_destroy(registry);
    return reached != DONE;
}

static void strike_in_turn(const char *fault, stage expected_stage, tn_status expected) {
    for (int async = expected_stage != RUNNING || strstr(fault, "wait"); async < 2; async++) {
        uint32_t number = 1;
        while (strike(fault, number, async, expected_stage, expected))
            number++;
        assert_true(number > 1);
    }
}

static void each_call_of_planning_may_fail(void **state) {
    (void)state;
    static const char *const faults[] = {"fail=open:", "fail=supports:", "fail=lay_out:", "fail=compile:"};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        strike_in_turn(faults[i], CREATING, TN_ERROR_IO);
}

static void each_call_of_loading_may_fail_and_names_its_device(void **state) {
    (void)state;
    strike_in_turn("fail=pack:", LOADING, TN_ERROR_DEVICE_MEMORY);
    strike_in_turn("fail=create_buffer:", LOADING, TN_ERROR_DEVICE_MEMORY);
    strike_in_turn("fail=bind:", LOADING, TN_ERROR_IO);
}

static void each_call_of_running_may_fail_and_names_its_device(void **state) {
    (void)state;
    static const char *const faults[] = {"fail=upload:", "fail=run:", "fail=download:", "fail=copy:", "fail=wait:"};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        strike_in_turn(faults[i], RUNNING, TN_ERROR_IO);
}

static void a_device_may_be_lost_in_any_run(void **state) {
    (void)state;
    strike_in_turn("die=", RUNNING, TN_ERROR_DEVICE_LOST);
}

static void a_device_that_cannot_time_its_work_is_still_traced(void **state) {
    (void)state;
    tn_registry *registry = start_devices("fail=time:2", NULL, true);
    rig *self = create_rig();
    use_devices(self, registry, "Mock0");
    add_chain(self, 4, 32, "w");
    load_plan(self);
    assert_batch_matches_reference(self, registry, 0, 4, 1);
    assert_int_equal(self->event_count, 3);
    assert_true(self->events[1].begin > 0 && self->events[1].begin <= self->events[1].end);
    destroy_rig(self);
    assert_int_equal(reported("Mock0", "injected_failures"), 1);
    tn_registry_destroy(registry);
}

static int32_t cancel(void *user, const char *what, uint64_t done, uint64_t total) {
    (void)user, (void)what;
    return 2 * done > total;
}

static void a_cancelled_load_blames_no_device_and_cannot_be_run_or_repeated(void **state) {
    (void)state;
    tn_registry *registry = start_devices(";", "", true);
    rig *self = create_ring(registry);
    create_plan(self);
    assert_int_equal(tn_plan_load(self->plan, cancel, NULL, NULL), TN_ERROR_CANCELLED);
    assert_blamed(self, TN_NO_DEVICE, TN_OK);
    assert_int_equal(run_batch(self, NULL), TN_ERROR_INVALID);
    assert_int_equal(tn_plan_load(self->plan, NULL, NULL, NULL), TN_ERROR_INVALID);
    destroy_rig(self);
    tn_registry_destroy(registry);
}

static void a_weight_without_a_source_is_named(void **state) {
    (void)state;
    tn_registry *registry = start_devices(";", "", true);
    rig *self = create_ring(registry);
    self->weights[3].name = "another";
    tn_status status;
    tn_error error;
    assert_int_equal(go_through(self, &status, &error), LOADING);
    assert_int_equal(status, TN_ERROR_NOT_FOUND);
    assert_contains(error.message, "d@0");
    assert_blamed(self, TN_NO_DEVICE, TN_OK);
    destroy_rig(self);
    tn_registry_destroy(registry);
}

static void a_batch_with_a_bad_run_is_refused_before_any_work(void **state) {
    (void)state;
    tn_registry *registry = start_devices(";", "", true);
    rig *self = create_ring(registry);
    load_plan(self);
    job jobs[2];
    make_job(&jobs[0], self, 0, 4, 0);
    make_job(&jobs[1], self, 0, 5, 0);
    tn_error error;
    assert_int_equal(run_jobs(self, jobs, 2, &error), TN_ERROR_INVALID);
    assert_contains(error.message, "past its bound of 4");
    jobs[1].run.graph = 2;
    assert_int_equal(run_jobs(self, jobs, 2, &error), TN_ERROR_INVALID);
    assert_contains(error.message, "no graph 2");
    free_job(&jobs[0]);
    free_job(&jobs[1]);
    destroy_rig(self);
    assert_int_equal(reported("Mock0", "uploads"), 0);
    tn_registry_destroy(registry);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_of_planning_may_fail),
        cmocka_unit_test(each_call_of_loading_may_fail_and_names_its_device),
        cmocka_unit_test(each_call_of_running_may_fail_and_names_its_device),
        cmocka_unit_test(a_device_may_be_lost_in_any_run),
        cmocka_unit_test(a_device_that_cannot_time_its_work_is_still_traced),
        cmocka_unit_test(a_cancelled_load_blames_no_device_and_cannot_be_run_or_repeated),
        cmocka_unit_test(a_weight_without_a_source_is_named),
        cmocka_unit_test(a_batch_with_a_bad_run_is_refused_before_any_work),
    };
    return cmocka_run_group_tests(tests, set_up_group, tear_down_group);
}
