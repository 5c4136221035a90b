/* Where plugins are looked for, and which of them the caller rules out. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>

#include "core/plugins.h"

#define PREFIX "libtenon-"
#define SUFFIX ".so"

static bool same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int stem_length(const char *name) {
    int length = (int)strlen(name) - (int)strlen(PREFIX SUFFIX);
    bool fits = length > 0 && strncmp(name, PREFIX, strlen(PREFIX)) == 0 &&
                strcmp(name + strlen(PREFIX) + length, SUFFIX) == 0;
    return fits ? length : 0;
}

static tn_status add_file(tn__array *candidates, const char *folder, const char *name, bool named,
                          tn_error *error) {
    tn__candidate candidate = {.named = named};
    if (asprintf(&candidate.path, "%s%s%s", folder, *folder ? "/" : "", name) < 0)
        return TN_FAIL_MEMORY(error);
    const char *base = strrchr(candidate.path, '/') + 1;
    if (stem_length(base))
        snprintf(candidate.stem, sizeof candidate.stem, "%.*s", stem_length(base), base + strlen(PREFIX));
    bool known = false;
    for (uint32_t i = 0; i < candidates->count && !known; i++)
        known = same_file(((tn__candidate *)candidates->items)[i].path, candidate.path);
    if (!known && TN__PUSH(candidates, &candidate))
        return TN_OK;
    free(candidate.path);
    return known ? TN_OK : TN_FAIL_MEMORY(error);
}

static int has_plugin_name(const struct dirent *entry) {
    return stem_length(entry->d_name);
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static tn_status add_folder(tn__array *candidates, const char *folder, bool required, tn_error *error) {
    struct dirent **entries;
    int count = scandir(folder, &entries, has_plugin_name, by_name);
    if (count < 0 && errno == ENOMEM)
        return TN_FAIL_MEMORY(error);
    if (count < 0)
        return required ? TN_FAIL(error, TN_ERROR_NOT_FOUND, "plugin folder %s: %s", folder, strerror(errno))
                        : TN_OK;
    tn_status status = TN_OK;
    for (int i = 0; i < count; i++) {
        if (status == TN_OK)
            status = add_file(candidates, folder, entries[i]->d_name, false, error);
        free(entries[i]);
    }
    free(entries);
    return status;
}

/* An empty entry does not stand for the current directory, as it would in PATH. */
static tn_status add_search_path(tn__array *candidates, tn_error *error) {
    const char *list = secure_getenv("TENON_PLUGIN_PATH");
    if (!list)
        return TN_OK;
    char *copy = strdup(list), *rest = NULL;
    if (!copy)
        return TN_FAIL_MEMORY(error);
    tn_status status = TN_OK;
    for (char *folder = strtok_r(copy, ":", &rest); folder && status == TN_OK; folder = strtok_r(NULL, ":", &rest))
        status = add_folder(candidates, folder, false, error);
    free(copy);
    return status;
}

void tn__own_path(const char *name, char path[PATH_MAX]) {
    static const char anchor = 0;
    Dl_info library;
    char real[PATH_MAX];
    if (!dladdr(&anchor, &library) || !library.dli_fname || !realpath(library.dli_fname, real) ||
        snprintf(path, PATH_MAX, "%.*s/tenon%s%s", (int)(strrchr(real, '/') - real), real, *name ? "/" : "",
                 name) >= PATH_MAX)
        *path = '\0';
}

static tn_status list_files(const tn_registry_options *options, tn__array *candidates, tn_error *error) {
    /* Without a slash, dlopen() would search the system's folders for the name. */
    for (uint32_t i = 0; i < options->file_count; i++)
        TN_TRY(add_file(candidates, strchr(options->files[i], '/') ? "" : ".", options->files[i], true, error));
    for (uint32_t i = 0; i < options->folder_count; i++)
        TN_TRY(add_folder(candidates, options->folders[i], true, error));
    if (options->folder_count)
        return TN_OK;
    TN_TRY(add_search_path(candidates, error));
    char folder[PATH_MAX];
    tn__own_path("", folder);
    return add_folder(candidates, folder, false, error);
}

static void disable(tn__candidate *plugin, const char *reason) {
    if (plugin->verdict == TN__UNDECIDED)
        plugin->verdict = TN_FAIL(&plugin->reason, TN__DISABLED, "%s", reason);
}

static void disable_named(const tn_registry *registry, tn__word word) {
    bool found = false;
    tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++) {
        if (tn__word_covers(word, plugin->stem)) {
            disable(plugin, "it is disabled");
            found = true;
        }
    }
    if (!found)
        tn_registry_log(registry, TN_LOG_INFO, "there is no plugin \"%.*s\" to disable", word.length, word.text);
}

static bool needs_no_driver(const char *devices) {
    bool any = false;
    for (tn__word word = {devices ? devices : "", 0}; tn__next_word(&word); any = true)
        if (!tn__word_is(word, "cpu") && !tn__word_is(word, "none") && !tn__word_is(word, "reference"))
            return false;
    return any;
}

static bool is_listed(const char *list, const tn__candidate *plugin) {
    for (tn__word word = {list ? list : "", 0}; tn__next_word(&word);)
        if (tn__word_covers(word, plugin->stem))
            return true;
    return false;
}

tn_status tn__discover(tn_registry *registry, const tn_registry_options *options, tn_error *error) {
    TN_TRY(list_files(options, &registry->candidates, error));
    for (uint32_t i = 0; i < options->disabled_count; i++)
        for (tn__word word = {options->disabled[i], 0}; tn__next_word(&word);)
            disable_named(registry, word);
    const char *unwanted = options->folder_count ? NULL : secure_getenv("TENON_IGNORE_PLUGINS");
    tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++) {
        if (!plugin->named && is_listed(unwanted, plugin))
            disable(plugin, "TENON_IGNORE_PLUGINS names it");
        if (options->cpu_variant && tn__is_cpu_plugin(plugin) && !tn__is_cpu_variant(plugin, options->cpu_variant))
            disable(plugin, "another CPU variant is asked for");
        if (!plugin->named && !tn__is_driverless(plugin) && needs_no_driver(options->devices))
            disable(plugin, "only the CPU is asked for");
    }
    return TN_OK;
}
