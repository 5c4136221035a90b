/* The one thread that calls MPI. MPI's own waits spin, so this one looks for news and sleeps in between: for a
 * small share of the time since the last, which is then also the most by which it is late. */
#include <inttypes.h>
#include <mpi.h>
#include <sys/prctl.h>

#include "wire.h"

_Static_assert(sizeof(MPI_Request) <= sizeof(uint64_t), "a request fits a message's `transfer`");
_Static_assert(offsetof(tn__message, body) == offsetof(tn__message, header) + sizeof(tn__header), "one block");

enum { SLEEP_SHARE = 64, SHORTEST_SLEEP_NS = 20000, LONGEST_SLEEP_NS = 2000000, IDLE_SLEEP_NS = 20000000 };
/* A call into MPI may move only one segment of a message, or only make it known to the next call. */
enum { IDLE_LOOKS = 2, BUSY_LOOKS = 64 };
/* A longer gap between two turns means that this process was not running. */
#define LONGEST_TURN_NS (TN__SECOND / 4)
/* Whatever the limit, which ranks need not agree on. */
#define BEAT_NS (TN__SECOND / 4)

typedef struct wire {
    tn__link *link;
    uint64_t awake_ns, news_ns;
    bool has_news, said_end, lost;
} wire;

static MPI_Request *transfer_of(tn__message *message) {
    return (MPI_Request *)(void *)&message->transfer;
}

TN_PRINTF(2) static void lose(wire *self, const char *format, ...) {
    tn__link *link = self->link;
    if (self->lost)
        return;
    self->lost = true;
    tn_error cause;
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&link->lock);
    bool armed = link->armed;
    pthread_mutex_unlock(&link->lock);
    if (armed)
        link->job->lost(link->host->user, cause.message);
    pthread_mutex_lock(&link->lock);
    tn__fail_link(link, TN_ERROR_JOB_LOST, cause.message);
    pthread_mutex_unlock(&link->lock);
}

/* `peer` may be NULL. */
static bool succeeded(wire *self, int code, const tn__peer *peer) {
    char text[MPI_MAX_ERROR_STRING] = "";
    int length, kind;
    if (code == MPI_SUCCESS)
        return true;
    MPI_Error_class(code, &kind);
    MPI_Error_string(kind, text, &length);
    lose(self, "the job is lost: the link to %s failed (%s)", peer ? peer->name : "another rank", text);
    return false;
}

static void send_message(wire *self, tn__message *message) {
    tn__peer *peer = &self->link->peers[message->rank];
    int bytes = (int)(sizeof message->header + message->bytes);
    message->header.sent_ns = tn__now_ns();
    peer->beat_ns = self->awake_ns;
    if (message->header.kind != TN__BEAT) {
        self->has_news = true;
        peer->counts[0]++;
        peer->bytes[0] += (uint64_t)bytes;
    }
    tn__push(&peer->leaving, message);
    succeeded(
        self,
        MPI_Isend(&message->header, bytes, MPI_BYTE, (int)message->rank, 0, MPI_COMM_WORLD, transfer_of(message)),
        peer);
}

static void send_signal(wire *self, uint32_t rank, uint32_t kind) {
    tn__message *message = tn__message_create(self->link, kind, NULL, 0);
    if (!message) {
        lose(self, "the job is lost: out of memory");
        return;
    }
    message->rank = rank;
    send_message(self, message);
}

static void begin_receiving(wire *self) {
    tn__link *link = self->link;
    for (;;) {
        MPI_Message matched;
        MPI_Status status;
        int found = 0, bytes = 0;
        if (!succeeded(self, MPI_Improbe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &matched, &status), NULL) ||
            !found)
            return;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        tn__peer *peer = &link->peers[status.MPI_SOURCE];
        bool has_header = bytes >= (int)sizeof(tn__header);
        tn__message *message =
            has_header ? tn__message_create(link, 0, NULL, (size_t)bytes - sizeof(tn__header)) : NULL;
        if (!message) {
            lose(self, "the job is lost: %s sent %d bytes, %s", peer->name, bytes,
                 has_header ? "for which there is no memory" : "which are no message of Tenon's");
            return;
        }
        message->rank = (uint64_t)status.MPI_SOURCE;
        tn__push(&peer->arriving, message);
        self->has_news |= message->bytes != 0;
        if (!succeeded(self, MPI_Imrecv(&message->header, bytes, MPI_BYTE, &matched, transfer_of(message)), peer))
            return;
    }
}

