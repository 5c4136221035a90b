/* Cutting tokens into steps, and running them. */
#include "engine/context.h"

static tn_status check(const tn_context *context, const tn_token *tokens, size_t count, size_t output_count,
                       const float *logits, tn_error *error) {
    const tn_context_info *info = &context->info;
    if (output_count > count || (output_count && !logits))
        return TN_FAIL(error, TN_ERROR_INVALID, "logits are wanted for %zu of %zu tokens%s", output_count, count,
                       logits ? "" : ", with nowhere to write them");
    if (count > info->context_length - info->token_count)
        return TN_FAIL(error, TN_ERROR_FULL, "%zu more tokens do not fit a context of %u that holds %u", count,
                       info->context_length, info->token_count);
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || (uint32_t)tokens[i] >= info->vocabulary_size)
            return TN_FAIL(error, TN_ERROR_INVALID, "token %zu has the id %d, but the model's ids go from 0 to %u",
                           i, tokens[i], info->vocabulary_size - 1);
    return TN_OK;
}

static tn_status step(tn_context *context, const tn_token *tokens, uint32_t count, uint32_t position,
                      uint32_t output_count, float *logits, tn_error *error) {
    for (uint32_t i = 0; i < count; i++) {
        context->positions[i] = (int32_t)(position + i);
        context->spans[i][1] = (int32_t)(position + i + 1);
    }
    for (uint32_t i = 0; i < output_count; i++)
        context->outputs[i] = (int32_t)(count - output_count + i);
    int32_t sequence[3] = {0, (int32_t)count, 0};
    const uint32_t counts[TN__SYMBOL_COUNT] = {[TN__TOKENS] = count,
                                               [TN__OUTPUTS] = output_count,
                                               [TN__SEQUENCES] = 1,
                                               [TN__PAGES] = (position + count - 1) / TN__PAGE_LENGTH + 1};
    void *const data[TN__PORT_COUNT] = {
        [TN__IN_TOKENS] = (void *)tokens,    [TN__IN_POSITIONS] = context->positions,
        [TN__IN_SLOTS] = context->positions, [TN__IN_SPANS] = context->spans,
        [TN__IN_SEQUENCES] = sequence,       [TN__IN_PAGES] = context->pages,
        [TN__IN_OUTPUTS] = context->outputs, [TN__OUT_LOGITS] = logits};
    uint32_t size_class = 0;
    while (context->graphs[size_class]->bounds[TN__TOKENS] < count)
        size_class++;
    return tn_plan_run(context->plan, &(tn_run){sizeof(tn_run), size_class, counts, data}, 1, error);
}

tn_status tn_context_decode(tn_context *context, const tn_token *tokens, size_t count, size_t output_count,
                            float *logits, tn_error *error) {
    TN_TRY(check(context, tokens, count, output_count, logits, error));
    TN_TRY(tn_context_load(context, error));
    const uint32_t *most = context->graphs[context->class_count - 1]->bounds;
    const size_t first_output = count - output_count;
    for (size_t first = 0, end; first < count; first = end) {
        size_t from = first > first_output ? first : first_output;
        end = count - first < most[TN__TOKENS] ? count : first + most[TN__TOKENS];
        if (end > from + most[TN__OUTPUTS])
            end = from + most[TN__OUTPUTS];
        size_t outputs = end > from ? end - from : 0;
        TN_TRY(step(context, tokens + first, (uint32_t)(end - first), context->info.token_count + (uint32_t)first,
                    (uint32_t)outputs,
                    outputs ? logits + (from - first_output) * context->info.vocabulary_size : NULL, error));
    }
    context->info.token_count += (uint32_t)count;
    return TN_OK;
}

void tn_context_truncate(tn_context *context, uint32_t count) {
    if (count < context->info.token_count)
        context->info.token_count = count;
}
