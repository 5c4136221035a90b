#include "generation.h"

#include <stdlib.h>

#include "budget.h"

/* Writes one reply. It is the worker's while the errand runs. */
typedef struct writer {
    generation *work;
    const prompt *prompt;
    tn_sampler *sampler;
    tn_text_stream *stream;
    budget budget;
    uint64_t id;
    bool fills; /* its limit is the length that a sequence may have */
    double began, first_token_at, last_token_at;
} writer;

static const char *text_of_token(const generation *work, tn_token token, size_t *length) {
    const tn_tokenizer *tokenizer = work->server->tokenizer;
    *length = 0;
    if (token == TN_NO_TOKEN || tn_token_is_end(tokenizer, token))
        return "";
    if (work->request->chat)
        return tn_chat_token_text(work->request->chat, token, length);
    return tn_token_is_control(tokenizer, token) ? "" : tn_token_text(tokenizer, token, length);
}

/* NULL after setting the errand's problem. */
static event *make_event(writer *self, const tn_event *told) {
    generation *work = self->work;
    const server *owner = work->server;
    const request *wanted = work->request;
    tn_token token = wanted->most_tokens ? told->token : TN_NO_TOKEN;
    bool ends = token != TN_NO_TOKEN && tn_token_is_end(owner->tokenizer, token), rated = told->logits != NULL;
    size_t length;
    const char *text = text_of_token(work, token, &length);
    size_t best = rated ? (uint32_t)wanted->logprobs : 0;
    best = best < owner->vocabulary_size ? best : owner->vocabulary_size;
    event *made = NULL;
    if (spend_budget(&self->budget, text, length) != TN_OK ||
        tn_text_stream_push(self->stream, text, length, ends || told->ending, &text, &length, NULL) != TN_OK ||
        !(made = malloc(sizeof *made + best * (sizeof(tn_token) + sizeof(float)) + length))) {
        refuse_for_memory(&work->errand.problem);
        return NULL;
    }
    *made = (event){.reply = (uint32_t)(self - work->writers),
                    .token = token,
                    .best_count = (uint32_t)best,
                    .best_tokens = (tn_token *)(made + 1),
                    .length = length,
                    .stop = tn_text_stream_stop(self->stream),
                    .slot = told->sequence,
                    .cached_count = told->reused_count};
    made->best_logprobs = (float *)(made->best_tokens + best);
    made->text = memcpy(made->best_logprobs + best, text, length);
    bool is_full = self->fills || told->ending == TN_ENDING_FULL;
    made->finish = made->stop ? AT_STOP : ends ? AT_END : !told->ending ? UNFINISHED : is_full ? AT_FULL : AT_LIMIT;
    if (rated)
        tn_logprobs(told->logits, owner->vocabulary_size, told->token, &made->logprob, made->best_count,
                    made->best_tokens, made->best_logprobs);
    return made;
}

/* Under the lock. */
static void count_event(writer *self, event *made) {
    figures *all = &self->work->server->figures;
    double now = seconds_now();
    if (!self->first_token_at) {
        self->began = self->began ? self->began : self->work->server->step_began;
        self->first_token_at = self->last_token_at = now;
        all->prompt_tokens += self->prompt->count - made->cached_count;
        all->cached_tokens += made->cached_count;
        all->prompt_seconds += now - self->began;
    }
    all->reply_tokens += made->token != TN_NO_TOKEN;
    all->reply_seconds += now - self->last_token_at;
    self->last_token_at = now;
    made->prompt_seconds = self->first_token_at - self->began;
    made->reply_seconds = now - self->first_token_at;
}

static int32_t take_token(void *user, const tn_event *told) {
    writer *self = user;
    generation *work = self->work;
    const request *wanted = work->request;
    if (told->ending == TN_ENDING_FAILED) {
        const char *name = wanted->bans_ends && wanted->grammar ? "ignore_eos"
                           : wanted->sampling.bias_count        ? "logit_bias"
                           : wanted->grammar                    ? "grammar"
                                                                : NULL;
        refuse(&work->errand.problem, name ? 400 : 500, name, "no token could be picked: %s", told->failure);
        return 1;
    }
    event *made = make_event(self, told);
    if (!made)
        return 1;
    bool finished = made->finish != UNFINISHED;
    work->finished_count += finished;
    pthread_mutex_lock(&work->server->lock);
    count_event(self, made);
    *work->end = made;
    work->end = &made->next;
    if ((work->errand.has_news = wanted->streams))
        pthread_cond_signal(&work->errand.changed);
    pthread_mutex_unlock(&work->server->lock);
    return finished;
}

