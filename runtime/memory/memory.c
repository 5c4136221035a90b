#include "memory/memory.h"

#include <stdlib.h>

/* While it grows, a sequence holds its window and its slot twice: as they were, and as they are. A recurrent one
 * may also be reading a checkpoint. Between times, all that room holds checkpoints. */
void tn__size_pools(const tn__architecture *architecture, uint32_t length, uint32_t sequence_count,
                    uint32_t step_tokens, uint32_t capacities[TN__KIND_COUNT]) {
    uint32_t pages = tn__pages_for(architecture->bidirectional ? step_tokens : length) + sequence_count - 1;
    uint64_t window = tn__pages_for(tn__least(architecture->window, length)) + 1;
    uint64_t windows = (2 * window + 1) * sequence_count + tn__pages_for(step_tokens);
    capacities[TN__FULL] = pages;
    capacities[TN__WINDOWED] = windows < pages ? (uint32_t)windows : pages;
    capacities[TN__RECURRENT] = 3 * sequence_count + 3;
}

static void free_pools(tn__memory *memory) {
    for (tn__kind kind = 0; kind < TN__KIND_COUNT; kind++)
        free(memory->pools[kind].units);
    free(memory->mover.data);
    free(memory->tables);
    free(memory->pages);
    free(memory->buckets);
}

tn_status tn__memory_start(tn__memory *memory, const tn__architecture *architecture, tn__row_mover mover,
                           const uint32_t capacities[TN__KIND_COUNT], uint32_t length, uint32_t sequence_count,
                           tn_error *error) {
    /* A power of two would put the tables of all sequences in the same few sets of the processor's cache. */
    size_t table_length = (tn__pages_for(length) + 7) / 8 * 8 | 8, page_count = capacities[TN__FULL];
    free_pools(memory);
    mover.data = calloc(tn__chore_ports(mover.state_count), sizeof *mover.data);
    *memory = (tn__memory){.architecture = architecture,
                           .mover = mover,
                           .sequences = memory->sequences,
                           .sequence_count = memory->sequence_count,
                           .tables = calloc(2 * table_length * sequence_count, sizeof *memory->tables),
                           .pages = calloc(page_count, sizeof *memory->pages),
                           .buckets = malloc(page_count * sizeof *memory->buckets)};
    memory->longest = tn__least(length, tn__position_limit(memory));
    if (!memory->sequences && (memory->sequences = calloc(sequence_count, sizeof *memory->sequences)))
        while (memory->sequence_count < sequence_count)
            memory->sequences[memory->sequence_count++].slot = TN__NO_UNIT;
    bool made = memory->sequences && mover.data && memory->tables && memory->pages && memory->buckets;
    for (tn__kind kind = 0; kind < TN__KIND_COUNT; kind++)
        made &= tn__pool_start(&memory->pools[kind], capacities[kind], sequence_count);
    if (!made)
        return TN_FAIL_MEMORY(error);
    memset(memory->buckets, 0xff, page_count * sizeof *memory->buckets);
    for (size_t i = 0; i < 2 * (size_t)sequence_count; i++)
        memory->sequences[i / 2].tables[i % 2] = memory->tables + i * table_length;
    for (uint32_t i = 0; i < mover.state_count; i++)
        memory->has[mover.states[i].kind] = true;
    return TN_OK;
}

void tn__memory_release(tn__memory *memory) {
    for (uint32_t i = 0; i < memory->sequence_count; i++)
        free(memory->sequences[i].owed);
    free(memory->sequences);
    free_pools(memory);
}

