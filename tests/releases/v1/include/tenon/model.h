/* A model's files: a GGUF (or the first of a split set), or a Hugging Face folder. */
#ifndef TENON_MODEL_H
#define TENON_MODEL_H

#include <tenon/status.h>
#include <tenon/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable once open, so any number of threads may use it. Strings that it hands out live as long as it does. */
typedef struct tn_model tn_model;

enum {
    TN_MODEL_NO_WEIGHTS = 1, /* metadata and vocabulary only: weights may be absent or cut short */
};

/* Reads and checks the headers, and maps the files. No weight is read, and the family need not be one that runs. */
TN_EXPORT tn_status tn_model_open(const char *path, uint32_t flags, tn_model **model, tn_error *error);

/* Makes a model with seeded random weights in a well-known shape, for benchmarks. The weights are generated as
 * they are read. Names match in any letter case; an unknown shape or type is an error that lists the known ones. */
TN_EXPORT tn_status tn_model_synthesize(const char *shape, const char *type, tn_model **model, tn_error *error);

enum {
    /* Gives a folder the metadata, vocabulary and tensor layout of a GGUF, and refuses one that no GGUF expresses.
     * Without it only the types change, which any folder that runs allows, but the result cannot be saved. */
    TN_CONVERT_TO_GGUF = 1,
    TN_CONVERT_PURE = 2, /* one type for every matrix, in place of a mix */
};

typedef struct tn_convert_options {
    uint32_t size;
    uint32_t flags;
    const char *type;      /* such as "Q4_K_M", in any letter case; an unknown one is an error that lists them */
    uint32_t thread_count; /* 0 for one on each processor */
    uint32_t reserved;
    tn_log_fn log; /* for warnings during the call; may be NULL */
    void *log_user;
} tn_convert_options;

/* Opens a model as tn_model_open() does, with its weights in another type. They are converted as they are read, so
 * a weight that is not finite may fail only the loading or the saving. */
TN_EXPORT tn_status tn_model_convert(const char *path, const tn_convert_options *options, tn_model **model,
                                     tn_error *error);

/* Writes a model from tn_model_synthesize() or tn_model_convert() as a GGUF. `path` may be the file that it is
 * converted from, and a failure leaves it as it was. `progress` may be NULL. */
TN_EXPORT tn_status tn_model_save(const tn_model *model, const char *path, tn_progress_fn progress, void *user,
                                  tn_error *error);

/* Contexts made from the model must be destroyed first. Accepts NULL, as every close and destroy call does. */
TN_EXPORT void tn_model_close(tn_model *model);

typedef struct tn_model_info {
    uint32_t size;
    uint32_t file_count; /* files that hold weights */
    const char *format;  /* "GGUF v2", "GGUF v3" or "safetensors" */
    const char *family;  /* as the files spell it; "" if they do not say */
    uint64_t tensor_count;
    uint64_t metadata_count;
    uint64_t parameter_count;
    uint64_t weight_bytes;
} tn_model_info;

TN_EXPORT void tn_model_get_info(const tn_model *model, tn_model_info *info);

typedef struct tn_tensor_info {
    uint32_t size;
    tn_type type;
    const char *name;
    uint64_t bytes;
    uint64_t dims[TN_MAX_RANK]; /* outermost first */
    uint32_t rank;
    uint32_t reserved;
} tn_tensor_info;

/* This and the next give TN_ERROR_NOT_FOUND past the last. */
TN_EXPORT tn_status tn_model_get_tensor(const tn_model *model, uint64_t index, tn_tensor_info *info,
                                        tn_error *error);

/* Gives a GGUF key, or a top-level key of config.json, with its value as JSON text that the caller frees with
 * free(). An array of more than `array_limit` items is given as {"count":N,"first":[...]}. Bytes that are not
 * UTF-8 become U+FFFD, and numbers that are not finite become strings. */
TN_EXPORT tn_status tn_model_get_metadata(const tn_model *model, uint64_t index, uint64_t array_limit,
                                          const char **key, char **json, tn_error *error);

#ifdef __cplusplus
}
#endif

#endif
