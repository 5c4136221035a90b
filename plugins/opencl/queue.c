/* Memory and work. Each device has a context of its own, so copies between devices go through the host. */
#include "opencl.h"

/* A launch has a kernel object of its own, which keeps its arguments. */
typedef struct launch {
    cl_kernel kernel;
    size_t items, group_items;
} launch;

struct tn_gpu_recording {
    uint32_t count;
    launch launches[];
};

struct tn_gpu_fence {
    cl_event marker; /* NULL until it is signalled */
};

static tn_status open_queue(tn_gpu_platform *platform, uint32_t index, tn_gpu_queue **made, tn_error *error) {
    opencl_device *device = &platform->devices[index];
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)device->vendor, 0};
    cl_int result = CL_SUCCESS;
    pthread_mutex_lock(&device->lock);
    if (!device->context)
        device->context = clCreateContext(properties, 1, &device->id, NULL, NULL, &result);
    pthread_mutex_unlock(&device->lock);
    TN_TRY(check(result, "cannot make a context", error));

    tn_gpu_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return TN_FAIL_MEMORY(error);
    *queue = (tn_gpu_queue){device,
                            clCreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &result)};
    if (result == CL_SUCCESS)
        *made = queue;
    else
        free(queue);
    return check(result, "cannot make a queue", error);
}

static void close_queue(tn_gpu_queue *queue) {
    clReleaseCommandQueue(queue->commands);
    free(queue);
}

static void release(tn_gpu_queue *queue, tn_gpu_memory *memory) {
    if (memory->buffer)
        clReleaseMemObject(memory->buffer);
    queue->device->allocated -= memory->bytes;
    free(memory);
}

/* Drivers find room for a buffer when it is first used. Moving it to the device brings a refusal forward. */
static tn_status allocate(tn_gpu_queue *queue, uint64_t bytes, tn_gpu_memory **made, tn_error *error) {
    opencl_device *device = queue->device;
    tn_gpu_memory *memory = malloc(sizeof *memory);
    if (!memory)
        return TN_FAIL_MEMORY(error);
    *memory = (tn_gpu_memory){.bytes = bytes};
    cl_int result = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (atomic_fetch_add(&device->allocated, bytes) + bytes <= device->info.memory_total)
        memory->buffer = clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, NULL, &result);
    if (result == CL_SUCCESS)
        result = clEnqueueMigrateMemObjects(queue->commands, 1, &memory->buffer,
                                            CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
    if (result == CL_SUCCESS)
        *made = memory;
    else
        release(queue, memory);
    return check(result, "cannot allocate", error);
}

static tn_status resolve(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatch, launch *self, tn_error *error) {
    cl_program program;
    TN_TRY(program_of(queue->device, dispatch->module, &program, error));
    cl_int result;
    *self = (launch){clCreateKernel(program, dispatch->kernel, &result),
                     (size_t)dispatch->group_count * dispatch->thread_count, dispatch->thread_count};
    cl_ulong offsets[TN_GPU_PLACES];
    for (cl_uint i = 0; i < TN_GPU_PLACES && result == CL_SUCCESS; i++) {
        const tn_gpu_place *place = &dispatch->places[i];
        cl_mem buffer = place->memory ? place->memory->buffer : NULL;
        offsets[i] = place->offset;
        result = clSetKernelArg(self->kernel, i, sizeof(cl_mem), &buffer);
    }
    if (result == CL_SUCCESS)
        result = clSetKernelArg(self->kernel, TN_GPU_PLACES, sizeof offsets, offsets);
    if (result == CL_SUCCESS)
        result = clSetKernelArg(self->kernel, TN_GPU_PLACES + 1, dispatch->argument_bytes, dispatch->arguments);
    return check(result, dispatch->kernel, error);
}

static void erase(tn_gpu_queue *queue, tn_gpu_recording *recording) {
    (void)queue;
    for (uint32_t i = 0; i < recording->count && recording->launches[i].kernel; i++)
        clReleaseKernel(recording->launches[i].kernel);
    free(recording);
}

static tn_status record(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                        tn_gpu_recording **recording, tn_error *error) {
    tn_gpu_recording *self = calloc(1, sizeof *self + count * sizeof(launch));
    if (!self)
        return TN_FAIL_MEMORY(error);
    self->count = count;
    tn_status status = TN_OK;
    for (uint32_t i = 0; i < count && status == TN_OK; i++)
        status = resolve(queue, &dispatches[i], &self->launches[i], error);
    if (status == TN_OK)
        *recording = self;
    else
        erase(queue, self);
    return status;
}

