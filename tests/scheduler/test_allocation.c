/* The scheduler's use of host memory, seen by standing in for the whole process's allocator. */
#include <stdatomic.h>
#include <stdlib.h>

#include "random_graphs.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

static atomic_long allocation_count, live_count, failing_number;

#ifndef SANITIZED
void *real_realloc(void *memory, size_t bytes) __asm__("__libc_realloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__libc_calloc");
void real_free(void *memory) __asm__("__libc_free");
TN_EXPORT void *counted_malloc(size_t bytes) __asm__("malloc");
TN_EXPORT void *counted_calloc(size_t count, size_t bytes) __asm__("calloc");
TN_EXPORT void *counted_realloc(void *memory, size_t bytes) __asm__("realloc");
TN_EXPORT void counted_free(void *memory) __asm__("free");

static bool grant(bool is_new) {
    bool granted = ++allocation_count != failing_number;
    live_count += granted && is_new;
    return granted;
}

void *counted_malloc(size_t bytes) {
    return counted_realloc(NULL, bytes);
}

void *counted_calloc(size_t count, size_t bytes) {
    return grant(true) ? real_calloc(count, bytes) : NULL;
}

void *counted_realloc(void *memory, size_t bytes) {
    return grant(!memory) ? real_realloc(memory, bytes) : NULL;
}

void counted_free(void *memory) {
    live_count -= memory != NULL;
    real_free(memory);
}
#endif

static void skip_if_sanitized(void) {
#ifdef SANITIZED
    print_message("the sanitizer has an allocator of its own\n");
    skip();
#endif
}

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
    reported("", "runs");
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
