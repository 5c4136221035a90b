/* The tokens of a model. Each has a spelling, as its file writes it ("▁the", "Ġthe", "<0x0A>"), and a text, which
 * is the bytes that it stands for. */
#ifndef TENON_TOKENIZER_VOCABULARY_H
#define TENON_TOKENIZER_VOCABULARY_H

#include <tenon/tokenizer.h>

#include "tokenizer/text.h"

enum { TN__MAX_TOKENS = 1 << 22, TN__MAX_SPELLING = 4096, TN__MAX_MARK = 8 };

/* A token appended with no trait is a gap in the ids, and has no text. */
enum {
    TN__TOKEN_IN_MODEL = 1, /* found by its spelling, so that words can be made of it */
    TN__TOKEN_LITERAL = 2,  /* its text is its spelling */
    TN__TOKEN_CONTROL = 4,
    TN__TOKEN_BYTE = 8, /* set here, on <0x00> to <0xFF> */
    TN__TOKEN_END = 16,
};

/* How spellings stand for texts. */
typedef struct tn__alphabet {
    bool byte_level;                 /* in GPT-2's alphabet */
    bool byte_tokens;                /* <0x0A> is that byte */
    char space_mark[TN__MAX_MARK];   /* stands for a space, unless empty */
    char continuation[TN__MAX_MARK]; /* unless empty, a token that does not begin with it follows a space */
} tn__alphabet;

/* Strings end to end: string i is bytes[offsets[i]] up to bytes[offsets[i + 1]]. */
typedef struct tn__string_list {
    tn__buffer bytes;
    uint32_t *offsets;
} tn__string_list;

typedef struct tn__vocabulary {
    tn__alphabet alphabet;
    uint32_t count;
    uint8_t *traits;
    tn__string_list spellings;
    tn__string_list texts;
    tn_token *slots; /* a hash table by spelling, probed linearly */
    uint32_t slot_mask;
    tn_token byte_tokens[256];
} tn__vocabulary;

/* Makes room for `capacity` tokens, which are then appended in the order of their ids. */
tn_status tn__vocabulary_init(tn__vocabulary *vocabulary, tn__alphabet alphabet, uint64_t capacity,
                              tn_error *error);
tn_status tn__vocabulary_append(tn__vocabulary *vocabulary, tn__text spelling, uint8_t traits, tn_error *error);
void tn__vocabulary_free(tn__vocabulary *vocabulary);

/* The TN__TOKEN_IN_MODEL token with this spelling, or TN_NO_TOKEN. Of several, only the last keeps that trait. */
tn_token tn__vocabulary_find(const tn__vocabulary *vocabulary, tn__text spelling);

/* The same for up to TN__FIND_BATCH spellings, and faster, since their cache misses overlap. */
enum { TN__FIND_BATCH = 64 };
void tn__vocabulary_find_batch(const tn__vocabulary *vocabulary, const tn__text *spellings, size_t count,
                               tn_token *tokens);

static inline tn__text tn__string_at(const tn__string_list *list, tn_token token) {
    return (tn__text){list->bytes.data + list->offsets[token], list->offsets[token + 1] - list->offsets[token]};
}

#endif
