/* Every device of every installed implementation, in one list. */
#include "opencl.h"

#include <errno.h>
#include <tenon/gpu/modules.h>

#define MOST_VENDORS 16
#define LOCAL_BYTES 32768
#define SMALLEST_LIMIT 4096

/* Of extensions, which older headers lack. */
#define PLATFORM_NOT_FOUND (-1001)
#define DEVICE_UUID 0x106A
#define DEVICE_PCI_BUS_INFO 0x410F

const tn_plugin *tn_plugin_entry(void) {
    return tn_gpu_plugin("opencl", 120);
}

/* Any of the integer properties, which have 4 or 8 bytes; 0 if the device does not tell. */
static uint64_t number(cl_device_id id, cl_device_info which) {
    uint64_t value = 0;
    return clGetDeviceInfo(id, which, sizeof value, &value, NULL) == CL_SUCCESS ? value : 0;
}

static void text(cl_device_id id, cl_device_info which, char *to, size_t size) {
    size_t length = 0;
    char *whole = clGetDeviceInfo(id, which, 0, NULL, &length) == CL_SUCCESS ? calloc(1, length + 1) : NULL;
    snprintf(to, size, "%s", whole && clGetDeviceInfo(id, which, length, whole, NULL) == CL_SUCCESS ? whole : "");
    free(whole);
}

/* What the device lacks, or NULL. */
static const char *shortcoming(cl_device_id id) {
    char language[64];
    text(id, CL_DEVICE_OPENCL_C_VERSION, language, sizeof language);
    if (strcmp(language, "OpenCL C 1.2") < 0)
        return "its driver is too old for OpenCL C 1.2";
    if (!number(id, CL_DEVICE_AVAILABLE))
        return "it is not available";
    if (!number(id, CL_DEVICE_COMPILER_AVAILABLE))
        return "its driver has no compiler";
    if (!number(id, CL_DEVICE_ENDIAN_LITTLE))
        return "it is big-endian";
    if (number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE) < TN_GPU_MOST_THREADS ||
        number(id, CL_DEVICE_LOCAL_MEM_SIZE) < LOCAL_BYTES)
        return "its work-groups have under 256 items or 32 KiB of local memory";
    return NULL;
}

static void identify(cl_device_id id, tn_device_info *info) {
    char extensions[16384];
    text(id, CL_DEVICE_EXTENSIONS, extensions, sizeof extensions);
    if (strstr(extensions, "cl_khr_device_uuid"))
        clGetDeviceInfo(id, DEVICE_UUID, sizeof info->uuid, info->uuid, NULL);
    cl_uint at[4]; /* domain, bus, device, function */
    if (strstr(extensions, "cl_khr_pci_bus_info") &&
        clGetDeviceInfo(id, DEVICE_PCI_BUS_INFO, sizeof at, at, NULL) == CL_SUCCESS)
        snprintf(info->pci_address, sizeof info->pci_address, "%04x:%02x:%02x.%x", at[0] & 0xffff, at[1] & 0xff,
                 at[2] & 0x1f, at[3] & 7);
}

/* PoCL keeps a cache of its own, and compiles every kernel of a program, used or not, when asked for its binary. */
static bool wants_cache(cl_platform_id vendor) {
    const char *chosen = secure_getenv("TENON_OPENCL_CACHE");
    char name[256] = "";
    clGetPlatformInfo(vendor, CL_PLATFORM_NAME, sizeof name - 1, name, NULL);
    return chosen && *chosen ? strcmp(chosen, "0") != 0 : strcmp(name, "Portable Computing Language") != 0;
}

