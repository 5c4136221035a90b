/* The contract between Tenon and a plugin. A plugin exports tn_plugin_entry() and nothing else, imports nothing
 * from Tenon, and never aborts, exits or prints.
 *
 * Growth: a struct that begins with `size` only grows, and zero in a new field means the old behaviour. Whoever
 * owns the memory sets the size, and zeroes what is `reserved`. Structs with neither a size nor a stride never
 * change. A plugin declines every op, type, attribute and flag that it does not know.
 *
 * Ownership: arguments are lent for the call unless a comment says otherwise. A failed call hands out nothing.
 * Objects are destroyed before the one that they were made from, and after the work that uses them has ended.
 *
 * Threads: one thread at a time uses a session and all that was made from it. Different sessions, of one device
 * too, may be used at once. */
#ifndef TENON_PLUGIN_H
#define TENON_PLUGIN_H

#include <tenon/graph.h>
#include <tenon/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if the rules for growth have to be broken. */
#define TN_ABI_VERSION 1

/* Each plugin defines these for itself. */
typedef struct tn_driver tn_driver;     /* the plugin, started */
typedef struct tn_session tn_session;   /* one user's hold on a device */
typedef struct tn_buffer tn_buffer;     /* device memory, which the host cannot address */
typedef struct tn_resident tn_resident; /* a weight or a state, in as many allocations as the plugin likes */
typedef struct tn_program tn_program;   /* a compiled graph */
typedef struct tn_instance tn_instance; /* a program bound to memory */

/* The host's services: usable from any thread, until `stop` returns. */
typedef struct tn_host {
    uint32_t size;
    uint32_t abi_version;
    void *user;
    tn_log_fn log;
    /* A further table of services, or NULL if the host lacks that revision of it. */
    const void *(*extension)(void *user, const char *name, uint32_t revision);
} tn_host;

typedef uint32_t tn_device_class;
enum { TN_CLASS_DISCRETE = 1, TN_CLASS_INTEGRATED = 2, TN_CLASS_CPU = 3, TN_CLASS_SOFTWARE = 4 };

enum {
    /* What it allocates comes out of the host's memory. */
    TN_DEVICE_HOST_MEMORY = 1,
    /* It serves any weight in layout 0, whatever `lay_out` would choose, and then uses a mapping that is aligned
     * for the weight's elements in place. */
    TN_DEVICE_IN_PLACE = 2,
    /* Another process has it. Whatever its class, it is not the host's own CPU. */
    TN_DEVICE_REMOTE = 4,
};

typedef struct tn_device_info {
    uint32_t size;
    tn_device_class device_class;
    char name[48]; /* what flags call it: "CPU", "CUDA0" */
    char description[128];
    char pci_address[16]; /* "0000:01:00.0", or empty */
    uint8_t uuid[16];     /* zero if it has none */
    uint64_t memory_total;
    uint64_t memory_free;
    uint64_t largest_buffer;
    uint32_t thread_count; /* the host threads that a session uses by default; 0 if it computes elsewhere */
    uint32_t flags;
    char driver[64]; /* the version of the vendor's driver, or empty */
    /* Rough figures for the scheduler's cost model. 0 stands for what is typical of the class. */
    double bytes_per_second;          /* reading its own memory */
    double operations_per_second;     /* in products with many tokens */
    double transfer_bytes_per_second; /* to and from the host */
    /* How many runs in flight keep it busy: more than one if its transfers take long and overlap. 0 is one. */
    uint32_t pipeline_depth;
    uint32_t reserved;
} tn_device_info;

enum {
    /* A token's results are to have the same bits whatever else is in the run, and in a graph of any bounds. */
    TN_SESSION_DETERMINISTIC = 1,
};

typedef struct tn_session_options {
    uint32_t size;
    uint32_t thread_count; /* 0 for the default */
    uint32_t flags;
    uint32_t reserved;
} tn_session_options;

/* One place where a resident value is an operand. */
typedef struct tn_use {
    const tn_graph *graph;
    uint32_t node;
    uint32_t operand;
} tn_use;

/* A weight's bytes, dense and row-major. The struct and what it points to outlive the resident. */
typedef struct tn_source {
    uint32_t size;
    uint32_t reserved;
    const char *path; /* the file that holds just these bytes at `offset`, or NULL if they are computed */
    uint64_t offset;
    const void *mapping; /* the bytes, with no promise of alignment, for use in place; or NULL */
    void *user;
    /* Copies a slice, of whole blocks, and leaves nothing resident. From any threads at once, and repeatedly. */
    tn_status (*read)(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error);
} tn_source;

/* Whether the source, which may be NULL, has a mapping that is aligned for elements of that type. */
static inline int tn_source_maps(const tn_source *source, tn_type type) {
    tn_type_info info = tn_type_describe(type);
    return source && source->mapping &&
           (info.block_length > 1 || ((uintptr_t)source->mapping & (info.block_bytes - 1)) == 0);
}

/* What stands behind a value: a resident, or for an input or output a place in a buffer. */
typedef struct tn_binding {
    tn_resident *resident;
    tn_buffer *buffer;
    uint64_t offset; /* a multiple of TN_BUFFER_ALIGNMENT */
} tn_binding;

#define TN_BUFFER_ALIGNMENT 256

/* Names a piece of work in a session. 0 names work that has already succeeded, so a plugin that finishes on the
 * caller's thread always gives 0. A ticket needs no release. */
typedef uint64_t tn_ticket;

/* Work starts once all of `after` has succeeded, and fails with it otherwise. It has no other order. */
typedef struct tn_order {
    const tn_ticket *after;
    uint32_t after_count;
    uint32_t reserved;
    tn_ticket ticket; /* the result: names this work */
} tn_order;

