/* Devices for tests: they compute exactly as the reference does, in memory of their own, and fail on request.
 *
 * TENON_MOCK lists the devices Mock0, Mock1... separated by `;`. Each is a list of key=value separated by `,`, and
 * may be empty. Without the variable the plugin does not start. libtenon-decoy.so is a second driver of the same
 * code, with TENON_DECOY and Decoy0, Decoy1...
 *
 *   memory=BYTES        reported and enforced; takes K, M or G (16G)
 *   really=BYTES        a lower limit, which is enforced but not reported
 *   largest=BYTES       the largest buffer
 *   class=NAME          discrete (the default), integrated, software or cpu. Integrated and cpu devices claim
 *                       TN_DEVICE_HOST_MEMORY, and cpu devices also TN_DEVICE_IN_PLACE
 *   uuid=HEX, pci=TEXT, driver=TEXT
 *   bandwidth=, compute=, transfer=     the figures for the cost model
 *   ops=SEED:PERCENT    takes only a random subset of the ops
 *   decline=OP+OP       declines these ops
 *   nostream=1          declines products whose weight is an input
 *   async=0             finishes work on the caller's thread. By default two threads do it, late and in any order
 *                       that `after` allows
 *   seed=N              of their jitter
 *   delay=MICROSECONDS  added to each run
 *   meet=N              the Nth run waits until each other device with this key is in its own such run, and fails
 *                       after two minutes without them
 *   wrong=OP[:TYPE]     that op, if an operand has that type, is off by about an eighth
 *   die=N               the device is lost in the Nth run of sessions with more than die_above=BYTES of weights
 *   die_at_position=P   it is lost in the first run whose input "positions" holds P or more
 *   fail=CALL:N         the Nth call of that function of the table fails: `pack` and `create_buffer` for lack of
 *                       device memory, the others with TN_ERROR_IO. It logs "injected" at the debug level
 *   again=N             and so does every Nth after it
 *   crash=OP, hang=OP   on computing that op
 *   compiling=1         logs "compiling kernels" in its first `bind`
 *
 * Both drivers obey these:
 *
 *   TENON_MOCK_COPY=0       leaves `copy` out of the table
 *   TENON_MOCK_REPORT=FILE  gets a line of JSON whenever a session that did more than plan is closed
 *
 * Handles are not addresses, buffers are stored scrambled, fresh buffers and scratch hold 0xff bytes (NaN, or -1),
 * and residents have a padded layout that differs from device to device.
 *
 * A breach of plugin.h fails the call, and is logged and reported. Work counts as ended only once the host has
 * waited for it or for something after it, so a missing order is a breach whatever the timing. */
#ifndef TENON_TESTS_MOCK_H
#define TENON_TESTS_MOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <tenon/sdk/scratch.h>

enum { MOST_SYMBOLS = 16, MOST_AFTER = 16, QUEUE_COUNT = 2, RING_LENGTH = 512, POISON = 0xff, SCRAMBLE = 0x5a };

#define NEVER UINT64_MAX

typedef struct device_settings {
    tn_device_info info;
    uint64_t really, nostream, async, seed, delay, meet, die, die_above, die_at_position, compiling;
    uint64_t declined; /* a bit for each op */
    tn_op wrong, crash, hang;
    uint64_t wrong_type; /* NEVER for any */
    char failing_call[24];
    uint64_t failing_number, again;
} device_settings;

typedef struct mock_device {
    const tn_host *host;
    device_settings settings;
    uint64_t layout, used_bytes;
    uint64_t failing_calls, mortal_runs, runs; /* counted towards `fail`, `die` and `meet` */
    bool lost, compiled;
} mock_device;

typedef enum object_kind { BUFFER, RESIDENT, PROGRAM, INSTANCE } object_kind;

typedef struct object object;

/* Bytes that work touches: of an object, or with none, of the host. */
typedef struct span {
    object *object;
    uint64_t offset, bytes;
    bool written;
} span;

struct object {
    object_kind kind;
    tn_session *session;
    size_t slot;
    uint32_t instance_count; /* those that are bound to it */
    uint8_t *data;           /* of an instance: its inputs and outputs, unscrambled */
    uint64_t bytes;          /* of a program: its scratch */
    uint64_t charged_bytes;
    tn_value value;        /* of a resident */
    const tn_graph *graph; /* of a program or an instance */
    tn_lease *leases;      /* of a program: one for each value, then the ops' work area */
    object *program;       /* the rest are of an instance */
    span *spans;           /* one for each value, then the scratch */
    void **addresses;
};

typedef enum work_kind { UPLOAD, DOWNLOAD, COPY, RUN } work_kind;
typedef enum work_stage { QUEUED, STARTED, ENDED, AWAITED } work_stage;

