/* Writes a folder's tokenizer as the tokenizer.ggml keys. */
#include <stdlib.h>

#include "convert/export.h"
#include "formats/text.h"
#include "tokenizer/pre_tokenizers.h"
#include "tokenizer/unicode.h"

#define KEY(name) "tokenizer.ggml." name

enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE };

/* The values of tokenizer.ggml.model. */
typedef enum style { BYTE_LEVEL, SENTENCEPIECE, GEMMA4, WORDPIECE } style;
static const char *const style_names[] = {"gpt2", "llama", "gemma4", "bert"};

typedef struct exporter {
    tn__conversion *conversion;
    tn__gguf_writer *writer;
    const tn_tokenizer *tokenizer;
    const tn__vocabulary *vocabulary;
    tn_token count; /* the rows of the model's table, which a GGUF has exactly one token for each of */
    style style;
    json_t *settings, *special_tokens; /* tokenizer_config.json and special_tokens_map.json, or NULL */
    tn_error *error;
} exporter;

/* Not through tn_tokenizer_create(), which adds the end tokens that any reader knows by their spellings. */
tn_status tn__open_tokenizer(tn__conversion *self, tn_error *error) {
    if (!(self->tokenizer = calloc(1, sizeof *self->tokenizer)))
        return TN_FAIL_MEMORY(error);
    TN_TRY(tn__tokenizer_from_folder(self->tokenizer, self->source, error));
    tn__added_sort(&self->tokenizer->added);
    tn__added_sort(&self->tokenizer->normalized_added);
    return TN_OK;
}

static tn_status refuse(const exporter *self, const char *what) {
    return TN_FAIL(self->error, TN_ERROR_UNSUPPORTED, "%s: a GGUF cannot express %s in tokenizer.json; " TN__RUN_IT,
                   self->conversion->source->path, what);
}

static bool has_step(const exporter *self, tn__step_kind kind, uint32_t form) {
    const tn__pipeline *pipeline = &self->tokenizer->pipeline;
    for (uint32_t i = 0; i < pipeline->count; i++)
        if (pipeline->steps[i].kind == kind && pipeline->steps[i].form == form)
            return true;
    return false;
}

static tn_token unknown_token(const exporter *self) {
    return self->style == WORDPIECE ? self->tokenizer->wordpiece.unknown : self->tokenizer->bpe.unknown;
}

static bool is_between(tn__text text, const char *before, const char *after) {
    size_t tail = strlen(after);
    return text.length >= strlen(before) + tail && tn__starts_with(text, tn__text_of(before)) &&
           tn__text_is(tn__slice(text, text.length - tail, text.length), after);
}

/* Many folders leave markers such as <|fim_prefix|> unmarked. As control tokens, users' text cannot spell them. */
static bool looks_like_control(tn__text spelling) {
    return is_between(spelling, "<|", "|>") || is_between(spelling, "<\uff5c", "\uff5c>") ||
           is_between(spelling, "<unused", ">") || tn__text_is(spelling, "<pad>") ||
           tn__text_is(spelling, "<mask>");
}

/* Readers look for these in the text of Gemma 4's replies, where a control token would not show. */
static bool must_show(tn__text spelling) {
    static const char *const marks[] = {"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                                        "<|tool_response>", "<tool_response|>", "<|\"|>"};
    for (size_t i = 0; i < TN__COUNT(marks); i++)
        if (tn__text_is(spelling, marks[i]))
            return true;
    return false;
}

/* Whether it is an added token. Not all of those are literal: one may hold the mark for a space. */
static bool is_found_whole(const exporter *self, tn__text spelling, tn_token token) {
    tn__added_search search = {.text = spelling, .with_control = true};
    return self->vocabulary->traits[token] & TN__TOKEN_LITERAL ||
           (tn__added_next(&self->tokenizer->added, &search) && search.token == token);
}

