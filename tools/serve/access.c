/* Who may call. Any web page can make a browser send requests here, and by pointing its own name at this machine it
 * can pass for the server's page. So an origin counts as the server's own only under a name that is known. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "../text.h"
#include "exchange.h"

/* Adds the parts of a text, less their spaces and any that are empty or begin with `comment`. */
static tn_status add_names(name_list *list, const char *text, const char *separators, char comment,
                           tn_error *error) {
    for (const char *end; *text; text = *end ? end + 1 : end) {
        const char *last = end = text + strcspn(text, separators);
        while (text < last && isspace((unsigned char)*text))
            text++;
        while (text < last && isspace((unsigned char)last[-1]))
            last--;
        if (text == last || *text == comment)
            continue;
        struct listed_name *grown = realloc(list->items, (list->count + 1) * sizeof *grown);
        if (!grown)
            return TN_FAIL_MEMORY(error);
        list->items = grown;
        grown[list->count++] = (struct listed_name){text, (size_t)(last - text)};
    }
    return TN_OK;
}

static tn_status add_option(name_list *list, const text_list *given, tn_error *error) {
    for (uint32_t i = 0; i < given->count; i++)
        TN_TRY(add_names(list, given->items[i], ",", 0, error));
    return TN_OK;
}

tn_status read_access_options(server *self, tn_error *error) {
    const options *given = self->options;
    size_t length;
    if (given->api_key_file) {
        TN_TRY(read_text_file(given->api_key_file, false, &self->keys.storage, &length, error));
        TN_TRY(add_names(&self->keys, self->keys.storage, "\r\n", '#', error));
        if (!self->keys.count)
            return TN_FAIL(error, TN_ERROR_FORMAT, "%s: it holds no API key; write one to a line",
                           given->api_key_file);
    }
    TN_TRY(add_option(&self->keys, &given->api_keys, error));
    if (given->api_keys.count && !self->keys.count)
        return TN_FAIL(error, WRONG_CALL, "--api-key is empty; give a key, or leave it out");
    TN_TRY(add_option(&self->origins, &given->origins, error));
    for (size_t i = 0; i < self->origins.count; i++) {
        struct listed_name *each = &self->origins.items[i];
        each->length -= each->text[each->length - 1] == '/';
    }
    TN_TRY(add_option(&self->hosts, &given->hosts, error));
    TN_TRY(add_names(&self->hosts, "localhost", "", 0, error));
    TN_TRY(add_names(&self->hosts, given->host, "", 0, error));
    char own_name[256] = "";
    gethostname(own_name, sizeof own_name - 1);
    if (!(self->hosts.storage = strdup(own_name)))
        return TN_FAIL_MEMORY(error);
    return add_names(&self->hosts, self->hosts.storage, "", 0, error);
}

void free_access_options(server *self) {
    name_list *lists[] = {&self->keys, &self->origins, &self->hosts};
    for (size_t i = 0; i < sizeof lists / sizeof(name_list *); i++) {
        free(lists[i]->items);
        free(lists[i]->storage);
    }
}

static bool is_listed(const name_list *list, const char *name, size_t length) {
    for (size_t i = 0; i < list->count; i++) {
        struct listed_name each = list->items[i];
        if ((each.length == 1 && *each.text == '*') ||
            (each.length == length && strncasecmp(each.text, name, length) == 0))
            return true;
    }
    return false;
}

/* Nobody can point an address elsewhere. */
static bool is_known_host(const server *self, const char *host) {
    char name[256];
    struct in6_addr address;
    bool bracketed = *host == '[';
    size_t length = strcspn(host + bracketed, bracketed ? "]" : ":");
    snprintf(name, sizeof name, "%.*s", (int)length, host + bracketed);
    return inet_pton(bracketed ? AF_INET6 : AF_INET, name, &address) == 1 || is_listed(&self->hosts, host, length);
}

/* A page cannot guess an API key, so with one any name will do. Beyond loopback programs use names that the server
 * cannot know, so there only browsers are asked, which say their origin in every POST. */
bool check_origin(exchange *self) {
    const server *owner = self->server;
    const char *origin = header_of(self, "Origin"), *host = header_of(self, "Host");
    if (origin && is_listed(&owner->origins, origin, strlen(origin)))
        self->allowed_origin = origin;
    bool unlisted = origin && !self->allowed_origin;
    if (host && !owner->keys.count && (owner->on_loopback || unlisted) && !is_known_host(owner, host))
        return refuse(&self->problem, 403, NULL,
                      "the server is not known as \"%.128s\"; call it by its address, or see --allowed-hosts",
                      host);
    const char *authority = unlisted ? strstr(origin, "://") : NULL;
    return !unlisted || (authority && host && strcasecmp(authority + 3, host) == 0) ||
           refuse(&self->problem, 403, NULL, "pages from %.128s may not call this server; see --cors-origins",
                  origin);
}

/* Its time does not depend on how much of a key is right. */
static bool is_key(const name_list *keys, const char *given) {
    size_t length = given ? strlen(given) : 0;
    bool found = false;
    for (size_t i = 0; length && i < keys->count; i++) {
        volatile size_t difference = length ^ keys->items[i].length;
        for (size_t at = 0; at < length; at++)
            difference |= (unsigned char)(given[at] ^ keys->items[i].text[at % keys->items[i].length]);
        found |= difference == 0;
    }
    return found;
}

bool check_key(exchange *self) {
    const name_list *keys = &self->server->keys;
    const char *bearer = header_of(self, "Authorization"), *plain = header_of(self, "X-Api-Key");
    if (bearer && strncasecmp(bearer, "Bearer ", 7) == 0)
        bearer += 7 + strspn(bearer + 7, " ");
    return !keys->count || is_key(keys, bearer) || is_key(keys, plain) ||
           refuse(&self->problem, 401, NULL, "the API key is %s; send one as \"Authorization: Bearer KEY\"",
                  bearer || plain ? "wrong" : "missing");
}
