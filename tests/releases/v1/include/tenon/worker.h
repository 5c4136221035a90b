/* Plugins that join the processes of a job, so that the first can use the devices of the others.
 *
 * A plugin that has the worker extension is started only in a process that is to join a job: never in a probe, and
 * after all other plugins, before which it is also stopped. Its `start` may wait for the other processes. In rank 0
 * it gives their devices. In any other rank it gives none, and the host then calls `serve`. */
#ifndef TENON_WORKER_H
#define TENON_WORKER_H

#include <tenon/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An extension of plugins, revision 1. */
#define TN_EXTENSION_WORKER "tenon.worker"

typedef struct tn_worker_extension {
    /* Has the whole process, and works for rank 0 until that stops its own plugin. */
    tn_status (*serve)(tn_driver *driver, tn_error *error);
} tn_worker_extension;

/* A device of another plugin in this process, to be used through that plugin's table. */
typedef struct tn_local_device {
    uint32_t size;
    uint32_t index;         /* within its plugin */
    const tn_plugin *table; /* as large as the host's own, with zero for what the plugin lacks */
    tn_driver *driver;
    uint64_t identity; /* changes with the plugin's file, and with the libraries that it loads */
    char name[48];     /* unique in this process */
} tn_local_device;

/* An extension of the host, revision 1. Its functions take the host's `user`. */
#define TN_EXTENSION_JOB "tenon.job"

typedef struct tn_job_services {
    uint32_t size;
    uint32_t rank, count; /* as the launcher tells them */
    uint32_t reserved;
    const char *version; /* of the host */
    const char *model;   /* the file or folder that this process was told to use, or NULL */
    /* Only during `start`. Each card comes once. 0 past the last. */
    int32_t (*get_device)(void *user, uint32_t index, tn_local_device *device);
    /* Lines that last between processes on this machine, and may be lost. Recalling gives 0 if there is none. */
    int32_t (*recall)(void *user, const char *key, tn_error *note);
    void (*remember)(void *user, const char *key, const char *note);
    /* Says once, after `start` has succeeded, that the job is lost, before any call fails with TN_ERROR_JOB_LOST.
     * The host may end the process there. */
    void (*lost)(void *user, const char *cause);
} tn_job_services;

#ifdef __cplusplus
}
#endif

#endif
