/* Character classes, normal forms, and the alphabet in which byte-level vocabularies are spelled. */
#ifndef TENON_TOKENIZER_UNICODE_H
#define TENON_TOKENIZER_UNICODE_H

#include "tokenizer/text.h"

bool tn__is_white_space(int32_t code);
bool tn__is_word_character(int32_t code);

/* NFD is 0, NFC and NFKD are one flag each, and NFKC is both. */
enum { TN__FORM_COMPOSED = 1, TN__FORM_COMPATIBLE = 2 };

/* These append to `out`. `text` is UTF-8. */
void tn__normalize(tn__text text, uint32_t form, tn__buffer *out);
void tn__lowercase(tn__text text, tn__buffer *out);

/* GPT-2's alphabet: a byte that is visible in Latin-1 is that character, and the other 68 are U+0100 onwards. */
void tn__spell_bytes(tn__text bytes, tn__buffer *out);

/* The reverse. Appends nothing, and is false, if a character is not in the alphabet. */
bool tn__unspell_bytes(tn__text spelling, tn__buffer *out);

#endif
