#include "hub/cache.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

tn_status tn__hub_cache_fail(const char *path, int code, tn_error *error) {
    if (code == ENOMEM)
        return TN_FAIL_MEMORY(error);
    if (code == ENOSPC || code == EDQUOT)
        return TN_FAIL(error, TN_ERROR_IO,
                       "the disk is full at %s; free some space, or set HF_HOME to another disk", path);
    return TN_FAIL(error, TN_ERROR_IO, "cannot write %s (%s); mend that, or set HF_HOME to another folder", path,
                   strerror(code));
}

tn_status tn__hub_cache_make_parents(const char *path, tn_error *error) {
    char folder[PATH_MAX];
    TN_TRY(tn__hub_format(folder, error, "%s", path));
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(folder, F_OK) != 0 && mkdir(folder, 0777) != 0 && errno != EEXIST)
            return tn__hub_cache_fail(folder, errno, error);
        *slash = '/';
    }
    return TN_OK;
}

tn_status tn__hub_cache_private_path(const tn__hub_request *request, char *path, tn_error *error) {
    unsigned long long unique = 0;
    if (getentropy(&unique, sizeof unique) != 0)
        return TN_FAIL(error, TN_ERROR_IO, "the system gave no random bytes (%s)", strerror(errno));
    TN_TRY(tn__hub_format(path, error, "%s/blobs/%016llx.incomplete", request->folder, unique));
    return tn__hub_cache_make_parents(path, error);
}

/* Renames `draft` to `path`, unless making it failed with the errno `code`. The draft is gone afterwards. */
static tn_status publish(const char *draft, int code, const char *path, tn_error *error) {
    if (!code && rename(draft, path) == 0)
        return TN_OK;
    code = code ? code : errno;
    unlink(draft);
    return tn__hub_cache_fail(path, code, error);
}

tn_status tn__hub_cache_write(const tn__hub_request *request, const char *path, const char *text, tn_error *error) {
    char draft[PATH_MAX];
    TN_TRY(tn__hub_cache_private_path(request, draft, error));
    TN_TRY(tn__hub_cache_make_parents(path, error));
    FILE *file = fopen(draft, "wxe");
    if (!file)
        return tn__hub_cache_fail(draft, errno, error);
    int code = fputs(text, file) < 0 ? errno : 0;
    if (fclose(file) != 0 && !code)
        code = errno;
    return publish(draft, code, path, error);
}

bool tn__hub_cache_is_file(const char *path, int64_t size) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && (size < 0 || facts.st_size == size);
}

tn_status tn__hub_cache_path(const tn__hub_request *request, const char *commit, const char *name, char *path,
                             tn_error *error) {
    return tn__hub_format(path, error, "%s/snapshots/%s%s%s", request->folder, commit, name ? "/" : "",
                          name ? name : "");
}

bool tn__hub_cache_has(const tn__hub_request *request, const tn__hub_listing *listing, const char *name) {
    char path[PATH_MAX];
    return tn__hub_cache_path(request, listing->commit, name, path, NULL) == TN_OK &&
           tn__hub_cache_is_file(path, tn__hub_listing_file(listing, name).size);
}

tn_status tn__hub_cache_link(const tn__hub_request *request, const char *commit, const tn__hub_file *file,
                             tn_error *error) {
    char ascent[PATH_MAX] = "../../";
    size_t length = strlen(ascent);
    for (const char *at = file->path; *at; at++) /* a safe path is too short to overflow this */
        if (*at == '/')
            length += (size_t)snprintf(ascent + length, sizeof ascent - length, "../");

    char target[PATH_MAX];
    char path[PATH_MAX];
    char draft[PATH_MAX];
    TN_TRY(tn__hub_format(target, error, "%sblobs/%s", ascent, file->hash));
    TN_TRY(tn__hub_cache_path(request, commit, file->path, path, error));
    TN_TRY(tn__hub_cache_make_parents(path, error));
    TN_TRY(tn__hub_cache_private_path(request, draft, error));
    int code = symlink(target, draft) == 0 ? 0 : errno;
    if (code != EPERM && code != ENOTSUP && code != ENOSYS)
        return publish(draft, code, path, error);

    /* On a file system without links, the snapshot holds the file itself. */
    char blob[PATH_MAX];
    TN_TRY(tn__hub_format(blob, error, "%s/blobs/%s", request->folder, file->hash));
    return rename(blob, path) == 0 ? TN_OK : tn__hub_cache_fail(path, errno, error);
}

void tn__hub_cache_read_main(const tn__hub_request *request, char *commit) {
    char path[PATH_MAX];
    *commit = '\0';
    FILE *file = tn__hub_format(path, NULL, "%s/refs/main", request->folder) == TN_OK ? fopen(path, "re") : NULL;
    if (!file)
        return;
    char text[2 * TN__HUB_SHA1_DIGITS];
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *found = tn__hub_trim(text);
    if (tn__hub_is_hash(found, TN__HUB_SHA1_DIGITS))
        memcpy(commit, found, TN__HUB_SHA1_DIGITS + 1);
}

tn_status tn__hub_cache_write_main(const tn__hub_request *request, const char *commit, tn_error *error) {
    char current[TN__HUB_SHA1_DIGITS + 1];
    tn__hub_cache_read_main(request, current);
    if (strcmp(current, commit) == 0)
        return TN_OK;
    char path[PATH_MAX];
    TN_TRY(tn__hub_format(path, error, "%s/refs/main", request->folder));
    return tn__hub_cache_write(request, path, commit, error);
}
