/* Reads a tokenizer from a Hugging Face folder: the files, the vocabulary and the added tokens. */
#include "tokenizer/folder.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

static const char *const file_names[TN__FOLDER_FILE_COUNT] = {
    [TN__TOKENIZER_JSON] = "tokenizer.json",
    [TN__TOKENIZER_CONFIG] = "tokenizer_config.json",
    [TN__SPECIAL_TOKENS_MAP] = "special_tokens_map.json",
    [TN__GENERATION_CONFIG] = "generation_config.json",
    [TN__MODEL_CONFIG] = "config.json",
};

/* A token before the vocabulary is built. Its spelling points into the JSON, and a gap in the ids has none. */
typedef struct draft {
    tn__text spelling;
    uint8_t traits;
    uint8_t added_flags;
    bool is_added;
    bool is_normalized;
} draft;

typedef struct draft_list {
    tn__buffer by_id;
    json_t *model_ids; /* by spelling; owned */
    json_t *added_ids; /* the same for tokens that the model lacks; owned */
    size_t model_count;
} draft_list;

static size_t draft_count(const draft_list *drafts) {
    return drafts->by_id.length / sizeof(draft);
}

static draft *draft_at(const draft_list *drafts, size_t id) {
    return (draft *)drafts->by_id.data + id;
}

static tn_status place_token(const tn__folder *folder, draft_list *drafts, json_int_t id, tn__text spelling) {
    if (id < 0 || id >= TN__MAX_TOKENS)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT,
                       "the id of the token \"%.*s\" is not an integer from 0 to %d", TN__SHOWN(spelling),
                       TN__MAX_TOKENS - 1);
    while (draft_count(drafts) <= (size_t)id && !drafts->by_id.failed)
        tn__buffer_append(&drafts->by_id, &(draft){0}, sizeof(draft));
    if (drafts->by_id.failed)
        return TN_FAIL_MEMORY(folder->error);
    draft *token = draft_at(drafts, (size_t)id);
    if (token->spelling.data)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "the tokens \"%.*s\" and \"%.*s\" both have the id %d",
                       TN__SHOWN(token->spelling), TN__SHOWN(spelling), (int)id);
    token->spelling = spelling;
    return TN_OK;
}

/* Unigram lists each spelling with its score. */
static tn_status draft_scored_tokens(const tn__folder *folder, draft_list *drafts, const json_t *entries) {
    if (!json_is_array(entries))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "the model's \"vocab\" is missing or not a list");
    drafts->model_ids = json_object();
    drafts->model_count = json_array_size(entries);
    for (size_t id = 0; id < drafts->model_count; id++) {
        tn__text spelling = tn__json_text(json_array_get(json_array_get(entries, id), 0));
        if (!spelling.data || !json_is_number(json_array_get(json_array_get(entries, id), 1)))
            return TN_FAIL(folder->error, TN_ERROR_FORMAT, "token %zu is not a spelling and a score", id);
        TN_TRY(place_token(folder, drafts, (json_int_t)id, spelling));
        draft_at(drafts, id)->traits = TN__TOKEN_IN_MODEL;
        if (json_object_setn_new(drafts->model_ids, spelling.data, spelling.length, json_integer((json_int_t)id)) !=
            0)
            return TN_FAIL_MEMORY(folder->error);
    }
    return TN_OK;
}

static tn_status draft_model_tokens(const tn__folder *folder, draft_list *drafts, json_t *entries) {
    if (folder->is_unigram)
        return draft_scored_tokens(folder, drafts, entries);
    drafts->model_ids = json_incref(entries);
    drafts->model_count = json_object_size(entries);
    if (!json_is_object(drafts->model_ids))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "the model's \"vocab\" is missing or not an object");
    for (void *at = json_object_iter(drafts->model_ids); at; at = json_object_iter_next(drafts->model_ids, at)) {
        const json_t *value = json_object_iter_value(at);
        json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
        TN_TRY(place_token(folder, drafts, id, (tn__text){json_object_iter_key(at), json_object_iter_key_len(at)}));
        draft_at(drafts, (size_t)id)->traits = TN__TOKEN_IN_MODEL;
    }
    return TN_OK;
}

