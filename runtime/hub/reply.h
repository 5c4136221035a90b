/* What the hub's replies say: their headers, and the message for each refusal. */
#ifndef TENON_HUB_REPLY_H
#define TENON_HUB_REPLY_H

#include "hub/text.h"

enum { TN__HUB_MAX_HEADER = 96 };

/* Text that is absent or too long is empty, and a number that is absent is -1. */
typedef struct tn__hub_reply {
    int64_t status;
    bool is_html;
    int64_t length;
    int64_t range_start;
    int64_t linked_size;
    int64_t retry_after;
    char etag[TN__HUB_MAX_HEADER];
    char linked_etag[TN__HUB_MAX_HEADER];
    char error_code[TN__HUB_MAX_HEADER];
    char next_page[PATH_MAX];
} tn__hub_reply;

void tn__hub_reply_reset(tn__hub_reply *reply);

/* Takes in one line of the head. A status line starts the reply afresh. */
void tn__hub_reply_add_line(tn__hub_reply *reply, const char *bytes, size_t count);

/* Whether the same request may succeed later. */
bool tn__hub_reply_is_transient(const tn__hub_reply *reply);

/* The failure that a status other than success stands for. It quotes nothing from the server, which could echo the
 * token. */
tn_status tn__hub_reply_explain(const tn__hub_reply *reply, bool has_token, tn_error *error);

#endif
