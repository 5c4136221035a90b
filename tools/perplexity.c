/* llama-perplexity's method: the text is cut into chunks of the context's length, each run from nothing, and the
 * predictions made in the second half of each are scored. A model that wants BOS gets it in place of a chunk's
 * first token. */
#include <math.h>

#include "job.h"

/* Rows of logits held at once. */
enum { OUTPUTS = 128 };

typedef struct tally {
    double sum, squares; /* of the negative log-likelihoods */
    size_t count;
} tally;

static void score(const float *logits, size_t size, tn_token actual, tally *total) {
    float highest = logits[0];
    for (size_t i = 1; i < size; i++)
        highest = logits[i] > highest ? logits[i] : highest;
    double sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += expf(logits[i] - highest);
    double loss = log(sum) + highest - logits[actual];
    *total = (tally){total->sum + loss, total->squares + loss * loss, total->count + 1};
}

static tn_status score_chunk(job *self, tn_token *tokens, size_t length, tally *total, tn_error *error) {
    size_t size = self->info.vocabulary_size;
    if (tn_tokenizer_added_bos(self->tokenizer) != TN_NO_TOKEN)
        tokens[0] = tn_tokenizer_added_bos(self->tokenizer);
    /* The last token is only predicted, so no decode checks it. */
    if ((size_t)tokens[length - 1] >= size)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the tokenizer gives the id %d, but the model has only %zu",
                       tokens[length - 1], size);
    TN_TRY(tn_sequence_clear(self->context, 0, 0, error));
    TN_TRY(decode_tokens(self, tokens, length / 2, 0, error));
    for (size_t first = length / 2; first < length - 1; first += OUTPUTS) {
        size_t count = length - 1 - first < OUTPUTS ? length - 1 - first : OUTPUTS;
        TN_TRY(decode_tokens(self, tokens + first, count, (uint32_t)count, error));
        for (size_t i = 0; i < count; i++)
            if ((size_t)tokens[first + i + 1] < size)
                score(self->logits + i * size, size, tokens[first + i + 1], total);
    }
    return TN_OK;
}

tn_status perplexity_command(job *self, tn_error *error) {
    const options *given = &self->options;
    if (!given->file)
        return TN_FAIL(error, WRONG_CALL, "give the text with -f FILE");
    TN_TRY(read_text(self, false, error));
    TN_TRY(open_model(self, 0, error));
    tn_context_options wanted = usual_context(self);
    wanted.step_outputs = OUTPUTS;
    wanted.best_count = 0;
    TN_TRY(open_context(self, wanted, error));
    TN_TRY(require_logits(self, error));
    TN_TRY(tokenize_text(self, TN_TOKENIZE_ADD_SPECIAL, error));
    size_t length = self->info.context_length, chunk_count = self->token_count / length;
    if (chunk_count == 0)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "%s: it has %zu tokens, and one chunk takes %zu; use a longer text or a smaller -c",
                       strcmp(given->file, "-") == 0 ? "standard input" : given->file, self->token_count, length);
    if (given->chunks > 0 && (size_t)given->chunks < chunk_count)
        chunk_count = (size_t)given->chunks;
    TN_TRY(load_context(self, error));

    tally total = {0};
    for (size_t i = 0; i < chunk_count; i++) {
        TN_TRY(score_chunk(self, self->tokens + i * length, length, &total, error));
        say(TN_LOG_INFO, "chunk %zu of %zu: %.4f so far", i + 1, chunk_count, exp(total.sum / (double)total.count));
    }
    double mean = total.sum / (double)total.count, perplexity = exp(mean);
    double variance = fmax(total.squares / (double)total.count - mean * mean, 0);
    double uncertainty = total.count > 1 ? perplexity * sqrt(variance / (double)(total.count - 1)) : 0;
    if (!isfinite(perplexity) || !isfinite(uncertainty))
        return TN_FAIL(error, TN_ERROR_FORMAT, "the model's logits are not finite; its weights may be damaged");
    if (given->json)
        return print_json(json_pack("{sf sf sI sI}", "perplexity", perplexity, "uncertainty", uncertainty, "chunks",
                                    (json_int_t)chunk_count, "tokens", (json_int_t)total.count),
                          error);
    printf("perplexity %.4f +/- %.4f, over %zu tokens\n", perplexity, uncertainty, total.count);
    return TN_OK;
}
