#include "memory/memory.h"

static bool is_private(const tn__pool *pool, int32_t unit) {
    return unit != TN__NO_UNIT && pool->units[unit].holders == 1 && pool->units[unit].page == TN__NO_UNIT;
}

/* New entries go past the old ones in the last page, and the hold on the slot sends new state to another. */
tn_status tn__begin_append(tn__memory *memory, tn__sequence *sequence, tn__append *append, tn_error *error) {
    for (tn__kind kind = TN__FULL; kind <= TN__WINDOWED && sequence->count % TN__PAGE_LENGTH; kind++)
        TN_TRY(tn__own_page(memory, sequence, kind, sequence->count / TN__PAGE_LENGTH, false, error));
    *append = (tn__append){sequence,       sequence->count, sequence->reused_count,
                           sequence->slot, sequence->count, TN__NO_UNIT};
    if (sequence->slot != TN__NO_UNIT)
        tn__pool_hold(&memory->pools[TN__RECURRENT], sequence->slot);
    return TN_OK;
}

tn_status tn__extend(tn__memory *memory, tn__append *append, const tn_token *tokens, const int32_t *positions,
                     uint32_t count, tn_error *error) {
    tn__sequence *sequence = append->sequence;
    uint32_t first = tn__pages_for(sequence->count), end = tn__pages_for(sequence->count + count);
    uint32_t needs[TN__KIND_COUNT] = {end - first, memory->has[TN__WINDOWED] ? end - first : 0,
                                      memory->has[TN__RECURRENT] &&
                                          !is_private(&memory->pools[TN__RECURRENT], sequence->slot)};
    for (tn__kind kind = 0; kind < TN__KIND_COUNT; kind++)
        if (needs[kind] > tn__pool_room(&memory->pools[kind]))
            return tn__refuse_full(memory, kind, error);
    for (uint32_t i = first; i < end; i++)
        for (tn__kind kind = TN__FULL; kind <= TN__WINDOWED; kind++)
            sequence->tables[kind][i] = needs[kind] ? tn__take(memory, kind) : TN__NO_UNIT;
    if (needs[TN__RECURRENT]) {
        append->spent = sequence->slot;
        sequence->slot = tn__take(memory, TN__RECURRENT);
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t entry = sequence->count++;
        *tn__token_at(memory, sequence, entry) = tokens ? tokens[i] : TN_NO_TOKEN;
        *tn__position_at(memory, sequence, entry) = positions[i];
        sequence->plain_count += sequence->plain_count == entry && tokens && positions[i] == (int32_t)entry;
    }
    return TN_OK;
}

static void release_slot(tn__memory *memory, int32_t *slot) {
    if (*slot != TN__NO_UNIT)
        tn__pool_release(&memory->pools[TN__RECURRENT], *slot);
    *slot = TN__NO_UNIT;
}

/* What has been computed is sound whatever becomes of the append, so the cache may have it at once. */
void tn__confirm(tn__memory *memory, tn__append *append, bool passing) {
    tn__sequence *sequence = append->sequence;
    release_slot(memory, &append->spent);
    tn__publish(memory, sequence, append->computed, passing);
    append->computed = sequence->count;
    uint32_t seen = tn__window_start(memory, sequence, tn__position_after(memory, sequence, sequence->count));
    tn__drop_window(memory, sequence, tn__pages_for(append->count_before), seen / TN__PAGE_LENGTH);
}

void tn__end_append(tn__memory *memory, tn__append *append, bool keep) {
    tn__sequence *sequence = append->sequence;
    if (keep) {
        tn__slide(memory, sequence);
    } else {
        tn__drop_entries(memory, sequence, append->count_before);
        tn__set_slot(memory, sequence, append->slot_before);
        sequence->reused_count = append->reused_before;
    }
    release_slot(memory, &append->spent);
    release_slot(memory, &append->slot_before);
}
