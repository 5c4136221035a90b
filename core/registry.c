/* Choosing one plugin of each family, and listing their devices. */
#include "core/calls.h"

const char *tn_version(void) {
    return TN_VERSION;
}

static void log_nothing(void *user, tn_log_level level, const char *line) {
    (void)user, (void)level, (void)line;
}

static const void *no_extension(void *user, const char *name, uint32_t revision) {
    (void)user, (void)name, (void)revision;
    return NULL;
}

void tn_registry_log(const tn_registry *registry, tn_log_level level, const char *format, ...) {
    char line[1400];
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    registry->host.log(registry->host.user, level, line);
}

static tn__candidate *candidate_at(const tn_registry *registry, uint32_t index) {
    return (tn__candidate *)registry->candidates.items + index;
}

/* Among equals the one found first wins, so an earlier folder overrides a later one. */
static tn__candidate *best_undecided(const tn_registry *registry) {
    tn__candidate *best = NULL;
    for (uint32_t i = 0; i < registry->candidates.count; i++) {
        tn__candidate *next = candidate_at(registry, i);
        if (next->verdict == TN__UNDECIDED &&
            (!best || (next->named != best->named ? next->named : next->table.rank > best->table.rank)))
            best = next;
    }
    return best;
}

static tn_status add_devices(tn_registry *registry, tn__candidate *plugin) {
    if (plugin->device_count == 0)
        return TN_FAIL(&plugin->reason, TN_ERROR_NOT_FOUND, "it found no device");
    for (uint32_t i = 0; i < plugin->device_count; i++) {
        tn_device device = {.registry = registry, .plugin = plugin, .index = i};
        TN_TRY(tn__call_describe(plugin, i, &device.info, &plugin->reason));
        if (registry->devices.count == TN_MAX_DEVICES)
            return TN_FAIL(&plugin->reason, TN_ERROR_UNSUPPORTED, "there would be over %d devices", TN_MAX_DEVICES);
        if (!TN__PUSH(&registry->devices, &device))
            return TN_FAIL_MEMORY(&plugin->reason);
    }
    return TN_OK;
}

static void start(tn_registry *registry, tn__candidate *plugin) {
    uint32_t earlier_devices = registry->devices.count;
    plugin->verdict = TN__UNAVAILABLE;
    if (tn__call_start(plugin, &registry->host, &plugin->reason) != TN_OK)
        return;
    if (add_devices(registry, plugin) != TN_OK) {
        registry->devices.count = earlier_devices;
        tn__call_stop(plugin);
        return;
    }
    plugin->verdict = TN__LOADED;
    for (uint32_t i = 0; i < registry->candidates.count; i++) {
        tn__candidate *other = candidate_at(registry, i);
        if (other->verdict == TN__UNDECIDED && strcmp(other->table.family, plugin->table.family) == 0) {
            other->verdict = TN__OUTRANKED;
            tn_error_set(&other->reason, "outranked by %s",
                         strcmp(other->name, plugin->name) ? plugin->name : plugin->path);
        }
    }
}

static int by_preference(const void *first, const void *second) {
    const tn_device *a = first, *b = second;
    if (a->info.device_class != b->info.device_class)
        return a->info.device_class < b->info.device_class ? -1 : 1;
    if (a->plugin != b->plugin)
        return a->plugin < b->plugin ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static tn_status populate(tn_registry *registry, const tn_registry_options *options, tn_error *error) {
    TN_TRY(tn__discover(options, &registry->candidates, error));
    for (uint32_t i = 0; i < registry->candidates.count; i++)
        tn__candidate_load(candidate_at(registry, i));
    for (tn__candidate *next; (next = best_undecided(registry));)
        start(registry, next);
    for (uint32_t i = 0; i < registry->candidates.count; i++) {
        const tn__candidate *plugin = candidate_at(registry, i);
        if (plugin->verdict == TN__LOADED)
            continue;
        if (plugin->named && plugin->verdict != TN__OUTRANKED)
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "plugin %s: %s", plugin->path, plugin->reason.message);
        tn_registry_log(registry, plugin->verdict == TN__REJECTED ? TN_LOG_WARNING : TN_LOG_DEBUG,
                        "plugin %s is not used: %s", plugin->path, plugin->reason.message);
    }
    if (registry->devices.count)
        qsort(registry->devices.items, registry->devices.count, sizeof(tn_device), by_preference);
    return TN_OK;
}

tn_status tn_registry_create(const tn_registry_options *options, tn_registry **registry, tn_error *error) {
    tn_registry_options known = {.size = sizeof known};
    tn_copy_sized(&known, options);
    *registry = calloc(1, sizeof **registry);
    if (!*registry)
        return TN_FAIL_MEMORY(error);
    (*registry)->host = (tn_host){.size = sizeof(tn_host),
                                  .abi_version = TN_ABI_VERSION,
                                  .user = known.log_user,
                                  .log = known.log ? known.log : log_nothing,
                                  .extension = no_extension};
    tn_status status = populate(*registry, &known, error);
    if (status != TN_OK) {
        tn_registry_destroy(*registry);
        *registry = NULL;
    }
    return status;
}

void tn_registry_destroy(tn_registry *registry) {
    if (!registry)
        return;
    for (uint32_t i = 0; i < registry->candidates.count; i++) {
        tn__candidate *plugin = candidate_at(registry, i);
        if (plugin->verdict == TN__LOADED)
            tn__call_stop(plugin);
        tn__candidate_unload(plugin);
    }
    free(registry->candidates.items);
    free(registry->devices.items);
    free(registry);
}

uint32_t tn_registry_candidate_count(const tn_registry *registry) {
    return registry->candidates.count;
}

tn_status tn_registry_get_candidate(const tn_registry *registry, uint32_t index, tn_candidate_info *info,
                                    tn_error *error) {
    static const char *const words[] = {[TN__LOADED] = "loaded",
                                        [TN__OUTRANKED] = "outranked",
                                        [TN__UNAVAILABLE] = "unavailable",
                                        [TN__REJECTED] = "rejected"};
    if (index >= registry->candidates.count)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no candidate %u", index);
    const tn__candidate *plugin = candidate_at(registry, index);
    tn_copy_sized(info, &(tn_candidate_info){.size = sizeof(tn_candidate_info),
                                             .path = plugin->path,
                                             .name = plugin->name,
                                             .status = words[plugin->verdict],
                                             .reason = plugin->reason.message});
    return TN_OK;
}

tn_device *tn_registry_device(const tn_registry *registry, uint32_t index) {
    return index < registry->devices.count ? (tn_device *)registry->devices.items + index : NULL;
}
