/* Reads which tokens begin and end a text, from the post-processor and the folder's configuration files. */
#include "tokenizer/folder.h"

static bool is_token_id(const tn__folder *folder, const json_t *id) {
    return json_is_integer(id) && json_integer_value(id) >= 0 &&
           json_integer_value(id) < folder->tokenizer->vocabulary.count;
}

static tn_status append_token(const tn__folder *folder, tn__affix *affix, tn_token token) {
    if (affix->count == TN__MAX_AFFIX)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "it adds more than %d tokens on one side", TN__MAX_AFFIX);
    affix->tokens[affix->count++] = token;
    return TN_OK;
}

static tn_status append_template_token(const tn__folder *folder, const json_t *section, const json_t *item,
                                       tn__affix *affix) {
    tn__text name = {0};
    TN_TRY(tn__require_text(folder, json_object_get(item, "SpecialToken"), "id", &name));
    const json_t *definition = json_object_getn(json_object_get(section, "special_tokens"), name.data, name.length);
    const json_t *ids = json_object_get(definition, "ids");
    if (!json_is_array(ids))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"%.*s\" has no ids", TN__SHOWN(name));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (!is_token_id(folder, json_array_get(ids, i)))
            return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"%.*s\" has an id outside the vocabulary",
                           TN__SHOWN(name));
        TN_TRY(append_token(folder, affix, (tn_token)json_integer_value(json_array_get(ids, i))));
    }
    return TN_OK;
}

/* A template goes around what the post-processors before it have added. */
static tn_status read_template(tn__folder *folder, const json_t *section) {
    tn_tokenizer *tokenizer = folder->tokenizer;
    const json_t *items = json_object_get(section, "single");
    tn__affix prefix = {0};
    size_t text_count = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_object_get(item, "Sequence"))
            text_count++;
        else
            TN_TRY(append_template_token(folder, section, item, text_count ? &tokenizer->suffix : &prefix));
    }
    if (text_count != 1)
        return TN_FAIL(folder->error, TN_ERROR_UNSUPPORTED, "\"single\" must hold the text exactly once");
    for (uint32_t i = 0; i < tokenizer->prefix.count; i++)
        TN_TRY(append_token(folder, &prefix, tokenizer->prefix.tokens[i]));
    tokenizer->prefix = prefix;
    return TN_OK;
}

static tn_status read_bert_ends(tn__folder *folder, const json_t *section) {
    const json_t *first = json_array_get(json_object_get(section, "cls"), 1),
                 *last = json_array_get(json_object_get(section, "sep"), 1);
    if (!is_token_id(folder, first) || !is_token_id(folder, last))
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"cls\" or \"sep\" has no id in the vocabulary");
    TN_TRY(append_token(folder, &folder->tokenizer->prefix, (tn_token)json_integer_value(first)));
    return append_token(folder, &folder->tokenizer->suffix, (tn_token)json_integer_value(last));
}

/* ByteLevel only adjusts offsets. */
static const tn__section_reader post_processors[] = {{"BertProcessing", read_bert_ends},
                                                     {"ByteLevel", NULL},
                                                     {"RobertaProcessing", read_bert_ends},
                                                     {"TemplateProcessing", read_template}};

static tn_token find_spelling(const tn__vocabulary *vocabulary, tn__text spelling) {
    for (tn_token token = (tn_token)vocabulary->count - 1; token >= 0; token--) {
        tn__text held = tn__string_at(&vocabulary->spellings, token);
        if (tn__same_text(held, spelling))
            return token;
    }
    return TN_NO_TOKEN;
}

/* Sets `*token` from a spelling, bare or as {"content": ...}, unless it is set already. */
static tn_status read_spelled(tn__folder *folder, tn__folder_file file, const char *key, tn_token *token) {
    folder->reading = file;
    const json_t *member = tn__member(folder->files[file], key);
    tn__text spelling = tn__json_text(json_is_object(member) ? json_object_get(member, "content") : member);
    if (member && !spelling.data)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"%s\" is not the spelling of a token", key);
    if (spelling.length && *token == TN_NO_TOKEN)
        *token = find_spelling(&folder->tokenizer->vocabulary, spelling);
    return TN_OK;
}

/* Sets `*token` from an id or the first of a list, unless it is set already, and gives them all `traits`. Ids
 * outside the vocabulary are passed over, since configurations keep their family's defaults whatever it is. */
static tn_status read_numbered(tn__folder *folder, tn__folder_file file, const char *key, uint8_t traits,
                               tn_token *token) {
    folder->reading = file;
    const json_t *member = tn__member(folder->files[file], key);
    if (!member)
        member = tn__member(json_object_get(folder->files[file], "text_config"), key);
    size_t count = json_is_array(member) ? json_array_size(member) : member != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *id = json_is_array(member) ? json_array_get(member, i) : member;
        if (!json_is_integer(id))
            return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"%s\" is neither an id nor a list of ids", key);
        if (!is_token_id(folder, id))
            continue;
        folder->tokenizer->vocabulary.traits[json_integer_value(id)] |= traits;
        if (*token == TN_NO_TOKEN)
            *token = (tn_token)json_integer_value(id);
    }
    return TN_OK;
}

static tn_status read_role(tn__folder *folder, const char *spelling_key, const char *id_key, uint8_t traits,
                           tn_token *token) {
    *token = TN_NO_TOKEN;
    TN_TRY(read_spelled(folder, TN__TOKENIZER_CONFIG, spelling_key, token));
    TN_TRY(read_spelled(folder, TN__SPECIAL_TOKENS_MAP, spelling_key, token));
    if (*token != TN_NO_TOKEN)
        folder->tokenizer->vocabulary.traits[*token] |= traits;
    TN_TRY(read_numbered(folder, TN__GENERATION_CONFIG, id_key, traits, token));
    return read_numbered(folder, TN__MODEL_CONFIG, id_key, traits, token);
}

/* Some folders ask for a token only in tokenizer_config.json. */
static tn_status read_addition(tn__folder *folder, const char *key, tn_token token, tn__affix *affix) {
    folder->reading = TN__TOKENIZER_CONFIG;
    bool wanted = false;
    TN_TRY(tn__read_flag(folder, folder->files[TN__TOKENIZER_CONFIG], key, &wanted));
    if (!wanted || affix->count)
        return TN_OK;
    if (token == TN_NO_TOKEN)
        return TN_FAIL(folder->error, TN_ERROR_FORMAT, "\"%s\" is true, but the vocabulary has no such token", key);
    return append_token(folder, affix, token);
}

tn_status tn__read_special_tokens(tn__folder *folder) {
    static const tn__section_kind kind = {"post-processor", "processors", post_processors,
                                          TN__COUNT(post_processors)};
    tn_tokenizer *tokenizer = folder->tokenizer;
    TN_TRY(tn__read_section(folder, &kind, tn__member(folder->files[TN__TOKENIZER_JSON], "post_processor")));
    TN_TRY(read_role(folder, "bos_token", "bos_token_id", 0, &tokenizer->bos));
    TN_TRY(read_role(folder, "eos_token", "eos_token_id", TN__TOKEN_END, &tokenizer->eos));
    if (tokenizer->bos == TN_NO_TOKEN)
        tokenizer->bos = tn_tokenizer_added_bos(tokenizer);
    TN_TRY(read_addition(folder, "add_bos_token", tokenizer->bos, &tokenizer->prefix));
    return read_addition(folder, "add_eos_token", tokenizer->eos, &tokenizer->suffix);
}
