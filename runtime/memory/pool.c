#include "memory/pool.h"

#include <stdlib.h>

bool tn__pool_start(tn__pool *pool, uint32_t capacity, uint32_t passing_share) {
    tn__queue empty = {TN__NO_UNIT, TN__NO_UNIT, 0};
    *pool = (tn__pool){calloc(capacity, sizeof(tn__unit)), capacity, 0, 0, passing_share, empty, empty, empty};
    return pool->units != NULL;
}

static tn__queue *queue_of(tn__pool *pool, const tn__unit *unit) {
    return unit->page == TN__NO_UNIT ? &pool->free : unit->passing ? &pool->passing : &pool->lasting;
}

void tn__pool_hold(tn__pool *pool, int32_t unit) {
    tn__unit *self = &pool->units[unit];
    if (self->holders++)
        return;
    tn__queue *queue = queue_of(pool, self);
    *(self->older == TN__NO_UNIT ? &queue->oldest : &pool->units[self->older].newer) = self->newer;
    *(self->newer == TN__NO_UNIT ? &queue->newest : &pool->units[self->newer].older) = self->older;
    queue->count--;
    pool->held++;
    self->passing = false;
}

void tn__pool_release(tn__pool *pool, int32_t unit) {
    tn__unit *self = &pool->units[unit];
    if (--self->holders)
        return;
    tn__queue *queue = queue_of(pool, self);
    self->older = queue->newest;
    self->newer = TN__NO_UNIT;
    *(queue->count++ ? &pool->units[queue->newest].newer : &queue->oldest) = unit;
    queue->newest = unit;
    pool->held--;
}

int32_t tn__pool_take(tn__pool *pool) {
    if (pool->free.count == 0 && pool->touched < pool->capacity) {
        pool->units[pool->touched] = (tn__unit){.holders = 1, .page = TN__NO_UNIT};
        pool->held++;
        return (int32_t)pool->touched++;
    }
    bool passing_first = pool->passing.count > pool->passing_share || pool->lasting.count == 0;
    int32_t unit = pool->free.count ? pool->free.newest : (passing_first ? pool->passing : pool->lasting).oldest;
    tn__pool_hold(pool, unit);
    return unit;
}

void tn__pool_disown(tn__pool *pool, int32_t unit) {
    tn__pool_hold(pool, unit);
    pool->units[unit].page = TN__NO_UNIT;
    tn__pool_release(pool, unit);
}
