/* Drives the tokenizer for the Python tests. A failure is one line on stderr and exit status 1.
 *
 *   tokenizer-driver MODEL          prints "size bos added_bos", then "control end hex_text" for ids -1 to size
 *   tokenizer-driver MODEL FLAGS    prints a line of ids for each text on stdin: a 64-bit length, then the bytes
 *   tokenizer-driver MODEL FLAGS START END...    the same, with these spans of each text as plain
 *   tokenizer-driver MODEL name [PREFERRED]      prints the name of its pre-tokenizer, or nothing
 */
#include <stdlib.h>

#include "tokenizer/pre_tokenizers.h"

static void print_vocabulary(const tn_tokenizer *tokenizer) {
    tn_token size = (tn_token)tn_tokenizer_size(tokenizer);
    printf("%d %d %d\n", size, tn_tokenizer_bos(tokenizer), tn_tokenizer_added_bos(tokenizer));
    for (tn_token token = -1; token <= size; token++) {
        size_t length = 0;
        const char *text = tn_token_text(tokenizer, token, &length);
        printf("%d %d ", tn_token_is_control(tokenizer, token), tn_token_is_end(tokenizer, token));
        for (size_t i = 0; i < length; i++)
            printf("%02x", (unsigned char)text[i]);
        putchar('\n');
    }
}

/* The text has an allocation of its exact size, so that a sanitizer sees a read past its end. */
static tn_status print_tokens(const tn_tokenizer *tokenizer, size_t length, char **arguments, tn_error *error) {
    uint32_t flags = (uint32_t)strtoul(*arguments++, NULL, 10);
    tn_span plain[8];
    size_t plain_count = 0;
    for (; plain_count < TN__COUNT(plain) && arguments[0] && arguments[1]; arguments += 2)
        plain[plain_count++] = (tn_span){strtoul(arguments[0], NULL, 10), strtoul(arguments[1], NULL, 10)};
    char *text = malloc(length ? length : 1);
    if (!text)
        return TN_FAIL_MEMORY(error);
    tn_token *tokens = NULL;
    size_t count = 0;
    tn_status status =
        fread(text, 1, length, stdin) == length
            ? tn_tokenize_spans(tokenizer, text, length, plain, plain_count, flags, &tokens, &count, error)
            : TN_FAIL(error, TN_ERROR_IO, "cannot read a text of %zu bytes", length);
    for (size_t i = 0; i < count; i++)
        printf("%d ", tokens[i]);
    putchar('\n');
    free(tokens);
    free(text);
    return status;
}

int main(int argument_count, char **arguments) {
    if (argument_count < 2)
        return 2;
    tn_error error;
    tn_model *model = NULL;
    tn_tokenizer *tokenizer = NULL;
    tn_status status = tn_model_open(arguments[1], TN_MODEL_NO_WEIGHTS, &model, &error);
    if (status == TN_OK)
        status = tn_tokenizer_create(model, &tokenizer, &error);
    tn_model_close(model);

    if (status == TN_OK && argument_count == 2)
        print_vocabulary(tokenizer);
    char name[TN__MAX_PRE_NAME];
    if (status == TN_OK && argument_count > 2 && strcmp(arguments[2], "name") == 0 &&
        tn__name_pre_tokenizer(tokenizer, arguments[3], name) == TN_OK)
        puts(name);
    uint64_t length = 0;
    while (status == TN_OK && argument_count > 2 && fread(&length, sizeof length, 1, stdin) == 1)
        status = print_tokens(tokenizer, length, arguments + 2, &error);
    tn_tokenizer_destroy(tokenizer);
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != TN_OK;
}
