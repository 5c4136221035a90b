/* Turns the normalizer, pre-tokenizer and decoder of tokenizer.json into steps and an alphabet. */
#include "tokenizer/charsmap.h"
#include "tokenizer/folder.h"
#include "tokenizer/unicode.h"

static tn_status add_step(const tn__folder *folder, tn__step step, tn__step_source source) {
    return tn__pipeline_add(&folder->tokenizer->pipeline, step, source, folder->error);
}

static tn_status add_split(const tn__folder *folder, const char *regex, tn__split_mode mode) {
    return tn__pipeline_add_split(&folder->tokenizer->pipeline, regex, mode, folder->error);
}

static tn_status read_pattern(const tn__folder *folder, const json_t *section, tn__step_source *source) {
    const json_t *pattern = json_object_get(section, "pattern");
    source->regex = tn__json_text(json_object_get(pattern, "Regex"));
    source->literal = tn__json_text(json_object_get(pattern, "String"));
    if (!source->regex.data && !source->literal.data)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"pattern\" holds neither a Regex nor a String");
    return TN_OK;
}

/* Sets `*index` to the member's place in `names`, unless it is absent. */
static tn_status read_choice(const tn__folder *folder, const json_t *section, const char *key,
                             const char *const *names, uint32_t count, uint32_t *index) {
    tn__text name = {0};
    if (!tn__member(section, key))
        return TN_OK;
    TN_TRY(tn__require_text(folder, section, key, &name));
    for (*index = 0; *index < count; ++*index)
        if (tn__text_is(name, names[*index]))
            return TN_OK;
    tn__describe_unknown(key, name, names, count, sizeof *names, folder->error);
    return TN_ERROR_UNSUPPORTED;
}

static tn_status read_behavior(const tn__folder *folder, const json_t *section, tn__split_mode *mode) {
    static const char *const names[] = {
        [TN__SPLIT_ISOLATED] = "Isolated",
        [TN__SPLIT_REMOVED] = "Removed",
        [TN__SPLIT_WITH_PREVIOUS] = "MergedWithPrevious",
        [TN__SPLIT_WITH_NEXT] = "MergedWithNext",
        [TN__SPLIT_CONTIGUOUS] = "Contiguous",
    };
    uint32_t index = TN__SPLIT_ISOLATED;
    TN_TRY(read_choice(folder, section, "behavior", names, TN__COUNT(names), &index));
    *mode = (tn__split_mode)index;
    return TN_OK;
}

static tn_status set_space_mark(tn__folder *folder, tn__text mark) {
    size_t end = 0;
    if (!mark.length || tn__next_character(mark, &end) <= 0 || end != mark.length)
        return TN_FAIL(folder->error, TN_ERROR_UNSUPPORTED, "what stands for a space must be one character");
    memcpy(folder->alphabet.space_mark, mark.data, mark.length);
    folder->alphabet.space_mark[mark.length] = '\0';
    return TN_OK;
}

static tn_status read_normal_form(tn__folder *folder, const json_t *section) {
    const char *type = json_string_value(json_object_get(section, "type"));
    uint32_t form = (strchr(type, 'C') ? TN__FORM_COMPOSED : 0) | (strchr(type, 'K') ? TN__FORM_COMPATIBLE : 0);
    return add_step(folder, (tn__step){.kind = TN__STEP_NORMALIZE, .form = form}, (tn__step_source){0});
}

static tn_status read_lowercase(tn__folder *folder, const json_t *section) {
    (void)section;
    return add_step(folder, (tn__step){.kind = TN__STEP_LOWERCASE}, (tn__step_source){0});
}

static tn_status read_prepend(tn__folder *folder, const json_t *section) {
    tn__step_source source = {0};
    TN_TRY(tn__require_text(folder, section, "prepend", &source.text));
    return add_step(folder, (tn__step){.kind = TN__STEP_PREPEND}, source);
}

static tn_status read_replace(tn__folder *folder, const json_t *section) {
    tn__step_source source = {0};
    TN_TRY(read_pattern(folder, section, &source));
    TN_TRY(tn__require_text(folder, section, "content", &source.text));
    return add_step(folder, (tn__step){.kind = TN__STEP_REPLACE}, source);
}

static tn_status read_strip(tn__folder *folder, const json_t *section) {
    bool left = false, right = false;
    TN_TRY(tn__read_flag(folder, section, "strip_left", &left));
    TN_TRY(tn__read_flag(folder, section, "strip_right", &right));
    tn__step remove = {.kind = TN__STEP_REPLACE};
    if (left)
        TN_TRY(add_step(folder, remove, (tn__step_source){.regex = tn__text_of("\\A\\s+")}));
    /* Looking behind keeps a long run that is not last from being tried at each of its characters. */
    return right ? add_step(folder, remove, (tn__step_source){.regex = tn__text_of("(?<!\\s)\\s++\\z")}) : TN_OK;
}

