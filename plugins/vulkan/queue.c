/* Transfers, fences and the driver's table. Devices share no memory, so copies between them go through the host. */
#include "objects.h"

#include <time.h>

/* From this much, a batch of uploads is worth a submission, so that the device copies while the host reads on. */
#define ENOUGH_BYTES (256u << 10)

struct tn_gpu_fence {
    uint32_t query;
    uint64_t batch;
    uint64_t passed_ns; /* when the host first saw it, for queues without timestamps */
};

static void close_queue(tn_gpu_queue *queue) {
    VkDevice device = queue->device->handle;
    queue->vk->DestroyQueryPool(device, queue->timestamps, NULL);
    queue->vk->DestroySemaphore(device, queue->timeline, NULL);
    queue->vk->DestroyCommandPool(device, queue->pool, NULL);
    free(queue);
}

static tn_status furnish(tn_gpu_queue *queue, tn_error *error) {
    const vulkan_calls *vk = queue->vk;
    VkDevice device = queue->device->handle;
    const char *doing = "cannot make a queue";
    VkCommandPoolCreateInfo commands = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                        VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queue->device->family};
    VkCommandPool pool;
    TN_TRY(check(vk->CreateCommandPool(device, &commands, NULL, &pool), doing, error));
    queue->pool = pool;
    VkCommandBufferAllocateInfo batches = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, pool,
                                           VK_COMMAND_BUFFER_LEVEL_PRIMARY, BATCHES};
    TN_TRY(check(vk->AllocateCommandBuffers(device, &batches, queue->batches), doing, error));
    VkSemaphoreTypeCreateInfo kind = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, NULL,
                                      VK_SEMAPHORE_TYPE_TIMELINE, 0};
    VkSemaphoreCreateInfo semaphore = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &kind, 0};
    VkSemaphore timeline;
    TN_TRY(check(vk->CreateSemaphore(device, &semaphore, NULL, &timeline), doing, error));
    queue->timeline = timeline;
    VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = MOST_FENCES};
    VkQueryPool timestamps = VK_NULL_HANDLE;
    if (queue->device->timestamp_bits)
        TN_TRY(check(vk->CreateQueryPool(device, &queries, NULL, &timestamps), doing, error));
    queue->timestamps = timestamps;
    return TN_OK;
}

static tn_status open_queue(tn_gpu_platform *platform, uint32_t index, tn_gpu_queue **made, tn_error *error) {
    TN_TRY(open_context(&platform->devices[index], error));
    tn_gpu_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return TN_FAIL_MEMORY(error);
    queue->device = &platform->devices[index];
    queue->vk = &platform->vk;
    tn_status status = furnish(queue, error);
    if (status == TN_OK)
        *made = queue;
    else
        close_queue(queue);
    return status;
}

static tn_gpu_place in_ring(tn_gpu_queue *queue, const void *bytes) {
    return (tn_gpu_place){&queue->ring, (const uint8_t *)bytes - queue->ring.block->mapping};
}

static tn_status add_copy(tn_gpu_queue *queue, tn_gpu_place to, tn_gpu_place from, uint64_t bytes,
                          VkCommandBuffer *commands, tn_error *error) {
    tn_gpu_touch touches[] = {{to, bytes, true}, {from, bytes, false}};
    TN_TRY(open_batch(queue, touches, 2, commands, error));
    VkBufferCopy region = {from.memory->offset + from.offset, to.memory->offset + to.offset, bytes};
    queue->vk->CmdCopyBuffer(*commands, from.memory->block->buffer, to.memory->block->buffer, 1, &region);
    queue->gathered += bytes;
    return TN_OK;
}

static tn_status upload(tn_gpu_queue *queue, tn_gpu_place to, const void *from, uint64_t bytes, tn_error *error) {
    VkCommandBuffer commands;
    return add_copy(queue, to, in_ring(queue, from), bytes, &commands, error);
}

static tn_status download(tn_gpu_queue *queue, void *to, tn_gpu_place from, uint64_t bytes, tn_error *error) {
    VkCommandBuffer commands;
    TN_TRY(add_copy(queue, in_ring(queue, to), from, bytes, &commands, error));
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                               VK_ACCESS_HOST_READ_BIT};
    queue->vk->CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                                  &barrier, 0, NULL, 0, NULL);
    queue->is_urgent = true;
    return TN_OK;
}

