#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "history.h"
#include "sampling.h"

typedef struct reply {
    tn_sampler *sampler;
    tn_text_stream *stream;
    tn_token *bias_tokens;
    float *bias_values;
    uint32_t bias_count;
    bool ranked; /* the last decode gave only the best logits */
    bool line_is_open;
} reply;

static tn_status collect_biases(const job *self, reply *out, tn_error *error) {
    const text_list *given = &self->options.biases;
    uint32_t size = self->info.vocabulary_size;
    size_t room = given->count + (self->options.ignore_end ? size : 1);
    out->bias_tokens = malloc(room * sizeof *out->bias_tokens);
    out->bias_values = malloc(room * sizeof *out->bias_values);
    if (!out->bias_tokens || !out->bias_values)
        return TN_FAIL_MEMORY(error);
    for (uint32_t i = 0; i < given->count; i++, out->bias_count++)
        TN_TRY(parse_bias(given->items[i], size, &out->bias_tokens[i], &out->bias_values[i], error));
    for (tn_token token = 0; self->options.ignore_end && (uint32_t)token < size; token++) {
        if (tn_token_is_end(self->tokenizer, token)) {
            out->bias_tokens[out->bias_count] = token;
            out->bias_values[out->bias_count++] = -INFINITY;
        }
    }
    return TN_OK;
}

static tn_status prepare_reply(const job *self, uint64_t seed, reply *out, tn_error *error) {
    const options *given = &self->options;
    TN_TRY(collect_biases(self, out, error));
    tn_sampler_options sampling = sampling_from_flags(self);
    sampling.seed = seed;
    sampling.bias_count = out->bias_count;
    sampling.bias_tokens = out->bias_tokens;
    sampling.bias_values = out->bias_values;
    TN_TRY(tn_sampler_create(&sampling, self->info.vocabulary_size, &out->sampler, error));
    /* The stop strings are argv's, which may be written to. */
    for (uint32_t i = 0; given->escape && i < given->stops.count; i++)
        unescape((char *)given->stops.items[i], strlen(given->stops.items[i]));
    tn_status status = tn_text_stream_create(given->stops.items, given->stops.count, &out->stream, error);
    return status == TN_ERROR_INVALID ? WRONG_CALL : status;
}

/* Leaves a prompt that begins with exactly one BOS if the model wants one, and that fits. */
static tn_status prepare_prompt(job *self, tn_error *error) {
    TN_TRY(
        tokenize_text(self, TN_TOKENIZE_ADD_SPECIAL | (self->options.raw ? TN_TOKENIZE_PARSE_SPECIAL : 0), error));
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
    if (self->token_count > self->info.context_length)
        return TN_FAIL(error, TN_ERROR_FULL, "the prompt has %zu tokens, but the context holds %u; shorten it%s",
                       self->token_count, self->info.context_length,
                       self->info.context_length < self->info.longest_sequence ? ", or raise -c" : "");
    return TN_OK;
}

static tn_status write_text(reply *out, const char *bytes, size_t count, bool last, tn_error *error) {
    const char *text;
    size_t length;
    TN_TRY(tn_text_stream_push(out->stream, bytes, count, last, &text, &length, error));
    if (length == 0)
        return TN_OK;
    out->line_is_open = text[length - 1] != '\n';
    note_open_line(out->line_is_open);
    if (fwrite(text, 1, length, stdout) != length || fflush(stdout) != 0)
        return TN_FAIL(error, TN_ERROR_IO, "cannot write the result: %m");
    return TN_OK;
}

static tn_status predict(job *self, reply *out, const tn_token *tokens, size_t count, tn_error *error) {
    out->ranked = tn_sampler_best_needed(out->sampler) <= self->info.best_count;
    tn_batch batch = {.size = sizeof batch,
                      .count = (uint32_t)count,
                      .tokens = tokens,
                      .output_count = 1,
                      .logits = out->ranked ? NULL : self->logits,
                      .best_tokens = out->ranked ? self->best_tokens : NULL,
                      .best_logits = out->ranked ? self->best_logits : NULL};
    return tn_context_decode(self->context, &batch, error);
}

