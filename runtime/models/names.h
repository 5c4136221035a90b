/* Finding a family's tensors in a file. They go by their GGUF names, less ".weight" or ".bias", with # for the
 * layer. A name that ends in $ takes no such suffix. */
#ifndef TENON_MODELS_NAMES_H
#define TENON_MODELS_NAMES_H

#include "formats/model.h"

/* How a stored tensor differs from what its name means. */
typedef enum tn__storage {
    TN__PLAIN,
    TN__INPUTS_FIRST, /* a weight is [inputs, outputs] */
    TN__FIRST_HALF,   /* it has twice the rows */
    TN__SECOND_HALF,
    TN__EACH_EXPERT, /* there is one for each expert, whose number * stands for */
    TN__LESS_ONE,    /* a weight is stored less 1; its bias is plain */
    TN__LOG_OF_NEGATIVE,
    TN__HEAD_BY_HEAD, /* each head's query, key and value lie together */
    TN__EVEN_ROWS,    /* it has twice the rows, which take turns */
    TN__ODD_ROWS,
    TN__EVEN_COLUMNS, /* the same, with inputs first */
    TN__ODD_COLUMNS,
    TN__LATENT_KEYS, /* each head has the rows that make its key, which are wanted transposed, then its value's */
    TN__LATENT_VALUES,
} tn__storage;

/* A name may have several aliases, which are tried in order. A list of them ends with a NULL name. */
typedef struct tn__alias {
    const char *name;
    const char *stored; /* spellings between bars */
    tn__storage storage;
} tn__alias;

typedef struct tn__naming {
    const char *prefixes;       /* that may stand before a name in a folder, between bars */
    const tn__alias *in_folder; /* where they differ from those of Llama's kin; may be NULL */
    const tn__alias *in_gguf;   /* may be NULL */
} tn__naming;

typedef struct tn__location {
    char text[160];           /* the file's name; if there is no such tensor, the likeliest one */
    const tn__tensor *tensor; /* or NULL */
    tn__storage storage;
} tn__location;

/* With `naming` NULL, this only spells the name. */
tn__location tn__locate(const tn_model *model, const tn__naming *naming, const char *name, uint32_t layer,
                        uint32_t expert, const char *suffix);

/* The prefixes of a text model that may be part of a multimodal one. */
#define TN__TEXT_PREFIXES "model.|language_model.model.|model.language_model.|language_model."

#define TN__SPELLING_BYTES 96

/* Takes the first of `*spellings`, which stand between bars. False once that is NULL. */
bool tn__next_spelling(const char **spellings, char spelling[TN__SPELLING_BYTES]);

#endif