static void describe(opencl_device *device, uint64_t buffer_limit) {
    cl_device_id id = device->id;
    tn_device_info *info = &device->info;
    bool is_software = number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    bool shares_memory = is_software || number(id, CL_DEVICE_HOST_UNIFIED_MEMORY);
    info->device_class = is_software ? TN_CLASS_SOFTWARE : shares_memory ? TN_CLASS_INTEGRATED : TN_CLASS_DISCRETE;
    info->flags = shares_memory ? TN_DEVICE_HOST_MEMORY : 0;
    info->memory_total = number(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    uint64_t largest = number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info->largest_buffer = (largest < buffer_limit ? largest : buffer_limit) / 256 * 256;
    text(id, CL_DEVICE_NAME, info->description, sizeof info->description);
    text(id, CL_DRIVER_VERSION, info->driver, sizeof info->driver);
    identify(id, info);

    uint64_t local_bytes = number(id, CL_DEVICE_LOCAL_MEM_SIZE);
    device->traits.unit_count = number(id, CL_DEVICE_MAX_COMPUTE_UNITS);
    device->traits.shared_bytes = local_bytes < UINT32_MAX ? local_bytes : UINT32_MAX;
    device->options = number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                          ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                          : "-cl-std=CL1.2 -w";
    device->caches = wants_cache(device->vendor);
}

static tn_status read_buffer_limit(uint64_t *limit, tn_error *error) {
    char *given = secure_getenv("TENON_OPENCL_MAX_BUFFER"), *end = "";
    errno = 0;
    *limit = given && *given ? strtoull(given, &end, 10) : UINT64_MAX;
    if (*end || errno || *limit < SMALLEST_LIMIT || (given && *given == '-'))
        return TN_FAIL(error, TN_ERROR_INVALID, "TENON_OPENCL_MAX_BUFFER=%s is not a number of bytes from %d up",
                       given, SMALLEST_LIMIT);
    return TN_OK;
}

/* An implementation or a device that cannot be used adds to `refused`, and does not keep the others from it. */
static void add_devices(tn_gpu_platform *self, const tn_host *host, cl_platform_id vendor, uint64_t buffer_limit,
                        tn_error *refused) {
    cl_device_id ids[MOST_DEVICES];
    cl_uint count = 0;
    tn_error reason;
    cl_int result = clGetDeviceIDs(vendor, CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count);
    if (result != CL_DEVICE_NOT_FOUND && check(result, "cannot list a platform's devices", &reason) != TN_OK)
        tn_error_append(refused, "; ", reason.message);
    for (cl_uint i = 0; result == CL_SUCCESS && i < count && self->device_count < MOST_DEVICES; i++) {
        opencl_device *device = &self->devices[self->device_count];
        *device = (opencl_device){.host = host, .vendor = vendor, .id = ids[i], .lock = PTHREAD_MUTEX_INITIALIZER};
        device->info.size = sizeof device->info;
        describe(device, buffer_limit);
        const char *lack = shortcoming(ids[i]);
        if (lack) {
            tn_error_set(&reason, "OpenCL cannot use %s: %s", device->info.description, lack);
            tn_error_append(refused, "; ", reason.message);
        } else {
            snprintf(device->info.name, sizeof device->info.name, "OpenCL%u", self->device_count++);
        }
    }
}

tn_status platform_start(const tn_host *host, tn_gpu_platform **platform, uint32_t *device_count, tn_error *error) {
    uint64_t buffer_limit;
    TN_TRY(read_buffer_limit(&buffer_limit, error));
    cl_platform_id vendors[MOST_VENDORS];
    cl_uint count = 0;
    cl_int result = clGetPlatformIDs(MOST_VENDORS, vendors, &count);
    if (result == PLATFORM_NOT_FOUND || (result == CL_SUCCESS && count == 0))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "no OpenCL driver is installed");
    TN_TRY(check(result, "cannot list the OpenCL platforms", error));

    tn_gpu_platform *self = calloc(1, sizeof *self);
    if (!self)
        return TN_FAIL_MEMORY(error);
    tn_error refused = {""};
    for (cl_uint i = 0; i < count && i < MOST_VENDORS; i++)
        add_devices(self, host, vendors[i], buffer_limit, &refused);
    if (!self->device_count) {
        free(self);
        return *refused.message ? TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s", refused.message)
                                : TN_FAIL(error, TN_ERROR_NOT_FOUND, "no device");
    }
    if (*refused.message)
        host->log(host->user, TN_LOG_WARNING, refused.message);
    *platform = self;
    *device_count = self->device_count;
    return TN_OK;
}

void platform_stop(tn_gpu_platform *platform) {
    for (opencl_device *device = platform->devices; device < platform->devices + platform->device_count; device++) {
        for (uint32_t i = 0; device->programs && i < tn_gpu_module_count; i++)
            if (device->programs[i])
                clReleaseProgram(device->programs[i]);
        free(device->programs);
        if (device->context)
            clReleaseContext(device->context);
    }
    free(platform);
}

tn_status platform_describe(tn_gpu_platform *platform, uint32_t device, tn_device_info *info, tn_gpu_traits *traits,
                            tn_error *error) {
    (void)error;
    const opencl_device *self = &platform->devices[device];
    uint64_t allocated = self->allocated;
    *info = self->info;
    *traits = self->traits;
    info->memory_free = allocated < info->memory_total ? info->memory_total - allocated : 0;
    return TN_OK;
}
