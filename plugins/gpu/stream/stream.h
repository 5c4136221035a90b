/* The driver of both CUDA and HIP, whose interfaces mirror each other. This folder is compiled into each of the two
 * plugins, whose vendor.h names the vendor's types and functions. */
#ifndef TENON_GPU_STREAM_H
#define TENON_GPU_STREAM_H

#include <pthread.h>
#include <stdlib.h>
#include <tenon/gpu/driver.h>
#include <tenon/gpu/modules.h>
#include <vendor.h>

/* The vendor's library. Each function has the type that the vendor's header gives it. */
typedef struct vendor_api {
#define FIELD(field, function) __typeof__(function) *field; /* NOLINT(bugprone-macro-parentheses) */
    VENDOR_FUNCTIONS(FIELD)
#undef FIELD
} vendor_api;

/* A GPU that can run the kernels. Its context and modules are slow to make, and last until the platform stops. */
typedef struct gpu_card {
    int ordinal;
    tn_device_info info;
    tn_gpu_traits traits;

    pthread_mutex_t lock; /* guards the rest */
    bool is_open;
    vendor_context context;
    vendor_module *modules; /* one for each of tn_gpu_modules, NULL until it is used */
    uint64_t peers_tried;   /* a bit for each card */
} gpu_card;

#define MOST_CARDS 64

struct tn_gpu_platform {
    const tn_host *host;
    vendor_api api;
    vendor_state vendor;
    bool has_graphs, profiles;
    uint32_t card_count;
    gpu_card cards[MOST_CARDS];
};

struct tn_gpu_queue {
    tn_gpu_platform *platform;
    const vendor_api *api;
    gpu_card *card;
    vendor_stream stream;
};

struct tn_gpu_memory {
    gpu_card *card;
    vendor_address address;
};

/* A dispatch, resolved. */
typedef struct gpu_launch {
    vendor_function function;
    uint32_t group_count, thread_count, shared_bytes, cluster_size;
    vendor_address addresses[TN_GPU_PLACES];
    uint32_t arguments[TN_GPU_ARGUMENT_BYTES / 4];
    char kernel[64];
} gpu_launch;

/* The vendor's part. */

/* Loads the library, fills `api` with load_functions(), sets `has_graphs` and counts the devices. */
tn_status vendor_start(tn_gpu_platform *platform, int *device_count, tn_error *error);
/* Also follows a start that failed. */
void vendor_stop(tn_gpu_platform *platform);
/* Fills `info`, but for its name and free memory, and `traits`. TN_ERROR_UNSUPPORTED if no image suits the card. */
tn_status vendor_describe(tn_gpu_platform *platform, gpu_card *card, tn_error *error);
uint64_t vendor_free_bytes(tn_gpu_platform *platform, const gpu_card *card);
vendor_result vendor_open(const vendor_api *api, gpu_card *card);
void vendor_close(const vendor_api *api, gpu_card *card);
/* Lets the function be launched like this. The card is locked. */
vendor_result vendor_prepare(const vendor_api *api, const gpu_launch *launch);
/* `follows` says that a kernel comes just before it in a graph. */
vendor_result vendor_launch(tn_gpu_queue *queue, gpu_launch *launch, bool follows);
/* Gives TN_ERROR_DEVICE_LOST, TN_ERROR_DEVICE_MEMORY or the like, and the vendor's words. */
tn_status vendor_explain(const vendor_api *api, vendor_result result, tn_error *error);

/* The shared part. */

tn_status load_functions(void *library, vendor_api *api, tn_error *error);
/* An environment variable, which 0 turns off and anything else on. */
bool read_switch(const char *variable, bool usual);

/* TN_OK for success, and otherwise a status whose message says what was being done. */
tn_status check(const vendor_api *api, vendor_result result, const char *doing, tn_error *error);
/* Makes the card's context this thread's. */
tn_status enter(tn_gpu_queue *queue, tn_error *error);

tn_status platform_start(const tn_host *host, tn_gpu_platform **platform, uint32_t *device_count, tn_error *error);
void platform_stop(tn_gpu_platform *platform);
tn_status platform_describe(tn_gpu_platform *platform, uint32_t device, tn_device_info *info, tn_gpu_traits *traits,
                            tn_error *error);

tn_status recording_create(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                           tn_gpu_recording **recording, tn_error *error);
void recording_erase(tn_gpu_queue *queue, tn_gpu_recording *recording);
tn_status recording_replay(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error);

/* The time that each of a recording's launches has taken. */
typedef struct gpu_profile gpu_profile;
tn_status profile_create(tn_gpu_queue *queue, uint32_t count, gpu_profile **profile, tn_error *error);
/* Launches them one by one, and waits. */
tn_status profile_run(tn_gpu_queue *queue, gpu_profile *profile, gpu_launch *launches, tn_error *error);
/* Logs the totals, and destroys the profile. */
void profile_finish(tn_gpu_queue *queue, gpu_profile *profile, const gpu_launch *launches);

#endif
