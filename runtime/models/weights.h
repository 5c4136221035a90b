/* The weights that a model's graphs name, each as a source that plugins can read. */
#ifndef TENON_MODELS_WEIGHTS_H
#define TENON_MODELS_WEIGHTS_H

#include <stdatomic.h>
#include <tenon/plugin.h>

#include "formats/model.h"

/* A weight is some rows of a tensor, or it is made here. */
typedef struct tn__weight {
    char name[192]; /* first, so that a name can stand for a weight in a search */
    const tn__tensor *tensor;
    enum {
        TN__AS_STORED,
        TN__TRANSPOSED,   /* its rows are the tensor's columns; blocks become F16 */
        TN__WIDENED,      /* to F32, as the next three are */
        TN__PLUS_ONE,     /* 1 + x */
        TN__NEGATIVE_EXP, /* -exp(x) */
        TN__REPEATED,     /* the tensor's first number throughout */
        TN__STACKED,      /* the same rows of each of `experts`, or of each matrix in `tensor`, which may be one */
        TN__ONES,
        TN__IN_MEMORY,
    } form;
    uint64_t first_row, row_count, row_length;
    uint64_t run, stride;   /* unless 0, its rows come in runs of that many, whose starts are `stride` apart */
    uint64_t matrix_stride; /* in rows of the tensor, between the starts of its matrices */
    const tn__tensor **experts;
    uint32_t expert_count; /* of `experts` */
    tn_source source;
    atomic_bool *read_failed;
} tn__weight;

/* Where a weight's row is in its stored matrix. */
static inline uint64_t tn__stored_row(const tn__weight *weight, uint64_t row) {
    return weight->first_row + (weight->run ? row / weight->run * weight->stride + row % weight->run : row);
}

/* Zero is the empty set. */
typedef struct tn__weights {
    void *tree;              /* of tsearch(), by name */
    bool *used;              /* for each tensor of the model */
    atomic_bool read_failed; /* tells the fault of a file from that of the plugin that was reading it */
} tn__weights;

/* Copies `weight` with its list of experts, and makes its source, unless one of that name is listed. For one in
 * memory, `source.mapping` must be set, and outlive the list. */
tn_status tn__weights_add(tn__weights *weights, const tn_model *model, const tn__weight *weight, tn_error *error);
void tn__weights_clear(tn__weights *weights);

/* NULL if there is no such weight. */
const tn_source *tn__weights_find(const tn__weights *weights, const char *name);

/* In unused.c. Says that a tensor, or those of some layers, are known to be of no use. */
void tn__weights_pass_over(tn__weights *weights, const tn_model *model, const tn__tensor *tensor);
void tn__weights_pass_over_layers(tn__weights *weights, const tn_model *model, uint32_t first, uint32_t count);

/* Whether the checkpoint has parts for images or sound, which are skipped. */
bool tn__has_towers(const tn_model *model);

/* Counts the model's tensors that no weight comes from and that could matter, and gives the first. */
uint64_t tn__weights_count_unused(const tn__weights *weights, const tn_model *model, const char **example);

#endif
