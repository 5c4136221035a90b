/* Launches, ready to be encoded. A command buffer serves once, so each replay encodes them anew, in parts: the GPU
 * starts on one while the host encodes the next, and none is long enough to hold up the display. */
#include "metal.h"

/* The buffer indices that translate.cmake gives every kernel. */
enum { LAUNCH_INDEX, RANGE_INDEX };

enum { MOST_LAUNCHES = 64 }; /* of one part */
/* A launch is not cut into ranges that would leave cores idle. */
enum { LEAST_GROUPS_TO_A_UNIT = 8 };

/* A range of a dispatch's groups. */
typedef struct launch {
    id pipeline;
    uint32_t group_count, thread_count;
    bool ends_part;
    /* Kernels reach memory by address, so Metal has to be told of it. These are new to the part. */
    uint32_t buffer_count;
    id buffers[TN_GPU_PLACES];
    struct {
        uint64_t places[TN_GPU_PLACES];
        uint32_t arguments[TN_GPU_ARGUMENT_BYTES / 4];
    } block;
    struct {
        uint32_t first_group, group_count;
    } range;
} launch;

struct tn_gpu_recording {
    size_t count;
    launch launches[];
};

static uint32_t count_ranges(const metal_device *device, const tn_gpu_dispatch *dispatch) {
    uint64_t count = least((dispatch->work + device->most_work - 1) / device->most_work,
                           dispatch->group_count / (LEAST_GROUPS_TO_A_UNIT * device->traits.unit_count));
    return count ? (uint32_t)count : dispatch->group_count > 0;
}

static bool is_declared(const launch *first, const launch *last, id buffer) {
    for (const launch *each = first; each <= last; each++)
        for (uint32_t i = 0; i < each->buffer_count; i++)
            if (each->buffers[i] == buffer)
                return true;
    return false;
}

static void fill_block(launch *self, const launch *first_of_part, const tn_gpu_dispatch *dispatch) {
    memcpy(self->block.arguments, dispatch->arguments, dispatch->argument_bytes);
    for (uint32_t i = 0; i < TN_GPU_PLACES; i++) {
        const tn_gpu_memory *memory = dispatch->places[i].memory;
        self->block.places[i] = memory ? memory->address + dispatch->places[i].offset : 0;
        if (memory && !is_declared(first_of_part, self, memory->buffer))
            self->buffers[self->buffer_count++] = memory->buffer;
    }
}

static tn_status fill(tn_gpu_recording *self, metal_device *device, const tn_gpu_dispatch *dispatches,
                      uint32_t count, tn_error *error) {
    launch *next = self->launches, *first_of_part = next;
    uint64_t work = 0;
    for (const tn_gpu_dispatch *dispatch = dispatches; dispatch < dispatches + count; dispatch++) {
        id pipeline;
        TN_TRY(pipeline_of(device, dispatch, &pipeline, error));
        for (uint64_t i = 0, range_count = count_ranges(device, dispatch); i < range_count; i++, next++) {
            uint64_t own_work = dispatch->work / range_count;
            if (next > first_of_part &&
                (work + own_work > device->most_work || next - first_of_part == MOST_LAUNCHES)) {
                next[-1].ends_part = true;
                first_of_part = next;
                work = 0;
            }
            work += own_work;
            uint32_t first = (uint32_t)(dispatch->group_count * i / range_count);
            *next = (launch){.pipeline = pipeline,
                             .group_count = (uint32_t)(dispatch->group_count * (i + 1) / range_count) - first,
                             .thread_count = dispatch->thread_count,
                             .ends_part = next + 1 == self->launches + self->count,
                             .range = {first, dispatch->group_count}};
            fill_block(next, first_of_part, dispatch);
        }
    }
    return TN_OK;
}

tn_status recording_make(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                         tn_gpu_recording **made, tn_error *error) {
    size_t launch_count = 0;
    for (uint32_t i = 0; i < count; i++)
        launch_count += count_ranges(queue->device, &dispatches[i]);
    tn_gpu_recording *self = calloc(1, sizeof *self + launch_count * sizeof(launch));
    if (!self)
        return TN_FAIL_MEMORY(error);
    self->count = launch_count;
    tn_status status = fill(self, queue->device, dispatches, count, error);
    if (status == TN_OK)
        *made = self;
    else
        free(self);
    return status;
}

void recording_erase(tn_gpu_queue *queue, tn_gpu_recording *recording) {
    (void)queue;
    free(recording);
}

/* The encoder is serial: a launch sees all that those before it wrote. */
static void encode_part(id encoder, const void *first) {
    const launch *next = first;
    do {
        if (next->buffer_count)
            SEND(encoder, use_resources, next->buffers, next->buffer_count,
                 MTLResourceUsageRead | MTLResourceUsageWrite);
        if (next == first || next->pipeline != next[-1].pipeline)
            SEND(encoder, set_pipeline, next->pipeline);
        SEND(encoder, set_bytes, &next->block, sizeof next->block, LAUNCH_INDEX);
        SEND(encoder, set_bytes, &next->range, sizeof next->range, RANGE_INDEX);
        SEND(encoder, dispatch, (MTLSize){next->group_count, 1, 1}, (MTLSize){next->thread_count, 1, 1});
    } while (!next++->ends_part);
}

tn_status recording_replay(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error) {
    for (size_t i = 0; i < recording->count; i++)
        if (i == 0 || recording->launches[i - 1].ends_part)
            TN_TRY(submit(queue, true, encode_part, &recording->launches[i], error));
    return TN_OK;
}
