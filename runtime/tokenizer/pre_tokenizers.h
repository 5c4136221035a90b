/* A GGUF only names its pre-tokenizer. These are the ones that the names stand for. */
#ifndef TENON_TOKENIZER_PRE_TOKENIZERS_H
#define TENON_TOKENIZER_PRE_TOKENIZERS_H

#include "tokenizer/tokenizer.h"

#define TN__SPACE_MARK "\u2581"

enum { TN__MAX_PATTERNS = 6, TN__MAX_PRE_NAME = 32 };
enum {
    TN__WHOLE_WORDS = 1, /* a word that is in the vocabulary skips the merges */
    TN__ADDS_BOS = 2,
    TN__MARKS_SPACES = 4, /* tokens are spelled as in SentencePiece, not in GPT-2's alphabet */
};

/* Each pattern in turn isolates its matches in the pieces of the one before. */
typedef struct tn__pre_tokenizer {
    const char *names; /* with spaces between */
    uint32_t flags;
    const char *patterns[TN__MAX_PATTERNS];
} tn__pre_tokenizer;

tn_status tn__find_pre_tokenizer(tn__text name, const tn__pre_tokenizer **found, tn_error *error);

/* Appends its steps, up to the words that are merged. */
tn_status tn__add_pre_tokenizer(tn__pipeline *pipeline, const tn__pre_tokenizer *row, tn_error *error);

/* Writes the name under which a GGUF splits text as this byte-level tokenizer of a folder does. Among those, one
 * that treats whole words alike goes first, and then `preferred`, which may be NULL. Gives TN_ERROR_NOT_FOUND if
 * there is none, or TN_ERROR_HOST_MEMORY. */
tn_status tn__name_pre_tokenizer(const tn_tokenizer *tokenizer, const char *preferred, char name[TN__MAX_PRE_NAME]);

#endif
