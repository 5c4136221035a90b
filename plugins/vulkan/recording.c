/* Dispatches as command buffers, which are recorded once. Each buffer is a submission that is short enough for a
 * desktop's watchdog. What the kernels are given is in one block of device memory for each dispatch. */
#include "objects.h"

/* A multiple of any device's alignment for uniform buffers. */
#define BLOCK_STRIDE 512
_Static_assert(sizeof(tn_gpu_block) <= BLOCK_STRIDE, "a block fits its stride");

struct tn_gpu_recording {
    tn_gpu_memory *blocks;
    VkDescriptorPool pool;
    VkDescriptorSet set;
    VkCommandBuffer *parts;
    uint32_t part_count;
    uint64_t last_batch; /* that ends after all that uses it */
};

typedef struct recorder {
    tn_gpu_queue *queue;
    tn_gpu_recording *made;
    VkCommandBuffer commands; /* the last part */
    tn_gpu_cutter cutter;
    VkPipeline bound;
} recorder;

static uint64_t address_of(const tn_gpu_memory *memory) {
    return memory->block->address + memory->offset;
}

static tn_status send_blocks(tn_gpu_queue *queue, tn_gpu_recording *self, const tn_gpu_dispatch *dispatches,
                             uint32_t count, tn_error *error) {
    tn_gpu_touch touch = {.bytes = (uint64_t)count * BLOCK_STRIDE, .writes = true};
    VkCommandBuffer commands;
    TN_TRY(memory_allocate(queue, touch.bytes, &self->blocks, error));
    touch.place.memory = self->blocks;
    TN_TRY(open_batch(queue, &touch, 1, &commands, error));
    self->last_batch = queue->submitted + 1;
    for (uint32_t step = 0; step < count; step++) {
        tn_gpu_block block = tn_gpu_block_of(&dispatches[step], address_of);
        queue->vk->CmdUpdateBuffer(commands, self->blocks->block->buffer,
                                   self->blocks->offset + (uint64_t)step * BLOCK_STRIDE, sizeof block, &block);
    }
    return TN_OK;
}

static tn_status describe_blocks(const vulkan_device *device, tn_gpu_recording *self, tn_error *error) {
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
    VkDescriptorPoolCreateInfo room = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = 1,
                                       .poolSizeCount = 1,
                                       .pPoolSizes = &size};
    VkDescriptorPool pool;
    TN_TRY(check(device->vk->CreateDescriptorPool(device->handle, &room, NULL, &pool), "cannot make descriptors",
                 error));
    self->pool = pool;
    VkDescriptorSetAllocateInfo wanted = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, pool, 1,
                                          &device->set_layout};
    TN_TRY(check(device->vk->AllocateDescriptorSets(device->handle, &wanted, &self->set), "cannot make descriptors",
                 error));
    VkDescriptorBufferInfo first = {self->blocks->block->buffer, self->blocks->offset, sizeof(tn_gpu_block)};
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = self->set,
                                  .descriptorCount = 1,
                                  .descriptorType = size.type,
                                  .pBufferInfo = &first};
    device->vk->UpdateDescriptorSets(device->handle, 1, &write, 0, NULL);
    return TN_OK;
}

static tn_status end_part(const recorder *self, tn_error *error) {
    return check(self->commands ? self->queue->vk->EndCommandBuffer(self->commands) : VK_SUCCESS,
                 "cannot record commands", error);
}

static tn_status begin_part(recorder *self, tn_error *error) {
    const tn_gpu_queue *queue = self->queue;
    tn_gpu_recording *made = self->made;
    TN_TRY(end_part(self, error));
    VkCommandBuffer *parts = realloc(made->parts, (made->part_count + 1) * sizeof(VkCommandBuffer));
    if (!parts)
        return TN_FAIL_MEMORY(error);
    made->parts = parts;
    VkCommandBufferAllocateInfo wanted = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, queue->pool,
                                          VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    TN_TRY(check(queue->vk->AllocateCommandBuffers(queue->device->handle, &wanted, &self->commands),
                 "cannot record commands", error));
    parts[made->part_count++] = self->commands;
    self->bound = VK_NULL_HANDLE;
    /* A step may be queued again before it has ended. */
    VkCommandBufferBeginInfo often = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
    return check(queue->vk->BeginCommandBuffer(self->commands, &often), "cannot record commands", error);
}

