/* Handles, the lives of objects, and the record of breaches. */
#include <inttypes.h>
#include <stdlib.h>

#include "mock.h"

/* No address has these bits, so following a handle crashes. */
#define FIRST_HANDLE 0x6d6f000000000000u

/* As many as always fit the list whole. */
enum { LISTED_BREACHES = 5 };

static const char *const kind_names[] = {"buffer", "resident", "program", "instance"};

void enter(tn_session *session) {
    session->callers++;
    pthread_mutex_lock(&session->driver->lock);
}

void leave(tn_session *session) {
    pthread_mutex_unlock(&session->driver->lock);
    session->callers--;
}

bool is_failing_call(mock_device *device, const char *call) {
    const device_settings *settings = &device->settings;
    if (strcmp(call, settings->failing_call) != 0 || ++device->failing_calls < settings->failing_number)
        return false;
    uint64_t since = device->failing_calls - settings->failing_number;
    bool fails = since == 0 || (settings->again && since % settings->again == 0);
    if (fails && device->host->log)
        device->host->log(device->host->user, TN_LOG_DEBUG, "injected");
    return fails;
}

tn_status admit(tn_session *session, const char *call, tn_error *error) {
    if (session->callers > 1)
        return breach(session, error, "two threads are in one session");
    if (!is_failing_call(session->device, call))
        return TN_OK;
    session->injected_failures++;
    bool allocates = strcmp(call, "pack") == 0 || strcmp(call, "create_buffer") == 0;
    return TN_FAIL(error, allocates ? TN_ERROR_DEVICE_MEMORY : TN_ERROR_IO, "`%s` was told to fail", call);
}

tn_status check_alive(const mock_device *device, tn_error *error) {
    return device->lost ? TN_FAIL(error, TN_ERROR_DEVICE_LOST, "the device is lost") : TN_OK;
}

tn_status breach(tn_session *session, tn_error *error, const char *format, ...) {
    char rule[160], line[200];
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(rule, sizeof rule, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, "\"%s\"", rule);
    if (session->breach_count++ < LISTED_BREACHES)
        tn_error_append(&session->breaches, ", ", line);
    snprintf(line, sizeof line, "breach: %s", rule);
    const tn_host *host = session->driver->host;
    if (host->log)
        host->log(host->user, TN_LOG_WARNING, line);
    return TN_FAIL(error, TN_ERROR_INVALID, "%s", line);
}

static void count_instance(const object *instance, int change) {
    instance->program->instance_count += change;
    for (uint32_t i = 0; i <= instance->graph->value_count; i++)
        if (instance->spans[i].object)
            instance->spans[i].object->instance_count += change;
}

void free_object(object *gone) {
    if (gone->kind != RESIDENT || gone->charged_bytes)
        free(gone->data);
    free(gone->leases);
    free(gone->spans);
    free(gone->addresses);
    free(gone);
}

tn_status hand_out(tn_session *session, object *made, void **handle, tn_error *error) {
    tn_driver *driver = session->driver;
    if (driver->object_count == driver->object_capacity) {
        size_t capacity = 2 * driver->object_capacity + 64;
        object **grown = realloc(driver->objects, capacity * sizeof(object *));
        if (!grown) {
            free_object(made);
            return TN_FAIL_MEMORY(error);
        }
        driver->objects = grown;
        driver->object_capacity = capacity;
    }
    made->session = session;
    made->slot = driver->object_count++;
    driver->objects[made->slot] = made;
    session->device->used_bytes += made->charged_bytes;
    if (made->kind == INSTANCE)
        count_instance(made, 1);
    *handle = (void *)(FIRST_HANDLE + made->slot); /* NOLINT(performance-no-int-to-ptr): it is no address */
    return TN_OK;
}

tn_status find_foreign(tn_session *session, const void *handle, object_kind kind, object **found, tn_error *error) {
    uintptr_t slot = (uintptr_t)handle - FIRST_HANDLE;
    *found = slot < session->driver->object_count ? session->driver->objects[slot] : NULL;
    if (*found && (*found)->kind == kind)
        return TN_OK;
    breach(session, error, "a handle names no live %s", kind_names[kind]);
    return TN_ERROR_INVALID;
}

tn_status find(tn_session *session, const void *handle, object_kind kind, object **found, tn_error *error) {
    TN_TRY(find_foreign(session, handle, kind, found, error));
    if ((*found)->session != session)
        return breach(session, error, "the %s belongs to another session", kind_names[kind]);
    return TN_OK;
}

tn_status check_span(tn_session *session, const span *range, tn_error *error) {
    uint64_t size = range->object->bytes;
    if (range->offset > size || range->bytes > size - range->offset)
        return breach(session, error, "%" PRIu64 " bytes at %" PRIu64 " do not fit a buffer of %" PRIu64,
                      range->bytes, range->offset, size);
    return TN_OK;
}

static void discard(object *gone) {
    if (gone->kind == INSTANCE)
        count_instance(gone, -1);
    gone->session->device->used_bytes -= gone->charged_bytes;
    gone->session->driver->objects[gone->slot] = NULL;
    free_object(gone);
}

/* An object that must not go yet stays until the session is closed. */
void destroy(tn_session *session, const void *handle, object_kind kind) {
    object *gone;
    if (admit(session, "destroy", NULL) != TN_OK || find(session, handle, kind, &gone, NULL) != TN_OK)
        return;
    if (session->device->lost)
        drain(session);
    if (gone->instance_count)
        breach(session, NULL, "a %s is destroyed before an instance that is bound to it", kind_names[kind]);
    else if (is_in_use(session->driver, gone))
        breach(session, NULL, "the %s is destroyed before its work has ended", kind_names[kind]);
    else
        discard(gone);
}

void destroy_leaks(tn_session *session) {
    /* Backwards, since an instance is younger than all that it is bound to. */
    for (size_t slot = session->driver->object_count; slot--;) {
        object *leak = session->driver->objects[slot];
        if (leak && leak->session == session) {
            breach(session, NULL, "the session is closed before its %s is destroyed", kind_names[leak->kind]);
            discard(leak);
        }
    }
}
