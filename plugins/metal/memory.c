/* Buffers, and moving bytes between them. The host reaches every buffer, so the GPU copies only what has to wait
 * its turn behind other work. */
#include "metal.h"

#include <inttypes.h>

/* On macOS, of the offsets and the size of a copy by the GPU. */
enum { COPY_ALIGNMENT = 4 };

/* Metal would grant more than its working set, and then fail the commands that use it. */
static tn_status make_buffer(const metal_device *device, tn_gpu_memory *memory, tn_error *error) {
    uint64_t held = SEND(device->gpu, allocated), most = device->info.memory_total;
    if (held + memory->bytes > most)
        return TN_FAIL(error, TN_ERROR_DEVICE_MEMORY,
                       "cannot allocate %" PRIu64 " bytes: %" PRIu64 " are in use, of the %" PRIu64
                       " that macOS allows the GPU",
                       memory->bytes, held, most);
    memory->buffer = SEND(device->gpu, new_buffer, memory->bytes,
                          MTLResourceStorageModeShared | MTLResourceHazardTrackingModeTracked);
    memory->contents = SEND(memory->buffer, contents);
    memory->address = SEND(memory->buffer, gpu_address);
    if (!memory->contents || !memory->address)
        return TN_FAIL(error, TN_ERROR_DEVICE_MEMORY, "Metal refuses a buffer of %" PRIu64 " bytes", memory->bytes);
    return TN_OK;
}

tn_status memory_allocate(tn_gpu_queue *queue, uint64_t bytes, tn_gpu_memory **made, tn_error *error) {
    tn_gpu_memory *memory = malloc(sizeof *memory);
    if (!memory)
        return TN_FAIL_MEMORY(error);
    *memory = (tn_gpu_memory){.device = queue->device, .bytes = bytes};
    void *pool = objc_autoreleasePoolPush();
    tn_status status = make_buffer(queue->device, memory, error);
    objc_autoreleasePoolPop(pool);
    if (status == TN_OK)
        *made = memory;
    else
        memory_release(queue, memory);
    return status;
}

void memory_release(tn_gpu_queue *queue, tn_gpu_memory *memory) {
    (void)queue;
    void *pool = objc_autoreleasePoolPush();
    SEND(memory->buffer, release);
    objc_autoreleasePoolPop(pool);
    free(memory);
}

void *memory_mapping(tn_gpu_queue *queue, tn_gpu_memory *memory) {
    (void)queue;
    return memory->contents;
}

tn_status memory_allocate_pinned(tn_gpu_queue *queue, uint64_t bytes, void **contents, tn_error *error) {
    tn_gpu_memory *memory;
    TN_TRY(memory_allocate(queue, bytes, &memory, error));
    memory->next = queue->pinned;
    queue->pinned = memory;
    *contents = memory->contents;
    return TN_OK;
}

/* The link to the pinned memory that holds the byte. */
static tn_gpu_memory **find_pinned(tn_gpu_queue *queue, const void *byte) {
    tn_gpu_memory **link = &queue->pinned;
    while ((uintptr_t)byte - (uintptr_t)(*link)->contents >= (*link)->bytes)
        link = &(*link)->next;
    return link;
}

void memory_release_pinned(tn_gpu_queue *queue, void *contents) {
    tn_gpu_memory **link = find_pinned(queue, contents), *memory = *link;
    *link = memory->next;
    memory_release(queue, memory);
}

typedef struct move {
    tn_gpu_place to, from;
    uint64_t bytes;
} move;

static void encode_copy(id encoder, const void *what) {
    const move *self = what;
    SEND(encoder, copy, self->from.memory->buffer, self->from.offset, self->to.memory->buffer, self->to.offset,
         self->bytes);
}

static void encode_zeros(id encoder, const void *what) {
    const move *self = what;
    SEND(encoder, fill, self->to.memory->buffer, (NSRange){self->to.offset, self->bytes}, 0);
}

/* For a copy that the GPU cannot do, the host waits until the queue is idle. */
tn_status memory_copy(tn_gpu_queue *queue, tn_gpu_place to, tn_gpu_place from, uint64_t bytes, tn_error *error) {
    bool suits_gpu =
        (to.offset | from.offset | bytes) % COPY_ALIGNMENT == 0 && from.memory->device == queue->device;
    tn_status status = settle(queue, queue->committed, !suits_gpu, error);
    if (status == TN_ERROR_TIMEOUT)
        return submit(queue, false, encode_copy, &(move){to, from, bytes}, error);
    if (status == TN_OK)
        memmove(to.memory->contents + to.offset, from.memory->contents + from.offset, bytes);
    return status;
}

static tn_gpu_place place_of(tn_gpu_queue *queue, const uint8_t *pinned) {
    tn_gpu_memory *memory = *find_pinned(queue, pinned);
    return (tn_gpu_place){memory, (uint64_t)(pinned - memory->contents)};
}

tn_status memory_upload(tn_gpu_queue *queue, tn_gpu_place to, const void *from, uint64_t bytes, tn_error *error) {
    return memory_copy(queue, to, place_of(queue, from), bytes, error);
}

tn_status memory_download(tn_gpu_queue *queue, void *to, tn_gpu_place from, uint64_t bytes, tn_error *error) {
    return memory_copy(queue, place_of(queue, to), from, bytes, error);
}

tn_status memory_zero(tn_gpu_queue *queue, tn_gpu_place to, uint64_t bytes, tn_error *error) {
    return submit(queue, false, encode_zeros, &(move){.to = to, .bytes = bytes}, error);
}
