/* The conformance suite behind `tenon check`. It loads a plugin into this process and calls it directly, so a
 * faulty one can crash or hang the caller: give it a process of its own. One thread at a time. */
#ifndef TENON_CONFORMANCE_H
#define TENON_CONFORMANCE_H

#include <tenon/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_check tn_check;

typedef uint32_t tn_check_suite;
enum {
    TN_CHECK_FULL = 0,
    TN_CHECK_QUICK = 1,   /* a fixed part of it, with every op, type and rule */
    TN_CHECK_SUPPORT = 2, /* a case named OP/TYPE for each pair, which only asks whether the device takes it */
    TN_CHECK_SPEED = 3,   /* ops at the sizes that models have, timed and not compared */
};

typedef struct tn_check_options {
    uint32_t size;
    tn_check_suite suite;
    const char *plugin;    /* the path of the plugin to check */
    const char *device;    /* the name that it gives to one of its devices */
    const char *reference; /* the path of the reference plugin */
    const char *filter;    /* "A,B,!C": the cases whose name holds A or B but not C, in any case; may be NULL */
    tn_log_fn log;         /* may be NULL */
    void *log_user;
} tn_check_options;

/* The same options give the same cases, in the same order and with the same data. */
TN_EXPORT tn_status tn_check_create(const tn_check_options *options, tn_check **check, tn_error *error);
TN_EXPORT void tn_check_destroy(tn_check *check);

/* NULL past the last case. */
TN_EXPORT const char *tn_check_name(const tn_check *check, uint32_t index);

typedef struct tn_check_result {
    uint32_t size;
    uint32_t declined; /* 1 if the device does not claim what the case needs */
    /* Of one run, in TN_CHECK_SPEED. A multiply and an add are two operations. */
    double seconds, bytes, operations;
    tn_error reason; /* for declining */
} tn_check_result;

/* TN_OK if the case passed or was declined. Any other status is a failure of the case, and the message says what
 * went wrong and where. The plugin may then be damaged, so run the remaining cases in a new process. */
TN_EXPORT tn_status tn_check_run(tn_check *check, uint32_t index, tn_check_result *result, tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
