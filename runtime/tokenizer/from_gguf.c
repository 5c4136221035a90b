/* Reads a tokenizer from the tokenizer.ggml keys of a GGUF. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "tokenizer/pre_tokenizers.h"
#include "tokenizer/unicode.h"

#define KEY(name) "tokenizer.ggml." name

enum { TYPE_UNDEFINED, TYPE_NORMAL, TYPE_UNKNOWN, TYPE_CONTROL, TYPE_USER_DEFINED, TYPE_UNUSED, TYPE_BYTE };

static const uint8_t traits_of_type[] = {
    [TYPE_UNDEFINED] = TN__TOKEN_IN_MODEL,
    [TYPE_NORMAL] = TN__TOKEN_IN_MODEL,
    [TYPE_UNKNOWN] = TN__TOKEN_IN_MODEL | TN__TOKEN_LITERAL | TN__TOKEN_CONTROL,
    [TYPE_CONTROL] = TN__TOKEN_IN_MODEL | TN__TOKEN_LITERAL | TN__TOKEN_CONTROL,
    [TYPE_USER_DEFINED] = TN__TOKEN_IN_MODEL | TN__TOKEN_LITERAL,
    [TYPE_UNUSED] = 0,
    [TYPE_BYTE] = TN__TOKEN_IN_MODEL,
};

typedef struct loader {
    tn_tokenizer *tokenizer;
    const tn_model *model;
    tn_error *error;
    /* What holds if the file does not say. */
    tn_token eos;
    bool add_bos, add_eos;
    /* What GGUFs lose of their tokenizer.json. */
    bool is_phi3;   /* most added tokens swallow the spaces after them */
    bool is_gemma4; /* control tokens such as <|tool_call> are written as user-defined */
} loader;

/* These leave `*value` as it is if the key is absent. */
static tn_status read_string(const loader *load, const char *key, tn__text *value) {
    const tn__gguf_entry *entry = tn__gguf_find(load->model->gguf, key);
    const uint8_t *cursor = NULL;
    if (entry && (entry->is_array || !tn__gguf_next_string(entry, &cursor, value)))
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "%s is not a string", key);
    return TN_OK;
}

static tn_status read_flag(const loader *load, const char *key, bool *value) {
    const tn__gguf_entry *entry = tn__gguf_find(load->model->gguf, key);
    int64_t number = *value;
    if (entry && (entry->is_array || !tn__gguf_integer(entry, 0, &number)))
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "%s is not a boolean", key);
    *value = number != 0;
    return TN_OK;
}

static tn_status read_token(const loader *load, const char *key, tn_token *value) {
    const tn__gguf_entry *entry = tn__gguf_find(load->model->gguf, key);
    uint32_t count = load->tokenizer->vocabulary.count;
    int64_t id = *value < (tn_token)count ? *value : TN_NO_TOKEN;
    if (entry && (entry->is_array || !tn__gguf_integer(entry, 0, &id)))
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "%s is not an integer", key);
    if (id == UINT32_MAX) /* -1, in the unsigned kind that writers use */
        id = TN_NO_TOKEN;
    if (id < TN_NO_TOKEN || id >= count)
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "%s is %" PRId64 ", but the vocabulary has %u tokens", key, id,
                       count);
    *value = (tn_token)id;
    return TN_OK;
}

static tn_status require_strings(const loader *load, const char *key, const tn__gguf_entry **entry) {
    *entry = tn__gguf_find(load->model->gguf, key);
    if (!*entry)
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "%s is missing", key);
    if (!(*entry)->is_array || (*entry)->kind != TN__GGUF_STRING)
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "%s is not an array of strings", key);
    return TN_OK;
}

/* An array with an item for each of `count` tokens, or NULL if the key is absent. */
static tn_status find_column(const loader *load, const char *key, uint64_t count, const tn__gguf_entry **entry) {
    *entry = tn__gguf_find(load->model->gguf, key);
    if (*entry && !(*entry)->is_array)
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "%s is not an array", key);
    if (*entry && (*entry)->count != count)
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "%s has %" PRIu64 " items for %" PRIu64 " tokens", key,
                       (*entry)->count, count);
    return TN_OK;
}

/* The strings up to `cursor` have been copied, so their pages need not stay resident. */
static void release_strings(const loader *load, const tn__gguf_entry *entry, const uint8_t *cursor) {
    if (!cursor || !load->model->file_count)
        return;
    const tn__file *file = load->model->files[0];
    tn__file_release(file, (uint64_t)(entry->items - file->data), (uint64_t)(cursor - entry->items));
}

