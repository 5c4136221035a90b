#include "stream_double.h"

#include <stdint.h>

#include "transfers.h"

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define EITHER(cuda, hip) hip
#else
#include <cuda.h>
#define EITHER(cuda, hip) cuda
#endif

typedef EITHER(CUresult, hipError_t) result;
typedef EITHER(CUdeviceptr, void *) address;
typedef EITHER(CUstream, hipStream_t) stream;
typedef EITHER(CUevent, hipEvent_t) event;
typedef EITHER(CUmodule, hipModule_t) module;
typedef EITHER(CUgraph, hipGraph_t) graph;
typedef EITHER(CUgraphExec, hipGraphExec_t) runnable;

/* The vendors' headers name their parameters differently. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */

_Thread_local int current = NO_DEVICE;

enum { UNRECORDED, RUNNING, POLLED, ENDED };

object *own(const void *handle, const char *kind) {
    object *found = use(handle, kind);
    REQUIRE(found->device == current);
    return found;
}

/* While a stream captures, its one use is the graph. */
bool is_capturing(void *queue) {
    return own(queue, "stream")->use_count;
}

static bool is_memory_of(int device, address start, size_t size) {
    const object *memory = holder((void *)start, size, "memory");
    return memory && memory->device == device;
}

/* An object is destroyed even by a call that fails, as it is with the context of a lost device. */
static result end(const char *name, const void *handle, const char *kind) {
    destroy(own(handle, kind), kind);
    return call(name, current, "-");
}

result EITHER(cuStreamCreate, hipStreamCreateWithFlags)(stream *made, unsigned flags) {
    BEGIN("-");
    REQUIRE(flags == EITHER(CU_STREAM_NON_BLOCKING, hipStreamNonBlocking));
    *made = make("stream", current, 0);
    return 0;
}

result EITHER(cuStreamDestroy, hipStreamDestroy)(stream queue) {
    REQUIRE(!is_capturing(queue));
    return end(__func__, queue, "stream");
}

result EITHER(cuMemAlloc, hipMalloc)(address *made, size_t size) {
    BEGIN("%zu", size);
    REQUIRE(size > 0);
    if (size > DEVICE_BYTES)
        return EITHER(CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory);
    *made = (address)((object *)make("memory", current, size))->bytes;
    return 0;
}

/* Freeing waits for the device. */
result EITHER(cuMemFree, hipFree)(address start) {
    finish_transfers(NULL, transfer_count());
    return end(__func__, holder((void *)start, 1, "memory"), "memory");
}

result EITHER(cuMemHostAlloc, hipHostMalloc)(void **made, size_t size, unsigned flags) {
    BEGIN("%zu", size);
    REQUIRE(flags == EITHER(CU_MEMHOSTALLOC_PORTABLE, hipHostMallocPortable));
    *made = ((object *)make("pinned", current, size))->bytes;
    return 0;
}

result EITHER(cuMemFreeHost, hipHostFree)(void *start) {
    finish_transfers(NULL, transfer_count());
    return end(__func__, holder(start, 1, "pinned"), "pinned");
}

static result move(bool is_sound, const char *name, void *to, const void *from, size_t size, stream queue) {
    require(is_sound && !is_capturing(queue), name, "has a wrong range, or is captured");
    if (is_sound)
        (holder(from, size, "pinned") ? accept_upload : accept_transfer)(queue, to, from, size);
    return 0;
}

#if HIP_VERSION_MAJOR && HIP_VERSION_MAJOR < 7
typedef void *source;
#else
typedef const void *source;
#endif

result EITHER(cuMemcpyHtoDAsync, hipMemcpyHtoDAsync)(address to, source from, size_t size, stream queue) {
    BEGIN("%zu", size);
    return move(is_memory_of(current, to, size) && holder(from, size, "pinned"), __func__, (void *)to, from, size,
                queue);
}

result EITHER(cuMemcpyDtoHAsync, hipMemcpyDtoHAsync)(void *to, address from, size_t size, stream queue) {
    BEGIN("%zu", size);
    bool is_sound = is_memory_of(current, from, size) && holder(to, size, "pinned");
    bool is_computed = is_sound && holder((void *)from, size, "memory")->is_computed;
    return move(is_sound, __func__, to, is_computed ? NULL : (void *)from, size, queue);
}

result EITHER(cuMemcpyDtoDAsync, hipMemcpyDtoDAsync)(address to, address from, size_t size, stream queue) {
    BEGIN("%zu", size);
    return move(is_memory_of(current, to, size) && is_memory_of(current, from, size), __func__, (void *)to,
                (void *)from, size, queue);
}

