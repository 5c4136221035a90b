/* What a GPU plugin adds to the shared lowering: its devices, their memory, and one ordered queue of work.
 *
 * The plugin defines tn_gpu_this_driver, and its entry returns tn_gpu_plugin(). Statuses are as in plugin.h, and
 * their messages hold the vendor's own. One thread at a time uses a queue, but not always the same thread. */
#ifndef TENON_GPU_DRIVER_H
#define TENON_GPU_DRIVER_H

#include <stdbool.h>
#include <tenon/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each driver defines these for itself. */
typedef struct tn_gpu_platform tn_gpu_platform;   /* the vendor's library, started */
typedef struct tn_gpu_queue tn_gpu_queue;         /* a context on one device, whose work runs in order */
typedef struct tn_gpu_memory tn_gpu_memory;       /* one allocation on the device */
typedef struct tn_gpu_recording tn_gpu_recording; /* dispatches, ready to be replayed */
typedef struct tn_gpu_fence tn_gpu_fence;

/* What the kernels of a driver of shaders may use. The rest need TN_GPU_SHADERS, and matrices need halves. */
enum { TN_GPU_SHADERS = 1, TN_GPU_HALVES = 2, TN_GPU_DOTS = 4, TN_GPU_MATRICES = 8 };
typedef struct tn_gpu_shading {
    uint32_t features;
    uint32_t team;     /* 4 to 32 threads that are sure to share a subgroup, or 0 to do without */
    uint32_t subgroup; /* its exact size, for matrices */
    uint32_t matrix_rows, matrix_columns, matrix_depth;
    bool emulates_matrices; /* and so takes minutes to compile loops over them that are unrolled */
} tn_gpu_shading;

/* What the lowering needs to know of a device. */
typedef struct tn_gpu_traits {
    uint32_t unit_count;                /* multiprocessors or compute units */
    uint32_t generation;                /* for the tuning; on CUDA, 90 is compute capability 9.0 */
    uint32_t shared_bytes;              /* the most local memory that a group can be given */
    const struct tn_gpu_tuning *tuning; /* kernels of the driver's own, or NULL */
    tn_gpu_shading shading;             /* zeros unless the kernels are shaders */
} tn_gpu_traits;

#define TN_GPU_PLACES 16
#define TN_GPU_ARGUMENT_BYTES 192
#define TN_GPU_CONSTANTS 17
/* In a group of a portable kernel, which also takes at most 32 KiB of local memory. */
#define TN_GPU_MOST_THREADS 256

typedef struct tn_gpu_place {
    tn_gpu_memory *memory; /* NULL, with an offset of 0, reaches the kernel as a null pointer */
    uint64_t offset;
} tn_gpu_place;

/* One launch, over one dimension. All kernels take the same parameters:
 *
 *   CUDA, HIP   a struct of TN_GPU_PLACES addresses; the arguments
 *   OpenCL      TN_GPU_PLACES buffers; a struct of as many 64-bit offsets; the arguments
 *   shaders     a uniform block and push constants, as cuts.h has them; `constants` as specialisation constants
 *
 * On CUDA every kernel waits for the one before it by itself, so from compute capability 9.0 it may be launched
 * with programmatic stream serialization. */
typedef struct tn_gpu_dispatch {
    const char *module; /* the kernel's file, less its extension */
    const char *kernel;
    uint32_t group_count, thread_count;
    uint32_t shared_bytes; /* dynamic, for tuned kernels; it may be past 48 KiB */
    uint32_t cluster_size; /* groups to a cluster, for tuned kernels; 0 for none */
    tn_gpu_place places[TN_GPU_PLACES];
    uint32_t argument_bytes;
    uint32_t arguments[TN_GPU_ARGUMENT_BYTES / 4];
    uint32_t constants[TN_GPU_CONSTANTS];
    uint64_t work; /* about how many multiply-adds it is worth at most */
    /* For hazards.h: how many bytes it may reach at each place but weights, and a bit for each that it writes. */
    uint64_t extents[TN_GPU_PLACES];
    uint32_t written;
} tn_gpu_dispatch;

