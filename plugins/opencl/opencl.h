/* The driver for OpenCL 1.2, through the ICD loader. */
#ifndef TENON_OPENCL_H
#define TENON_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <tenon/gpu/driver.h>

/* A device that can run the kernels. Its context and programs last until the platform stops. */
typedef struct opencl_device {
    const tn_host *host;
    cl_platform_id vendor;
    cl_device_id id;
    tn_device_info info;
    tn_gpu_traits traits;
    const char *options;        /* for the compiler */
    bool caches;                /* binaries are kept on disk */
    _Atomic uint64_t allocated; /* OpenCL does not tell what is free, so this stands for what is not */

    pthread_mutex_t lock; /* guards the rest */
    cl_context context;
    cl_program *programs; /* one for each of tn_gpu_modules, NULL until it is used */
} opencl_device;

#define MOST_DEVICES 64

struct tn_gpu_platform {
    uint32_t device_count;
    opencl_device devices[MOST_DEVICES];
};

struct tn_gpu_queue {
    opencl_device *device;
    cl_command_queue commands;
};

struct tn_gpu_memory {
    cl_mem buffer;
    uint64_t bytes;
};

/* TN_OK for success, and otherwise a status whose message says what was being done. */
tn_status check(cl_int result, const char *doing, tn_error *error);

tn_status platform_start(const tn_host *host, tn_gpu_platform **platform, uint32_t *device_count, tn_error *error);
void platform_stop(tn_gpu_platform *platform);
tn_status platform_describe(tn_gpu_platform *platform, uint32_t device, tn_device_info *info, tn_gpu_traits *traits,
                            tn_error *error);

/* Builds it if need be. The device keeps it. */
tn_status program_of(opencl_device *device, const char *module, cl_program *program, tn_error *error);

#endif
