/* Writing a Hugging Face folder as a GGUF. The runtime reads the folder as it would to run it: the settings come
 * from its architecture, and the tensors are the weights of its graph. What is left for here is what GGUFs of each
 * family do differently. At the end the result is read back and compared, so no setting is lost in silence. */
#ifndef TENON_CONVERT_EXPORT_H
#define TENON_CONVERT_EXPORT_H

#include <tenon/tokenizer.h>

#include "convert/conversion.h"
#include "models/architecture.h"

/* The way out of every refusal. */
#define TN__RUN_IT "the folder itself runs, and --type quantises it while loading"

/* A model as the runtime understands it. */
typedef struct tn__reading {
    tn__architecture architecture;
    tn_graph *graph;
    tn__weights weights;
} tn__reading;

/* The result refers to `model`, and must be destroyed also after a failure. */
tn_status tn__read_whole(const tn_model *model, tn__reading **reading, tn_error *error);
void tn__reading_destroy(tn__reading *reading);

/* How a family's GGUFs differ from the rest. */
enum {
    TN__LAYER_NORMS = 1 << 0,  /* the epsilon goes by another key */
    TN__LISTS_HEADS = 1 << 1,  /* head_count_kv is a list, with 0 for the layers that do not attend */
    TN__NEVER_TIED = 1 << 2,   /* a tied output is written as a copy of the table */
    TN__ROPE_TENSORS = 1 << 3, /* llama.cpp reads RoPE's divisors */
};

typedef struct tn__convention {
    const char *name; /* general.architecture */
    uint32_t flags;
    /* Every layer has a window but each `window_period`th, unless a list says otherwise. 0 if none can. */
    uint32_t window_period;
    /* Puts the keys and changes the recipes that only this family has. May be NULL. */
    tn_status (*finish)(tn__conversion *self, tn_error *error);
    const char *pre_tokenizer; /* of the names for one way of splitting, the family's own; may be NULL */
    /* Ends of tensors' names, between bars, that llama.cpp does not load the family with, and without. */
    const char *foreign, *needed;
} tn__convention;

/* NULL if the family cannot be written. */
const tn__convention *tn__find_convention(const tn__architecture *architecture);

static inline const tn__architecture *tn__architecture_of(const tn__conversion *self) {
    return &self->reading->architecture;
}

/* Warns of a setting in config.json that the GGUF holds, and that Tenon reads but llama.cpp does not. */
void tn__note_unread(const tn__conversion *self, const char *setting);

/* Puts a list with an item for each layer, which is `matching` for those of that kind. */
void tn__put_by_kind(tn__conversion *self, const char *key, tn__gguf_kind item_kind, int layer_kind,
                     uint32_t matching, uint32_t other);

/* Keys that go with the family's name before them, and the tensors that stand for settings. */
tn_status tn__put_settings(tn__conversion *self, tn_error *error);

/* The layer's key and value heads, as a GGUF gives them. */
uint32_t tn__listed_heads(const tn__conversion *self, uint32_t layer);

/* Gives the recipes the shapes and the order of rows that they have in a GGUF. */
tn_status tn__arrange_tensors(tn__conversion *self, tn_error *error);

/* The next recipe after `previous`, or the first, whose name ends in `ending`. NULL if there is none. */
tn__recipe *tn__next_recipe(const tn__conversion *self, const tn__recipe *previous, const char *ending);

/* Moves the `count` items of `size` rows each that end the recipe's rows, or its columns: from `groups` runs of
 * items to rounds that take one from each run. */
tn_status tn__deal_out(tn__recipe *recipe, bool columns, uint32_t count, uint32_t size, uint32_t groups,
                       tn_error *error);

/* Reorders the rows of queries and keys so that the two halves of each head take turns. */
tn_status tn__pair_neighbours(const tn__conversion *self, tn_error *error);

/* Warns of tensors with or without which llama.cpp refuses the family. */
void tn__check_tensors(const tn__conversion *self);

/* Adds an F32 vector with a copy of `values`. */
tn_status tn__add_vector(tn__conversion *self, const char *name, const float *values, uint32_t count,
                         tn_error *error);

/* Sets the conversion's `tokenizer`, and puts its keys. */
tn_status tn__open_tokenizer(tn__conversion *self, tn_error *error);
tn_status tn__put_vocabulary(tn__conversion *conversion, tn_error *error);

/* `settings` is tokenizer_config.json, or NULL. */
tn_status tn__put_chat_templates(tn__conversion *self, const json_t *settings, tn_error *error);

/* Refuses `result` if it computes anything else than the source, and warns if it tokenizes otherwise. */
tn_status tn__verify(const tn__conversion *self, const tn_model *result, tn_error *error);

#endif