static tn_status zero(tn_gpu_queue *queue, tn_gpu_place to, uint64_t bytes, tn_error *error) {
    VkCommandBuffer commands;
    TN_TRY(open_batch(queue, &(tn_gpu_touch){to, bytes, true}, 1, &commands, error));
    queue->vk->CmdFillBuffer(commands, to.memory->block->buffer, to.memory->offset + to.offset, bytes, 0);
    queue->gathered += bytes;
    return TN_OK;
}

static tn_status create_fence(tn_gpu_queue *queue, tn_gpu_fence **fence, tn_error *error) {
    const bool *vacant = memchr(queue->fence_is_taken, false, MOST_FENCES);
    if (!vacant || !(*fence = calloc(1, sizeof **fence)))
        return TN_FAIL_MEMORY(error);
    (*fence)->query = vacant - queue->fence_is_taken;
    queue->fence_is_taken[(*fence)->query] = true;
    return TN_OK;
}

static void destroy_fence(tn_gpu_queue *queue, tn_gpu_fence *fence) {
    queue->fence_is_taken[fence->query] = false;
    free(fence);
}

static tn_status signal_fence(tn_gpu_queue *queue, tn_gpu_fence *fence, tn_error *error) {
    VkCommandBuffer commands;
    TN_TRY(open_batch(queue, NULL, 0, &commands, error));
    if (queue->timestamps) {
        queue->vk->CmdResetQueryPool(commands, queue->timestamps, fence->query, 1);
        queue->vk->CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queue->timestamps,
                                     fence->query);
    }
    fence->batch = queue->submitted + 1;
    fence->passed_ns = 0;
    return queue->is_urgent || queue->gathered >= ENOUGH_BYTES ? submit_batch(queue, VK_NULL_HANDLE, error) : TN_OK;
}

static tn_status await(tn_gpu_queue *queue, tn_gpu_fence *fence, bool blocks, tn_error *error) {
    TN_TRY(await_batch(queue, fence->batch, blocks, error));
    struct timespec now;
    if (!queue->timestamps && !fence->passed_ns && clock_gettime(CLOCK_MONOTONIC, &now) == 0)
        fence->passed_ns = (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
    return TN_OK;
}

static tn_status elapsed(tn_gpu_queue *queue, tn_gpu_fence *from, tn_gpu_fence *to, uint64_t *ns, tn_error *error) {
    const vulkan_device *device = queue->device;
    uint64_t ticks[2];
    *ns = to->passed_ns - from->passed_ns;
    if (!queue->timestamps)
        return TN_OK;
    for (int i = 0; i < 2; i++)
        TN_TRY(check(queue->vk->GetQueryPoolResults(device->handle, queue->timestamps, (i ? to : from)->query, 1,
                                                    sizeof *ticks, &ticks[i], sizeof *ticks,
                                                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                     "cannot time the work", error));
    /* The counter wraps. */
    uint64_t mask = UINT64_MAX >> (64 - device->timestamp_bits), passed = (ticks[1] - ticks[0]) & mask;
    *ns = passed > INT64_MAX ? 0 : (uint64_t)((double)passed * device->properties.limits.timestampPeriod);
    return TN_OK;
}

const tn_gpu_driver tn_gpu_this_driver = {
    .start = platform_start,
    .stop = platform_stop,
    .describe = platform_describe,
    .open = open_queue,
    .close = close_queue,
    .allocate = memory_allocate,
    .release = memory_release,
    .mapping = memory_mapping,
    .allocate_pinned = ring_allocate,
    .release_pinned = ring_release,
    .record = recording_make,
    .erase = recording_erase,
    .replay = recording_replay,
    .upload = upload,
    .download = download,
    .zero = zero,
    .create_fence = create_fence,
    .destroy_fence = destroy_fence,
    .signal = signal_fence,
    .await = await,
    .elapsed = elapsed,
    .drain = drain_queue,
};
