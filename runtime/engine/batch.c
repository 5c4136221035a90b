#include <stdlib.h>

#include "engine/context.h"

tn_status tn__sorted_batch_start(tn__sorted_batch *batch, uint32_t sequence_count, tn_error *error) {
    batch->strands = calloc(sequence_count, sizeof *batch->strands);
    batch->strand_of = calloc(sequence_count, sizeof *batch->strand_of);
    return batch->strands && batch->strand_of ? TN_OK : TN_FAIL_MEMORY(error);
}

void tn__sorted_batch_release(tn__sorted_batch *batch) {
    free(batch->strands);
    free(batch->strand_of);
    free(batch->places);
}

static tn_status check_outputs(const tn_context *context, const tn_batch *given, tn_error *error) {
    bool ranks = given->best_tokens || given->best_logits;
    if (given->output_count > given->count || (given->output_count && !given->logits && !ranks))
        return TN_FAIL(error, TN_ERROR_INVALID, "outputs are wanted for %u of %u tokens%s", given->output_count,
                       given->count, given->logits || ranks ? "" : ", with nowhere to write them");
    if (ranks && !(given->best_tokens && given->best_logits && context->shape.best_count))
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "ranking takes both best_tokens and best_logits, and a context with a best_count");
    for (uint32_t i = 0; given->outputs && i < given->output_count; i++)
        if (given->outputs[i] >= given->count)
            return TN_FAIL(error, TN_ERROR_INVALID, "output %u is of token %u, but the batch has %u", i,
                           given->outputs[i], given->count);
    return TN_OK;
}

tn_status tn__check_batch(const tn_context *context, const tn_batch *given, tn_error *error) {
    uint32_t size = context->architecture.vocabulary_size;
    if (given->count && !given->tokens == !given->embeddings)
        return TN_FAIL(error, TN_ERROR_INVALID, "a batch has either tokens or embeddings");
    if (given->embeddings && !context->shape.takes_embeddings)
        return TN_FAIL(error, TN_ERROR_INVALID, "embeddings need a context with TN_CONTEXT_TAKES_EMBEDDINGS");
    for (uint32_t i = 0; i < given->count; i++) {
        if (given->tokens && (uint32_t)given->tokens[i] >= size)
            return TN_FAIL(error, TN_ERROR_INVALID, "token %u has the id %d, but the model's ids go from 0 to %u",
                           i, given->tokens[i], size - 1);
        if (tn__sequence_id(given, i) >= context->sequence_count)
            return TN_FAIL(error, TN_ERROR_INVALID, "token %u is of sequence %u, but the context's go from 0 to %u",
                           i, tn__sequence_id(given, i), context->sequence_count - 1);
    }
    return check_outputs(context, given, error);
}

static tn_status make_room(tn__sorted_batch *batch, uint32_t count, tn_error *error) {
    if (count <= batch->capacity)
        return TN_OK;
    uint32_t *all = malloc(5 * sizeof *all * count);
    if (!all)
        return TN_FAIL_MEMORY(error);
    free(batch->places);
    batch->capacity = count;
    batch->places = all;
    batch->tokens = (tn_token *)(all += count);
    batch->positions = (int32_t *)(all += count);
    batch->output_rows = all += count;
    batch->sorted_places = all + count;
    return TN_OK;
}

static void sort(tn__sorted_batch *batch) {
    const tn_batch *given = &batch->given;
    batch->strand_count = 0;
    for (uint32_t i = 0; i < given->count; i++) {
        uint32_t id = tn__sequence_id(given, i), *index = &batch->strand_of[id];
        if (*index >= batch->strand_count || batch->strands[*index].id != id)
            batch->strands[ *index = batch->strand_count++] = (tn__strand){.id = id};
        batch->sorted_places[i] = batch->strands[*index].count++;
    }
    for (uint32_t s = 1; s < batch->strand_count; s++)
        batch->strands[s].first = batch->strands[s - 1].first + batch->strands[s - 1].count;
    for (uint32_t i = 0; i < given->count; i++) {
        uint32_t at = batch->sorted_places[i] += batch->strands[batch->strand_of[tn__sequence_id(given, i)]].first;
        batch->places[at] = i;
        batch->tokens[at] = given->tokens ? given->tokens[i] : TN_NO_TOKEN;
        batch->output_rows[at] = TN__NO_OUTPUT;
    }
}

static tn_status mark_outputs(tn__sorted_batch *batch, tn_error *error) {
    const tn_batch *given = &batch->given;
    for (uint32_t row = 0; row < given->output_count; row++) {
        uint32_t place = given->outputs ? given->outputs[row] : given->count - given->output_count + row;
        uint32_t *marked = &batch->output_rows[batch->sorted_places[place]];
        if (*marked != TN__NO_OUTPUT)
            return TN_FAIL(error, TN_ERROR_INVALID, "outputs %u and %u are both of token %u", *marked, row, place);
        *marked = row;
    }
    return TN_OK;
}

static tn_status check_length(const tn_context *context, const tn__strand *strand, tn_error *error) {
    const tn__memory *memory = &context->memory;
    uint32_t held = memory->sequences[strand->id].count, step = tn__largest_step(context)[TN__TOKENS];
    if (strand->count > memory->longest - held)
        return TN_FAIL(error, TN_ERROR_FULL, "%u more tokens do not fit a context of %u, as sequence %u holds %u",
                       strand->count, memory->longest, strand->id, held);
    if (context->architecture.bidirectional && strand->count > step)
        return TN_FAIL(error, TN_ERROR_FULL,
                       "sequence %u has %u tokens, but an encoder takes it in one step, of at most %u; raise -ub",
                       strand->id, strand->count, step);
    return TN_OK;
}

static tn_status place_tokens(const tn__memory *memory, tn__sorted_batch *batch, tn__strand *strand,
                              tn_error *error) {
    const tn__sequence *sequence = &memory->sequences[strand->id];
    int32_t next = tn__position_after(memory, sequence, sequence->count),
            limit = (int32_t)tn__position_limit(memory);
    bool plain =
        sequence->plain_count == sequence->count && batch->given.tokens && !memory->architecture->bidirectional;
    for (uint32_t i = 0, at = strand->first; i < strand->count; i++, at++) {
        int32_t position = batch->given.positions ? batch->given.positions[batch->places[at]] : next;
        if (position < next || position >= limit)
            return TN_FAIL(error, TN_ERROR_INVALID,
                           "token %u has the position %d, but the next of sequence %u must be from %d and under %d",
                           batch->places[at], position, strand->id, next, limit);
        plain &= position == next;
        strand->plain_count += plain;
        strand->quiet_count +=
            plain && !batch->watched && strand->quiet_count == i && batch->output_rows[at] == TN__NO_OUTPUT;
        batch->positions[at] = position;
        next = position + 1;
    }
    return TN_OK;
}

tn_status tn__sort_batch(tn_context *context, const tn_batch *given, bool watched, tn_error *error) {
    tn__sorted_batch *batch = &context->batch;
    TN_TRY(make_room(batch, tn__most(given->count, tn__largest_step(context)[TN__TOKENS]), error));
    batch->given = *given;
    batch->watched = watched;
    sort(batch);
    TN_TRY(mark_outputs(batch, error));
    for (tn__strand *strand = batch->strands; strand < batch->strands + batch->strand_count; strand++) {
        TN_TRY(check_length(context, strand, error));
        TN_TRY(place_tokens(&context->memory, batch, strand, error));
    }
    return TN_OK;
}
