/* Embedding texts in batches, and pooling their tokens. */
#include <stdlib.h>
#include <tenon/embedding.h>
#include <tenon/sequence.h>

#include "engine/context.h"

typedef struct embedder {
    tn_context *context;
    tn_context_info info;
    tn_pooling pooling;
    /* For each token of a batch. */
    uint32_t *sequences, *outputs;
    float *states; /* only to take their mean */
} embedder;

static void average(const float *states, uint32_t count, size_t width, float *mean) {
    for (size_t i = 0; i < width; i++) {
        double sum = 0;
        for (uint32_t token = 0; token < count; token++)
            sum += states[token * width + i];
        mean[i] = (float)(sum / count);
    }
}

static tn_status embed_batch(const embedder *self, const tn_token *tokens, const uint32_t *lengths, uint32_t count,
                             float *rows, tn_error *error) {
    tn_batch batch = {.size = sizeof batch,
                      .tokens = tokens,
                      .sequences = self->sequences,
                      .outputs = self->outputs,
                      .logits = self->states ? self->states : rows};
    for (uint32_t text = 0; text < count; text++) {
        for (uint32_t i = 0; i < lengths[text]; i++, batch.count++) {
            self->sequences[batch.count] = text;
            if (self->pooling == TN_POOLING_CLS ? i == 0
                                                : self->pooling != TN_POOLING_LAST || i + 1 == lengths[text])
                self->outputs[batch.output_count++] = batch.count;
        }
    }
    TN_TRY(tn_context_decode(self->context, &batch, error));
    size_t width = self->info.width;
    for (size_t text = 0, first = 0; self->states && text < count; first += lengths[text++])
        average(self->states + first * width, lengths[text], width, rows + text * width);
    return TN_OK;
}

/* A batch is a step's worth of texts, or one that is longer. It shrinks if the context turns out to be full. */
static tn_status embed_all(const embedder *self, const tn_token *tokens, const uint32_t *lengths, uint32_t count,
                           float *rows, tn_error *error) {
    for (uint32_t most = self->info.sequence_count; count;) {
        uint32_t taken = 1;
        size_t total = lengths[0];
        while (taken < count && taken < most && total + lengths[taken] <= self->info.step_tokens)
            total += lengths[taken++];
        tn_status status = embed_batch(self, tokens, lengths, taken, rows, error);
        TN_TRY(tn_sequence_clear(self->context, TN_ALL_SEQUENCES, 0, error));
        if (status == TN_ERROR_FULL && taken > 1) {
            most = taken / 2;
            continue;
        }
        TN_TRY(status);
        rows += (self->pooling == TN_POOLING_NONE ? total : taken) * self->info.width;
        tokens += total;
        lengths += taken;
        count -= taken;
    }
    return TN_OK;
}

static tn_status check_length(const embedder *self, uint32_t length, uint32_t index, uint32_t count,
                              tn_error *error) {
    bool in_one_step = self->context->architecture.bidirectional,
         unusable = !length || length > self->info.longest_sequence;
    uint32_t most = unusable      ? self->info.longest_sequence
                    : in_one_step ? self->info.step_tokens
                                  : self->info.context_length;
    if (length && length <= most)
        return TN_OK;
    return TN_FAIL(error, TN_ERROR_INVALID, "text %u of %u has %u tokens, but must have 1 to %u%s", index + 1,
                   count, length, most,
                   unusable      ? ""
                   : in_one_step ? "; raise -ub"
                                 : "; raise -c");
}

tn_status tn_context_embed(tn_context *context, const tn_token *tokens, const uint32_t *lengths, uint32_t count,
                           tn_pooling pooling, float *rows, tn_error *error) {
    embedder self = {.context = context, .info.size = sizeof self.info, .pooling = pooling};
    TN_TRY(tn_context_load(context, error));
    tn_context_get_info(context, &self.info);
    if (pooling > TN_POOLING_LAST)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no pooling %u", pooling);
    if (!self.info.gives_embeddings)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "the context gives logits; make it with TN_CONTEXT_GIVES_EMBEDDINGS");
    size_t room = self.info.step_tokens;
    for (uint32_t i = 0; i < count; i++) {
        TN_TRY(check_length(&self, lengths[i], i, count, error));
        room = lengths[i] > room ? lengths[i] : room;
    }
    TN_TRY(tn_sequence_clear(context, TN_ALL_SEQUENCES, 0, error));
    self.sequences = malloc(room * sizeof *self.sequences);
    self.outputs = malloc(room * sizeof *self.outputs);
    self.states = pooling == TN_POOLING_MEAN ? malloc(room * self.info.width * sizeof *self.states) : NULL;
    tn_status status = self.sequences && self.outputs && (self.states || pooling != TN_POOLING_MEAN)
                           ? embed_all(&self, tokens, lengths, count, rows, error)
                           : TN_FAIL_MEMORY(error);
    free(self.sequences);
    free(self.outputs);
    free(self.states);
    return status;
}
