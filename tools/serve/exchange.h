/* One request and its response, on the thread of their connection. */
#ifndef TENON_SERVE_EXCHANGE_H
#define TENON_SERVE_EXCHANGE_H

#include <microhttpd.h>

#include "buffer.h"
#include "field.h"
#include "server.h"

typedef struct exchange exchange;

enum {
    ROUTE_PUBLIC = 1,    /* takes no API key */
    ROUTE_ALWAYS = 2,    /* needs no model */
    ROUTE_WORKS = 4,     /* takes a place in the queue */
    ROUTE_NAMED = 8,     /* the path goes on with a name */
    ROUTE_ANTHROPIC = 16 /* errors are in Anthropic's words */
};

typedef struct route {
    const char *method, *path;
    unsigned flags;
    /* Sets a problem, or writes to `out`, or sets `more`. */
    void (*serve)(exchange *self);
} route;

struct exchange {
    server *server;
    struct MHD_Connection *connection;
    const route *route;
    const char *name; /* with ROUTE_NAMED */
    char summary[96]; /* the method and path, for the log */
    double began;
    buffer in;
    uint64_t received;
    field body;
    uint32_t place_count;
    bool taken; /* it has had a place, so a drain waits for it */
    bool answered, client_gone;

    problem problem;
    const char *allowed_origin, *content_type;
    tn_error warning; /* sent as a header */
    buffer out;
    size_t sent;
    /* Of a stream: waits until it has added to `out`, and gives false when that is the end. */
    bool (*more)(exchange *self);
    void (*release)(exchange *self);
    void *state; /* for those two */
};

/* exchange.c: libmicrohttpd's callbacks, and what routes use. */

enum MHD_Result take_request(void *user, struct MHD_Connection *connection, const char *path, const char *method,
                             const char *version, const char *upload, size_t *upload_size, void **state);
void end_request(void *user, struct MHD_Connection *connection, void **state, enum MHD_RequestTerminationCode why);

const char *header_of(const exchange *self, const char *name);
const char *argument_of(const exchange *self, const char *name);
/* Releases `json`, and writes it as one event of a stream. `type` may be NULL. */
void send_event(exchange *self, const char *type, json_t *json);
/* The same for an object that has its type as a member too. */
void send_typed(exchange *self, const char *type, json_t *members);
bool has_hung_up(exchange *self);

/* listener.c: the client has the time limit from now to send all its headers or all its body, or there is none to
 * wait for. */
void expect_request(server *self, struct MHD_Connection *connection, bool expected);

/* routes.c: sets `route` and `name`, or a problem. */
void find_route(exchange *self, const char *method, const char *path);

/* access.c */

tn_status read_access_options(server *self, tn_error *error);
void free_access_options(server *self);
bool check_origin(exchange *self);
bool check_key(exchange *self);

#endif
