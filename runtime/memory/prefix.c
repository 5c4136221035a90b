/* The hash only finds a bucket: keys are compared in full. No serial is given twice, so the pages that followed an
 * evicted one can never be reached again. */
#include "memory/memory.h"

static int32_t *bucket_of(const tn__memory *memory, uint64_t parent, uint64_t salt, const tn_token *tokens) {
    uint64_t hash = parent * 0x9e3779b97f4a7c15u ^ salt;
    for (uint32_t i = 0; i < TN__PAGE_LENGTH; i++)
        hash = (hash ^ hash >> 29 ^ (uint32_t)tokens[i]) * 0xbf58476d1ce4e5b9u;
    return &memory->buckets[(hash >> 32) % memory->pools[TN__FULL].capacity];
}

static uint64_t serial_before(const tn__memory *memory, const tn__sequence *sequence, uint32_t index) {
    return index ? memory->pages[sequence->tables[TN__FULL][index - 1]].serial : 0;
}

/* The cached page that holds these tokens after the sequence's first `index` pages, or TN__NO_UNIT. */
static int32_t look_up(const tn__memory *memory, const tn__sequence *sequence, uint32_t index,
                       const tn_token *tokens) {
    uint64_t parent = serial_before(memory, sequence, index);
    int32_t found = *bucket_of(memory, parent, sequence->salt, tokens);
    for (; found != TN__NO_UNIT; found = memory->pages[found].next) {
        const tn__page *page = &memory->pages[found];
        if (page->parent == parent && page->salt == sequence->salt &&
            memcmp(page->tokens, tokens, sizeof page->tokens) == 0)
            break;
    }
    return found;
}

static void detach(tn__memory *memory, tn__page *page, tn__kind kind) {
    if (page->units[kind] != TN__NO_UNIT)
        tn__pool_disown(&memory->pools[kind], page->units[kind]);
    page->units[kind] = TN__NO_UNIT;
}

void tn__uncache(tn__memory *memory, tn__kind kind, int32_t unit) {
    int32_t owner = memory->pools[kind].units[unit].page;
    if (owner == TN__NO_UNIT)
        return;
    tn__page *page = &memory->pages[owner];
    detach(memory, page, kind);
    if (kind != TN__FULL)
        return;
    detach(memory, page, TN__WINDOWED);
    detach(memory, page, TN__RECURRENT);
    int32_t *link = bucket_of(memory, page->parent, page->salt, page->tokens);
    while (*link != owner)
        link = &memory->pages[*link].next;
    *link = page->next;
}

int32_t tn__take(tn__memory *memory, tn__kind kind) {
    int32_t unit = tn__pool_take(&memory->pools[kind]);
    tn__uncache(memory, kind, unit);
    return unit;
}

/* The first page that the window reaches into from the end of `count` plain pages. */
static uint32_t first_in_window(const tn__memory *memory, uint32_t count) {
    uint32_t next = count * TN__PAGE_LENGTH + 1;
    return memory->has[TN__WINDOWED] ? (next - tn__least(next, memory->architecture->window)) / TN__PAGE_LENGTH
                                     : count;
}

/* False if the sequence's page has no such unit. */
static bool keep_unit(tn__memory *memory, const tn__sequence *sequence, tn__kind kind, uint32_t index) {
    int32_t unit = memory->pages[sequence->tables[TN__FULL][index]].units[kind];
    if (unit == TN__NO_UNIT)
        return false;
    tn__pool_hold(&memory->pools[kind], unit);
    memory->pools[kind].units[unit].passing = false;
    tn__pool_release(&memory->pools[kind], unit);
    return true;
}

void tn__keep_checkpoints(tn__memory *memory, const tn__sequence *sequence, uint32_t first, uint32_t end) {
    first /= TN__PAGE_LENGTH;
    for (uint32_t i = first_in_window(memory, first); memory->has[TN__WINDOWED] && i < end / TN__PAGE_LENGTH; i++)
        keep_unit(memory, sequence, TN__WINDOWED, i);
    while (memory->has[TN__RECURRENT] && first && !keep_unit(memory, sequence, TN__RECURRENT, first - 1))
        first--;
}

