/* libmicrohttpd calls take_request() with the headers, with each piece of the body, and once more at its end. */
#include "exchange.h"

#include <ctype.h>
#include <poll.h>
#include <stdlib.h>

#include "worker.h"

/* A client that is still sending may never see a refusal, so this many times the limit are read and dropped. */
enum { DROPPED_SHARE = 4, BLOCK = 16384 };

const char *header_of(const exchange *self, const char *name) {
    return MHD_lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
}

const char *argument_of(const exchange *self, const char *name) {
    return MHD_lookup_connection_value(self->connection, MHD_GET_ARGUMENT_KIND, name);
}

void send_event(exchange *self, const char *type, json_t *json) {
    if (type)
        add_format(&self->out, "event: %s\n", type);
    add_bytes(&self->out, "data: ", 6);
    add_json(&self->out, json);
    add_bytes(&self->out, "\n\n", 2);
}

void send_typed(exchange *self, const char *type, json_t *members) {
    json_t *all = json_pack("{ss}", "type", type);
    self->out.failed |= json_object_update_new(all, members) != 0;
    send_event(self, type, all);
}

bool has_hung_up(exchange *self) {
    struct pollfd socket = {
        MHD_get_connection_info(self->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, POLLRDHUP, 0};
    return self->client_gone |= poll(&socket, 1, 0) > 0;
}

/* The time that the server takes must not count against the client. */
static void run_clock(exchange *self, bool runs) {
    MHD_set_connection_option(self->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              runs ? (unsigned)self->server->options->time_limit : 0u);
}

/* A client may send its next request as soon as it has the last bytes, so this comes before they are handed over.
 * One that reads slowly keeps its places until then, and after that holds no more than a block. */
static void leave_queue(exchange *self) {
    if (self->release)
        self->release(self);
    self->release = NULL;
    json_decref(self->body.json);
    self->body.json = NULL;
    give_up_places(self);
}

static ssize_t read_block(void *user, uint64_t position, char *to, size_t most) {
    exchange *self = user;
    (void)position;
    if (self->sent == self->out.length) {
        self->sent = self->out.length = 0;
        run_clock(self, false);
        while (self->more && !self->out.length)
            self->more = self->more(self) ? self->more : NULL;
        run_clock(self, true);
    }
    if (self->client_gone || self->out.failed) {
        leave_queue(self);
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t count = self->out.length - self->sent < most ? self->out.length - self->sent : most;
    if (count)
        memcpy(to, self->out.data + self->sent, count);
    self->sent += count;
    if (!self->more && self->sent == self->out.length) {
        free(self->out.data);
        self->out = (buffer){0};
        self->sent = 0;
        leave_queue(self);
    }
    return count ? (ssize_t)count : MHD_CONTENT_READER_END_OF_STREAM;
}

static void add_headers(exchange *self, struct MHD_Response *response, const char *method) {
    unsigned status = self->problem.status;
    bool asks_leave = self->allowed_origin && strcmp(method, "OPTIONS") == 0;
    for (char *each = self->warning.message; *each; each++)
        *each = isprint((unsigned char)*each) ? *each : '?';
    const char *const headers[][2] = {
        {"Content-Type", self->content_type},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"Content-Security-Policy", strncmp(self->content_type, "text/html", 9) != 0
                                        ? NULL
                                        : "default-src 'none'; script-src 'unsafe-inline'; img-src data:; "
                                          "style-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'"},
        {"X-Accel-Buffering", self->more ? "no" : NULL},
        {"Tenon-Warning", *self->warning.message ? self->warning.message : NULL},
        {"Retry-After", status == 429 || status == 503 ? "1" : NULL},
        {"WWW-Authenticate", status == 401 ? "Bearer" : NULL},
        {"Allow", status == 405 ? self->route->method : NULL},
        {"Access-Control-Allow-Origin", self->allowed_origin},
        {"Access-Control-Expose-Headers", self->allowed_origin ? "Retry-After, Tenon-Warning" : NULL},
        {"Vary", self->allowed_origin ? "Origin" : NULL},
        {"Access-Control-Allow-Methods", asks_leave ? "GET, POST" : NULL},
        {"Access-Control-Allow-Headers", asks_leave ? header_of(self, "Access-Control-Request-Headers") : NULL},
        {"Access-Control-Max-Age", asks_leave ? "600" : NULL},
    };
    for (size_t i = 0; i < sizeof headers / sizeof *headers; i++)
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
}

static struct MHD_Response *make_response(exchange *self) {
    if (self->more || self->out.length > BLOCK)
        return MHD_create_response_from_callback(self->more ? MHD_SIZE_UNKNOWN : self->out.length, BLOCK,
                                                 read_block, self, NULL);
    leave_queue(self);
    return MHD_create_response_from_buffer(self->out.length, self->out.data, MHD_RESPMEM_PERSISTENT);
}

static enum MHD_Result respond(exchange *self, const char *method) {
    self->answered = true;
    if (self->out.failed)
        refuse_for_memory(&self->problem);
    if (self->problem.status) {
        self->out.length = 0;
        self->out.failed = false;
        self->more = NULL;
        self->content_type = NULL;
        add_json(&self->out, describe_problem(&self->problem, self->route && self->route->flags & ROUTE_ANTHROPIC));
    }
    if (!self->content_type)
        self->content_type = self->more ? "text/event-stream" : "application/json";
    struct MHD_Response *response = make_response(self);
    if (!response)
        return MHD_NO;
    add_headers(self, response, method);
    enum MHD_Result queued =
        MHD_queue_response(self->connection, self->problem.status ? self->problem.status : 200, response);
    MHD_destroy_response(response);
    return self->client_gone ? MHD_NO : queued;
}

static uint64_t body_limit(const exchange *self) {
    return (uint64_t)self->server->options->body_limit << 20;
}

static void check_size(exchange *self, uint64_t size) {
    if (size > body_limit(self))
        refuse(&self->problem, 413, NULL, "the body is larger than the limit of %s; see --max-body",
               tn_format_size(body_limit(self)).text);
}

static enum MHD_Result take_headers(exchange *self, const char *method, const char *path) {
    const char *declared = header_of(self, "Content-Length"), *encoding = header_of(self, "Content-Encoding");
    uint64_t size = declared ? strtoull(declared, NULL, 10) : 0;
    /* The time that a connection lay idle must not be taken from its next body. */
    expect_request(self->server, self->connection, true);
    snprintf(self->summary, sizeof self->summary, "%s %s", method, path);
    if (check_origin(self) && strcmp(method, "OPTIONS") != 0)
        find_route(self, method, path);
    if (self->route && !(self->route->flags & ROUTE_PUBLIC))
        check_key(self);
    check_size(self, size);
    if (encoding && strcasecmp(encoding, "identity") != 0)
        refuse(&self->problem, 415, NULL, "the body is encoded as \"%.32s\"; send it as it is", encoding);
    bool at_once = self->problem.status && (header_of(self, "Expect") || size > DROPPED_SHARE * body_limit(self));
    return at_once ? respond(self, method) : MHD_YES;
}

static enum MHD_Result take_piece(exchange *self, const char *piece, size_t *size) {
    check_size(self, self->received += *size);
    if (!self->problem.status)
        add_bytes(&self->in, piece, *size);
    *size = 0;
    return self->received > DROPPED_SHARE * body_limit(self) ? MHD_NO : MHD_YES;
}

static void serve(exchange *self) {
    unsigned flags = self->route->flags;
    if (self->in.failed)
        refuse_for_memory(&self->problem);
    if (self->problem.status || (!(flags & ROUTE_ALWAYS) && !check_loaded(self)) ||
        (flags & ROUTE_WORKS && !take_places(self, 1)))
        return;
    if (strcmp(self->route->method, "POST") == 0)
        self->body = parse_body(self->in.data, self->in.length, &self->problem);
    free(self->in.data);
    self->in = (buffer){0};
    if (!self->problem.status)
        self->route->serve(self);
}

enum MHD_Result take_request(void *user, struct MHD_Connection *connection, const char *path, const char *method,
                             const char *version, const char *upload, size_t *upload_size, void **state) {
    exchange *self = *state;
    (void)version;
    if (!self) {
        if (!(*state = self = malloc(sizeof *self)))
            return MHD_NO;
        *self = (exchange){.server = user, .connection = connection, .began = seconds_now()};
        return take_headers(self, method, path);
    }
    if (*upload_size)
        return take_piece(self, upload, upload_size);
    expect_request(self->server, connection, false);
    run_clock(self, false);
    if (self->route)
        serve(self);
    run_clock(self, true);
    return respond(self, method);
}

void end_request(void *user, struct MHD_Connection *connection, void **state, enum MHD_RequestTerminationCode why) {
    exchange *self = *state;
    expect_request(user, connection, true);
    if (!self)
        return;
    leave_queue(self);
    unsigned status = self->problem.status;
    bool whole = self->answered && !self->client_gone && why == MHD_REQUEST_TERMINATED_COMPLETED_OK;
    tn_log_level level = self->route && self->route->flags & ROUTE_WORKS ? TN_LOG_INFO : TN_LOG_DEBUG;
    if (status && !self->client_gone)
        say(status == 500   ? TN_LOG_WARNING
            : status == 403 ? TN_LOG_INFO
                            : level,
            "%s: %u: %s", self->summary, status, self->problem.error.message);
    else
        say(level, "%s: %s after %.2f s", self->summary, whole ? "200" : "cut off", seconds_now() - self->began);
    note_answered(self);
    free(self->in.data);
    free(self->out.data);
    free(self);
    *state = NULL;
}
