/* A GGUF only names its pre-tokenizer. These are the ones that the names stand for. */
#ifndef TENON_TOKENIZER_PRE_TOKENIZERS_H
#define TENON_TOKENIZER_PRE_TOKENIZERS_H

#include "tokenizer/tokenizer.h"

enum { TN__WHOLE_WORDS = 1, TN__ADDS_BOS = 2, TN__MAX_PATTERNS = 6 };

/* Each pattern in turn isolates its matches in the pieces of the one before. */
typedef struct tn__pre_tokenizer {
    const char *name;
    uint32_t flags;
    const char *patterns[TN__MAX_PATTERNS];
} tn__pre_tokenizer;

tn_status tn__find_pre_tokenizer(tn__text name, const tn__pre_tokenizer **found, tn_error *error);

#endif
