/* What a context remembers of its sequences, in any mix of the three kinds.
 *
 * A sequence is a dense list of entries in the order of their positions. Entry e is row e % 32 of its page e / 32.
 * Every model has such pages, if only for the tokens; windowed layers have a second page beside each recent one,
 * and recurrent layers one slot. Any of these units may be shared, and only one that is private is written to.
 *
 * A full page of plain entries goes into the prefix cache, and with it its windowed page and any slot that was
 * written just at its end. Those two are the checkpoints. */
#ifndef TENON_MEMORY_MEMORY_H
#define TENON_MEMORY_MEMORY_H

#include <tenon/sequence.h>

#include "memory/pool.h"
#include "memory/rows.h"

/* Positions stay below this, where F32 holds them exactly. */
#define TN__MAX_POSITION TN__MAX_CONTEXT

typedef struct tn__page {
    tn_token tokens[TN__PAGE_LENGTH];
    int32_t positions[TN__PAGE_LENGTH];
    /* While it is in the prefix cache, where its key is its tokens, its salt and the serial of the page before: */
    uint64_t serial, parent, salt;
    int32_t next; /* in its bucket */
    int32_t units[TN__KIND_COUNT];
} tn__page;

typedef struct tn__sequence {
    uint32_t count, plain_count;
    uint32_t window_first; /* the entry from which windowed layers have it all */
    int32_t *tables[2];    /* of the paged and the windowed kind; the second has TN__NO_UNIT where it has let go */
    int32_t slot;
    uint64_t salt;
    /* Plain tokens that follow the entries, and have to be computed before the sequence is used. */
    tn_token *owed;
    uint32_t owed_count;
    bool lost;
    bool follows;          /* the prefix cache had its last full page before it did */
    uint32_t reused_count; /* since it was cleared */
} tn__sequence;

typedef struct tn__memory {
    const tn__architecture *architecture;
    tn__row_mover mover;
    bool has[TN__KIND_COUNT];
    uint32_t longest; /* the entries that a sequence may have */
    tn__sequence *sequences;
    uint32_t sequence_count;
    int32_t *tables;
    tn__pool pools[TN__KIND_COUNT];
    tn__page *pages;
    int32_t *buckets; /* one for each page */
    uint64_t last_serial;
} tn__memory;

