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

typedef struct tn__rope {
    uint32_t pair_count; /* 0 if the family has none */
    int64_t pairing;
    double scale;
    float frequencies[TN__MAX_HEAD_SIZE / 2];
} tn__rope;

/* What a layer remembers. */
enum { TN__FULL, TN__WINDOWED, TN__RECURRENT };

typedef struct tn__experts {
    uint32_t count, used; /* `count` is 0 if the model has none */
    uint32_t width;
    int64_t sharing;
} tn__experts;

typedef struct tn__recurrence {
    uint32_t taps, width; /* of the convolution, and of the rows that are scanned */
    uint32_t state_size, group_count;
    uint32_t step_count;  /* Mamba's rank of the steps, or Mamba 2's heads */
    double inner_epsilon; /* of the norms on steps, b and c; 0 if there are none */
    bool projection_bias, convolution_bias;
} tn__recurrence;

typedef struct tn__family tn__family;

typedef struct tn__architecture {
    const tn__family *family;
    uint32_t layer_count, width, hidden_width;
    uint32_t head_count, cache_head_count, key_size, value_size; /* 0 if no layer attends */
    uint32_t vocabulary_size;
    uint32_t trained_context;
    bool learned_positions; /* so it cannot go past its trained context */
    bool tied_output;
    bool attention_bias, hidden_bias; /* promised by the settings; a GGUF just has the tensors or not */
    bool fused_attention;             /* queries, keys and values have one tensor, as they may in any GGUF */
    bool head_norms;                  /* each query and key head is normalised before RoPE */
    bool post_norms;                  /* what a block adds to the residual is normalised first */
    int64_t activation;
    double epsilon;
    double embedding_scale, residual_scale, logit_scale, logit_cap; /* each 0 for none */
    double attention_scale;                                         /* 0 for the usual one */
    bool scale_by_layer;   /* the scale is divided by the layer's number, from 1 */
    double attention_cap;  /* 0 for none */
    uint32_t window;       /* the tokens that a windowed layer sees, its own included */
    bool bidirectional;    /* every token sees its whole sequence, so nothing is remembered between calls */
    bool gives_embeddings; /* it has no output layer: a row of output is `width` long */
    tn__rope rope, window_rope;
    tn__experts experts;
    tn__recurrence recurrence;
    uint8_t layer_kinds[TN__MAX_LAYERS];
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

extern const tn__family tn__bert, tn__gemma2, tn__gemma3, tn__gpt2, tn__granite_hybrid, tn__lfm2, tn__llama,
    tn__mamba, tn__mamba2, tn__mistral, tn__mixtral, tn__qwen3_moe;

tn_status tn__read_architecture(const tn_model *model, tn__architecture *architecture, tn_error *error);

/* The counts and sizes of the attention heads. */
void tn__read_heads(tn__settings *settings, tn__architecture *self);

/* `config` is the key that names it. */
int64_t tn__read_activation(tn__settings *settings, const char *config, int64_t absent);

/* What models of Llama's shape have: heads, hidden width, activation, epsilon, biases and a tied output. */
void tn__read_llama_shape(tn__settings *settings, tn__architecture *self);

/* Reads the base and the scaling, for heads of `key_size`, into `rope` and `window_rope` alike. */
void tn__read_rope(tn__settings *settings, tn__architecture *architecture, int64_t pairing);

/* Gives windowed layers a base of their own, and no scaling. */
void tn__read_window_rope(tn__settings *settings, tn__architecture *architecture);

/* Reads the kind of each layer from layer_types, or from a GGUF's key and value heads. False if there is no list.
 */
bool tn__read_layer_kinds(tn__settings *settings, tn__architecture *self);

/* Reads the window and which layers have it. Unless the file says otherwise, all do but every `period`th. */
void tn__read_window(tn__settings *settings, tn__architecture *self, uint32_t period);

bool tn__has_layer(const tn__architecture *self, int kind);

/* Leaves their count 0 if there are none. Unless the file says otherwise, each is `hidden_width` wide. */
void tn__read_experts(tn__settings *settings, tn__architecture *self);

/* What the blocks that scan need. `width` is the key of their width in config.json, if that has one. */
void tn__read_scan(tn__settings *settings, tn__architecture *self, const char *width);
void tn__read_mamba2(tn__settings *settings, tn__architecture *self);

#endif
