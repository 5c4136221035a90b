/* What the readers of a Hugging Face folder share. */
#ifndef TENON_TOKENIZER_FOLDER_H
#define TENON_TOKENIZER_FOLDER_H

#include "tokenizer/tokenizer.h"

typedef enum tn__folder_file {
    TN__TOKENIZER_JSON,
    TN__TOKENIZER_CONFIG,
    TN__SPECIAL_TOKENS_MAP,
    TN__GENERATION_CONFIG,
    TN__MODEL_CONFIG,
    TN__FOLDER_FILE_COUNT,
} tn__folder_file;

typedef struct tn__folder {
    tn_tokenizer *tokenizer;
    json_t *files[TN__FOLDER_FILE_COUNT]; /* NULL if absent */
    tn__folder_file reading;              /* the one that a message is about */
    tn__alphabet alphabet;                /* as far as the steps and the decoder have shown it */
    bool is_wordpiece, is_unigram;
    tn_error *error;
} tn__folder;

/* Each reads one section of tokenizer.json, which may be NULL. The first two append steps to the pipeline. */
tn_status tn__read_normalizer(tn__folder *folder, const json_t *section);
tn_status tn__read_pre_tokenizer(tn__folder *folder, const json_t *section);
tn_status tn__read_decoder(tn__folder *folder, const json_t *section);

/* The model's options shape the vocabulary, and the rest of it needs that complete. */
tn_status tn__read_model_options(tn__folder *folder, const json_t *model);
tn_status tn__read_model(const tn__folder *folder, const json_t *model);

/* Reads which tokens begin and end a text, and which of them are added, once the vocabulary is complete. */
tn_status tn__read_special_tokens(tn__folder *folder);

/* One of the types that a section may have. */
typedef struct tn__section_reader {
    const char *type;
    tn_status (*read)(tn__folder *folder, const json_t *section); /* NULL if there is nothing to do */
} tn__section_reader;

typedef struct tn__section_kind {
    const char *name;
    const char *list_key; /* of its Sequence type */
    const tn__section_reader *readers;
    size_t reader_count;
} tn__section_kind;

/* Calls the reader for the section's type, or for each member of a Sequence. */
tn_status tn__read_section(tn__folder *folder, const tn__section_kind *kind, const json_t *section);

/* NULL if the member is absent or null. */
static inline json_t *tn__member(const json_t *object, const char *key) {
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

/* Has no data unless `string` is a string. */
static inline tn__text tn__json_text(const json_t *string) {
    return (tn__text){json_string_value(string), json_string_length(string)};
}

static inline tn_status tn__require_text(const tn__folder *folder, const json_t *object, const char *key,
                                         tn__text *value) {
    *value = tn__json_text(json_object_get(object, key));
    return value->data ? TN_OK : TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"%s\" is missing or not a string", key);
}

/* Leaves `*value` as it is if the member is absent. */
static inline tn_status tn__read_flag(const tn__folder *folder, const json_t *object, const char *key,
                                      bool *value) {
    const json_t *member = tn__member(object, key);
    if (member && !json_is_boolean(member))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"%s\" is neither true nor false", key);
    if (member)
        *value = json_is_true(member);
    return TN_OK;
}

#endif
