/* The neutral description of a model, and the families that fill it in and build graphs from it. */
#ifndef TENON_MODELS_ARCHITECTURE_H
#define TENON_MODELS_ARCHITECTURE_H

#include <tenon/graph.h>

#include "models/names.h"
#include "models/settings.h"

#define TN__MAX_LAYERS 4096
#define TN__MAX_WIDTH (1u << 20)
#define TN__MAX_HEAD_SIZE 4096
#define TN__MAX_EXPERTS 4096
#define TN__MAX_TAPS 64
#define TN__MAX_VOCABULARY (1u << 24)
#define TN__MAX_CONTEXT (1u << 24)

enum { TN__UNSCALED, TN__LINEAR, TN__YARN, TN__LLAMA3, TN__LONGROPE, TN__PROPORTIONAL };

typedef struct tn__rope {
    uint32_t pair_count; /* 0 if the family has none */
    int64_t pairing;
    double scale;
    float frequencies[TN__MAX_HEAD_SIZE / 2];
    /* What those were made from. A beta or a weight that the file does not state is 0. */
    int scaling;
    double base, factor, original_context, beta_fast, beta_slow;
    double whole_weight; /* YaRN's mscale_all_dim */
    bool truncated;      /* YaRN's ramp begins and ends at whole pairs */
} tn__rope;

/* LongRoPE slows each pair by one divisor within the original context, and by another in a longer one. */
typedef struct tn__long_rope {
    float divisors[2][TN__MAX_HEAD_SIZE / 2];
    bool is_long;
} tn__long_rope;

/* What a layer remembers. */
enum { TN__FULL, TN__WINDOWED, TN__RECURRENT };

typedef struct tn__experts {
    uint32_t count, used; /* `count` is 0 if the model has none */
    uint32_t width;
    uint32_t shared_width; /* of the expert that every token uses; 0 if there is none */
    int64_t sharing;
    uint32_t group_count, kept_groups; /* 0 if any expert may be chosen */
    double scale;                      /* of the shares; 0 for none */
    bool sigmoid;                      /* scores pass through one, and have a bias that only sways the choice */
    bool biased;                       /* the router and each expert's products are */
    bool has_factors;                  /* each expert's share has one of its own */
    bool shared_gate;                  /* the shared expert has a share too */
} tn__experts;

/* The delta rule has `step_count` heads of values, and `group_count` of keys that are `state_size` long. */
typedef struct tn__recurrence {
    uint32_t taps, width; /* of the convolution, and of the rows that are scanned */
    uint32_t state_size, group_count;
    uint32_t step_count;  /* Mamba's rank of the steps, or Mamba 2's heads */
    double inner_epsilon; /* of the norms on steps, b and c, or on queries and keys; 0 if there are none */
    bool projection_bias, convolution_bias;
    int64_t grouping; /* of the delta rule's heads */
} tn__recurrence;

/* Latent attention makes all heads' keys and values from one row, which is what is cached. */
typedef struct tn__latent {
    uint32_t rank;       /* 0 if the model has none */
    uint32_t query_rank; /* 0 if queries are made in one product */
} tn__latent;

typedef struct tn__family tn__family;

typedef struct tn__architecture {
    const tn__family *family;
    uint32_t layer_count, width, hidden_width;
    uint32_t skipped_layers; /* follow the others, and only serve to guess at later tokens */
    uint32_t head_count, cache_head_count, key_size, value_size; /* 0 if no layer attends */
    uint32_t window_cache_head_count, window_head_size;          /* 0 unless windowed layers have their own */
    uint32_t borrowing_layers;  /* the last ones, which read the cache of the latest layer of their kind */
    uint32_t layer_input_width; /* of the embedding that each layer has of a token; 0 if there is none */
    uint32_t vocabulary_size;
    uint32_t trained_context;
    bool learned_positions; /* so it cannot go past its trained context */
    bool tied_output;
    bool attention_bias, hidden_bias; /* promised by the settings; a GGUF just has the tensors or not */
    bool head_bias;                   /* likewise, for queries, keys and values but not the output */
    bool output_bias;
    bool layer_norms; /* in place of RMS norms */
    bool ungated_hidden;
    bool fused_hidden;    /* ffn_up is the gate, then up */
    bool doubled_hidden;  /* in the layers that borrow */
    bool parallel;        /* a layer's hidden block reads what its attention does */
    bool shared_norm;     /* and through the same norm */
    bool gated_attention; /* each head of attn_q is a query, then a gate for the result */
    bool sinks;
    bool value_norms;     /* each value head is normalised, without a weight */
    bool keys_are_values; /* in layers without a window, one product gives both */
    bool fused_attention; /* queries, keys and values have one tensor, as they may in any GGUF */
    bool head_norms;      /* each query and key head is normalised before RoPE */
    bool post_norms;      /* what a block adds to the residual is normalised first */
    int64_t activation;
    double activation_limit, activation_scale; /* of the clamped one */
    double epsilon;
    double embedding_scale, residual_scale, logit_scale, logit_cap; /* each 0 for none */
    double attention_scale;                                         /* 0 for the usual one */
    bool scale_by_layer;   /* the scale is divided by the layer's number, from 1 */
    double attention_cap;  /* 0 for none */
    double query_growth;   /* see tn__query_scale() */
    uint32_t window;       /* the tokens that a windowed layer sees, its own included */
    bool bidirectional;    /* every token sees its whole sequence, so nothing is remembered between calls */
    bool gives_embeddings; /* it has no output layer: a row of output is `width` long */
    enum { TN__SAME_ORDER, TN__PAIRS_REORDERED, TN__OTHER_ORDER } gguf_order; /* of rows, beside a folder's */
    tn__rope rope, window_rope;
    tn__long_rope long_rope;
    tn__latent latent;
    tn__experts experts;
    tn__recurrence recurrence;
    uint8_t layer_kinds[TN__MAX_LAYERS];
    bool unturned[TN__MAX_LAYERS]; /* the layers that go without the others' RoPE */
} tn__architecture;

