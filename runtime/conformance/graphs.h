/* The chains of ops that models have, for tn__case.chain. Their weights have the case's `type`, and their caches
 * its `value_type`. */
#ifndef TENON_CONFORMANCE_GRAPHS_H
#define TENON_CONFORMANCE_GRAPHS_H

#include "conformance/trial.h"

/* Norm, queries, keys and values, RoPE if there are pairs, scatter, attention, output and residual. With `extra`,
 * as in the next two, the norm is a LAYER_NORM and all has a bias. */
void tn__chain_attention(tn__trial *trial);

/* Norm, a hidden layer of `height`, and residual. It is gated if its activation is SiLU. */
void tn__chain_hidden(tn__trial *trial);

/* One table of `height` rows gives the embeddings, and then the logits of some tokens. */
void tn__chain_tied(tn__trial *trial);

/* Results that are read by more than the node that would fuse with them, and twice by one node. */
void tn__chain_shared(tn__trial *trial);

/* Routing, and gated hidden layers of the chosen experts. */
void tn__chain_experts(tn__trial *trial);

#endif
