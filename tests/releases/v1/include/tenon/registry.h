/* The plugins found on this machine, and their devices. */
#ifndef TENON_REGISTRY_H
#define TENON_REGISTRY_H

#include <tenon/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable once made, so any number of threads may use it. It owns its devices and every string that it hands
 * out, and must outlive the plans and contexts that use them. */
typedef struct tn_registry tn_registry;
typedef struct tn_device tn_device;

enum {
    TN_REGISTRY_REFRESH = 1, /* probe every plugin anew, whatever is remembered of it */
    TN_REGISTRY_QUIET = 2,   /* do not log the verdicts, which the caller will show itself */
    /* If a launcher started several processes, join them. Rank 0 then has the devices of all, and every other rank
     * must call tn_registry_serve(). A process can join once. TN_ERROR_JOB_LOST if this one cannot. */
    TN_REGISTRY_JOIN = 4,
};

typedef struct tn_registry_options {
    uint32_t size;
    uint32_t folder_count;
    /* Searched in place of the default: the folders in TENON_PLUGIN_PATH, then tenon/ beside this library. */
    const char *const *folders;
    const char *const *files; /* further plugins, which outrank all others of their family */
    uint32_t file_count;
    tn_log_fn log; /* gets the messages of the registry, of its plugins and of all that uses it */
    void *log_user;
    /* Lists, separated by commas, of families ("cpu") and plugins ("cpu-avx2") whose files are not to be opened. */
    const char *const *disabled;
    uint32_t disabled_count;
    uint32_t flags;
    const char *cpu_variant; /* "baseline": the one CPU plugin to use, which must work; NULL for the best */
    /* What tn_registry_select() will be given, if known. If that is only the CPU, no driver is touched. */
    const char *devices;
    /* Of a job. `model` is where this process has its copy of the model, or NULL; it must outlive the registry.
     * `job_lost` gets `log_user`, on any thread, as soon as another rank is found dead or stalled. */
    const char *model;
    void (*job_lost)(void *user, const char *cause);
} tn_registry_options;

TN_EXPORT const char *tn_version(void);

/* A plugin that was found but does not work is recorded and passed over. One of `files` that does not work, or one
 * of `folders` that cannot be read, is an error. `options` may be NULL.
 *
 * Plugins other than cpu and reference are first tried in child processes, which have ended on return. The caller
 * may see SIGCHLD, and may ignore it or reap them. */
TN_EXPORT tn_status tn_registry_create(const tn_registry_options *options, tn_registry **registry, tn_error *error);
TN_EXPORT void tn_registry_destroy(tn_registry *registry);

/* How many processes a launcher such as mpirun or srun started, and which of them this is; without one, 1 and 0. */
TN_EXPORT uint32_t tn_job_size(uint32_t *rank);

/* Lends this process's devices to rank 0, until that destroys its registry. TN_ERROR_NOT_FOUND, at once, if this is
 * rank 0 or has joined no job. */
TN_EXPORT tn_status tn_registry_serve(tn_registry *registry, tn_error *error);

TN_PRINTF(3)
TN_EXPORT void tn_registry_log(const tn_registry *registry, tn_log_level level, const char *format, ...);

/* The verdict on one file that might have been a plugin. */
typedef struct tn_candidate_info {
    uint32_t size;
    const char *path;
    const char *name; /* "cpu-avx2"; "" if the file did not get as far as saying */
    /* "loaded", "outranked", "disabled", "idle" (it joins jobs, and there is none), "unavailable" (its hardware or
     * library is not on this machine), "rejected" (no plugin for this Tenon), "failed" (to start), "crashed" or
     * "hung" */
    const char *status;
    const char *reason; /* "" if loaded */
} tn_candidate_info;

/* TN_ERROR_NOT_FOUND past the last. */
TN_EXPORT tn_status tn_registry_get_candidate(const tn_registry *registry, uint32_t index, tn_candidate_info *info,
                                              tn_error *error);

/* Devices come best first: discrete, integrated, CPU, software. NULL past the last. */
TN_EXPORT tn_device *tn_registry_device(const tn_registry *registry, uint32_t index);

/* The most that a registry holds in this release. A later one may hold more. */
#define TN_MAX_DEVICES 64

/* Turns names of devices, families and UUIDs, separated by commas and in any letter case, into devices in that
 * order; the CPU comes last if it is not named, and "none" names no other. Naming one card through two plugins is
 * an error. NULL or "" selects every device that is neither software nor a duplicate. TN_ERROR_FULL if they are
 * more than `capacity`. */
TN_EXPORT tn_status tn_registry_select(const tn_registry *registry, const char *names, tn_device **devices,
                                       uint32_t capacity, uint32_t *count, tn_error *error);

TN_EXPORT const char *tn_device_name(const tn_device *device);
TN_EXPORT const char *tn_device_plugin(const tn_device *device);

/* The device through which the same card is used by default, or NULL if that is this one. */
TN_EXPORT tn_device *tn_device_duplicate_of(const tn_device *device);

/* Asks the plugin anew, so free memory is current. */
TN_EXPORT tn_status tn_device_get_info(const tn_device *device, tn_device_info *info, tn_error *error);

/* Notes that last between processes, for as long as the plugin's build, the device and its driver stay the same. A
 * key is one word, and a note one line. Both calls fail quietly: recalling then gives 0, as if nothing were noted.
 */
TN_EXPORT int32_t tn_device_recall(const tn_device *device, const char *key, tn_error *note);
TN_EXPORT void tn_device_remember(const tn_device *device, const char *key, const char *note);

/* Takes about a second. TN_ERROR_UNSUPPORTED if the plugin cannot measure. 0 threads is the default. */
TN_EXPORT tn_status tn_device_measure(tn_device *device, uint32_t thread_count, tn_limits *limits, tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
