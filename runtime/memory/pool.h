/* The pages or slots of one kind of memory, by number. A unit is held by sequences, or kept for the prefix cache
 * until there is no other to take, or free. Units that were never used are taken after free ones, so that the
 * host's memory is touched only as it is needed. */
#ifndef TENON_MEMORY_POOL_H
#define TENON_MEMORY_POOL_H

#include <stdbool.h>
#include <stdint.h>

#define TN__NO_UNIT (-1)

typedef struct tn__unit {
    uint32_t holders;
    int32_t page;         /* under which the prefix cache knows it, or TN__NO_UNIT */
    int32_t older, newer; /* in its queue, while nothing holds it */
    bool passing;         /* made on the way through a prompt or a reply, so it must not push out the others */
} tn__unit;

typedef struct tn__queue {
    int32_t oldest, newest;
    uint32_t count;
} tn__queue;

typedef struct tn__pool {
    tn__unit *units;
    uint32_t capacity, touched, held;
    uint32_t passing_share; /* passing units go first while there are more than this */
    tn__queue free, passing, lasting;
} tn__pool;

/* False if there is no memory. Free `units` with free(). */
bool tn__pool_start(tn__pool *pool, uint32_t capacity, uint32_t passing_share);

static inline uint32_t tn__pool_room(const tn__pool *pool) {
    return pool->capacity - pool->held;
}

/* Holds the unit that is missed least, whose `page` may still be set. There must be room. */
int32_t tn__pool_take(tn__pool *pool);

void tn__pool_hold(tn__pool *pool, int32_t unit);
void tn__pool_release(tn__pool *pool, int32_t unit);

/* Notes that the prefix cache no longer knows it. */
void tn__pool_disown(tn__pool *pool, int32_t unit);

#endif
