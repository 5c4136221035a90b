/* HIP's interface, as the shared stream driver names it. */
#ifndef TENON_ROCM_VENDOR_H
#define TENON_ROCM_VENDOR_H

#include <hip/hip_runtime_api.h>

#define VENDOR_NAME "ROCm"
#define VENDOR_PROFILE_SWITCH "TENON_ROCM_PROFILE"
#define VENDOR_NOT_READY hipErrorNotReady
#define VENDOR_CAPTURE_THREAD hipStreamCaptureModeThreadLocal

typedef hipError_t vendor_result;
typedef int vendor_context; /* the runtime keeps one for each device, by its ordinal */
typedef hipDeviceptr_t vendor_address;
typedef hipStream_t vendor_stream;
typedef hipEvent_t vendor_event;
typedef hipModule_t vendor_module;
typedef hipFunction_t vendor_function;
typedef hipGraph_t vendor_graph;
typedef hipGraphExec_t vendor_runnable;

typedef struct vendor_state {
    int version; /* 60241134 is 6.2.41134 */
} vendor_state;

#define VENDOR_FUNCTIONS(X)                                                                                        \
    X(read_version, hipRuntimeGetVersion)                                                                          \
    X(error_name, hipGetErrorName)                                                                                 \
    X(error_text, hipGetErrorString)                                                                               \
    X(count_devices, hipGetDeviceCount)                                                                            \
    X(device_properties, hipGetDeviceProperties)                                                                   \
    X(device_uuid, hipDeviceGetUuid)                                                                               \
    X(device_address, hipDeviceGetPCIBusId)                                                                        \
    X(enter, hipSetDevice)                                                                                         \
    X(can_reach, hipDeviceCanAccessPeer)                                                                           \
    X(reach, hipDeviceEnablePeerAccess)                                                                            \
    X(create_stream, hipStreamCreateWithFlags)                                                                     \
    X(destroy_stream, hipStreamDestroy)                                                                            \
    X(allocate, hipMalloc)                                                                                         \
    X(release, hipFree)                                                                                            \
    X(allocate_pinned, hipHostMalloc)                                                                              \
    X(release_pinned, hipHostFree)                                                                                 \
    X(upload, hipMemcpyHtoDAsync)                                                                                  \
    X(download, hipMemcpyDtoHAsync)                                                                                \
    X(fill, hipMemsetD8Async)                                                                                      \
    X(copy, hipMemcpyDtoDAsync)                                                                                    \
    X(copy_peer, hipMemcpyPeerAsync)                                                                               \
    X(load_module, hipModuleLoadData)                                                                              \
    X(unload_module, hipModuleUnload)                                                                              \
    X(find_function, hipModuleGetFunction)                                                                         \
    X(launch, hipModuleLaunchKernel)                                                                               \
    X(begin_capture, hipStreamBeginCapture)                                                                        \
    X(end_capture, hipStreamEndCapture)                                                                            \
    X(instantiate, hipGraphInstantiateWithFlags)                                                                   \
    X(destroy_graph, hipGraphDestroy)                                                                              \
    X(destroy_runnable, hipGraphExecDestroy)                                                                       \
    X(launch_graph, hipGraphLaunch)                                                                                \
    X(create_event, hipEventCreateWithFlags)                                                                       \
    X(destroy_event, hipEventDestroy)                                                                              \
    X(record_event, hipEventRecord)                                                                                \
    X(query_event, hipEventQuery)                                                                                  \
    X(await_event, hipEventSynchronize)                                                                            \
    X(time_events, hipEventElapsedTime)

#endif
