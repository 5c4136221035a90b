/* The chat of `run`. Each turn renders the whole conversation, and computes only what the sequence lacks of it. */
#include <stdlib.h>

#include "chat_input.h"
#include "history.h"
#include "reply.h"

/* Where the turns begin, after any system message. */
static size_t first_turn(const replier *self) {
    return self->job->options.system_prompt || self->job->options.system_prompt_file;
}

static bool has_earlier_turns(const replier *self) {
    return json_array_size(messages_of(self)) > first_turn(self) + 1;
}

static void keep_messages(replier *self, size_t count) {
    while (json_array_size(messages_of(self)) > count)
        json_array_remove(messages_of(self), count);
}

/* Cuts the sequence back to what it shares with the prompt. The last token is always computed, for its logits. */
static tn_status keep_shared_tokens(job *owner, size_t *held, tn_error *error) {
    tn_token *tokens = NULL;
    tn_sequence_info info;
    tn_status status = read_sequence(owner, &info, &tokens, error);
    size_t count = info.token_count;
    for (*held = 0; status == TN_OK && *held < count && *held + 1 < owner->token_count; ++*held)
        if (tokens[*held] != owner->tokens[*held])
            break;
    free(tokens);
    TN_TRY(status);
    return *held < count ? tn_sequence_remove(owner->context, 0, (int32_t)*held, TN_NO_END, error) : TN_OK;
}

/* Forgets the oldest turns until the prompt fills at most half of the context, since what stays must be computed
 * again. `*prompt` is replaced. */
static tn_status forget_turns(replier *self, tn_chat_prompt **prompt, tn_error *error) {
    size_t count = 0;
    do {
        json_array_remove(messages_of(self), first_turn(self));
        json_array_remove(messages_of(self), first_turn(self));
        count++;
        tn_chat_prompt_destroy(*prompt);
        TN_TRY(render_messages(self, prompt, error));
    } while (has_earlier_turns(self) && self->job->token_count > self->job->info.context_length / 2);
    say(TN_LOG_WARNING, "the context is full, so the chat forgets its %zu oldest turn%s", count,
        count > 1 ? "s" : "");
    return TN_OK;
}

static tn_status replay_reply(replier *self, const tn_token *reply, size_t count, tn_error *error) {
    job *owner = self->job;
    tn_chat_prompt *shorter = NULL;
    size_t held;
    tn_status status = forget_turns(self, &shorter, error);
    tn_chat_prompt_destroy(shorter);
    TN_TRY(status);
    TN_TRY(keep_shared_tokens(owner, &held, error));
    TN_TRY(decode_tokens(owner, owner->tokens + held, owner->token_count - held, 0, error));
    return count ? decode_tokens(owner, reply, count, 0, error) : TN_OK;
}

/* In the middle of a reply, which then follows a shorter prompt. */
static tn_status make_room(replier *self, tn_error *error) {
    if (!has_earlier_turns(self))
        return TN_OK;
    tn_token *tokens = NULL;
    tn_sequence_info info;
    size_t start = self->job->token_count;
    tn_status status = read_sequence(self->job, &info, &tokens, error);
    if (status == TN_OK)
        status = replay_reply(self, tokens + start, info.token_count - start, error);
    free(tokens);
    return status;
}

/* No turn is forgotten for a message that would not fit even alone. */
static tn_status check_alone(replier *self, tn_chat_prompt **prompt, tn_error *error) {
    json_t *all = json_incref(messages_of(self)), *last = json_array_get(all, json_array_size(all) - 1);
    json_t *alone = first_turn(self) ? json_pack("[OO]", json_array_get(all, 0), last) : json_pack("[O]", last);
    tn_chat_prompt_destroy(*prompt);
    *prompt = NULL;
    tn_status status = json_object_set_new(self->request, "messages", alone) ? TN_FAIL_MEMORY(error)
                                                                             : render_messages(self, prompt, error);
    json_object_set_new(self->request, "messages", all);
    return status == TN_OK ? check_prompt_length(self->job, error) : status;
}

static tn_status answer_turn(replier *self, tn_chat_prompt **prompt, tn_error *error) {
    size_t held;
    TN_TRY(render_messages(self, prompt, error));
    if (self->job->token_count > self->job->info.context_length) {
        TN_TRY(check_alone(self, prompt, error));
        TN_TRY(forget_turns(self, prompt, error));
    }
    TN_TRY(keep_shared_tokens(self->job, &held, error));
    return write_reply(self, *prompt, held, error);
}

/* A turn that gets no content is left out of the conversation, since some templates refuse an empty message. */
static tn_status take_turn(replier *self, const chat_input *input, tn_error *error) {
    TN_TRY(add_message(self, "user", input->message, input->length, error));
    char *content = NULL;
    size_t length = 0;
    tn_chat_prompt *prompt = NULL;
    if (!(self->transcript = open_memstream(&content, &length)))
        return TN_FAIL_MEMORY(error);
    catch_interrupts(true);
    tn_status status = answer_turn(self, &prompt, error);
    catch_interrupts(input->editor);
    if (fclose(self->transcript) != 0 && status == TN_OK)
        status = TN_FAIL_MEMORY(error);
    if (status == TN_OK && length)
        status = add_message(self, "assistant", content, length, error);
    else
        keep_messages(self, json_array_size(messages_of(self)) - 1);
    tn_chat_prompt_destroy(prompt);
    free(content);
    return status;
}

static tn_status converse(replier *self, chat_input *input, tn_error *error) {
    if (input->editor) {
        self->summary_level = TN_LOG_DEBUG;
        say(TN_LOG_INFO,
            "Ctrl-C stops a reply, /clear starts anew, and Ctrl-D leaves; end a line with \\ to go on");
    }
    for (;;) {
        TN_TRY(read_message(input, error));
        if (!input->message || strcmp(input->message, "/exit") == 0)
            return TN_OK;
        if (strcmp(input->message, "/clear") == 0) {
            keep_messages(self, first_turn(self));
        } else if (strspn(input->message, " \t\n") < input->length) {
            tn_status status = take_turn(self, input, error);
            /* At a terminal the user can try another message. */
            if (!input->editor || (status != TN_ERROR_FULL && status != TN_ERROR_INVALID))
                TN_TRY(status);
            else
                say(LOG_ERROR, "%s", error->message);
        }
    }
}

tn_status hold_chat(replier *self, tn_error *error) {
    self->make_room = make_room;
    chat_input input;
    tn_status status = open_chat_input(&input, error);
    if (status == TN_OK)
        status = converse(self, &input, error);
    close_chat_input(&input);
    return status;
}