static uint32_t added_flags(const loader *load, tn__text spelling, uint8_t traits) {
    bool strips = load->is_phi3 && !tn__text_is(spelling, "<unk>") && !tn__text_is(spelling, "<s>") &&
                  !tn__text_is(spelling, "<|endoftext|>");
    return (traits & TN__TOKEN_CONTROL ? TN__ADDED_CONTROL : 0) | (strips ? TN__ADDED_STRIP_RIGHT : 0);
}

static tn_status read_vocabulary(const loader *load, tn__alphabet alphabet) {
    tn_tokenizer *tokenizer = load->tokenizer;
    const tn__gguf_entry *spellings = NULL, *types = NULL;
    TN_TRY(require_strings(load, KEY("tokens"), &spellings));
    TN_TRY(tn__vocabulary_init(&tokenizer->vocabulary, alphabet, spellings->count, load->error));
    TN_TRY(find_column(load, KEY("token_type"), spellings->count, &types));
    const uint8_t *cursor = NULL;
    for (tn_token token = 0; token < (tn_token)spellings->count; token++) {
        tn__text spelling = {0};
        int64_t type = TYPE_NORMAL;
        tn__gguf_next_string(spellings, &cursor, &spelling);
        if (types && !tn__gguf_integer(types, (uint64_t)token, &type))
            return TN_FAIL(load->error, TN_ERROR_FORMAT, KEY("token_type") " is not an array of integers");
        if ((uint64_t)type >= TN__COUNT(traits_of_type))
            return TN_FAIL(load->error, TN_ERROR_FORMAT, "token %d has the unknown type %" PRId64, token, type);
        if (load->is_gemma4 && type == TYPE_USER_DEFINED && memchr(spelling.data, '|', spelling.length))
            type = TYPE_CONTROL;
        uint8_t traits = traits_of_type[type];
        TN_TRY(tn__vocabulary_append(&tokenizer->vocabulary, spelling, traits, load->error));
        if (traits & TN__TOKEN_LITERAL)
            TN_TRY(tn__added_insert(&tokenizer->added, spelling, token, added_flags(load, spelling, traits),
                                    load->error));
    }
    release_strings(load, spellings, cursor);
    tn__step cut_added = {.kind = TN__STEP_ADDED, .added = &tokenizer->added};
    return tn__pipeline_add_plain(&tokenizer->pipeline, cut_added, load->error);
}

static tn_status read_scores(const loader *load) {
    const tn__vocabulary *vocabulary = &load->tokenizer->vocabulary;
    const tn__gguf_entry *entry = NULL;
    TN_TRY(find_column(load, KEY("scores"), vocabulary->count, &entry));
    float *scores = calloc(vocabulary->count, sizeof *scores);
    tn_status status = scores ? TN_OK : TN_FAIL_MEMORY(load->error);
    for (uint32_t i = 0; entry && status == TN_OK && i < vocabulary->count; i++) {
        double score = 0;
        if (!tn__gguf_real(entry, i, &score) || isnan(score))
            status = TN_FAIL(load->error, TN_ERROR_FORMAT, "item %u of " KEY("scores") " is not a number", i);
        scores[i] = (float)score;
    }
    if (status == TN_OK)
        status = tn__bpe_init_scored(&load->tokenizer->bpe, vocabulary, scores, load->error);
    free(scores);
    return status;
}

static bool names_phi3(tn__text name) {
    char squeezed[128];
    size_t length = 0;
    for (size_t i = 0; i < name.length && length + 1 < sizeof squeezed; i++)
        if (isalnum((uint8_t)name.data[i]))
            squeezed[length++] = (char)(name.data[i] | 0x20);
    squeezed[length] = '\0';
    return strstr(squeezed, "phi3");
}

static tn_status read_sentencepiece(loader *load) {
    tn_tokenizer *tokenizer = load->tokenizer;
    tn__text name = {0};
    TN_TRY(read_string(load, "general.name", &name));
    load->is_phi3 = names_phi3(name);
    tokenizer->bpe.unknown = 0;
    tokenizer->bpe.fuse_unknown = true;
    tokenizer->bos = 1;
    load->eos = 2;
    load->add_bos = true;
    bool add_space = true;
    TN_TRY(read_vocabulary(load, (tn__alphabet){.byte_tokens = true, .space_mark = TN__SPACE_MARK}));
    TN_TRY(read_scores(load));
    TN_TRY(read_token(load, KEY("unknown_token_id"), &tokenizer->bpe.unknown));
    TN_TRY(read_flag(load, KEY("add_space_prefix"), &add_space));

    tn__step_source source = {.text = tn__text_of(TN__SPACE_MARK)};
    if (add_space)
        TN_TRY(tn__pipeline_add(&tokenizer->pipeline, (tn__step){.kind = TN__STEP_PREPEND}, source, load->error));
    source.literal = tn__text_of(" ");
    return tn__pipeline_add(&tokenizer->pipeline, (tn__step){.kind = TN__STEP_REPLACE}, source, load->error);
}

