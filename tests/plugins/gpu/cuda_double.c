/* libcuda. A device's word is its compute capability, as in 90. */
#include <cuda.h>

#include "stream_double.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

static object *contexts[64];

static int capability(int device) {
    return (int)strtol(device_word(device), NULL, 10);
}

CUresult cuDriverGetVersion(int *number) {
    *number = version();
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "DOUBLE_ERROR_%d", code);
    *name = text;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult code, const char **text) {
    *text = code == CUDA_ERROR_NO_DEVICE ? "no device is detected" : "the vendor's words";
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
    return device_count() ? call(__func__, NO_DEVICE, "%u", flags) : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    *count = device_count();
    return call(__func__, NO_DEVICE, "-");
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, size, "Double %s", device_word(device));
    return call(__func__, device, "-");
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    *bytes = DEVICE_BYTES;
    return call(__func__, device, "-");
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = capability(device) / 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = capability(device) % 10,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 132,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 227 << 10,
        [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1980000,
        [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 2619000,
        [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
    };
    *value = values[which];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    CUresult fault = call(__func__, device, "-");
    if (!fault)
        *context = (CUcontext)(contexts[device] = make("context", device, 0));
    return fault;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    destroy(contexts[device], "context");
    return call(__func__, device, "-");
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context ? use(context, "context")->device : NO_DEVICE;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    BEGIN("%d", use(peer, "context")->device);
    REQUIRE(flags == 0);
    return CUDA_SUCCESS;
}

/* A module's state is the dynamic shared memory that its functions may have. */
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
    BEGIN("%d", which);
    REQUIRE(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    *value = (int)own(function, "module")->state;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
    BEGIN("%d %d", which, value);
    if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        own(function, "module")->state = value;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra) {
    bool overlaps = false;
    for (const CUlaunchAttribute *each = config->attrs; each && each < config->attrs + config->numAttrs; each++) {
        REQUIRE(capability(current) >= 90);
        if (each->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            REQUIRE(config->gridDimX % each->value.clusterDim.x == 0);
        else
            overlaps = each->value.programmaticStreamSerializationAllowed;
    }
    BEGIN("%s", overlaps ? "overlapping" : is_capturing(config->hStream) ? "captured" : "direct");
    REQUIRE(!extra && config->gridDimX && config->gridDimX < 1U << 31);
    REQUIRE(config->blockDimX && config->blockDimX <= 1024);
    REQUIRE(config->sharedMemBytes <= own(function, "module")->state);
    launch(function, config->hStream, parameters);
    return CUDA_SUCCESS;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
