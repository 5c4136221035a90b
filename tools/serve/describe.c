/* What the APIs say alike of an answer. */
#include <stdlib.h>

#include "answer.h"

json_t *model_name(const server *owner) {
    return json_copy(owner->model_name);
}

json_t *join_parts(const reply *self, tn_chat_part kind) {
    buffer all = {0};
    for (const part *each = self->parts; each; each = each->next) {
        if (each->kind == kind)
            add_bytes(&all, each->text.data, each->text.length);
        all.failed |= each->text.failed;
    }
    json_t *text = all.length ? json_of_bytes(&all) : NULL;
    self->answer->exchange->out.failed |= all.failed || (all.length && !text);
    free(all.data);
    return text;
}

bool was_cut(const reply *self) {
    return self->last && (self->last->finish == AT_LIMIT || self->last->finish == AT_FULL);
}

const event *take_untold(reply *self) {
    const event *first = self->untold;
    self->untold = NULL;
    return first;
}

/* A prompt counts once, however many replies it has. */
usage count_usage(const answer *self) {
    usage all = {0};
    for (const reply *each = self->replies; each < self->replies + self->reply_count; each++) {
        if (each->index % self->request.copies == 0) {
            all.prompt += (json_int_t)each->prompt->count;
            all.cached += each->last ? each->last->cached_count : 0;
        }
        all.written += each->token_count;
        all.reasoning += each->reasoning_count;
    }
    return all;
}

/* A float as the decimal that it was read from. */
static double shorten(float value) {
    char text[32];
    snprintf(text, sizeof text, "%.7g", value);
    return strtod(text, NULL);
}

json_t *describe_sampling(const request *wanted) {
    const tn_sampler_options *sampling = &wanted->sampling;
    json_t *stops = json_array();
    for (uint32_t i = 0; i < wanted->stop_count; i++)
        json_push(&stops, json_text(wanted->stops[i]));
    return json_pack("{sI sf si sf sf si sf sf sf sI sI so sb si}", "seed", (json_int_t)sampling->seed,
                     "temperature", shorten(sampling->temperature), "top_k", sampling->top_k, "top_p",
                     shorten(sampling->top_p), "min_p", shorten(sampling->min_p), "repeat_last_n",
                     sampling->penalty_window, "repeat_penalty", shorten(sampling->repeat_penalty),
                     "presence_penalty", shorten(sampling->presence_penalty), "frequency_penalty",
                     shorten(sampling->frequency_penalty), "n_predict", (json_int_t)wanted->most_tokens,
                     "max_tokens", (json_int_t)wanted->most_tokens, "stop", stops, "stream", wanted->streams,
                     "n_probs", wanted->logprobs < 0 ? 0 : wanted->logprobs);
}

/* A reply's first token comes with the prompt, so its rate is that of the others. */
json_t *describe_timings(const reply *self) {
    const event *last = self->last;
    uint32_t computed = (uint32_t)self->prompt->count - last->cached_count;
    double steps = self->token_count ? self->token_count - 1 : 0;
    return json_pack("{si si sf sf sf si sf sf sf}", "cache_n", last->cached_count, "prompt_n", computed,
                     "prompt_ms", 1e3 * last->prompt_seconds, "prompt_per_token_ms",
                     ratio(1e3 * last->prompt_seconds, computed), "prompt_per_second",
                     ratio(computed, last->prompt_seconds), "predicted_n", self->token_count, "predicted_ms",
                     1e3 * last->reply_seconds, "predicted_per_token_ms", ratio(1e3 * last->reply_seconds, steps),
                     "predicted_per_second", ratio(steps, last->reply_seconds));
}

static json_t *describe_token(const server *owner, tn_token token, float logprob, bool with_id) {
    size_t length;
    const char *text = tn_token_text(owner->tokenizer, token, &length);
    return json_pack("{so* so so so}", "id", with_id ? json_integer(token) : NULL, "token",
                     json_repaired(text, length), "logprob", json_logprob(logprob), "bytes",
                     json_byte_list(text, length));
}

json_t *describe_logprobs(const answer *self, const event *first, const event *end, bool for_openai) {
    const server *owner = self->exchange->server;
    json_t *list = json_array();
    for (const event *each = first; each && each != end; each = each->next) {
        if (each->token == TN_NO_TOKEN || (for_openai && tn_token_is_end(owner->tokenizer, each->token)))
            continue;
        json_t *best = json_array(), *entry = describe_token(owner, each->token, each->logprob, !for_openai);
        for (uint32_t i = 0; i < each->best_count; i++)
            json_push(&best, describe_token(owner, each->best_tokens[i], each->best_logprobs[i], !for_openai));
        self->exchange->out.failed |= json_object_set_new(entry, "top_logprobs", best) != 0;
        json_push(&list, entry);
    }
    return list;
}
