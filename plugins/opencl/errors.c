/* OpenCL has numbers for its errors, and no words. */
#include "opencl.h"

#define ERROR(name, status)                                                                                        \
    { #name, name, TN_ERROR_##status }

static const struct {
    const char *name;
    cl_int result;
    tn_status status;
} errors[] = {
    ERROR(CL_DEVICE_NOT_FOUND, NOT_FOUND),
    ERROR(CL_DEVICE_NOT_AVAILABLE, DEVICE_LOST),
    ERROR(CL_COMPILER_NOT_AVAILABLE, UNSUPPORTED),
    ERROR(CL_MEM_OBJECT_ALLOCATION_FAILURE, DEVICE_MEMORY),
    ERROR(CL_OUT_OF_RESOURCES, DEVICE_MEMORY),
    ERROR(CL_OUT_OF_HOST_MEMORY, HOST_MEMORY),
    ERROR(CL_PROFILING_INFO_NOT_AVAILABLE, UNSUPPORTED),
    ERROR(CL_BUILD_PROGRAM_FAILURE, UNSUPPORTED),
    ERROR(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, DEVICE_LOST),
    ERROR(CL_INVALID_VALUE, INVALID),
    ERROR(CL_INVALID_CONTEXT, DEVICE_LOST),
    ERROR(CL_INVALID_COMMAND_QUEUE, DEVICE_LOST),
    ERROR(CL_INVALID_BUILD_OPTIONS, UNSUPPORTED),
    ERROR(CL_INVALID_KERNEL_NAME, INVALID),
    ERROR(CL_INVALID_ARG_INDEX, INVALID),
    ERROR(CL_INVALID_ARG_SIZE, INVALID),
    ERROR(CL_INVALID_KERNEL_ARGS, INVALID),
    ERROR(CL_INVALID_WORK_GROUP_SIZE, UNSUPPORTED),
    ERROR(CL_INVALID_BUFFER_SIZE, DEVICE_MEMORY),
};

tn_status check(cl_int result, const char *doing, tn_error *error) {
    if (result == CL_SUCCESS)
        return TN_OK;
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].result == result)
            return TN_FAIL(error, errors[i].status, "%s: %s", doing, errors[i].name);
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s: OpenCL error %d", doing, result);
}
