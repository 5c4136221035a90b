/* Where a family's graph meets the engine: the inputs of a step, and the blocks that remember. */
#ifndef TENON_MODELS_STEP_H
#define TENON_MODELS_STEP_H

#include "models/architecture.h"
#include "models/weights.h"

/* The counts of a step. */
enum { TN__TOKENS, TN__OUTPUTS, TN__SEQUENCES, TN__PAGES, TN__SYMBOL_COUNT };

/* The inputs of a step, all I32, and its output: the order of a run's data. */
enum {
    TN__IN_TOKENS,       /* [tokens] */
    TN__IN_POSITIONS,    /* [tokens] */
    TN__IN_SLOTS,        /* [tokens]: the rows of the cache that they are written to */
    TN__IN_SPANS,        /* [tokens, 2] */
    TN__IN_WINDOW_SPANS, /* [tokens, 2] */
    TN__IN_STATE_SLOTS,  /* [sequences, 4] */
    TN__IN_SEQUENCES,    /* [sequences, 3] */
    TN__IN_PAGES,        /* [pages] */
    TN__IN_OUTPUTS,      /* [outputs]: the tokens whose logits are wanted */
    TN__OUT_LOGITS,      /* F32[outputs, vocabulary] */
    TN__PORT_COUNT
};

#define TN__PAGE_LENGTH 32

typedef struct tn__cache_shape {
    uint32_t page_count;
    tn_type key_type, value_type;
} tn__cache_shape;

typedef struct tn__step_values {
    tn__cache_shape cache;
    tn_value_id inputs[TN__OUT_LOGITS];
    tn_value_id frequencies[2]; /* of the architecture's `rope` and `window_rope`, declared when first needed */
} tn__step_values;

/* Builds the graph for steps of up to `bounds`, and adds what it needs to `weights`. */
tn_status tn__build_graph(const tn_model *model, const tn__architecture *architecture, tn__cache_shape cache,
                          const uint32_t bounds[TN__SYMBOL_COUNT], tn__weights *weights, tn_graph **graph,
                          tn_error *error);

/* A row for each token: that of its id in `table`, times `scale` unless that is 0. */
tn_value_id tn__input_rows(struct tn__network *network, tn_value_id table, double scale);

/* I32[tokens] */
tn_value_id tn__positions(const struct tn__network *network);

/* Turns the queries and keys if the layer has RoPE, stores the keys and values, and attends. A layer that is
 * `windowed` sees the architecture's `window`, and turns by its `window_rope`. */
tn_value_id tn__self_attention(struct tn__network *network, tn_value_id queries, tn_value_id keys,
                               tn_value_id values, bool windowed);

/* CAUSAL_CONV over `width` channels. `what` tells the convolutions of one layer apart. */
tn_value_id tn__convolve(struct tn__network *network, const char *what, tn_value_id x, uint64_t width,
                         uint64_t taps, tn_value_id weight, tn_value_id bias);

/* SELECTIVE_SCAN over `width` channels, with its inputs up to the skip. */
tn_value_id tn__scan(struct tn__network *network, const tn_value_id inputs[6], uint64_t width, uint64_t state_size);

/* In the last layer, keeps just the rows whose outputs are wanted: past its memory, the others feed nothing. */
tn_value_id tn__keep_outputs(struct tn__network *network, tn_value_id x);

#endif