#define TN_FOREVER UINT64_MAX

typedef struct tn_plugin {
    uint32_t size;
    uint32_t abi_version;
    const char *family;  /* "cpu", "cuda": of the plugins of one family, one is used */
    const char *variant; /* "avx2", or NULL */
    const char *version;
    /* The highest in its family that starts is the one used. Across families, a card that two plugins see is used
     * through the higher: take 200 to 299 for a vendor's own interface, and 100 to 199 for a portable one. */
    int32_t rank;
    uint32_t reserved;

    /* Finds the devices, or says why this machine cannot run the plugin. Up to that verdict it uses the baseline
     * instruction set only. Vendor runtimes are loaded here, not before. `host` outlives the driver.
     * TN_ERROR_NOT_FOUND says that the hardware or its library is absent, which is no cause for a warning. */
    tn_status (*start)(const tn_host *host, tn_driver **driver, uint32_t *device_count, tn_error *error);
    void (*stop)(tn_driver *driver);
    /* Any thread. Fill `info` with tn_copy_sized(). */
    tn_status (*describe)(tn_driver *driver, uint32_t device, tn_device_info *info, tn_error *error);

    /* Opening is cheap: a session may be opened only to plan. */
    tn_status (*open)(tn_driver *driver, uint32_t device, const tn_session_options *options, tn_session **session,
                      tn_error *error);
    void (*close)(tn_session *session);

    /* Planning. These three take no device memory, read no weight, and are quick: fitting a model calls them many
     * times. Build device code in `bind`, and say so with TN_LOG_INFO if that takes long. */

    /* TN_OK, or TN_ERROR_UNSUPPORTED with the reason. Any run of supported nodes must compile. */
    tn_status (*supports)(tn_session *session, const tn_graph *graph, uint32_t node, tn_error *reason);
    /* Chooses one layout that serves all these supported uses of a resident value, and tells its size. Layout 0 is
     * dense and row-major; the others mean what the plugin likes. */
    tn_status (*lay_out)(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                         uint64_t *layout, uint64_t *bytes, tn_error *error);
    /* Fuses as it likes, and tells how much scratch a run needs. `graph` outlives the program. */
    tn_status (*compile)(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                         tn_error *error);
    void (*destroy_program)(tn_session *session, tn_program *program);

    /* Memory. */

    /* Makes a resident in `value->layout`: a weight from `source`, or with no source a state. */
    tn_status (*pack)(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                      tn_error *error);
    void (*destroy_resident)(tn_session *session, tn_resident *resident);
    tn_status (*create_buffer)(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error);
    void (*destroy_buffer)(tn_session *session, tn_buffer *buffer);
    /* `bindings` has an entry for each value of the graph. `scratch` holds nothing between runs, so instances that
     * do not run at once may share it. A program may have many instances, with other inputs or other weights. */
    tn_status (*bind)(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                      tn_instance **instance, tn_error *error);
    void (*destroy_instance)(tn_session *session, tn_instance *instance);

    /* Work. Host memory given to `upload` and `download` is lent until the work has ended. */

    /* `counts` gives each symbol. A run allocates nothing. */
    tn_status (*run)(tn_session *session, tn_instance *instance, const uint32_t *counts, tn_order *order,
                     tn_error *error);
    tn_status (*upload)(tn_session *session, tn_buffer *to, uint64_t offset, const void *from, uint64_t bytes,
                        tn_order *order, tn_error *error);
    tn_status (*download)(tn_session *session, void *to, tn_buffer *from, uint64_t offset, uint64_t bytes,
                          tn_order *order, tn_error *error);

    /* The rest may be NULL. */

    /* The outcome of the work, or TN_ERROR_TIMEOUT; a timeout of 0 polls. Needed if any ticket is not 0. */
    tn_status (*wait)(tn_session *session, tn_ticket ticket, uint64_t timeout_ns, tn_error *error);
    /* Asks for the work to end early, with TN_ERROR_CANCELLED. It must still be waited for. */
    void (*cancel)(tn_session *session, tn_ticket ticket);
    /* When recently ended work began and ended, in nanoseconds of the host's CLOCK_MONOTONIC. */
    tn_status (*time)(tn_session *session, tn_ticket ticket, uint64_t *begin, uint64_t *end, tn_error *error);
    /* Copies from a buffer of any session of the same driver, whose writers have ended. Without it, the bytes go
     * through the host. */
    tn_status (*copy)(tn_session *session, tn_buffer *to, uint64_t to_offset, tn_buffer *from, uint64_t from_offset,
                      uint64_t bytes, tn_order *order, tn_error *error);
    /* A constant table of optional functions, or NULL if the plugin lacks that revision of it. */
    const void *(*extension)(const char *name, uint32_t revision);
} tn_plugin;

/* Returns a constant table, and does nothing else. */
TN_EXPORT const tn_plugin *tn_plugin_entry(void);

/* An extension of plugins, revision 1: what the hardware can do at best, for benchmarks to compare with. */
#define TN_EXTENSION_LIMITS "tenon.limits"

typedef struct tn_limits {
    uint32_t size;
    uint32_t reserved;
    double bytes_per_second; /* reading memory that no cache holds */
    double int8_per_second;  /* a multiply and an add count as two operations; 0 if the plugin uses none */
    double float_per_second;
} tn_limits;

typedef struct tn_limits_extension {
    /* Measures with the session's threads, in about a second. */
    tn_status (*measure)(tn_session *session, tn_limits *limits, tn_error *error);
} tn_limits_extension;

#ifdef __cplusplus
}
#endif

#endif
