/* Putting devices in order, and picking them by name. */
#include <ctype.h>

#include "core/plugins.h"

static bool has_uuid(const tn_device *device) {
    static const uint8_t none[sizeof device->info.uuid];
    return memcmp(device->info.uuid, none, sizeof none) != 0;
}

/* Devices of one plugin are distinct, even where they are partitions of one card. */
static bool same_card(const tn_device *a, const tn_device *b) {
    return a->plugin != b->plugin &&
           ((has_uuid(a) && memcmp(a->info.uuid, b->info.uuid, sizeof a->info.uuid) == 0) ||
            (*a->info.pci_address && strcasecmp(a->info.pci_address, b->info.pci_address) == 0));
}

static bool is_software(const tn_device *device) {
    return device->info.device_class == TN_CLASS_SOFTWARE;
}

static bool is_remote(const tn_device *device) {
    return device->info.flags & TN_DEVICE_REMOTE;
}

static bool has_better_plugin(const tn_device *a, const tn_device *b) {
    if (is_software(a) != is_software(b))
        return is_software(b);
    if (is_remote(a) != is_remote(b))
        return is_remote(b);
    if (a->plugin->named != b->plugin->named)
        return a->plugin->named;
    if (a->plugin->table.rank != b->plugin->table.rank)
        return a->plugin->table.rank > b->plugin->table.rank;
    return a->plugin < b->plugin;
}

static int by_preference(const void *first, const void *second) {
    const tn_device *a = first, *b = second;
    if (a->info.device_class != b->info.device_class)
        return a->info.device_class < b->info.device_class ? -1 : 1;
    if (a->plugin != b->plugin)
        return has_better_plugin(a, b) ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* "CPU" and "Reference" always mean what they usually do. */
static void rename_one(tn_device *better, tn_device *worse) {
    tn_device *device = tn__is_driverless(worse->plugin) ? better : worse;
    tn_device_info before = device->info;
    snprintf(device->info.name, sizeof before.name, "%.23s@%.23s", before.name, device->plugin->table.family);
    tn_registry_log(device->registry, TN_LOG_WARNING,
                    "plugins %s and %s both have a device %s; that of %s is now %s", better->plugin->name,
                    worse->plugin->name, before.name, device->plugin->name, device->info.name);
}

void tn__order_devices(tn_registry *registry) {
    tn_device *all = registry->devices.items;
    uint32_t count = registry->devices.count;
    if (count)
        qsort(all, count, sizeof *all, by_preference);
    for (uint32_t i = 0; i < count; i++) {
        all[i].original = NULL;
        for (uint32_t j = 0; j < count; j++) {
            if (same_card(&all[i], &all[j]) &&
                has_better_plugin(&all[j], all[i].original ? all[i].original : &all[i]))
                all[i].original = &all[j];
            if (j < i && strcasecmp(all[i].info.name, all[j].info.name) == 0)
                rename_one(&all[j], &all[i]);
        }
    }
}

typedef struct selection {
    const tn_registry *registry;
    tn_device **devices;
    uint32_t count;
} selection;

static tn_status choose(selection *self, tn_device *device, tn_error *error) {
    for (uint32_t i = 0; i < self->count; i++) {
        if (self->devices[i] == device)
            return TN_OK;
        if (same_card(self->devices[i], device))
            return TN_FAIL(error, TN_ERROR_INVALID,
                           "%s and %s are one card, seen through two plugins; name only one",
                           self->devices[i]->info.name, device->info.name);
    }
    self->devices[self->count++] = device;
    return TN_OK;
}

static bool is_uuid_of(tn__word word, const tn_device *device) {
    char digits[2 * sizeof device->info.uuid + 1];
    for (size_t i = 0; i < sizeof device->info.uuid; i++)
        snprintf(digits + 2 * i, 3, "%02x", device->info.uuid[i]);
    const char *next = digits;
    for (int i = strncasecmp(word.text, "GPU-", 4) == 0 ? 4 : 0; i < word.length; i++)
        if (word.text[i] != '-' && tolower((unsigned char)word.text[i]) != *next++)
            return false;
    return !*next && has_uuid(device);
}

static tn_status refuse_unknown(const tn_registry *registry, tn__word word, tn_error *error) {
    tn_error known = {""}, why = {""};
    const tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(registry, i)); i++)
        tn_error_append(&known, ", ", device->info.name);
    tn__word family = word; /* a device is called after its family, with a number */
    while (family.length > 1 && isdigit((unsigned char)family.text[family.length - 1]))
        family.length--;
    const tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)) && !*why.message; i++) {
        const char *name = *plugin->name ? plugin->name : plugin->stem;
        if (plugin->verdict != TN__LOADED &&
            (tn__word_is(word, name) ||
             (plugin->verdict != TN__OUTRANKED && (tn__word_covers(word, name) || tn__word_covers(family, name)))))
            tn_error_set(&why, " (plugin %s is not used: %s)", name, plugin->reason.message);
    }
    return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no device \"%.*s\"%s; the devices are: %s", word.length,
                   word.text, why.message, *known.message ? known.message : "none");
}

static tn_status choose_named(selection *self, tn__word word, tn_error *error) {
    tn_device *device, *by_uuid = NULL, *first = NULL;
    for (uint32_t i = 0; (device = tn_registry_device(self->registry, i)); i++) {
        if (tn__word_is(word, device->info.name))
            return choose(self, device, error);
        if (is_uuid_of(word, device) && (!by_uuid || has_better_plugin(device, by_uuid)))
            by_uuid = device;
    }
    if (by_uuid)
        return choose(self, by_uuid, error);
    /* Software comes last, so a family's counts only if it has no hardware. */
    for (uint32_t i = 0; (device = tn_registry_device(self->registry, i)); i++) {
        if (!tn__word_is(word, device->plugin->table.family) && !tn__word_is(word, device->plugin->name))
            continue;
        first = first ? first : device;
        if (is_software(device) == is_software(first))
            TN_TRY(choose(self, device, error));
    }
    return first ? TN_OK : refuse_unknown(self->registry, word, error);
}

tn_status tn_registry_select(const tn_registry *registry, const char *names, tn_device **devices, uint32_t capacity,
                             uint32_t *count, tn_error *error) {
    tn_device *chosen[TN_MAX_DEVICES];
    selection self = {registry, chosen, 0};
    bool named = false;
    *count = 0;
    for (tn__word word = {names ? names : "", 0}; tn__next_word(&word); named = true)
        if (!tn__word_is(word, "none"))
            TN_TRY(choose_named(&self, word, error));
    tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(registry, i)); i++)
        if (!device->original &&
            (named ? device->info.device_class == TN_CLASS_CPU && !is_remote(device) : !is_software(device)))
            choose(&self, device, NULL);
    if (self.count > capacity)
        return TN_FAIL(error, TN_ERROR_FULL, "%u devices are selected, but there is room for %u", self.count,
                       capacity);
    for (; *count < self.count; ++*count)
        devices[*count] = chosen[*count];
    if (self.count == 0)
        return TN_FAIL(
            error, TN_ERROR_NOT_FOUND,
            "no plugin offers a device to run on; install a CPU plugin (`tenon devices` lists what was found)");
    return TN_OK;
}
