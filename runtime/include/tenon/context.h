/* A model placed on devices, with the memory of one sequence of tokens. One thread at a time. */
#ifndef TENON_CONTEXT_H
#define TENON_CONTEXT_H

#include <tenon/plan.h>
#include <tenon/tokenizer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_context tn_context;

enum {
    TN_CONTEXT_CACHE_ON_CPU = 1, /* -nkvo */
    TN_CONTEXT_REQUIRE_GPU = 2,  /* --require-gpu */
    TN_CONTEXT_NO_STREAMING = 4, /* --no-op-offload */
};

/* Zero or NULL is the default of each. The text is as for the `tenon` command's flags, which messages name. */
typedef struct tn_context_options {
    uint32_t size;
    uint32_t context_length; /* tokens that it can hold; by default what the model was trained for, if that fits */
    uint32_t step_tokens;    /* the most tokens computed at once; 512 */
    uint32_t step_outputs;   /* the most of those whose logits are wanted; 1 */
    uint32_t thread_count;
    uint32_t flags;
    const char *key_type;   /* of the attention cache: "f16", "bf16" or "f32" */
    const char *value_type; /* likewise */

    /* Constraints. What they leave open is fitted to the memory that is free. */
    const char *devices;        /* -dev, as for tn_registry_select() */
    const char *gpu_layers;     /* -ngl: a number, "all" or "auto" */
    const char *tensor_split;   /* -ts: "3,1" */
    const char *overrides;      /* -ot: "PATTERN=DEVICE,..." */
    const char *device_memory;  /* --device-memory: "DEVICE=SIZE,..." */
    const char *fit_target;     /* --fit-target: "SIZE,..." */
    uint32_t cpu_expert_layers; /* --n-cpu-moe; UINT32_MAX for all */

    tn_progress_fn progress;
    void *progress_user;
    tn_trace_fn trace;
    void *trace_user;
} tn_context_options;

/* Checks the model against its family, and fits it to the devices or refuses with the shortfall. It reads no
 * weights, and takes no device memory. What the fit gives up goes to the registry's log. The registry and the model
 * must outlive the context. `options` may be NULL. */
TN_EXPORT tn_status tn_context_create(const tn_registry *registry, const tn_model *model,
                                      const tn_context_options *options, tn_context **context, tn_error *error);
TN_EXPORT void tn_context_destroy(tn_context *context);

/* Tests the devices and loads the weights, unless that has been done. The first decode does it otherwise. It plans
 * anew if a device is wrong, lost or out of memory, which may shorten a context whose length was left open. */
TN_EXPORT tn_status tn_context_load(tn_context *context, tn_error *error);

/* Appends any number of tokens, and writes the logits of the last `output_count` of them, a row each. If a device
 * is lost, it plans anew on the others, computes the tokens that it held again, and goes on. If that fails, the
 * status is TN_ERROR_DEVICE_LOST and the context is empty. Any other failure leaves it with the tokens that it had.
 */
TN_EXPORT tn_status tn_context_decode(tn_context *context, const tn_token *tokens, size_t count,
                                      size_t output_count, float *logits, tn_error *error);

/* Forgets all but the first `count` tokens. */
TN_EXPORT void tn_context_truncate(tn_context *context, uint32_t count);

/* Asking about a context. What these calls point to is the context's, and lasts until the next load or decode. */

typedef struct tn_context_info {
    uint32_t size;
    uint32_t vocabulary_size; /* the length of a row of logits */
    uint32_t layer_count;     /* without the output layer */
    uint32_t context_length;
    uint32_t longest_context; /* that the model could be given */
    uint32_t step_tokens;
    uint32_t token_count; /* held now */
    const tn_plan *plan;  /* NULL after a load that failed; its graphs are for ever larger steps */
    const char *flags;    /* that give the same placement, quoted for a shell */
    /* The work in matrix products: multiply-adds for each token, more for each token whose logits are wanted, and
     * the bytes of weights that a step reads. */
    uint64_t products_per_token;
    uint64_t products_per_output;
    uint64_t bytes_per_step;
    uint64_t cache_bytes_per_token;
} tn_context_info;

TN_EXPORT void tn_context_get_info(const tn_context *context, tn_context_info *info);

/* What the fit gave one of the plan's devices, and what it had to go by. */
typedef struct tn_context_share {
    uint32_t size;
    uint32_t first_layer, layer_count; /* the output layer is the one after the last */
    uint32_t expert_layer_count;
    uint64_t free_bytes, margin_bytes;
    uint64_t budget_bytes; /* what is free less the margin, or the device's limit */
} tn_context_share;

/* TN_ERROR_NOT_FOUND past the last device. */
TN_EXPORT tn_status tn_context_get_share(const tn_context *context, uint32_t device, tn_context_share *share,
                                         tn_error *error);

/* The item of `overrides` that chose the home of a weight, or NULL. */
TN_EXPORT const char *tn_context_find_override(const tn_context *context, const char *weight);

/* A byte count as messages write it: "1.5 GiB". */
typedef struct tn_size_text {
    char text[24];
} tn_size_text;

static inline tn_size_text tn_format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    tn_size_text size;
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024 && unit < 4; unit++)
        value /= 1024;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return size;
}

#ifdef __cplusplus
}
#endif

#endif
