/* Runs a pipeline depth first: a piece goes all the way to tokens before the next is cut, so no list of pieces is
 * ever held. Bytes that are not UTF-8 pass unchanged through the steps that work on characters. */
#include "tokenizer/pipeline.h"

#include "tokenizer/charsmap.h"
#include "tokenizer/unicode.h"

/* NFKC can make a text 11 times as long, and spelling its bytes doubles that. */
enum { MAX_GROWTH = 128 };

typedef struct piece {
    tn__text text;
    bool is_first; /* it begins the whole text */
} piece;

typedef struct pass {
    const tn__pipeline *pipeline;
    const tn__bpe *bpe; /* NULL to collect the words themselves */
    const tn__wordpiece *wordpiece;
    const tn__unigram *unigram;
    const char *after_word;
    bool with_control;
    tn__guard guard; /* of the whole text, less the spans that are behind */
    bool probing;    /* only to learn whether a marker is found, or a tag where it may not be */
    bool all_plain;  /* the piece is a plain span */
    bool is_tagless; /* that span, or the one that is probed, is tagless */
    bool found_marker;
    bool all_utf8;
    size_t max_piece_length;
    tn__matcher *matcher;
    tn__buffer rewritten[TN__MAX_STEPS]; /* each step's latest result */
    tn__buffer scratch;
    tn__buffer *out;
    tn_error *error;
} pass;

static tn_status feed(pass *run, uint32_t index, piece input);

/* Hands a part of `whole` to the step after `index`. */
static tn_status pass_on(pass *run, uint32_t index, piece whole, size_t start, size_t end) {
    if (start >= end)
        return TN_OK;
    return feed(run, index + 1, (piece){tn__slice(whole.text, start, end), whole.is_first && start == 0});
}

static bool finds_marker_after(const pass *run, uint32_t index) {
    const tn__pipeline *pipeline = run->pipeline;
    while (++index < pipeline->count)
        if (pipeline->steps[index].kind == TN__STEP_ADDED &&
            (pipeline->steps[index].added->has_marker ||
             (run->guard.tag_count && pipeline->steps[index].added->entries.length)))
            return true;
    return false;
}

/* Offsets are lost in the normalizers. So if markers are also found behind those, each plain span is tried
 * alone, and one that spells such a token becomes a piece of its own. */
static tn_status pass_on_guarded(pass *run, uint32_t index, piece whole, size_t start, size_t end) {
    bool guards = index == 0 && run->guard.plain.count && finds_marker_after(run, index);
    for (size_t to = start; guards && to < end && tn__spans_reach(&run->guard.plain, to, end);) {
        size_t from = run->guard.plain.items->start > to ? run->guard.plain.items->start : to;
        do
            to = run->guard.plain.items->end < end ? run->guard.plain.items->end : end;
        while (to < end && tn__spans_reach(&run->guard.plain, to, to + 1));
        run->is_tagless = tn__spans_reach(&run->guard.tagless, from, to);
        run->probing = true;
        run->found_marker = false;
        TN_TRY(pass_on(run, index, whole, from, to));
        run->probing = false;
        if (!run->found_marker)
            continue;
        TN_TRY(pass_on(run, index, whole, start, from));
        run->all_plain = true;
        TN_TRY(pass_on(run, index, whole, from, to));
        run->all_plain = false;
        start = to;
    }
    return pass_on(run, index, whole, start, end);
}

static tn_status cut_added(pass *run, uint32_t index, piece input) {
    static const tn_span everything = {0, SIZE_MAX};
    const tn__added_set *set = run->pipeline->steps[index].added;
    tn__added_search search = {.text = input.text, .with_control = run->with_control, .guard = run->guard};
    if (index) {
        search.guard.plain = (tn__spans){&everything, run->all_plain};
        search.guard.tagless = (tn__spans){&everything, run->all_plain && run->is_tagless};
    }
    if (run->probing) {
        while (tn__added_next(set, &search))
            run->found_marker |= search.is_marker || (search.is_tag && run->is_tagless);
        return TN_OK;
    }
    size_t done = 0;
    for (; tn__added_next(set, &search); done = search.end) {
        TN_TRY(pass_on_guarded(run, index, input, done, search.start));
        tn__buffer_append(run->out, &search.token, sizeof search.token);
    }
    return pass_on_guarded(run, index, input, done, input.text.length);
}

