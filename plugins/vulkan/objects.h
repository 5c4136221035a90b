/* The driver for Vulkan 1.2. */
#ifndef TENON_VULKAN_OBJECTS_H
#define TENON_VULKAN_OBJECTS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <tenon/gpu/cuts.h>
#include <tenon/gpu/hazards.h>
#include <tenon/gpu/lowering.h>

#include "calls.h"

/* The optional extensions that a device has. */
typedef struct vulkan_extensions {
    bool budget, pci_address, buffer_limit, size_control, dots, matrices, nvidia_units, amd_units;
} vulkan_extensions;

/* One allocation of Vulkan's, with one buffer over all of it. */
typedef struct vulkan_block {
    struct vulkan_block *next;
    VkDeviceMemory memory;
    VkBuffer buffer;
    VkDeviceAddress address;
    uint8_t *mapping; /* NULL unless the host reaches it */
    uint64_t bytes;
    uint32_t heap;
    tn_gpu_memory *parts; /* by offset */
} vulkan_block;

struct tn_gpu_memory {
    tn_gpu_memory *next;
    vulkan_block *block;
    uint64_t offset, bytes;
};

/* A device that can run the kernels. What is made on it is shared by its queues, and lasts until the platform
 * stops. */
typedef struct vulkan_device {
    const vulkan_calls *vk;
    const tn_host *host;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    vulkan_extensions has;
    tn_device_info info;
    tn_gpu_traits traits;
    bool sets_subgroup_size;
    uint32_t family, timestamp_bits;
    uint32_t memory_type_count, memory_types[VK_MAX_MEMORY_HEAPS]; /* one of each heap to use, the best first */
    uint64_t submission_work;                                      /* the most multiply-adds in one */
    _Atomic uint64_t held[VK_MAX_MEMORY_HEAPS];

    pthread_mutex_t submitting; /* guards `queue` */
    VkQueue queue;

    pthread_mutex_t lock; /* guards the rest */
    VkDevice handle;
    vulkan_block *blocks;
    uint32_t block_count;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipelineCache cache;
    size_t cached_bytes; /* on disk */
    struct vulkan_pipeline *pipelines;
    uint32_t pipeline_count, saved_count;
} vulkan_device;

#define MOST_DEVICES 32

struct tn_gpu_platform {
    void *loader;
    vulkan_calls vk;
    VkInstance instance;
    uint32_t device_count;
    vulkan_device devices[MOST_DEVICES];
};

#define BATCHES 16
#define MOST_FENCES 512

/* Transfers and timestamps gather in a batch, which goes to the device with the next replay, or when it is needed.
 * Batch n raises the timeline to n. */
struct tn_gpu_queue {
    vulkan_device *device;
    const vulkan_calls *vk;
    VkCommandPool pool;
    VkSemaphore timeline;
    VkQueryPool timestamps;
    VkCommandBuffer batches[BATCHES];
    uint64_t submitted, ended;
    bool is_open;      /* batch `submitted + 1` has commands */
    bool is_urgent;    /* it should go with the next fence */
    uint64_t gathered; /* its bytes */
    tn_gpu_hazards hazards;
    bool is_lost; /* the timeline says nothing any more */
    tn_error cause;
    tn_gpu_memory ring; /* in host memory */
    bool fence_is_taken[MOST_FENCES];
};

static inline uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* Puts a structure at the front of another's chain. */
#define CHAIN(head, link) ((link).pNext = (void *)(head).pNext, (head).pNext = &(link))

/* loader.c */

/* TN_OK for success, and otherwise a status whose message says what was being done. */
tn_status check(VkResult result, const char *doing, tn_error *error);
/* Whatever it has made is undone by close_instance(), also after a failure. */
tn_status open_instance(tn_gpu_platform *platform, tn_error *error);
void close_instance(tn_gpu_platform *platform);

/* devices.c */

tn_status platform_start(const tn_host *host, tn_gpu_platform **platform, uint32_t *device_count, tn_error *error);
void platform_stop(tn_gpu_platform *platform);
tn_status platform_describe(tn_gpu_platform *platform, uint32_t device, tn_device_info *info, tn_gpu_traits *traits,
                            tn_error *error);

/* features.c */

/* The features that the user names, or USUAL_FEATURES. */
#define USUAL_FEATURES UINT32_MAX
tn_status read_features(uint32_t *named, tn_error *error);
/* Fills in the traits and the description, or tells what the device lacks. */
const char *choose_features(const tn_gpu_platform *platform, vulkan_device *device, uint32_t named);

/* context.c */

/* Makes the logical device unless it is there. */
tn_status open_context(vulkan_device *device, tn_error *error);
void close_context(vulkan_device *device);

/* memory.c */

/* Fills in the memory types, and the total. False if none suits. */
bool choose_memory(vulkan_device *device);
uint64_t free_memory(const vulkan_device *device);
tn_status memory_allocate(tn_gpu_queue *queue, uint64_t bytes, tn_gpu_memory **memory, tn_error *error);
void memory_release(tn_gpu_queue *queue, tn_gpu_memory *memory);
void *memory_mapping(tn_gpu_queue *queue, tn_gpu_memory *memory);
tn_status ring_allocate(tn_gpu_queue *queue, uint64_t bytes, void **memory, tn_error *error);
void ring_release(tn_gpu_queue *queue, void *memory);

/* pipelines.c; the first two with the device's lock held, or no queue left */

tn_status open_pipelines(vulkan_device *device, tn_error *error);
void close_pipelines(vulkan_device *device);
/* Makes it if need be. The device keeps it. */
tn_status pipeline_of(vulkan_device *device, const tn_gpu_dispatch *dispatch, VkPipeline *pipeline,
                      tn_error *error);
/* Writes the cache if enough is new. */
void save_pipelines(vulkan_device *device);

/* batches.c */

/* Orders all earlier kernels, and transfers if it is asked to, before all later ones. */
void add_barrier(const vulkan_calls *vk, VkCommandBuffer commands, bool of_transfers);
/* The open batch, behind a barrier if the touches need one. */
tn_status open_batch(tn_gpu_queue *queue, const tn_gpu_touch *touches, uint32_t count, VkCommandBuffer *commands,
                     tn_error *error);
/* Submits the open batch, if there is one, and after it `commands` unless they are null. */
tn_status submit_batch(tn_gpu_queue *queue, VkCommandBuffer commands, tn_error *error);
tn_status await_batch(tn_gpu_queue *queue, uint64_t batch, bool blocks, tn_error *error);
/* Waits for all that was submitted, without the timeline. */
void drain_queue(tn_gpu_queue *queue);

/* recording.c */

tn_status recording_make(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                         tn_gpu_recording **recording, tn_error *error);
void recording_erase(tn_gpu_queue *queue, tn_gpu_recording *recording);
tn_status recording_replay(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error);

#endif
