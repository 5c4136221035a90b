/* The driver, its sessions and the table. Compiled once for each FAMILY, with its device NAME and its VARIABLE. */
#include <inttypes.h>
#include <stdlib.h>

#include "mock.h"

static void init_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

static tn_status check_device(mock_device *device, const char *call, tn_error *error) {
    if (is_failing_call(device, call))
        return TN_FAIL(error, TN_ERROR_IO, "`%s` was told to fail", call);
    return check_alive(device, error);
}

static tn_status add_devices(tn_driver *driver, const tn_host *host, char *list, tn_error *error) {
    for (; list; driver->device_count++) {
        mock_device *device = &driver->devices[driver->device_count];
        tn_device_info *info = &device->settings.info;
        device->host = host;
        TN_TRY(parse_settings(strsep(&list, ";"), &device->settings, error));
        TN_TRY(check_device(device, "start", error));
        snprintf(info->name, sizeof info->name, NAME "%u", driver->device_count);
        device->layout = 1000 * (uint64_t)NAME[0] + driver->device_count;
        driver->absent_count += device->settings.meet != 0;
    }
    return TN_OK;
}

static tn_status start(const tn_host *host, tn_driver **driver, uint32_t *device_count, tn_error *error) {
    const char *text = getenv(VARIABLE);
    if (!text)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "no device: " VARIABLE " is not set");
    size_t count = 1;
    for (const char *c = text; *c; c++)
        count += *c == ';';
    char *list = strdup(text);
    tn_driver *made = calloc(1, sizeof *made + count * sizeof *made->devices);
    tn_status status = list && made ? add_devices(made, host, list, error) : TN_FAIL_MEMORY(error);
    free(list);
    if (status != TN_OK) {
        free(made);
        return status;
    }
    made->host = host;
    pthread_mutex_init(&made->lock, NULL);
    init_condition(&made->met);
    *driver = made;
    *device_count = made->device_count;
    return TN_OK;
}

static tn_status describe(tn_driver *driver, uint32_t index, tn_device_info *info, tn_error *error) {
    if (index >= driver->device_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no device %u", index);
    mock_device *device = &driver->devices[index];
    tn_device_info current = device->settings.info;
    pthread_mutex_lock(&driver->lock);
    tn_status status = check_device(device, "describe", error);
    current.memory_free = current.memory_total - device->used_bytes;
    pthread_mutex_unlock(&driver->lock);
    tn_copy_sized(info, &current);
    return status;
}

static tn_status open_session(tn_driver *driver, uint32_t index, const tn_session_options *options,
                              tn_session **session, tn_error *error) {
    tn_session_options known = {.size = sizeof known};
    tn_copy_sized(&known, options);
    if (index >= driver->device_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no device %u", index);
    tn_session *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->driver = driver;
    made->device = &driver->devices[index];
    made->oldest = 1;
    made->deterministic = known.flags & TN_SESSION_DETERMINISTIC;
    pthread_mutex_lock(&driver->lock);
    tn_status status = check_device(made->device, "open", error);
    if (status == TN_OK) {
        init_condition(&made->changed);
        made->next = driver->sessions;
        *session = driver->sessions = made;
    } else {
        free(made);
    }
    pthread_mutex_unlock(&driver->lock);
    return status;
}

static void report(const tn_session *session) {
    const char *path = getenv("TENON_MOCK_REPORT");
    bool did_anything = session->weight_bytes || session->state_bytes || session->buffer_bytes ||
                        session->breach_count || session->injected_failures;
    FILE *file = path && did_anything ? fopen(path, "ae") : NULL;
    if (!file)
        return;
    fprintf(file, "{\"device\": \"%s\", \"weight_bytes\": %" PRIu64 ", \"state_bytes\": %" PRIu64,
            session->device->settings.info.name, session->weight_bytes, session->state_bytes);
    fprintf(file, ", \"buffer_bytes\": %" PRIu64, session->buffer_bytes);
    fprintf(file, ", \"deterministic\": %s", session->deterministic ? "true" : "false");
    static const char *const names[][2] = {{"uploads", "upload"}, {"downloads", "download"}, {"copies", "copy"}};
    for (work_kind kind = UPLOAD; kind < RUN; kind++)
        fprintf(file, ", \"%s\": %" PRIu64 ", \"%s_bytes\": %" PRIu64, names[kind][0], session->work_counts[kind],
                names[kind][1], session->work_bytes[kind]);
    fprintf(file, ", \"runs\": %" PRIu64 ", \"injected_failures\": %u, \"lost\": %s, \"breaches\": [%s]}\n",
            session->work_counts[RUN], session->injected_failures, session->device->lost ? "true" : "false",
            session->breaches.message);
    fclose(file);
}

static void close_session(tn_session *session) {
    enter(session);
    admit(session, "close", NULL);
    stop_queues(session);
    destroy_leaks(session);
    tn_session **link = &session->driver->sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    report(session);
    leave(session);
    pthread_cond_destroy(&session->changed);
    free(session);
}

static void stop(tn_driver *driver) {
    for (tn_session *session = driver->sessions, *next; session; session = next) {
        next = session->next;
        breach(session, NULL, "the driver is stopped before its session is closed");
        close_session(session);
    }
    pthread_cond_destroy(&driver->met);
    pthread_mutex_destroy(&driver->lock);
    free(driver->objects);
    free(driver);
}

/* Work on a lost device is accepted, and fails when its turn comes. */
#define GUARDED(call, is_work, ...)                                                                                \
    enter(session);                                                                                                \
    tn_status status = admit(session, #call, error);                                                               \
    if (status == TN_OK && !(is_work))                                                                             \
        status = check_alive(session->device, error);                                                              \
    if (status == TN_OK)                                                                                           \
        status = mock_##call(session, __VA_ARGS__, error);                                                         \
    leave(session);                                                                                                \
    return status

static tn_status supports(tn_session *session, const tn_graph *graph, uint32_t node, tn_error *error) {
    GUARDED(supports, false, graph, node);
}

static tn_status lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                         uint64_t *layout, uint64_t *bytes, tn_error *error) {
    GUARDED(lay_out, false, value, uses, use_count, layout, bytes);
}

static tn_status compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                         tn_error *error) {
    GUARDED(compile, false, graph, program, scratch_bytes);
}

static tn_status pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                      tn_error *error) {
    GUARDED(pack, false, value, source, resident);
}

