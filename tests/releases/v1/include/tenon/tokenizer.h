/* Text to tokens and back. */
#ifndef TENON_TOKENIZER_H
#define TENON_TOKENIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <tenon/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t tn_token;
#define TN_NO_TOKEN (-1)

/* Immutable, so any number of threads may use it. It does not refer to the model after it is made. */
typedef struct tn_tokenizer tn_tokenizer;

TN_EXPORT tn_status tn_tokenizer_create(const tn_model *model, tn_tokenizer **tokenizer, tn_error *error);
TN_EXPORT void tn_tokenizer_destroy(tn_tokenizer *tokenizer);

enum {
    TN_TOKENIZE_ADD_SPECIAL = 1,   /* add BOS and EOS where the model asks for them */
    TN_TOKENIZE_PARSE_SPECIAL = 2, /* turn the spelling of a control token into that token, not into text */
};

/* `text` is any bytes, valid UTF-8 or not. The caller frees `*tokens` with free(). */
TN_EXPORT tn_status tn_tokenize(const tn_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                                tn_token **tokens, size_t *count, tn_error *error);

/* The bytes of a text from `start` up to `end`. */
typedef struct tn_span {
    size_t start, end;
} tn_span;

/* The same, for a prompt that holds users' text in the `plain` spans, which are in order and do not overlap. No
 * control token takes a byte from them, nor an added token that is spelled like one, as <|user|>. Words run across
 * their edges, so where they spell no such token the ids are those of tn_tokenize(). */
TN_EXPORT tn_status tn_tokenize_spans(const tn_tokenizer *tokenizer, const char *text, size_t length,
                                      const tn_span *plain, size_t plain_count, uint32_t flags, tn_token **tokens,
                                      size_t *count, tn_error *error);

TN_EXPORT uint32_t tn_tokenizer_size(const tn_tokenizer *tokenizer);

/* The token that TN_TOKENIZE_ADD_SPECIAL puts first, or TN_NO_TOKEN. */
TN_EXPORT tn_token tn_tokenizer_added_bos(const tn_tokenizer *tokenizer);

/* The token that begins a text whether or not it is added by default, or TN_NO_TOKEN. */
TN_EXPORT tn_token tn_tokenizer_bos(const tn_tokenizer *tokenizer);

/* The token that the model's files name as the end of a text, or TN_NO_TOKEN. */
TN_EXPORT tn_token tn_tokenizer_eos(const tn_tokenizer *tokenizer);

/* Whether the token ends generation: end of text, of turn or of message. */
TN_EXPORT bool tn_token_is_end(const tn_tokenizer *tokenizer, tn_token token);
TN_EXPORT bool tn_token_is_control(const tn_tokenizer *tokenizer, tn_token token);

/* The bytes that the token stands for in the middle of a text, or a control token's spelling. They may be part of
 * a character, are not terminated, and live as long as the tokenizer. An id outside the vocabulary has none. */
TN_EXPORT const char *tn_token_text(const tn_tokenizer *tokenizer, tn_token token, size_t *length);

#ifdef __cplusplus
}
#endif

#endif
