/* Added tokens: spellings that are cut out of the text before the rest of it is split and merged. */
#ifndef TENON_TOKENIZER_ADDED_H
#define TENON_TOKENIZER_ADDED_H

#include <tenon/tokenizer.h>

#include "tokenizer/vocabulary.h"

enum {
    TN__ADDED_CONTROL = 1,     /* left as text unless the caller asks for control tokens */
    TN__ADDED_STRIP_LEFT = 2,  /* swallows the white space before it */
    TN__ADDED_STRIP_RIGHT = 4, /* and after it */
    TN__ADDED_SINGLE_WORD = 8, /* left as text if it touches a word */
    /* Set here: it never takes a byte of a plain span. Some files leave their <|markers|> among the others. */
    TN__ADDED_MARKER = 16,
};

/* Starts zeroed. */
typedef struct tn__added_set {
    tn__buffer entries;
    bool begins[256]; /* whether a spelling begins with the byte */
    bool has_marker;
} tn__added_set;

/* Copies the spelling. One that is empty is never found, nor one that is not UTF-8, which could cut a character. */
tn_status tn__added_insert(tn__added_set *set, tn__text spelling, tn_token token, uint32_t flags, tn_error *error);

/* End tokens and the BOS become markers. */
void tn__added_mark_ends(tn__added_set *set, const tn__vocabulary *vocabulary, tn_token bos);

/* Call it after the last insertion and before the first search. */
void tn__added_sort(tn__added_set *set);
void tn__added_free(tn__added_set *set);

typedef struct tn__spans {
    const tn_span *items;
    size_t count;
} tn__spans;

/* Drops the spans that are empty or end by `start`, and says whether the next one begins before `end`. */
bool tn__spans_reach(tn__spans *spans, size_t start, size_t end);

/* Where tokens are left as text. */
typedef struct tn__guard {
    tn__spans plain;   /* markers */
    tn__spans tagless; /* and, in these of the plain spans, the tokens of `tags` too */
    const tn_token *tags;
    size_t tag_count;
} tn__guard;

/* Set `text`, `with_control` and `guard`, and zero the rest. */
typedef struct tn__added_search {
    tn__text text;
    bool with_control;
    tn__guard guard;
    size_t cursor;
    /* The latest find, with the white space that it swallows. */
    tn_token token;
    size_t start;
    size_t end;
    bool is_marker, is_tag;
} tn__added_search;

/* Finds the next token: the leftmost spelling, and the longest there. */
bool tn__added_next(const tn__added_set *set, tn__added_search *search);

#endif
