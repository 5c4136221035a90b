/* FP8 and FP4 weights, whose files keep their scales in other tensors. Each is shown as one ordinary tensor with
 * the same values, whose blocks are put together as they are read. */
#ifndef TENON_FORMATS_SCALED_H
#define TENON_FORMATS_SCALED_H

#include "formats/model.h"

/* For a model whose tensors are indexed. It also drops the tensors that are named in `omitted`. */
tn_status tn__fold_scales(tn_model *model, tn_error *error);

/* Refuses a model that is quantised in any other way, such as AWQ. Such a model opens, but must not run. */
tn_status tn__check_quantization(const tn_model *model, tn_error *error);

/* The rest is shared by the files that do this. */

/* Of config.json; NULL if it has none. */
const json_t *tn__quantization_config(const tn_model *model);

/* How many rows (axis 0) or columns (1) share a scale, by that config; 0 if it does not say. */
uint64_t tn__configured_block(const json_t *quantization, size_t axis);

typedef enum tn__coding {
    TN__E4M3,
    TN__E5M2,
    TN__NVFP4_BLOCKS, /* as in a GGUF */
    TN__NVFP4_PAIRS,  /* element 2i is the low nibble of byte i; each 16 have an E4M3 in `groups` */
    TN__MXFP4_PAIRS,  /* likewise; each 32 have an exponent */
} tn__coding;

typedef struct tn__scaled {
    tn__coding coding;
    tn__tensor values, groups; /* as stored, without their names */
    /* Factors for tiles of each matrix, those at the edges cut short. Its file is NULL if there are none, and its
     * type I8 for exponents. */
    tn__tensor grid;
    uint64_t rows, columns, tile_rows, tile_columns;
    uint64_t matrix_stride; /* in the grid; 0 if all matrices share it */
    bool divides;           /* the factors are inverses */
    tn_type type;           /* that it is shown as */
    uint64_t offset, bytes; /* in the generated file */
} tn__scaled;

typedef struct tn__scaled_list {
    uint64_t count;
    tn__scaled items[]; /* end to end */
} tn__scaled_list;

/* The `generate` of a file whose generator is a tn__scaled_list. */
tn_status tn__scaled_generate(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error);

#endif
