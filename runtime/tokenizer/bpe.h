/* Byte-pair encoding: a word starts as its characters, and the neighbours with the lowest rank, leftmost first,
 * merge until none can. SentencePiece is the same with ranks that come from scores. */
#ifndef TENON_TOKENIZER_BPE_H
#define TENON_TOKENIZER_BPE_H

#include "tokenizer/vocabulary.h"

enum { TN__MAX_MERGES = 1 << 24 };

typedef struct tn__merge {
    tn_token left;
    tn_token right;
    tn_token result;
    uint32_t rank;
} tn__merge;

typedef struct tn__bpe {
    const tn__vocabulary *vocabulary;
    tn__merge *slots; /* a hash table by pair, probed linearly */
    uint32_t slot_count;
    /* Bit b of row a: some merge joins a spelling that ends in byte a to one that begins with byte b. Where none
     * does a word falls into parts that merge alone, which keeps an unsplit text as cheap as its words. */
    uint8_t joins[256][32];
    tn_token character_tokens[0x800]; /* by code point */

    /* Set by the loader. */
    tn_token unknown;  /* for a character that has no token; with TN_NO_TOKEN it is left out */
    bool fuse_unknown; /* a run of such characters is one token */
    bool whole_words;  /* a word that is in the vocabulary skips the merges */
} tn__bpe;

/* Gives the two spellings of the next merge in a file, whose rank is `rank`. They must outlive the build. */
typedef tn_status (*tn__merge_reader)(void *source, uint32_t rank, tn__text pair[2], tn_error *error);

/* Builds the table from a list of merges over a complete vocabulary. */
tn_status tn__bpe_init_listed(tn__bpe *bpe, const tn__vocabulary *vocabulary, uint64_t merge_count,
                              tn__merge_reader read, void *source, tn_error *error);

/* Cuts a merge that is written as two spellings with a space between. */
tn_status tn__split_merge(tn__text line, uint32_t rank, tn__text pair[2], tn_error *error);

/* Builds the table from scores: any two tokens merge if together they spell a third, the highest score first.
 * `scores` has one number for each token, and no NaN. */
tn_status tn__bpe_init_scored(tn__bpe *bpe, const tn__vocabulary *vocabulary, const float *scores, tn_error *error);

void tn__bpe_free(tn__bpe *bpe);

/* Appends the word's tokens. `scratch` may be kept from word to word. False if memory ran out. */
bool tn__bpe_encode(const tn__bpe *bpe, tn__text word, tn__buffer *scratch, tn__buffer *tokens);

#define TN__NO_RANK UINT32_MAX

/* Where the search for a pair starts. */
static inline tn__merge *tn__bpe_home(const tn__bpe *bpe, tn_token left, tn_token right) {
    uint64_t hash = ((uint64_t)left * 0x9E3779B97F4A7C15 + (uint64_t)right * 0xC2B2AE3D27D4EB4F) >> 32;
    return &bpe->slots[hash * bpe->slot_count >> 32];
}

/* The slot of the pair's merge, or the free one where it belongs, whose rank is TN__NO_RANK. */
static inline tn__merge *tn__bpe_slot(const tn__bpe *bpe, tn_token left, tn_token right) {
    tn__merge *slot = tn__bpe_home(bpe, left, right);
    while (slot->rank != TN__NO_RANK && (slot->left != left || slot->right != right))
        slot = slot + 1 == bpe->slots + bpe->slot_count ? bpe->slots : slot + 1;
    return slot;
}

#endif