#ifdef __HIP_PLATFORM_AMD__
result hipMemcpyPeerAsync(void *to, int target, const void *from, int origin, size_t size, stream queue) {
#else
result cuMemcpyPeerAsync(address to, CUcontext to_context, address from, CUcontext from_context, size_t size,
                         stream queue) {
    int target = use(to_context, "context")->device, origin = use(from_context, "context")->device;
#endif
    BEGIN("%d", origin);
    return move(target != origin && is_memory_of(target, to, size) && is_memory_of(origin, (address)from, size),
                __func__, (void *)to, (const void *)from, size, queue);
}

result EITHER(cuDeviceCanAccessPeer, hipDeviceCanAccessPeer)(int *can, int device, int peer) {
    *can = device != peer;
    return call(__func__, device, "%d", peer);
}

result EITHER(cuMemsetD8Async, hipMemsetD8Async)(address to, unsigned char value, size_t size, stream queue) {
    BEGIN("%zu", size);
    return move(is_memory_of(current, to, size) && value == 0, __func__, (void *)to, NULL, size, queue);
}

result EITHER(cuModuleLoadData, hipModuleLoadData)(module *made, const void *image) {
    BEGIN("%08x", *(const uint32_t *)image);
    *made = make("module", current, 0);
    return 0;
}

result EITHER(cuModuleUnload, hipModuleUnload)(module image) {
    return end(__func__, image, "module");
}

/* A function's handle is its module's. */
result EITHER(cuModuleGetFunction, hipModuleGetFunction)(EITHER(CUfunction, hipFunction_t) * found, module image,
                                                         const char *name) {
    BEGIN("%s", name);
    *found = (void *)own(image, "module");
    return 0;
}

void launch(void *function, void *queue, void **parameters) {
    object *captured = is_capturing(queue) ? own(queue, "stream")->uses[0] : NULL;
    own(function, "module");
    const address *places = parameters[0];
    for (int i = 0; i < 16; i++) {
        REQUIRE(!places[i] || is_memory_of(current, places[i], 0));
        object *memory = places[i] ? holder((void *)places[i], 0, "memory") : NULL;
        if (memory)
            memory->is_computed = true;
        if (memory && captured)
            note_use(captured, memory);
    }
}

result EITHER(cuStreamBeginCapture, hipStreamBeginCapture)(stream queue,
                                                           EITHER(CUstreamCaptureMode, hipStreamCaptureMode) mode) {
    BEGIN("-");
    REQUIRE(!is_capturing(queue) &&
            mode == EITHER(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, hipStreamCaptureModeThreadLocal));
    note_use(own(queue, "stream"), make("graph", current, 0));
    return 0;
}

result EITHER(cuStreamEndCapture, hipStreamEndCapture)(stream queue, graph *made) {
    REQUIRE(is_capturing(queue));
    object *self = own(queue, "stream");
    self->use_count = 0;
    result fault = call(__func__, current, "-");
    if (fault)
        destroy(self->uses[0], "graph");
    *made = fault ? NULL : (graph)self->uses[0];
    return fault;
}

result EITHER(cuGraphInstantiate, hipGraphInstantiateWithFlags)(runnable *made, graph captured,
                                                                unsigned long long flags) {
    BEGIN("%llu", flags);
    const object *from = own(captured, "graph");
    object *self = make("runnable", current, 0);
    for (size_t i = 0; i < from->use_count; i++)
        note_use(self, from->uses[i]);
    *made = (runnable)self;
    return 0;
}

result EITHER(cuGraphDestroy, hipGraphDestroy)(graph captured) {
    return end(__func__, captured, "graph");
}

result EITHER(cuGraphExecDestroy, hipGraphExecDestroy)(runnable work) {
    return end(__func__, work, "runnable");
}

result EITHER(cuGraphLaunch, hipGraphLaunch)(runnable work, stream queue) {
    BEGIN("-");
    REQUIRE(uses_are_live(own(work, "runnable")) && !is_capturing(queue));
    return 0;
}

result EITHER(cuEventCreate, hipEventCreateWithFlags)(event *made, unsigned flags) {
    BEGIN("%u", flags);
    *made = make("event", current, 0);
    return 0;
}

result EITHER(cuEventDestroy, hipEventDestroy)(event mark) {
    return end(__func__, mark, "event");
}

result EITHER(cuEventRecord, hipEventRecord)(event mark, stream queue) {
    BEGIN("-");
    REQUIRE(!is_capturing(queue));
    object *self = own(mark, "event");
    accept_transfer(queue, self, NULL, 0); /* so that no two events have the same place */
    self->state = RUNNING, self->queue = own(queue, "stream"), self->transfers = transfer_count();
    return 0;
}

static void pass(object *mark) {
    if (mark->state == UNRECORDED)
        return;
    finish_transfers(mark->queue, mark->transfers);
    mark->state = ENDED;
    if (mark->queue->transfers < mark->transfers)
        mark->queue->transfers = mark->transfers;
}

static bool is_passed(const object *mark) {
    return mark->state != UNRECORDED && mark->transfers <= mark->queue->transfers;
}

/* The first poll finds the work still running. */
result EITHER(cuEventQuery, hipEventQuery)(event mark) {
    BEGIN("-");
    object *self = own(mark, "event");
    if (self->state == RUNNING)
        self->state = POLLED;
    else
        pass(self);
    return self->state == POLLED ? EITHER(CUDA_ERROR_NOT_READY, hipErrorNotReady) : 0;
}

result EITHER(cuEventSynchronize, hipEventSynchronize)(event mark) {
    BEGIN("-");
    pass(own(mark, "event"));
    return 0;
}

result EITHER(cuEventElapsedTime, hipEventElapsedTime)(float *milliseconds, event from, event to) {
    BEGIN("-");
    REQUIRE(is_passed(own(from, "event")) && is_passed(own(to, "event")));
    *milliseconds = 0.25F;
    return 0;
}

result EITHER(cuDeviceGetUuid, hipDeviceGetUuid)(EITHER(CUuuid, hipUUID) * uuid, int device) {
    memset(uuid->bytes, 0xa0 + device, sizeof uuid->bytes);
    return call(__func__, device, "-");
}

result EITHER(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId)(char *text, int size, int device) {
    snprintf(text, size, "ffff:%02x:00.0", device + 1);
    return call(__func__, device, "-");
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */
