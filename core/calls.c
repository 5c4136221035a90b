#include "core/calls.h"

/* The plugin always gets a message to write to, whether or not the caller wants one. */
static tn_error *blank(tn_error *said) {
    said->message[0] = '\0';
    return said;
}

static tn_status outcome(const char *subject, const char *call, tn_status status, tn_error *said, tn_error *error) {
    if (status == TN_OK)
        return TN_OK;
    said->message[sizeof said->message - 1] = '\0';
    if (!said->message[0])
        tn_error_set(said, "`%s` failed with status %d and no message", call, status);
    return TN_FAIL(error, status, "%s%s%s", subject, *subject ? ": " : "", said->message);
}

static const tn_plugin *table(const tn__link *link) {
    return &link->device->plugin->table;
}

/* Needs `link`, `said` and `error` in scope. */
#define CALL(function, ...)                                                                                        \
    outcome(link->device->info.name, #function, table(link)->function(link->session, __VA_ARGS__, blank(&said)),   \
            &said, error)

const void *tn__call_extension(const tn__candidate *plugin, const char *name) {
    return plugin->table.extension ? plugin->table.extension(name, 1) : NULL;
}

void tn__vet_extensions(tn__candidate *plugin) {
    if (tn__call_extension(plugin, "tenon.no-such-extension"))
        plugin->table.extension = NULL;
}

tn_status tn__call_start(tn__candidate *plugin, const tn_host *host, tn_error *reason) {
    tn_error said;
    return outcome("", "start", plugin->table.start(host, &plugin->driver, &plugin->device_count, blank(&said)),
                   &said, reason);
}

void tn__call_stop(const tn__candidate *plugin) {
    plugin->table.stop(plugin->driver);
}

tn_status tn__call_serve(const tn__candidate *plugin, tn_error *error) {
    tn_error said;
    const tn_worker_extension *worker = tn__call_extension(plugin, TN_EXTENSION_WORKER);
    return outcome("", "serve", worker->serve(plugin->driver, blank(&said)), &said, error);
}

tn_status tn__call_describe(const tn__candidate *plugin, uint32_t index, tn_device_info *info, tn_error *error) {
    tn_error said;
    *info = (tn_device_info){.size = sizeof *info};
    tn_status status = plugin->table.describe(plugin->driver, index, info, blank(&said));
    info->name[sizeof info->name - 1] = '\0';
    info->description[sizeof info->description - 1] = '\0';
    info->pci_address[sizeof info->pci_address - 1] = '\0';
    info->driver[sizeof info->driver - 1] = '\0';
    if (status == TN_OK && !info->name[0])
        status = TN_FAIL(&said, TN_ERROR_INVALID, "device %u has no name", index);
    if (info->device_class < TN_CLASS_DISCRETE || info->device_class > TN_CLASS_SOFTWARE)
        info->device_class = TN_CLASS_SOFTWARE;
    return outcome(plugin->name, "describe", status, &said, error);
}

tn_status tn__call_open(tn__link *link, tn_device *device, uint32_t thread_count, uint32_t flags, tn_error *error) {
    tn_error said;
    const tn__candidate *plugin = device->plugin;
    tn_session_options options = {.size = sizeof options, .thread_count = thread_count, .flags = flags};
    *link = (tn__link){.device = device};
    tn_status status = plugin->table.open(plugin->driver, device->index, &options, &link->session, blank(&said));
    link->open = status == TN_OK;
    return outcome(device->info.name, "open", status, &said, error);
}

void tn__call_close(tn__link *link) {
    if (link->open)
        table(link)->close(link->session);
    link->open = false;
}

tn_status tn__call_supports(const tn__link *link, const tn_graph *graph, uint32_t node, tn_error *reason) {
    tn_error said, *error = reason;
    return CALL(supports, graph, node);
}

tn_status tn__call_lay_out(const tn__link *link, const tn_value *value, const tn_use *uses, uint32_t use_count,
                           uint64_t *layout, uint64_t *bytes, tn_error *error) {
    tn_error said;
    return CALL(lay_out, value, uses, use_count, layout, bytes);
}

/* What a failed call wrote to its result is not an object. */
#define MAKE(object, function, ...)                                                                                \
    tn_error said;                                                                                                 \
    tn_status status = CALL(function, __VA_ARGS__);                                                                \
    if (status != TN_OK)                                                                                           \
        *(object) = NULL;                                                                                          \
    return status

tn_status tn__call_compile(const tn__link *link, const tn_graph *graph, tn_program **program,
                           uint64_t *scratch_bytes, tn_error *error) {
    MAKE(program, compile, graph, program, scratch_bytes);
}

tn_status tn__call_pack(const tn__link *link, const tn_value *value, const tn_source *source,
                        tn_resident **resident, tn_error *error) {
    MAKE(resident, pack, value, source, resident);
}

tn_status tn__call_create_buffer(const tn__link *link, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    MAKE(buffer, create_buffer, bytes, buffer);
}

tn_status tn__call_bind(const tn__link *link, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                        tn_instance **instance, tn_error *error) {
    MAKE(instance, bind, program, bindings, scratch, instance);
}

void tn__call_destroy_program(const tn__link *link, tn_program *program) {
    if (program)
        table(link)->destroy_program(link->session, program);
}

void tn__call_destroy_resident(const tn__link *link, tn_resident *resident) {
    if (resident)
        table(link)->destroy_resident(link->session, resident);
}

void tn__call_destroy_buffer(const tn__link *link, tn_buffer *buffer) {
    if (buffer)
        table(link)->destroy_buffer(link->session, buffer);
}

void tn__call_destroy_instance(const tn__link *link, tn_instance *instance) {
    if (instance)
        table(link)->destroy_instance(link->session, instance);
}

/* Work that was refused leaves `last` alone, so that what came before it can still be waited for. */
#define SUBMIT(function, ...)                                                                                      \
    tn_error said;                                                                                                 \
    tn_order order = {.after = &link->last, .after_count = link->last != 0};                                       \
    TN_TRY(CALL(function, __VA_ARGS__, &order));                                                                   \
    link->last = order.ticket;                                                                                     \
    return TN_OK

tn_status tn__call_run(tn__link *link, tn_instance *instance, const uint32_t *counts, tn_error *error) {
    SUBMIT(run, instance, counts);
}

tn_status tn__call_upload(tn__link *link, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                          tn_error *error) {
    SUBMIT(upload, to, offset, from, bytes);
}

tn_status tn__call_download(tn__link *link, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                            tn_error *error) {
    SUBMIT(download, to, from, offset, bytes);
}

tn_status tn__call_copy(tn__link *link, tn_buffer *to, uint64_t to_offset, tn_buffer *from, uint64_t from_offset,
                        uint64_t bytes, tn_error *error) {
    SUBMIT(copy, to, to_offset, from, from_offset, bytes);
}

tn_status tn__call_wait(const tn__link *link, tn_ticket ticket, uint64_t timeout_ns, tn_error *error) {
    tn_error said;
    if (ticket == 0)
        return TN_OK;
    if (!table(link)->wait)
        return TN_FAIL(error, TN_ERROR_INVALID, "%s: it gave a ticket but has no `wait`", link->device->info.name);
    return CALL(wait, ticket, timeout_ns);
}

bool tn__call_time(const tn__link *link, tn_ticket ticket, uint64_t *begin, uint64_t *end) {
    tn_error said;
    uint64_t times[2];
    if (!table(link)->time || table(link)->time(link->session, ticket, &times[0], &times[1], blank(&said)) != TN_OK)
        return false;
    *begin = times[0];
    *end = times[1];
    return true;
}

tn_status tn__call_measure(const tn__link *link, tn_limits *limits, tn_error *error) {
    tn_error said;
    const char *name = link->device->info.name;
    const tn_limits_extension *extension = tn__call_extension(link->device->plugin, TN_EXTENSION_LIMITS);
    if (!extension)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s: its plugin does not measure limits", name);
    return outcome(name, "measure", extension->measure(link->session, limits, blank(&said)), &said, error);
}
