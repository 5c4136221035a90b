/* The neutral description of a model, and the families that fill it in and build graphs from it. */
#ifndef TENON_MODELS_ARCHITECTURE_H
#define TENON_MODELS_ARCHITECTURE_H

#include <tenon/graph.h>

#include "models/settings.h"

#define TN__MAX_LAYERS 4096
#define TN__MAX_WIDTH (1u << 20)
#define TN__MAX_HEAD_SIZE 4096
#define TN__MAX_VOCABULARY (1u << 24)
#define TN__MAX_CONTEXT (1u << 24)

typedef struct tn__rope {
    uint32_t pair_count; /* 0 if the family has none */
    int64_t pairing;
    double scale;
    float frequencies[TN__MAX_HEAD_SIZE / 2];
} tn__rope;

typedef struct tn__family tn__family;

typedef struct tn__architecture {
    const tn__family *family;
    uint32_t layer_count, width, hidden_width;
    uint32_t head_count, cache_head_count, key_size, value_size;
    uint32_t vocabulary_size;
    uint32_t trained_context;
    bool learned_positions; /* so it cannot go past its trained context */
    bool tied_output;
    bool attention_bias, hidden_bias; /* promised by the settings; a GGUF just has the tensors or not */
    double epsilon;
    double attention_scale; /* 0 for the usual one */
    bool scale_by_layer;    /* the scale is divided by the layer's number, from 1 */
    double attention_cap;   /* 0 for none */
    uint32_t window;        /* the tokens that a windowed layer sees, its own included */
    bool bidirectional;     /* every token sees its whole sequence, so nothing is remembered between calls */
    bool gives_embeddings;  /* it has no output layer: a row of output is `width` long */
    tn__rope rope, window_rope;
} tn__architecture;

/* Tensors go by their GGUF names, less ".weight" or ".bias", with # for the layer. */
typedef struct tn__alias {
    const char *name;
    const char *in_folder; /* the name in a Hugging Face folder; the family's prefix may stand before it */
    bool transposed;       /* there, a weight is stored as [inputs, outputs] */
} tn__alias;

struct tn__network;

struct tn__family {
    const char *name; /* general.architecture and model_type */
    const char *prefix;
    const tn__alias *aliases; /* ends with a NULL name */
    /* Fills in what tn__read_architecture() does not. */
    void (*read)(tn__settings *settings, tn__architecture *architecture);
    /* Gives the logits. */
    tn_value_id (*build)(struct tn__network *network);
};

extern const tn__family tn__llama, tn__gpt2;

tn_status tn__read_architecture(const tn_model *model, tn__architecture *architecture, tn_error *error);

/* Reads the base and the scaling, for heads of `key_size`. */
void tn__read_rope(tn__settings *settings, tn__architecture *architecture);

/* The file's name for a tensor: that of one that exists, if any does. */
typedef struct tn__tensor_name {
    char text[160];
    bool transposed;
} tn__tensor_name;

tn__tensor_name tn__name_tensor(const tn_model *model, const tn__family *family, const char *name, uint32_t layer,
                                const char *suffix);

#endif
