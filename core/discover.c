/* Where plugins are looked for. */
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

static tn_status add_file(tn__array *candidates, const char *folder, const char *name, bool named,
                          tn_error *error) {
    tn__candidate candidate = {.named = named};
    if (asprintf(&candidate.path, "%s%s%s", folder, *folder ? "/" : "", name) < 0)
        return TN_FAIL_MEMORY(error);
    bool known = false;
    for (uint32_t i = 0; i < candidates->count && !known; i++)
        known = same_file(((tn__candidate *)candidates->items)[i].path, candidate.path);
    if (!known && TN__PUSH(candidates, &candidate))
        return TN_OK;
    free(candidate.path);
    return known ? TN_OK : TN_FAIL_MEMORY(error);
}

static int has_plugin_name(const struct dirent *entry) {
    size_t length = strlen(entry->d_name);
    return length > strlen(PREFIX SUFFIX) && strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 &&
           strcmp(entry->d_name + length - strlen(SUFFIX), SUFFIX) == 0;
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

static tn_status add_own_folder(tn__array *candidates, tn_error *error) {
    static const char anchor = 0;
    Dl_info library;
    if (!dladdr(&anchor, &library) || !library.dli_fname)
        return TN_OK;
    char *path = realpath(library.dli_fname, NULL), *folder;
    if (!path)
        return errno == ENOMEM ? TN_FAIL_MEMORY(error) : TN_OK;
    int length = asprintf(&folder, "%.*s/tenon", (int)(strrchr(path, '/') - path), path);
    free(path);
    if (length < 0)
        return TN_FAIL_MEMORY(error);
    tn_status status = add_folder(candidates, folder, false, error);
    free(folder);
    return status;
}

tn_status tn__discover(const tn_registry_options *options, tn__array *candidates, tn_error *error) {
    /* Without a slash, dlopen() would search the system's folders for the name. */
    for (uint32_t i = 0; i < options->file_count; i++)
        TN_TRY(add_file(candidates, strchr(options->files[i], '/') ? "" : ".", options->files[i], true, error));
    for (uint32_t i = 0; i < options->folder_count; i++)
        TN_TRY(add_folder(candidates, options->folders[i], true, error));
    if (options->folder_count)
        return TN_OK;
    TN_TRY(add_search_path(candidates, error));
    return add_own_folder(candidates, error);
}
