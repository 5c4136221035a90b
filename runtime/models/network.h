/* What a family builds its graph with: the inputs of a step, its tensors, and the blocks that families share. As
 * with the graph builder, the first failure sticks, so a family checks nothing. */
#ifndef TENON_MODELS_NETWORK_H
#define TENON_MODELS_NETWORK_H

#include <tenon/builder.h>

#include "models/architecture.h"
#include "models/weights.h"

/* The counts of a step. */
enum { TN__TOKENS, TN__OUTPUTS, TN__SEQUENCES, TN__PAGES, TN__SYMBOL_COUNT };

/* The inputs of a step, all I32, and its output: the order of a run's data. */
enum {
    TN__IN_TOKENS,    /* [tokens] */
    TN__IN_POSITIONS, /* [tokens] */
    TN__IN_SLOTS,     /* [tokens]: the rows of the cache that they are written to */
    TN__IN_SPANS,     /* [tokens, 2] */
    TN__IN_SEQUENCES, /* [sequences, 3] */
    TN__IN_PAGES,     /* [pages] */
    TN__IN_OUTPUTS,   /* [outputs]: the tokens whose logits are wanted */
    TN__OUT_LOGITS,   /* F32[outputs, vocabulary] */
    TN__PORT_COUNT
};

#define TN__PAGE_LENGTH 32

typedef struct tn__cache_shape {
    uint32_t page_count;
    tn_type key_type, value_type;
} tn__cache_shape;

typedef struct tn__network {
    const tn__architecture *architecture;
    tn__settings settings; /* holds the model and the failure */
    tn__cache_shape cache;
    tn__weights *weights;
    tn_builder *builder;
    tn_value_id inputs[TN__OUT_LOGITS];
    tn_value_id embeddings, frequencies; /* declared when first needed */
    uint32_t layer;                      /* what # stands for in names */
} tn__network;

/* Builds the graph for steps of up to `bounds`, and adds what it needs to `weights`. */
tn_status tn__build_graph(const tn_model *model, const tn__architecture *architecture, tn__cache_shape cache,
                          const uint32_t bounds[TN__SYMBOL_COUNT], tn__weights *weights, tn_graph **graph,
                          tn_error *error);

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

/* Turns the queries and keys if the family has RoPE, stores the keys and values, and attends. */
tn_value_id tn__self_attention(tn__network *network, tn_value_id queries, tn_value_id keys, tn_value_id values);

/* In the last layer, keeps just the rows whose logits are wanted: past its attention, the others feed nothing. */
tn_value_id tn__keep_outputs(tn__network *network, tn_value_id x);

/* The final norm and the output layer. */
tn_value_id tn__logits(tn__network *network, tn_op norm, tn_value_id x);

#endif
