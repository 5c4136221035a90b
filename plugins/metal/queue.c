/* Command buffers and fences. Metal keeps in order the commands that touch the same buffer, and may overlap others,
 * so a fence is passed only when every command buffer before it has ended. */
#include "metal.h"

#include <time.h>

struct tn_gpu_fence {
    uint64_t count; /* of the command buffers before it */
    id last;        /* of those, until its time has been read; nil if it had ended */
    double seconds;
};

tn_status queue_open(tn_gpu_platform *platform, uint32_t device, tn_gpu_queue **made, tn_error *error) {
    tn_gpu_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return TN_FAIL_MEMORY(error);
    queue->device = &platform->devices[device];
    void *pool = objc_autoreleasePoolPush();
    queue->commands = SEND(queue->device->gpu, new_queue, MOST_IN_FLIGHT);
    objc_autoreleasePoolPop(pool);
    if (!queue->commands) {
        free(queue);
        return TN_FAIL(error, TN_ERROR_DEVICE_LOST, "Metal refuses to make a command queue");
    }
    *made = queue;
    return TN_OK;
}

void queue_drain(tn_gpu_queue *queue) {
    settle(queue, queue->committed, true, NULL);
}

void queue_close(tn_gpu_queue *queue) {
    queue_drain(queue);
    void *pool = objc_autoreleasePoolPush();
    SEND(queue->commands, release);
    objc_autoreleasePoolPop(pool);
    free(queue);
}

static void note_failure(tn_gpu_queue *queue, id cause) {
    if (*queue->failure.message)
        return;
    tn_error_set(&queue->failure, "the work failed");
    append_cause(&queue->failure, cause);
    if (SEND(cause, code) == MTLCommandBufferErrorOutOfMemory)
        tn_error_append(&queue->failure, "; ", "close other programs, or raise --fit-target");
}

/* It goes on past a failure, so that nothing is left running. */
tn_status settle(tn_gpu_queue *queue, uint64_t count, bool blocks, tn_error *error) {
    void *pool = objc_autoreleasePoolPush();
    for (; queue->ended < count; queue->ended++) {
        id oldest = queue->in_flight[queue->ended % MOST_IN_FLIGHT];
        if (blocks)
            SEND(oldest, wait);
        NSUInteger status = SEND(oldest, status);
        if (status != MTLCommandBufferStatusCompleted && status != MTLCommandBufferStatusError && !blocks)
            break;
        if (status != MTLCommandBufferStatusCompleted)
            note_failure(queue, SEND(oldest, error));
        SEND(oldest, release);
    }
    objc_autoreleasePoolPop(pool);
    if (*queue->failure.message)
        return TN_FAIL(error, TN_ERROR_DEVICE_LOST, "%s", queue->failure.message);
    return queue->ended < count ? TN_ERROR_TIMEOUT : TN_OK;
}

/* A refusal may come with a part of a step already queued, so it loses the device. */
tn_status submit(tn_gpu_queue *queue, bool computes, void (*encode)(id encoder, const void *what), const void *what,
                 tn_error *error) {
    TN_TRY(settle(queue, queue->committed - least(queue->committed, MOST_IN_FLIGHT - 1), true, error));
    void *pool = objc_autoreleasePoolPush();
    id commands = SEND(queue->commands, command_buffer);
    id encoder = computes ? SEND(commands, compute_encoder) : SEND(commands, blit_encoder);
    if (encoder) {
        encode(encoder, what);
        SEND(encoder, end_encoding);
        SEND(commands, commit);
        queue->in_flight[queue->committed++ % MOST_IN_FLIGHT] = SEND(commands, retain);
    }
    objc_autoreleasePoolPop(pool);
    return encoder ? TN_OK : TN_FAIL(error, TN_ERROR_DEVICE_LOST, "Metal refuses to take more commands");
}

tn_status fence_create(tn_gpu_queue *queue, tn_gpu_fence **fence, tn_error *error) {
    (void)queue;
    return (*fence = calloc(1, sizeof **fence)) ? TN_OK : TN_FAIL_MEMORY(error);
}

static void hold(tn_gpu_fence *fence, id last) {
    void *pool = objc_autoreleasePoolPush();
    SEND(fence->last, release);
    fence->last = SEND(last, retain);
    objc_autoreleasePoolPop(pool);
}

void fence_destroy(tn_gpu_queue *queue, tn_gpu_fence *fence) {
    (void)queue;
    hold(fence, nil);
    free(fence);
}

/* Its time is now, or the end of the work before it if that is later. Metal's times are of this clock. */
tn_status fence_signal(tn_gpu_queue *queue, tn_gpu_fence *fence, tn_error *error) {
    (void)error;
    struct timespec now;
    clock_gettime(CLOCK_UPTIME_RAW, &now);
    fence->seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    fence->count = queue->committed;
    hold(fence, queue->ended < fence->count ? queue->in_flight[(fence->count - 1) % MOST_IN_FLIGHT] : nil);
    return TN_OK;
}

tn_status fence_await(tn_gpu_queue *queue, tn_gpu_fence *fence, bool blocks, tn_error *error) {
    tn_status status = settle(queue, fence->count, blocks, error);
    if (status == TN_ERROR_TIMEOUT)
        return TN_FAIL(error, status, "the work has not ended yet");
    if (status == TN_OK && fence->last) {
        void *pool = objc_autoreleasePoolPush();
        double end = SEND(fence->last, end_time);
        objc_autoreleasePoolPop(pool);
        fence->seconds = end > fence->seconds ? end : fence->seconds;
        hold(fence, nil);
    }
    return status;
}

tn_status fence_elapsed(tn_gpu_queue *queue, tn_gpu_fence *from, tn_gpu_fence *to, uint64_t *ns, tn_error *error) {
    (void)queue, (void)error;
    *ns = to->seconds > from->seconds ? (uint64_t)((to->seconds - from->seconds) * 1e9) : 0;
    return TN_OK;
}
