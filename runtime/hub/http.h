/* Requests to the hub through libcurl: redirects, the token, timeouts, retries, and what each failure means. */
#ifndef TENON_HUB_HTTP_H
#define TENON_HUB_HTTP_H

#include <curl/curl.h>

#include "hub/reply.h"
#include "hub/request.h"

/* One connection pool for a pull. */
typedef struct tn__hub_client {
    const tn__hub_request *request;
    CURL *curl;
    struct curl_slist *authorization;
    char origin[PATH_MAX]; /* scheme://host:port of the endpoint: the only place that gets the token */
    bool hurried;          /* the cache can stand in, so wait briefly and do not retry */
    bool unreachable;      /* the last failure was the network's or the server's, and no verdict on the model */
} tn__hub_client;

typedef struct tn__hub_transfer tn__hub_transfer;
struct tn__hub_transfer {
    const char *url;
    int timeout; /* seconds of silence */
    /* Stores bytes that belong at `position`, before that moves on. It goes back to 0 if the server cannot resume.
     * NULL asks for the headers alone, and stops at the redirect that describes a file in storage. */
    tn_status (*write)(tn__hub_transfer *transfer, const char *bytes, size_t count, tn_error *error);
    /* Called about once a second at least, and may cancel. May be NULL. */
    tn_status (*poll)(tn__hub_transfer *transfer, tn_error *error);
    void *user;
    uint64_t size;     /* of a file, which is then resumed from `position`; 0 for a reply that cannot be resumed */
    uint64_t position; /* how many bytes are stored */
    tn__hub_reply reply;
};

/* Close the client even if this fails. */
tn_status tn__hub_client_open(tn__hub_client *client, const tn__hub_request *request, tn_error *error);
void tn__hub_client_close(tn__hub_client *client);

/* Runs a transfer to its end, with retries. TN_ERROR_FORMAT means that the server cannot go on from `position`. */
tn_status tn__hub_fetch(tn__hub_client *client, tn__hub_transfer *transfer, tn_error *error);

#endif
