/* A converted model is a generated GGUF file: a header in memory, and a recipe for each tensor, which makes its
 * bytes from the source's as they are read. */
#ifndef TENON_CONVERT_CONVERSION_H
#define TENON_CONVERT_CONVERSION_H

#include "formats/gguf_writer.h"
#include "formats/mixes.h"
#include "models/weights.h"
#include "quantize/quantize.h"

/* A stretch of a recipe's elements: a weight of the source's graph, or else bytes of a file or of memory. */
typedef struct tn__stretch {
    uint64_t element_count;
    const tn_source *weight;
    const tn__file *file;
    uint64_t offset; /* in the file */
    float *values;   /* owned */
} tn__stretch;

/* Moves runs of `run` elements: in each `period` of them, place i takes the run at `places[i]`. Either a run is
 * whole rows, or a period lies within one. */
typedef struct tn__shuffle {
    uint64_t run;
    uint32_t period;
    uint32_t *places; /* owned; NULL if nothing moves */
} tn__shuffle;

typedef struct tn__recipe {
    tn__tensor tensor; /* owns its name; its offset is from the end of the header */
    tn_type source_type;
    tn__stretch *stretches; /* end to end */
    uint32_t stretch_count;
    tn__shuffle shuffle;
    tn__importance importance;
} tn__recipe;

typedef struct tn__conversion {
    tn_model *source;
    tn_convert_options options; /* only the numbers outlive tn_model_convert() */
    const tn__mix *mix;
    tn__recipe *recipes;
    size_t recipe_count;
    float *output_importance;
    struct tn__reading *reading; /* of a folder */
    /* Used until the header is made and checked. */
    const struct tn__convention *convention;
    struct tn_tokenizer *tokenizer;
    tn__mix_subject subject;
    tn__gguf_writer writer;
} tn__conversion;

/* The new recipe is all zeros but for a copy of the name, and is valid until the next call. NULL without memory. */
tn__recipe *tn__add_recipe(tn__conversion *self, const char *name);
tn_status tn__add_stretch(tn__recipe *recipe, tn__stretch stretch, tn_error *error);
void tn__free_recipe(tn__recipe *recipe);

/* Logs a line, headed by the source's path. */
TN_PRINTF(3) void tn__note(const tn__conversion *self, tn_log_level level, const char *format, ...);

/* Each fills the recipes, with the types that tensors outside a mix have, the subject and the keys. */
tn_status tn__plan_from_gguf(tn__conversion *self, tn_error *error);
tn_status tn__plan_from_folder(tn__conversion *self, tn_error *error);

/* Gives the output table its importance, from the norm before it. */
tn_status tn__weigh_output(tn__conversion *self, tn_error *error);

/* The `generate` of the file, whose `generator` is the conversion. */
tn_status tn__generate_converted(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error);

static inline uint64_t tn__element_count(const tn__tensor *tensor) {
    uint64_t count = 1;
    for (uint32_t i = 0; i < tensor->rank; i++)
        count *= tensor->dims[i];
    return count;
}

#endif
