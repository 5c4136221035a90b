/* The table of a GPU plugin. */
#include <pthread.h>

#include "session.h"

/* A tn_driver is the driver's platform. */
static tn_status start(const tn_host *host, tn_driver **driver, uint32_t *device_count, tn_error *error) {
    tn_gpu_platform *platform;
    TN_TRY(TN__DRIVER->start(host, &platform, device_count, error));
    *driver = (tn_driver *)platform;
    return TN_OK;
}

static void stop(tn_driver *driver) {
    TN__DRIVER->stop((tn_gpu_platform *)driver);
}

static tn_status describe_whole(tn_driver *driver, uint32_t device, tn_device_info *info, tn_gpu_traits *traits,
                                tn_error *error) {
    *info = (tn_device_info){.size = sizeof *info};
    *traits = (tn_gpu_traits){0};
    TN_TRY(TN__DRIVER->describe((tn_gpu_platform *)driver, device, info, traits, error));
    info->largest_buffer -= info->largest_buffer % TN_BUFFER_ALIGNMENT;
    traits->unit_count += traits->unit_count == 0;
    return TN_OK;
}

static tn_status describe(tn_driver *driver, uint32_t device, tn_device_info *info, tn_error *error) {
    tn_device_info full;
    tn_gpu_traits traits;
    TN_TRY(describe_whole(driver, device, &full, &traits, error));
    tn_copy_sized(info, &full);
    return TN_OK;
}

static tn_status open_session(tn_driver *driver, uint32_t device, const tn_session_options *options,
                              tn_session **session, tn_error *error) {
    tn_session_options known = {.size = sizeof known};
    tn_device_info info;
    tn_gpu_traits traits;
    tn_copy_sized(&known, options);
    TN_TRY(describe_whole(driver, device, &info, &traits, error));
    tn_session *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->platform = (tn_gpu_platform *)driver;
    made->device = device;
    made->traits = traits;
    made->largest_buffer = info.largest_buffer;
    made->deterministic = known.flags & TN_SESSION_DETERMINISTIC;
    *session = made;
    return TN_OK;
}

static void close_session(tn_session *session) {
    tn__close_queue(session);
    free(session);
}

static const void *extension(const char *name, uint32_t revision) {
    static const tn_limits_extension limits = {tn__measure};
    return strcmp(name, TN_EXTENSION_LIMITS) == 0 && revision == 1 ? &limits : NULL;
}

const tn_plugin *tn_gpu_plugin(const char *family, int32_t rank) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static tn_plugin table = {
        .size = sizeof table,
        .abi_version = TN_ABI_VERSION,
        .version = TN_VERSION,
        .start = start,
        .stop = stop,
        .describe = describe,
        .open = open_session,
        .close = close_session,
        .supports = tn__supports,
        .lay_out = tn__lay_out,
        .compile = tn__compile,
        .destroy_program = tn__destroy_program,
        .pack = tn__pack,
        .destroy_resident = tn__destroy_resident,
        .create_buffer = tn__create_buffer,
        .destroy_buffer = tn__destroy_buffer,
        .bind = tn__bind,
        .destroy_instance = tn__destroy_instance,
        .run = tn__run,
        .upload = tn__upload,
        .download = tn__download,
        .wait = tn__wait,
        .time = tn__time,
        .extension = extension,
    };
    pthread_mutex_lock(&lock);
    if (!table.family) {
        table.family = family;
        table.rank = rank;
        table.copy = TN__DRIVER->copy ? tn__copy : NULL;
    }
    pthread_mutex_unlock(&lock);
    return &table;
}
