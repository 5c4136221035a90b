#include "transfers.h"

#include <pthread.h>
#include <stdint.h>

#include "double.h"

typedef struct transfer {
    const void *queue, *from;
    void *to;
    size_t size, watched;
    long number;
    struct transfer *next;
    char source[]; /* the first `watched` bytes, as they were */
} transfer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static transfer *oldest, **end = &oldest;
static _Atomic long accepted;

static void append(const void *queue, void *to, const void *from, size_t size, size_t watched) {
    transfer *self = malloc(sizeof *self + watched);
    if (!self)
        abort();
    *self = (transfer){.queue = queue, .from = from, .to = to, .size = size, .watched = watched};
    if (watched)
        memcpy(self->source, from, watched);
    pthread_mutex_lock(&lock);
    self->number = accepted++;
    *end = self;
    end = &self->next;
    pthread_mutex_unlock(&lock);
}

void accept_transfer(const void *queue, void *to, const void *from, size_t size) {
    append(queue, to, from, size, 0);
}

void accept_upload(const void *queue, void *to, const void *from, size_t size) {
    append(queue, to, from, size, size);
}

bool is_in_transfer(const char *start, size_t size) {
    pthread_mutex_lock(&lock);
    const transfer *each = oldest;
    while (each && (uintptr_t)each->to - (uintptr_t)start >= size &&
           (uintptr_t)each->from - (uintptr_t)start >= size)
        each = each->next;
    pthread_mutex_unlock(&lock);
    return each;
}

long transfer_count(void) {
    return accepted;
}

static void perform(const transfer *self) {
    if (!self->from) {
        memset(self->to, 0, self->size);
        return;
    }
    require(memcmp(self->source, self->from, self->watched) == 0, "an upload", "has its source changed in flight");
    memmove(self->to, self->from, self->size);
}

void finish_transfers(const void *queue, long count) {
    pthread_mutex_lock(&lock);
    for (end = &oldest; *end;) {
        transfer *self = *end;
        if (self->number < count && (!queue || self->queue == queue)) {
            perform(self);
            *end = self->next;
            free(self);
        } else {
            end = &self->next;
        }
    }
    pthread_mutex_unlock(&lock);
}
