/* libamdhip64. A device's word is its processor, as in gfx90a. */
#include <hip/hip_runtime_api.h>

#include "stream_double.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

hipError_t hipRuntimeGetVersion(int *number) {
    *number = version();
    return call(__func__, NO_DEVICE, "-");
}

const char *hipGetErrorName(hipError_t code) {
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "DOUBLE_ERROR_%d", code);
    return text;
}

const char *hipGetErrorString(hipError_t code) {
    return code == hipErrorNoDevice ? "no device is detected" : "the vendor's words";
}

hipError_t hipGetDeviceCount(int *count) {
    *count = device_count();
    return *count ? call(__func__, NO_DEVICE, "-") : hipErrorNoDevice;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *facts, int device) {
    *facts = (hipDeviceProp_t){.name = "Double",
                               .totalGlobalMem = DEVICE_BYTES,
                               .sharedMemPerBlock = 64 << 10,
                               .clockRate = 1700000,
                               .multiProcessorCount = 104};
    snprintf(facts->gcnArchName, sizeof facts->gcnArchName, "%s:sramecc+:xnack-", device_word(device));
    return call(__func__, device, "-");
}

hipError_t hipSetDevice(int device) {
    REQUIRE(device < device_count());
    current = device;
    return hipSuccess;
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
    BEGIN("%d", peer);
    REQUIRE(flags == 0);
    return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned groups, unsigned groups_y, unsigned groups_z,
                                 unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                                 hipStream_t queue, void **parameters, void **extra) {
    BEGIN("%s", is_capturing(queue) ? "captured" : "direct");
    REQUIRE(!extra && !shared_bytes && groups_y * groups_z * threads_y * threads_z == 1);
    REQUIRE(groups && threads && threads <= 1024 && (size_t)groups * threads < (size_t)1 << 32);
    launch(function, queue, parameters);
    return hipSuccess;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
