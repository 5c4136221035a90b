/* A GGUF file whose tensor bytes are made up as they are read. */
#ifndef TENON_FORMATS_RANDOM_WEIGHTS_H
#define TENON_FORMATS_RANDOM_WEIGHTS_H

#include <tenon/types.h>

#include "formats/file.h"

/* Values near 1 or -1 are F32. */
typedef enum tn__random_kind { TN__NEAR_ZERO, TN__NEAR_ONE, TN__NEAR_MINUS_ONE } tn__random_kind;

typedef struct tn__random_tensor {
    uint64_t offset; /* from the end of the header */
    uint64_t bytes;
    tn_type type;
    tn__random_kind kind;
} tn__random_tensor;

/* The file's `generator`. Tensors are in the order of their offsets, from 0. */
typedef struct tn__random_layout {
    uint32_t count;
    tn__random_tensor tensors[];
} tn__random_layout;

/* The file's `generate`, for the types of the mixes. */
tn_status tn__random_generate(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error);

#endif
