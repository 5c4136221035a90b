/* Choosing one plugin of each family, and listing their devices. */
#include "core/calls.h"

const char *tn_version(void) {
    return TN_VERSION;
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

/* Among equals the one found first wins, so an earlier folder overrides a later one. */
static tn__candidate *best_undecided(const tn_registry *registry) {
    tn__candidate *best = NULL;
    for (uint32_t i = 0; i < registry->candidates.count; i++) {
        tn__candidate *next = tn__candidate_at(registry, i);
        if (next->verdict == TN__UNDECIDED &&
            (!best || (next->named != best->named ? next->named : next->table.rank > best->table.rank)))
            best = next;
    }
    return best;
}

static void outrank_family(const tn_registry *registry, const tn__candidate *plugin) {
    for (uint32_t i = 0; i < registry->candidates.count; i++) {
        tn__candidate *other = tn__candidate_at(registry, i);
        if (other->verdict == TN__UNDECIDED && strcmp(other->table.family, plugin->table.family) == 0) {
            other->verdict = TN__OUTRANKED;
            tn_error_set(&other->reason, "outranked by %s",
                         strcmp(other->name, plugin->name) ? plugin->name : plugin->path);
        }
    }
}

static tn_status check_cpu_variant(const tn_registry *registry, const char *variant, tn_error *error) {
    tn_error known = {""};
    const tn__candidate *plugin, *failed = NULL;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++) {
        if (tn__is_cpu_variant(plugin, variant) && plugin->verdict == TN__LOADED)
            return TN_OK;
        if (tn__is_cpu_variant(plugin, variant))
            failed = plugin;
        if (tn__is_cpu_plugin(plugin))
            tn_error_append(&known, ", ", plugin->stem + strlen("cpu-"));
    }
    return TN_FAIL(error, failed ? TN_ERROR_UNSUPPORTED : TN_ERROR_NOT_FOUND,
                   "CPU variant \"%s\" cannot be used: %s; the variants are: %s", variant,
                   failed ? failed->reason.message : "there is no such plugin",
                   *known.message ? known.message : "none");
}

static bool family_is_loaded(const tn_registry *registry, const char *name) {
    const tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++)
        if (plugin->verdict == TN__LOADED &&
            tn__word_covers((tn__word){name, (int)strcspn(name, "-")}, plugin->name))
            return true;
    return false;
}

/* A fault is a warning. Hardware that is not there is no fault, so all of that shares one line. */
static void log_verdicts(const tn_registry *registry) {
    tn_error absent = {""}, item;
    const tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++) {
        if (plugin->verdict == TN__UNAVAILABLE && !family_is_loaded(registry, plugin->stem)) {
            tn_error_set(&item, "%s (%s)", plugin->stem, plugin->reason.message);
            tn_error_append(&absent, ", ", item.message);
        } else if (plugin->verdict != TN__LOADED) {
            tn_registry_log(registry, plugin->verdict >= TN__REJECTED ? TN_LOG_WARNING : TN_LOG_DEBUG,
                            "plugin %s is not used: %s", plugin->path, plugin->reason.message);
        }
    }
    if (*absent.message)
        tn_registry_log(registry, TN_LOG_INFO, "plugins not used: %s", absent.message);
}

static tn_status populate(tn_registry *registry, const tn_registry_options *options, tn_error *error) {
    TN_TRY(tn__discover(registry, options, error));
    tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++)
        if (plugin->verdict == TN__UNDECIDED)
            tn__candidate_inspect(plugin);
    tn__probe(registry, options->flags & TN_REGISTRY_REFRESH);
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++)
        if (plugin->verdict == TN__UNDECIDED)
            tn__candidate_load(plugin);
    while ((plugin = best_undecided(registry)))
        if (tn__candidate_start(plugin, registry, &registry->host))
            outrank_family(registry, plugin);
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++)
        if (plugin->named && plugin->verdict != TN__LOADED && plugin->verdict != TN__OUTRANKED &&
            plugin->verdict != TN__IDLE)
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "plugin %s: %s", plugin->path, plugin->reason.message);
    if (options->cpu_variant)
        TN_TRY(check_cpu_variant(registry, options->cpu_variant, error));
    tn__order_devices(registry);
    if (options->flags & TN_REGISTRY_JOIN)
        TN_TRY(tn__join(registry, options, error));
    if (!(options->flags & TN_REGISTRY_QUIET))
        log_verdicts(registry);
    return TN_OK;
}

tn_status tn_registry_create(const tn_registry_options *options, tn_registry **registry, tn_error *error) {
    tn_registry_options known = {.size = sizeof known};
    *registry = NULL;
    TN_TRY(tn__accept_sized(&known, options, "tn_registry_options", error));
    TN_TRY(
        tn__accept_flags(known.flags, TN_REGISTRY_REFRESH | TN_REGISTRY_QUIET | TN_REGISTRY_JOIN, __func__, error));
    if (tn_job_size(NULL) == 1)
        known.flags &= ~(uint32_t)TN_REGISTRY_JOIN;
    /* Any plugin may be the one that joins, and a worker does not know which of its devices rank 0 will want. */
    if (known.flags & TN_REGISTRY_JOIN)
        known.devices = NULL;
    *registry = calloc(1, sizeof **registry);
    if (!*registry)
        return TN_FAIL_MEMORY(error);
    (*registry)->host = tn__host(known.log, known.log_user);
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
    if (registry->joiner)
        tn__call_stop(registry->joiner);
    tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++) {
        if (plugin->verdict == TN__LOADED && plugin != registry->joiner)
            tn__call_stop(plugin);
        tn__candidate_unload(plugin);
    }
    free(registry->candidates.items);
    free(registry->devices.items);
    free(registry);
}

tn_status tn_registry_get_candidate(const tn_registry *registry, uint32_t index, tn_candidate_info *info,
                                    tn_error *error) {
    static const char *const words[] = {
        [TN__LOADED] = "loaded",     [TN__OUTRANKED] = "outranked", [TN__UNAVAILABLE] = "unavailable",
        [TN__DISABLED] = "disabled", [TN__REJECTED] = "rejected",   [TN__FAILED] = "failed",
        [TN__CRASHED] = "crashed",   [TN__HUNG] = "hung",           [TN__IDLE] = "idle",
    };
    if (index >= registry->candidates.count)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no candidate %u", index);
    const tn__candidate *plugin = tn__candidate_at(registry, index);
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