/* A split sees its text as a series of spans, each a delimiter or not, and holds back the piece that the next span
 * may yet join. */
typedef struct splitter {
    piece input;
    uint32_t index;
    size_t start;
    size_t end;
    bool has_span;
    bool after_delimiter;
} splitter;

static bool spans_join(tn__split_mode mode, bool left_is_delimiter, bool right_is_delimiter) {
    switch (mode) {
    case TN__SPLIT_WITH_PREVIOUS:
        return !left_is_delimiter && right_is_delimiter;
    case TN__SPLIT_WITH_NEXT:
        return left_is_delimiter && !right_is_delimiter;
    case TN__SPLIT_CONTIGUOUS:
        return left_is_delimiter == right_is_delimiter;
    default:
        return false;
    }
}

static tn_status take_span(pass *run, splitter *held, size_t end, bool is_match) {
    const tn__step *step = &run->pipeline->steps[held->index];
    bool is_delimiter = is_match != step->invert;
    if (!held->has_span || !spans_join(step->mode, held->after_delimiter, is_delimiter)) {
        TN_TRY(pass_on(run, held->index, held->input, held->start, held->end));
        held->start = is_delimiter && step->mode == TN__SPLIT_REMOVED ? end : held->end;
    }
    held->end = end;
    held->has_span = true;
    held->after_delimiter = is_delimiter;
    return TN_OK;
}

static tn_status split_characters(pass *run, uint32_t index, piece input) {
    splitter held = {.input = input, .index = index};
    tn__search search = {.text = input.text};
    do {
        TN_TRY(tn__pattern_next(run->pipeline->steps[index].pattern, run->matcher, &search, run->error));
        if (search.start > held.end)
            TN_TRY(take_span(run, &held, search.start, false));
        if (search.found)
            TN_TRY(take_span(run, &held, search.end, true));
    } while (search.found);
    return pass_on(run, index, input, held.start, held.end);
}

static size_t characters_end(const pass *run, tn__text text, size_t start) {
    return run->all_utf8 ? text.length : tn__run_end(text, start, true);
}

/* A run of bytes that are not UTF-8 is a piece of its own, which no mode removes. */
static tn_status split(pass *run, uint32_t index, piece input) {
    for (size_t start = 0; start < input.text.length;) {
        size_t end = characters_end(run, input.text, start);
        if (end > start)
            TN_TRY(
                split_characters(run, index, (piece){tn__slice(input.text, start, end), input.is_first && !start}));
        start = tn__run_end(input.text, end, false);
        TN_TRY(pass_on(run, index, input, end, start));
    }
    return TN_OK;
}

static tn_status replace(pass *run, const tn__step *step, tn__text text, tn__buffer *out) {
    tn__search search = {.text = text};
    do {
        size_t done = search.end;
        TN_TRY(tn__pattern_next(step->pattern, run->matcher, &search, run->error));
        tn__buffer_append_text(out, tn__slice(text, done, search.start));
        if (search.found)
            tn__buffer_append(out, step->text, step->text_length);
    } while (search.found && out->length <= run->max_piece_length);
    return TN_OK;
}

static tn_status rewrite_characters(pass *run, const tn__step *step, tn__text text, tn__buffer *out) {
    for (size_t start = 0; start < text.length;) {
        size_t end = characters_end(run, text, start);
        if (step->kind == TN__STEP_NORMALIZE)
            tn__normalize(tn__slice(text, start, end), step->form, out);
        else if (step->kind == TN__STEP_LOWERCASE)
            tn__lowercase(tn__slice(text, start, end), out);
        else if (step->kind == TN__STEP_MAP)
            tn__apply_charsmap(tn__buffer_text(&step->map), step->by_graphemes, tn__slice(text, start, end),
                               run->max_piece_length, out);
        else if (end > start)
            TN_TRY(replace(run, step, tn__slice(text, start, end), out));
        start = tn__run_end(text, end, false);
        tn__buffer_append_text(out, tn__slice(text, end, start));
    }
    return TN_OK;
}

