/* The types that a model can be converted to. Most are mixes, which give finer types to the tensors that suffer
 * most. Each tensor gets the type that llama-quantize gives it without an importance matrix, so that a name such as
 * Q4_K_M means one size, whichever program made the file. */
#ifndef TENON_FORMATS_MIXES_H
#define TENON_FORMATS_MIXES_H

#include "formats/model.h"

/* The layers in which a tensor has a finer type. */
typedef enum tn__layer_rule {
    TN__NO_LAYERS,
    TN__FIRST_TWO,
    TN__FIRST_FOUR,
    TN__FIRST_SIXTEENTH,
    TN__FIRST_EIGHTH,
    TN__SPREAD,     /* the first and the last eighth, and every third layer between */
    TN__IF_GROUPED, /* all, if four or more heads share their keys and values */
} tn__layer_rule;

/* A type of 0 stands for the mix's `most`. */
typedef struct tn__role_types {
    tn_type usual, finer;
    tn__layer_rule rule;
} tn__role_types;

typedef struct tn__mix {
    const char *name, *alias;
    uint32_t file_type; /* general.file_type */
    tn_type most;
    tn__role_types values, down; /* attn_v and ffn_down */
    tn_type attention_output;
    tn_type attention_output_of_eight; /* in a model with eight experts */
} tn__mix;

/* Matches in any letter case. MXFP4 is known only `for_random` weights, as nothing quantises to it. */
tn_status tn__find_mix(const char *name, bool for_random, const tn__mix **mix, tn_error *error);

/* What the choice depends on, beside the tensors. */
typedef struct tn__mix_subject {
    const char *family; /* general.architecture */
    uint32_t layer_count, expert_count;
    uint32_t head_count, cache_head_count; /* in the first layer */
    bool pure;                             /* every matrix gets the mix's `most` */
} tn__mix_subject;

/* Whether a tensor of that GGUF name and shape takes a mix's type. The others are small, and keep their own. */
bool tn__takes_mix(const tn__tensor *tensor);

/* Sorts `count` items of `stride` bytes, which each begin with a tn__tensor, by layer and then by name. Then sets
 * the type of those that take the mix, and returns how many have rows that are not whole blocks of its choice.
 * Experts in MXFP4 stay so unless the mix is pure: they were trained in it, and gain nothing from more bits. */
uint64_t tn__apply_mix(const tn__mix *mix, const tn__mix_subject *subject, void *items, size_t count,
                       size_t stride);

#endif
