#include "budget.h"

#include <stdlib.h>
#include <string.h>

static void ignore_delta(void *user, const tn_chat_delta *delta) {
    (void)user, (void)delta;
}

/* A grammar refuses the tag inside a character, and then it is tried again after the next token. */
static tn_status close_if_spent(budget *self) {
    const char *tag = tn_chat_parser_closer(self->parser);
    if (!tag || self->left > 0) {
        self->forced_count = 0;
        return TN_OK;
    }
    if (!self->closer)
        TN_TRY(tn_tokenize(self->tokenizer, tag, strlen(tag), TN_TOKENIZE_PARSE_SPECIAL, &self->closer,
                           &self->closer_count, NULL));
    bool goes_on = self->forced_count < self->closer_count &&
                   tn_sampler_force(self->sampler, self->closer[self->forced_count]);
    self->forced_count = goes_on ? self->forced_count + 1 : 0;
    return TN_OK;
}

tn_status start_budget(budget *self, const tn_chat_prompt *prompt, const tn_tokenizer *tokenizer,
                       tn_sampler *sampler, int64_t most_tokens) {
    *self = (budget){.tokenizer = tokenizer, .sampler = sampler, .left = most_tokens};
    TN_TRY(tn_chat_parser_create(prompt, ignore_delta, NULL, &self->parser, NULL));
    return close_if_spent(self);
}

tn_status spend_budget(budget *self, const char *text, size_t length) {
    if (!self->parser)
        return TN_OK;
    self->left -= tn_chat_parser_closer(self->parser) != NULL;
    TN_TRY(tn_chat_parser_push(self->parser, text, length, false, NULL));
    return close_if_spent(self);
}

void end_budget(budget *self) {
    tn_chat_parser_destroy(self->parser);
    free(self->closer);
}
