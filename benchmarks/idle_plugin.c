/* Devices that take every node and do nothing, so that all the time is the host's. Idle0 and Idle1 do not even
 * write their results; those of Idle2 are zero. */
#include <tenon/sdk/host.h>

/* Stands for every object, and for the session of Idle2. */
static char token, zeroing;

static tn_status start(const tn_host *host, tn_driver **driver, uint32_t *device_count, tn_error *error) {
    (void)host, (void)error;
    *driver = NULL;
    *device_count = 3;
    return TN_OK;
}

static void stop(tn_driver *driver) {
    (void)driver;
}

static tn_status describe(tn_driver *driver, uint32_t device, tn_device_info *info, tn_error *error) {
    (void)driver, (void)error;
    tn_device_info full = {.size = sizeof full, .device_class = TN_CLASS_DISCRETE};
    full.memory_total = full.memory_free = full.largest_buffer = 1ull << 40;
    snprintf(full.name, sizeof full.name, "Idle%u", device);
    tn_copy_sized(info, &full);
    return TN_OK;
}

static tn_status open_session(tn_driver *driver, uint32_t device, const tn_session_options *options,
                              tn_session **session, tn_error *error) {
    (void)driver, (void)options, (void)error;
    *session = (void *)(device == 2 ? &zeroing : &token);
    return TN_OK;
}

static void close_session(tn_session *session) {
    (void)session;
}

static tn_status supports(tn_session *session, const tn_graph *graph, uint32_t node, tn_error *reason) {
    (void)session, (void)graph, (void)node, (void)reason;
    return TN_OK;
}

static tn_status compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                         tn_error *error) {
    (void)session, (void)graph, (void)error;
    *program = (void *)&token;
    *scratch_bytes = 0;
    return TN_OK;
}

static tn_status pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                      tn_error *error) {
    (void)session, (void)value, (void)source, (void)error;
    *resident = (void *)&token;
    return TN_OK;
}

static tn_status create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    (void)session, (void)bytes, (void)error;
    *buffer = (void *)&token;
    return TN_OK;
}

static tn_status bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                      tn_instance **instance, tn_error *error) {
    (void)session, (void)program, (void)bindings, (void)scratch, (void)error;
    *instance = (void *)&token;
    return TN_OK;
}

#define DESTROY(kind)                                                                                              \
    static void destroy_##kind(tn_session *session, tn_##kind *gone) {                                             \
        (void)session, (void)gone;                                                                                 \
    }
DESTROY(program)
DESTROY(resident)
DESTROY(buffer)
DESTROY(instance)

static tn_status run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                     tn_error *error) {
    (void)session, (void)instance, (void)counts, (void)error;
    order->ticket = 0;
    return TN_OK;
}

static tn_status upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                        tn_order *order, tn_error *error) {
    (void)session, (void)to, (void)offset, (void)from, (void)bytes, (void)error;
    order->ticket = 0;
    return TN_OK;
}

static tn_status download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                          tn_order *order, tn_error *error) {
    if (session == (void *)&zeroing)
        memset(to, 0, bytes);
    return upload(session, from, offset, to, bytes, order, error);
}

const tn_plugin *tn_plugin_entry(void) {
    static const tn_plugin table = {
        .size = sizeof table,
        .abi_version = TN_ABI_VERSION,
        .family = "idle",
        .version = TN_VERSION,
        .start = start,
        .stop = stop,
        .describe = describe,
        .open = open_session,
        .close = close_session,
        .supports = supports,
        .lay_out = tn_host_lay_out,
        .compile = compile,
        .destroy_program = destroy_program,
        .pack = pack,
        .destroy_resident = destroy_resident,
        .create_buffer = create_buffer,
        .destroy_buffer = destroy_buffer,
        .bind = bind,
        .destroy_instance = destroy_instance,
        .run = run,
        .upload = upload,
        .download = download,
    };
    return &table;
}
