/* libOpenCL. Each device has a platform of its own, and its word is its version of OpenCL C, as in 1.2. A program's
 * binary is the word "binary". */
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <CL/cl_ext.h>

#include "double.h"
#include "transfers.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define BEGIN(device)                                                                                              \
    do {                                                                                                           \
        int fault = call(__func__, device, "-");                                                                   \
        if (fault)                                                                                                 \
            return fault;                                                                                          \
    } while (0)

static char devices[64];

static int index_of(const void *handle) {
    return (int)((const char *)handle - devices);
}

static cl_int answer(const void *value, size_t size, size_t room, void *to, size_t *told) {
    if (told)
        *told = size;
    if (to && room >= size)
        memcpy(to, value, size);
    return to && room < size ? CL_INVALID_VALUE : CL_SUCCESS;
}

#define ANSWER(type, ...) answer(&(type){__VA_ARGS__}, sizeof(type), room, to, told)
#define ANSWER_TEXT(text) answer(text, strlen(text) + 1, room, to, told)

static void *create(const char *name, const char *kind, int device, size_t size, cl_int *result) {
    cl_int fault = call(name, device, "%zu", size);
    if (result)
        *result = fault;
    return fault ? NULL : make(kind, device, size);
}

#define RELEASE(function, type, kind)                                                                              \
    cl_int function(type handle) {                                                                                 \
        destroy(handle, kind);                                                                                     \
        return CL_SUCCESS;                                                                                         \
    }

RELEASE(clReleaseContext, cl_context, "context")
RELEASE(clReleaseCommandQueue, cl_command_queue, "queue")
RELEASE(clReleaseProgram, cl_program, "program")
RELEASE(clReleaseKernel, cl_kernel, "kernel")
RELEASE(clReleaseEvent, cl_event, "event")

/* The plugin promises more than OpenCL asks for here: that the work which uses the buffer has ended. */
cl_int clReleaseMemObject(cl_mem buffer) {
    const object *self = use(buffer, "memory");
    REQUIRE(!is_in_transfer(self->bytes, self->size));
    destroy(buffer, "memory");
    return CL_SUCCESS;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *ids, cl_uint *count) {
    BEGIN(NO_DEVICE);
    *count = device_count() + 1; /* the last has no device */
    for (cl_uint i = 0; i < *count && i < room; i++)
        ids[i] = (cl_platform_id)&devices[i];
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id id, cl_platform_info which, size_t room, void *to, size_t *told) {
    return ANSWER_TEXT("Double");
}

cl_int clGetDeviceIDs(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
    BEGIN(index_of(id));
    *ids = (cl_device_id)id;
    *count = index_of(id) < device_count();
    return *count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int clGetDeviceInfo(cl_device_id id, cl_device_info which, size_t room, void *to, size_t *told) {
    char text[96];
    switch (which) {
    case CL_DEVICE_NAME:
    case CL_DEVICE_OPENCL_C_VERSION:
        snprintf(text, sizeof text, "%s %s", which == CL_DEVICE_NAME ? "Double" : "OpenCL C",
                 device_word(index_of(id)));
        return ANSWER_TEXT(text);
    case CL_DRIVER_VERSION:
        snprintf(text, sizeof text, "%d", version());
        return ANSWER_TEXT(text);
    case CL_DEVICE_EXTENSIONS:
        return ANSWER_TEXT("cl_khr_device_uuid cl_khr_pci_bus_info");
    case CL_DEVICE_UUID_KHR:
        memset(text, 0xa0 + index_of(id), CL_UUID_SIZE_KHR);
        return answer(text, CL_UUID_SIZE_KHR, room, to, told);
    case CL_DEVICE_PCI_BUS_INFO_KHR:
        return ANSWER(cl_device_pci_bus_info_khr, 0xffff, index_of(id) + 1, 0, 0);
    case CL_DEVICE_TYPE:
        return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
        return ANSWER(cl_ulong, DEVICE_BYTES);
    case CL_DEVICE_LOCAL_MEM_SIZE:
        return ANSWER(cl_ulong, 32 << 10);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
        return ANSWER(size_t, 256);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE:
    case CL_DEVICE_ENDIAN_LITTLE:
        return ANSWER(cl_uint, 1);
    default:
        return CL_INVALID_VALUE;
    }
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                           void (*notify)(const char *, const void *, size_t, void *), void *user, cl_int *result) {
    return create(__func__, "context", index_of(*ids), 0, result);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id id, cl_command_queue_properties properties,
                                      cl_int *result) {
    REQUIRE(use(context, "context")->device == index_of(id));
    return create(__func__, "queue", index_of(id), 0, result);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *result) {
    REQUIRE(size > 0 && size <= DEVICE_BYTES);
    return create(__func__, "memory", use(context, "context")->device, size, result);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *sizes,
                                     cl_int *result) {
    return create(__func__, "program", use(context, "context")->device, 0, result);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *ids,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                                     cl_int *result) {
    REQUIRE(*sizes == sizeof "binary" && memcmp(*binaries, "binary", sizeof "binary") == 0);
    return create(__func__, "program", use(context, "context")->device, 0, result);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
    return call(__func__, use(program, "program")->device, "%s", options);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info which, size_t room, void *to, size_t *told) {
    BEGIN(use(program, "program")->device);
    if (which == CL_PROGRAM_BINARY_SIZES)
        return ANSWER(size_t, sizeof "binary");
    memcpy(*(char **)to, "binary", sizeof "binary");
    return CL_SUCCESS;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id id, cl_program_build_info which, size_t room,
                             void *to, size_t *told) {
    return ANSWER_TEXT("the vendor's words\n  on two lines\n");
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *result) {
    return create(__func__, "kernel", use(program, "program")->device, 0, result);
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info which, size_t room, void *to, size_t *told) {
    return ANSWER_TEXT("a kernel");
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    object *self = use(kernel, "kernel");
    BEGIN(self->device);
    self->state |= 1L << index;
    if (index < 16 && *(const cl_mem *)value) {
        object *memory = use(*(const cl_mem *)value, "memory");
        REQUIRE(memory->device == self->device);
        memory->is_computed = true;
        note_use(self, memory);
    }
    return CL_SUCCESS;
}

#define ORDER cl_uint wait_count, const cl_event *waits, cl_event *event
#define DEVICE (use(queue, "queue")->device)

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                              const size_t *items, const size_t *group_items, ORDER) {
    BEGIN(DEVICE);
    const object *self = use(kernel, "kernel");
    REQUIRE(self->device == DEVICE && self->state == (1L << 18) - 1 && uses_are_live(self));
    REQUIRE(*items && *group_items <= 256 && *items % *group_items == 0);
    return CL_SUCCESS;
}