static int32_t type_of(const exporter *self, tn_token token) {
    uint8_t traits = token < (tn_token)self->vocabulary->count ? self->vocabulary->traits[token] : 0;
    if (!(traits & (TN__TOKEN_IN_MODEL | TN__TOKEN_LITERAL)))
        return UNUSED;
    tn__text spelling = tn__string_at(&self->vocabulary->spellings, token);
    if (self->style == GEMMA4 && must_show(spelling))
        return USER_DEFINED;
    if (self->style == SENTENCEPIECE && token == unknown_token(self))
        return UNKNOWN;
    bool is_added = is_found_whole(self, spelling, token);
    if (traits & TN__TOKEN_CONTROL || (is_added && looks_like_control(spelling)))
        return CONTROL;
    return is_added ? USER_DEFINED : traits & TN__TOKEN_BYTE ? BYTE : NORMAL;
}

/* In a GGUF, WordPiece marks the tokens that begin a word, and an added token is spelled as its text. */
static void put_spelling(const exporter *self, tn_token token) {
    char text[TN__MAX_SPELLING + sizeof TN__SPACE_MARK];
    int32_t type = type_of(self, token);
    tn__text spelling = {text, 0}, continuation = tn__text_of(self->vocabulary->alphabet.continuation);
    if (type == UNUSED)
        spelling.length = (size_t)snprintf(text, sizeof text, "[PAD%d]", token);
    else
        spelling =
            tn__string_at(type == USER_DEFINED ? &self->vocabulary->texts : &self->vocabulary->spellings, token);
    if (type == NORMAL && self->style == WORDPIECE && tn__starts_with(spelling, continuation) &&
        spelling.length > continuation.length) {
        spelling = tn__slice(spelling, continuation.length, spelling.length);
    } else if (type == NORMAL && self->style == WORDPIECE) {
        memcpy(stpcpy(text, TN__SPACE_MARK), spelling.data, spelling.length);
        spelling = (tn__text){text, strlen(TN__SPACE_MARK) + spelling.length};
    }
    tn__gguf_put_string_item(self->writer, spelling);
}

static void put_tokens(const exporter *self) {
    tn__gguf_begin_array(self->writer, KEY("tokens"), TN__GGUF_STRING, (uint64_t)self->count);
    for (tn_token token = 0; token < self->count; token++)
        put_spelling(self, token);
    tn__gguf_begin_array(self->writer, KEY("token_type"), TN__GGUF_I32, (uint64_t)self->count);
    for (tn_token token = 0; token < self->count; token++)
        tn__gguf_put_number_item(self->writer, TN__GGUF_I32, &(int32_t){type_of(self, token)});
    if (self->vocabulary->count > (uint32_t)self->count)
        tn__note(self->conversion, TN_LOG_WARNING, "%u tokens, from \"%.*s\" on, have no weights, and are left out",
                 self->vocabulary->count - (uint32_t)self->count,
                 TN__SHOWN(tn__string_at(&self->vocabulary->spellings, self->count)));
}

static int by_rank(const void *left, const void *right) {
    uint32_t a = ((const tn__merge *)left)->rank, b = ((const tn__merge *)right)->rank;
    return (a > b) - (a < b);
}

static tn_status put_merges(const exporter *self, const tn__merge *merges, size_t count) {
    tn__buffer line = {0};
    tn__gguf_begin_array(self->writer, KEY("merges"), TN__GGUF_STRING, count);
    for (size_t i = 0; i < count; i++) {
        line.length = 0;
        tn__buffer_append_text(&line, tn__string_at(&self->vocabulary->spellings, merges[i].left));
        tn__buffer_append_string(&line, " ");
        tn__buffer_append_text(&line, tn__string_at(&self->vocabulary->spellings, merges[i].right));
        tn__gguf_put_string_item(self->writer, tn__buffer_text(&line));
    }
    free(line.data);
    return line.failed ? TN_FAIL_MEMORY(self->error) : TN_OK;
}