static tn_status add_dispatch(recorder *self, const tn_gpu_dispatch *dispatch, uint32_t step, tn_error *error) {
    const vulkan_calls *vk = self->queue->vk;
    vulkan_device *device = self->queue->device;
    VkPipeline pipeline;
    TN_TRY(pipeline_of(device, dispatch, &pipeline, error));
    uint32_t offset = step * BLOCK_STRIDE;
    for (tn_gpu_cut cut = {0}; tn_gpu_next_cut(&self->cutter, dispatch, &cut);) {
        if (cut.follows_break)
            TN_TRY(begin_part(self, error));
        if (self->bound != pipeline)
            vk->CmdBindPipeline(self->commands, VK_PIPELINE_BIND_POINT_COMPUTE, self->bound = pipeline);
        vk->CmdBindDescriptorSets(self->commands, VK_PIPELINE_BIND_POINT_COMPUTE, device->layout, 0, 1,
                                  &self->made->set, 1, &offset);
        vk->CmdPushConstants(self->commands, device->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof cut.range,
                             &cut.range);
        vk->CmdDispatch(self->commands, cut.group_count, 1, 1);
    }
    return TN_OK;
}

/* Barriers reach across submissions, so a cut needs none. */
static tn_status record(tn_gpu_queue *queue, tn_gpu_recording *made, const tn_gpu_dispatch *dispatches,
                        uint32_t count, tn_error *error) {
    const vulkan_device *device = queue->device;
    recorder self = {.queue = queue,
                     .made = made,
                     .cutter = {.most_work = device->submission_work,
                                .most_cuts = UINT32_MAX,
                                .most_groups = device->properties.limits.maxComputeWorkGroupCount[0],
                                .least_groups = device->traits.unit_count}};
    tn_gpu_hazards hazards = {0};
    TN_TRY(send_blocks(queue, made, dispatches, count, error));
    TN_TRY(describe_blocks(device, made, error));
    TN_TRY(begin_part(&self, error));
    add_barrier(queue->vk, self.commands, true);
    for (uint32_t step = 0; step < count; step++) {
        if (tn_gpu_needs_barrier(&hazards, &dispatches[step]))
            add_barrier(queue->vk, self.commands, false);
        TN_TRY(add_dispatch(&self, &dispatches[step], step, error));
    }
    return end_part(&self, error);
}

tn_status recording_make(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                         tn_gpu_recording **recording, tn_error *error) {
    tn_gpu_recording *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    tn_status status = record(queue, made, dispatches, count, error);
    save_pipelines(queue->device);
    if (status == TN_OK)
        *recording = made;
    else
        recording_erase(queue, made);
    return status;
}

void recording_erase(tn_gpu_queue *queue, tn_gpu_recording *recording) {
    if (await_batch(queue, recording->last_batch, true, NULL) != TN_OK)
        drain_queue(queue);
    if (recording->part_count)
        queue->vk->FreeCommandBuffers(queue->device->handle, queue->pool, recording->part_count, recording->parts);
    queue->vk->DestroyDescriptorPool(queue->device->handle, recording->pool, NULL);
    if (recording->blocks)
        memory_release(queue, recording->blocks);
    free(recording->parts);
    free(recording);
}

/* Drivers join what one call submits, so each part has a call of its own. */
tn_status recording_replay(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error) {
    for (uint32_t i = 0; i < recording->part_count; i++)
        TN_TRY(submit_batch(queue, recording->parts[i], error));
    recording->last_batch = queue->submitted + 1;
    queue->hazards.unknown = queue->is_urgent = true;
    return TN_OK;
}
