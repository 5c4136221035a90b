/* One reply: its content goes to standard output, and its reasoning to standard error. */
#include "reply.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "history.h"
#include "sampling.h"

volatile sig_atomic_t reply_is_interrupted;

typedef struct reply {
    replier *by;
    job *job;
    const tn_chat_prompt *prompt; /* NULL if the text is not parsed */
    tn_grammar *grammar;          /* of the prompt */
    tn_sampler *sampler;
    tn_text_stream *stream;
    tn_chat_parser *parser;
    size_t steps; /* the tokens that were fed back */
    bool ranked;  /* the last decode gave only the best logits */
    bool line_is_open, reasoning_is_open, is_cut;
} reply;

static void end_reasoning(reply *self) {
    if (self->reasoning_is_open)
        fputs("\n\n", stderr);
    self->reasoning_is_open = false;
}

static void show_content(reply *self, const char *text, size_t length) {
    end_reasoning(self);
    self->line_is_open = text[length - 1] != '\n';
    note_open_line(self->line_is_open);
    fwrite(text, 1, length, stdout);
    if (self->by->transcript)
        fwrite(text, 1, length, self->by->transcript);
}

static void show_delta(void *user, const tn_chat_delta *delta) {
    reply *self = user;
    if (delta->part != TN_CHAT_REASONING) {
        show_content(self, delta->text, delta->length);
    } else if (!self->job->options.quiet) {
        fprintf(stderr, isatty(STDERR_FILENO) ? "\033[2m%.*s\033[0m" : "%.*s", (int)delta->length, delta->text);
        fflush(stderr);
        self->reasoning_is_open = true;
    }
}

static tn_status write_text(reply *self, const char *bytes, size_t count, bool last, tn_error *error) {
    const char *text;
    size_t length;
    TN_TRY(tn_text_stream_push(self->stream, bytes, count, last, &text, &length, error));
    if (self->parser)
        TN_TRY(tn_chat_parser_push(self->parser, text, length, last, error));
    else if (length)
        show_content(self, text, length);
    return fflush(stdout) != 0 || ferror(stdout)
               ? TN_FAIL(error, TN_ERROR_IO, "cannot write the result: %s", strerror(errno))
               : TN_OK;
}

static tn_status begin(reply *self, tn_error *error) {
    const replier *by = self->by;
    const job *owner = self->job;
    if (self->prompt) {
        TN_TRY(tn_chat_prompt_create_grammar(self->prompt, &self->grammar, error));
        TN_TRY(tn_chat_parser_create(self->prompt, show_delta, self, &self->parser, error));
    }
    tn_sampler_options sampling = sampling_from_flags(owner);
    sampling.seed = by->seed;
    sampling.bias_count = by->bias_count;
    sampling.bias_tokens = by->bias_tokens;
    sampling.bias_values = by->bias_values;
    sampling.grammar = by->grammar ? by->grammar : self->grammar;
    TN_TRY(tn_sampler_create(&sampling, owner->info.vocabulary_size, &self->sampler, error));
    for (size_t i = 0; i < owner->token_count; i++)
        tn_sampler_accept(self->sampler, owner->tokens[i]);
    return tn_text_stream_create(owner->options.stops.items, owner->options.stops.count, &self->stream, error);
}

static tn_status predict(reply *self, const tn_token *tokens, size_t count, tn_error *error) {
    job *owner = self->job;
    self->ranked = tn_sampler_best_needed(self->sampler) <= owner->info.best_count;
    tn_batch batch = {.size = sizeof batch,
                      .count = (uint32_t)count,
                      .tokens = tokens,
                      .output_count = 1,
                      .logits = self->ranked ? NULL : owner->logits,
                      .best_tokens = self->ranked ? owner->best_tokens : NULL,
                      .best_logits = self->ranked ? owner->best_logits : NULL};
    return tn_context_decode(owner->context, &batch, error);
}

/* In a chat it goes a step at a time, so that Ctrl-C need not wait for a long prompt. */
static tn_status read_prompt(reply *self, size_t held, tn_error *error) {
    job *owner = self->job;
    size_t step = self->by->transcript ? owner->info.step_tokens : SIZE_MAX;
    for (; owner->token_count - held > step && !reply_is_interrupted; held += step)
        TN_TRY(decode_tokens(owner, owner->tokens + held, step, 0, error));
    return reply_is_interrupted ? TN_OK : predict(self, owner->tokens + held, owner->token_count - held, error);
}