struct tn__network;

struct tn__family {
    const char *in_gguf, *in_folder; /* general.architecture and model_type: spellings between bars, or NULL */
    tn__naming naming;
    const tn__default *defaults;
    /* Fills in all but the counts of layers, tokens and positions, and the width. */
    void (*read)(tn__settings *settings, tn__architecture *architecture);
    /* Gives the logits, or the embeddings. */
    tn_value_id (*build)(struct tn__network *network);
};

extern const tn__family tn__bert, tn__deepseek2, tn__deepseek3, tn__gemma2, tn__gemma3, tn__gemma4, tn__glm4,
    tn__glm4_lite, tn__gpt2, tn__gpt_neox, tn__gpt_oss, tn__granite, tn__granite_hybrid, tn__granite_moe, tn__lfm2,
    tn__llama, tn__mamba, tn__mamba2, tn__mistral, tn__mistral3, tn__mixtral, tn__nemotron, tn__phi2, tn__phi3,
    tn__qwen2, tn__qwen3, tn__qwen35, tn__qwen35_moe, tn__qwen3_moe, tn__smollm3;

tn_status tn__read_architecture(const tn_model *model, tn__architecture *architecture, tn_error *error);

/* The counts and sizes of the attention heads. */
void tn__read_heads(tn__settings *settings, tn__architecture *self);

/* `config` is the key that names it. */
int64_t tn__read_activation(tn__settings *settings, const char *config, int64_t absent);

/* What models of Llama's shape have: heads, hidden width, activation, epsilon, biases and a tied output.
 * A hidden width that is set already stands in for one that the file lacks. */
void tn__read_llama_shape(tn__settings *settings, tn__architecture *self);
void tn__read_llama_layers(tn__settings *settings, tn__architecture *self); /* all that but the heads */

/* Reads the base and the scaling into `rope` and `window_rope` alike. RoPE turns whole heads, or `turned` elements
 * of each unless a GGUF says otherwise. `rope.scaling` may be set to the one that a file need not name. */
void tn__read_rope(tn__settings *settings, tn__architecture *architecture, int64_t pairing);
void tn__read_rope_over(tn__settings *settings, tn__architecture *architecture, int64_t pairing, uint32_t turned);

/* The same for a family whose config.json gives the share of a head that turns, or leaves it at `usual`. */
void tn__read_partial_rope(tn__settings *settings, tn__architecture *architecture, int64_t pairing, double usual);

/* The same for the families whose query and key rows conversion to GGUF reorders, so that neighbours turn together.
 */
void tn__read_reordered_rope(tn__settings *settings, tn__architecture *architecture);

/* Gives windowed layers a base of their own, and no scaling. */
void tn__read_window_rope(tn__settings *settings, tn__architecture *architecture);

/* Refuses a config.json that leaves RoPE to defaults, for families whose default is a scaling. */
void tn__require_rope(tn__settings *settings);

/* Settles what depends on the length of the context. Call it before any graph is built. */
void tn__choose_rope(tn__architecture *architecture, uint32_t context_length);

/* YaRN's factor for a query and for a key. */
double tn__yarn_gain(double factor, double weight);

/* What the query at a position is multiplied by. It grows with the number of original contexts before it. */
float tn__query_scale(const tn__architecture *architecture, int32_t position);

/* Whether a setting is a list with an item for each layer. A list of another length is refused. */
bool tn__lists_layers(tn__settings *settings, const tn__architecture *self, const char *gguf, const char *config);

/* Reads the kind of each layer from layer_types, or from a GGUF's key and value heads. False if there is no list.
 */
bool tn__read_layer_kinds(tn__settings *settings, tn__architecture *self);

/* Reads the window and which layers have it. Unless the file says otherwise, all do but every `period`th. */
void tn__read_window(tn__settings *settings, tn__architecture *self, uint32_t period);

bool tn__has_layer(const tn__architecture *self, int kind);

/* Whether the file has a weight for a layer, by its name as in names.h. */
bool tn__has_weight(const tn__settings *settings, const tn__architecture *self, const char *name, uint32_t layer);

/* Leaves their count 0 if there are none. Unless the file says otherwise, each is `hidden_width` wide. */
void tn__read_experts(tn__settings *settings, tn__architecture *self);

/* What the blocks that scan need. `width` is the key of their width in config.json, if that has one. */
void tn__read_scan(tn__settings *settings, tn__architecture *self, const char *width);
void tn__read_mamba2(tn__settings *settings, tn__architecture *self);

#endif
