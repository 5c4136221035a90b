/* A model placed on devices, with the memory of its sequences of tokens. One thread at a time. */
#ifndef TENON_CONTEXT_H
#define TENON_CONTEXT_H

#include <tenon/plan.h>
#include <tenon/tokenizer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tn_context tn_context;

enum {
    TN_CONTEXT_CACHE_ON_CPU = 1,      /* -nkvo */
    TN_CONTEXT_REQUIRE_GPU = 2,       /* --require-gpu */
    TN_CONTEXT_NO_STREAMING = 4,      /* --no-op-offload */
    TN_CONTEXT_DETERMINISTIC = 8,     /* --deterministic */
    TN_CONTEXT_TAKES_EMBEDDINGS = 16, /* a batch may bring embeddings in place of tokens */
    TN_CONTEXT_GIVES_EMBEDDINGS = 32, /* outputs are the final hidden states, not logits */
};

/* A tensor as one step computed it: a row for each of the step's tokens or, late in the last layer, its outputs. */
typedef struct tn_watched {
    uint32_t size;
    uint32_t row_count;
    const char *name;
    uint64_t width;
    const float *rows;
    const uint32_t *indices; /* for each row, its token's place in the batch */
} tn_watched;

/* It sees every token of a batch, so none is taken from the prefix cache. What it is given lasts for the call, in
 * which the context may not be used. */
typedef void (*tn_watch_fn)(void *user, const tn_watched *tensor);

/* Zero or NULL is the default of each. The text is as for the `tenon` command's flags, which messages name. */
typedef struct tn_context_options {
    uint32_t size;
    uint32_t context_length; /* tokens in all sequences; by default what the model was trained for, if that fits */
    uint32_t sequence_count; /* their ids go from 0; 1 */
    uint32_t step_tokens;    /* the most tokens computed at once; 512 */
    uint32_t step_outputs;   /* the most of those that give outputs; one for each sequence, or all for embeddings */
    uint32_t best_count;     /* how many of an output's logits a batch can have ranked; none */
    uint32_t thread_count;
    uint32_t flags;
    const char *key_type;   /* -ctk: f16, f32, bf16, q8_0, q4_0, q4_1, q5_0, q5_1 or iq4_nl */
    const char *value_type; /* -ctv */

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
    const char *watched; /* names of tensors, with shell wildcards: "blk.*.attention,output_norm" */
    tn_watch_fn watch;
    void *watch_user;

    /* LoRA adapters, each the path of a GGUF or a PEFT folder. They add up, and leave the model's weights alone. */
    const char *const *adapters;
    const float *adapter_scales; /* NULL for 1 each */
    uint32_t adapter_count;
    uint32_t reserved;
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

/* Any number of tokens, from any sequences and in any mix. Those of one sequence come in their order. */
typedef struct tn_batch {
    uint32_t size;
    uint32_t count;
    const tn_token *tokens;
    const float *embeddings;   /* in place of `tokens`: a row for each, as wide as the model */
    const uint32_t *sequences; /* for each token; NULL for sequence 0 */
    const int32_t *positions;  /* for each token, past its sequence's last; NULL for the next */

    /* The places in the batch of the tokens that give outputs, in any order; NULL for the last `output_count`. */
    const uint32_t *outputs;
    uint32_t output_count;
    /* Where the outputs go, a row for each in that order: whole, or ranked by the device, or both. Ranking gives
     * the context's `best_count` highest logits in falling order, with the lower token first among equals. */
    float *logits;
    tn_token *best_tokens;
    float *best_logits;

    /* Is told of the tokens that are through after each step or few, and may cancel. */
    tn_progress_fn progress;
    void *progress_user;
} tn_batch;

/* Appends the tokens to their sequences. What a sequence begins with is not computed again if memory still holds
 * it, or if another sequence of the batch begins with it too. An encoder remembers nothing, so a batch holds each
 * of its sequences whole, within `step_tokens`.
 *
 * A decode that fails or is cancelled leaves every sequence as it was; TN_ERROR_FULL says that there is no room.
 * If a device is lost, the context plans anew on the others and goes on, as tenon/sequence.h describes. If that
 * fails, the status is TN_ERROR_DEVICE_LOST and all sequences are empty. */
TN_EXPORT tn_status tn_context_decode(tn_context *context, const tn_batch *batch, tn_error *error);

/* Asking about a context. What these calls point to is the context's, and lasts until the next load or decode. */

typedef struct tn_context_info {
    uint32_t size;
    uint32_t vocabulary_size;
    uint32_t width;            /* of a row of embeddings */
    uint32_t gives_embeddings; /* non-zero for an encoder too */
    uint32_t output_width;     /* of a row of output: `width` then, and otherwise the size of the vocabulary */
    uint32_t best_count;
    uint32_t layer_count; /* without the output layer */
    uint32_t context_length;
    uint32_t trained_length;
    uint32_t longest_sequence; /* that the model could be given */
    uint32_t sequence_count;
    uint32_t step_tokens;
    uint32_t used_tokens;     /* the room that sequences hold now, in whole pages, with shared ones counted once */
    uint32_t can_shift;       /* non-zero if positions can be shifted and divided */
    uint64_t computed_tokens; /* so far */
    const char *flags;        /* that give the same placement, quoted for a shell */
    /* NULL after a load that failed. Its first graphs are for ever larger steps, and the others tend memory. */
    const tn_plan *plan;
    uint32_t step_graph_count;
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