typedef struct tn_gpu_driver {
    /* As in plugin.h. `host` outlives the platform. */
    tn_status (*start)(const tn_host *host, tn_gpu_platform **platform, uint32_t *device_count, tn_error *error);
    void (*stop)(tn_gpu_platform *platform);
    /* From any thread, and without making a context. Both structs are whole, and arrive zeroed but for the size. */
    tn_status (*describe)(tn_gpu_platform *platform, uint32_t device, tn_device_info *info, tn_gpu_traits *traits,
                          tn_error *error);

    /* Called when a session first needs memory. Closing follows the end of all work, or the loss of the device. */
    tn_status (*open)(tn_gpu_platform *platform, uint32_t device, tn_gpu_queue **queue, tn_error *error);
    void (*close)(tn_gpu_queue *queue);

    /* `bytes` is a multiple of 256, at least that, and at most the largest buffer. Work that uses the memory has
     * ended before it is released. */
    tn_status (*allocate)(tn_gpu_queue *queue, uint64_t bytes, tn_gpu_memory **memory, tn_error *error);
    void (*release)(tn_gpu_queue *queue, tn_gpu_memory *memory);
    /* Where the host may write to it while no work uses it, or NULL. The function may be NULL too. */
    void *(*mapping)(tn_gpu_queue *queue, tn_gpu_memory *memory);
    /* Host memory that the device reaches directly; then all uploads and downloads use it. Both may be NULL. */
    tn_status (*allocate_pinned)(tn_gpu_queue *queue, uint64_t bytes, void **memory, tn_error *error);
    void (*release_pinned)(tn_gpu_queue *queue, void *memory);

    /* Builds or loads the kernels that it names. There is at least one dispatch, and it keeps nothing of them. */
    tn_status (*record)(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                        tn_gpu_recording **recording, tn_error *error);
    void (*erase)(tn_gpu_queue *queue, tn_gpu_recording *recording);

    /* These add to the queue, and need not wait. `bytes` is not 0. */
    tn_status (*replay)(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error);
    tn_status (*upload)(tn_gpu_queue *queue, tn_gpu_place to, const void *from, uint64_t bytes, tn_error *error);
    tn_status (*download)(tn_gpu_queue *queue, void *to, tn_gpu_place from, uint64_t bytes, tn_error *error);
    tn_status (*zero)(tn_gpu_queue *queue, tn_gpu_place to, uint64_t bytes, tn_error *error); /* whole 256s */
    /* From memory of any queue of the platform, whose writers have ended. It may be NULL. */
    tn_status (*copy)(tn_gpu_queue *queue, tn_gpu_place to, tn_gpu_place from, uint64_t bytes, tn_error *error);

    /* A fence is passed when all that was queued before its last signal has ended. It may be signalled again. */
    tn_status (*create_fence)(tn_gpu_queue *queue, tn_gpu_fence **fence, tn_error *error);
    void (*destroy_fence)(tn_gpu_queue *queue, tn_gpu_fence *fence);
    tn_status (*signal)(tn_gpu_queue *queue, tn_gpu_fence *fence, tn_error *error);
    /* Unless it `blocks`, TN_ERROR_TIMEOUT says that the fence has not been passed yet. */
    tn_status (*await)(tn_gpu_queue *queue, tn_gpu_fence *fence, bool blocks, tn_error *error);
    /* The nanoseconds between two fences that have been passed. */
    tn_status (*elapsed)(tn_gpu_queue *queue, tn_gpu_fence *from, tn_gpu_fence *to, uint64_t *ns, tn_error *error);
    /* After a failure, when fences cannot be trusted: returns once no work can reach host memory that is not
     * pinned. It may be NULL where all transfers use pinned memory. */
    void (*drain)(tn_gpu_queue *queue);
} tn_gpu_driver;

extern const tn_gpu_driver tn_gpu_this_driver;

/* A table with every function of the shared lowering. It is made on the first call, from these arguments. */
const tn_plugin *tn_gpu_plugin(const char *family, int32_t rank);

#ifdef __cplusplus
}
#endif

#endif