typedef struct work {
    work_kind kind;
    work_stage stage;
    tn_ticket ticket, after[MOST_AFTER];
    uint32_t after_count;
    tn_ticket precedes; /* the latest work that was found to come after it */
    object *instance;
    uint32_t counts[MOST_SYMBOLS];
    span ends[2]; /* of a transfer: to, from */
    void *host;
    bool fatal, meets, cancelled;
    tn_status status;
    char message[160];
    uint64_t begin, end;
} work;

typedef struct queue {
    tn_session *session;
    pthread_t thread;
} queue;

struct tn_session {
    tn_driver *driver;
    mock_device *device;
    tn_session *next;
    atomic_int callers;
    pthread_cond_t changed;
    queue queues[QUEUE_COUNT];
    uint32_t queue_count;
    bool closing, deterministic;
    tn_ticket oldest, newest; /* all before the oldest have been awaited */
    work ring[RING_LENGTH];

    uint64_t weight_bytes, state_bytes, buffer_bytes, work_counts[RUN + 1], work_bytes[RUN];
    uint32_t injected_failures, breach_count;
    tn_error breaches; /* as items of a JSON list */
};

struct tn_driver {
    const tn_host *host;
    pthread_mutex_t lock; /* guards all but the contents of memory */
    pthread_cond_t met;
    uint32_t absent_count; /* devices with `meet` that have not come yet */
    tn_session *sessions;
    object **objects; /* by slot; none is used twice */
    size_t object_count, object_capacity;
    uint32_t device_count;
    mock_device devices[];
};

static inline uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a + 1) * 0x9e3779b97f4a7c15u + b;
    for (int round = 0; round < 2; round++)
        x = (x ^ x >> 31) * 0xd6e8feb86659fd93u;
    return x ^ x >> 32;
}

static inline bool collide(const span *a, const span *b) {
    return a->object == b->object && (a->written || b->written) && a->bytes && b->bytes &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

static inline work *work_of(tn_session *session, tn_ticket ticket) {
    return &session->ring[ticket % RING_LENGTH];
}

const tn_plugin *tn__reference_entry(void);

/* settings.c. `text` is cut up. */
tn_status parse_settings(char *text, device_settings *settings, tn_error *error);

/* All below need the driver's lock, which enter() takes and leave() gives back. */

/* objects.c */
void enter(tn_session *session);
void leave(tn_session *session);
/* Whether `call` may go on: not with a second thread in the session, nor if it is the one to fail. */
tn_status admit(tn_session *session, const char *call, tn_error *error);
bool is_failing_call(mock_device *device, const char *call);
tn_status check_alive(const mock_device *device, tn_error *error);
TN_PRINTF(3) tn_status breach(tn_session *session, tn_error *error, const char *format, ...);
/* On failure, frees the object. */
tn_status hand_out(tn_session *session, object *made, void **handle, tn_error *error);
tn_status find_foreign(tn_session *session, const void *handle, object_kind kind, object **found, tn_error *error);
tn_status find(tn_session *session, const void *handle, object_kind kind, object **found, tn_error *error);
tn_status check_span(tn_session *session, const span *range, tn_error *error);
void free_object(object *gone);
void destroy(tn_session *session, const void *handle, object_kind kind);
void destroy_leaks(tn_session *session);

/* memory.c */
tn_status check_layout(tn_session *session, const tn_value *value, tn_error *error);
tn_status mock_lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                       uint64_t *layout, uint64_t *bytes, tn_error *error);
tn_status mock_pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                    tn_error *error);
tn_status mock_create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error);

/* program.c */
tn_status mock_supports(tn_session *session, const tn_graph *graph, uint32_t index, tn_error *reason);
tn_status mock_compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                       tn_error *error);
tn_status mock_bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                    tn_instance **instance, tn_error *error);

/* submit.c */
bool is_in_use(tn_driver *driver, const object *used);
tn_status mock_run(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                   tn_error *error);
tn_status mock_upload(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                      tn_order *order, tn_error *error);
tn_status mock_download(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                        tn_order *order, tn_error *error);
tn_status mock_copy(tn_session *session, tn_buffer *to, uint64_t to_offset, tn_buffer *from, uint64_t from_offset,
                    uint64_t bytes, tn_order *order, tn_error *error);

/* queue.c */
tn_status start_queues(tn_session *session, tn_error *error);
void stop_queues(tn_session *session);
/* Lets all the session's work end. */
void drain(tn_session *session);
void perform(tn_session *session, work *job);
/* Sets `precedes` to `mark` in the work of `ticket` and in all that it comes after. */
void mark_earlier(tn_session *session, tn_ticket ticket, tn_ticket mark);
tn_status mock_wait(tn_session *session, tn_ticket ticket, uint64_t timeout_ns, tn_error *error);
void mock_cancel(tn_session *session, tn_ticket ticket);
tn_status mock_time(tn_session *session, tn_ticket ticket, uint64_t *begin, uint64_t *end, tn_error *error);

/* execute.c. It runs without the lock. */
tn_status execute(const device_settings *settings, const work *job, tn_error *error);

#endif