uint32_t tn__find_entry(const tn__memory *memory, const tn__sequence *sequence, int64_t position) {
    uint32_t low = 0, high = sequence->count + sequence->owed_count;
    if (sequence->plain_count == sequence->count)
        return position < 0 ? 0 : position < high ? (uint32_t)position : high;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (*tn__position_at(memory, sequence, middle) < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t tn__window_start(const tn__memory *memory, const tn__sequence *sequence, int64_t position) {
    return memory->has[TN__WINDOWED] ? tn__find_entry(memory, sequence, position + 1 - memory->architecture->window)
                                     : 0;
}

void tn__read_tokens(const tn__memory *memory, const tn__sequence *sequence, uint32_t count, tn_token *tokens) {
    for (uint32_t e = 0; e < count; e++)
        tokens[e] = e < sequence->count ? *tn__token_at(memory, sequence, e) : sequence->owed[e - sequence->count];
}

void tn__drop_window(tn__memory *memory, tn__sequence *sequence, uint32_t first, uint32_t end) {
    for (int32_t *table = sequence->tables[TN__WINDOWED]; first < end; first++) {
        if (table[first] != TN__NO_UNIT)
            tn__pool_release(&memory->pools[TN__WINDOWED], table[first]);
        table[first] = TN__NO_UNIT;
    }
}

/* The last page goes first, so that the cache gives up the end of a prefix before its start. */
void tn__drop_entries(tn__memory *memory, tn__sequence *sequence, uint32_t count) {
    tn__drop_window(memory, sequence, tn__pages_for(count), tn__pages_for(sequence->count));
    for (uint32_t i = tn__pages_for(sequence->count); i-- > tn__pages_for(count);)
        tn__pool_release(&memory->pools[TN__FULL], sequence->tables[TN__FULL][i]);
    sequence->count = count;
    sequence->plain_count = tn__least(sequence->plain_count, count);
}

void tn__set_slot(tn__memory *memory, tn__sequence *sequence, int32_t slot) {
    if (slot != TN__NO_UNIT)
        tn__pool_hold(&memory->pools[TN__RECURRENT], slot);
    if (sequence->slot != TN__NO_UNIT)
        tn__pool_release(&memory->pools[TN__RECURRENT], sequence->slot);
    sequence->slot = slot;
}

void tn__slide(tn__memory *memory, tn__sequence *sequence) {
    uint32_t first =
        tn__page_start(tn__window_start(memory, sequence, tn__position_after(memory, sequence, sequence->count)));
    tn__drop_window(memory, sequence, sequence->window_first / TN__PAGE_LENGTH, first / TN__PAGE_LENGTH);
    sequence->window_first = tn__most(sequence->window_first, first);
}

/* Its last checkpoint is where the next turn of a chat will start. */
void tn__clear(tn__memory *memory, tn__sequence *sequence, uint64_t salt) {
    tn__keep_checkpoints(memory, sequence, sequence->plain_count, sequence->plain_count);
    tn__drop_entries(memory, sequence, 0);
    tn__set_slot(memory, sequence, TN__NO_UNIT);
    free(sequence->owed);
    *sequence =
        (tn__sequence){.tables = {sequence->tables[0], sequence->tables[1]}, .slot = TN__NO_UNIT, .salt = salt};
}

void tn__fork(tn__memory *memory, const tn__sequence *from, tn__sequence *to) {
    if (from == to)
        return;
    tn__clear(memory, to, from->salt);
    for (tn__kind kind = TN__FULL; kind <= TN__WINDOWED; kind++)
        for (uint32_t i = 0; i < tn__pages_for(from->count); i++)
            if ((to->tables[kind][i] = from->tables[kind][i]) != TN__NO_UNIT)
                tn__pool_hold(&memory->pools[kind], to->tables[kind][i]);
    tn__set_slot(memory, to, from->slot);
    to->count = from->count;
    to->plain_count = from->plain_count;
    to->window_first = from->window_first;
}

void tn__forget(tn__memory *memory, tn__sequence *sequence) {
    if (sequence->count == 0)
        return;
    uint32_t count = sequence->count + sequence->owed_count;
    tn_token *tokens = sequence->plain_count == sequence->count ? malloc(count * sizeof *tokens) : NULL;
    if (tokens)
        tn__read_tokens(memory, sequence, count, tokens);
    tn__clear(memory, sequence, sequence->salt);
    sequence->owed = tokens;
    sequence->owed_count = tokens ? count : 0;
    sequence->lost = !tokens;
}

const char *tn__unit_names(tn__kind kind) {
    static const char *const names[] = {"pages of the context", "pages for windows", "slots of recurrent state"};
    return names[kind];
}

tn_status tn__refuse_full(const tn__memory *memory, tn__kind kind, tn_error *error) {
    return TN_FAIL(error, TN_ERROR_FULL, "there is no room: sequences hold %u of the %u %s; clear one, or raise -c",
                   memory->pools[kind].held, memory->pools[kind].capacity, tn__unit_names(kind));
}

tn_status tn__own_page(tn__memory *memory, tn__sequence *sequence, tn__kind kind, uint32_t index, bool evicts,
                       tn_error *error) {
    tn__pool *pool = &memory->pools[kind];
    int32_t *page = &sequence->tables[kind][index], from[TN__PAGE_LENGTH], to[TN__PAGE_LENGTH];
    if (*page == TN__NO_UNIT)
        return TN_OK;
    if (pool->units[*page].holders == 1 && (evicts || !tn__pool_room(pool)))
        tn__uncache(memory, kind, *page);
    if (pool->units[*page].holders == 1 && pool->units[*page].page == TN__NO_UNIT)
        return TN_OK;
    if (!tn__pool_room(pool))
        return tn__refuse_full(memory, kind, error);
    int32_t copy = tn__take(memory, kind);
    for (int32_t i = 0; i < TN__PAGE_LENGTH; i++) {
        from[i] = *page * TN__PAGE_LENGTH + i;
        to[i] = copy * TN__PAGE_LENGTH + i;
    }
    if (kind == TN__FULL)
        memory->pages[copy] = memory->pages[*page];
    tn_status status =
        tn__change_rows(&memory->mover, TN__COPY, kind, from, to, memory->has[kind] ? TN__PAGE_LENGTH : 0, error);
    tn__pool_release(pool, status == TN_OK ? *page : copy);
    *page = status == TN_OK ? copy : *page;
    return status;
}