/* A prompt that may not use the cache gets a salt of its own. */
static void submit(server *owner, generation *work) {
    const request *wanted = work->request;
    problem *found = &work->errand.problem;
    tn_error error;
    if (load_served_context(owner, false, &error) != TN_OK)
        refuse(found, 500, NULL, "%s", error.message);
    tn_request each = {.size = sizeof each,
                       .flags = TN_REQUEST_KEEP | (wanted->logprobs >= 0 ? TN_REQUEST_LOGITS : 0) |
                                (wanted->slot >= 0 ? TN_REQUEST_IN_SEQUENCE : 0),
                       .salt = wanted->uses_cache ? 0 : ++owner->last_salt,
                       .sequence = (uint32_t)wanted->slot,
                       .on_event = take_token};
    for (writer *next = work->writers; next < work->writers + work->count && !found->status; next++) {
        int64_t room = (int64_t)owner->figures.longest_prompt - (int64_t)next->prompt->count + 1;
        next->fills = wanted->most_tokens < 0 || wanted->most_tokens > room;
        int64_t most = next->fills ? room : wanted->most_tokens;
        each.most_tokens = most > 0 ? (uint32_t)most : 1;
        each.prompt = next->prompt->tokens;
        each.prompt_count = (uint32_t)next->prompt->count;
        each.sampler = next->sampler;
        each.user = next;
        succeeded(found, tn_engine_submit(owner->engine, &each, &next->id, &error), "prompt", &error);
    }
    work->submitted = true;
}

static bool advance(server *owner, errand *task) {
    generation *work = (generation *)task;
    if (!work->submitted)
        submit(owner, work);
    return work->finished_count == work->count;
}

void note_starts(server *owner) {
    tn_running running = {.size = sizeof running};
    for (uint32_t i = 0; tn_engine_get_running(owner->engine, i, &running, NULL) == TN_OK; i++) {
        writer *self = running.user;
        self->began = self->began ? self->began : owner->step_began;
    }
}

static void withdraw(server *owner, errand *task) {
    generation *work = (generation *)task;
    for (uint32_t i = 0; work->finished_count < work->count && i < work->count; i++)
        if (work->writers[i].id)
            tn_engine_cancel(owner->engine, work->writers[i].id);
}

bool start_generation(exchange *self, const request *wanted, generation *work) {
    size_t count = wanted->prompts.count * wanted->copies;
    *work = (generation){.errand = {.advance = advance, .tidy = withdraw},
                         .server = self->server,
                         .request = wanted,
                         .end = &work->first};
    if (count > MOST_REPLIES)
        return refuse(&self->problem, 400, "n", "that makes %zu replies, past the limit of %d", count,
                      MOST_REPLIES);
    if (!take_places(self, (uint32_t)count))
        return false;
    if (!(work->writers = calloc(count, sizeof *work->writers)))
        return refuse_for_memory(&self->problem);
    for (; work->count < count && !self->problem.status; work->count++) {
        writer *next = &work->writers[work->count];
        tn_sampler_options sampling = wanted->sampling;
        tn_error error;
        sampling.seed += work->count % wanted->copies;
        sampling.grammar = wanted->grammar;
        *next = (writer){.work = work, .prompt = &wanted->prompts.items[work->count / wanted->copies]};
        succeeded(&self->problem,
                  tn_sampler_create(&sampling, self->server->vocabulary_size, &next->sampler, &error), NULL,
                  &error);
        succeeded(&self->problem, tn_text_stream_create(wanted->stops, wanted->stop_count, &next->stream, &error),
                  "stop", &error);
        if (!self->problem.status && wanted->chat && !wanted->has_gbnf && wanted->reasoning_budget >= 0 &&
            start_budget(&next->budget, wanted->chat, self->server->tokenizer, next->sampler,
                         wanted->reasoning_budget) != TN_OK)
            refuse_for_memory(&self->problem);
    }
    return !self->problem.status && start_errand(self, &work->errand);
}

event *take_events(generation *work) {
    pthread_mutex_lock(&work->server->lock);
    event *list = work->first;
    work->first = NULL;
    work->end = &work->first;
    pthread_mutex_unlock(&work->server->lock);
    return list;
}

void free_events(event *list) {
    for (event *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

void end_generation(exchange *self, generation *work) {
    end_errand(self, &work->errand);
    for (uint32_t i = 0; i < work->count; i++) {
        end_budget(&work->writers[i].budget);
        tn_sampler_destroy(work->writers[i].sampler);
        tn_text_stream_destroy(work->writers[i].stream);
    }
    free(work->writers);
    free_events(work->first);
}
