#include "hub/reply.h"

#include <stdlib.h>

void tn__hub_reply_reset(tn__hub_reply *reply) {
    *reply = (tn__hub_reply){.length = -1, .range_start = -1, .linked_size = -1, .retry_after = -1};
}

static int64_t leading_number(const char *text) {
    return *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : -1;
}

/* Copies a value without its quotes or the mark of a weak entity tag. */
static void copy_word(char *word, const char *value) {
    value += strncmp(value, "W/", 2) == 0 ? 2 : 0;
    value += *value == '"';
    size_t length = strcspn(value, "\"");
    snprintf(word, TN__HUB_MAX_HEADER, "%.*s", length < TN__HUB_MAX_HEADER ? (int)length : 0, value);
}

/* Link: <address>; rel="prev", <address>; rel="next" */
static void find_next_page(tn__hub_reply *reply, const char *links) {
    const char *relation = strstr(links, "rel=\"next\"");
    if (!relation)
        relation = strstr(links, "rel=next");
    const char *start = relation ? memrchr(links, '<', (size_t)(relation - links)) : NULL;
    if (start)
        snprintf(reply->next_page, sizeof reply->next_page, "%.*s", (int)strcspn(start + 1, ">"), start + 1);
}

void tn__hub_reply_add_line(tn__hub_reply *reply, const char *bytes, size_t count) {
    char line[PATH_MAX];
    if (count >= sizeof line)
        return;
    memcpy(line, bytes, count);
    line[count] = '\0';
    if (strncmp(line, "HTTP/", strlen("HTTP/")) == 0) {
        tn__hub_reply_reset(reply);
        reply->status = leading_number(tn__hub_trim(line + strcspn(line, " ")));
        return;
    }
    char *colon = strchr(line, ':');
    if (!colon)
        return;
    *colon = '\0';
    const char *value = tn__hub_trim(colon + 1);
    if (strcasecmp(line, "content-type") == 0)
        reply->is_html = strncasecmp(value, "text/html", strlen("text/html")) == 0;
    else if (strcasecmp(line, "content-length") == 0)
        reply->length = leading_number(value);
    else if (strcasecmp(line, "content-range") == 0)
        reply->range_start = leading_number(value + strspn(value, "bytes "));
    else if (strcasecmp(line, "x-linked-size") == 0)
        reply->linked_size = leading_number(value);
    else if (strcasecmp(line, "retry-after") == 0)
        reply->retry_after = leading_number(value);
    else if (strcasecmp(line, "etag") == 0)
        copy_word(reply->etag, value);
    else if (strcasecmp(line, "x-linked-etag") == 0)
        copy_word(reply->linked_etag, value);
    else if (strcasecmp(line, "x-error-code") == 0)
        copy_word(reply->error_code, value);
    else if (strcasecmp(line, "link") == 0)
        find_next_page(reply, value);
}

bool tn__hub_reply_is_transient(const tn__hub_reply *reply) {
    return reply->status == 408 || reply->status == 429 || reply->status >= 500;
}

tn_status tn__hub_reply_explain(const tn__hub_reply *reply, bool has_token, tn_error *error) {
    int status = (int)reply->status;
    if (strcmp(reply->error_code, "GatedRepo") == 0)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "the model is gated (HTTP %d); accept its terms on its page%s",
                       status,
                       has_token ? " with the token's account, and let the token read gated models"
                                 : ", then set HF_TOKEN or pass --hf-token");
    if (status == 401 && has_token)
        return TN_FAIL(
            error, TN_ERROR_NOT_FOUND,
            "the hub did not accept the access token (HTTP 401); check the name, and renew or unset HF_TOKEN, "
            "--hf-token or the stored token");
    /* The hub does not tell strangers whether a private repository exists. */
    if (status == 401)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                       "no such repository, or a private one (HTTP 401); check the name, or set HF_TOKEN or pass "
                       "--hf-token");
    if (status == 403)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                       "access is denied (HTTP 403); check the name, and set HF_TOKEN to a token that may read it");
    if (status == 404)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                       "not found on the hub (HTTP 404); check the name, and for a private repository HF_TOKEN");
    if (status == 429) {
        char when[64] = "later";
        if (reply->retry_after > 1)
            snprintf(when, sizeof when, "in %lld seconds", (long long)reply->retry_after);
        return TN_FAIL(error, TN_ERROR_IO, "the hub is limiting requests (HTTP 429); try again %s%s", when,
                       has_token ? "" : ", or set HF_TOKEN for a higher limit");
    }
    if (tn__hub_reply_is_transient(reply))
        return TN_FAIL(error, TN_ERROR_IO, "the hub is out of service (HTTP %d); try again later", status);
    return TN_FAIL(error, TN_ERROR_IO, "the hub gave an unexpected reply (HTTP %d); check HF_ENDPOINT", status);
}
