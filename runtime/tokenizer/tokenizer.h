/* What a tn_tokenizer holds, and the loaders that fill it. */
#ifndef TENON_TOKENIZER_TOKENIZER_H
#define TENON_TOKENIZER_TOKENIZER_H

#include <stdatomic.h>

#include "formats/model.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/trie.h"

enum { TN__MAX_AFFIX = 8 };

/* The tokens that TN_TOKENIZE_ADD_SPECIAL puts on one side of a text. */
typedef struct tn__affix {
    tn_token tokens[TN__MAX_AFFIX];
    uint32_t count;
} tn__affix;

struct tn_tokenizer {
    tn__vocabulary vocabulary;
    tn__added_set added;            /* found in the text as it is given */
    tn__added_set normalized_added; /* found after the normalizers */
    tn__pipeline pipeline;
    tn__bpe bpe;
    tn__wordpiece wordpiece;
    tn__unigram unigram;
    tn__affix prefix;
    tn__affix suffix;
    tn_token bos, eos;
    tn__trie *_Atomic trie; /* NULL until a grammar needs it */
};

/* Each fills a zeroed tokenizer, which can be destroyed wherever it stops. Their messages name the file. */
tn_status tn__tokenizer_from_gguf(tn_tokenizer *tokenizer, const tn_model *model, tn_error *error);
tn_status tn__tokenizer_from_folder(tn_tokenizer *tokenizer, const tn_model *model, tn_error *error);

/* tn_tokenize_spans(), with arguments that are known to be right. */
tn_status tn__tokenize_guarded(const tn_tokenizer *tokenizer, tn__text text, tn__guard guard, uint32_t flags,
                               tn_token **tokens, size_t *count, tn_error *error);

/* Words the refusal of `name`, which is a `what`, and lists the known ones. `table` has `count` rows of `stride`
 * bytes, each beginning with its name as a `const char *`. */
void tn__describe_unknown(const char *what, tn__text name, const void *table, size_t count, size_t stride,
                          tn_error *error);
#define TN__FAIL_UNKNOWN(error, what, name, table)                                                                 \
    (tn__describe_unknown(what, name, table, TN__COUNT(table), sizeof *(table), error), TN_ERROR_UNSUPPORTED)

#endif