static tn_status replace_pattern(const loader *load, const char *regex, const char *text) {
    tn__step_source source = {.regex = tn__text_of(regex), .text = tn__text_of(text)};
    return tn__pipeline_add(&load->tokenizer->pipeline, (tn__step){.kind = TN__STEP_REPLACE}, source, load->error);
}

static tn_status read_unigram(loader *load) {
    tn_tokenizer *tokenizer = load->tokenizer;
    const tn__gguf_entry *scores = NULL, *map = tn__gguf_find(load->model->gguf, KEY("precompiled_charsmap"));
    bool add_space = false, tidies_spaces = false;
    tokenizer->bos = TN_NO_TOKEN;
    load->eos = 1;
    load->add_eos = true;
    TN_TRY(read_vocabulary(load, (tn__alphabet){.byte_tokens = true, .space_mark = TN__SPACE_MARK}));
    TN_TRY(find_column(load, KEY("scores"), tokenizer->vocabulary.count, &scores));
    TN_TRY(tn__unigram_init(&tokenizer->unigram, &tokenizer->vocabulary, load->error));
    for (uint32_t i = 0; i < tokenizer->vocabulary.count; i++) {
        double score = 0;
        if (!tn__gguf_real(scores, i, &score) || isnan(score))
            return TN_FAIL(load->error, TN_ERROR_FORMAT, "item %u of " KEY("scores") " is not a number", i);
        tn__unigram_set_score(&tokenizer->unigram, (tn_token)i, score);
    }
    tokenizer->unigram.unknown = 2;
    TN_TRY(read_token(load, KEY("unknown_token_id"), &tokenizer->unigram.unknown));
    TN_TRY(read_flag(load, KEY("add_space_prefix"), &add_space));
    TN_TRY(read_flag(load, KEY("remove_extra_whitespaces"), &tidies_spaces));
    if (map && map->kind != TN__GGUF_U8 && map->kind != TN__GGUF_I8)
        return TN_FAIL(load->error, TN_ERROR_FORMAT, KEY("precompiled_charsmap") " is not an array of bytes");
    if (map)
        TN_TRY(tn__pipeline_add_map(&tokenizer->pipeline, (tn__text){(const char *)map->items, map->count}, false,
                                    load->error));
    if (tidies_spaces)
        TN_TRY(replace_pattern(load, "\\A +|(?<! ) ++\\z|(?<= ) +", ""));
    if (add_space)
        TN_TRY(tn__pipeline_add(&tokenizer->pipeline, (tn__step){.kind = TN__STEP_PREPEND},
                                (tn__step_source){.text = tn__text_of(" ")}, load->error));
    return replace_pattern(load, " ", TN__SPACE_MARK);
}

typedef struct merge_list {
    const tn__gguf_entry *entry;
    const uint8_t *cursor;
} merge_list;

static tn_status next_merge(void *source, uint32_t rank, tn__text pair[2], tn_error *error) {
    merge_list *list = source;
    tn__text line = {0};
    tn__gguf_next_string(list->entry, &list->cursor, &line);
    return tn__split_merge(line, rank, pair, error);
}

static tn_status read_merges(const loader *load) {
    tn_tokenizer *tokenizer = load->tokenizer;
    merge_list list = {0};
    TN_TRY(require_strings(load, KEY("merges"), &list.entry));
    TN_TRY(tn__bpe_init_listed(&tokenizer->bpe, &tokenizer->vocabulary, list.entry->count, next_merge, &list,
                               load->error));
    release_strings(load, list.entry, list.cursor);
    return TN_OK;
}

static tn_status read_listed(loader *load, tn__text pre_name) {
    tn_tokenizer *tokenizer = load->tokenizer;
    const tn__pre_tokenizer *pre = NULL;
    bool composes = false;
    TN_TRY(tn__find_pre_tokenizer(pre_name, &pre, load->error));
    tokenizer->bpe.unknown = tokenizer->bos = load->eos = TN_NO_TOKEN;
    tokenizer->bpe.whole_words = pre->flags & TN__WHOLE_WORDS;
    load->add_bos |= (pre->flags & TN__ADDS_BOS) != 0;
    tn__alphabet marked = {.byte_tokens = true, .space_mark = TN__SPACE_MARK}, bytes = {.byte_level = true};
    TN_TRY(read_vocabulary(load, pre->flags & TN__MARKS_SPACES ? marked : bytes));
    TN_TRY(read_merges(load));
    TN_TRY(read_flag(load, KEY("normalizer.nfc"), &composes));
    tn__step compose = {.kind = TN__STEP_NORMALIZE, .form = TN__FORM_COMPOSED};
    if (composes)
        TN_TRY(tn__pipeline_add_plain(&tokenizer->pipeline, compose, load->error));
    return tn__add_pre_tokenizer(&tokenizer->pipeline, pre, load->error);
}

