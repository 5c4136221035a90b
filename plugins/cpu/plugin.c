/* The table of a CPU variant. The build names it in VARIANT_NAME and ranks it in VARIANT_RANK. */
#include "program.h"
#include "variant.h"

static tn_status start(const tn_host *host, tn_driver **driver, uint32_t *device_count, tn_error *error) {
    TN_TRY(tn__check_processor(error));
    tn_driver *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->host = host;
    tn_status status = tn__topology_load(&made->topology, error);
    if (status != TN_OK) {
        free(made);
        return status;
    }
    *driver = made;
    *device_count = 1;
    return TN_OK;
}

static void stop(tn_driver *driver) {
    tn__topology_release(&driver->topology);
    free(driver);
}

static tn_status describe(tn_driver *driver, uint32_t device, tn_device_info *info, tn_error *error) {
    (void)device, (void)error;
    const tn__topology *topology = &driver->topology;
    tn_device_info full = {
        .size = sizeof full, .device_class = TN_CLASS_CPU, .name = "CPU", .thread_count = topology->thread_count};
    snprintf(full.description, sizeof full.description, "%s, %u core%s", topology->model, topology->core_count,
             topology->core_count == 1 ? "" : "s");
    size_t length = strlen(full.description);
    if (topology->fast_core_count && topology->fast_core_count < topology->core_count)
        snprintf(full.description + length, sizeof full.description - length, " (%u fast)",
                 topology->fast_core_count);
    /* What a core of the last ten years gets through, and a pair of memory channels can feed. */
    full.bytes_per_second = topology->thread_count < 5 ? 12e9 * topology->thread_count : 60e9;
    full.operations_per_second = (tn__packed_matmul(TN_TYPE_Q4_0) ? 150e9 : 20e9) * topology->thread_count;
    tn_host_describe_memory(&full);
    tn_copy_sized(info, &full);
    return TN_OK;
}

static tn_status open_session(tn_driver *driver, uint32_t device, const tn_session_options *options,
                              tn_session **session, tn_error *error) {
    (void)device;
    uint32_t thread_count = options->thread_count ? options->thread_count : driver->topology.thread_count;
    if (options->thread_count > TN__MAX_THREADS)
        return TN_FAIL(error, TN_ERROR_INVALID, "%u threads are past the limit of %d", thread_count,
                       TN__MAX_THREADS);
    if (!(*session = malloc(sizeof **session)))
        return TN_FAIL_MEMORY(error);
    **session = (tn_session){.driver = driver, .thread_count = thread_count};
    return TN_OK;
}

tn_status tn__session_start_pool(tn_session *session, tn_error *error) {
    tn_driver *driver = session->driver;
    if (session->pool)
        return TN_OK;
    if (session->thread_count > driver->topology.processor_count && !atomic_exchange(&driver->warned, true)) {
        tn_error line;
        tn_error_set(&line, "CPU: %u threads will share %u processors; %u would be faster", session->thread_count,
                     driver->topology.processor_count, driver->topology.thread_count);
        driver->host->log(driver->host->user, TN_LOG_WARNING, line.message);
    }
    return tn__pool_create(&driver->topology, session->thread_count, &session->pool, error);
}

static void close_session(tn_session *session) {
    tn__pool_destroy(session->pool);
    free(session);
}

static const void *extension(const char *name, uint32_t revision) {
    static const tn_limits_extension limits = {tn__measure};
    return strcmp(name, TN_EXTENSION_LIMITS) == 0 && revision == 1 ? &limits : NULL;
}

const tn_plugin *tn_plugin_entry(void) {
    static const tn_plugin table = {
        .size = sizeof table,
        .abi_version = TN_ABI_VERSION,
        .family = "cpu",
        .variant = VARIANT_NAME,
        .version = TN_VERSION,
        .rank = VARIANT_RANK,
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
        .destroy_resident = tn_host_destroy_resident,
        .create_buffer = tn_host_create_buffer,
        .destroy_buffer = tn_host_destroy_buffer,
        .bind = tn__bind,
        .destroy_instance = tn__destroy_instance,
        .run = tn__run,
        .upload = tn_host_upload,
        .download = tn_host_download,
        .extension = extension,
    };
    return &table;
}
