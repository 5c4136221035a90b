/* The kinds of node that the self-test tells apart, and the cases that try them. */
#ifndef TENON_CONFORMANCE_VARIANT_H
#define TENON_CONFORMANCE_VARIANT_H

#include "conformance/case.h"

/* What picks a kernel. It has no padding, and is compared as bytes. */
typedef struct tn__variant {
    tn_op op;
    tn_type type, value_type;
    uint32_t choice, extra, group, head_size, value_size, pair_count, page_length, state_size, capped, wide,
        streamed, biased, latent, in_order;
} tn__variant;

tn__variant tn__variant_of(const tn_graph *graph, const tn_node *node);

/* With one token, or with `many`. */
tn__case tn__case_of(tn__variant of, bool many);

#endif
