/* A GGUF file whose tensor bytes are made up as they are read. */
#ifndef TENON_FORMATS_RANDOM_WEIGHTS_H
#define TENON_FORMATS_RANDOM_WEIGHTS_H

#include <tenon/types.h>

#include "formats/file.h"

typedef struct tn__random_tensor {
    uint64_t offset; /* from the end of the header */
    uint64_t bytes;
    tn_type type;
    uint32_t is_gain; /* an F32 vector of values near 1, not a matrix of values near 0 */
} tn__random_tensor;

/* The file's `generator`. Tensors are in the order of their offsets, from 0. */
typedef struct tn__random_layout {
    uint32_t count;
    tn__random_tensor tensors[];
} tn__random_layout;

/* The file's `generate`, for the plain float types, Q8_0, Q4_0 to Q5_1, Q4_K to Q6_K and MXFP4. */
tn_status tn__random_generate(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error);

#endif
