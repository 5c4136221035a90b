/* What a tn_model holds, for the rest of the runtime. */
#ifndef TENON_FORMATS_MODEL_H
#define TENON_FORMATS_MODEL_H

#include <tenon/model.h>

#include "formats/file.h"
#include "formats/gguf.h"
#include "formats/json.h"

/* Its bytes lie inside its file, and its rows are whole blocks of a known type. */
typedef struct tn__tensor {
    char *name;
    tn_type type;
    uint32_t rank;
    uint64_t dims[TN_MAX_RANK]; /* outermost first: the reverse of GGUF's order */
    const tn__file *file;
    uint64_t offset;
    uint64_t bytes;
} tn__tensor;

/* Exactly one of `gguf` and `config` is set. */
struct tn_model {
    char *path;     /* the GGUF file, or the folder */
    char *family;   /* general.architecture or model_type; "" if absent */
    tn__gguf *gguf; /* of the first file */
    json_t *config; /* config.json */
    tn__file **files;
    uint32_t file_count;
    tn__tensor *tensors;
    uint64_t tensor_count;
    const tn__tensor **by_name; /* sorted */
    uint64_t tensor_capacity;
    json_t *omitted; /* name -> dtype, of the safetensors tensors that have no tn_type; may be NULL */
    /* The tensors of a folder have the names and the layout of the graph's weights, not those of its files. */
    bool plain_tensors;
    uint32_t thread_count; /* that make the bytes of a generated model; 0 for one on each processor */
};

/* NULL if there is no such tensor. */
const tn__tensor *tn__model_find_tensor(const tn_model *model, const char *name);

/* For a tensor that the model cannot do without. The message tells a missing one from one of a foreign dtype. */
tn_status tn__model_need_tensor(const tn_model *model, const char *name, const tn__tensor **tensor,
                                tn_error *error);

#endif
