/* Where a family's graph meets the engine: the inputs of a step, and the blocks that remember. */
#ifndef TENON_MODELS_STEP_H
#define TENON_MODELS_STEP_H

#include <tenon/builder.h>

#include "formats/buffer.h"
#include "models/architecture.h"
#include "models/weights.h"

/* The counts of a step. The last two are those of its outputs and its tokens if they apply, and otherwise 0. */
enum { TN__TOKENS, TN__OUTPUTS, TN__SEQUENCES, TN__PAGES, TN__RANKED, TN__EMBEDDED, TN__SYMBOL_COUNT };

/* The inputs of a step, in the order of a run's data. Those that a model does not read never travel. The outputs
 * follow: the watched tensors and the logits, then the best tokens and their logits if the graph ranks. */
enum {
    TN__IN_TOKENS,      /* I32[tokens] */
    TN__IN_POSITIONS,   /* I32[tokens] */
    TN__IN_ROWS,        /* I32[tokens]: the rows of the cache that they are written to */
    TN__IN_WINDOW_ROWS, /* each such twin is for the windowed layers */
    TN__IN_SPANS,       /* I32[tokens, 2] */
    TN__IN_WINDOW_SPANS,
    TN__IN_SEQUENCES, /* I32[sequences, 3] */
    TN__IN_WINDOW_SEQUENCES,
    TN__IN_SLOTS,         /* I32[sequences, 4] */
    TN__IN_PAGES,         /* I32[pages], of both kinds */
    TN__IN_OUTPUTS,       /* I32[outputs]: the tokens that give them */
    TN__IN_RANKED,        /* I32[ranked]: 0, 1, 2... */
    TN__IN_EMBEDDING_IDS, /* I32[tokens]: 0, 1, 2... if they are embedded, and otherwise -1 */
    TN__IN_QUERY_SCALES,  /* F32[tokens, 1]: tn__query_scale() of their positions */
    TN__IN_EMBEDDINGS,    /* F32[embedded, width] */
    TN__INPUT_COUNT
};

#define TN__PAGE_LENGTH 32

/* A kind of layer. The memory of a full or windowed one comes in pages, and that of a recurrent one in slots. */
typedef uint32_t tn__kind;
enum { TN__KIND_COUNT = TN__RECURRENT + 1 };

/* What the graphs of a context have in common. */
typedef struct tn__step_shape {
    uint32_t capacities[TN__KIND_COUNT]; /* in pages or slots */
    tn_type key_type, value_type;
    uint32_t best_count;
    bool takes_embeddings;
    const char *watched;
    struct tn__adapter *adapters;
    uint32_t adapter_count;
} tn__step_shape;

/* One array of a layer's memory. */
typedef struct tn__state {
    char name[48];
    tn__kind kind;
    tn_value value;
    const tn__rope *rope; /* of keys that were turned */
    uint32_t latent_size; /* the start of such a key that was not */
} tn__state;

typedef struct tn__step_values {
    const tn__step_shape *shape;
    tn__buffer *states;
    tn_value_id inputs[TN__INPUT_COUNT];
    tn_value_id frequencies[2]; /* of the architecture's `rope` and `window_rope`, declared when first needed */
    tn_value_id caches[2][2];   /* the keys and values of the latest full layer, and of the latest windowed one */
} tn__step_values;

/* The attention of the layer that is being built. */
typedef struct tn__heads {
    uint64_t cache_count, key_size, value_size;
    bool windowed; /* it sees the architecture's `window`, and turns by its `window_rope` */
    bool borrowed; /* its cache is an earlier layer's */
} tn__heads;

/* Builds the graph for steps of up to `bounds`, adds what it needs to `weights`, and lists its tn__state's. */
tn_status tn__build_graph(const tn_model *model, const tn__architecture *architecture, const tn__step_shape *shape,
                          const uint32_t bounds[TN__SYMBOL_COUNT], tn__weights *weights, tn__buffer *states,
                          tn_graph **graph, tn_error *error);

/* For other graphs of the same plan: declares a state, and turns its keys further. `frequencies` are as above. */
tn_value_id tn__declare_state(tn_builder *builder, const tn__state *state);
tn_value_id tn__turn_keys(tn_builder *builder, const tn__state *state, tn_value_id keys, tn_value_id distances,
                          tn_value_id frequencies[2]);

/* In watch.c: names the graph's tensors, and makes outputs of those that the patterns match. */
tn_status tn__watch(tn_builder *builder, const char *patterns, tn_error *error);
bool tn__is_watched(const char *patterns, const char *name);

/* A row for each token: that of its id in `table`, times `scale` unless that is 0. */
tn_value_id tn__input_rows(struct tn__network *network, tn_value_id table, double scale);

/* I32[tokens] */
tn_value_id tn__positions(const struct tn__network *network);

tn__heads tn__heads_of(const struct tn__network *network);

/* Turns the queries and keys if the layer has RoPE, stores the keys and values unless it borrows, and attends. */
tn_value_id tn__self_attention(struct tn__network *network, tn_value_id queries, tn_value_id keys,
                               tn_value_id values);

/* The same with one cached row for all heads. Queries and keys come as their latent part and their part that turns,
 * and the keys' latent part is the value too. */
tn_value_id tn__latent_attention(struct tn__network *network, const tn_value_id queries[2],
                                 const tn_value_id keys[2]);

/* CAUSAL_CONV over `width` channels. `what` tells the convolutions of one layer apart. */
tn_value_id tn__convolve(struct tn__network *network, const char *what, tn_value_id x, uint64_t width,
                         uint64_t taps, tn_value_id weight, tn_value_id bias);

/* SELECTIVE_SCAN over `width` channels, with its inputs up to the skip. */
tn_value_id tn__scan(struct tn__network *network, const tn_value_id inputs[6], uint64_t width, uint64_t state_size);

/* DELTA_SCAN of the architecture's recurrence, with its inputs up to the strengths. */
tn_value_id tn__delta_scan(struct tn__network *network, const tn_value_id inputs[6]);

/* In the last layer, keeps just the rows whose outputs are wanted: past its memory, the others feed nothing. */
tn_value_id tn__keep_outputs(struct tn__network *network, tn_value_id x);

#endif