static char *range(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size) {
    const object *memory = use(buffer, "memory");
    REQUIRE(memory->device == DEVICE && size > 0 && offset + size <= memory->size);
    return memory->bytes + offset;
}

cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count, const cl_mem *buffers,
                                  cl_mem_migration_flags flags, ORDER) {
    return call(__func__, DEVICE, "-");
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem to, cl_bool blocks, size_t offset, size_t size,
                            const void *from, ORDER) {
    cl_int fault = call(__func__, DEVICE, "%zu", size);
    if (!fault)
        accept_upload(queue, range(queue, to, offset, size), from, size);
    return fault;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem from, cl_bool blocks, size_t offset, size_t size,
                           void *to, ORDER) {
    BEGIN(DEVICE);
    const char *bytes = range(queue, from, offset, size);
    accept_transfer(queue, to, use(from, "memory")->is_computed ? NULL : bytes, size);
    return CL_SUCCESS;
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem to, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, ORDER) {
    BEGIN(DEVICE);
    REQUIRE(offset % pattern_size == 0 && size % pattern_size == 0 && *(const char *)pattern == 0);
    accept_transfer(queue, range(queue, to, offset, size), NULL, size);
    return CL_SUCCESS;
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, ORDER) {
    cl_int result;
    object *self = create(__func__, "event", DEVICE, 0, &result);
    if (self)
        self->queue = use(queue, "queue"), self->transfers = transfer_count();
    *event = (cl_event)self;
    return result;
}

cl_int clFlush(cl_command_queue queue) {
    return call(__func__, DEVICE, "-");
}

cl_int clFinish(cl_command_queue queue) {
    finish_transfers(queue, transfer_count());
    return call(__func__, DEVICE, "-");
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    object *self = use(*events, "event");
    BEGIN(self->device);
    self->state = 1;
    finish_transfers(self->queue, self->transfers);
    return CL_SUCCESS;
}

/* The first poll finds the work still running. */
cl_int clGetEventInfo(cl_event event, cl_event_info which, size_t room, void *to, size_t *told) {
    object *self = use(event, "event");
    cl_int fault = call(__func__, self->device, "-");
    if (!fault && self->state)
        finish_transfers(self->queue, self->transfers);
    return ANSWER(cl_int, fault ? fault : self->state++ ? CL_COMPLETE : CL_RUNNING);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info which, size_t room, void *to, size_t *told) {
    BEGIN(use(event, "event")->device);
    return ANSWER(cl_ulong, 1000);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, misc-unused-parameters) */
