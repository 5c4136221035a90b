/* The public calls. */
#include "tokenizer/tokenizer.h"

#include "formats/text.h"

#define KNOWN_FLAGS (TN_TOKENIZE_ADD_SPECIAL | TN_TOKENIZE_PARSE_SPECIAL)

/* Files often name only one of the tokens with which their model stops. */
static const char *const end_spellings[] = {
    "</s>",       "<eos>",    "[EOS]",      "<|endoftext|>",    "<|end_of_text|>", "<｜end▁of▁sentence｜>",
    "<|im_end|>", "<|end|>",  "<|eot_id|>", "<|eom_id|>",       "<|eot|>",         "<|EOT|>",
    "<EOT>",      "[EOT]",    "<turn|>",    "<|tool_response>", "<end_of_turn>",   "<end_of_utterance>",
    "<|return|>", "<|call|>",
};

static void mark_known_ends(tn__vocabulary *vocabulary) {
    tn_token part_end = TN_NO_TOKEN;
    bool has_return = false;
    for (tn_token token = 0; token < (tn_token)vocabulary->count; token++) {
        /* Some files leave these among the user-defined tokens, where Gemma has </s> as a tag of HTML. */
        tn__text spelling = tn__string_at(&vocabulary->spellings, token);
        if (!(vocabulary->traits[token] & TN__TOKEN_CONTROL) &&
            (!(vocabulary->traits[token] & TN__TOKEN_LITERAL) || tn__text_is(spelling, "</s>")))
            continue;
        has_return |= tn__text_is(spelling, "<|return|>");
        if (tn__text_is(spelling, "<|end|>") && !(vocabulary->traits[token] & TN__TOKEN_END))
            part_end = token;
        for (size_t i = 0; i < TN__COUNT(end_spellings); i++)
            if (tn__text_is(spelling, end_spellings[i]))
                vocabulary->traits[token] |= TN__TOKEN_END;
    }
    /* In gpt-oss's format <|end|> closes only one part of a reply, and <|return|> the whole. */
    if (has_return && part_end != TN_NO_TOKEN)
        vocabulary->traits[part_end] &= ~TN__TOKEN_END;
}

void tn__describe_unknown(const char *what, tn__text name, const void *table, size_t count, size_t stride,
                          tn_error *error) {
    char known[640] = "";
    for (size_t i = 0, length = 0; i < count && length < sizeof known; i++) {
        const char *row_name = *(const char *const *)((const char *)table + i * stride);
        length += (size_t)snprintf(known + length, sizeof known - length, "%s%s", i ? ", " : "", row_name);
    }
    tn_error_set(error, "unknown %s \"%.*s\"; the known ones are %s", what, TN__SHOWN(name), known);
}

tn_status tn_tokenizer_create(const tn_model *model, tn_tokenizer **tokenizer, tn_error *error) {
    if (!model || !tokenizer)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_tokenizer_create needs a model and a place for the tokenizer");
    *tokenizer = NULL;
    tn_tokenizer *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    tn_status status =
        model->gguf ? tn__tokenizer_from_gguf(made, model, error) : tn__tokenizer_from_folder(made, model, error);
    if (status != TN_OK) {
        if (error)
            tn__make_printable(error->message);
        tn_tokenizer_destroy(made);
        return status;
    }
    tn__added_sort(&made->added);
    tn__added_sort(&made->normalized_added);
    mark_known_ends(&made->vocabulary);
    tn__added_mark_ends(&made->added, &made->vocabulary, made->bos);
    tn__added_mark_ends(&made->normalized_added, &made->vocabulary, made->bos);
    *tokenizer = made;
    return TN_OK;
}

void tn_tokenizer_destroy(tn_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    tn__vocabulary_free(&tokenizer->vocabulary);
    tn__added_free(&tokenizer->added);
    tn__added_free(&tokenizer->normalized_added);
    tn__pipeline_free(&tokenizer->pipeline);
    tn__bpe_free(&tokenizer->bpe);
    tn__unigram_free(&tokenizer->unigram);
    tn__trie_free(tokenizer->trie);
    free(tokenizer);
}

