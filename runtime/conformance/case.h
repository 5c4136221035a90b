/* A case: what to build and run on a device, to compare with the reference. */
#ifndef TENON_CONFORMANCE_CASE_H
#define TENON_CONFORMANCE_CASE_H

#include <stdbool.h>
#include <tenon/graph.h>

#include "conformance/data.h"

#define TN__MAX_STEPS 12
#define TN__MAX_SEQUENCES 64

typedef struct tn__trial tn__trial;

/* Each op reads the fields that apply to it. */
typedef struct tn__case {
    tn_op op;                        /* 0 for a chain */
    void (*chain)(tn__trial *trial); /* adds the nodes of a chain */
    tn_type type;                    /* of the weight, the table or the keys */
    tn_type value_type;
    tn__pattern pattern; /* of the first input */

    uint32_t width;  /* of a row; rounded up to whole blocks */
    uint32_t height; /* rows of a weight or table; taps of a convolution */
    /* Elements normalised together, 0 for a row; query heads to a cache head; heads to a scan's b. */
    uint32_t group;
    uint32_t choice; /* ACTIVATION, PAIRING, SHARING or GROUPING */
    bool extra;      /* a bias, a factor, one row for b, a SCALE, a row for each expert, or rates[H, Z] */
    bool exposed;    /* the intermediates of a chain are outputs too */
    bool mixed;      /* the last of the products that share an input has another type */
    bool biased;     /* with sinks, a bias for each expert, or a bias on the merits of experts */
    bool latent;     /* the keys are the values too */
    float cap;
    uint32_t head_count, head_size, value_size, pair_count, page_length, state_size;
    uint32_t start;                      /* of a slice */
    uint32_t expert_count, chosen_count; /* with none chosen, each token takes all in order */
    uint32_t kept_groups;                /* of `group` experts each */

    uint32_t sequence_count; /* the most in a step; 0 stands for 1 */
    uint32_t past;           /* the position at which the first sequence begins; the others begin earlier */
    uint32_t window;         /* the most entries that a token attends to; 0 for all */
    bool stale;              /* the cache begins as NaN and infinity, and no span reaches before `past` */

    /* One graph, bounded by the largest of these, is run at each count of tokens in turn. */
    uint32_t bound, step_count;
    uint32_t tokens[TN__MAX_STEPS];
} tn__case;

#define TN__STEPS(...) .tokens = {__VA_ARGS__}, .step_count = sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

#endif
