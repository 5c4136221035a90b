#include "job.h"

tn_status tokenize_command(job *self, tn_error *error) {
    const options *given = &self->options;
    TN_TRY(read_text(self, true, error));
    TN_TRY(open_model(self, TN_MODEL_NO_WEIGHTS, error));
    TN_TRY(tokenize_text(self,
                         (given->no_bos ? 0 : TN_TOKENIZE_ADD_SPECIAL) |
                             (given->no_parse_special ? 0 : TN_TOKENIZE_PARSE_SPECIAL),
                         error));
    if (given->json) {
        putchar('[');
        for (size_t i = 0; i < self->token_count; i++)
            printf(i ? ", %d" : "%d", self->tokens[i]);
        puts("]");
        return TN_OK;
    }
    for (size_t i = 0; i < self->token_count; i++) {
        size_t length;
        const char *text = tn_token_text(self->tokenizer, self->tokens[i], &length);
        printf("%7d '", self->tokens[i]);
        print_safely(stdout, text, length, 0);
        puts("'");
    }
    return TN_OK;
}