static tn_status encode(const tn_tokenizer *tokenizer, tn__text text, tn__guard guard, uint32_t flags,
                        tn__buffer *out, tn_error *error) {
    if (flags & TN_TOKENIZE_ADD_SPECIAL)
        tn__buffer_append(out, tokenizer->prefix.tokens, tokenizer->prefix.count * sizeof(tn_token));
    TN_TRY(tn__pipeline_encode(&tokenizer->pipeline, &tokenizer->bpe, &tokenizer->wordpiece, &tokenizer->unigram,
                               text, flags & TN_TOKENIZE_PARSE_SPECIAL, guard, out, error));
    if (flags & TN_TOKENIZE_ADD_SPECIAL)
        tn__buffer_append(out, tokenizer->suffix.tokens, tokenizer->suffix.count * sizeof(tn_token));
    return out->failed ? TN_FAIL_MEMORY(error) : TN_OK;
}

tn_status tn_tokenize(const tn_tokenizer *tokenizer, const char *text, size_t length, uint32_t flags,
                      tn_token **tokens, size_t *count, tn_error *error) {
    return tn_tokenize_spans(tokenizer, text, length, NULL, 0, flags, tokens, count, error);
}

tn_status tn_tokenize_spans(const tn_tokenizer *tokenizer, const char *text, size_t length, const tn_span *plain,
                            size_t plain_count, uint32_t flags, tn_token **tokens, size_t *count, tn_error *error) {
    if (!tokenizer || (!text && length) || (!plain && plain_count) || !tokens || !count)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_tokenize needs a tokenizer, a text and places for the result");
    *tokens = NULL;
    *count = 0;
    TN_TRY(tn__accept_flags(flags, KNOWN_FLAGS, "tn_tokenize", error));
    for (size_t i = 0; i < plain_count; i++)
        if (plain[i].start < (i ? plain[i - 1].end : 0) || plain[i].end < plain[i].start || plain[i].end > length)
            return TN_FAIL(error, TN_ERROR_INVALID, "span %zu, from %zu to %zu, is out of order or past the text",
                           i, plain[i].start, plain[i].end);
    return tn__tokenize_guarded(tokenizer, (tn__text){text, length}, (tn__guard){.plain = {plain, plain_count}},
                                flags, tokens, count, error);
}

tn_status tn__tokenize_guarded(const tn_tokenizer *tokenizer, tn__text text, tn__guard guard, uint32_t flags,
                               tn_token **tokens, size_t *count, tn_error *error) {
    tn__buffer out = {0};
    tn_status status = encode(tokenizer, text, guard, flags, &out, error);
    /* Merging needed a cell for every byte of a word. Even an empty result is not NULL. */
    tn_token *fitted = status == TN_OK ? realloc(out.data, out.length ? out.length : sizeof *fitted) : NULL;
    if (!fitted) {
        free(out.data);
        return status == TN_OK ? TN_FAIL_MEMORY(error) : status;
    }
    *tokens = fitted;
    *count = out.length / sizeof *fitted;
    return TN_OK;
}

uint32_t tn_tokenizer_size(const tn_tokenizer *tokenizer) {
    return tokenizer->vocabulary.count;
}

tn_token tn_tokenizer_added_bos(const tn_tokenizer *tokenizer) {
    return tokenizer->prefix.count ? tokenizer->prefix.tokens[0] : TN_NO_TOKEN;
}

tn_token tn_tokenizer_bos(const tn_tokenizer *tokenizer) {
    return tokenizer->bos;
}

tn_token tn_tokenizer_eos(const tn_tokenizer *tokenizer) {
    return tokenizer->eos;
}

static bool is_token(const tn_tokenizer *tokenizer, tn_token token) {
    return (uint32_t)token < tokenizer->vocabulary.count;
}

bool tn_token_is_end(const tn_tokenizer *tokenizer, tn_token token) {
    return is_token(tokenizer, token) && (tokenizer->vocabulary.traits[token] & TN__TOKEN_END);
}

bool tn_token_is_control(const tn_tokenizer *tokenizer, tn_token token) {
    return is_token(tokenizer, token) && (tokenizer->vocabulary.traits[token] & TN__TOKEN_CONTROL);
}

const char *tn_token_text(const tn_tokenizer *tokenizer, tn_token token, size_t *length) {
    tn__text text =
        is_token(tokenizer, token) ? tn__string_at(&tokenizer->vocabulary.texts, token) : tn__text_of("");
    *length = text.length;
    return text.data;
}
