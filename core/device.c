/* Asking about a device. */
#include "core/calls.h"
#include "core/notes.h"

const char *tn_device_name(const tn_device *device) {
    return device->info.name;
}

const char *tn_device_plugin(const tn_device *device) {
    return device->plugin->name;
}

tn_device *tn_device_duplicate_of(const tn_device *device) {
    return device->original;
}

tn_status tn_device_get_info(const tn_device *device, tn_device_info *info, tn_error *error) {
    tn_device_info current;
    TN_TRY(tn__call_describe(device->plugin, device->index, &current, error));
    memcpy(current.name, device->info.name, sizeof current.name);
    tn_copy_sized(info, &current);
    return TN_OK;
}

static uint64_t note_key(const tn_device *device, const char *key) {
    const tn_device_info *info = &device->info;
    uint64_t digest = tn__digest(device->plugin->identity, info->uuid, sizeof info->uuid);
    const char *facts[] = {TN_VERSION, info->name, info->description, info->pci_address, info->driver, key};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
        digest = tn__digest_text(digest, facts[i]);
    return digest;
}

int32_t tn_device_recall(const tn_device *device, const char *key, tn_error *note) {
    return tn__note_recall(note_key(device, key), note);
}

void tn_device_remember(const tn_device *device, const char *key, const char *note) {
    tn__note_write(note_key(device, key), note);
}

tn_status tn_device_measure(tn_device *device, uint32_t thread_count, tn_limits *limits, tn_error *error) {
    tn__link link;
    TN_TRY(tn__call_open(&link, device, thread_count, 0, error));
    tn_status status = tn__call_measure(&link, limits, error);
    tn__call_close(&link);
    return status;
}
