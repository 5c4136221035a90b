/* Reads the model of tokenizer.json, but for its vocabulary: BPE, WordPiece or Unigram. */
#include "tokenizer/folder.h"

typedef struct merge_list {
    const json_t *items;
    size_t first;
} merge_list;

static tn_status next_merge(void *source, uint32_t rank, tn__text pair[2], tn_error *error) {
    const merge_list *list = source;
    const json_t *merge = json_array_get(list->items, list->first + rank);
    if (json_is_string(merge))
        return tn__split_merge(tn__json_text(merge), rank, pair, error);
    pair[0] = tn__json_text(json_array_get(merge, 0));
    pair[1] = tn__json_text(json_array_get(merge, 1));
    if (json_array_size(merge) != 2 || !pair[0].data || !pair[1].data)
        return TN_FAIL(error, TN_ERROR_FORMAT, "merge %u is neither a string nor a pair of them", rank);
    return TN_OK;
}

static tn_status read_merges(const tn__folder *folder, const json_t *merges) {
    tn_tokenizer *tokenizer = folder->tokenizer;
    if (!json_is_array(merges))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "the model's \"merges\" is missing or not a list");
    bool has_heading = tn__starts_with(tn__json_text(json_array_get(merges, 0)), tn__text_of("#version"));
    merge_list list = {merges, has_heading};
    return tn__bpe_init_listed(&tokenizer->bpe, &tokenizer->vocabulary, json_array_size(merges) - list.first,
                               next_merge, &list, folder->error);
}

static tn_status read_continuation(tn__folder *folder, const json_t *model) {
    tn__text mark = {0};
    TN_TRY(tn__require_text(folder, model, "continuing_subword_prefix", &mark));
    if (mark.length >= TN__MAX_MARK)
        return TN_FAIL(folder->error, TN_ERROR_UNSUPPORTED,
                       "\"continuing_subword_prefix\" is past the limit of %d bytes", TN__MAX_MARK - 1);
    memcpy(folder->alphabet.continuation, mark.data, mark.length);
    return TN_OK;
}

tn_status tn__read_model_options(tn__folder *folder, const json_t *model) {
    static const char *const types[] = {"BPE", "WordPiece", "Unigram"};
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    if (!json_is_object(model))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"model\" is missing or not an object");
    /* Early files name no type. */
    tn__text type = tn__text_of(types[json_is_array(json_object_get(model, "vocab"))
                                          ? 2
                                          : tn__member(model, "max_input_chars_per_word") != NULL]);
    if (tn__member(model, "type"))
        TN_TRY(tn__require_text(folder, model, "type", &type));
    folder->is_wordpiece = tn__text_is(type, types[1]);
    if (folder->is_wordpiece)
        return read_continuation(folder, model);
    folder->is_unigram = tn__text_is(type, types[2]);
    if (!folder->is_unigram && !tn__text_is(type, types[0]))
        return TN__FAIL_UNKNOWN(folder->error, "tokenizer model", type, types);
    for (size_t i = 0; i < TN__COUNT(affixes); i++)
        if (json_string_length(json_object_get(model, affixes[i])))
            return TN_FAIL(folder->error, TN_ERROR_UNSUPPORTED, "a model with \"%s\" is not supported", affixes[i]);
    if (json_number_value(json_object_get(model, "dropout")) != 0)
        return TN_FAIL(folder->error, TN_ERROR_UNSUPPORTED, "\"dropout\" is not supported; set it to null");
    TN_TRY(tn__read_flag(folder, model, "byte_fallback", &folder->alphabet.byte_tokens));
    TN_TRY(tn__read_flag(folder, model, "fuse_unk", &folder->tokenizer->bpe.fuse_unknown));
    return tn__read_flag(folder, model, "ignore_merges", &folder->tokenizer->bpe.whole_words);
}

static tn_status read_unknown_token(const tn__folder *folder, const json_t *model, tn_token *unknown) {
    tn__text spelling = {0};
    *unknown = TN_NO_TOKEN;
    if (!tn__member(model, "unk_token"))
        return TN_OK;
    TN_TRY(tn__require_text(folder, model, "unk_token", &spelling));
    *unknown = tn__vocabulary_find(&folder->tokenizer->vocabulary, spelling);
    /* A byte-level model has no use for it, and some name one that they lack. */
    if (*unknown == TN_NO_TOKEN && !folder->alphabet.byte_level)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "the unk_token \"%.*s\" is not in the vocabulary",
                       TN__SHOWN(spelling));
    return TN_OK;
}

static tn_status read_wordpiece(const tn__folder *folder, const json_t *model) {
    tn_tokenizer *tokenizer = folder->tokenizer;
    const json_t *longest = tn__member(model, "max_input_chars_per_word");
    tn_token unknown = TN_NO_TOKEN;
    TN_TRY(read_unknown_token(folder, model, &unknown));
    if (unknown == TN_NO_TOKEN)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "WordPiece needs an unk_token");
    if (longest && json_integer_value(longest) < 1)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"max_input_chars_per_word\" is not an integer above 0");
    tokenizer->wordpiece = tn__wordpiece_make(
        &tokenizer->vocabulary, unknown, longest ? (size_t)json_integer_value(longest) : TN__USUAL_LONGEST_WORD);
    return TN_OK;
}

static tn_status read_unigram(const tn__folder *folder, const json_t *model) {
    tn__unigram *unigram = &folder->tokenizer->unigram;
    const json_t *entries = json_object_get(model, "vocab"), *unknown = tn__member(model, "unk_id");
    if (unknown && (!json_is_integer(unknown) || (uint64_t)json_integer_value(unknown) >= json_array_size(entries)))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"unk_id\" is not an id in the vocabulary");
    TN_TRY(tn__unigram_init(unigram, &folder->tokenizer->vocabulary, folder->error));
    unigram->unknown = unknown ? (tn_token)json_integer_value(unknown) : TN_NO_TOKEN;
    for (size_t id = 0; id < json_array_size(entries); id++)
        tn__unigram_set_score(unigram, (tn_token)id,
                              json_number_value(json_array_get(json_array_get(entries, id), 1)));
    return TN_OK;
}

tn_status tn__read_model(const tn__folder *folder, const json_t *model) {
    if (folder->is_unigram)
        return read_unigram(folder, model);
    if (folder->is_wordpiece)
        return read_wordpiece(folder, model);
    TN_TRY(read_merges(folder, json_object_get(model, "merges")));
    return read_unknown_token(folder, model, &folder->tokenizer->bpe.unknown);
}
