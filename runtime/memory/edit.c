/* An edit first makes its pages private, which changes nothing that can be seen, and then works in place. If a
 * device fails in the middle of that, the sequence is forgotten. */
#include <inttypes.h>
#include <stdlib.h>

#include "memory/memory.h"

static tn_status refuse_window(tn_error *error) {
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                   "tokens that have left the window would come back into it; decode the sequence anew");
}

static tn_status refuse_recurrent(tn_error *error) {
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                   "recurrent layers can only go back to where a sequence was plain; decode it anew");
}

/* Starts anew from the nearest checkpoint, and owes the rest. */
static tn_status go_back(tn__memory *memory, tn__sequence *sequence, uint32_t count, tn_error *error) {
    tn_token *tokens = malloc(count * sizeof *tokens);
    if (!tokens)
        return TN_FAIL_MEMORY(error);
    tn__read_tokens(memory, sequence, count, tokens);
    tn__clear(memory, sequence, sequence->salt);
    tn__reuse(memory, sequence, tokens, count);
    tn__slide(memory, sequence);
    sequence->owed_count = count - sequence->count;
    sequence->owed = memmove(tokens, tokens + sequence->count, sequence->owed_count * sizeof *tokens);
    return TN_OK;
}

tn_status tn__truncate(tn__memory *memory, tn__sequence *sequence, uint32_t count, tn_error *error) {
    if (count == 0) {
        tn__clear(memory, sequence, sequence->salt);
        return TN_OK;
    }
    if (count >= sequence->count) {
        sequence->owed_count = count - sequence->count;
        return TN_OK;
    }
    uint32_t seen = tn__window_start(memory, sequence, tn__position_after(memory, sequence, count));
    if (!memory->has[TN__RECURRENT] && tn__least(seen, count) >= sequence->window_first) {
        sequence->owed_count = 0;
        tn__drop_entries(memory, sequence, count);
        return TN_OK;
    }
    if (count <= sequence->plain_count)
        return go_back(memory, sequence, count, error);
    return memory->has[TN__RECURRENT] ? refuse_recurrent(error) : refuse_window(error);
}

/* Makes private the pages of the entries from `first` to `end`: in windowed layers those from `window_first`, which
 * it may not have yet. */
static tn_status own_entries(tn__memory *memory, tn__sequence *sequence, uint32_t first, uint32_t end,
                             uint32_t window_first, tn_error *error) {
    uint32_t firsts[] = {first, memory->has[TN__WINDOWED] ? tn__most(first, window_first) : UINT32_MAX};
    for (tn__kind kind = TN__FULL; kind <= TN__WINDOWED; kind++) {
        const tn__pool *pool = &memory->pools[kind];
        uint32_t needed = 0;
        for (uint32_t i = firsts[kind] / TN__PAGE_LENGTH; i < tn__pages_for(end); i++)
            needed +=
                sequence->tables[kind][i] == TN__NO_UNIT || pool->units[sequence->tables[kind][i]].holders > 1;
        if (needed > tn__pool_room(pool))
            return tn__refuse_full(memory, kind, error);
    }
    for (tn__kind kind = TN__FULL; kind <= TN__WINDOWED; kind++) {
        for (uint32_t i = firsts[kind] / TN__PAGE_LENGTH; i < tn__pages_for(end); i++) {
            if (sequence->tables[kind][i] == TN__NO_UNIT)
                sequence->tables[kind][i] = tn__take(memory, kind);
            tn_status status = tn__own_page(memory, sequence, kind, i, true, error);
            if (status != TN_OK) {
                tn__forget(memory, sequence);
                return status;
            }
        }
    }
    return TN_OK;
}

typedef struct edit {
    tn__chore chore;
    uint32_t gap; /* copying moves entries down by this */
    int32_t divisor, distance;
} edit;

static int64_t moved(const edit *how, int32_t position) {
    return (int64_t)(position / how->divisor) + how->distance;
}

