/* Ends a reply's reasoning after so many tokens, by making its sampler write the closing tag. */
#ifndef TENON_SERVE_BUDGET_H
#define TENON_SERVE_BUDGET_H

#include <tenon/chat.h>
#include <tenon/sampler.h>

typedef struct budget {
    tn_chat_parser *parser; /* NULL for no limit. The connection's own may be many tokens behind. */
    const tn_tokenizer *tokenizer;
    tn_sampler *sampler;
    int64_t left;
    tn_token *closer;
    size_t closer_count, forced_count;
} budget;

/* `self` starts zeroed, and must be ended after a failure too. These fail only for want of memory. */
tn_status start_budget(budget *self, const tn_chat_prompt *prompt, const tn_tokenizer *tokenizer,
                       tn_sampler *sampler, int64_t most_tokens);
/* Takes the text of each token, before the next is picked. */
tn_status spend_budget(budget *self, const char *text, size_t length);
void end_budget(budget *self);

#endif
