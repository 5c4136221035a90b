/* Models from Hugging Face, through the cache that its own clients use. */
#ifndef TENON_HUB_H
#define TENON_HUB_H

#include <tenon/status.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    TN_HUB_OFFLINE = 1, /* use the cache alone, as with HF_HUB_OFFLINE */
};

typedef struct tn_hub_options {
    uint32_t size;
    uint32_t flags;
    const char *file;        /* a GGUF of the repository by name, in place of the choice by QUANT */
    const char *token;       /* in place of HF_TOKEN and the stored token */
    tn_progress_fn progress; /* called for each file that is downloaded */
    void *progress_user;
    tn_log_fn log;
    void *log_user;
} tn_hub_options;

/* Makes sure that the model `name` ("OWNER/REPO" or "OWNER/REPO:QUANT") is in the cache, and gives a path for
 * tn_model_open() that the caller frees with free(). `options` may be NULL. Safe from several threads and
 * processes at once. */
TN_EXPORT tn_status tn_hub_pull(const char *name, const tn_hub_options *options, char **path, tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