static bool wants_prefix(const tn__step *step, piece input) {
    return (input.is_first || !step->first_only) &&
           !(step->unless_present && tn__starts_with(input.text, (tn__text){step->text, step->text_length}));
}

static tn_status rewrite(pass *run, uint32_t index, piece input) {
    const tn__step *step = &run->pipeline->steps[index];
    tn__buffer *out = &run->rewritten[index];
    out->length = 0;
    if (step->kind == TN__STEP_SPELL_BYTES) {
        tn__spell_bytes(input.text, out);
    } else if (step->kind != TN__STEP_PREPEND) {
        TN_TRY(rewrite_characters(run, step, input.text, out));
    } else if (wants_prefix(step, input)) {
        tn__buffer_append(out, step->text, step->text_length);
        tn__buffer_append_text(out, input.text);
    } else {
        return feed(run, index + 1, input);
    }
    if (out->failed)
        return TN_FAIL_MEMORY(run->error);
    if (out->length > run->max_piece_length)
        return TN_FAIL(run->error, TN_ERROR_FORMAT, "the tokenizer's steps make the text over %d times as long",
                       MAX_GROWTH);
    return pass_on(run, index, (piece){tn__buffer_text(out), input.is_first}, 0, out->length);
}

static tn_status take_word(pass *run, tn__text word) {
    if (!run->bpe) {
        tn__buffer_append_text(run->out, word);
        tn__buffer_append_string(run->out, run->after_word);
    } else if (run->wordpiece->vocabulary) {
        tn__wordpiece_encode(run->wordpiece, word, run->out);
    } else if (run->unigram->vocabulary ? !tn__unigram_encode(run->unigram, word, &run->scratch, run->out)
                                        : !tn__bpe_encode(run->bpe, word, &run->scratch, run->out)) {
        return TN_FAIL_MEMORY(run->error);
    }
    return TN_OK;
}

static tn_status feed(pass *run, uint32_t index, piece input) {
    if (index == run->pipeline->count)
        return take_word(run, input.text);
    switch (run->pipeline->steps[index].kind) {
    case TN__STEP_ADDED:
        return cut_added(run, index, input);
    case TN__STEP_SPLIT:
        return split(run, index, input);
    default:
        return rewrite(run, index, input);
    }
}

static tn_status run_from(pass *run, uint32_t first, tn__text text) {
    if (!text.length)
        return TN_OK;
    run->all_utf8 = tn__run_end(text, 0, true) == text.length;
    run->max_piece_length = MAX_GROWTH * text.length;
    run->matcher = tn__matcher_create();
    tn_status status = run->matcher ? feed(run, first, (piece){text, true}) : TN_FAIL_MEMORY(run->error);
    if (status == TN_OK && run->out->failed)
        status = TN_FAIL_MEMORY(run->error);
    tn__matcher_destroy(run->matcher);
    for (uint32_t i = first; i < run->pipeline->count; i++)
        free(run->rewritten[i].data);
    free(run->scratch.data);
    return status;
}

tn_status tn__pipeline_encode(const tn__pipeline *pipeline, const tn__bpe *bpe, const tn__wordpiece *wordpiece,
                              const tn__unigram *unigram, tn__text text, bool with_control, tn__guard guard,
                              tn__buffer *tokens, tn_error *error) {
    pass run = {.pipeline = pipeline,
                .bpe = bpe,
                .wordpiece = wordpiece,
                .unigram = unigram,
                .with_control = with_control,
                .guard = guard,
                .out = tokens,
                .error = error};
    return run_from(&run, 0, text);
}

tn_status tn__pipeline_rewrite(const tn__pipeline *pipeline, uint32_t first, tn__text text, const char *after,
                               tn__buffer *out, tn_error *error) {
    pass run = {.pipeline = pipeline, .after_word = after, .out = out, .error = error};
    return run_from(&run, first, text);
}
