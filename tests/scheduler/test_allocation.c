/* The scheduler's use of host memory. */
#include <stdlib.h>

#include "random_graphs.h"

#include "../support/counted_allocator.h"

static void a_run_allocates_nothing(void **state) {
    (void)state;
    skip_if_sanitized();
    tn_registry *registry = start_devices(";class=cpu,compute=1e6", "async=0", true);
    for (uint64_t seed = 0; seed < 20; seed++) {
        rig *self = create_rig();
        use_devices(self, registry, "Mock0 Mock1 Decoy0");
        add_random_graphs(self, seed, 3);
        self->options.flags = TN_PLAN_STREAM;
        job jobs[5];
        for (uint32_t i = 0; i < COUNT_OF(jobs); i++)
            make_job(&jobs[i], self, i % self->options.graph_count, 1, i);
        allocation_count = 0;
        load_plan(self);
        assert_true(allocation_count > 0);
        allocation_count = 0;
        tn_error error;
        assert_ok(run_jobs(self, jobs, COUNT_OF(jobs), &error));
        assert_int_equal(allocation_count, 0);
        for (uint32_t i = 0; i < COUNT_OF(jobs); i++)
            free_job(&jobs[i]);
        destroy_rig(self);
    }
    tn_registry_destroy(registry);
}

/* Whether the allocation of that number was reached. */
static bool fail_allocation(rig *self, long number) {
    long live_before = live_count;
    tn_error error;
    allocation_count = 0;
    failing_number = number;
    tn_status status = tn_plan_create(&self->options, &self->plan, &error);
    if (status == TN_OK)
        status = tn_plan_load(self->plan, NULL, NULL, &error);
    bool reached = allocation_count >= number;
    failing_number = 0;
    /* qsort() makes do without the memory that it asks for. */
    if (status != TN_OK) {
        assert_true(reached);
        assert_int_equal(status, TN_ERROR_HOST_MEMORY);
        assert_contains(error.message, "out of memory");
    }
    destroy_plan(self);
    reported("", "runs"); /* fails on any breach */
    forget_reports();
    if (number)
        assert_int_equal(live_count, live_before);
    return reached;
}

static void each_allocation_of_planning_and_loading_may_fail(void **state) {
    (void)state;
    skip_if_sanitized();
    tn_registry *registry =
        start_devices("async=0,decline=ADD+ROPE;async=0,class=cpu,compute=1e6", "async=0", true);
    for (uint64_t seed = 0; seed < 2; seed++) {
        rig *self = create_rig();
        use_devices(self, registry, "Mock0 Mock1 Decoy0");
        add_random_graphs(self, seed, 3);
        self->options.flags = TN_PLAN_STREAM;
        /* Number 0 fails none, and lets the drivers make the tables that they keep. */
        long number = 0;
        while (fail_allocation(self, number))
            number++;
        assert_true(number > 100);
        destroy_rig(self);
    }
    tn_registry_destroy(registry);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_allocates_nothing),
        cmocka_unit_test(each_allocation_of_planning_and_loading_may_fail),
    };
    return cmocka_run_group_tests(tests, set_up_group, tear_down_group);
}