/* The quickest message tells the clocks' difference best. Older ones count for less, as clocks drift. */
static void compare_clocks(tn__peer *peer, uint64_t sent_ns) {
    uint64_t now = tn__now_ns();
    int64_t seen = (int64_t)(now - sent_ns),
            drifted = peer->clock_offset + (int64_t)(now - peer->offset_ns) / 10000;
    peer->clock_offset = !peer->offset_ns || seen < drifted ? seen : drifted;
    peer->offset_ns = now;
}

static void take_message(wire *self, tn__peer *peer, tn__message *message) {
    tn__link *link = self->link;
    uint32_t kind = message->header.kind;
    bool is_signal = kind == TN__BEAT || kind == TN__END, from_first = message->rank == 0;
    peer->heard_ns = self->awake_ns;
    peer->ended |= kind == TN__END;
    if (kind != TN__BEAT) {
        self->has_news = true;
        peer->counts[1]++;
        peer->bytes[1] += sizeof message->header + message->bytes;
    }
    pthread_mutex_lock(&link->lock);
    compare_clocks(peer, message->header.sent_ns);
    if (!is_signal)
        tn__deliver(link, message);
    if (kind == TN__END && from_first)
        tn__fail_link(link, TN_ERROR_CANCELLED, "rank 0 has ended the job");
    pthread_mutex_unlock(&link->lock);
    if (is_signal)
        tn__message_destroy(link, message);
    if (kind == TN__END && !from_first && !self->said_end)
        lose(self, "the job is lost: %s has left it", peer->name);
}

/* NULL unless MPI has finished with the oldest of them. */
static tn__message *finished(wire *self, const tn__peer *peer, tn__queue *queue) {
    int done = 0;
    if (queue->first && !self->lost)
        succeeded(self, MPI_Test(transfer_of(queue->first), &done, MPI_STATUS_IGNORE), peer);
    return done && !self->lost ? tn__pop(queue) : NULL;
}

/* Whether messages are still on their way. */
static bool look(wire *self) {
    tn__link *link = self->link;
    bool moving = false;
    begin_receiving(self);
    for (tn__peer *peer = link->peers + link->first_peer; peer < link->peers + link->end_peer; peer++) {
        for (tn__message *message; (message = finished(self, peer, &peer->leaving));) {
            self->has_news |= message->bytes != 0;
            tn__message_destroy(link, message);
        }
        for (tn__message *message; (message = finished(self, peer, &peer->arriving));)
            take_message(self, peer, message);
        moving |= peer->leaving.first || peer->arriving.first;
    }
    return moving;
}

static void send_all(wire *self) {
    tn__link *link = self->link;
    pthread_mutex_lock(&link->lock);
    link->awake_ns = self->awake_ns;
    tn__queue outbox = link->outbox;
    link->outbox.first = NULL;
    bool closing = link->closing;
    const tn__mailbox *box = link->boxes;
    while (box && (!box->awaited || self->awake_ns - box->heard_ns < link->patience_ns))
        box = box->next;
    const tn__peer *slow = box ? &link->peers[box->rank] : NULL;
    pthread_mutex_unlock(&link->lock);
    for (tn__message *message; (message = tn__pop(&outbox));)
        send_message(self, message);
    if (slow)
        lose(self,
             "the job is lost: %s lives, but has not finished one call in %g s (TENON_MPI_WORK_TIMEOUT sets the "
             "limit)",
             slow->name, (double)link->patience_ns / 1e9);
    for (uint32_t rank = link->first_peer; rank < link->end_peer && !self->lost; rank++) {
        const tn__peer *peer = &link->peers[rank];
        if (!self->said_end && (closing || (self->awake_ns - peer->beat_ns >= BEAT_NS && !peer->leaving.first)))
            send_signal(self, rank, closing ? TN__END : TN__BEAT);
        if (!peer->ended && self->awake_ns - peer->heard_ns >= link->silence_ns)
            lose(self,
                 "the job is lost: %s has been silent for %g s, so it is dead, stalled or cut off "
                 "(TENON_MPI_TIMEOUT sets the limit)",
                 peer->name, (double)link->silence_ns / 1e9);
    }
    self->said_end = closing;
}

