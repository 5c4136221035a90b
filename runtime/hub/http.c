#include "hub/http.h"

#include <pthread.h>
#include <time.h>

enum {
    MAX_REDIRECTS = 10,
    MAX_FRUITLESS_ATTEMPTS = 4, /* in a row */
    MAX_ATTEMPTS = 50,
    MAX_RETRY_AFTER = 30, /* seconds */
    CONNECT_TIMEOUT = 10,
    FIRST_PAUSE_MS = 200,
    PAUSE_STEP_MS = 50,
    RECEIVE_BUFFER = 256 * 1024,
};

/* One request and its reply. */
typedef struct exchange {
    tn__hub_client *client;
    tn__hub_transfer *transfer;
    tn_error *error;
    tn_status status; /* why a callback ended it */
    bool has_body;
    bool retry; /* the failure may be transient */
    int timeout;
    double last_heard;
} exchange;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Writes scheme://host:port, which leaves out any password in the address. TN_ERROR_INVALID unless it is HTTP(S).
 */
static tn_status find_origin(const char *url, char *origin, tn_error *error) {
    char *scheme = NULL;
    char *host = NULL;
    char *port = NULL;
    CURLU *parts = curl_url();
    CURLUcode code = parts ? curl_url_set(parts, CURLUPART_URL, url, 0) : CURLUE_OUT_OF_MEMORY;
    code = code ? code : curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0);
    code = code ? code : curl_url_get(parts, CURLUPART_HOST, &host, 0);
    code = code ? code : curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    tn_status status = code == CURLUE_OUT_OF_MEMORY ? TN_FAIL_MEMORY(error) : TN_ERROR_INVALID;
    if (!code && (strcmp(scheme, "https") == 0 || strcmp(scheme, "http") == 0))
        status = tn__hub_format(origin, error, "%s://%s:%s", scheme, host, port);
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    return status;
}

static bool is_secure(const char *origin) {
    return strncmp(origin, "https:", strlen("https:")) == 0;
}

static CURLcode curl_start_code;

static void start_curl(void) {
    curl_start_code = curl_global_init(CURL_GLOBAL_DEFAULT);
}

tn_status tn__hub_client_open(tn__hub_client *client, const tn__hub_request *request, tn_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *client = (tn__hub_client){.request = request};
    pthread_once(&once, start_curl);
    if (curl_start_code)
        return TN_FAIL(error, TN_ERROR_IO, "libcurl did not start: %s", curl_easy_strerror(curl_start_code));
    tn_status status = find_origin(request->endpoint, client->origin, error);
    if (status == TN_ERROR_INVALID)
        return TN_FAIL(error, status, "HF_ENDPOINT is not an http:// or https:// address; correct or unset it");
    TN_TRY(status);
    client->curl = curl_easy_init();
    if (!client->curl)
        return TN_FAIL_MEMORY(error);
    if (!*request->token)
        return TN_OK;
    char header[PATH_MAX];
    TN_TRY(tn__hub_format(header, error, "Authorization: Bearer %s", request->token));
    client->authorization = curl_slist_append(NULL, header);
    return client->authorization ? TN_OK : TN_FAIL_MEMORY(error);
}

void tn__hub_client_close(tn__hub_client *client) {
    if (client->curl) /* drops the callbacks, whose data is gone */
        curl_easy_reset(client->curl);
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->authorization);
}

static bool is_success(const tn__hub_reply *reply) {
    return reply->status == 200 || reply->status == 206;
}

static tn_status fail_resume(tn_error *error) {
    return TN_FAIL(error, TN_ERROR_FORMAT, "the server did not send the part that was asked for; try again");
}

/* Runs before a byte is stored, so that a sign-in page or the wrong range cannot spoil what is there. */
static tn_status begin_body(exchange *current) {
    tn__hub_transfer *transfer = current->transfer;
    current->has_body = true;
    if (transfer->reply.is_html) {
        current->client->unreachable = true;
        return TN_FAIL(
            current->error, TN_ERROR_IO,
            "got an HTML page instead of data; sign in to the network, or check the proxy and HF_ENDPOINT");
    }
    if (transfer->reply.status == 200)
        transfer->position = 0;
    else if ((uint64_t)transfer->reply.range_start != transfer->position)
        return fail_resume(current->error);
    return TN_OK;
}

static size_t on_header(char *bytes, size_t size, size_t count, void *user) {
    exchange *current = user;
    tn__hub_reply_add_line(&current->transfer->reply, bytes, size * count);
    current->last_heard = now();
    return size * count;
}

/* The body of a redirect or a refusal is dropped, and does not hold off the timeout. */
static size_t on_body(char *bytes, size_t size, size_t count, void *user) {
    exchange *current = user;
    tn__hub_transfer *transfer = current->transfer;
    count *= size;
    if (!is_success(&transfer->reply))
        return count;
    if (!current->has_body)
        current->status = begin_body(current);
    if (current->status == TN_OK)
        current->status = transfer->write(transfer, bytes, count, current->error);
    if (current->status != TN_OK)
        return 0;
    transfer->position += count;
    current->last_heard = now();
    return count;
}

static int on_tick(void *user, curl_off_t total, curl_off_t done, curl_off_t upload_total, curl_off_t uploaded) {
    (void)total, (void)done, (void)upload_total, (void)uploaded;
    exchange *current = user;
    bool silent = now() - current->last_heard > current->timeout;
    if (current->status == TN_OK && current->transfer->poll)
        current->status = current->transfer->poll(current->transfer, current->error);
    return current->status != TN_OK || silent;
}

