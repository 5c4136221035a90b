/* The socket, libmicrohttpd's daemon, and a watch on slow clients. The daemon drops only those that are silent, so
 * a thread here drops those that take too long over headers or a body, however they spread the bytes. */
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "exchange.h"
#include "worker.h"

/* Connections beyond those that can have a place in the queue, and files that are no connections. */
enum { SPARE_CONNECTIONS = 256, OTHER_FILES = 64, HEADER_ROOM = 64 << 10, STACK_SIZE = 8 << 20 };

typedef struct client {
    struct client *next, **link;
    int socket;
    double deadline; /* 0 while no request is awaited */
} client;

typedef struct listener {
    struct MHD_Daemon *daemon;
    char address[NI_MAXHOST + NI_MAXSERV + 16];
    pthread_t watcher;
    bool watches;
    pthread_mutex_t lock;
    pthread_cond_t stopping;
    bool stops;
    client *clients;
} listener;

static void *watch(void *user) {
    listener *self = user;
    pthread_mutex_lock(&self->lock);
    while (!self->stops) {
        double now = seconds_now();
        for (client *each = self->clients; each; each = each->next)
            if (each->deadline && each->deadline < now)
                shutdown(each->socket, SHUT_RDWR);
        wait_until(&self->stopping, &self->lock, now + 0.5);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

void expect_request(server *self, struct MHD_Connection *connection, bool expected) {
    client *own = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    pthread_mutex_lock(&self->listener->lock);
    if (own)
        own->deadline = expected ? seconds_now() + (double)self->options->time_limit : 0;
    pthread_mutex_unlock(&self->listener->lock);
}

/* The daemon closes a socket only after telling of it here. */
static void note_connection(void *user, struct MHD_Connection *connection, void **state,
                            enum MHD_ConnectionNotificationCode what) {
    const server *owner = user;
    listener *self = owner->listener;
    client *own = *state;
    pthread_mutex_lock(&self->lock);
    if (what == MHD_CONNECTION_NOTIFY_STARTED && (*state = own = malloc(sizeof *own))) {
        *own = (client){self->clients, &self->clients,
                        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                        seconds_now() + (double)owner->options->time_limit};
        if (own->next)
            own->next->link = &own->next;
        self->clients = own;
    } else if (own) {
        if ((*own->link = own->next))
            own->next->link = own->link;
        free(own);
    }
    pthread_mutex_unlock(&self->lock);
}

/* A path keeps an escaped NUL as it is, which would otherwise cut it short. */
static size_t unescape_path(void *user, struct MHD_Connection *connection, char *text) {
    (void)user, (void)connection;
    return strstr(text, "%00") ? strlen(text) : MHD_http_unescape(text);
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static tn_status bind_socket(server *self, const struct addrinfo *place, int *made, tn_error *error) {
    const options *given = self->options;
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    *made = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*made < 0 || setsockopt(*made, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(*made, place->ai_addr, place->ai_addrlen) != 0 || listen(*made, SOMAXCONN) != 0 ||
        getsockname(*made, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return TN_FAIL(error, TN_ERROR_IO, "cannot listen on %s, port %d: %s; choose another %s", given->host,
                       (int)given->port, strerror(errno),
                       errno == EADDRINUSE || errno == EACCES ? "--port" : "--host");
    snprintf(self->listener->address, sizeof self->listener->address,
             place->ai_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
    self->on_loopback = is_loopback(place->ai_addr);
    return TN_OK;
}

/* Of a name's addresses, one of IPv4 is taken if there is any. */
static tn_status open_socket(server *self, int *made, tn_error *error) {
    struct addrinfo *places, *chosen;
    char port[16];
    snprintf(port, sizeof port, "%d", (int)self->options->port);
    int failure = getaddrinfo(self->options->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &places);
    if (failure)
        return TN_FAIL(error, WRONG_CALL, "--host: \"%s\" is no address: %s", self->options->host,
                       gai_strerror(failure));
    for (chosen = places; chosen->ai_next && chosen->ai_family != AF_INET;)
        chosen = chosen->ai_next;
    tn_status status = bind_socket(self, chosen->ai_family == AF_INET ? chosen : places, made, error);
    freeaddrinfo(places);
    return status;
}

static unsigned allow_connections(const server *self) {
    rlim_t wanted = self->slot_count + (rlim_t)self->options->queue_length + SPARE_CONNECTIONS + OTHER_FILES;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < wanted) {
        files.rlim_cur = wanted = wanted < files.rlim_max ? wanted : files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return (unsigned)(wanted > 2 * OTHER_FILES ? wanted - OTHER_FILES : wanted / 2);
}

static tn_status start_daemon(server *self, int socket, tn_error *error) {
    listener *own = self->listener;
#ifdef __GLIBC__
    /* Each connection's thread could get an arena of its own, which stays as large as its largest request. */
    mallopt(M_ARENA_MAX, 1);
#endif
    own->watches = pthread_create(&own->watcher, NULL, watch, own) == 0;
    if (own->watches)
        own->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, take_request,
            self, MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_NOTIFY_COMPLETED, end_request, self,
            MHD_OPTION_NOTIFY_CONNECTION, note_connection, self, MHD_OPTION_UNESCAPE_CALLBACK, unescape_path, NULL,
            MHD_OPTION_CONNECTION_LIMIT, allow_connections(self), MHD_OPTION_CONNECTION_TIMEOUT,
            (unsigned)self->options->time_limit, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_ROOM,
            MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_SIZE, MHD_OPTION_END);
    return own->daemon ? TN_OK
                       : TN_FAIL(error, TN_ERROR_IO, "cannot start the server's threads: %s", strerror(errno));
}

tn_status start_listening(server *self, tn_error *error) {
    if (!(self->listener = calloc(1, sizeof *self->listener)))
        return TN_FAIL_MEMORY(error);
    pthread_mutex_init(&self->listener->lock, NULL);
    start_condition(&self->listener->stopping);
    int socket = -1;
    tn_status status = open_socket(self, &socket, error);
    if (status == TN_OK)
        status = start_daemon(self, socket, error);
    if (status != TN_OK && socket >= 0)
        close(socket);
    return status;
}

const char *listening_address(const server *self) {
    return self->listener->address;
}

void stop_listening(server *self) {
    listener *own = self->listener;
    if (!own)
        return;
    if (own->daemon)
        MHD_stop_daemon(own->daemon);
    pthread_mutex_lock(&own->lock);
    own->stops = true;
    pthread_cond_signal(&own->stopping);
    pthread_mutex_unlock(&own->lock);
    if (own->watches)
        pthread_join(own->watcher, NULL);
    pthread_cond_destroy(&own->stopping);
    pthread_mutex_destroy(&own->lock);
    free(own);
}
