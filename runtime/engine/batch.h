/* A batch, checked and sorted into strands: the tokens that it has for each sequence. */
#ifndef TENON_ENGINE_BATCH_H
#define TENON_ENGINE_BATCH_H

#include "memory/memory.h"

#define TN__NO_OUTPUT UINT32_MAX

typedef struct tn__strand {
    uint32_t id;
    uint32_t first, count; /* of the sorted tokens */
    uint32_t plain_count;  /* the leading ones that leave its sequence plain */
    uint32_t quiet_count;  /* the leading ones of those that give no output, and so need not be computed */
    /* While it is decoded: */
    tn__append append;
    uint32_t done;
    uint32_t stop;    /* the steps that are run together take it no further, so that a checkpoint is left there */
    uint32_t matched; /* how far the cache has had its pages */
    struct tn__strand *leader; /* whose first `led` tokens it has too, and waits for */
    uint32_t led;
} tn__strand;

typedef struct tn__sorted_batch {
    tn_batch given;
    bool watched; /* so every token is computed, whatever the cache has */
    tn__strand *strands;
    uint32_t strand_count;
    uint32_t *strand_of; /* for each sequence: its strand, if that says so too */
    /* For each sorted token, in one allocation that only grows: */
    uint32_t *places; /* in the given batch */
    tn_token *tokens;
    int32_t *positions;
    uint32_t *output_rows;
    uint32_t *sorted_places; /* the reverse of `places` */
    uint32_t capacity;
} tn__sorted_batch;

/* Starts from a zeroed one. Release it after a failure too. */
tn_status tn__sorted_batch_start(tn__sorted_batch *batch, uint32_t sequence_count, tn_error *error);
void tn__sorted_batch_release(tn__sorted_batch *batch);

/* What can be checked without looking at the sequences. */
tn_status tn__check_batch(const tn_context *context, const tn_batch *given, tn_error *error);

/* Checks the rest. Its sequences must owe nothing. */
tn_status tn__sort_batch(tn_context *context, const tn_batch *given, bool watched, tn_error *error);

static inline uint32_t tn__sequence_id(const tn_batch *given, uint32_t place) {
    return given->sequences ? given->sequences[place] : 0;
}

#endif
