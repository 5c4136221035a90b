/* Saved sequences. docs/sequences.md gives the format. */
#ifndef TENON_MEMORY_STATE_H
#define TENON_MEMORY_STATE_H

#include "memory/memory.h"

#define TN__STATE_MAGIC "TENONSEQ"
enum { TN__STATE_VERSION = 1, TN__DIGEST_BYTES = 32 };

/* What a state must have been made by. */
typedef struct tn__origin {
    uint8_t model[TN__DIGEST_BYTES];
    tn_type key_type, value_type;
} tn__origin;

/* Keys that LongRoPE turned for a long context are of no use in a short one, nor the reverse. A state tells which
 * it has by the lowest bit of the model's digest, which is inverted for a long one. */
static inline tn__origin tn__marked_origin(tn__origin origin, bool is_long) {
    origin.model[0] ^= is_long;
    return origin;
}

/* Neither of these has padding. */
typedef struct tn__state_header {
    char magic[8];
    uint32_t version, record_count;
    uint64_t bytes; /* of the whole state */
    tn__origin origin;
} tn__state_header;

typedef struct tn__record {
    uint64_t salt;
    uint32_t id, count, plain_count, window_first;
    uint32_t base, shared_count; /* its first entries are those of an earlier record, which has their paged rows */
} tn__record;

/* A digest of the model's settings and tensors, with samples standing for the bytes of large ones. */
tn_status tn__identify_model(const tn_model *model, uint8_t digest[TN__DIGEST_BYTES], tn_error *error);
tn_status tn__digest(const void *data, size_t bytes, uint8_t digest[TN__DIGEST_BYTES], tn_error *error);

/* Of the record and all that follows it. */
uint64_t tn__record_bytes(const tn__memory *memory, const tn__record *record);

/* Reads or writes the rows that follow a record's tokens and positions. */
tn_status tn__carry_record(const tn__memory *memory, const tn__sequence *sequence, const tn__record *record,
                           tn__chore chore, const uint8_t *rows, uint32_t window_from, tn_error *error);

/* `id` may be TN_ALL_SEQUENCES. None that is saved may owe tokens. */
uint64_t tn__state_bytes(const tn__memory *memory, uint32_t id);
tn_status tn__save(const tn__memory *memory, uint32_t id, const tn__origin *origin, uint8_t *data, size_t bytes,
                   tn_error *error);
tn_status tn__restore(tn__memory *memory, uint32_t id, const tn__origin *origin, const uint8_t *data, size_t bytes,
                      tn_error *error);

#endif
