/* SentencePiece's precompiled normalizer: the length of a double-array trie, the trie, and the replacements that
 * its leaves point to, each ended by a NUL. A damaged map replaces less, and is never read past its end. */
#ifndef TENON_TOKENIZER_CHARSMAP_H
#define TENON_TOKENIZER_CHARSMAP_H

#include "tokenizer/text.h"

bool tn__is_charsmap(tn__text map);

/* Appends the text with the longest match at each place replaced. `by_graphemes` is the way of `tokenizers`: a
 * short grapheme is replaced as its shortest beginning would be, and the others character by character. It stops
 * once `out` is past `limit`. */
void tn__apply_charsmap(tn__text map, bool by_graphemes, tn__text text, size_t limit, tn__buffer *out);

/* False if the text is not Base64. */
bool tn__decode_base64(tn__text text, tn__buffer *out);

#endif
