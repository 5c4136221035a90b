/* A pull from start to end: find the commit, list it, choose, download, and fall back on the cache. */
#include <stdlib.h>

#include "hub/cache.h"
#include "hub/choice.h"
#include "hub/download.h"
#include "hub/offline.h"

typedef struct pull {
    tn__hub_request request;
    tn__hub_client client;
    tn__hub_listing listing;
    tn__hub_choice choice;
    char path[PATH_MAX];
    char cached_path[PATH_MAX];
} pull;

static tn_status fetch_file(pull *job, const char *path, tn_error *error) {
    if (tn__hub_cache_has(&job->request, &job->listing, path))
        return TN_OK;
    tn__hub_file file = tn__hub_listing_file(&job->listing, path);
    if (!*file.hash || file.size < 0)
        TN_TRY(tn__hub_api_describe(&job->client, job->listing.commit, &file, error));
    return tn__hub_download(&job->client, job->listing.commit, &file, error);
}

static tn_status fetch_chosen(pull *job, tn_error *error) {
    for (size_t i = 0; i < json_array_size(job->choice.paths); i++) {
        const char *path = json_string_value(json_array_get(job->choice.paths, i));
        tn_status status = fetch_file(job, path, error);
        if (status != TN_OK) {
            tn_error_prefix(error, path);
            return status;
        }
    }
    return TN_OK;
}

/* The stored listing and refs/main only help later runs, so a read-only cache that has the model is no failure. */
static void note_unrecorded(const pull *job, tn_status status, const tn_error *cause) {
    if (status != TN_OK)
        tn__hub_log(&job->request, TN_LOG_INFO, "%s: %s", job->request.repository, cause->message);
}

static tn_status pull_from_hub(pull *job, bool is_cached, tn_error *error) {
    const tn__hub_request *request = &job->request;
    TN_TRY(tn__hub_client_open(&job->client, request, error));
    job->client.hurried = is_cached;
    TN_TRY(tn__hub_api_commit(&job->client, &job->listing, error));
    TN_TRY(tn__hub_listing_load(request, &job->listing, error));
    bool is_stored = job->listing.files != NULL;
    if (!is_stored)
        TN_TRY(tn__hub_api_list(&job->client, &job->listing, error));
    job->client.hurried = false;
    TN_TRY(tn__hub_choose(request, &job->listing, &job->choice, error));

    /* The listing goes first and refs/main last, so that no client takes half a snapshot for a whole one. */
    tn_error cause = {{0}};
    if (!is_stored)
        note_unrecorded(job, tn__hub_listing_store(request, &job->listing, &cause), &cause);
    TN_TRY(fetch_chosen(job, error));
    if (job->choice.has_index) {
        TN_TRY(tn__hub_choose_shards(request, &job->listing, &job->choice, error));
        TN_TRY(fetch_chosen(job, error));
    }
    note_unrecorded(job, tn__hub_cache_write_main(request, job->listing.commit, &cause), &cause);
    return tn__hub_choice_path(request, &job->listing, &job->choice, job->path, error);
}

static tn_status find_model(pull *job, const char **path, tn_error *error) {
    const tn__hub_request *request = &job->request;
    *path = job->cached_path;
    tn_status cached = tn__hub_find_cached(request, job->cached_path, error);
    if (request->options.flags & TN_HUB_OFFLINE || cached == TN_ERROR_HOST_MEMORY)
        return cached;

    tn_status status = pull_from_hub(job, cached == TN_OK, error);
    if (status == TN_OK)
        *path = job->path;
    if (status == TN_OK || status == TN_ERROR_CANCELLED || cached != TN_OK)
        return status;
    tn_error cause = *error;
    if (!job->client.unreachable)
        return TN_FAIL(error, status, "%s (--offline uses the copy in the cache)", cause.message);
    tn__hub_log(request, TN_LOG_WARNING, "%s: %.*s; using the cached %s", request->repository,
                (int)strcspn(cause.message, ";"), cause.message, job->cached_path);
    return TN_OK;
}

tn_status tn_hub_pull(const char *name, const tn_hub_options *options, char **path, tn_error *error) {
    if (!name || !path)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_hub_pull: an argument is NULL");
    *path = NULL;
    pull *job = calloc(1, sizeof *job);
    if (!job)
        return TN_FAIL_MEMORY(error);

    /* Steps may fail on the way to success, and the caller's message is written only on failure. */
    tn_error cause = {{0}};
    const char *found = NULL;
    tn_status status = tn__hub_request_init(&job->request, name, options, &cause);
    if (status == TN_OK)
        status = find_model(job, &found, &cause);
    if (status == TN_OK) {
        *path = strdup(found);
        status = *path ? TN_OK : TN_FAIL_MEMORY(&cause);
    }
    if (status != TN_OK)
        tn_error_set(error, "%.300s: %s", name, cause.message);

    tn__hub_choice_clear(&job->choice);
    tn__hub_listing_clear(&job->listing);
    tn__hub_client_close(&job->client);
    free(job);
    return status;
}
