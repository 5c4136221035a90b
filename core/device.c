/* Picking devices by name, and asking about them. */
#include <strings.h>

#include "core/calls.h"
#include "core/notes.h"

static void choose(tn_device *device, tn_device **devices, uint32_t *count) {
    for (uint32_t i = 0; i < *count; i++)
        if (devices[i] == device)
            return;
    devices[(*count)++] = device;
}

static bool is_word(const char *text, size_t length, const char *word) {
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

static tn_status choose_named(const tn_registry *registry, const char *name, size_t length, tn_device **devices,
                              uint32_t *count, tn_error *error) {
    if (is_word(name, length, "none"))
        return TN_OK;
    tn_error known = {""};
    tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(registry, i)); i++) {
        if (is_word(name, length, device->info.name)) {
            choose(device, devices, count);
            return TN_OK;
        }
        tn_error_append(&known, ", ", device->info.name);
    }
    return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no device \"%.*s\"; the devices are: %s", (int)length, name,
                   *known.message ? known.message : "none");
}

tn_status tn_registry_select(const tn_registry *registry, const char *names, tn_device *devices[TN_MAX_DEVICES],
                             uint32_t *count, tn_error *error) {
    *count = 0;
    for (const char *name = names ? names + strspn(names, ", ") : ""; *name; name += strspn(name, ", ")) {
        size_t length = strcspn(name, ", ");
        TN_TRY(choose_named(registry, name, length, devices, count, error));
        name += length;
    }
    tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(registry, i)); i++)
        if (names ? device->info.device_class == TN_DEVICE_CPU : device->info.device_class != TN_DEVICE_SOFTWARE)
            choose(device, devices, count);
    if (*count == 0)
        return TN_FAIL(
            error, TN_ERROR_NOT_FOUND,
            "no plugin offers a device to run on; install a CPU plugin (`tenon devices` lists what was found)");
    return TN_OK;
}

const char *tn_device_name(const tn_device *device) {
    return device->info.name;
}

const char *tn_device_plugin(const tn_device *device) {
    return device->plugin->name;
}

tn_status tn_device_get_info(const tn_device *device, tn_device_info *info, tn_error *error) {
    tn_device_info current;
    TN_TRY(tn__call_describe(device->plugin, device->index, &current, error));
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
    char *text = tn__note_read(note_key(device, key));
    if (!text)
        return 0;
    tn_error_set(note, "%s", text);
    free(text);
    return 1;
}

void tn_device_remember(const tn_device *device, const char *key, const char *note) {
    tn__note_write(note_key(device, key), note);
}

tn_status tn_device_measure(tn_device *device, uint32_t thread_count, tn_limits *limits, tn_error *error) {
    tn__link link;
    TN_TRY(tn__call_open(&link, device, thread_count, error));
    tn_status status = tn__call_measure(&link, limits, error);
    tn__call_close(&link);
    return status;
}
