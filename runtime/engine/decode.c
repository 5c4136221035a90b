/* Decoding a batch in rounds. A round takes what the prefix cache can give, cuts as much of the rest into steps as
 * may be run together, runs them, and gives the cache what they made. */
#include <stdlib.h>

#include "engine/context.h"

/* Recurrent layers leave checkpoints at the last page of a prompt, and at these distances before it. */
enum { NEAR_THE_END = 128 };
static const uint32_t checkpoint_distances[] = {0, NEAR_THE_END, 1024, 8192};

static bool have_same_past(const tn__sequence *a, const tn__sequence *b) {
    uint32_t pages = a->count / TN__PAGE_LENGTH;
    return a->count == b->count && a->count % TN__PAGE_LENGTH == 0 && a->salt == b->salt &&
           (pages == 0 || a->tables[TN__FULL][pages - 1] == b->tables[TN__FULL][pages - 1]);
}

static void find_leader(const tn__sorted_batch *batch, tn__strand *strand) {
    for (tn__strand *other = batch->strands; other < strand && strand->quiet_count >= TN__PAGE_LENGTH; other++) {
        uint32_t same = 0, most = tn__least(strand->quiet_count, other->plain_count);
        if (most < strand->led + TN__PAGE_LENGTH ||
            !have_same_past(strand->append.sequence, other->append.sequence))
            continue;
        while (same < most && batch->tokens[strand->first + same] == batch->tokens[other->first + same])
            same++;
        if (tn__page_start(same) > strand->led) {
            strand->leader = other;
            strand->led = tn__page_start(same);
        }
    }
}

static void stop_at(tn__strand *strand, int64_t tokens) {
    if (tokens > strand->done && tokens < strand->stop)
        strand->stop = (uint32_t)tokens;
}

/* More is to come after a piece of a prompt that ends with a page, or after a token of a reply. */
static bool is_on_the_way(const tn__strand *strand) {
    return strand->count == 1 || (strand->quiet_count == strand->count &&
                                  (strand->append.count_before + strand->count) % TN__PAGE_LENGTH == 0);
}

/* Also where it parts from what the cache has, since others may too. */
static void stop_for_checkpoints(tn__strand *strand) {
    uint32_t before = strand->append.count_before, end = before + strand->quiet_count;
    stop_at(strand, strand->matched);
    if (is_on_the_way(strand))
        return;
    for (size_t i = 0; i < sizeof checkpoint_distances / sizeof *checkpoint_distances; i++)
        stop_at(strand, (int64_t)tn__page_start(end) - checkpoint_distances[i] - before);
}

/* Refuses at once a batch that is sure not to fit. */
static tn_status prepare_round(tn_context *context, tn_error *error) {
    tn__sorted_batch *batch = &context->batch;
    tn__memory *memory = &context->memory;
    uint64_t pages = 0;
    for (tn__strand *strand = batch->strands; strand < batch->strands + batch->strand_count; strand++) {
        tn__sequence *sequence = strand->append.sequence;
        uint32_t before = strand->append.count_before;
        if (strand->leader && strand->leader->done >= strand->led)
            strand->leader = NULL;
        if (strand->done + TN__PAGE_LENGTH <= strand->quiet_count) {
            strand->matched =
                strand->done + tn__reuse(memory, sequence, batch->tokens + strand->first + strand->done,
                                         strand->quiet_count - strand->done);
            strand->done = sequence->count - before;
        }
        strand->stop = strand->leader ? strand->done : strand->count;
        if (strand->leader)
            stop_at(strand->leader, strand->led);
        if (memory->has[TN__RECURRENT])
            stop_for_checkpoints(strand);
        pages += tn__pages_for(before + strand->count) -
                 tn__pages_for(before + tn__most(strand->done, tn__most(strand->matched, strand->led)));
    }
    return pages > tn__pool_room(&memory->pools[TN__FULL]) && !context->architecture.bidirectional
               ? tn__refuse_full(memory, TN__FULL, error)
               : TN_OK;
}

/* False if the round must end with this step. If it is empty for want of memory, `status` says so. */
static bool fill_step(tn_context *context, tn_status *status, tn_error *error) {
    tn__sorted_batch *batch = &context->batch;
    bool goes_on = true;
    for (tn__strand *strand = batch->strands; strand < batch->strands + batch->strand_count; strand++) {
        uint32_t count = tn__step_room(context, strand, strand->stop - strand->done);
        if (count == 0)
            continue;
        /* With no room for it all, less may do: what it fills may be found in the cache, or leave the window. */
        while ((*status = tn__step_add(context, strand, count, error)) != TN_OK && count > 1 &&
               context->steps.count == 0 && !context->architecture.bidirectional)
            count /= 2;
        goes_on &= *status == TN_OK && (strand->done < strand->stop || strand->done == strand->count);
    }
    for (uint32_t s = 0; context->architecture.bidirectional && s < batch->strand_count; s++)
        tn__drop_entries(&context->memory, batch->strands[s].append.sequence, 0);
    return tn__step_close(context) && goes_on && !context->steps.scattered;
}

