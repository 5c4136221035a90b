/* The calls that edit sequences: from ids and positions to the memory's entries. */
#include "engine/context.h"

tn_status tn__check_id(const tn_context *context, uint32_t id, tn_error *error) {
    if (id < context->sequence_count)
        return TN_OK;
    return TN_FAIL(error, TN_ERROR_INVALID, "there is no sequence %u; the context's go from 0 to %u", id,
                   context->sequence_count - 1);
}

tn_status tn__check_sequence(const tn_context *context, uint32_t id, tn_error *error) {
    TN_TRY(tn__check_id(context, id, error));
    if (!context->memory.sequences[id].lost)
        return TN_OK;
    return TN_FAIL(
        error, TN_ERROR_DEVICE_LOST,
        "sequence %u was lost when a device failed, and is not plain tokens that could be computed again; "
        "clear or restore it",
        id);
}

tn_status tn_sequence_get_info(const tn_context *context, uint32_t sequence, tn_sequence_info *info,
                               tn_error *error) {
    TN_TRY(tn__check_sequence(context, sequence, error));
    const tn__memory *memory = &context->memory;
    const tn__sequence *own = &memory->sequences[sequence];
    tn_sequence_info full = {.size = sizeof full,
                             .token_count = own->count + own->owed_count,
                             .plain_count = own->plain_count + own->owed_count,
                             .first_position = own->count        ? *tn__position_at(memory, own, 0)
                                               : own->owed_count ? 0
                                                                 : -1,
                             .last_position =
                                 tn__position_after(memory, own, own->count) + (int32_t)own->owed_count - 1};
    tn_copy_sized(info, &full);
    return TN_OK;
}

tn_status tn_sequence_get_tokens(const tn_context *context, uint32_t sequence, tn_token *tokens, tn_error *error) {
    TN_TRY(tn__check_sequence(context, sequence, error));
    const tn__sequence *own = &context->memory.sequences[sequence];
    tn__read_tokens(&context->memory, own, own->count + own->owed_count, tokens);
    return TN_OK;
}

tn_status tn_sequence_clear(tn_context *context, uint32_t sequence, uint64_t salt, tn_error *error) {
    bool all = sequence == TN_ALL_SEQUENCES;
    TN_TRY(all ? TN_OK : tn__check_id(context, sequence, error));
    for (uint32_t i = all ? 0 : sequence; i < (all ? context->sequence_count : sequence + 1); i++)
        tn__clear(&context->memory, &context->memory.sequences[i], salt);
    return TN_OK;
}

tn_status tn_sequence_erase(tn_context *context, uint32_t sequence, tn_error *error) {
    TN_TRY(tn__check_id(context, sequence, error));
    tn__memory *memory = &context->memory;
    tn__sequence *own = &memory->sequences[sequence];
    for (uint32_t i = 0; i < tn__pages_for(own->count); i++)
        if (memory->pools[TN__FULL].units[own->tables[TN__FULL][i]].holders == 1)
            tn__uncache(memory, TN__FULL, own->tables[TN__FULL][i]);
    tn__clear(memory, own, own->salt);
    return TN_OK;
}

tn_status tn_sequence_keep(tn_context *context, uint32_t sequence, tn_error *error) {
    TN_TRY(tn__check_sequence(context, sequence, error));
    for (uint32_t i = 0; i < context->sequence_count; i++)
        if (i != sequence)
            tn__clear(&context->memory, &context->memory.sequences[i], context->memory.sequences[i].salt);
    return TN_OK;
}

static tn_status copy(tn_context *context, uint32_t from, uint32_t to, tn_error *error) {
    TN_TRY(tn__check_id(context, to, error));
    TN_TRY(tn__settle(context, from, NULL, error));
    tn__fork(&context->memory, &context->memory.sequences[from], &context->memory.sequences[to]);
    return TN_OK;
}

tn_status tn_sequence_copy(tn_context *context, uint32_t from, uint32_t to, tn_error *error) {
    TN__RECOVERING(context, 0, error, copy(context, from, to, &cause));
}

typedef struct range {
    tn__sequence *sequence;
    uint32_t first, end; /* entries */
} range;

static tn_status find_range(tn_context *context, uint32_t id, int32_t first, int32_t end, range *found,
                            tn_error *error) {
    TN_TRY(tn__check_sequence(context, id, error));
    if (first < 0 || end < first)
        return TN_FAIL(error, TN_ERROR_INVALID, "there is no range of positions from %d to %d", first, end);
    tn__sequence *sequence = &context->memory.sequences[id];
    *found = (range){sequence, tn__find_entry(&context->memory, sequence, first),
                     tn__find_entry(&context->memory, sequence, end)};
    return TN_OK;
}

static tn_status remove_range(tn_context *context, uint32_t id, int32_t first, int32_t end, tn_error *error) {
    range of;
    TN_TRY(find_range(context, id, first, end, &of, error));
    if (of.first == of.end)
        return TN_OK;
    if (of.end == of.sequence->count + of.sequence->owed_count)
        return tn__truncate(&context->memory, of.sequence, of.first, error);
    TN_TRY(tn__settle(context, id, NULL, error));
    return tn__remove(&context->memory, of.sequence, of.first, of.end, error);
}

tn_status tn_sequence_remove(tn_context *context, uint32_t sequence, int32_t first, int32_t end, tn_error *error) {
    TN__RECOVERING(context, 0, error, remove_range(context, sequence, first, end, &cause));
}

static tn_status move_range(tn_context *context, uint32_t id, int32_t first, int32_t end, int32_t divisor,
                            int32_t distance, tn_error *error) {
    range of;
    TN_TRY(find_range(context, id, first, end, &of, error));
    TN_TRY(tn__settle(context, id, NULL, error));
    return tn__move(&context->memory, of.sequence, of.first, of.end, divisor, distance, error);
}

tn_status tn_sequence_shift(tn_context *context, uint32_t sequence, int32_t first, int32_t end, int32_t distance,
                            tn_error *error) {
    TN__RECOVERING(context, 0, error, move_range(context, sequence, first, end, 1, distance, &cause));
}

tn_status tn_sequence_divide(tn_context *context, uint32_t sequence, int32_t first, int32_t end, int32_t divisor,
                             tn_error *error) {
    if (divisor < 1)
        return TN_FAIL(error, TN_ERROR_INVALID, "positions cannot be divided by %d", divisor);
    TN__RECOVERING(context, 0, error, move_range(context, sequence, first, end, divisor, 0, &cause));
}
