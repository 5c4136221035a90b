/* All of a state is checked, and its room counted, before any sequence is touched. */
#include <inttypes.h>
#include <stdlib.h>

#include "memory/state.h"

typedef struct entry {
    tn_token token;
    int32_t position;
} entry;

typedef struct saved {
    tn__record record;
    const uint8_t *entries; /* and the rows after them */
    uint32_t window_from;   /* before this, it shares its base's windowed pages too */
} saved;

static entry entry_of(const saved *from, uint32_t index) {
    entry found;
    return *(entry *)memcpy(&found, from->entries + index * sizeof found, sizeof found);
}

static tn_status refuse_damaged(tn_error *error) {
    return TN_FAIL(error, TN_ERROR_FORMAT, "the saved state is damaged; save it again");
}

static tn_status check_whole(const tn__architecture *shape, const tn__origin *origin, const uint8_t *data,
                             size_t bytes, tn__state_header *header, tn_error *error) {
    uint8_t digest[TN__DIGEST_BYTES];
    if (bytes < sizeof header->magic || memcmp(data, TN__STATE_MAGIC, sizeof header->magic) != 0)
        return TN_FAIL(error, TN_ERROR_FORMAT, "it is not a saved state: it does not begin with " TN__STATE_MAGIC);
    if (bytes < sizeof *header + sizeof digest)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the saved state is truncated in its header; save it again");
    memcpy(header, data, sizeof *header);
    if (header->version != TN__STATE_VERSION)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the saved state has version %u, but this build reads %d",
                       header->version, TN__STATE_VERSION);
    if (header->bytes > bytes)
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "the saved state is truncated: it has %zu of its %" PRIu64 " bytes; save it again", bytes,
                       header->bytes);
    TN_TRY(tn__digest(data, bytes - sizeof digest, digest, error));
    if (header->bytes != bytes || memcmp(digest, data + bytes - sizeof digest, sizeof digest) != 0)
        return refuse_damaged(error);
    bool is_long = shape->long_rope.is_long;
    tn__origin own = tn__marked_origin(*origin, is_long), other = tn__marked_origin(*origin, !is_long);
    if (shape->rope.scaling == TN__LONGROPE && memcmp(header->origin.model, other.model, sizeof other.model) == 0)
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "the saved state has LongRoPE's other factors: it needs a -c %s %.0f",
                       is_long ? "of at most" : "above", shape->rope.original_context);
    if (memcmp(header->origin.model, own.model, sizeof own.model) != 0)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the saved state is of another model");
    if (header->origin.key_type == origin->key_type && header->origin.value_type == origin->value_type)
        return TN_OK;
    const char *keys = tn_type_describe(header->origin.key_type).name;
    const char *values = tn_type_describe(header->origin.value_type).name;
    return keys && values ? TN_FAIL(error, TN_ERROR_FORMAT, "the saved state needs -ctk %s -ctv %s", keys, values)
                          : refuse_damaged(error);
}

static bool has_sound_entries(const tn__memory *memory, const saved *self) {
    const tn__record *record = &self->record;
    entry last = {0};
    for (uint32_t i = 0; i < record->count; i++) {
        entry next = entry_of(self, i);
        bool is_plain = i < record->plain_count;
        if (next.position < last.position || next.position >= (int32_t)tn__position_limit(memory) ||
            (is_plain && next.position != (int32_t)i) || next.token < (is_plain ? 0 : TN_NO_TOKEN) ||
            next.token >= (int32_t)memory->architecture->vocabulary_size)
            return false;
        last = next;
    }
    return record->window_first == 0 ||
           (memory->has[TN__WINDOWED] && entry_of(self, record->window_first - 1).position <=
                                             (int64_t)last.position + 1 - memory->architecture->window);
}

static bool has_sound_base(const saved *all, uint32_t index) {
    const tn__record *record = &all[index].record;
    uint32_t shared = record->shared_count;
    if (shared == 0 || record->base >= index)
        return shared == 0;
    const saved *base = &all[record->base];
    return shared % TN__PAGE_LENGTH == 0 && shared <= base->record.count && record->salt == base->record.salt &&
           tn__least(record->plain_count, shared) == tn__least(base->record.plain_count, shared) &&
           memcmp(all[index].entries, base->entries, shared * sizeof(entry)) == 0;
}

/* Reads the records, and adds up the units that they need. */
static tn_status read_records(const tn__memory *memory, const uint8_t *at, size_t left, saved *all, uint32_t count,
                              uint64_t needs[TN__KIND_COUNT], tn_error *error) {
    for (uint32_t i = 0; i < count; i++) {
        tn__record *record = &all[i].record;
        if (left < sizeof *record)
            return refuse_damaged(error);
        memcpy(record, at, sizeof *record);
        all[i].entries = at + sizeof *record;
        if (record->count > memory->longest)
            return TN_FAIL(error, TN_ERROR_FULL,
                           "a saved sequence has %u tokens, but the context holds %u; raise -c", record->count,
                           memory->longest);
        uint64_t bytes = tn__record_bytes(memory, record);
        if (tn__most(record->plain_count, tn__most(record->window_first, record->shared_count)) > record->count ||
            bytes > left || (count > 1 && record->id != i) ||
            (record->count && memory->architecture->bidirectional) || !has_sound_entries(memory, &all[i]) ||
            !has_sound_base(all, i))
            return refuse_damaged(error);
        at += bytes;
        left -= bytes;
        bool shares = record->shared_count > record->window_first &&
                      all[record->base].record.window_first <= record->window_first;
        all[i].window_from = shares ? record->shared_count : record->window_first;
        needs[TN__FULL] += tn__pages_for(record->count - record->shared_count);
        if (memory->has[TN__WINDOWED])
            needs[TN__WINDOWED] += tn__pages_for(record->count) - all[i].window_from / TN__PAGE_LENGTH;
        needs[TN__RECURRENT] += memory->has[TN__RECURRENT] && record->count;
    }
    return left ? refuse_damaged(error) : TN_OK;
}

