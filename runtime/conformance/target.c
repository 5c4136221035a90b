#include "conformance/target.h"

#include <dlfcn.h>

/* Stands in tn_order.ticket until the plugin sets it. */
#define UNSET UINT64_C(0xdeadbeefdeadbeef)

tn_status tn__called(const char *function, tn_status status, tn_error *error) {
    if (status != TN_OK) {
        tn_error subject;
        tn_error_set(&subject, "`%s` gave status %d", function, status);
        tn_error_prefix(error, subject.message);
    }
    return status;
}

static tn_status read_table(tn__target *target, const char *path, tn_error *error) {
    /* A driver may leave threads or handlers behind, so its code stays mapped. */
    if (!(target->library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s", dlerror());
    const tn_plugin *(*entry)(void);
    *(void **)&entry = dlsym(target->library, "tn_plugin_entry");
    const tn_plugin *table = entry ? entry() : NULL;
    if (!table || table->size < offsetof(tn_plugin, wait) || table->abi_version != TN_ABI_VERSION)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s is no plugin of ABI version %d", path, TN_ABI_VERSION);
    target->table.size = sizeof target->table;
    tn_copy_sized(&target->table, table);
    for (size_t at = offsetof(tn_plugin, start); at < offsetof(tn_plugin, wait); at += sizeof entry) {
        memcpy(&entry, (const char *)&target->table + at, sizeof entry);
        if (!entry)
            return TN_FAIL(error, TN_ERROR_INVALID, "%s: a function that every plugin needs is NULL", path);
    }
    return TN_OK;
}

tn_status tn__target_load(tn__target *target, const char *path, const char *device, const tn_host *host,
                          tn_error *error) {
    *target = (tn__target){0};
    TN_TRY(read_table(target, path, error));
    uint32_t count = 0;
    TN_TRY(tn__called("start", target->table.start(host, &target->driver, &count, error), error));
    target->started = true;
    for (; target->device < count; target->device++) {
        tn_device_info *info = &target->info;
        *info = (tn_device_info){.size = sizeof *info};
        TN_TRY(tn__called("describe", target->table.describe(target->driver, target->device, info, error), error));
        if (!device || strncmp(info->name, device, sizeof info->name) == 0)
            return TN_OK;
    }
    return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s has no device %s", path, device ? device : "at all");
}

void tn__target_destroy(tn__target *target) {
    tn__target_close(target);
    if (target->started)
        target->table.stop(target->driver);
    if (target->library)
        dlclose(target->library);
}

tn_status tn__target_open(tn__target *target, tn_error *error) {
    /* As a later host would pass them: longer, with zeros in the new fields. */
    struct {
        tn_session_options known;
        uint64_t later[2];
    } options = {.known.size = sizeof options};
    TN_TRY(tn__called("open",
                      target->table.open(target->driver, target->device, &options.known, &target->session, error),
                      error));
    target->open = true;
    return TN_OK;
}

void tn__target_close(tn__target *target) {
    if (target->open)
        target->table.close(target->session);
    target->open = false;
}

tn_order *tn__queue_order(tn__queue *queue) {
    queue->order = (tn_order){.after = &queue->last, .after_count = 1, .ticket = UNSET};
    return &queue->order;
}

tn_status tn__queue_accept(const tn__target *target, tn__queue *queue, tn_status status, tn_error *error) {
    if (status != TN_OK)
        return status;
    if (queue->order.ticket == UNSET)
        return TN_FAIL(error, TN_ERROR_INVALID, "it took work, and did not set the ticket");
    if (queue->order.ticket && !target->table.wait)
        return TN_FAIL(error, TN_ERROR_INVALID, "it gave a ticket that is not 0, and has no `wait`");
    queue->last = queue->order.ticket;
    return TN_OK;
}

tn_status tn__queue_finish(const tn__target *target, const tn__queue *queue, tn_status status, tn_error *error) {
    if (queue->last == 0)
        return status;
    if (status == TN_OK)
        return TN__CALL(target, wait, queue->last, TN_FOREVER);
    target->table.wait(target->session, queue->last, TN_FOREVER, NULL);
    return status;
}