static tn_status read_added_options(const tn__folder *folder, const json_t *entry, draft *token) {
    static const struct {
        const char *key;
        uint8_t flag;
    } options[] = {
        {"special", TN__ADDED_CONTROL},
        {"lstrip", TN__ADDED_STRIP_LEFT},
        {"rstrip", TN__ADDED_STRIP_RIGHT},
        {"single_word", TN__ADDED_SINGLE_WORD},
    };
    for (size_t i = 0; i < TN__COUNT(options); i++) {
        bool is_set = false;
        TN_TRY(tn__read_flag(folder, entry, options[i].key, &is_set));
        token->added_flags |= is_set ? options[i].flag : 0;
    }
    bool is_control = token->added_flags & TN__ADDED_CONTROL;
    /* An added token is not spelled in bytes, but it may hold the mark for a space. */
    if (is_control || !folder->alphabet.space_mark[0] || !token->traits)
        token->traits |= TN__TOKEN_LITERAL | (is_control ? TN__TOKEN_CONTROL : 0);
    token->is_added = true;
    token->is_normalized = !is_control;
    return tn__read_flag(folder, entry, "normalized", &token->is_normalized);
}

/* As in `tokenizers`, a token has the model's id for its spelling, or else the next free one, whatever id the file
 * writes beside it. The first entry for a spelling holds. */
static tn_status draft_added_token(const tn__folder *folder, draft_list *drafts, const json_t *entry) {
    tn__text spelling = {0};
    TN_TRY(tn__require_text(folder, entry, "content", &spelling));
    if (!spelling.length || json_object_getn(drafts->added_ids, spelling.data, spelling.length))
        return TN_OK;
    const json_t *model_id = json_object_getn(drafts->model_ids, spelling.data, spelling.length);
    json_int_t id = json_integer_value(model_id);
    if (!model_id) {
        id = (json_int_t)drafts->model_count + (json_int_t)json_object_size(drafts->added_ids);
        TN_TRY(place_token(folder, drafts, id, spelling));
        if (json_object_setn_new(drafts->added_ids, spelling.data, spelling.length, json_integer(id)) != 0)
            return TN_FAIL_MEMORY(folder->error);
    }
    draft *token = draft_at(drafts, (size_t)id);
    return token->is_added ? TN_OK : read_added_options(folder, entry, token);
}

static tn_status draft_added_tokens(tn__folder *folder, draft_list *drafts) {
    const json_t *entries = tn__member(folder->files[TN__TOKENIZER_JSON], "added_tokens");
    if (entries && !json_is_array(entries))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"added_tokens\" is not a list");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i), *id = json_object_get(entry, "id");
        if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) >= TN__MAX_TOKENS)
            return TN_FAIL(folder->error, TN_ERROR_FORMAT,
                           "the id of added token %zu is not an integer from 0 to %d", i, TN__MAX_TOKENS - 1);
        TN_TRY(draft_added_token(folder, drafts, entry));
    }

    /* tokenizer_config.json may go on where tokenizer.json stops. */
    folder->reading = TN__TOKENIZER_CONFIG;
    const json_t *by_id = json_object_get(folder->files[TN__TOKENIZER_CONFIG], "added_tokens_decoder");
    for (size_t id = draft_count(drafts);; id++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", id);
        if (!tn__member(by_id, key))
            break;
        TN_TRY(draft_added_token(folder, drafts, tn__member(by_id, key)));
    }
    folder->reading = TN__TOKENIZER_JSON;
    return TN_OK;
}

/* Call it when the pipeline ends with the normalizers, through which a normalized token's spelling goes too. */
static tn_status insert_added_token(const tn__folder *folder, const draft *token, tn_token id) {
    tn_tokenizer *tokenizer = folder->tokenizer;
    if (!token->is_normalized)
        return tn__added_insert(&tokenizer->added, token->spelling, id, token->added_flags, folder->error);
    tn__buffer normalized = {0};
    tn_status status =
        tn__pipeline_rewrite(&tokenizer->pipeline, 1, token->spelling, "", &normalized, folder->error);
    if (status == TN_OK)
        status = tn__added_insert(&tokenizer->normalized_added, tn__buffer_text(&normalized), id,
                                  token->added_flags, folder->error);
    free(normalized.data);
    return status;
}