/* What there will be once the sequence is cleared, or all of them. Slots never run short. */
static uint32_t room_without(const tn__memory *memory, uint32_t id, tn__kind kind) {
    const tn__pool *pool = &memory->pools[kind];
    if (id == TN_ALL_SEQUENCES)
        return pool->capacity;
    const tn__sequence *sequence = &memory->sequences[id];
    uint32_t room = tn__pool_room(pool);
    for (uint32_t i = 0; kind != TN__RECURRENT && i < tn__pages_for(sequence->count); i++)
        room += sequence->tables[kind][i] != TN__NO_UNIT && pool->units[sequence->tables[kind][i]].holders == 1;
    return room;
}

static int32_t hold_or_take(tn__memory *memory, tn__kind kind, uint32_t index, uint32_t shared_count,
                            const tn__sequence *base) {
    if (index >= shared_count / TN__PAGE_LENGTH)
        return tn__take(memory, kind);
    tn__pool_hold(&memory->pools[kind], base->tables[kind][index]);
    return base->tables[kind][index];
}

static tn_status fill(tn__memory *memory, tn__sequence *sequence, const saved *from, tn_error *error) {
    const tn__record *record = &from->record;
    const tn__sequence *base = &memory->sequences[record->shared_count ? record->base : 0];
    uint32_t shared_window = from->window_from > record->window_first ? from->window_from : 0;
    for (uint32_t i = 0; i < tn__pages_for(record->count); i++) {
        sequence->tables[TN__FULL][i] = hold_or_take(memory, TN__FULL, i, record->shared_count, base);
        sequence->tables[TN__WINDOWED][i] = memory->has[TN__WINDOWED] && i >= record->window_first / TN__PAGE_LENGTH
                                                ? hold_or_take(memory, TN__WINDOWED, i, shared_window, base)
                                                : TN__NO_UNIT;
    }
    if (memory->has[TN__RECURRENT] && record->count)
        sequence->slot = tn__take(memory, TN__RECURRENT);
    sequence->salt = record->salt;
    sequence->count = record->count;
    sequence->window_first = record->window_first;
    for (uint32_t i = record->shared_count; i < record->count; i++) {
        *tn__token_at(memory, sequence, i) = entry_of(from, i).token;
        *tn__position_at(memory, sequence, i) = entry_of(from, i).position;
    }
    TN_TRY(tn__carry_record(memory, sequence, record, TN__WRITE, from->entries + record->count * sizeof(entry),
                            from->window_from, error));
    sequence->plain_count = record->plain_count;
    tn__publish(memory, sequence, record->shared_count, false);
    return TN_OK;
}

static tn_status replace(tn__memory *memory, uint32_t id, const saved *all, uint32_t count,
                         const uint64_t needs[TN__KIND_COUNT], tn_error *error) {
    bool one = id != TN_ALL_SEQUENCES;
    if (!one && all[0].record.id >= memory->sequence_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "the saved state is of sequence %u, but the context has %u",
                       all[0].record.id, memory->sequence_count);
    for (tn__kind kind = 0; kind < TN__KIND_COUNT; kind++)
        if (needs[kind] > room_without(memory, id, kind))
            return TN_FAIL(error, TN_ERROR_FULL,
                           "there is no room: the saved state needs %" PRIu64 " %s, and can have %u; %sraise -c",
                           needs[kind], tn__unit_names(kind), room_without(memory, id, kind),
                           needs[kind] <= memory->pools[kind].capacity ? "clear a sequence, or " : "");
    for (uint32_t i = 0; i < memory->sequence_count; i++)
        if (!one || i == id)
            tn__clear(memory, &memory->sequences[i], memory->sequences[i].salt);
    tn_status status = TN_OK;
    for (uint32_t i = 0; i < count; i++) {
        tn__sequence *sequence = &memory->sequences[one ? id : all[i].record.id];
        if (status == TN_OK)
            status = fill(memory, sequence, &all[i], error);
        if (status != TN_OK) {
            tn__clear(memory, sequence, 0);
            sequence->lost = true;
        }
    }
    return status;
}

tn_status tn__restore(tn__memory *memory, uint32_t id, const tn__origin *origin, const uint8_t *data, size_t bytes,
                      tn_error *error) {
    tn__state_header header;
    TN_TRY(check_whole(memory->architecture, origin, data, bytes, &header, error));
    uint32_t most = id == TN_ALL_SEQUENCES ? memory->sequence_count : 1;
    if (header.record_count == 0)
        return refuse_damaged(error);
    if (header.record_count > most)
        return TN_FAIL(error, TN_ERROR_INVALID, "the saved state has %u sequences, and cannot be restored to %u",
                       header.record_count, most);
    uint64_t needs[TN__KIND_COUNT] = {0};
    saved *all = calloc(header.record_count, sizeof *all);
    tn_status status = all ? read_records(memory, data + sizeof header, bytes - sizeof header - TN__DIGEST_BYTES,
                                          all, header.record_count, needs, error)
                           : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        status = replace(memory, id, all, header.record_count, needs, error);
    free(all);
    return status;
}
