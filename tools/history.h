/* What `run` does with its sequence besides appending to it. */
#ifndef TENON_TOOLS_HISTORY_H
#define TENON_TOOLS_HISTORY_H

#include "job.h"

/* Free `*tokens` with free(), after a failure too. */
tn_status read_sequence(const job *self, tn_sequence_info *info, tn_token **tokens, tn_error *error);

/* Restores what the file has of the prompt. If the file is to be written, computes the rest but for the last token,
 * and saves that. The sequence ends up with `held` tokens. */
tn_status use_prompt_cache(job *self, size_t *held, tn_error *error);

/* Forgets the older half of what follows the tokens to keep. */
tn_status shift_context(job *self, tn_error *error);

#endif
