/* Jobs write to plain memory, so that ThreadSanitizer sees any ordering that the pool fails to give. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "pool.h"

enum { MOST_THREADS = 7, ROUNDS = 50, ITEMS = 1000, LONGEST_CLAIM = 16 };

static tn__topology topology;
static int threads_granted = -1; /* before one is refused; negative for no limit */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                          void *argument);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                          void *argument) {
    if (threads_granted >= 0 && threads_granted-- == 0)
        return EAGAIN;
    return __real_pthread_create(thread, attributes, start, argument);
}
/* NOLINTEND(bugprone-reserved-identifier) */

typedef struct team {
    tn__pool *pool;
    uint32_t size;
    uint32_t marks[MOST_THREADS], faults[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    sigset_t blocked[MOST_THREADS];
    uint32_t claims[ITEMS];
} team;

/* A pool spins only if each thread has a processor, so both ways of waiting are forced on it in turn. */
static void with_each_pool(void (*check)(team *all)) {
    static const uint32_t sizes[] = {1, 2, 3, MOST_THREADS}, processor_counts[] = {1, MOST_THREADS};
    for (size_t p = 0; p < sizeof processor_counts / sizeof *processor_counts; p++)
        for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
            tn__topology claimed = topology;
            claimed.processor_count = processor_counts[p];
            team all = {.size = sizes[s]};
            assert_int_equal(tn__pool_create(&claimed, all.size, &all.pool, NULL), TN_OK);
            check(&all);
            tn__pool_destroy(all.pool);
            for (uint32_t t = 0; t < all.size; t++)
                assert_int_equal(all.faults[t], 0);
        }
}

static void introduce(void *argument, uint32_t thread) {
    team *all = argument;
    all->marks[thread]++;
    all->threads[thread] = pthread_self();
    pthread_sigmask(SIG_BLOCK, NULL, &all->blocked[thread]);
}

static void check_runs(team *all) {
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        /* Now and then, long enough for spinning workers to fall asleep. */
        if (round % 16 == 0)
            usleep(3000);
        tn__pool_run(all->pool, introduce, all);
        for (uint32_t t = 0; t < MOST_THREADS; t++)
            assert_int_equal(all->marks[t], t < all->size ? round : 0);
    }
    for (uint32_t t = 0; t < all->size; t++)
        assert_int_equal(pthread_equal(all->threads[t], pthread_self()) != 0, t == 0);
}

static void each_thread_runs_each_job_once_with_the_caller_first(void **state) {
    (void)state;
    with_each_pool(check_runs);
}

static void exchange(void *argument, uint32_t thread) {
    team *all = argument;
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        all->marks[thread] = round;
        tn__pool_barrier(all->pool);
        for (uint32_t t = 0; t < all->size; t++)
            all->faults[thread] += all->marks[t] != round;
        tn__pool_barrier(all->pool);
    }
}

static void check_barriers(team *all) {
    tn__pool_run(all->pool, exchange, all);
    assert_int_equal(all->marks[all->size - 1], ROUNDS);
}

static void a_barrier_shows_every_write_to_every_thread(void **state) {
    (void)state;
    with_each_pool(check_barriers);
}

static const uint64_t totals[] = {ITEMS, 0, 1, 5, 333};

static void claim(void *argument, uint32_t thread) {
    team *all = argument;
    for (size_t i = 0; i < sizeof totals / sizeof *totals; i++) {
        for (uint64_t first, end; tn__pool_take(all->pool, totals[i], LONGEST_CLAIM, &first, &end); sched_yield()) {
            all->faults[thread] += end <= first || end - first > LONGEST_CLAIM || end > totals[i];
            while (first < end && first < ITEMS)
                all->claims[first++]++;
        }
        tn__pool_barrier(all->pool);
    }
}

static void check_claims(team *all) {
    tn__pool_run(all->pool, claim, all);
    for (uint64_t item = 0; item < ITEMS; item++) {
        uint32_t expected = 0;
        for (size_t i = 0; i < sizeof totals / sizeof *totals; i++)
            expected += item < totals[i];
        assert_int_equal(all->claims[item], expected);
    }
}

static void each_item_is_claimed_once_between_barriers(void **state) {
    (void)state;
    with_each_pool(check_claims);
}

static void check_signals(team *all) {
    tn__pool_run(all->pool, introduce, all);
    for (uint32_t t = 0; t < all->size; t++) {
        assert_int_equal(sigismember(&all->blocked[t], SIGUSR1), t != 0);
        assert_false(sigismember(&all->blocked[t], SIGSEGV));
    }
}

static void workers_leave_signals_to_the_caller(void **state) {
    (void)state;
    with_each_pool(check_signals);
}

static void note_mask(void *argument, uint32_t thread) {
    sched_getaffinity(0, sizeof(cpu_set_t), (cpu_set_t *)argument + thread);
}

/* The machine is made up, but its first two processors are real. */
static void with_two_threads(const char *machine, cpu_set_t masks[2]) {
    cpu_set_t before, after;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    if (!CPU_ISSET(0, &before) || !CPU_ISSET(1, &before))
        skip();
    tn__topology invented;
    tn__pool *pool;
    setenv("HWLOC_SYNTHETIC", machine, 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
    assert_int_equal(tn__topology_load(&invented, NULL), TN_OK);
    assert_int_equal(tn__pool_create(&invented, 2, &pool, NULL), TN_OK);
    tn__pool_run(pool, note_mask, masks);
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    assert_true(CPU_EQUAL(&before, &after));
    assert_true(CPU_COUNT(&masks[1]) == 1 && CPU_ISSET(1, &masks[1]));
    tn__pool_destroy(pool);
    tn__topology_release(&invented);
}

static void the_caller_is_held_to_its_node_only_while_a_job_lasts(void **state) {
    (void)state;
    cpu_set_t masks[2] = {0};
    with_two_threads("package:1 core:2 pu:1", masks);
    assert_true(CPU_COUNT(&masks[0]) > 1);
    with_two_threads("package:2 [numa] core:1 pu:1", masks);
    assert_true(CPU_COUNT(&masks[0]) == 1 && CPU_ISSET(0, &masks[0]));
}

static void a_refused_thread_is_an_error_and_the_others_end(void **state) {
    (void)state;
    for (int granted = 0; granted < 3; granted++) {
        tn__pool *pool = NULL;
        tn_error error;
        threads_granted = granted;
        assert_int_equal(tn__pool_create(&topology, 4, &pool, &error), TN_ERROR_HOST_MEMORY);
        assert_null(pool);
        assert_non_null(strstr(error.message, "cannot start 4 threads"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_thread_runs_each_job_once_with_the_caller_first),
        cmocka_unit_test(a_barrier_shows_every_write_to_every_thread),
        cmocka_unit_test(each_item_is_claimed_once_between_barriers),
        cmocka_unit_test(workers_leave_signals_to_the_caller),
        cmocka_unit_test(the_caller_is_held_to_its_node_only_while_a_job_lasts),
        cmocka_unit_test(a_refused_thread_is_an_error_and_the_others_end),
    };
    if (tn__topology_load(&topology, NULL) != TN_OK)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tn__topology_release(&topology);
    return failures;
}
