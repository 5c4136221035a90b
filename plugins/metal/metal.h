/* The driver for Metal 3, on Apple's own GPUs. */
#ifndef TENON_METAL_H
#define TENON_METAL_H

#include <pthread.h>
#include <stdlib.h>
#include <tenon/gpu/cuts.h>
#include <tenon/gpu/lowering.h>
#include <tenon/gpu/modules.h>

#include "apple.h"

/* The threads of a SIMD-group, on each of those GPUs. */
#define TEAM_THREADS 32

/* A device that can run the kernels. Its libraries and pipelines last until the platform stops. */
typedef struct metal_device {
    const tn_host *host;
    id gpu;
    tn_device_info info;
    tn_gpu_traits traits;
    uint64_t most_work; /* multiply-adds to a command buffer */

    pthread_mutex_t lock; /* guards the rest */
    id *libraries;        /* one for each of tn_gpu_modules, nil until it is used */
    struct pipeline *pipelines;
} metal_device;

#define MOST_DEVICES 8

struct tn_gpu_platform {
    uint32_t device_count;
    metal_device devices[MOST_DEVICES];
};

/* One buffer, which the host and the GPU share. */
struct tn_gpu_memory {
    const metal_device *device;
    id buffer;
    uint8_t *contents;
    uint64_t address, bytes;
    tn_gpu_memory *next; /* among a queue's pinned ones */
};

#define MOST_IN_FLIGHT 64

struct tn_gpu_queue {
    metal_device *device;
    id commands;
    id in_flight[MOST_IN_FLIGHT]; /* a ring of command buffers, by the two counts */
    uint64_t committed, ended;
    tn_error failure; /* of the first one that failed */
    tn_gpu_memory *pinned;
};

static inline uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* pipelines.c */

/* Compiles it if need be. The device keeps it. */
tn_status pipeline_of(metal_device *device, const tn_gpu_dispatch *dispatch, id *state, tn_error *error);
void release_pipelines(metal_device *device);

/* queue.c */

/* Commits a command buffer with one encoder, for kernels or else for copies, which `encode` fills. */
tn_status submit(tn_gpu_queue *queue, bool computes, void (*encode)(id encoder, const void *what), const void *what,
                 tn_error *error);
/* Sees the first `count` command buffers to their end. Unless it `blocks`, it may give TN_ERROR_TIMEOUT. */
tn_status settle(tn_gpu_queue *queue, uint64_t count, bool blocks, tn_error *error);

/* The functions of tn_gpu_driver. */

tn_status queue_open(tn_gpu_platform *platform, uint32_t device, tn_gpu_queue **made, tn_error *error);
void queue_close(tn_gpu_queue *queue);
void queue_drain(tn_gpu_queue *queue);
tn_status fence_create(tn_gpu_queue *queue, tn_gpu_fence **fence, tn_error *error);
void fence_destroy(tn_gpu_queue *queue, tn_gpu_fence *fence);
tn_status fence_signal(tn_gpu_queue *queue, tn_gpu_fence *fence, tn_error *error);
tn_status fence_await(tn_gpu_queue *queue, tn_gpu_fence *fence, bool blocks, tn_error *error);
tn_status fence_elapsed(tn_gpu_queue *queue, tn_gpu_fence *from, tn_gpu_fence *to, uint64_t *ns, tn_error *error);

tn_status memory_allocate(tn_gpu_queue *queue, uint64_t bytes, tn_gpu_memory **made, tn_error *error);
void memory_release(tn_gpu_queue *queue, tn_gpu_memory *memory);
void *memory_mapping(tn_gpu_queue *queue, tn_gpu_memory *memory);
tn_status memory_allocate_pinned(tn_gpu_queue *queue, uint64_t bytes, void **contents, tn_error *error);
void memory_release_pinned(tn_gpu_queue *queue, void *contents);
tn_status memory_upload(tn_gpu_queue *queue, tn_gpu_place to, const void *from, uint64_t bytes, tn_error *error);
tn_status memory_download(tn_gpu_queue *queue, void *to, tn_gpu_place from, uint64_t bytes, tn_error *error);
tn_status memory_zero(tn_gpu_queue *queue, tn_gpu_place to, uint64_t bytes, tn_error *error);
tn_status memory_copy(tn_gpu_queue *queue, tn_gpu_place to, tn_gpu_place from, uint64_t bytes, tn_error *error);

tn_status recording_make(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                         tn_gpu_recording **made, tn_error *error);
void recording_erase(tn_gpu_queue *queue, tn_gpu_recording *recording);
tn_status recording_replay(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error);

#endif
