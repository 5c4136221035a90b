#include <pthread.h>
#include <stdlib.h>

#include "history.h"
#include "reply.h"
#include "sampling.h"

/* Leaves a prompt that begins with exactly one BOS if the model wants one. */
static tn_status tokenize_plainly(job *self, tn_error *error) {
    uint32_t flags = TN_TOKENIZE_ADD_SPECIAL | (self->options.raw ? TN_TOKENIZE_PARSE_SPECIAL : 0);
    TN_TRY(tn_tokenize(self->tokenizer, self->text, self->text_length, flags, &self->tokens, &self->token_count,
                       error));
    if (self->token_count >= 2 && self->tokens[1] == tn_tokenizer_added_bos(self->tokenizer))
        memmove(self->tokens, self->tokens + 1, --self->token_count * sizeof *self->tokens);
    if (self->token_count == 0) {
        if (tn_tokenizer_bos(self->tokenizer) == TN_NO_TOKEN)
            return TN_FAIL(error, TN_ERROR_INVALID,
                           "the prompt is empty, and the model has no token to begin with; give some text");
        free(self->tokens);
        if (!(self->tokens = malloc(sizeof *self->tokens)))
            return TN_FAIL_MEMORY(error);
        self->tokens[self->token_count++] = tn_tokenizer_bos(self->tokenizer);
    }
    return TN_OK;
}

static tn_status shift(replier *self, tn_error *error) {
    return shift_context(self->job, error);
}

/* All that comes before the first step and needs no weights. */
typedef struct preparation {
    job *owner;
    replier replies;
    tn_chat_prompt *prompt;
    tn_status status;
    tn_error error;
} preparation;

static tn_status prepare(preparation *self, tn_error *error) {
    job *owner = self->owner;
    TN_TRY(tn_tokenizer_create(owner->model, &owner->tokenizer, error));
    TN_TRY(open_replier(&self->replies, owner, error));
    if (!owner->text)
        return TN_OK;
    if (self->replies.chat) {
        TN_TRY(add_message(&self->replies, "user", owner->text, owner->text_length, error));
        TN_TRY(render_messages(&self->replies, &self->prompt, error));
    } else {
        TN_TRY(tokenize_plainly(owner, error));
    }
    return check_prompt_length(owner, error);
}

static void *run_preparation(void *argument) {
    preparation *self = argument;
    self->status = prepare(self, &self->error);
    self->owner->abandoned = self->status != TN_OK;
    return NULL;
}

/* A large tokenizer takes a quarter as long to make as a small model to load, so the two go on together. A wrong
 * call cancels the load. */
static tn_status load(preparation *self, tn_error *error) {
    pthread_t thread;
    tn_status status = TN_OK;
    if (pthread_create(&thread, NULL, run_preparation, self) == 0) {
        status = tn_context_load(self->owner->context, error);
        pthread_join(thread, NULL);
    } else {
        run_preparation(self);
    }
    if (self->status != TN_OK)
        *error = self->error;
    TN_TRY(self->status != TN_OK ? self->status : status);
    return load_context(self->owner, error);
}

static tn_status answer_once(replier *self, tn_chat_prompt *prompt, tn_error *error) {
    /* The load may have shortened the context. */
    TN_TRY(check_prompt_length(self->job, error));
    self->make_room = self->job->options.context_shift ? shift : NULL;
    return write_reply(self, prompt, 0, error);
}

tn_status run_command(job *self, tn_error *error) {
    const options *given = &self->options;
    if (given->prompt_cache ? !*given->prompt_cache : given->prompt_cache_read_only)
        return TN_FAIL(error, WRONG_CALL, "name the prompt cache, with --prompt-cache FILE");
    if (given->prompt || given->file || given->raw || given->no_conversation)
        TN_TRY(read_text(self, false, error));
    TN_TRY(open_model(self, 0, error));
    TN_TRY(open_context(self, context_for_sampling(self), error));
    TN_TRY(require_logits(self, error));
    preparation ready = {.owner = self};
    tn_status status = load(&ready, error);
    if (status == TN_OK)
        status = self->text ? answer_once(&ready.replies, ready.prompt, error) : hold_chat(&ready.replies, error);
    tn_chat_prompt_destroy(ready.prompt);
    close_replier(&ready.replies);
    return status;
}