static tn_status replay(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error) {
    for (const launch *next = recording->launches; next < recording->launches + recording->count; next++) {
        cl_int result = clEnqueueNDRangeKernel(queue->commands, next->kernel, 1, NULL, &next->items,
                                               &next->group_items, 0, NULL, NULL);
        if (result != CL_SUCCESS) {
            char doing[128] = "cannot launch ";
            size_t length = strlen(doing);
            clGetKernelInfo(next->kernel, CL_KERNEL_FUNCTION_NAME, sizeof doing - length - 1, doing + length, NULL);
            return check(result, doing, error);
        }
    }
    return TN_OK;
}

static tn_status upload(tn_gpu_queue *queue, tn_gpu_place to, const void *from, uint64_t bytes, tn_error *error) {
    return check(
        clEnqueueWriteBuffer(queue->commands, to.memory->buffer, CL_FALSE, to.offset, bytes, from, 0, NULL, NULL),
        "cannot upload", error);
}

static tn_status download(tn_gpu_queue *queue, void *to, tn_gpu_place from, uint64_t bytes, tn_error *error) {
    return check(
        clEnqueueReadBuffer(queue->commands, from.memory->buffer, CL_FALSE, from.offset, bytes, to, 0, NULL, NULL),
        "cannot download", error);
}

static tn_status zero(tn_gpu_queue *queue, tn_gpu_place to, uint64_t bytes, tn_error *error) {
    static const cl_uint zeros[4];
    return check(clEnqueueFillBuffer(queue->commands, to.memory->buffer, zeros, sizeof zeros, to.offset, bytes, 0,
                                     NULL, NULL),
                 "cannot clear memory", error);
}

static tn_status create_fence(tn_gpu_queue *queue, tn_gpu_fence **fence, tn_error *error) {
    (void)queue;
    return (*fence = calloc(1, sizeof **fence)) ? TN_OK : TN_FAIL_MEMORY(error);
}

static void destroy_fence(tn_gpu_queue *queue, tn_gpu_fence *fence) {
    (void)queue;
    if (fence->marker)
        clReleaseEvent(fence->marker);
    free(fence);
}

static tn_status signal_fence(tn_gpu_queue *queue, tn_gpu_fence *fence, tn_error *error) {
    cl_event marker;
    TN_TRY(check(clEnqueueMarkerWithWaitList(queue->commands, 0, NULL, &marker), "cannot mark the queue", error));
    if (fence->marker)
        clReleaseEvent(fence->marker);
    fence->marker = marker;
    return check(clFlush(queue->commands), "cannot start the work", error);
}

/* After a command has failed, OpenCL promises nothing of its context. */
static tn_status await(tn_gpu_queue *queue, tn_gpu_fence *fence, bool blocks, tn_error *error) {
    (void)queue;
    if (!fence->marker)
        return TN_OK;
    cl_int state = CL_COMPLETE, waited = blocks ? clWaitForEvents(1, &fence->marker) : CL_SUCCESS;
    cl_int asked = clGetEventInfo(fence->marker, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    if (check(state < 0 ? state : waited ? waited : asked, "the work failed", error) != TN_OK)
        return TN_ERROR_DEVICE_LOST;
    return state == CL_COMPLETE ? TN_OK : TN_FAIL(error, TN_ERROR_TIMEOUT, "the work has not ended yet");
}

static tn_status elapsed(tn_gpu_queue *queue, tn_gpu_fence *from, tn_gpu_fence *to, uint64_t *ns, tn_error *error) {
    (void)queue;
    const cl_event markers[] = {from->marker, to->marker};
    cl_ulong ends[2];
    for (int i = 0; i < 2; i++)
        TN_TRY(check(clGetEventProfilingInfo(markers[i], CL_PROFILING_COMMAND_END, sizeof *ends, &ends[i], NULL),
                     "cannot time the work", error));
    *ns = ends[1] > ends[0] ? ends[1] - ends[0] : 0;
    return TN_OK;
}

static void drain(tn_gpu_queue *queue) {
    clFinish(queue->commands);
}

const tn_gpu_driver tn_gpu_this_driver = {
    .start = platform_start,
    .stop = platform_stop,
    .describe = platform_describe,
    .open = open_queue,
    .close = close_queue,
    .allocate = allocate,
    .release = release,
    .record = record,
    .erase = erase,
    .replay = replay,
    .upload = upload,
    .download = download,
    .zero = zero,
    .create_fence = create_fence,
    .destroy_fence = destroy_fence,
    .signal = signal_fence,
    .await = await,
    .elapsed = elapsed,
    .drain = drain,
};