static tn_status read_precompiled(tn__folder *folder, const json_t *section) {
    tn__buffer map = {0};
    tn_status status = !tn__decode_base64(tn__json_text(json_object_get(section, "precompiled_charsmap")), &map)
                           ? TN_FAIL(folder->error, TN_ERROR_FORMAT, "its precompiled_charsmap is not Base64")
                       : map.failed ? TN_FAIL_MEMORY(folder->error)
                                    : tn__pipeline_add_map(&folder->tokenizer->pipeline, tn__buffer_text(&map),
                                                           true, folder->error);
    free(map.data);
    return status;
}

static tn_status read_strip_accents(tn__folder *folder, const json_t *section) {
    (void)section;
    return add_step(folder, (tn__step){.kind = TN__STEP_REPLACE},
                    (tn__step_source){.regex = tn__text_of("\\p{M}+")});
}

static tn_status read_bert_normalizer(tn__folder *folder, const json_t *section) {
    tn__bert_normalizer options = {.clean = true, .part_ideographs = true, .lowercase = true};
    TN_TRY(tn__read_flag(folder, section, "clean_text", &options.clean));
    TN_TRY(tn__read_flag(folder, section, "handle_chinese_chars", &options.part_ideographs));
    TN_TRY(tn__read_flag(folder, section, "lowercase", &options.lowercase));
    options.strip_accents = options.lowercase;
    TN_TRY(tn__read_flag(folder, section, "strip_accents", &options.strip_accents));
    return tn__pipeline_add_bert_normalizer(&folder->tokenizer->pipeline, options, folder->error);
}

static tn_status read_bert_split(tn__folder *folder, const json_t *section) {
    (void)section;
    return tn__pipeline_add_bert_split(&folder->tokenizer->pipeline, folder->error);
}

static tn_status read_byte_level(tn__folder *folder, const json_t *section) {
    bool add_space = true, use_regex = true;
    TN_TRY(tn__read_flag(folder, section, "add_prefix_space", &add_space));
    TN_TRY(tn__read_flag(folder, section, "use_regex", &use_regex));
    if (add_space)
        TN_TRY(add_step(folder, (tn__step){.kind = TN__STEP_PREPEND, .unless_present = true},
                        (tn__step_source){.text = tn__text_of(" ")}));
    if (use_regex)
        TN_TRY(add_split(folder, TN__GPT2_PATTERN, TN__SPLIT_ISOLATED));
    folder->alphabet.byte_level = true;
    return add_step(folder, (tn__step){.kind = TN__STEP_SPELL_BYTES}, (tn__step_source){0});
}

static tn_status read_split(tn__folder *folder, const json_t *section) {
    tn__step step = {.kind = TN__STEP_SPLIT};
    tn__step_source source = {0};
    TN_TRY(read_pattern(folder, section, &source));
    TN_TRY(read_behavior(folder, section, &step.mode));
    TN_TRY(tn__read_flag(folder, section, "invert", &step.invert));
    return add_step(folder, step, source);
}

static tn_status read_digits(tn__folder *folder, const json_t *section) {
    bool individual = false;
    TN_TRY(tn__read_flag(folder, section, "individual_digits", &individual));
    return add_split(folder, individual ? "\\p{N}" : "\\p{N}+", TN__SPLIT_ISOLATED);
}

static tn_status read_punctuation(tn__folder *folder, const json_t *section) {
    tn__split_mode mode = TN__SPLIT_ISOLATED;
    TN_TRY(read_behavior(folder, section, &mode));
    return add_split(folder, TN__PUNCTUATION, mode);
}

static tn_status read_whitespace_split(tn__folder *folder, const json_t *section) {
    (void)section;
    return add_split(folder, "\\s+", TN__SPLIT_REMOVED);
}

static tn_status read_metaspace(tn__folder *folder, const json_t *section) {
    enum { ALWAYS, FIRST, NEVER };
    static const char *const schemes[] = {[ALWAYS] = "always", [FIRST] = "first", [NEVER] = "never"};
    tn__text mark = {0};
    bool add_space = true, split = true;
    TN_TRY(tn__require_text(folder, section, "replacement", &mark));
    TN_TRY(set_space_mark(folder, mark));
    TN_TRY(tn__read_flag(folder, section, "add_prefix_space", &add_space));
    TN_TRY(tn__read_flag(folder, section, "split", &split));
    uint32_t scheme = add_space ? ALWAYS : NEVER;
    TN_TRY(read_choice(folder, section, "prepend_scheme", schemes, TN__COUNT(schemes), &scheme));

    TN_TRY(add_step(folder, (tn__step){.kind = TN__STEP_REPLACE},
                    (tn__step_source){.literal = tn__text_of(" "), .text = mark}));
    tn__step prepend = {.kind = TN__STEP_PREPEND, .unless_present = true, .first_only = scheme == FIRST};
    if (scheme != NEVER)
        TN_TRY(add_step(folder, prepend, (tn__step_source){.text = mark}));
    tn__step cut = {.kind = TN__STEP_SPLIT, .mode = TN__SPLIT_WITH_NEXT};
    return split ? add_step(folder, cut, (tn__step_source){.literal = mark}) : TN_OK;
}

