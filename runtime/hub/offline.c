#include "hub/offline.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "hub/cache.h"
#include "hub/choice.h"

enum { MAX_DEPTH = 8 };

/* Lists what lies under `folder`, for a snapshot whose listing was not stored. Names start at byte `root_length`.
 */
static tn_status list_folder(tn__hub_listing *listing, const char *folder, size_t root_length, int depth,
                             tn_error *error) {
    DIR *stream = opendir(folder);
    if (!stream)
        return errno == ENOMEM ? TN_FAIL_MEMORY(error) : TN_OK;
    tn_status status = TN_OK;
    for (struct dirent *item = readdir(stream); item && status == TN_OK; item = readdir(stream)) {
        char path[PATH_MAX];
        struct stat facts;
        if (item->d_name[0] == '.' || tn__hub_format(path, NULL, "%s/%s", folder, item->d_name) != TN_OK ||
            lstat(path, &facts) != 0)
            continue;
        if (!S_ISDIR(facts.st_mode))
            status = tn__hub_listing_add(listing, path + root_length, json_object(), error);
        else if (depth < MAX_DEPTH)
            status = list_folder(listing, path, root_length, depth + 1, error);
    }
    closedir(stream);
    return status;
}

static tn_status list_snapshot(const tn__hub_request *request, tn__hub_listing *listing, tn_error *error) {
    TN_TRY(tn__hub_listing_load(request, listing, error));
    if (listing->files)
        return TN_OK;
    char folder[PATH_MAX];
    TN_TRY(tn__hub_cache_path(request, listing->commit, NULL, folder, error));
    listing->files = json_object();
    if (!listing->files)
        return TN_FAIL_MEMORY(error);
    /* Clients that store no listing may have fetched the weights alone, and the model needs its tokenizer. */
    TN_TRY(tn__hub_listing_add(listing, "tokenizer.json", json_object(), error));
    return list_folder(listing, folder, strlen(folder) + 1, 0, error);
}

/* With no QUANT given, this makes the choice fall on the best of what is there. */
static void forget_absent_ggufs(const tn__hub_request *request, tn__hub_listing *listing) {
    const char *path = NULL;
    json_t *entry = NULL;
    void *next = NULL;
    json_object_foreach_safe(listing->files, next, path, entry) {
        if (tn__hub_has_suffix(path, ".gguf") && !tn__hub_cache_has(request, listing, path))
            json_object_del(listing->files, path);
    }
}

static tn_status check_present(const tn__hub_request *request, const tn__hub_listing *listing,
                               const tn__hub_choice *choice, tn_error *error) {
    for (size_t i = 0; i < json_array_size(choice->paths); i++) {
        const char *path = json_string_value(json_array_get(choice->paths, i));
        if (!tn__hub_cache_has(request, listing, path))
            return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s is missing", path);
    }
    return TN_OK;
}

static tn_status choose_present(const tn__hub_request *request, tn__hub_listing *listing, tn__hub_choice *choice,
                                tn_error *error) {
    TN_TRY(list_snapshot(request, listing, error));
    forget_absent_ggufs(request, listing);
    TN_TRY(tn__hub_choose(request, listing, choice, error));
    TN_TRY(check_present(request, listing, choice, error));
    if (!choice->has_index)
        return TN_OK;
    TN_TRY(tn__hub_choose_shards(request, listing, choice, error));
    return check_present(request, listing, choice, error);
}

static tn_status find_in_snapshot(const tn__hub_request *request, const char *commit, char *path, tn_error *error) {
    tn__hub_listing listing = {0};
    tn__hub_choice choice = {0};
    memcpy(listing.commit, commit, sizeof listing.commit);
    tn_status status = choose_present(request, &listing, &choice, error);
    if (status == TN_OK)
        status = tn__hub_choice_path(request, &listing, &choice, path, error);
    tn__hub_choice_clear(&choice);
    tn__hub_listing_clear(&listing);
    return status;
}

/* Leaves `path` empty if no snapshot has the model. `reason` gets what one of them lacks. */
static tn_status find_in_newest(const tn__hub_request *request, char *path, tn_error *reason) {
    char folder[PATH_MAX];
    TN_TRY(tn__hub_format(folder, reason, "%s/snapshots", request->folder));
    DIR *stream = opendir(folder);
    if (!stream)
        return errno == ENOMEM ? TN_FAIL_MEMORY(reason) : TN_OK;
    tn_status status = TN_OK;
    time_t newest = 0;
    for (struct dirent *item = readdir(stream); item && status != TN_ERROR_HOST_MEMORY; item = readdir(stream)) {
        struct stat facts;
        if (!tn__hub_is_hash(item->d_name, TN__HUB_SHA1_DIGITS) ||
            fstatat(dirfd(stream), item->d_name, &facts, 0) != 0 || (*path && facts.st_mtime <= newest))
            continue;
        char found[PATH_MAX];
        status = find_in_snapshot(request, item->d_name, found, reason);
        if (status == TN_OK) {
            memcpy(path, found, strlen(found) + 1);
            newest = facts.st_mtime;
        }
    }
    closedir(stream);
    return status == TN_ERROR_HOST_MEMORY ? status : TN_OK;
}

tn_status tn__hub_find_cached(const tn__hub_request *request, char *path, tn_error *error) {
    char commit[TN__HUB_SHA1_DIGITS + 1];
    tn__hub_cache_read_main(request, commit);
    tn_error reason = {"nothing of it is there"};
    tn_status status = *commit ? find_in_snapshot(request, commit, path, &reason) : TN_ERROR_NOT_FOUND;
    if (status == TN_OK)
        return TN_OK;
    *path = '\0';
    if (status != TN_ERROR_HOST_MEMORY)
        status = find_in_newest(request, path, &reason);
    if (status != TN_OK)
        return TN_FAIL(error, status, "%s", reason.message);
    if (*path)
        return TN_OK;
    /* The reason's own way out, after the semicolon, is for someone who is online. */
    return TN_FAIL(
        error, TN_ERROR_NOT_FOUND,
        "offline, and the cache at %s lacks the model (%.*s); pull it without --offline and HF_HUB_OFFLINE",
        request->folder, (int)strcspn(reason.message, ";"), reason.message);
}