static tn_status create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    GUARDED(create_buffer, false, bytes, buffer);
}

static tn_status bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                      tn_instance **instance, tn_error *error) {
    GUARDED(bind, false, program, bindings, scratch, instance);
}

static tn_status run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                     tn_error *error) {
    GUARDED(run, true, instance, counts, order);
}

static tn_status upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                        tn_order *order, tn_error *error) {
    GUARDED(upload, true, to, offset, from, bytes, order);
}

static tn_status download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                          tn_order *order, tn_error *error) {
    GUARDED(download, true, to, from, offset, bytes, order);
}

static tn_status copy(tn_session *session, tn_buffer *to, uint64_t to_offset, tn_buffer *from, uint64_t from_offset,
                      uint64_t bytes, tn_order *order, tn_error *error) {
    GUARDED(copy, true, to, to_offset, from, from_offset, bytes, order);
}

static tn_status time_work(tn_session *session, tn_ticket ticket, uint64_t *begin, uint64_t *end, tn_error *error) {
    GUARDED(time, false, ticket, begin, end);
}

static tn_status wait_for(tn_session *session, tn_ticket ticket, uint64_t timeout_ns, tn_error *error) {
    enter(session);
    tn_status status = mock_wait(session, ticket, timeout_ns, error);
    leave(session);
    return status;
}

static void cancel(tn_session *session, tn_ticket ticket) {
    enter(session);
    if (admit(session, "cancel", NULL) == TN_OK)
        mock_cancel(session, ticket);
    leave(session);
}

static void destroy_guarded(tn_session *session, const void *handle, object_kind kind) {
    enter(session);
    destroy(session, handle, kind);
    leave(session);
}

static void destroy_program(tn_session *session, tn_program *program) {
    destroy_guarded(session, program, PROGRAM);
}

static void destroy_resident(tn_session *session, tn_resident *resident) {
    destroy_guarded(session, resident, RESIDENT);
}

static void destroy_buffer(tn_session *session, tn_buffer *buffer) {
    destroy_guarded(session, buffer, BUFFER);
}

static void destroy_instance(tn_session *session, tn_instance *instance) {
    destroy_guarded(session, instance, INSTANCE);
}

#define TABLE(copy_function)                                                                                       \
    {                                                                                                              \
        .size = sizeof(tn_plugin), .abi_version = TN_ABI_VERSION, .family = FAMILY, .version = TN_VERSION,         \
        .start = start, .stop = stop, .describe = describe, .open = open_session, .close = close_session,          \
        .supports = supports, .lay_out = lay_out, .compile = compile, .destroy_program = destroy_program,          \
        .pack = pack, .destroy_resident = destroy_resident, .create_buffer = create_buffer,                        \
        .destroy_buffer = destroy_buffer, .bind = bind, .destroy_instance = destroy_instance, .run = run,          \
        .upload = upload, .download = download, .wait = wait_for, .cancel = cancel, .time = time_work,             \
        .copy = (copy_function),                                                                                   \
    }

const tn_plugin *tn_plugin_entry(void) {
    static const tn_plugin with_copy = TABLE(copy), without_copy = TABLE(NULL);
    const char *copies = getenv("TENON_MOCK_COPY");
    return copies && strcmp(copies, "0") == 0 ? &without_copy : &with_copy;
}