static tn_status read_byte_level(loader *load) {
    tn__text name = {0};
    TN_TRY(read_string(load, KEY("pre"), &name));
    return read_listed(load, name.length ? name : tn__text_of("default"));
}

static tn_status read_gemma4(loader *load) {
    load->is_gemma4 = load->add_bos = true;
    return read_listed(load, tn__text_of("gemma4"));
}

static tn_status read_wordpiece(loader *load) {
    tn_tokenizer *tokenizer = load->tokenizer;
    tn__bert_normalizer options = {.clean = true, .part_ideographs = true, .lowercase = true};
    tn_token unknown = 100;
    tokenizer->bos = 101;
    load->eos = 102;
    load->add_bos = load->add_eos = true;
    TN_TRY(read_vocabulary(load, (tn__alphabet){.space_mark = TN__SPACE_MARK}));
    TN_TRY(read_token(load, KEY("unknown_token_id"), &unknown));
    TN_TRY(read_token(load, KEY("cls_token_id"), &tokenizer->bos));
    TN_TRY(read_token(load, KEY("seperator_token_id"), &load->eos)); /* as the format spells it */
    if (unknown == TN_NO_TOKEN)
        return TN_FAIL(load->error, TN_ERROR_FORMAT, "WordPiece needs " KEY("unknown_token_id"));
    tokenizer->wordpiece = tn__wordpiece_make(&tokenizer->vocabulary, unknown, TN__USUAL_LONGEST_WORD);
    TN_TRY(read_flag(load, KEY("normalizer.lowercase"), &options.lowercase));
    options.strip_accents = options.lowercase;
    TN_TRY(read_flag(load, KEY("normalizer.strip_accents"), &options.strip_accents));
    TN_TRY(tn__pipeline_add_bert_normalizer(&tokenizer->pipeline, options, load->error));
    return tn__pipeline_add_bert_split(&tokenizer->pipeline, load->error);
}

static tn_status read_special_tokens(loader *load) {
    tn_tokenizer *tokenizer = load->tokenizer;
    tn_token ends[] = {load->eos, TN_NO_TOKEN, TN_NO_TOKEN};
    TN_TRY(read_token(load, KEY("bos_token_id"), &tokenizer->bos));
    TN_TRY(read_token(load, KEY("eos_token_id"), &ends[0]));
    TN_TRY(read_token(load, KEY("eot_token_id"), &ends[1]));
    TN_TRY(read_token(load, KEY("eom_token_id"), &ends[2]));
    TN_TRY(read_flag(load, KEY("add_bos_token"), &load->add_bos));
    TN_TRY(read_flag(load, KEY("add_eos_token"), &load->add_eos));
    for (size_t i = 0; i < TN__COUNT(ends); i++)
        if (ends[i] != TN_NO_TOKEN)
            tokenizer->vocabulary.traits[ends[i]] |= TN__TOKEN_END;
    tokenizer->eos = ends[0];
    if (load->add_bos && tokenizer->bos != TN_NO_TOKEN)
        tokenizer->prefix = (tn__affix){{tokenizer->bos}, 1};
    if (load->add_eos && ends[0] != TN_NO_TOKEN)
        tokenizer->suffix = (tn__affix){{ends[0]}, 1};
    return TN_OK;
}

static const struct {
    const char *name;
    tn_status (*read)(loader *load);
} models[] = {
    {"bert", read_wordpiece},      {"gemma4", read_gemma4}, {"gpt2", read_byte_level},
    {"llama", read_sentencepiece}, {"t5", read_unigram},
};

static tn_status read_tokenizer(loader *load) {
    tn__text name = {0};
    TN_TRY(read_string(load, KEY("model"), &name));
    if (!name.length || tn__text_is(name, "none") || tn__text_is(name, "no_vocab"))
        return TN_FAIL(load->error, TN_ERROR_NOT_FOUND, "it has no tokenizer: " KEY("model") " names none");
    for (size_t i = 0; i < TN__COUNT(models); i++) {
        if (tn__text_is(name, models[i].name)) {
            TN_TRY(models[i].read(load));
            return read_special_tokens(load);
        }
    }
    return TN__FAIL_UNKNOWN(load->error, "tokenizer model", name, models);
}

tn_status tn__tokenizer_from_gguf(tn_tokenizer *tokenizer, const tn_model *model, tn_error *error) {
    loader load = {.tokenizer = tokenizer, .model = model, .error = error};
    tn_status status = read_tokenizer(&load);
    if (status != TN_OK)
        tn_error_prefix(error, model->path);
    return status;
}
