/* Threads that all run the same job. The caller is thread 0. */
#ifndef TENON_CPU_POOL_H
#define TENON_CPU_POOL_H

#include <stdatomic.h>
#include <stdbool.h>

#include "topology.h"

#define TN__MAX_THREADS 1024

typedef struct tn__pool tn__pool;
typedef void (*tn__job)(void *argument, uint32_t thread);

tn_status tn__pool_create(const tn__topology *topology, uint32_t thread_count, tn__pool **pool, tn_error *error);
void tn__pool_destroy(tn__pool *pool);

/* Returns when every thread has. */
void tn__pool_run(tn__pool *pool, tn__job job, void *argument);

/* Inside a job: waits until every thread has arrived, and starts the count of tn__pool_take() anew. */
void tn__pool_barrier(tn__pool *pool);

/* Inside a job: claims the next items of `total`, at most `most` of them; false when none are left. Claims begin
 * long, so that memory is read in streams, and shrink, so that the threads end together. */
bool tn__pool_take(tn__pool *pool, uint64_t total, uint64_t most, uint64_t *first, uint64_t *end);

/* The same, of the items that belong to one team. Those of other teams may help. */
bool tn__pool_take_of(tn__pool *pool, uint32_t team, uint64_t total, uint64_t most, uint64_t *first, uint64_t *end);

const tn__seating *tn__pool_seating(const tn__pool *pool);

double tn__seconds(void);

#endif
