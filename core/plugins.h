/* What a registry holds. */
#ifndef TENON_CORE_PLUGINS_H
#define TENON_CORE_PLUGINS_H

#include <limits.h>
#include <strings.h>
#include <tenon/registry.h>
#include <tenon/worker.h>

#include "core/array.h"

/* tn_candidate_info explains these. From TN__REJECTED on they are faults. */
typedef enum tn__verdict {
    TN__UNDECIDED,
    TN__LOADED,
    TN__OUTRANKED,
    TN__DISABLED,
    TN__IDLE,
    TN__UNAVAILABLE,
    TN__REJECTED,
    TN__FAILED,
    TN__CRASHED,
    TN__HUNG
} tn__verdict;

typedef struct tn__candidate {
    char *path;
    bool named;    /* asked for by path, not found in a folder */
    char stem[64]; /* "cpu-avx2" for libtenon-cpu-avx2.so; "" for a file name of another form */
    tn__verdict verdict;
    tn_error reason;
    char name[64];     /* by its table */
    uint64_t identity; /* a digest of the file, and of its driver as far as that is known */
    void *library;
    tn_plugin table; /* a copy at today's size, so fields that an older plugin lacks are zero */
    tn_driver *driver;
    uint32_t device_count;
} tn__candidate;

struct tn_device {
    const tn_registry *registry;
    const tn__candidate *plugin;
    uint32_t index; /* within its plugin */
    tn_device_info info;
    tn_device *original; /* the same card through a better plugin, or NULL */
};

struct tn_registry {
    tn_host host;
    tn__array candidates; /* of tn__candidate, in the order of the search */
    tn__array devices;    /* of tn_device, best first */
    /* Of a job: the plugin that joined it, or NULL, and the host as that sees it. */
    tn__candidate *joiner;
    tn_host job_host;
    tn_job_services job;
    void (*job_lost)(void *user, const char *cause);
};

static inline tn__candidate *tn__candidate_at(const tn_registry *registry, uint32_t index) {
    return index < registry->candidates.count ? (tn__candidate *)registry->candidates.items + index : NULL;
}

/* One name in a list, not terminated. */
typedef struct tn__word {
    const char *text;
    int length;
} tn__word;

/* Moves on to the next name; begin with {list, 0}. False at the end. */
static inline bool tn__next_word(tn__word *word) {
    word->text += word->length + strspn(word->text + word->length, ", ");
    word->length = (int)strcspn(word->text, ", ");
    return word->length > 0;
}

static inline bool tn__word_is(tn__word word, const char *name) {
    return strncasecmp(word.text, name, word.length) == 0 && !name[word.length];
}

/* Whether the word is the plugin's whole name or its family. */
static inline bool tn__word_covers(tn__word word, const char *plugin) {
    return strncasecmp(word.text, plugin, word.length) == 0 && (!plugin[word.length] || plugin[word.length] == '-');
}

static inline bool tn__is_cpu_plugin(const tn__candidate *candidate) {
    return tn__word_covers((tn__word){"cpu", 3}, candidate->stem);
}

/* `variant` is "avx2" or "cpu-avx2". */
static inline bool tn__is_cpu_variant(const tn__candidate *candidate, const char *variant) {
    return tn__is_cpu_plugin(candidate) && (strcasecmp(candidate->stem, variant) == 0 ||
                                            strcasecmp(candidate->stem + strlen("cpu-"), variant) == 0);
}

/* These families use no driver, so they are loaded without a probe. */
static inline bool tn__is_driverless(const tn__candidate *candidate) {
    return tn__is_cpu_plugin(candidate) || tn__word_covers((tn__word){"reference", 9}, candidate->stem);
}

/* The path of `name` in tenon/ beside this library, or "" if that cannot be told. */
void tn__own_path(const char *name, char path[PATH_MAX]);

/* Lists the files that might be plugins, without opening them; those that the options rule out are disabled. */
tn_status tn__discover(tn_registry *registry, const tn_registry_options *options, tn_error *error);

/* `log` may be NULL. */
tn_host tn__host(tn_log_fn log, void *user);

/* The steps from a file to a running plugin. One that fails gives the candidate its verdict and reason. */

/* Reads the file's headers and runs none of it. */
void tn__candidate_inspect(tn__candidate *candidate);
/* Tries each undecided candidate that has a driver in a process of its own, or recalls how that went. */
void tn__probe(tn_registry *registry, bool refresh);
/* Opens the file and checks its table. One that joins jobs is then idle. */
bool tn__candidate_load(tn__candidate *candidate);
/* Starts the plugin and appends its devices to the registry's. */
bool tn__candidate_start(tn__candidate *candidate, tn_registry *registry, const tn_host *host);
void tn__candidate_unload(tn__candidate *candidate);

/* Starts an idle plugin, once all others have started. It is an error if none does. */
tn_status tn__join(tn_registry *registry, const tn_registry_options *options, tn_error *error);

/* Sorts the devices, finds the duplicates and makes the names unique. */
void tn__order_devices(tn_registry *registry);

#endif