static tn_status run_rounds(tn_context *context, tn_error *error) {
    tn__sorted_batch *batch = &context->batch;
    const tn_batch *given = &batch->given;
    for (uint32_t done = 0, most = tn__steps_at_once(context); done < given->count;) {
        tn_status status = TN_OK;
        tn_error shortage;
        TN_TRY(prepare_round(context, error));
        uint32_t left = 0;
        for (const tn__strand *strand = batch->strands; strand < batch->strands + batch->strand_count; strand++)
            left += strand->stop - strand->done;
        context->steps.most_tokens = tn__step_tokens(context, left);
        while (fill_step(context, &status, &shortage) && context->steps.count < most)
            continue;
        if (status != TN_OK && context->steps.count == 0)
            return TN_FAIL(error, status, "%s", shortage.message);
        if (context->steps.count)
            TN_TRY(tn__steps_run(context, error));
        done = 0;
        for (tn__strand *strand = batch->strands; strand < batch->strands + batch->strand_count; strand++) {
            tn__confirm(&context->memory, &strand->append, is_on_the_way(strand) && strand->done == strand->count);
            done += strand->done;
        }
        if (given->progress && given->progress(given->progress_user, "tokens", done, given->count))
            return TN_FAIL(error, TN_ERROR_CANCELLED, "the decode was cancelled");
    }
    return TN_OK;
}

/* What lets the end of a prompt be edited may have been made by its earlier pieces. */
static void keep_end_of_prompt(tn__memory *memory, const tn__strand *strand) {
    const tn__sequence *sequence = strand->append.sequence;
    uint32_t end = sequence->plain_count;
    if (strand->plain_count && !is_on_the_way(strand))
        tn__keep_checkpoints(memory, sequence, end - tn__least(end, NEAR_THE_END), end);
}

static tn_status append(tn_context *context, const tn_batch *given, bool watched, tn_error *error) {
    tn__sorted_batch *batch = &context->batch;
    tn__memory *memory = &context->memory;
    uint32_t begun = 0;
    tn_status status = tn__sort_batch(context, given, watched, error);
    while (status == TN_OK && begun < batch->strand_count) {
        tn__strand *strand = &batch->strands[begun];
        status = tn__begin_append(memory, &memory->sequences[strand->id], &strand->append, error);
        begun += status == TN_OK;
        if (status == TN_OK)
            find_leader(batch, strand);
    }
    if (status == TN_OK)
        status = run_rounds(context, error);
    for (uint32_t s = 0; s < begun && status == TN_OK; s++)
        keep_end_of_prompt(memory, &batch->strands[s]);
    while (begun)
        tn__end_append(memory, &batch->strands[--begun].append, status == TN_OK);
    return status;
}

tn_status tn__settle(tn_context *context, uint32_t id, const tn_batch *cause, tn_error *error) {
    tn__sequence *sequence = &context->memory.sequences[id];
    TN_TRY(tn__check_sequence(context, id, error));
    if (sequence->owed_count == 0)
        return TN_OK;
    TN_TRY(tn_context_load(context, error));
    uint32_t count = sequence->owed_count, *ids = malloc(count * sizeof *ids);
    if (!ids)
        return TN_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < count; i++)
        ids[i] = id;
    tn_batch owed = {.count = count,
                     .tokens = sequence->owed,
                     .sequences = ids,
                     .progress = cause ? cause->progress : NULL,
                     .progress_user = cause ? cause->progress_user : NULL};
    sequence->owed_count = 0;
    tn_status status = append(context, &owed, false, error);
    sequence->owed_count = status == TN_OK ? 0 : count;
    free(ids);
    return status;
}

static tn_status decode(tn_context *context, const tn_batch *given, tn_error *error) {
    TN_TRY(tn__load_for(context, given->count, error));
    for (uint32_t i = 0; i < given->count; i++)
        TN_TRY(tn__settle(context, tn__sequence_id(given, i), given, error));
    return append(context, given, context->watch != NULL, error);
}

tn_status tn_context_decode(tn_context *context, const tn_batch *batch, tn_error *error) {
    tn_batch given = {.size = sizeof given};
    TN_TRY(tn__accept_sized(&given, batch, "tn_batch", error));
    TN_TRY(tn__check_batch(context, &given, error));
    TN__RECOVERING(context, given.count, error, decode(context, &given, &cause));
}
