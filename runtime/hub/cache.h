/* The cache on disk, as Hugging Face's clients lay it out:
 *     CACHE/.locks/models--OWNER--REPO/HASH.lock     held with flock() by whoever writes that blob
 *     CACHE/models--OWNER--REPO/blobs/HASH           whole and verified; HASH.incomplete until then
 *                               snapshots/COMMIT/PATH  a relative link to a blob
 *                               trees/COMMIT.json    the commit's listing
 *                               refs/main            the newest commit
 * Everything appears by renaming, so a reader needs no lock. */
#ifndef TENON_HUB_CACHE_H
#define TENON_HUB_CACHE_H

#include "hub/listing.h"

/* The failure for an errno from writing at `path`. */
tn_status tn__hub_cache_fail(const char *path, int code, tn_error *error);

tn_status tn__hub_cache_make_parents(const char *path, tn_error *error);

/* A path that no other thread, process or machine will use. It is among the blobs, where every client ignores it.
 */
tn_status tn__hub_cache_private_path(const tn__hub_request *request, char *path, tn_error *error);

/* Replaces a small file in one step. */
tn_status tn__hub_cache_write(const tn__hub_request *request, const char *path, const char *text, tn_error *error);

/* Whether `path` leads to a regular file of `size` bytes, or of any size if that is negative. */
bool tn__hub_cache_is_file(const char *path, int64_t size);

/* The path of a file in a snapshot, or of the snapshot itself if `name` is NULL. */
tn_status tn__hub_cache_path(const tn__hub_request *request, const char *commit, const char *name, char *path,
                             tn_error *error);

/* Whether the listing's snapshot has that file, whole. */
bool tn__hub_cache_has(const tn__hub_request *request, const tn__hub_listing *listing, const char *name);

/* Puts a blob into a snapshot. */
tn_status tn__hub_cache_link(const tn__hub_request *request, const char *commit, const tn__hub_file *file,
                             tn_error *error);

/* `commit` has room for a SHA-1, and is left empty if refs/main does not hold one. */
void tn__hub_cache_read_main(const tn__hub_request *request, char *commit);
tn_status tn__hub_cache_write_main(const tn__hub_request *request, const char *commit, tn_error *error);

#endif