/* Counts the tokens that were fed back in `steps`, and says in `full` whether the context ended the reply. */
static tn_status generate(job *self, reply *out, size_t *steps, bool *full, tn_error *error) {
    for (int64_t written = 0; written != self->options.predict;) {
        tn_token token;
        size_t length = 0;
        TN_TRY(out->ranked ? tn_sampler_pick_best(out->sampler, self->best_tokens, self->best_logits,
                                                  self->info.best_count, &token, error)
                           : tn_sampler_pick(out->sampler, self->logits, &token, error));
        if (tn_token_is_end(self->tokenizer, token))
            break;
        tn_sampler_accept(out->sampler, token);
        const char *bytes =
            tn_token_is_control(self->tokenizer, token) ? "" : tn_token_text(self->tokenizer, token, &length);
        TN_TRY(write_text(out, bytes, length, false, error));
        if (++written == self->options.predict || tn_text_stream_stopped(out->stream))
            break;
        tn_status status = predict(self, out, &token, 1, error);
        if (status == TN_ERROR_FULL && self->options.context_shift && self->options.predict != -2) {
            TN_TRY(shift_context(self, error));
            status = predict(self, out, &token, 1, error);
        }
        *full = status == TN_ERROR_FULL;
        if (*full)
            break;
        TN_TRY(status);
        ++*steps;
    }
    return write_text(out, "", 0, true, error);
}

static tn_status answer(job *self, reply *out, tn_error *error) {
    const options *given = &self->options;
    uint64_t seed = choose_seed(given);
    TN_TRY(prepare_reply(self, seed, out, error));
    if (!given->raw)
        say(TN_LOG_INFO, "no chat template is applied: the prompt is continued as plain text");
    TN_TRY(load_context(self, error));

    for (size_t i = 0; i < self->token_count; i++)
        tn_sampler_accept(out->sampler, self->tokens[i]);

    double began = seconds_now();
    size_t held = 0;
    if (given->prompt_cache)
        TN_TRY(use_prompt_cache(self, &held, error));
    TN_TRY(predict(self, out, self->tokens + held, self->token_count - held, error));
    double prompted = seconds_now();
    /* Windowed and recurrent layers may have had to compute again what the file held. */
    tn_context_get_info(self->context, &self->info);
    size_t computed =
        self->info.computed_tokens < self->token_count ? self->info.computed_tokens : self->token_count;
    size_t steps = 0;
    bool full = false;
    tn_status status = generate(self, out, &steps, &full, error);
    /* The line is ended for whoever is watching, but a file or pipe gets the model's text alone. */
    if (out->line_is_open && isatty(STDOUT_FILENO)) {
        putchar('\n');
        note_open_line(false);
    }
    TN_TRY(status);
    if (full)
        say(TN_LOG_WARNING, "the reply is cut short: the context of %u tokens is full",
            (uint32_t)(self->token_count + steps));
    tn_error summary;
    tn_error_set(&summary, "prompt: %zu tokens at %.1f/s", self->token_count,
                 (double)self->token_count / (prompted - began));
    char part[64];
    if (given->prompt_cache && snprintf(part, sizeof part, "%zu from the cache", self->token_count - computed))
        tn_error_append(&summary, ", ", part);
    if (steps && snprintf(part, sizeof part, "reply: %zu tokens at %.1f/s", steps + 1,
                          (double)steps / (seconds_now() - prompted)))
        tn_error_append(&summary, "; ", part);
    if (given->temperature > 0 && snprintf(part, sizeof part, "seed %" PRIu64, seed))
        tn_error_append(&summary, "; ", part);
    say(TN_LOG_INFO, "%s", summary.message);
    return TN_OK;
}

tn_status run_command(job *self, tn_error *error) {
    if (self->options.prompt_cache ? !*self->options.prompt_cache : self->options.prompt_cache_read_only)
        return TN_FAIL(error, WRONG_CALL, "name the prompt cache, with --prompt-cache FILE");
    TN_TRY(read_text(self, false, error));
    TN_TRY(open_model(self, 0, error));
    TN_TRY(open_context(self, context_for_sampling(self), error));
    TN_TRY(require_logits(self, error));
    TN_TRY(prepare_prompt(self, error));
    reply out = {0};
    tn_status status = answer(self, &out, error);
    tn_sampler_destroy(out.sampler);
    tn_text_stream_destroy(out.stream);
    free(out.bias_tokens);
    free(out.bias_values);
    return status;
}
