#include "hub/api.h"

#include <stdlib.h>

enum { MAX_PAGES = 1000 };

typedef struct body {
    char *bytes;
    size_t capacity;
} body;

static tn_status fail_reply(const char *what, tn_error *error) {
    return TN_FAIL(error, TN_ERROR_FORMAT, "the hub's reply has no valid %s; check the proxy and HF_ENDPOINT",
                   what);
}

static tn_status collect(tn__hub_transfer *transfer, const char *bytes, size_t count, tn_error *error) {
    body *collected = transfer->user;
    size_t end = transfer->position + count;
    if (end > TN__HUB_MAX_JSON_BYTES)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the hub's reply is larger than %d MiB; check HF_ENDPOINT",
                       TN__HUB_MAX_JSON_BYTES >> 20);
    if (end > collected->capacity) {
        char *grown = realloc(collected->bytes, 2 * end);
        if (!grown)
            return TN_FAIL_MEMORY(error);
        collected->bytes = grown;
        collected->capacity = 2 * end;
    }
    if (count)
        memcpy(collected->bytes + transfer->position, bytes, count);
    return TN_OK;
}

/* Leaves in `url` the address of the next page, or nothing. */
static tn_status get_json(tn__hub_client *client, char *url, size_t flags, json_t **json, tn_error *error) {
    body collected = {0};
    tn__hub_transfer transfer = {
        .url = url, .timeout = client->request->listing_timeout, .write = collect, .user = &collected};
    json_error_t problem = {0};
    tn_status status = tn__hub_fetch(client, &transfer, error);
    *json = status == TN_OK ? json_loadb(collected.bytes, transfer.position, flags, &problem) : NULL;
    if (status == TN_OK && !*json) {
        client->unreachable = json_error_code(&problem) != json_error_out_of_memory;
        status = client->unreachable ? fail_reply("JSON", error) : TN_FAIL_MEMORY(error);
    }
    free(collected.bytes);
    TN_TRY(status);
    const char *next = transfer.reply.next_page;
    return tn__hub_format(url, error, "%s%s", *next == '/' ? client->origin : "", next);
}

tn_status tn__hub_api_commit(tn__hub_client *client, tn__hub_listing *listing, tn_error *error) {
    char url[PATH_MAX];
    const tn__hub_request *request = client->request;
    TN_TRY(tn__hub_format(url, error, "%s/api/models/%s/revision/main", request->endpoint, request->repository));
    json_t *model = NULL;
    /* The reply quotes the model's own metadata, which may hold NUL and integers past 64 bits. */
    tn_status status = get_json(client, url, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &model, error);
    const char *commit = json_string_value(json_object_get(model, "sha"));
    if (status == TN_OK && tn__hub_is_hash(commit, TN__HUB_SHA1_DIGITS))
        memcpy(listing->commit, commit, sizeof listing->commit);
    else if (status == TN_OK)
        status = fail_reply("commit", error);
    json_decref(model);
    return status;
}

static json_t *make_entry(const json_t *item) {
    const json_t *storage = json_object_get(item, "lfs");
    json_t *sha256 = json_object_get(storage, "oid");
    /* With no SHA-256 the file must not pass for a plain one: its git id is that of the pointer. */
    if (!sha256 && json_is_object(storage))
        sha256 = json_null();
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"size", json_object_get(item, "size")},
        {"blob_id", json_object_get(item, "oid")},
        {"lfs_sha256", sha256},
        {"lfs_size", json_object_get(storage, "size")},
        {"xet_hash", json_object_get(item, "xetHash")},
    };
    json_t *entry = json_object();
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (fields[i].value && json_object_set(entry, fields[i].key, fields[i].value) != 0) {
            json_decref(entry);
            return NULL;
        }
    }
    return entry;
}

static tn_status add_page(tn__hub_listing *listing, const json_t *page, tn_error *error) {
    if (!json_is_array(page))
        return fail_reply("list of files", error);
    for (size_t i = 0; i < json_array_size(page); i++) {
        const json_t *item = json_array_get(page, i);
        const char *type = json_string_value(json_object_get(item, "type"));
        const char *path = json_string_value(json_object_get(item, "path"));
        if (!type || !path)
            return fail_reply("list of files", error);
        if (strcmp(type, "file") == 0)
            TN_TRY(tn__hub_listing_add(listing, path, make_entry(item), error));
    }
    return TN_OK;
}

tn_status tn__hub_api_list(tn__hub_client *client, tn__hub_listing *listing, tn_error *error) {
    char url[PATH_MAX];
    TN_TRY(tn__hub_format(url, error, "%s/api/models/%s/tree/%s?recursive=true&expand=false",
                          client->request->endpoint, client->request->repository, listing->commit));
    listing->files = json_object();
    if (!listing->files)
        return TN_FAIL_MEMORY(error);
    for (int page_count = 0; *url; page_count++) {
        if (page_count == MAX_PAGES)
            return TN_FAIL(error, TN_ERROR_FORMAT, "the list of files has more than %d pages; check HF_ENDPOINT",
                           MAX_PAGES);
        json_t *page = NULL;
        tn_status status = get_json(client, url, 0, &page, error);
        if (status == TN_OK)
            status = add_page(listing, page, error);
        json_decref(page);
        TN_TRY(status);
    }
    if (listing->is_partial)
        tn__hub_log(client->request, TN_LOG_WARNING, "%s: ignoring files whose names are not safe",
                    client->request->repository);
    return TN_OK;
}

tn_status tn__hub_api_file_url(const tn__hub_request *request, const char *commit, const char *path, char *url,
                               tn_error *error) {
    char escaped[3 * TN__HUB_MAX_NAME + 1];
    size_t length = 0;
    for (const char *at = path; *at && length + 3 < sizeof escaped; at++) {
        if (tn__hub_is_alphanumeric(*at) || strchr("/-_.~", *at))
            escaped[length++] = *at;
        else
            length += (size_t)snprintf(escaped + length, 4, "%%%02X", (unsigned char)*at);
    }
    escaped[length] = '\0';
    return tn__hub_format(url, error, "%s/%s/resolve/%s/%s", request->endpoint, request->repository, commit,
                          escaped);
}

tn_status tn__hub_api_describe(tn__hub_client *client, const char *commit, tn__hub_file *file, tn_error *error) {
    char url[PATH_MAX];
    TN_TRY(tn__hub_api_file_url(client->request, commit, file->path, url, error));
    tn__hub_transfer transfer = {.url = url, .timeout = client->request->listing_timeout};
    TN_TRY(tn__hub_fetch(client, &transfer, error));
    const tn__hub_reply *reply = &transfer.reply;
    const char *hash = *reply->linked_etag ? reply->linked_etag : reply->etag;
    file->size = reply->linked_size >= 0 ? reply->linked_size : reply->length;
    if (file->size < 0 ||
        !(tn__hub_is_hash(hash, TN__HUB_SHA256_DIGITS) || tn__hub_is_hash(hash, TN__HUB_SHA1_DIGITS)))
        return fail_reply("checksum and size", error);
    memcpy(file->hash, hash, strlen(hash) + 1);
    return TN_OK;
}
