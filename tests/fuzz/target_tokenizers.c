/* vocabulary: the files of a tokenizer, as files.c describes them, in a GGUF or a folder.
 * text: a byte that picks a sound tokenizer, one of flags, two that bound a plain span, and the text. */
#include <limits.h>
#include <unistd.h>

#include "fuzz.h"

/* The first fixtures change nothing in a text, so their tokens spell it. */
enum { LOSSLESS_COUNT = 8, BOTH_FLAGS = TN_TOKENIZE_ADD_SPECIAL | TN_TOKENIZE_PARSE_SPECIAL };

typedef struct token_list {
    tn_token *items;
    size_t count;
} token_list;

static void check_range(const tn_tokenizer *tokenizer, token_list tokens) {
    for (size_t i = 0; i < tokens.count; i++)
        REQUIRE(tokens.items[i] >= 0 && (uint32_t)tokens.items[i] < tn_tokenizer_size(tokenizer));
}

static void use_tokenizer(const tn_tokenizer *tokenizer) {
    static const char text[] = " <s>The  cat's 1234 Folded <L> solo<R> na\xc3\xafve q\xcc\x87\xcc\xa3 A\r\n"
                               "thereinandthethereinandthethereinandthethereinandthethereinandthethereinandthe "
                               "\xe4\xbd\xa0 \xf0\x9f\xa6\x99\xff\0!?</s>";
    tn_token size = (tn_token)tn_tokenizer_size(tokenizer);
    REQUIRE(tn_tokenizer_bos(tokenizer) < size && tn_tokenizer_eos(tokenizer) < size &&
            tn_tokenizer_added_bos(tokenizer) < size);
    for (tn_token token = 0; token < size && token < 1024; token++) {
        input piece;
        piece.data = tn_token_text(tokenizer, token, &piece.length);
        seed_of(piece); /* reads every byte */
    }
    for (uint32_t flags = 0; flags <= BOTH_FLAGS; flags += BOTH_FLAGS) {
        token_list tokens;
        if (!TAKES(tn_tokenize(tokenizer, text, sizeof text - 1, flags, &tokens.items, &tokens.count, &said)))
            continue;
        check_range(tokenizer, tokens);
        free(tokens.items);
    }
}

void fuzz_vocabulary(input given) {
    const char *folder = write_files(given);
    char path[PATH_MAX + 16];
    tn_model *model;
    tn_tokenizer *tokenizer;
    tn_chat_template *chat;
    snprintf(path, sizeof path, "%s/model.gguf", folder);
    if (!TAKES(tn_model_open(access(path, F_OK) == 0 ? path : folder, TN_MODEL_NO_WEIGHTS, &model, &said)))
        return;
    if (TAKES(tn_tokenizer_create(model, &tokenizer, &said))) {
        use_tokenizer(tokenizer);
        if (TAKES(tn_chat_template_create(model, tokenizer, NULL, 0, &chat, &said)))
            tn_chat_template_destroy(chat);
        tn_tokenizer_destroy(tokenizer);
    }
    tn_model_close(model);
}

static void check_spelling(const tn_tokenizer *tokenizer, token_list tokens, input text, tn_span plain) {
    size_t at = 0, length;
    for (size_t i = 0; i < tokens.count; i++, at += length) {
        const char *piece = tn_token_text(tokenizer, tokens.items[i], &length);
        REQUIRE(length <= text.length - at && memcmp(piece, text.data + at, length) == 0);
        if (tn_token_is_control(tokenizer, tokens.items[i]) && plain.start < plain.end)
            REQUIRE(at + length <= plain.start || at >= plain.end);
    }
    REQUIRE(at == text.length);
}

void fuzz_text(input given) {
    static tn_tokenizer *tokenizers[UINT8_MAX];
    static uint32_t count;
    count = count ? count : count_fixtures("tokenizer");
    uint32_t number = take_byte(&given) % count, flags = take_byte(&given) & BOTH_FLAGS;
    size_t start = take_byte(&given), length = take_byte(&given);
    if (!tokenizers[number])
        tokenizers[number] = open_tokenizer(fixture_path("tokenizer-%u", number));
    const tn_tokenizer *tokenizer = tokenizers[number];
    start %= given.length + 1;
    tn_span plain = {start, start + length % (given.length - start + 1)};

    token_list tokens;
    MUST(tn_tokenize_spans(tokenizer, given.data, given.length, &plain, length != 0, flags, &tokens.items,
                           &tokens.count, &said));
    check_range(tokenizer, tokens);
    if (number < LOSSLESS_COUNT && !(flags & TN_TOKENIZE_ADD_SPECIAL))
        check_spelling(tokenizer, tokens, given, flags ? plain : (tn_span){0, given.length});
    free(tokens.items);
}
