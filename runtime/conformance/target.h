/* A device that is called directly, past the core, whose defaults and repairs would hide a plugin's mistakes. */
#ifndef TENON_CONFORMANCE_TARGET_H
#define TENON_CONFORMANCE_TARGET_H

#include <stdbool.h>
#include <tenon/plugin.h>

typedef struct tn__target {
    void *library;
    tn_plugin table;
    tn_driver *driver;
    tn_session *session;
    bool started, open;
    uint32_t device;
    tn_device_info info;
} tn__target;

/* With no `device`, the first. `host` outlives the target. Destroy it whatever the outcome. */
tn_status tn__target_load(tn__target *target, const char *path, const char *device, const tn_host *host,
                          tn_error *error);
void tn__target_destroy(tn__target *target);

/* Each case has a session of its own, so that none depends on those before it. */
tn_status tn__target_open(tn__target *target, tn_error *error);
void tn__target_close(tn__target *target);

/* Puts the name of the plugin's function before the message of a failure. */
tn_status tn__called(const char *function, tn_status status, tn_error *error);
#define TN__CALL(target, function, ...)                                                                            \
    tn__called(#function, (target)->table.function((target)->session, __VA_ARGS__, error), error)

/* Pieces of work, each after the one before. Zero is the empty queue. */
typedef struct tn__queue {
    tn_ticket last;
    tn_order order;
} tn__queue;

tn_order *tn__queue_order(tn__queue *queue);
tn_status tn__queue_accept(const tn__target *target, tn__queue *queue, tn_status status, tn_error *error);
#define TN__SUBMIT(target, queue, function, ...)                                                                   \
    tn__queue_accept(target, queue, TN__CALL(target, function, __VA_ARGS__, tn__queue_order(queue)), error)

/* Waits for the work, after a failure to submit too, since it may hold host memory. Gives the first failure. */
tn_status tn__queue_finish(const tn__target *target, const tn__queue *queue, tn_status status, tn_error *error);

#endif
