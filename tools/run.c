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
                           "the prompt is empty, and the model has no token to begin with");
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

static tn_status answer_once(replier *self, tn_chat_prompt **prompt, tn_error *error) {
    job *owner = self->job;
    if (self->chat) {
        TN_TRY(add_message(self, "user", owner->text, owner->text_length, error));
        TN_TRY(render_messages(self, prompt, error));
    } else {
        TN_TRY(tokenize_plainly(owner, error));
    }
    TN_TRY(check_prompt_length(owner, error));
    TN_TRY(load_context(owner, error));
    self->make_room = owner->options.context_shift ? shift : NULL;
    return write_reply(self, *prompt, 0, error);
}

typedef struct side_job {
    job *main;
    tn_status status;
    tn_error error;
} side_job;

static void *make_tokenizer(void *argument) {
    side_job *side = argument;
    side->status = tn_tokenizer_create(side->main->model, &side->main->tokenizer, &side->error);
    return NULL;
}

/* A large tokenizer takes a third as long to make as a small model to load, so it is made meanwhile. */
static tn_status load(job *self, tn_error *error) {
    side_job side = {.main = self};
    pthread_t thread;
    bool alongside = pthread_create(&thread, NULL, make_tokenizer, &side) == 0;
    tn_status status = open_context(self, context_for_sampling(self), error);
    if (alongside)
        pthread_join(thread, NULL);
    else
        make_tokenizer(&side);
    TN_TRY(status);
    TN_TRY(require_logits(self, error));
    if (side.status != TN_OK)
        *error = side.error;
    return side.status;
}

tn_status run_command(job *self, tn_error *error) {
    const options *given = &self->options;
    if (given->prompt_cache ? !*given->prompt_cache : given->prompt_cache_read_only)
        return TN_FAIL(error, WRONG_CALL, "name the prompt cache, with --prompt-cache FILE");
    if (given->prompt || given->file || given->raw || given->no_conversation)
        TN_TRY(read_text(self, false, error));
    TN_TRY(open_model(self, 0, error));
    TN_TRY(load(self, error));
    replier replies;
    tn_chat_prompt *prompt = NULL;
    tn_status status = open_replier(&replies, self, error);
    if (status == TN_OK)
        status = self->text ? answer_once(&replies, &prompt, error) : hold_chat(&replies, error);
    tn_chat_prompt_destroy(prompt);
    close_replier(&replies);
    return status;
}