/* SentencePiece has no list of merges: of the pairs that spell a token, that with the highest score merges. */
static tn_status put_scores(const exporter *self, const tn__merge *merges, size_t count) {
    float *scores = malloc((size_t)self->count * sizeof *scores);
    if (!scores)
        return TN_FAIL_MEMORY(self->error);
    for (tn_token token = 0; token < self->count; token++)
        scores[token] = type_of(self, token) == NORMAL ? -(float)count : 0;
    for (size_t i = count; i-- > 0;)
        scores[merges[i].result] = -(float)i;
    tn__gguf_begin_array(self->writer, KEY("scores"), TN__GGUF_F32, (uint64_t)self->count);
    for (tn_token token = 0; token < self->count; token++)
        tn__gguf_put_number_item(self->writer, TN__GGUF_F32, &scores[token]);
    free(scores);
    return TN_OK;
}

static tn_status put_ranks(const exporter *self) {
    const tn__bpe *bpe = &self->tokenizer->bpe;
    tn__merge *merges = malloc(((size_t)bpe->slot_count + 1) * sizeof *merges);
    if (!merges)
        return TN_FAIL_MEMORY(self->error);
    size_t count = 0;
    for (const tn__merge *slot = bpe->slots; slot < bpe->slots + bpe->slot_count; slot++)
        if (slot->rank != TN__NO_RANK && slot->left < self->count && slot->right < self->count &&
            slot->result < self->count)
            merges[count++] = *slot;
    qsort(merges, count, sizeof *merges, by_rank);
    tn_status status = (self->style == SENTENCEPIECE ? put_scores : put_merges)(self, merges, count);
    free(merges);
    return status;
}

static tn_status put_model(exporter *self) {
    const tn__alphabet *alphabet = &self->vocabulary->alphabet;
    const tn__convention *convention = self->conversion->convention;
    bool prepends = has_step(self, TN__STEP_PREPEND, 0);
    char pre[TN__MAX_PRE_NAME] = "default";
    if (self->tokenizer->unigram.vocabulary)
        return TN_FAIL(self->error, TN_ERROR_UNSUPPORTED,
                       "%s: the Unigram model in tokenizer.json is not converted; " TN__RUN_IT,
                       self->conversion->source->path);
    if (self->tokenizer->wordpiece.vocabulary)
        self->style = WORDPIECE;
    else if (self->tokenizer->bpe.vocabulary && alphabet->byte_level)
        self->style = BYTE_LEVEL;
    else if (self->tokenizer->bpe.vocabulary && alphabet->byte_tokens &&
             strcmp(alphabet->space_mark, TN__SPACE_MARK) == 0)
        self->style = strcmp(convention->name, "gemma4") == 0 && !prepends ? GEMMA4 : SENTENCEPIECE;
    else
        return refuse(self, "a model that is neither WordPiece nor BPE over bytes, such as the one");
    tn_status named =
        self->style == BYTE_LEVEL ? tn__name_pre_tokenizer(self->tokenizer, convention->pre_tokenizer, pre) : TN_OK;
    if (named != TN_OK)
        return named == TN_ERROR_HOST_MEMORY ? TN_FAIL_MEMORY(self->error) : refuse(self, "the pre_tokenizer");

    tn__gguf_put_string(self->writer, KEY("model"), style_names[self->style]);
    if (self->style != GEMMA4)
        tn__gguf_put_string(self->writer, KEY("pre"), pre);
    if (self->style == SENTENCEPIECE || self->style == GEMMA4)
        tn__gguf_put_bool(self->writer, KEY("add_space_prefix"), prepends);
    if (self->style == BYTE_LEVEL && has_step(self, TN__STEP_NORMALIZE, TN__FORM_COMPOSED))
        tn__gguf_put_bool(self->writer, KEY("normalizer.nfc"), true);
    if (self->style == WORDPIECE) {
        tn__gguf_put_bool(self->writer, KEY("normalizer.lowercase"), has_step(self, TN__STEP_LOWERCASE, 0));
        tn__gguf_put_bool(self->writer, KEY("normalizer.strip_accents"), has_step(self, TN__STEP_NORMALIZE, 0));
    }
    put_tokens(self);
    return self->style == WORDPIECE ? TN_OK : put_ranks(self);
}