/* News is urgent for a rank that waits for an answer, and for a worker that has nothing to do. */
static void rest(wire *self, uint64_t now, bool moving) {
    tn__link *link = self->link;
    bool is_worker = link->rank != 0;
    uint64_t quiet = tn__least((now - self->news_ns) / SLEEP_SHARE + SHORTEST_SLEEP_NS, LONGEST_SLEEP_NS);
    pthread_mutex_lock(&link->lock);
    bool urgent = moving || link->awaited || link->closing || (is_worker && !link->owed);
    if (!link->outbox.first && link->closing == self->said_end)
        tn__sleep_until(link, &link->roused,
                        tn__now_ns() + (urgent      ? quiet
                                        : is_worker ? LONGEST_SLEEP_NS
                                                    : IDLE_SLEEP_NS));
    pthread_mutex_unlock(&link->lock);
}

static bool all_have_ended(const wire *self) {
    const tn__link *link = self->link;
    bool ended = self->said_end;
    for (uint32_t rank = link->first_peer; rank < link->end_peer; rank++)
        ended &= link->peers[rank].ended;
    return ended;
}

static void carry(wire *self) {
    for (uint64_t before = self->news_ns = tn__now_ns(), now; !self->lost; before = now) {
        now = tn__now_ns();
        self->awake_ns += tn__least(now - before, LONGEST_TURN_NS);
        self->has_news = false;
        send_all(self);
        bool moving = false;
        for (int i = 0; i < (moving ? BUSY_LOOKS : IDLE_LOOKS) && !self->lost; i++)
            moving = look(self);
        if (!moving && all_have_ended(self))
            return;
        if (self->has_news)
            self->news_ns = now;
        rest(self, now, moving);
    }
}

static void tell_traffic(const tn__link *link) {
    for (uint32_t rank = 1; rank < link->end_peer; rank++) {
        const tn__peer *peer = &link->peers[rank];
        tn_error line;
        tn_error_set(
            &line, "%s was sent %" PRIu64 " bytes in %" PRIu64 " messages, and sent %" PRIu64 " bytes in %" PRIu64,
            peer->name, peer->bytes[0], peer->counts[0], peer->bytes[1], peer->counts[1]);
        link->host->log(link->host->user, TN_LOG_DEBUG, line.message);
    }
}

/* False if the link has been given up meanwhile. */
static bool enter_phase(tn__link *link, unsigned phase) {
    pthread_mutex_lock(&link->lock);
    link->phase = phase;
    bool wanted = link->failure == TN_OK;
    pthread_cond_signal(&link->changed);
    pthread_mutex_unlock(&link->lock);
    return wanted;
}

/* A lost job is not finalised, which would wait for the dead; and MPI keeps the messages that it had. */
void *tn__wire_thread(void *link) {
    wire self = {.link = link};
    /* The usual slack is longer than the shortest sleep. */
    prctl(PR_SET_TIMERSLACK, SHORTEST_SLEEP_NS / 4);
    tn_error cause;
    if (tn__enter_world(self.link->rank, self.link->count, &cause) != TN_OK)
        lose(&self, "%s", cause.message);
    self.lost |= !enter_phase(link, TN__JOINED);
    carry(&self);
    if (!self.lost) {
        tell_traffic(link);
        enter_phase(link, TN__FINALIZING);
        tn__leave_world(self.link->rank, self.link->count);
    }
    enter_phase(link, TN__GONE);
    return NULL;
}
