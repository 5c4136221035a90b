/* How every fallible call in Tenon reports: a status to act on, and a message for a person.
 * In all headers, names that begin with tn__ are Tenon's own, and may change. */
#ifndef TENON_STATUS_H
#define TENON_STATUS_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define TN_EXPORT __attribute__((visibility("default")))
#define TN_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Treat a status that you do not know as a failure. */
typedef int32_t tn_status;
enum {
    TN_OK = 0,
    TN_ERROR_INVALID = 1,       /* the caller broke a rule of the call */
    TN_ERROR_UNSUPPORTED = 2,   /* well formed, but not something that this build or device does */
    TN_ERROR_HOST_MEMORY = 3,   /* out of host memory */
    TN_ERROR_DEVICE_MEMORY = 4, /* out of device memory */
    TN_ERROR_TIMEOUT = 5,       /* not finished yet */
    TN_ERROR_DEVICE_LOST = 6,   /* all work and data on the device are gone; only destroying still works */
    TN_ERROR_CANCELLED = 7,
    TN_ERROR_NOT_FOUND = 8, /* no such file, device or repository; an index past the last item */
    TN_ERROR_IO = 9,        /* the disk or the network failed */
    TN_ERROR_FORMAT = 10,   /* a file is damaged, of the wrong kind, or past a stated limit */
    TN_ERROR_FULL = 11,     /* no room: for the tokens in a context, or for the items in an array */
    TN_ERROR_JOB_LOST = 12, /* another process of the job died, stalled or does not match; nothing can go on */
};

/* Owned by the caller, and written only on failure: one line that names the thing, the cause and the way out.
 * Every call accepts NULL in its place. */
typedef struct tn_error {
    char message[1024];
} tn_error;

TN_PRINTF(2) static inline void tn_error_set(tn_error *error, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

/* Turns "cause" into "subject: cause". */
static inline void tn_error_prefix(tn_error *error, const char *subject) {
    if (!error)
        return;
    tn_error cause = *error;
    tn_error_set(error, "%s: %s", subject, cause.message);
}

/* Adds an item to a list in a message, after `separator` unless it is the first. */
static inline void tn_error_append(tn_error *error, const char *separator, const char *item) {
    tn_error before = *error;
    tn_error_set(error, "%s%s%s", before.message, *before.message ? separator : "", item);
}

/* Sets the message and evaluates to `status`. */
#define TN_FAIL(error, status, ...) (tn_error_set(error, __VA_ARGS__), (tn_status)(status))
#define TN_FAIL_MEMORY(error) TN_FAIL(error, TN_ERROR_HOST_MEMORY, "out of memory")

/* Returns from the calling function if `call` fails. */
#define TN_TRY(call)                                                                                               \
    do {                                                                                                           \
        tn_status tn_try_status = (call);                                                                          \
        if (tn_try_status != TN_OK)                                                                                \
            return tn_try_status;                                                                                  \
    } while (0)

/* Structs that may grow begin with `uint32_t size`, set by whoever owns the memory. This copies the fields that
 * both sides know from `from` (which may be NULL) to `to`, zeroes the rest of `to`, and keeps its size. */
static inline void tn_copy_sized(void *to, const void *from) {
    uint32_t to_size = *(const uint32_t *)to;
    uint32_t from_size = from ? *(const uint32_t *)from : 0;
    memset(to, 0, to_size);
    if (from)
        memcpy(to, from, from_size < to_size ? from_size : to_size);
    *(uint32_t *)to = to_size;
}

/* The same for what a caller asks of Tenon's libraries, which ignore no request: a field past those of `to` must be
 * zero. */
static inline tn_status tn__accept_sized(void *to, const void *from, const char *type, tn_error *error) {
    uint32_t size = from ? *(const uint32_t *)from : (uint32_t)sizeof size;
    if (size < sizeof size)
        return TN_FAIL(error, TN_ERROR_INVALID, "set the `size` of the %s to that of the struct", type);
    for (uint32_t at = *(const uint32_t *)to; from && at < size; at++)
        if (((const char *)from)[at])
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "the %s sets a field that needs a newer Tenon", type);
    tn_copy_sized(to, from);
    return TN_OK;
}

static inline tn_status tn__accept_flags(uint32_t flags, uint32_t known, const char *function, tn_error *error) {
    if (flags & ~known)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s has no flag 0x%x in this release", function,
                       (unsigned)(flags & ~known));
    return TN_OK;
}

typedef uint32_t tn_log_level;
enum { TN_LOG_WARNING = 1, TN_LOG_INFO = 2, TN_LOG_DEBUG = 3 };

/* Receives one line, with no newline, valid during the call. May be called from any thread. */
typedef void (*tn_log_fn)(void *user, tn_log_level level, const char *line);

/* Reports that `done` of `total` bytes of `what` are through, on the thread that made the call. `total` is 0 when
 * unknown. A non-zero result cancels the work. */
typedef int32_t (*tn_progress_fn)(void *user, const char *what, uint64_t done, uint64_t total);

#endif
