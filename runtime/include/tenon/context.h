/* A model loaded on devices, with the memory of one sequence of tokens. One thread at a time. */
#ifndef TENON_CONTEXT_H
#define TENON_CONTEXT_H

#include <tenon/plan.h>
#include <tenon/tokenizer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_context tn_context;

/* Zero or NULL is the default of each. */
typedef struct tn_context_options {
    uint32_t size;
    uint32_t context_length; /* tokens that it can hold; by default what the model was trained for */
    uint32_t step_tokens;    /* the most tokens computed at once; 512 */
    uint32_t step_outputs;   /* the most of those whose logits are wanted; 1 */
    uint32_t thread_count;
    const char *devices;    /* as for tn_registry_select() */
    const char *key_type;   /* of the attention cache: "f16", "bf16" or "f32" */
    const char *value_type; /* likewise */
    tn_progress_fn progress;
    void *progress_user;
} tn_context_options;

/* Checks the model against its family and plans it. It reads no weights, and takes no device memory. The registry
 * and the model must outlive the context. `options` may be NULL. */
TN_EXPORT tn_status tn_context_create(const tn_registry *registry, const tn_model *model,
                                      const tn_context_options *options, tn_context **context, tn_error *error);
TN_EXPORT void tn_context_destroy(tn_context *context);

/* Loads the weights, unless that has been done. The first decode does it otherwise. After a failure the context can
 * only be destroyed. */
TN_EXPORT tn_status tn_context_load(tn_context *context, tn_error *error);

typedef struct tn_context_info {
    uint32_t size;
    uint32_t vocabulary_size; /* the length of a row of logits */
    uint32_t context_length;
    uint32_t step_tokens;
    uint32_t token_count; /* held now */
    const tn_plan *plan;  /* for tn_plan_get_usage(); owned by the context */
    /* The work in matrix products: multiply-adds for each token, more for each token whose logits are wanted, and
     * the bytes of weights that a step reads. */
    uint64_t products_per_token;
    uint64_t products_per_output;
    uint64_t bytes_per_step;
    uint64_t cache_bytes_per_token;
} tn_context_info;

TN_EXPORT void tn_context_get_info(const tn_context *context, tn_context_info *info);

/* Appends any number of tokens, and writes the logits of the last `output_count` of them, a row each. A failure
 * leaves the context with the tokens that it had. */
TN_EXPORT tn_status tn_context_decode(tn_context *context, const tn_token *tokens, size_t count,
                                      size_t output_count, float *logits, tn_error *error);

/* Forgets all but the first `count` tokens. */
TN_EXPORT void tn_context_truncate(tn_context *context, uint32_t count);

#ifdef __cplusplus
}
#endif

#endif