/* Gives the page a unit that a sequence holds, or the sequence the one that the page has. */
static void share(tn__memory *memory, int32_t page, tn__kind kind, int32_t *own, bool passing) {
    tn__pool *pool = &memory->pools[kind];
    int32_t *cached = &memory->pages[page].units[kind];
    if (*own == TN__NO_UNIT)
        return;
    if (*cached == TN__NO_UNIT) {
        *cached = *own;
        pool->units[*own].page = page;
        pool->units[*own].passing = passing && kind != TN__FULL;
        return;
    }
    tn__pool_hold(pool, *cached);
    tn__pool_release(pool, *own);
    *own = *cached;
}

static int32_t enter(tn__memory *memory, const tn__sequence *sequence, uint32_t index) {
    int32_t unit = sequence->tables[TN__FULL][index];
    tn__page *page = &memory->pages[unit];
    page->serial = ++memory->last_serial;
    page->parent = serial_before(memory, sequence, index);
    page->salt = sequence->salt;
    memset(page->units, 0xff, sizeof page->units);
    int32_t *bucket = bucket_of(memory, page->parent, page->salt, page->tokens);
    page->next = *bucket;
    return *bucket = unit;
}

void tn__publish(tn__memory *memory, tn__sequence *sequence, uint32_t count, bool passing) {
    for (uint32_t i = count / TN__PAGE_LENGTH; i < sequence->plain_count / TN__PAGE_LENGTH; i++) {
        int32_t page = look_up(memory, sequence, i, tn__token_at(memory, sequence, i * TN__PAGE_LENGTH));
        /* Where one sequence parts from the cache, others may too. */
        if (sequence->follows && page == TN__NO_UNIT)
            tn__keep_checkpoints(memory, sequence, i * TN__PAGE_LENGTH, i * TN__PAGE_LENGTH);
        sequence->follows = page != TN__NO_UNIT;
        if (page == TN__NO_UNIT)
            page = enter(memory, sequence, i);
        share(memory, page, TN__FULL, &sequence->tables[TN__FULL][i], passing);
        if (i * TN__PAGE_LENGTH >= sequence->window_first)
            share(memory, page, TN__WINDOWED, &sequence->tables[TN__WINDOWED][i], passing);
        if ((i + 1) * TN__PAGE_LENGTH == sequence->count)
            share(memory, page, TN__RECURRENT, &sequence->slot, passing);
    }
}

uint32_t tn__reuse(tn__memory *memory, tn__sequence *sequence, const tn_token *tokens, uint32_t count) {
    uint32_t had = sequence->count / TN__PAGE_LENGTH, found = had, usable = had, windows_from = 0;
    int32_t *table = sequence->tables[TN__FULL];
    if (sequence->count % TN__PAGE_LENGTH)
        return 0;
    for (; found - had < count / TN__PAGE_LENGTH; tokens += TN__PAGE_LENGTH) {
        if ((table[found] = look_up(memory, sequence, found, tokens)) == TN__NO_UNIT)
            break;
        const int32_t *units = memory->pages[table[found++]].units;
        windows_from = units[TN__WINDOWED] == TN__NO_UNIT ? found : windows_from;
        if (first_in_window(memory, found) >= windows_from &&
            (!memory->has[TN__RECURRENT] || units[TN__RECURRENT] != TN__NO_UNIT))
            usable = found;
    }
    for (uint32_t i = had; i < usable; i++) {
        const int32_t *units = memory->pages[table[i]].units;
        tn__pool_hold(&memory->pools[TN__FULL], table[i]);
        sequence->tables[TN__WINDOWED][i] = i < first_in_window(memory, usable) ? TN__NO_UNIT : units[TN__WINDOWED];
        if (sequence->tables[TN__WINDOWED][i] != TN__NO_UNIT)
            tn__pool_hold(&memory->pools[TN__WINDOWED], units[TN__WINDOWED]);
        if (i + 1 == usable)
            tn__set_slot(memory, sequence, units[TN__RECURRENT]);
    }
    sequence->plain_count = sequence->count = usable * TN__PAGE_LENGTH;
    sequence->follows |= usable > had;
    sequence->reused_count += (usable - had) * TN__PAGE_LENGTH;
    return (found - had) * TN__PAGE_LENGTH;
}

bool tn__is_cached(const tn__memory *memory, const tn__sequence *sequence, uint32_t index, const tn_token *tokens) {
    return look_up(memory, sequence, index, tokens) != TN__NO_UNIT;
}