static const char *text_of(const reply *self, tn_token token, size_t *length) {
    *length = 0;
    if (self->prompt)
        return tn_chat_token_text(self->prompt, token, length);
    return tn_token_is_control(self->job->tokenizer, token) ? ""
                                                            : tn_token_text(self->job->tokenizer, token, length);
}

static tn_status generate(reply *self, tn_error *error) {
    job *owner = self->job;
    for (int64_t written = 0; written != owner->options.predict && !reply_is_interrupted; self->steps++) {
        tn_token token;
        size_t length;
        TN_TRY(self->ranked ? tn_sampler_pick_best(self->sampler, owner->best_tokens, owner->best_logits,
                                                   owner->info.best_count, &token, error)
                            : tn_sampler_pick(self->sampler, owner->logits, &token, error));
        if (tn_token_is_end(owner->tokenizer, token))
            break;
        tn_sampler_accept(self->sampler, token);
        const char *bytes = text_of(self, token, &length);
        TN_TRY(write_text(self, bytes, length, false, error));
        if (++written == owner->options.predict || tn_text_stream_stop(self->stream))
            break;
        tn_status status = predict(self, &token, 1, error);
        if (status == TN_ERROR_FULL && self->by->make_room && owner->options.predict != -2) {
            TN_TRY(self->by->make_room(self->by, error));
            status = predict(self, &token, 1, error);
        }
        if ((self->is_cut = status == TN_ERROR_FULL))
            break;
        TN_TRY(status);
    }
    return write_text(self, "", 0, true, error);
}

/* Windowed and recurrent layers may have had to compute again what was held, so the context is asked. */
static uint64_t computed_so_far(job *owner) {
    tn_context_get_info(owner->context, &owner->info);
    return owner->info.computed_tokens;
}

static tn_status answer(reply *self, size_t held, tn_error *error) {
    job *owner = self->job;
    replier *by = self->by;
    size_t count = owner->token_count;
    uint64_t computed = computed_so_far(owner);
    double began = seconds_now();
    if (owner->options.prompt_cache && !computed)
        TN_TRY(use_prompt_cache(owner, &held, error));
    TN_TRY(read_prompt(self, held, error));
    double prompted = seconds_now();
    computed = computed_so_far(owner) - computed;
    tn_status status = generate(self, error);
    end_reasoning(self);
    /* The line is ended for whoever is watching, but a file or pipe gets the model's text alone. */
    if (by->transcript ? self->line_is_open || !isatty(STDOUT_FILENO)
                       : self->line_is_open && isatty(STDOUT_FILENO)) {
        puts("");
        fflush(stdout);
        note_open_line(false);
    }
    TN_TRY(status);
    if (self->is_cut)
        say(TN_LOG_WARNING, "the reply is cut short: the context of %zu tokens is full",
            owner->token_count + self->steps);
    tn_error summary;
    tn_error_set(&summary, "prompt: %zu tokens at %.1f/s", count, (double)computed / (prompted - began));
    char part[64];
    if ((held || owner->options.prompt_cache) &&
        snprintf(part, sizeof part, "%zu from the cache", computed < count ? count - (size_t)computed : 0))
        tn_error_append(&summary, ", ", part);
    if (self->steps && snprintf(part, sizeof part, "reply: %zu tokens at %.1f/s", self->steps + 1,
                                (double)self->steps / (seconds_now() - prompted)))
        tn_error_append(&summary, "; ", part);
    if (owner->options.temperature > 0 && snprintf(part, sizeof part, "seed %" PRIu64, by->seed))
        tn_error_append(&summary, "; ", part);
    say(by->summary_level, "%s", summary.message);
    return TN_OK;
}

tn_status write_reply(replier *self, const tn_chat_prompt *prompt, size_t held, tn_error *error) {
    /* A grammar of the user's own says what all of the text is, so none of it is taken for reasoning. */
    reply made = {.by = self, .job = self->job, .prompt = self->grammar ? NULL : prompt};
    tn_status status = begin(&made, error);
    if (status == TN_OK)
        status = answer(&made, held, error);
    tn_chat_parser_destroy(made.parser);
    tn_text_stream_destroy(made.stream);
    tn_sampler_destroy(made.sampler);
    tn_grammar_destroy(made.grammar);
    self->seed++;
    return status;
}
