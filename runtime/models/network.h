/* What a family builds its graph with: its tensors, and the blocks that families share. As
 * with the graph builder, the first failure sticks, so a family checks nothing. */
#ifndef TENON_MODELS_NETWORK_H
#define TENON_MODELS_NETWORK_H

#include <tenon/builder.h>

#include "models/step.h"

typedef struct tn__network {
    const tn__architecture *architecture;
    tn__settings settings; /* holds the model and the failure */
    tn__weights *weights;
    tn_builder *builder;
    tn__step_values step;
    tn_value_id embeddings; /* the table, once it is declared */
    uint32_t layer;         /* what # stands for in names */
} tn__network;

#define TN__IDS(...) (tn_value_id[]){__VA_ARGS__}, sizeof((tn_value_id[]){__VA_ARGS__}) / sizeof(tn_value_id)
#define TN__INTEGER(name, number)                                                                                  \
    { .key = TN_ATTRIBUTE_##name, .value.integer = (number) }
#define TN__REAL(name, number)                                                                                     \
    { .key = TN_ATTRIBUTE_##name, .value.real = (number) }

/* Rows `first` to `first + count` of a tensor that has `total`. */
typedef struct tn__rows {
    uint64_t first, count, total;
} tn__rows;

static inline tn__rows tn__all_rows(uint64_t count) {
    return (tn__rows){0, count, count};
}

/* Tensors. A vector is always F32, and TN_NO_VALUE if it is absent and not required. */
tn_value_id tn__matrix(tn__network *network, const char *name, tn__rows rows, uint64_t width);
tn_value_id tn__vector(tn__network *network, const char *name, const char *suffix, tn__rows rows, bool required);

/* Blocks. Each takes the name of its tensors. A bias is used wherever the file has one. */
tn_value_id tn__embed(tn__network *network);
tn_value_id tn__lookup(tn__network *network, const char *name, uint64_t row_count, tn_value_id ids);
tn_value_id tn__norm(tn__network *network, tn_op op, const char *name, tn_value_id x);
tn_value_id tn__linear(tn__network *network, const char *name, tn_value_id x, uint64_t width, tn__rows rows,
                       bool biased);
tn_value_id tn__sum(tn__network *network, tn_value_id a, tn_value_id b);
tn_value_id tn__activation(tn__network *network, int64_t activation, tn_value_id x, tn_value_id factor);

/* The final norm and the output layer. */
tn_value_id tn__logits(tn__network *network, tn_op norm, tn_value_id x);

#endif
