#include "hub/listing.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "hub/cache.h"

enum { FORMAT_VERSION = 1 };

void tn__hub_listing_clear(tn__hub_listing *listing) {
    json_decref(listing->files);
    *listing = (tn__hub_listing){0};
}

tn_status tn__hub_listing_add(tn__hub_listing *listing, const char *path, json_t *entry, tn_error *error) {
    tn_status status = TN_OK;
    if (!tn__hub_is_safe_path(path))
        listing->is_partial = true;
    else if (json_object_size(listing->files) >= TN__HUB_MAX_FILES)
        status =
            TN_FAIL(error, TN_ERROR_FORMAT,
                    "the repository has more than %d files; download the model by other means and pass it to -m",
                    TN__HUB_MAX_FILES);
    else if (json_object_set_nocheck(listing->files, path, entry) != 0)
        status = TN_FAIL_MEMORY(error);
    json_decref(entry);
    return status;
}

bool tn__hub_listing_has(const tn__hub_listing *listing, const char *path) {
    return json_object_get(listing->files, path) != NULL;
}

tn__hub_file tn__hub_listing_file(const tn__hub_listing *listing, const char *path) {
    const json_t *entry = json_object_get(listing->files, path);
    const json_t *size = json_object_get(entry, "size");
    const json_t *sha256 = json_object_get(entry, "lfs_sha256");
    const char *hash = json_string_value(sha256 ? sha256 : json_object_get(entry, "blob_id"));
    tn__hub_file file = {.path = path, .size = -1};
    if (json_is_integer(size) && json_integer_value(size) >= 0)
        file.size = json_integer_value(size);
    if (tn__hub_is_hash(hash, sha256 ? TN__HUB_SHA256_DIGITS : TN__HUB_SHA1_DIGITS))
        snprintf(file.hash, sizeof file.hash, "%s", hash);
    return file;
}

tn_status tn__hub_load_json(const char *path, json_t **json, tn_error *error) {
    struct stat facts;
    *json = NULL;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s is missing", path);
    if (facts.st_size > TN__HUB_MAX_JSON_BYTES)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s is larger than %d MiB", path, TN__HUB_MAX_JSON_BYTES >> 20);
    json_error_t problem = {0};
    *json = json_load_file(path, 0, &problem);
    if (*json)
        return TN_OK;
    if (json_error_code(&problem) == json_error_out_of_memory)
        return TN_FAIL_MEMORY(error);
    if (json_error_code(&problem) == json_error_cannot_open_file)
        return TN_FAIL(error, TN_ERROR_IO, "%s cannot be read; check its permissions", path);
    return TN_FAIL(error, TN_ERROR_FORMAT, "%s is not valid JSON; remove it and pull again", path);
}

static bool has_gaps(const tn__hub_listing *listing) {
    const char *path = NULL;
    json_t *entry = NULL;
    json_object_foreach(listing->files, path, entry) {
        tn__hub_file file = tn__hub_listing_file(listing, path);
        if (!tn__hub_is_safe_path(path) || file.size < 0 || !*file.hash || !json_object_get(entry, "blob_id"))
            return true;
    }
    return listing->is_partial;
}

static tn_status stored_path(const tn__hub_request *request, const tn__hub_listing *listing, char *path,
                             tn_error *error) {
    return tn__hub_format(path, error, "%s/trees/%s.json", request->folder, listing->commit);
}

tn_status tn__hub_listing_load(const tn__hub_request *request, tn__hub_listing *listing, tn_error *error) {
    char path[PATH_MAX];
    TN_TRY(stored_path(request, listing, path, error));
    json_t *stored = NULL;
    if (tn__hub_load_json(path, &stored, NULL) == TN_ERROR_HOST_MEMORY)
        return TN_FAIL_MEMORY(error);
    listing->files = json_object_get(stored, "files");
    bool usable = json_integer_value(json_object_get(stored, "format_version")) == FORMAT_VERSION &&
                  json_object_size(listing->files) > 0 && !has_gaps(listing);
    listing->files = usable ? json_incref(listing->files) : NULL;
    json_decref(stored);
    return TN_OK;
}

tn_status tn__hub_listing_store(const tn__hub_request *request, const tn__hub_listing *listing, tn_error *error) {
    if (has_gaps(listing))
        return TN_OK;
    char path[PATH_MAX];
    TN_TRY(stored_path(request, listing, path, error));
    json_t *stored = json_pack("{s:i, s:O}", "format_version", FORMAT_VERSION, "files", listing->files);
    char *text = stored ? json_dumps(stored, JSON_INDENT(1) | JSON_SORT_KEYS) : NULL;
    tn_status status = text ? tn__hub_cache_write(request, path, text, error) : TN_FAIL_MEMORY(error);
    free(text);
    json_decref(stored);
    return status;
}
