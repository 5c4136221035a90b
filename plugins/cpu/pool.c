#include "pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <time.h>

/* Long enough for the usual wait at a barrier. Any longer, and a thread that shares its core would hold up the very
 * thread that it waits for. */
#define SPIN_SECONDS 100e-6

typedef struct worker {
    tn__pool *pool;
    uint32_t index;
    pthread_t thread;
} worker;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the counters get cache lines of their own */
struct tn__pool {
    tn__seating seating;
    hwloc_cpuset_t callers_seat, callers_own; /* NULL if the caller may run anywhere */
    uint32_t thread_count;
    uint32_t started; /* threads, the caller included */
    bool crowded;     /* with more threads than processors */
    tn__job job;      /* NULL tells the workers to end */
    void *argument;
    worker *workers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    alignas(128) atomic_uint jobs_begun;
    alignas(128) atomic_uint barriers_passed;
    alignas(128) atomic_uint arrived;
    atomic_uint sleepers;
    struct {
        alignas(128) atomic_uint_fast64_t count;
    } taken[1 + TN__MAX_TEAMS]; /* by all, and then of each team's items */
};

double tn__seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* In a crowded pool it hands the processor over instead, which is quicker than to sleep and be woken. */
static bool spin_for_change(const tn__pool *pool, atomic_uint *counter, unsigned seen) {
    for (double deadline = 0;;) {
        if (pool->crowded)
            sched_yield();
        for (int i = 0; i < (pool->crowded ? 1 : 128); i++) {
            if (atomic_load_explicit(counter, memory_order_acquire) != seen)
                return true;
            relax();
        }
        if (deadline == 0)
            deadline = tn__seconds() + SPIN_SECONDS;
        else if (tn__seconds() > deadline)
            return false;
    }
}

static void await_change(tn__pool *pool, atomic_uint *counter, unsigned seen) {
    if (spin_for_change(pool, counter, seen))
        return;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(counter) == seen)
        pthread_cond_wait(&pool->changed, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

/* A sleeper counts itself before it looks at the counter, and this counts before it looks for sleepers: one of the
 * two sees the other. */
static void advance(tn__pool *pool, atomic_uint *counter) {
    atomic_fetch_add(counter, 1);
    if (atomic_load(&pool->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->changed);
}

void tn__pool_barrier(tn__pool *pool) {
    unsigned seen = atomic_load_explicit(&pool->barriers_passed, memory_order_relaxed);
    if (atomic_fetch_add(&pool->arrived, 1) + 1 < pool->thread_count) {
        await_change(pool, &pool->barriers_passed, seen);
        return;
    }
    atomic_store_explicit(&pool->arrived, 0, memory_order_relaxed);
    for (uint32_t i = 0; i <= pool->seating.team_count; i++)
        atomic_store_explicit(&pool->taken[i].count, 0, memory_order_relaxed);
    advance(pool, &pool->barriers_passed);
}

static bool take(atomic_uint_fast64_t *count, uint32_t thread_count, uint64_t total, uint64_t most, uint64_t *first,
                 uint64_t *end) {
    uint64_t taken = atomic_load_explicit(count, memory_order_relaxed);
    if (taken >= total)
        return false;
    uint64_t share = (total - taken) / (2 * thread_count) + 1;
    share = share < most ? share : most;
    *first = atomic_fetch_add_explicit(count, share, memory_order_relaxed);
    *end = *first + share < total ? *first + share : total;
    return *first < total;
}

bool tn__pool_take(tn__pool *pool, uint64_t total, uint64_t most, uint64_t *first, uint64_t *end) {
    return take(&pool->taken[0].count, pool->thread_count, total, most, first, end);
}

bool tn__pool_take_of(tn__pool *pool, uint32_t team, uint64_t total, uint64_t most, uint64_t *first,
                      uint64_t *end) {
    const uint32_t *threads = &pool->seating.first_threads[team];
    return take(&pool->taken[1 + team].count, threads[1] - threads[0], total, most, first, end);
}

const tn__seating *tn__pool_seating(const tn__pool *pool) {
    return &pool->seating;
}

static void *work(void *argument) {
    const worker *self = argument;
    tn__pool *pool = self->pool;
    hwloc_cpuset_t seat = hwloc_bitmap_alloc();
    if (seat && tn__find_seat(&pool->seating, self->index, seat))
        hwloc_set_cpubind(pool->seating.topology->machine, seat, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(seat);
    for (unsigned seen = 0;; seen++) {
        await_change(pool, &pool->jobs_begun, seen);
        if (!pool->job)
            return NULL;
        pool->job(pool->argument, self->index);
        tn__pool_barrier(pool);
    }
}

void tn__pool_run(tn__pool *pool, tn__job job, void *argument) {
    hwloc_topology_t machine = pool->seating.topology->machine;
    bool moved = pool->callers_seat && hwloc_get_cpubind(machine, pool->callers_own, HWLOC_CPUBIND_THREAD) == 0 &&
                 hwloc_set_cpubind(machine, pool->callers_seat, HWLOC_CPUBIND_THREAD) == 0;
    pool->job = job;
    pool->argument = argument;
    advance(pool, &pool->jobs_begun);
    job(argument, 0);
    tn__pool_barrier(pool);
    if (moved)
        hwloc_set_cpubind(machine, pool->callers_own, HWLOC_CPUBIND_THREAD);
}

/* The caller's thread is not ours to pin, and finds the first core free. But where it could end up on another node
 * or a slow core, it is held to its seat while a job lasts. */
static bool seat_caller(tn__pool *pool) {
    const tn__seating *seating = &pool->seating;
    if (seating->team_count == 1 && hwloc_bitmap_isequal(seating->usable, seating->nodes[0]))
        return true;
    pool->callers_seat = hwloc_bitmap_alloc();
    pool->callers_own = hwloc_bitmap_alloc();
    return pool->callers_seat && pool->callers_own && tn__find_seat(seating, 0, pool->callers_seat);
}

/* The workers block every signal but their own faults, which leaves the rest to the program's own threads. */
static int start_workers(tn__pool *pool) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (pool->started < pool->thread_count && !failure) {
        worker *next = &pool->workers[pool->started];
        *next = (worker){.pool = pool, .index = pool->started};
        failure = pthread_create(&next->thread, NULL, work, next);
        pool->started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

tn_status tn__pool_create(const tn__topology *topology, uint32_t thread_count, tn__pool **pool, tn_error *error) {
    tn__pool *made = aligned_alloc(alignof(tn__pool), sizeof *made);
    worker *workers = calloc(thread_count, sizeof *workers);
    if (!made || !workers) {
        free(made);
        free(workers);
        return TN_FAIL_MEMORY(error);
    }
    *made = (tn__pool){.seating = tn__seat_threads(topology, thread_count),
                       .thread_count = thread_count,
                       .started = 1,
                       .crowded = thread_count > topology->processor_count,
                       .workers = workers,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    int failure = seat_caller(made) ? start_workers(made) : ENOMEM;
    if (failure) {
        tn__pool_destroy(made);
        return TN_FAIL(error, TN_ERROR_HOST_MEMORY, "cannot start %u threads: %s; ask for fewer", thread_count,
                       strerror(failure));
    }
    *pool = made;
    return TN_OK;
}

void tn__pool_destroy(tn__pool *pool) {
    if (!pool)
        return;
    pool->job = NULL;
    advance(pool, &pool->jobs_begun);
    for (uint32_t i = 1; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    hwloc_bitmap_free(pool->callers_seat);
    hwloc_bitmap_free(pool->callers_own);
    free(pool->workers);
    free(pool);
}
