#include <math.h>
#include <tenon/sampler.h>

void tn_logprobs(const float *logits, uint32_t vocabulary_size, tn_token token, float *logprob, uint32_t best_count,
                 tn_token *best_tokens, float *best_logprobs) {
    float highest = -INFINITY;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < vocabulary_size; i++) {
        highest = logits[i] > highest ? logits[i] : highest;
        if (kept == best_count && (!kept || !(logits[i] > best_logprobs[kept - 1])))
            continue;
        uint32_t at = kept < best_count ? kept++ : kept - 1;
        for (; at && logits[i] > best_logprobs[at - 1]; at--) {
            best_logprobs[at] = best_logprobs[at - 1];
            best_tokens[at] = best_tokens[at - 1];
        }
        best_logprobs[at] = logits[i];
        best_tokens[at] = (tn_token)i;
    }
    double sum = 0;
    for (uint32_t i = 0; i < vocabulary_size; i++)
        sum += logits[i] == highest ? 1 : expf(logits[i] - highest);
    float shift = (float)log(sum);
    for (uint32_t i = 0; i < kept; i++)
        best_logprobs[i] = (best_logprobs[i] == highest ? 0 : best_logprobs[i] - highest) - shift;
    if (logprob && (uint32_t)token < vocabulary_size)
        *logprob = (logits[token] == highest ? 0 : logits[token] - highest) - shift;
}