static inline uint32_t tn__least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static inline uint32_t tn__most(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

static inline uint32_t tn__pages_for(uint32_t entries) {
    return (entries + TN__PAGE_LENGTH - 1) / TN__PAGE_LENGTH;
}

static inline uint32_t tn__page_start(uint32_t entry) {
    return entry - entry % TN__PAGE_LENGTH;
}

static inline tn_token *tn__token_at(const tn__memory *memory, const tn__sequence *sequence, uint32_t entry) {
    return &memory->pages[sequence->tables[TN__FULL][entry / TN__PAGE_LENGTH]].tokens[entry % TN__PAGE_LENGTH];
}

static inline int32_t *tn__position_at(const tn__memory *memory, const tn__sequence *sequence, uint32_t entry) {
    return &memory->pages[sequence->tables[TN__FULL][entry / TN__PAGE_LENGTH]].positions[entry % TN__PAGE_LENGTH];
}

static inline int32_t tn__row_at(const tn__sequence *sequence, tn__kind kind, uint32_t entry) {
    return sequence->tables[kind][entry / TN__PAGE_LENGTH] * TN__PAGE_LENGTH + (int32_t)(entry % TN__PAGE_LENGTH);
}

/* The position that follows the first `count` entries. */
static inline int32_t tn__position_after(const tn__memory *memory, const tn__sequence *sequence, uint32_t count) {
    return count ? *tn__position_at(memory, sequence, count - 1) + 1 : 0;
}

static inline uint32_t tn__position_limit(const tn__memory *memory) {
    const tn__architecture *shape = memory->architecture;
    return shape->learned_positions ? tn__least(shape->trained_context, TN__MAX_POSITION) : TN__MAX_POSITION;
}

/* memory.c: sequences as wholes. */

/* The units of each kind that it takes for any `sequence_count` sequences to hold `length` tokens together. */
void tn__size_pools(const tn__architecture *architecture, uint32_t length, uint32_t sequence_count,
                    uint32_t step_tokens, uint32_t capacities[TN__KIND_COUNT]);

/* Gives zeroed memory, or that whose sequences have no entries, new pools for the states of a plan. It must be
 * released after a failure too. */
tn_status tn__memory_start(tn__memory *memory, const tn__architecture *architecture, tn__row_mover mover,
                           const uint32_t capacities[TN__KIND_COUNT], uint32_t length, uint32_t sequence_count,
                           tn_error *error);
void tn__memory_release(tn__memory *memory);

/* The first entry at `position` or past it, and the first that a token there sees through the window. */
uint32_t tn__find_entry(const tn__memory *memory, const tn__sequence *sequence, int64_t position);
uint32_t tn__window_start(const tn__memory *memory, const tn__sequence *sequence, int64_t position);

/* Writes the first `count` tokens, which may reach into those owed. */
void tn__read_tokens(const tn__memory *memory, const tn__sequence *sequence, uint32_t count, tn_token *tokens);

/* Lets go of the entries from `count` on, or of the windowed pages from `first` to `end`. */
void tn__drop_entries(tn__memory *memory, tn__sequence *sequence, uint32_t count);
void tn__drop_window(tn__memory *memory, tn__sequence *sequence, uint32_t first, uint32_t end);

/* Holds `slot`, which may be TN__NO_UNIT, in place of the sequence's own. */
void tn__set_slot(tn__memory *memory, tn__sequence *sequence, int32_t slot);

/* Lets go of the windowed pages that no later token can see. */
void tn__slide(tn__memory *memory, tn__sequence *sequence);

void tn__clear(tn__memory *memory, tn__sequence *sequence, uint64_t salt);
void tn__fork(tn__memory *memory, const tn__sequence *from, tn__sequence *to);

/* For when its states can no longer be trusted: its tokens become owed, or it is lost. */
void tn__forget(tn__memory *memory, tn__sequence *sequence);

/* Makes a page of the sequence private. One that only the prefix cache shares is taken from it if `evicts`, or if
 * there is no room for a copy. */
tn_status tn__own_page(tn__memory *memory, tn__sequence *sequence, tn__kind kind, uint32_t index, bool evicts,
                       tn_error *error);

const char *tn__unit_names(tn__kind kind);
tn_status tn__refuse_full(const tn__memory *memory, tn__kind kind, tn_error *error);

/* prefix.c: the cache. */

/* Holds a private unit. There must be room. */
int32_t tn__take(tn__memory *memory, tn__kind kind);
void tn__uncache(tn__memory *memory, tn__kind kind, int32_t unit);

/* Makes last the checkpoints that it takes to go on from anywhere between these counts of plain entries. */
void tn__keep_checkpoints(tn__memory *memory, const tn__sequence *sequence, uint32_t first, uint32_t end);

/* Offers the pages that have filled since the sequence had `count` entries. Where the cache has the same already,
 * the sequence takes that instead. The checkpoints that this makes are `passing` as in tn__unit. */
void tn__publish(tn__memory *memory, tn__sequence *sequence, uint32_t count, bool passing);

/* Appends to a plain sequence as many of the tokens as the cache can give. The result is how many it has pages
 * for, which is more if it lacks a checkpoint there. */
uint32_t tn__reuse(tn__memory *memory, tn__sequence *sequence, const tn_token *tokens, uint32_t count);

/* Whether the cache has a page of these tokens to follow the sequence's first `index` pages, which are plain. */
bool tn__is_cached(const tn__memory *memory, const tn__sequence *sequence, uint32_t index, const tn_token *tokens);

/* append.c: adding entries, so that it can be undone. Between beginning and ending, a sequence is extended and its
 * steps are run any number of times; it keeps hold of all that it had. */

typedef struct tn__append {
    tn__sequence *sequence;
    uint32_t count_before, reused_before;
    int32_t slot_before;
    uint32_t computed; /* the entries whose steps have run */
    int32_t spent;     /* a slot that those to come will read */
} tn__append;

tn_status tn__begin_append(tn__memory *memory, tn__sequence *sequence, tn__append *append, tn_error *error);

/* `tokens` may be NULL. The step reads the slot that the sequence had before, and writes the one that it has after.
 */
tn_status tn__extend(tn__memory *memory, tn__append *append, const tn_token *tokens, const int32_t *positions,
                     uint32_t count, tn_error *error);

/* Says that the steps of all its entries have run. `passing` is for tn__publish(). */
void tn__confirm(tn__memory *memory, tn__append *append, bool passing);
void tn__end_append(tn__memory *memory, tn__append *append, bool keep);

/* edit.c: these take a sequence that owes nothing, but for truncating, and ranges of entries. */

tn_status tn__truncate(tn__memory *memory, tn__sequence *sequence, uint32_t count, tn_error *error);
tn_status tn__remove(tn__memory *memory, tn__sequence *sequence, uint32_t first, uint32_t end, tn_error *error);

/* A position p becomes p / divisor + distance. */
tn_status tn__move(tn__memory *memory, tn__sequence *sequence, uint32_t first, uint32_t end, int32_t divisor,
                   int32_t distance, tn_error *error);

#endif
