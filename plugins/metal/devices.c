/* Finding the GPUs, and the driver's table. */
#include "metal.h"

#define CAVEAT "experimental, not yet run on Apple hardware"
/* The least of the GPUs can do about 10^12 multiply-adds a second at best. */
#define USUAL_WORK (UINT64_C(1) << 35)

const tn_plugin *tn_plugin_entry(void) {
    return tn_gpu_plugin("metal", 230);
}

/* What the GPU lacks, or NULL. A system that does not know a family says no to it. */
static const char *shortcoming(id gpu) {
    if (!SEND(gpu, supports_family, MTLGPUFamilyApple7))
        return "it is not the GPU of an M1 or later; that of a virtual machine is not either";
    if (!SEND(gpu, supports_family, MTLGPUFamilyMetal3))
        return "the system lacks Metal 3; update to macOS 13 or later";
    return NULL;
}

/* Metal does not tell. The figure only decides how finely work is split. */
static uint32_t guess_cores(const char *name) {
    return strstr(name, " Ultra") ? 64 : strstr(name, " Max") ? 32 : strstr(name, " Pro") ? 16 : 8;
}

static void add_device(tn_gpu_platform *self, const tn_host *host, id gpu, const char *name) {
    metal_device *device = &self->devices[self->device_count];
    *device = (metal_device){.host = host, .gpu = SEND(gpu, retain), .lock = PTHREAD_MUTEX_INITIALIZER};
    tn_device_info *info = &device->info;
    *info = (tn_device_info){.size = sizeof *info,
                             .device_class = TN_CLASS_INTEGRATED,
                             .flags = TN_DEVICE_HOST_MEMORY,
                             .memory_total = SEND(gpu, working_set),
                             .largest_buffer = SEND(gpu, largest_buffer)};
    snprintf(info->name, sizeof info->name, "Metal%u", self->device_count++);
    snprintf(info->description, sizeof info->description, "%.64s (" CAVEAT ")", name);
    snprintf(info->driver, sizeof info->driver, "macOS %s",
             text_of(SEND(SEND(CLASS(NSProcessInfo), process_info), system_version)));
    device->traits = (tn_gpu_traits){.unit_count = guess_cores(name),
                                     .shared_bytes = (uint32_t)SEND(gpu, most_shared),
                                     .tuning = &tn_gpu_shader_tuning,
                                     .shading = {.features = TN_GPU_SHADERS | TN_GPU_HALVES, .team = TEAM_THREADS}};
    const char *tuned = secure_getenv("TENON_METAL_TUNED");
    if (tuned && strcmp(tuned, "0") == 0)
        device->traits.tuning = NULL;
}

/* MTLCreateSystemDefaultDevice() would give nil to a program without a window. */
static void add_devices(tn_gpu_platform *self, const tn_host *host, tn_error *refused) {
    id gpus = MTLCopyAllDevices();
    for (NSUInteger i = 0, count = SEND(gpus, count); i < count && self->device_count < MOST_DEVICES; i++) {
        id gpu = SEND(gpus, object_at, i);
        const char *name = text_of(SEND(gpu, device_name)), *lack = shortcoming(gpu);
        if (lack) {
            tn_error reason;
            tn_error_set(&reason, "Metal cannot use %s: %s", name, lack);
            tn_error_append(refused, "; ", reason.message);
        } else {
            add_device(self, host, gpu, name);
        }
    }
    SEND(gpus, release);
}

static tn_status start(const tn_host *host, tn_gpu_platform **platform, uint32_t *device_count, tn_error *error) {
    uint64_t most_work;
    TN_TRY(tn_gpu_read_most_work("TENON_METAL_SUBMISSION", &most_work, error));
    tn_gpu_platform *self = calloc(1, sizeof *self);
    if (!self)
        return TN_FAIL_MEMORY(error);
    start_runtime();
    tn_error refused = {""};
    void *pool = objc_autoreleasePoolPush();
    add_devices(self, host, &refused);
    objc_autoreleasePoolPop(pool);
    /* No driver could be installed to mend it, so an unsuitable GPU is no failure. */
    if (!self->device_count) {
        free(self);
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s (the plugin is " CAVEAT ")",
                       *refused.message ? refused.message : "no device");
    }
    if (*refused.message)
        host->log(host->user, TN_LOG_INFO, refused.message);
    for (uint32_t i = 0; i < self->device_count; i++)
        self->devices[i].most_work = most_work ? most_work : USUAL_WORK;
    *platform = self;
    *device_count = self->device_count;
    return TN_OK;
}

static void stop(tn_gpu_platform *platform) {
    void *pool = objc_autoreleasePoolPush();
    for (metal_device *device = platform->devices; device < platform->devices + platform->device_count; device++) {
        release_pipelines(device);
        SEND(device->gpu, release);
    }
    objc_autoreleasePoolPop(pool);
    free(platform);
}

/* Metal counts only what this process holds. */
static tn_status describe(tn_gpu_platform *platform, uint32_t index, tn_device_info *info, tn_gpu_traits *traits,
                          tn_error *error) {
    (void)error;
    const metal_device *device = &platform->devices[index];
    *info = device->info;
    *traits = device->traits;
    void *pool = objc_autoreleasePoolPush();
    info->memory_free = info->memory_total - least(SEND(device->gpu, allocated), info->memory_total);
    objc_autoreleasePoolPop(pool);
    return TN_OK;
}

const tn_gpu_driver tn_gpu_this_driver = {
    .start = start,
    .stop = stop,
    .describe = describe,
    .open = queue_open,
    .close = queue_close,
    .allocate = memory_allocate,
    .release = memory_release,
    .mapping = memory_mapping,
    .allocate_pinned = memory_allocate_pinned,
    .release_pinned = memory_release_pinned,
    .record = recording_make,
    .erase = recording_erase,
    .replay = recording_replay,
    .upload = memory_upload,
    .download = memory_download,
    .zero = memory_zero,
    .copy = memory_copy,
    .create_fence = fence_create,
    .destroy_fence = fence_destroy,
    .signal = fence_signal,
    .await = fence_await,
    .elapsed = fence_elapsed,
    .drain = queue_drain,
};
