/* What the sampling flags ask for. */
#ifndef TENON_TOOLS_SAMPLING_H
#define TENON_TOOLS_SAMPLING_H

#include "job.h"

/* One value of --logit-bias. */
tn_status parse_bias(const char *text, uint32_t vocabulary_size, tn_token *token, float *value, tn_error *error);

/* That of --seed, or a new one at each call. */
uint64_t choose_seed(const options *given);

/* All but the seed, the biases and the grammar. The context must be open. */
tn_sampler_options sampling_from_flags(const job *self);

/* usual_context(), with as many ranked logits as the flags need. */
tn_context_options context_for_sampling(const job *self);

#endif