/* The token that the folder gives a role such as "pad", by its spelling or else by its id. */
static tn_token find_role(const exporter *self, const char *role) {
    char key[32];
    snprintf(key, sizeof key, "%s_token", role);
    const json_t *files[] = {self->settings, self->special_tokens};
    for (size_t i = 0; i < sizeof files / sizeof(json_t *); i++) {
        const json_t *member = json_object_get(files[i], key);
        member = json_is_object(member) ? json_object_get(member, "content") : member;
        tn__text spelling = {json_string_value(member), json_string_length(member)};
        for (tn_token token = 0; spelling.length && token < (tn_token)self->vocabulary->count; token++)
            if (tn__same_text(spelling, tn__string_at(&self->vocabulary->spellings, token)))
                return token;
    }
    snprintf(key, sizeof key, "%s_token_id", role);
    double id = tn__number(&(tn__settings){.model = self->conversion->source}, NULL, key, TN_NO_TOKEN);
    return id >= 0 && id < self->count ? (tn_token)id : TN_NO_TOKEN;
}

static void put_id(const exporter *self, const char *key, tn_token token) {
    if (token >= 0 && token < self->count)
        tn__gguf_put_u32(self->writer, key, (uint32_t)token);
}

/* A GGUF can add only its first token before a text, and only its end token after it. */
static void put_special_tokens(const exporter *self) {
    const tn_tokenizer *tokenizer = self->tokenizer;
    tn_token eos = tokenizer->suffix.count ? tokenizer->suffix.tokens[0] : tokenizer->eos;
    tn_token unknown = unknown_token(self) != TN_NO_TOKEN ? unknown_token(self) : find_role(self, "unk");
    put_id(self, KEY("bos_token_id"), tokenizer->prefix.count == 1 ? tokenizer->prefix.tokens[0] : tokenizer->bos);
    put_id(self, KEY("eos_token_id"), eos);
    const char *const other_ends[] = {KEY("eot_token_id"), KEY("eom_token_id")};
    for (uint32_t token = self->vocabulary->count, used = 0; token-- > 0 && used < TN__COUNT(other_ends);)
        if (self->vocabulary->traits[token] & TN__TOKEN_END && (tn_token)token != eos)
            put_id(self, other_ends[used++], (tn_token)token);
    put_id(self, KEY("unknown_token_id"), unknown);
    put_id(self, KEY("seperator_token_id"), self->style == WORDPIECE ? eos : find_role(self, "sep")); /* sic */
    put_id(self, KEY("padding_token_id"), find_role(self, "pad"));
    put_id(self, KEY("mask_token_id"), find_role(self, "mask"));
    tn__gguf_put_bool(self->writer, KEY("add_bos_token"), tokenizer->prefix.count == 1);
    tn__gguf_put_bool(self->writer, KEY("add_eos_token"), tokenizer->suffix.count == 1);
}

static tn_status load_if_there(const exporter *self, const char *name, json_t **json) {
    tn_status status = tn__json_load(self->conversion->source->path, name, json, self->error);
    return status == TN_ERROR_NOT_FOUND ? TN_OK : status;
}

static tn_status put_all(exporter *self) {
    TN_TRY(load_if_there(self, "tokenizer_config.json", &self->settings));
    TN_TRY(load_if_there(self, "special_tokens_map.json", &self->special_tokens));
    TN_TRY(put_model(self));
    put_special_tokens(self);
    const json_t *cleans = json_object_get(self->settings, "clean_up_tokenization_spaces");
    if (json_is_boolean(cleans))
        tn__gguf_put_bool(self->writer, KEY("clean_spaces"), json_is_true(cleans));
    return tn__put_chat_templates(self->conversion, self->settings, self->error);
}

tn_status tn__put_vocabulary(tn__conversion *conversion, tn_error *error) {
    exporter self = {.conversion = conversion,
                     .writer = &conversion->writer,
                     .tokenizer = conversion->tokenizer,
                     .vocabulary = &conversion->tokenizer->vocabulary,
                     .count = (tn_token)conversion->reading->architecture.vocabulary_size,
                     .error = error};
    tn_status status = put_all(&self);
    json_decref(self.settings);
    json_decref(self.special_tokens);
    return status;
}