static tn_status read_steps(tn__folder *folder, const draft_list *drafts) {
    tn_tokenizer *tokenizer = folder->tokenizer;
    const json_t *root = folder->files[TN__TOKENIZER_JSON];
    tn__step cut_added = {.kind = TN__STEP_ADDED, .added = &tokenizer->added};
    TN_TRY(tn__pipeline_add_plain(&tokenizer->pipeline, cut_added, folder->error));
    TN_TRY(tn__read_normalizer(folder, tn__member(root, "normalizer")));
    for (size_t id = 0; id < draft_count(drafts); id++)
        if (draft_at(drafts, id)->is_added)
            TN_TRY(insert_added_token(folder, draft_at(drafts, id), (tn_token)id));
    cut_added.added = &tokenizer->normalized_added;
    TN_TRY(tn__pipeline_add_plain(&tokenizer->pipeline, cut_added, folder->error));
    return tn__read_pre_tokenizer(folder, tn__member(root, "pre_tokenizer"));
}

static tn_status build_vocabulary(const tn__folder *folder, const draft_list *drafts) {
    tn__vocabulary *vocabulary = &folder->tokenizer->vocabulary;
    TN_TRY(tn__vocabulary_init(vocabulary, folder->alphabet, draft_count(drafts), folder->error));
    for (size_t id = 0; id < draft_count(drafts); id++) {
        const draft *token = draft_at(drafts, id);
        TN_TRY(tn__vocabulary_append(vocabulary, token->spelling, token->traits, folder->error));
    }
    return TN_OK;
}

static tn_status read_tokenizer(tn__folder *folder, draft_list *drafts) {
    const json_t *root = folder->files[TN__TOKENIZER_JSON], *model = json_object_get(root, "model");
    drafts->added_ids = json_object();
    if (!drafts->added_ids)
        return TN_FAIL_MEMORY(folder->error);
    TN_TRY(tn__read_model_options(folder, model));
    TN_TRY(tn__read_decoder(folder, tn__member(root, "decoder")));
    TN_TRY(draft_model_tokens(folder, drafts, json_object_get(model, "vocab")));
    TN_TRY(draft_added_tokens(folder, drafts));
    TN_TRY(read_steps(folder, drafts));
    TN_TRY(build_vocabulary(folder, drafts));
    TN_TRY(tn__read_model(folder, model));
    return tn__read_special_tokens(folder);
}

static tn_status load_files(tn__folder *folder, const tn_model *model) {
    for (int file = TN__TOKENIZER_JSON; file < TN__MODEL_CONFIG; file++) {
        tn_error cause = {{0}};
        tn_status status = tn__json_load(model->path, file_names[file], &folder->files[file], &cause);
        if (status == TN_ERROR_NOT_FOUND && file == TN__TOKENIZER_JSON)
            return TN_FAIL(
                folder->error, status,
                "%s: it has no tokenizer.json; download it, or write it with transformers' save_pretrained",
                model->path);
        if (status != TN_OK && status != TN_ERROR_NOT_FOUND)
            return TN_FAIL(folder->error, status, "%s", cause.message);
    }
    return TN_OK;
}

tn_status tn__tokenizer_from_folder(tn_tokenizer *tokenizer, const tn_model *model, tn_error *error) {
    tn__folder folder = {.tokenizer = tokenizer, .files[TN__MODEL_CONFIG] = model->config, .error = error};
    draft_list drafts = {0};
    tn_status status = load_files(&folder, model);
    if (status == TN_OK) {
        status = read_tokenizer(&folder, &drafts);
        if (status != TN_OK && error) {
            tn_error cause = *error;
            tn_error_set(error, "%s/%s: %s", model->path, file_names[folder.reading], cause.message);
        }
    }
    free(drafts.by_id.data);
    json_decref(drafts.model_ids);
    json_decref(drafts.added_ids);
    for (int file = TN__TOKENIZER_JSON; file < TN__MODEL_CONFIG; file++)
        json_decref(folder.files[file]);
#ifdef __GLIBC__
    /* The parsed JSON was many small blocks, ten times the size of the tokenizer, that free() keeps resident. */
    malloc_trim(0);
#endif
    return status;
}