static tn_status edit_rows(tn__memory *memory, tn__sequence *sequence, uint32_t first, uint32_t end,
                           const edit *how, tn_error *error) {
    tn_status status = TN_OK;
    for (tn__kind kind = TN__FULL; kind <= TN__WINDOWED; kind++) {
        uint32_t entry = kind == TN__WINDOWED ? tn__most(first, sequence->window_first) : first;
        while (memory->has[kind] && entry < end && status == TN_OK) {
            int32_t rows[TN__PAGE_LENGTH], second[TN__PAGE_LENGTH];
            uint32_t count = 0;
            for (; count < TN__PAGE_LENGTH && entry < end; count++, entry++) {
                int32_t position = *tn__position_at(memory, sequence, entry);
                rows[count] = tn__row_at(sequence, kind, entry);
                second[count] = how->chore == TN__COPY ? tn__row_at(sequence, kind, entry - how->gap)
                                                       : (int32_t)(moved(how, position) - position);
            }
            status = tn__change_rows(&memory->mover, how->chore, kind, rows, second, count, error);
        }
    }
    if (status != TN_OK)
        tn__forget(memory, sequence);
    return status;
}

/* The later entries close the gap, so that spans stay whole. */
tn_status tn__remove(tn__memory *memory, tn__sequence *sequence, uint32_t first, uint32_t end, tn_error *error) {
    if (memory->has[TN__RECURRENT])
        return refuse_recurrent(error);
    edit how = {.chore = TN__COPY, .gap = end - first};
    uint32_t count = sequence->count - how.gap, window_first = sequence->window_first;
    window_first = window_first >= end ? window_first - how.gap : tn__least(window_first, first);
    TN_TRY(own_entries(memory, sequence, first, count, window_first, error));
    TN_TRY(edit_rows(memory, sequence, end, sequence->count, &how, error));
    for (uint32_t entry = first; entry < count; entry++) {
        *tn__token_at(memory, sequence, entry) = *tn__token_at(memory, sequence, entry + how.gap);
        *tn__position_at(memory, sequence, entry) = *tn__position_at(memory, sequence, entry + how.gap);
    }
    tn__drop_entries(memory, sequence, count);
    sequence->plain_count = tn__least(sequence->plain_count, first);
    sequence->window_first = window_first;
    return TN_OK;
}

static tn_status check_move(const tn__memory *memory, const tn__sequence *sequence, uint32_t first, uint32_t end,
                            const edit *how, tn_error *error) {
    int64_t lowest = moved(how, *tn__position_at(memory, sequence, first));
    int64_t highest = moved(how, *tn__position_at(memory, sequence, end - 1));
    int64_t floor = first ? *tn__position_at(memory, sequence, first - 1) : 0;
    int64_t ceiling =
        end < sequence->count ? *tn__position_at(memory, sequence, end) : (int32_t)TN__MAX_POSITION - 1;
    if (lowest < floor || highest > ceiling)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "the position %" PRId64 " is out of order: the range must stay within %" PRId64
                       " to %" PRId64,
                       lowest < floor ? lowest : highest, floor, ceiling);
    if (sequence->window_first == 0)
        return TN_OK;
    uint32_t gone = sequence->window_first - 1;
    int32_t position = *tn__position_at(memory, sequence, gone);
    int64_t next = end < sequence->count ? tn__position_after(memory, sequence, sequence->count) : highest + 1;
    bool is_seen =
        (gone >= first && gone < end ? moved(how, position) : position) > next - memory->architecture->window;
    return is_seen ? refuse_window(error) : TN_OK;
}

tn_status tn__move(tn__memory *memory, tn__sequence *sequence, uint32_t first, uint32_t end, int32_t divisor,
                   int32_t distance, tn_error *error) {
    edit how = {.chore = TN__TURN, .divisor = divisor, .distance = distance};
    if (memory->architecture->learned_positions)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "the model adds positions to its embeddings, so they cannot be changed");
    while (first < end &&
           moved(&how, *tn__position_at(memory, sequence, first)) == *tn__position_at(memory, sequence, first))
        first++;
    if (first >= end)
        return TN_OK;
    TN_TRY(check_move(memory, sequence, first, end, &how, error));
    TN_TRY(own_entries(memory, sequence, first, end, sequence->window_first, error));
    TN_TRY(edit_rows(memory, sequence, first, end, &how, error));
    for (uint32_t entry = first; entry < end; entry++)
        *tn__position_at(memory, sequence, entry) = (int32_t)moved(&how, *tn__position_at(memory, sequence, entry));
    sequence->plain_count = tn__least(sequence->plain_count, first);
    tn__slide(memory, sequence);
    return TN_OK;
}
