/* The chains of ops that models have, for tn__case.chain. Their weights have the case's `type`, and their caches
 * its `value_type`. */
#ifndef TENON_CONFORMANCE_CHAINS_H
#define TENON_CONFORMANCE_CHAINS_H

#include "conformance/trial.h"

/* Pieces of a layer, short enough to keep the tolerance of one product: norm, queries, keys and values; norm and a
 * gated activation of `height`; a product and residual. With `extra` the products have biases. */
void tn__chain_projections(tn__trial *trial);
void tn__chain_gate(tn__trial *trial);
void tn__chain_residual(tn__trial *trial);

/* Norm, queries, keys and values, RoPE if there are pairs, scatter, attention, output and residual. With `extra`,
 * as in tn__chain_hidden(), the norm is a LAYER_NORM and all has a bias. With a cap, the queries, the keys and
 * the output are normalised too. */
void tn__chain_attention(tn__trial *trial);

/* DeepSeek's attention to a compressed cache, with a matrix for each head before and after it. */
void tn__chain_latent(tn__trial *trial);

/* Norm, a hidden layer of `height`, and residual. It is gated unless it has biases. */
void tn__chain_hidden(tn__trial *trial);

/* One table of `height` rows gives the embeddings, and then the logits of some tokens. */
void tn__chain_tied(tn__trial *trial);

/* Results that are read by more than the node that would fuse with them, and twice by one node. */
void tn__chain_shared(tn__trial *trial);

/* Norm, routing, gated hidden layers of the chosen experts, their sum and residual. */
void tn__chain_experts(tn__trial *trial);

/* The two generations of Mamba's mixer, with convolutions of `height` taps. */
void tn__chain_mamba(tn__trial *trial);
void tn__chain_mamba2(tn__trial *trial);

/* Attention to a cache whose rows have been copied bit for bit, or whose keys have been turned where they lie. */
void tn__chain_copied(tn__trial *trial);
void tn__chain_shifted(tn__trial *trial);

#endif