static CURLcode perform(exchange *current, const char *url, bool is_hub) {
    const tn__hub_client *client = current->client;
    const tn__hub_transfer *transfer = current->transfer;
    CURL *curl = client->curl;
    char range[32];
    snprintf(range, sizeof range, "%llu-", (unsigned long long)transfer->position);

    /* Only the options that copy a string can fail. */
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)!transfer->write);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, is_hub ? client->authorization : NULL);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, current);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, current);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, current);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    CURLcode code = curl_easy_setopt(curl, CURLOPT_URL, url);
    code = code ? code : curl_easy_setopt(curl, CURLOPT_USERAGENT, "tenon/" TN_VERSION);
    code = code ? code : curl_easy_setopt(curl, CURLOPT_RANGE, transfer->position ? range : NULL);
    if (!code && client->request->certificates)
        code = curl_easy_setopt(curl, CURLOPT_CAINFO, client->request->certificates);

    current->last_heard = now();
    return code ? code : curl_easy_perform(curl);
}

static tn_status fail_network(exchange *current, const char *origin, CURLcode code) {
    if (code == CURLE_OUT_OF_MEMORY)
        return TN_FAIL_MEMORY(current->error);
    current->client->unreachable = true;
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return TN_FAIL(
            current->error, TN_ERROR_IO,
            "cannot verify the certificate of %s; check the clock, or set CURL_CA_BUNDLE to a file of trusted "
            "certificates",
            origin);
    current->retry = true;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return TN_FAIL(current->error, TN_ERROR_IO, "%s was silent for %d s; check the network and try again",
                       origin, current->timeout);
    return TN_FAIL(current->error, TN_ERROR_IO, "%s %s (%s); check the network and try again",
                   current->has_body ? "lost the connection to" : "cannot reach", origin, curl_easy_strerror(code));
}

static tn_status judge(exchange *current) {
    const tn__hub_reply *reply = &current->transfer->reply;
    if (is_success(reply))
        return current->has_body ? TN_OK : begin_body(current);
    if (reply->status == 416)
        return fail_resume(current->error);
    current->client->unreachable = tn__hub_reply_is_transient(reply);
    current->retry = current->client->unreachable && reply->retry_after <= MAX_RETRY_AFTER;
    return tn__hub_reply_explain(reply, current->client->authorization != NULL, current->error);
}

/* Redirects are followed here, not by libcurl, to decide at each one whether the token goes along. */
static tn_status follow_redirects(exchange *current) {
    const tn__hub_client *client = current->client;
    tn__hub_transfer *transfer = current->transfer;
    const char *url = transfer->url;
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        char origin[PATH_MAX];
        tn_status status = find_origin(url, origin, current->error);
        if (status == TN_ERROR_INVALID || (status == TN_OK && is_secure(client->origin) && !is_secure(origin)))
            return TN_FAIL(current->error, TN_ERROR_IO,
                           "the hub pointed to an address that is not HTTPS; check the proxy and HF_ENDPOINT");
        TN_TRY(status);

        tn__hub_reply_reset(&transfer->reply);
        CURLcode code = perform(current, url, strcasecmp(origin, client->origin) == 0);
        TN_TRY(current->status);
        if (code)
            return fail_network(current, origin, code);
        /* With no stated length, a cut connection looks like the end. */
        if (current->has_body && transfer->reply.length < 0 && transfer->position < transfer->size)
            return fail_network(current, origin, CURLE_PARTIAL_FILE);
        char *target = NULL; /* valid until the next request starts, and perform() copies it first */
        if (curl_easy_getinfo(client->curl, CURLINFO_REDIRECT_URL, &target) != CURLE_OK || !target)
            return judge(current);
        if (!transfer->write && transfer->reply.linked_size >= 0)
            return TN_OK;
        url = target;
    }
    return TN_FAIL(current->error, TN_ERROR_IO, "more than %d redirects; check the proxy and HF_ENDPOINT",
                   MAX_REDIRECTS);
}

static tn_status pause_for(tn__hub_transfer *transfer, int64_t milliseconds, tn_error *error) {
    for (; milliseconds > 0; milliseconds -= PAUSE_STEP_MS) {
        if (transfer->poll)
            TN_TRY(transfer->poll(transfer, error));
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_STEP_MS * 1000000L}, NULL);
    }
    return TN_OK;
}

tn_status tn__hub_fetch(tn__hub_client *client, tn__hub_transfer *transfer, tn_error *error) {
    uint64_t furthest = transfer->position;
    int fruitless = 0;
    for (int attempt = 1;; attempt++) {
        tn_error cause = {{0}};
        exchange current = {.client = client, .transfer = transfer, .error = &cause, .timeout = transfer->timeout};
        if (client->hurried)
            current.timeout = client->request->hurried_timeout;
        if (!transfer->size)
            transfer->position = 0;
        client->unreachable = false;
        tn_status status = follow_redirects(&current);
        if (status == TN_OK)
            return TN_OK;

        bool gained = transfer->size && transfer->position > furthest;
        furthest = gained ? transfer->position : furthest;
        fruitless = gained ? 0 : fruitless + 1;
        if (!current.retry || client->hurried || fruitless == MAX_FRUITLESS_ATTEMPTS || attempt == MAX_ATTEMPTS)
            return TN_FAIL(error, status, "%s", cause.message);
        client->unreachable = false;
        tn__hub_log(client->request, TN_LOG_INFO, "retrying: %.*s", (int)strcspn(cause.message, ";"),
                    cause.message);
        int64_t asked = transfer->reply.retry_after;
        bool obey = asked >= 0 && asked <= MAX_RETRY_AFTER;
        TN_TRY(pause_for(transfer, obey ? asked * 1000 : FIRST_PAUSE_MS << fruitless, error));
    }
}
