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
    const struct tn__factors *factors; /* of an adapter, if the tensors are those and not the model's */
    tn_builder *builder;
    tn__step_values step;
    tn_value_id embeddings;   /* the table, once it is declared */
    tn_value_id layer_inputs; /* each layer's own embedding of each token, if the family has them */
    uint32_t layer;           /* what # stands for in names */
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

/* Tensors. NULL if the file has no weight of that name. */
const tn__tensor *tn__tensor_of(const tn__network *network, const char *name);
tn_value_id tn__matrix(tn__network *network, const char *name, tn__rows rows, uint64_t width);
tn_value_id tn__expert_matrices(tn__network *network, const char *name, uint64_t row_count, uint64_t width);
tn_value_id tn__head_matrices(tn__network *network, const char *name, uint64_t row_count, uint64_t width);

/* Keeps a weight that the file may hold in vain from being reported as unused. */
void tn__pass_over(tn__network *network, const char *name);

/* Small tensors, always F32. A `width` of 0 makes a vector. One that is absent and not required is TN_NO_VALUE. */
tn_value_id tn__floats(tn__network *network, const char *name, const char *suffix, tn__rows rows, uint64_t width);
tn_value_id tn__vector(tn__network *network, const char *name, const char *suffix, tn__rows rows, bool required);
tn_value_id tn__expert_biases(tn__network *network, const char *name, uint64_t row_count);
tn_value_id tn__ones(tn__network *network, const char *name, uint64_t length);

/* A vector of the one number that the file has. */
tn_value_id tn__repeated(tn__network *network, const char *name, uint64_t length);

/* Single ops. Each takes the name of its tensors. A bias is used wherever the file has one. */
tn_value_id tn__lookup(tn__network *network, const char *name, uint64_t row_count, tn_value_id ids);
tn_value_id tn__norm(tn__network *network, tn_op op, const char *name, tn_value_id x);
tn_value_id tn__norm_groups(tn__network *network, tn_op op, const char *name, tn_value_id x, uint64_t group);
tn_value_id tn__bare_norm(tn__network *network, const char *name, tn_value_id x, uint64_t group, double epsilon);
tn_value_id tn__linear(tn__network *network, const char *name, tn_value_id x, uint64_t width, tn__rows rows,
                       bool biased);
tn_value_id tn__scaled(tn__network *network, tn_value_id x, double factor, double cap); /* each 0 for none */
tn_value_id tn__scaled_rows(tn__network *network, tn_value_id x, tn_value_id factors);
tn_value_id tn__sum(tn__network *network, tn_value_id a, tn_value_id b);
tn_value_id tn__product(tn__network *network, tn_value_id a, tn_value_id b);
tn_value_id tn__activation(tn__network *network, int64_t activation, tn_value_id x, tn_value_id factor);

/* The kind of norm that the architecture has. */
static inline tn_op tn__norm_op(const tn__network *network) {
    return network->architecture->layer_norms ? TN_OP_LAYER_NORM : TN_OP_RMS_NORM;
}

/* These work head by head, or on whole rows if `head_size` is 0. In joining it is that of `a`. */
tn_value_id tn__slice(tn_builder *builder, tn_value_id x, uint64_t head_size, uint64_t start, uint64_t count);
tn_value_id tn__join(tn_builder *builder, tn_value_id a, uint64_t head_size, tn_value_id b);

/* Blocks that take normalised rows. */
tn_value_id tn__attend(tn__network *network, tn_value_id x); /* up to the output projection */
tn_value_id tn__plain_hidden(tn__network *network, tn_value_id x);
tn_value_id tn__gated_hidden(tn__network *network, tn_value_id x, bool shared_expert);
tn_value_id tn__routed_hidden(tn__network *network, tn_value_id x, tn_value_id scores);
tn_value_id tn__hidden(tn__network *network, tn_value_id x); /* whichever the layer has, with any shared expert */

/* Convolves `channels` of the layer's. `what` tells the convolutions of one layer apart. */
tn_value_id tn__convolution(tn__network *network, const char *name, const char *what, tn_value_id x,
                            tn__rows channels);

/* Adds a block's result `y` to the residual `x`, after any norm and scale that the architecture gives it. */
tn_value_id tn__residual(tn__network *network, tn_value_id x, tn_value_id y, const char *post_norm);

/* Ends a block that remembers: projects `mixed`, which is `width` wide, and adds it to the residual. */
tn_value_id tn__rejoin(tn__network *network, const char *name, tn_value_id x, tn_value_id mixed, uint64_t width,
                       bool biased);

/* Blocks from residual to residual, with a norm first. */
typedef tn_value_id tn__block(tn__network *network, tn_value_id x);
tn__block tn__attention, tn__feed_forward, tn__mamba_block, tn__mamba2_block, tn__delta_block;

/* The ends of a network, and its layers. `tn__logits` is the final norm and the output layer. */
tn_value_id tn__embed(tn__network *network);
tn_value_id tn__layers(tn__network *network, tn_value_id x, tn__block *layer);
tn_value_id tn__logits(tn__network *network, tn_op norm, tn_value_id x);

/* A whole network of attention and feed-forward blocks. */
tn_value_id tn__decoder(tn__network *network);

#endif
