/* Cutting tokens into steps, and running them. */
#include "engine/context.h"

/* Steps are given to the plan this many at a time, so that its devices can work on several at once. */
#define STEPS_AT_ONCE 64

typedef struct step {
    uint32_t counts[TN__SYMBOL_COUNT];
    int32_t sequence[3], state_slots[4];
    void *data[TN__PORT_COUNT];
} step;

static tn_status check(const tn_context *context, const tn_token *tokens, size_t count, size_t output_count,
                       const float *logits, tn_error *error) {
    uint32_t length = context->placer.subject.most_context, size = context->architecture.vocabulary_size;
    if (output_count > count || (output_count && !logits))
        return TN_FAIL(error, TN_ERROR_INVALID, "logits are wanted for %zu of %zu tokens%s", output_count, count,
                       logits ? "" : ", with nowhere to write them");
    if (count > length - context->token_count)
        return TN_FAIL(error, TN_ERROR_FULL, "%zu more tokens do not fit a context of %u that holds %u", count,
                       length, context->token_count);
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || (uint32_t)tokens[i] >= size)
            return TN_FAIL(error, TN_ERROR_INVALID, "token %zu has the id %d, but the model's ids go from 0 to %u",
                           i, tokens[i], size - 1);
    return TN_OK;
}

static tn_run describe_step(const tn_context *context, uint32_t first, uint32_t end, uint32_t output_count,
                            float *logits, step *out) {
    uint32_t count = end - first, graph = 0;
    *out = (step){.counts = {[TN__TOKENS] = count,
                             [TN__OUTPUTS] = output_count,
                             [TN__SEQUENCES] = 1,
                             [TN__PAGES] = (end - 1) / TN__PAGE_LENGTH + 1},
                  .sequence = {0, (int32_t)count, 0},
                  .state_slots = {0, (int32_t)count, first ? 0 : -1, 0},
                  .data = {[TN__IN_TOKENS] = context->tokens + first,
                           [TN__IN_POSITIONS] = context->counting + first,
                           [TN__IN_SLOTS] = context->counting + first,
                           [TN__IN_SPANS] = context->spans + first,
                           [TN__IN_WINDOW_SPANS] = context->window_spans + first,
                           [TN__IN_STATE_SLOTS] = out->state_slots,
                           [TN__IN_SEQUENCES] = out->sequence,
                           [TN__IN_PAGES] = context->counting,
                           [TN__IN_OUTPUTS] = context->counting + (count - output_count),
                           [TN__OUT_LOGITS] = logits}};
    while (context->placer.graphs[graph]->bounds[TN__TOKENS] < count)
        graph++;
    return (tn_run){sizeof(tn_run), graph, out->counts, out->data};
}

/* Computes the context's tokens from `first` to `last`, with the logits of those from `first_output` on. */
static tn_status compute(const tn_context *context, uint32_t first, uint32_t last, uint32_t first_output,
                         float *logits, tn_error *error) {
    const tn__placer *placer = &context->placer;
    const uint32_t *most = placer->graphs[placer->graph_count - 1]->bounds;
    step steps[STEPS_AT_ONCE];
    tn_run runs[STEPS_AT_ONCE];
    while (first < last) {
        uint32_t count = 0;
        for (uint32_t end; first < last && count < STEPS_AT_ONCE; first = end, count++) {
            uint32_t from = first > first_output ? first : first_output;
            end = last - first < most[TN__TOKENS] ? last : first + most[TN__TOKENS];
            end = end < from + most[TN__OUTPUTS] ? end : from + most[TN__OUTPUTS];
            uint32_t outputs = end > from ? end - from : 0;
            float *rows =
                outputs ? logits + (size_t)(from - first_output) * context->architecture.vocabulary_size : NULL;
            runs[count] = describe_step(context, first, end, outputs, rows, &steps[count]);
        }
        TN_TRY(tn_plan_run(placer->plan, runs, count, error));
    }
    return TN_OK;
}

/* The cache went with the device, but the tokens are still here. */
static tn_status recover(tn_context *context, uint32_t last, uint32_t first_output, float *logits, tn_error *cause,
                         tn_error *error) {
    tn_error first_cause = *cause;
    tn_status status = TN_ERROR_DEVICE_LOST;
    while (status != TN_OK && context->placer.plan && tn__context_drop_lost(context, cause)) {
        status = tn_context_load(context, cause);
        if (status == TN_OK)
            status = compute(context, 0, last, first_output, logits, cause);
    }
    if (status == TN_OK)
        return TN_OK;
    uint32_t lost = context->token_count;
    context->token_count = 0;
    return TN_FAIL(error, TN_ERROR_DEVICE_LOST,
                   "%s; the %u tokens of the context are lost, as it cannot be rebuilt: %s", first_cause.message,
                   lost, cause->message);
}

static bool lost_a_device(const tn_context *context) {
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t d = 0; tn_plan_get_usage(context->placer.plan, d, &usage, NULL) == TN_OK; d++)
        if (usage.failure == TN_ERROR_DEVICE_LOST)
            return true;
    return false;
}

static tn_status append(tn_context *context, uint32_t last, uint32_t first_output, float *logits, tn_error *error) {
    tn_error cause;
    TN_TRY(tn_context_load(context, error));
    tn_status status = compute(context, context->token_count, last, first_output, logits, &cause);
    if (status != TN_OK && !lost_a_device(context))
        return TN_FAIL(error, status, "%s", cause.message);
    if (status != TN_OK)
        TN_TRY(recover(context, last, first_output, logits, &cause, error));
    context->token_count = last;
    return TN_OK;
}

tn_status tn_context_decode(tn_context *context, const tn_token *tokens, size_t count, size_t output_count,
                            float *logits, tn_error *error) {
    TN_TRY(check(context, tokens, count, output_count, logits, error));
    uint32_t first = context->token_count, last = first + (uint32_t)count;
    for (uint32_t i = first; i < last; i++) {
        context->tokens[i] = tokens[i - first];
        context->counting[i] = (int32_t)i;
        context->spans[i][1] = (int32_t)(context->architecture.bidirectional ? last : i + 1);
        context->window_spans[i][0] =
            i < context->architecture.window ? 0 : (int32_t)(i + 1 - context->architecture.window);
        context->window_spans[i][1] = (int32_t)i + 1;
    }
    /* Whatever plan is made on the way has to hold these tokens. */
    uint32_t *least = &context->placer.subject.least_context, usual = *least;
    *least = last > usual ? last : usual;
    tn_status status = append(context, last, last - (uint32_t)output_count, logits, error);
    *least = usual;
    return status;
}

void tn_context_truncate(tn_context *context, uint32_t count) {
    if (count < context->token_count)
        context->token_count = count;
}
