/* Submitting work in order, and learning that it has ended. */
#include "objects.h"

void add_barrier(const vulkan_calls *vk, VkCommandBuffer commands, bool of_transfers) {
    VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT,
                               VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    if (of_transfers) {
        stages |= VK_PIPELINE_STAGE_TRANSFER_BIT;
        barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
        barrier.dstAccessMask |=
            VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_UNIFORM_READ_BIT;
    }
    vk->CmdPipelineBarrier(commands, stages, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

/* Work that was promised is missing or has failed, so whatever the cause, the queue is lost. */
static tn_status check_work(tn_gpu_queue *queue, VkResult result, const char *doing, tn_error *error) {
    if (!queue->is_lost && check(result, doing, &queue->cause) != TN_OK)
        queue->is_lost = true;
    return queue->is_lost ? TN_FAIL(error, TN_ERROR_DEVICE_LOST, "%s", queue->cause.message) : TN_OK;
}

static tn_status await_submitted(tn_gpu_queue *queue, uint64_t batch, bool blocks, tn_error *error) {
    if (queue->is_lost || batch <= queue->ended)
        return check_work(queue, VK_SUCCESS, "", error);
    VkSemaphoreWaitInfo wanted = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                  .semaphoreCount = 1,
                                  .pSemaphores = &queue->timeline,
                                  .pValues = &batch};
    VkResult result;
    do
        result = queue->vk->WaitSemaphores(queue->device->handle, &wanted, blocks ? UINT64_MAX : 0);
    while (result == VK_TIMEOUT && blocks);
    if (result == VK_TIMEOUT)
        return TN_FAIL(error, TN_ERROR_TIMEOUT, "the work has not ended yet");
    TN_TRY(check_work(queue, result, "the work failed", error));
    queue->ended = batch;
    return TN_OK;
}

tn_status open_batch(tn_gpu_queue *queue, const tn_gpu_touch *touches, uint32_t count, VkCommandBuffer *commands,
                     tn_error *error) {
    uint64_t batch = queue->submitted + 1;
    *commands = queue->batches[batch % BATCHES];
    TN_TRY(await_submitted(queue, batch - least(batch, BATCHES), true, error));
    if (!queue->is_open) {
        VkCommandBufferBeginInfo once = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                         .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
        TN_TRY(check_work(queue, queue->vk->BeginCommandBuffer(*commands, &once), "cannot begin commands", error));
        queue->is_open = true;
    }
    if (count && tn_gpu_touches_need_barrier(&queue->hazards, touches, count))
        add_barrier(queue->vk, *commands, true);
    return TN_OK;
}

tn_status submit_batch(tn_gpu_queue *queue, VkCommandBuffer commands, tn_error *error) {
    uint64_t batch = queue->submitted + 1;
    VkCommandBuffer both[] = {queue->batches[batch % BATCHES], commands};
    VkTimelineSemaphoreSubmitInfo value = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                           .signalSemaphoreValueCount = 1,
                                           .pSignalSemaphoreValues = &batch};
    VkSubmitInfo work = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .pNext = &value,
                         .commandBufferCount = queue->is_open + (commands != VK_NULL_HANDLE),
                         .pCommandBuffers = both + !queue->is_open,
                         .signalSemaphoreCount = queue->is_open,
                         .pSignalSemaphores = &queue->timeline};
    value.signalSemaphoreValueCount = work.signalSemaphoreCount;
    VkResult result = queue->is_open && !queue->is_lost ? queue->vk->EndCommandBuffer(both[0]) : VK_SUCCESS;
    TN_TRY(check_work(queue, result, "cannot end commands", error));
    pthread_mutex_lock(&queue->device->submitting);
    result = queue->vk->QueueSubmit(queue->device->queue, 1, &work, VK_NULL_HANDLE);
    pthread_mutex_unlock(&queue->device->submitting);
    TN_TRY(check_work(queue, result, "cannot submit work", error));
    queue->submitted += queue->is_open;
    queue->is_open = queue->is_urgent = false;
    queue->gathered = 0;
    return TN_OK;
}

tn_status await_batch(tn_gpu_queue *queue, uint64_t batch, bool blocks, tn_error *error) {
    if (batch > queue->submitted) {
        VkCommandBuffer commands;
        TN_TRY(open_batch(queue, NULL, 0, &commands, error));
        TN_TRY(submit_batch(queue, VK_NULL_HANDLE, error));
    }
    return await_submitted(queue, batch, blocks, error);
}

void drain_queue(tn_gpu_queue *queue) {
    pthread_mutex_lock(&queue->device->submitting);
    queue->vk->QueueWaitIdle(queue->device->queue);
    pthread_mutex_unlock(&queue->device->submitting);
}
