#include "tokenizer/wordpiece.h"

tn__wordpiece tn__wordpiece_make(const tn__vocabulary *vocabulary, tn_token unknown, size_t longest_word) {
    tn__wordpiece made = {vocabulary, unknown, longest_word, 0};
    for (tn_token token = 0; token < (tn_token)vocabulary->count; token++)
        if (tn__string_at(&vocabulary->spellings, token).length > made.longest_spelling)
            made.longest_spelling = tn__string_at(&vocabulary->spellings, token).length;
    return made;
}

static bool is_too_long(const tn__wordpiece *wordpiece, tn__text word) {
    size_t count = 0;
    for (size_t at = 0; at < word.length && count <= wordpiece->longest_word; count++)
        tn__next_character(word, &at);
    return count > wordpiece->longest_word;
}

/* The longest token at `*at`, which it steps past; or TN_NO_TOKEN. */
static tn_token take_longest(const tn__wordpiece *wordpiece, tn__text word, size_t *at) {
    const tn__vocabulary *vocabulary = wordpiece->vocabulary;
    tn__text begins = tn__text_of(vocabulary->alphabet.space_mark), rest = tn__slice(word, *at, word.length);
    tn__text mark = *at ? tn__text_of(vocabulary->alphabet.continuation) : begins;
    size_t length = rest.length < wordpiece->longest_spelling ? rest.length : wordpiece->longest_spelling;
    /* The mark itself, inside a word, must not pass for the start of one. */
    if (*at && begins.length && tn__starts_with(rest, begins))
        length = begins.length;
    char spelling[TN__MAX_MARK + TN__MAX_SPELLING];
    memcpy(spelling, mark.data, mark.length);
    memcpy(spelling + mark.length, rest.data, length);
    for (; length; length--) {
        tn_token token = tn__vocabulary_find(vocabulary, (tn__text){spelling, mark.length + length});
        if (token != TN_NO_TOKEN && !(vocabulary->traits[token] & TN__TOKEN_CONTROL)) {
            *at += length;
            return token;
        }
    }
    return TN_NO_TOKEN;
}

void tn__wordpiece_encode(const tn__wordpiece *wordpiece, tn__text word, tn__buffer *tokens) {
    size_t before = tokens->length, at = 0;
    bool fits = !is_too_long(wordpiece, word);
    for (tn_token token; fits && at < word.length && (token = take_longest(wordpiece, word, &at)) != TN_NO_TOKEN;)
        tn__buffer_append(tokens, &token, sizeof token);
    if (at == word.length)
        return;
    tokens->length = before;
    tn__buffer_append(tokens, &wordpiece->unknown, sizeof wordpiece->unknown);
}
