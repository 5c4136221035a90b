/* CUDA's driver interface, as the shared stream driver names it. */
#ifndef TENON_CUDA_VENDOR_H
#define TENON_CUDA_VENDOR_H

#include <cuda.h>
#include <stdbool.h>

#include "nvml.h"

#define VENDOR_NAME "CUDA"
#define VENDOR_PROFILE_SWITCH "TENON_CUDA_PROFILE"
#define VENDOR_NOT_READY CUDA_ERROR_NOT_READY
#define VENDOR_CAPTURE_THREAD CU_STREAM_CAPTURE_MODE_THREAD_LOCAL

typedef CUresult vendor_result;
typedef CUcontext vendor_context;
typedef CUdeviceptr vendor_address;
typedef CUstream vendor_stream;
typedef CUevent vendor_event;
typedef CUmodule vendor_module;
typedef CUfunction vendor_function;
typedef CUgraph vendor_graph;
typedef CUgraphExec vendor_runnable;

typedef struct vendor_state {
    int version;   /* 12030 is 12.3 */
    bool overlaps; /* a kernel may begin before the one that it follows has ended */
    nvml_library nvml;
} vendor_state;

#define VENDOR_FUNCTIONS(X)                                                                                        \
    X(initialize, cuInit)                                                                                          \
    X(error_name, cuGetErrorName)                                                                                  \
    X(error_text, cuGetErrorString)                                                                                \
    X(count_devices, cuDeviceGetCount)                                                                             \
    X(device_name, cuDeviceGetName)                                                                                \
    X(device_uuid, cuDeviceGetUuid)                                                                                \
    X(device_address, cuDeviceGetPCIBusId)                                                                         \
    X(device_memory, cuDeviceTotalMem)                                                                             \
    X(device_attribute, cuDeviceGetAttribute)                                                                      \
    X(retain_context, cuDevicePrimaryCtxRetain)                                                                    \
    X(release_context, cuDevicePrimaryCtxRelease)                                                                  \
    X(enter, cuCtxSetCurrent)                                                                                      \
    X(can_reach, cuDeviceCanAccessPeer)                                                                            \
    X(reach, cuCtxEnablePeerAccess)                                                                                \
    X(create_stream, cuStreamCreate)                                                                               \
    X(destroy_stream, cuStreamDestroy)                                                                             \
    X(allocate, cuMemAlloc)                                                                                        \
    X(release, cuMemFree)                                                                                          \
    X(allocate_pinned, cuMemHostAlloc)                                                                             \
    X(release_pinned, cuMemFreeHost)                                                                               \
    X(upload, cuMemcpyHtoDAsync)                                                                                   \
    X(download, cuMemcpyDtoHAsync)                                                                                 \
    X(fill, cuMemsetD8Async)                                                                                       \
    X(copy, cuMemcpyDtoDAsync)                                                                                     \
    X(copy_peer, cuMemcpyPeerAsync)                                                                                \
    X(load_module, cuModuleLoadData)                                                                               \
    X(unload_module, cuModuleUnload)                                                                               \
    X(find_function, cuModuleGetFunction)                                                                          \
    X(function_attribute, cuFuncGetAttribute)                                                                      \
    X(set_function_attribute, cuFuncSetAttribute)                                                                  \
    X(launch, cuLaunchKernelEx)                                                                                    \
    X(begin_capture, cuStreamBeginCapture)                                                                         \
    X(end_capture, cuStreamEndCapture)                                                                             \
    X(instantiate, cuGraphInstantiate)                                                                             \
    X(destroy_graph, cuGraphDestroy)                                                                               \
    X(destroy_runnable, cuGraphExecDestroy)                                                                        \
    X(launch_graph, cuGraphLaunch)                                                                                 \
    X(create_event, cuEventCreate)                                                                                 \
    X(destroy_event, cuEventDestroy)                                                                               \
    X(record_event, cuEventRecord)                                                                                 \
    X(query_event, cuEventQuery)                                                                                   \
    X(await_event, cuEventSynchronize)                                                                             \
    X(time_events, cuEventElapsedTime)

#endif
