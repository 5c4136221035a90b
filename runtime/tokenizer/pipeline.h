/* The way from a text to its words. Every kind of file is read into one list of steps. A step takes a piece of
 * text and hands pieces to the next, and what leaves the last one is a word. Empty pieces are dropped.
 *
 *   added tokens -> normalizers -> normalized added tokens -> pre-tokenizers -> words
 */
#ifndef TENON_TOKENIZER_PIPELINE_H
#define TENON_TOKENIZER_PIPELINE_H

#include "tokenizer/added.h"
#include "tokenizer/bpe.h"
#include "tokenizer/pattern.h"
#include "tokenizer/unigram.h"
#include "tokenizer/wordpiece.h"

enum { TN__MAX_STEPS = 64, TN__MAX_STEP_TEXT = 64 };

#define TN__GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

#define TN__PUNCTUATION "[\\p{P}$+<=>^`|~]"

typedef enum tn__step_kind {
    TN__STEP_ADDED,       /* cuts out the tokens of `added` */
    TN__STEP_SPLIT,       /* cuts at the matches of `pattern` */
    TN__STEP_REPLACE,     /* puts `text` for each match of `pattern` */
    TN__STEP_PREPEND,     /* puts `text` first */
    TN__STEP_NORMALIZE,   /* to the Unicode normal form `form` */
    TN__STEP_LOWERCASE,   /* character by character */
    TN__STEP_MAP,         /* as the precompiled `map` says */
    TN__STEP_SPELL_BYTES, /* in GPT-2's alphabet */
} tn__step_kind;

/* What a split does with its delimiters. */
typedef enum tn__split_mode {
    TN__SPLIT_ISOLATED,
    TN__SPLIT_REMOVED,
    TN__SPLIT_WITH_PREVIOUS,
    TN__SPLIT_WITH_NEXT,
    TN__SPLIT_CONTIGUOUS,
} tn__split_mode;

typedef struct tn__step {
    tn__step_kind kind;
    tn__split_mode mode;
    uint32_t form;
    bool invert;         /* the delimiters are what lies between the matches */
    bool unless_present; /* prepend only to a piece that begins otherwise */
    bool first_only;     /* prepend only to the piece that begins the text */
    bool by_graphemes;   /* apply the map as `tokenizers` does */
    const tn__added_set *added;
    /* Filled by the calls below. */
    tn__pattern *pattern;
    tn__buffer map;
    size_t text_length;
    char text[TN__MAX_STEP_TEXT];
} tn__step;

/* Starts zeroed. */
typedef struct tn__pipeline {
    tn__step steps[TN__MAX_STEPS];
    uint32_t count;
} tn__pipeline;

/* What a step is made from. `regex` or `literal` has data for a step with a pattern. */
typedef struct tn__step_source {
    tn__text regex;
    tn__text literal;
    tn__text text;
} tn__step_source;

tn_status tn__pipeline_add(tn__pipeline *pipeline, tn__step step, tn__step_source source, tn_error *error);
tn_status tn__pipeline_add_plain(tn__pipeline *pipeline, tn__step step, tn_error *error);
tn_status tn__pipeline_add_split(tn__pipeline *pipeline, const char *regex, tn__split_mode mode, tn_error *error);
tn_status tn__pipeline_add_map(tn__pipeline *pipeline, tn__text map, bool by_graphemes, tn_error *error);
void tn__pipeline_free(tn__pipeline *pipeline);

typedef struct tn__bert_normalizer {
    bool clean, part_ideographs, strip_accents, lowercase;
} tn__bert_normalizer;

/* BERT's normalizer, and its split at spaces and around punctuation. */
tn_status tn__pipeline_add_bert_normalizer(tn__pipeline *pipeline, tn__bert_normalizer options, tn_error *error);
tn_status tn__pipeline_add_bert_split(tn__pipeline *pipeline, tn_error *error);

/* Appends the tokens of `text`, from `wordpiece` or `unigram` if that has a vocabulary. */
tn_status tn__pipeline_encode(const tn__pipeline *pipeline, const tn__bpe *bpe, const tn__wordpiece *wordpiece,
                              const tn__unigram *unigram, tn__text text, bool with_control, tn__guard guard,
                              tn__buffer *tokens, tn_error *error);

/* Appends what the steps from `first` on make of `text`, with `after` behind each word. None of them may cut out
 * added tokens. */
tn_status tn__pipeline_rewrite(const tn__pipeline *pipeline, uint32_t first, tn__text text, const char *after,
                               tn__buffer *out, tn_error *error);

#endif
