/* The files of one commit. They are held as the cache's trees/COMMIT.json holds them:
 *     {"PATH": {"size": N, "blob_id": SHA1, "lfs_sha256": SHA256, "lfs_size": N, "xet_hash": HASH}, ...}
 * The last three are there only for files in large-file storage. Every path is safe; a hash may be missing or bad.
 */
#ifndef TENON_HUB_LISTING_H
#define TENON_HUB_LISTING_H

#include <jansson.h>

#include "hub/request.h"

enum { TN__HUB_MAX_FILES = 100000, TN__HUB_MAX_JSON_BYTES = 32 << 20 };

typedef struct tn__hub_listing {
    char commit[TN__HUB_SHA1_DIGITS + 1];
    json_t *files;
    bool is_partial; /* a name was left out */
} tn__hub_listing;

typedef struct tn__hub_file {
    const char *path;
    int64_t size;                         /* -1 if unknown */
    char hash[TN__HUB_SHA256_DIGITS + 1]; /* the blob's name: a SHA-256, a git blob SHA-1, or empty if unknown */
} tn__hub_file;

void tn__hub_listing_clear(tn__hub_listing *listing);

/* Takes over `entry`, which is NULL if there was no memory for it. An unsafe path is left out. */
tn_status tn__hub_listing_add(tn__hub_listing *listing, const char *path, json_t *entry, tn_error *error);

bool tn__hub_listing_has(const tn__hub_listing *listing, const char *path);
tn__hub_file tn__hub_listing_file(const tn__hub_listing *listing, const char *path);

/* Reads the stored listing of `listing->commit`. Leaves `files` NULL if there is none that can be used. */
tn_status tn__hub_listing_load(const tn__hub_request *request, tn__hub_listing *listing, tn_error *error);

/* Stores the listing, unless it has gaps: every client takes a stored one for the whole truth. */
tn_status tn__hub_listing_store(const tn__hub_request *request, const tn__hub_listing *listing, tn_error *error);

/* Reads a JSON file of the cache. TN_ERROR_NOT_FOUND or TN_ERROR_FORMAT if it is missing or damaged. */
tn_status tn__hub_load_json(const char *path, json_t **json, tn_error *error);

#endif
