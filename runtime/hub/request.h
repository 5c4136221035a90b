/* What one pull asks for: the name, the options and the environment, all checked. */
#ifndef TENON_HUB_REQUEST_H
#define TENON_HUB_REQUEST_H

#include <tenon/hub.h>

#include "hub/text.h"

enum { TN__HUB_MAX_NAME_PART = 96, TN__HUB_MAX_TOKEN = 4000 };

typedef struct tn__hub_request {
    tn_hub_options options;                         /* TN_HUB_OFFLINE takes in the environment */
    char repository[2 * TN__HUB_MAX_NAME_PART + 2]; /* OWNER/REPO */
    const char *quant;                              /* NULL if none was given */
    char folder[PATH_MAX];                          /* CACHE/models--OWNER--REPO */
    char lock_folder[PATH_MAX];                     /* CACHE/.locks/models--OWNER--REPO */
    char endpoint[PATH_MAX];                        /* with no slash at the end */
    char token[TN__HUB_MAX_TOKEN + 1];              /* empty if there is none */
    const char *certificates;                       /* NULL for the system's */
    int listing_timeout;                            /* seconds of silence */
    int download_timeout;
    int hurried_timeout; /* where the cache can stand in */
} tn__hub_request;

/* The request points into `name` and `options`. */
tn_status tn__hub_request_init(tn__hub_request *request, const char *name, const tn_hub_options *options,
                               tn_error *error);

TN_PRINTF(3) void tn__hub_log(const tn__hub_request *request, tn_log_level level, const char *format, ...);

/* TN_ERROR_CANCELLED if the callback asks for that. */
tn_status tn__hub_progress(const tn__hub_request *request, const char *what, uint64_t done, uint64_t total,
                           tn_error *error);

#endif
