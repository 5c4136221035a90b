/* Launches, ready to be encoded. A command buffer serves once, so each replay encodes them anew, in parts: the GPU
 * starts on one while the host encodes the next, and none is long enough to hold up the display. */
#include "metal.h"

/* The buffer indices that translate.cmake gives every kernel. */
enum { LAUNCH_INDEX, RANGE_INDEX };

enum { MOST_LAUNCHES = 64 }; /* of one part */
enum { LEAST_GROUPS_TO_A_UNIT = 8 };

typedef struct launch {
    id pipeline;
    uint32_t thread_count;
    tn_gpu_cut cut;
    tn_gpu_block block;
    /* Kernels reach memory by address, so Metal has to be told of it. These are new to the part. */
    uint32_t buffer_count;
    id buffers[TN_GPU_PLACES];
} launch;

struct tn_gpu_recording {
    size_t count;
    launch launches[];
};

typedef struct part {
    const launch *first, *end;
} part;

static tn_gpu_cutter cutter_of(const metal_device *device) {
    return (tn_gpu_cutter){.most_work = device->most_work,
                           .most_cuts = MOST_LAUNCHES,
                           .most_groups = UINT32_MAX,
                           .least_groups = LEAST_GROUPS_TO_A_UNIT * device->traits.unit_count};
}

static uint64_t address_of(const tn_gpu_memory *memory) {
    return memory->address;
}

static bool is_declared(const launch *first, const launch *last, id buffer) {
    for (const launch *each = first; each <= last; each++)
        for (uint32_t i = 0; i < each->buffer_count; i++)
            if (each->buffers[i] == buffer)
                return true;
    return false;
}

static void declare_buffers(launch *self, const launch *first_of_part, const tn_gpu_dispatch *dispatch) {
    for (uint32_t i = 0; i < TN_GPU_PLACES; i++) {
        const tn_gpu_memory *memory = dispatch->places[i].memory;
        if (memory && !is_declared(first_of_part, self, memory->buffer))
            self->buffers[self->buffer_count++] = memory->buffer;
    }
}

static tn_status fill(tn_gpu_recording *self, metal_device *device, const tn_gpu_dispatch *dispatches,
                      uint32_t count, tn_error *error) {
    launch *next = self->launches, *first_of_part = next;
    tn_gpu_cutter cutter = cutter_of(device);
    for (const tn_gpu_dispatch *dispatch = dispatches; dispatch < dispatches + count; dispatch++) {
        id pipeline;
        TN_TRY(pipeline_of(device, dispatch, &pipeline, error));
        for (tn_gpu_cut cut = {0}; tn_gpu_next_cut(&cutter, dispatch, &cut); next++) {
            *next = (launch){.pipeline = pipeline,
                             .thread_count = dispatch->thread_count,
                             .cut = cut,
                             .block = tn_gpu_block_of(dispatch, address_of)};
            first_of_part = cut.follows_break ? next : first_of_part;
            declare_buffers(next, first_of_part, dispatch);
        }
    }
    return TN_OK;
}

tn_status recording_make(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                         tn_gpu_recording **made, tn_error *error) {
    size_t launch_count = 0;
    tn_gpu_cutter cutter = cutter_of(queue->device);
    for (uint32_t i = 0; i < count; i++)
        for (tn_gpu_cut cut = {0}; tn_gpu_next_cut(&cutter, &dispatches[i], &cut);)
            launch_count++;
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
static void encode_part(id encoder, const void *what) {
    const part *self = what;
    for (const launch *next = self->first; next < self->end; next++) {
        if (next->buffer_count)
            SEND(encoder, use_resources, next->buffers, next->buffer_count,
                 MTLResourceUsageRead | MTLResourceUsageWrite);
        if (next == self->first || next->pipeline != next[-1].pipeline)
            SEND(encoder, set_pipeline, next->pipeline);
        SEND(encoder, set_bytes, &next->block, sizeof next->block, LAUNCH_INDEX);
        SEND(encoder, set_bytes, &next->cut.range, sizeof next->cut.range, RANGE_INDEX);
        SEND(encoder, dispatch, (MTLSize){next->cut.group_count, 1, 1}, (MTLSize){next->thread_count, 1, 1});
    }
}

tn_status recording_replay(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error) {
    const launch *end = recording->launches + recording->count;
    for (part next = {.end = recording->launches}; next.end < end;) {
        next.first = next.end++;
        while (next.end < end && !next.end->cut.follows_break)
            next.end++;
        TN_TRY(submit(queue, true, encode_part, &next, error));
    }
    return TN_OK;
}