static tn_status read_byte_level_decoder(tn__folder *folder, const json_t *section) {
    (void)section;
    folder->alphabet.byte_level = true;
    return TN_OK;
}

static tn_status read_metaspace_decoder(tn__folder *folder, const json_t *section) {
    tn__text mark = {0};
    TN_TRY(tn__require_text(folder, section, "replacement", &mark));
    return set_space_mark(folder, mark);
}

static tn_status read_replace_decoder(tn__folder *folder, const json_t *section) {
    tn__step_source source = {0};
    TN_TRY(read_pattern(folder, section, &source));
    TN_TRY(tn__require_text(folder, section, "content", &source.text));
    if (!source.literal.data || !tn__text_is(source.text, " "))
        return TN_FAIL(folder->error, TN_ERROR_UNSUPPORTED,
                       "it is supported only for putting a space for a String");
    return set_space_mark(folder, source.literal);
}

static const tn__section_reader normalizers[] = {
    {"BertNormalizer", read_bert_normalizer},
    {"Lowercase", read_lowercase},
    {"NFC", read_normal_form},
    {"NFD", read_normal_form},
    {"NFKC", read_normal_form},
    {"NFKD", read_normal_form},
    {"Precompiled", read_precompiled},
    {"Prepend", read_prepend},
    {"Replace", read_replace},
    {"Strip", read_strip},
    {"StripAccents", read_strip_accents},
};

static const tn__section_reader pre_tokenizers[] = {
    {"BertPreTokenizer", read_bert_split},
    {"ByteLevel", read_byte_level},
    {"Digits", read_digits},
    {"Metaspace", read_metaspace},
    {"Punctuation", read_punctuation},
    {"Split", read_split},
    {"WhitespaceSplit", read_whitespace_split},
};

/* Byte tokens and WordPiece's prefix follow from the model. Fuse and Strip do nothing in the middle of a text. */
static const tn__section_reader decoders[] = {
    {"ByteFallback", NULL},
    {"ByteLevel", read_byte_level_decoder},
    {"Fuse", NULL},
    {"Metaspace", read_metaspace_decoder},
    {"Replace", read_replace_decoder},
    {"Strip", NULL},
    {"WordPiece", NULL},
};

tn_status tn__read_normalizer(tn__folder *folder, const json_t *section) {
    static const tn__section_kind kind = {"normalizer", "normalizers", normalizers, TN__COUNT(normalizers)};
    return tn__read_section(folder, &kind, section);
}

tn_status tn__read_pre_tokenizer(tn__folder *folder, const json_t *section) {
    static const tn__section_kind kind = {"pre-tokenizer", "pretokenizers", pre_tokenizers,
                                          TN__COUNT(pre_tokenizers)};
    return tn__read_section(folder, &kind, section);
}

tn_status tn__read_decoder(tn__folder *folder, const json_t *section) {
    static const tn__section_kind kind = {"decoder", "decoders", decoders, TN__COUNT(decoders)};
    return tn__read_section(folder, &kind, section);
}

/* The JSON parser's limit on nesting bounds the recursion. */
static tn_status read_sequence(tn__folder *folder, const tn__section_kind *kind, const json_t *section) {
    const json_t *members = json_object_get(section, kind->list_key);
    if (!json_is_array(members))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "a Sequence has no list \"%s\"", kind->list_key);
    for (size_t i = 0; i < json_array_size(members); i++)
        TN_TRY(tn__read_section(folder, kind, json_array_get(members, i)));
    return TN_OK;
}

tn_status tn__read_section(tn__folder *folder, const tn__section_kind *kind, const json_t *section) {
    if (!section)
        return TN_OK;
    tn__text type = tn__json_text(json_object_get(section, "type"));
    if (!type.data)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "a %s has no type", kind->name);
    if (tn__text_is(type, "Sequence"))
        return read_sequence(folder, kind, section);
    for (const tn__section_reader *reader = kind->readers; reader < kind->readers + kind->reader_count; reader++) {
        if (!tn__text_is(type, reader->type))
            continue;
        tn_status status = reader->read ? reader->read(folder, section) : TN_OK;
        if (status != TN_OK) {
            char subject[64];
            snprintf(subject, sizeof subject, "%s %s", kind->name, reader->type);
            tn_error_prefix(folder->error, subject);
        }
        return status;
    }
    tn__describe_unknown(kind->name, type, kind->readers, kind->reader_count, sizeof *kind->readers, folder->error);
    return TN_ERROR_UNSUPPORTED;
}
