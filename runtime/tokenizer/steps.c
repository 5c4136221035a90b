/* Builds a pipeline. */
#include "tokenizer/pipeline.h"

#include "tokenizer/charsmap.h"

tn_status tn__pipeline_add(tn__pipeline *pipeline, tn__step step, tn__step_source source, tn_error *error) {
    if (pipeline->count == TN__MAX_STEPS)
        return TN_FAIL(error, TN_ERROR_FORMAT, "the normalizers and pre-tokenizers pass the limit of %d steps",
                       TN__MAX_STEPS);
    if (source.text.length > TN__MAX_STEP_TEXT)
        return TN_FAIL(error, TN_ERROR_FORMAT, "a step inserts %zu bytes; the limit is %d", source.text.length,
                       TN__MAX_STEP_TEXT);
    if (source.text.length)
        memcpy(step.text, source.text.data, source.text.length);
    step.text_length = source.text.length;
    if (source.regex.data)
        TN_TRY(tn__pattern_create(source.regex, false, &step.pattern, error));
    else if (source.literal.data)
        TN_TRY(tn__pattern_create(source.literal, true, &step.pattern, error));
    pipeline->steps[pipeline->count++] = step;
    return TN_OK;
}

tn_status tn__pipeline_add_plain(tn__pipeline *pipeline, tn__step step, tn_error *error) {
    return tn__pipeline_add(pipeline, step, (tn__step_source){0}, error);
}

tn_status tn__pipeline_add_split(tn__pipeline *pipeline, const char *regex, tn__split_mode mode, tn_error *error) {
    return tn__pipeline_add(pipeline, (tn__step){.kind = TN__STEP_SPLIT, .mode = mode},
                            (tn__step_source){.regex = tn__text_of(regex)}, error);
}

tn_status tn__pipeline_add_map(tn__pipeline *pipeline, tn__text map, bool by_graphemes, tn_error *error) {
    if (!map.length)
        return TN_OK;
    if (!tn__is_charsmap(map))
        return TN_FAIL(error, TN_ERROR_FORMAT, "its precompiled_charsmap is cut short");
    TN_TRY(tn__pipeline_add_plain(pipeline, (tn__step){.kind = TN__STEP_MAP, .by_graphemes = by_graphemes}, error));
    tn__buffer_append_text(&pipeline->steps[pipeline->count - 1].map, map);
    return pipeline->steps[pipeline->count - 1].map.failed ? TN_FAIL_MEMORY(error) : TN_OK;
}

static tn_status add_replace(tn__pipeline *pipeline, const char *regex, const char *text, tn_error *error) {
    tn__step_source source = {.regex = tn__text_of(regex), .text = tn__text_of(text)};
    return tn__pipeline_add(pipeline, (tn__step){.kind = TN__STEP_REPLACE}, source, error);
}

#define IDEOGRAPHS                                                                                                 \
    "[\\x{3400}-\\x{4dbf}\\x{4e00}-\\x{9fff}\\x{f900}-\\x{faff}\\x{20000}-\\x{2a6df}\\x{2a700}-\\x{2b81f}"         \
    "\\x{2b920}-\\x{2ceaf}\\x{2f800}-\\x{2fa1f}]"

tn_status tn__pipeline_add_bert_normalizer(tn__pipeline *pipeline, tn__bert_normalizer options, tn_error *error) {
    if (options.clean) {
        TN_TRY(add_replace(pipeline, "(?![\\t\\n\\r])[\\p{Cc}\\p{Cf}\\p{Co}\\x{fffd}]", "", error));
        TN_TRY(add_replace(pipeline, "(?! )\\s", " ", error));
    }
    if (options.part_ideographs) {
        TN_TRY(add_replace(pipeline, "(?=" IDEOGRAPHS ")", " ", error));
        TN_TRY(add_replace(pipeline, "(?<=" IDEOGRAPHS ")", " ", error));
    }
    if (options.strip_accents) {
        TN_TRY(tn__pipeline_add_plain(pipeline, (tn__step){.kind = TN__STEP_NORMALIZE}, error));
        TN_TRY(add_replace(pipeline, "\\p{Mn}+", "", error));
    }
    return options.lowercase ? tn__pipeline_add_plain(pipeline, (tn__step){.kind = TN__STEP_LOWERCASE}, error)
                             : TN_OK;
}

tn_status tn__pipeline_add_bert_split(tn__pipeline *pipeline, tn_error *error) {
    TN_TRY(tn__pipeline_add_split(pipeline, "\\s+", TN__SPLIT_REMOVED, error));
    return tn__pipeline_add_split(pipeline, TN__PUNCTUATION, TN__SPLIT_ISOLATED, error);
}

void tn__pipeline_free(tn__pipeline *pipeline) {
    for (uint32_t i = 0; i < pipeline->count; i++) {
        tn__pattern_destroy(pipeline->steps[i].pattern);
        free(pipeline->steps[i].map.data);
    }
}
