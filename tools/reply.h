/* Writing the model's replies, to one prompt or to each turn of a chat. */
#ifndef TENON_TOOLS_REPLY_H
#define TENON_TOOLS_REPLY_H

#include <signal.h>
#include <tenon/chat.h>

#include "job.h"

typedef struct replier {
    job *job;
    tn_chat_template *chat; /* NULL for plain text */
    json_t *request;        /* the conversation so far, with a template */
    uint64_t seed;          /* of the next reply */
    tn_grammar *grammar;    /* of the flags */
    tn_token *bias_tokens;
    float *bias_values;
    uint32_t bias_count;

    /* Called when a reply fills the context. If it is NULL or makes none, the reply is cut short. */
    tn_status (*make_room)(struct replier *self, tn_error *error);
    FILE *transcript; /* in a chat, it gets the content too */
    tn_log_level summary_level;
} replier;

/* A signal handler sets it, and the reply ends soon after. */
extern volatile sig_atomic_t reply_is_interrupted;

/* Reads the flags, after the model, its tokenizer and the context are open. Close it after a failure too. */
tn_status open_replier(replier *self, job *owner, tn_error *error);
void close_replier(replier *self);

/* The conversation. Bytes that are not UTF-8 become U+FFFD. */
json_t *messages_of(const replier *self);
tn_status add_message(replier *self, const char *role, const char *text, size_t length, tn_error *error);

/* Renders the conversation, and makes its tokens the job's. */
tn_status render_messages(replier *self, tn_chat_prompt **prompt, tn_error *error);

/* Gives TN_ERROR_FULL if the job's tokens do not fit. */
tn_status check_prompt_length(const job *owner, tn_error *error);

/* Answers the job's tokens, of which the sequence has the first `held`. `prompt` is NULL for plain text. */
tn_status write_reply(replier *self, const tn_chat_prompt *prompt, size_t held, tn_error *error);

/* chat.c: answers each line of standard input. */
tn_status hold_chat(replier *self, tn_error *error);

#endif
