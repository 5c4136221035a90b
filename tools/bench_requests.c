/* Requests through the engine, all submitted at once and sampled greedily. Each has a random prompt of its own,
 * after a prefix of -d tokens that they all have. Prefill lasts until each has its first token, and the tokens that
 * the early ones make meanwhile count as prefill too. Decode is the next -n steps, in which all take part. */
#include <stdlib.h>

#include "bench.h"

typedef struct trial {
    uint32_t requests, prompt, generated, depth;
    tn_engine *engine;
    tn_sampler *sampler; /* greedy, so that one can serve them all */
    struct client {
        struct trial *trial;
        uint64_t id;
        bool started;
    } * clients;
    uint32_t started;
    uint64_t token_count;
    tn_error failure;
    /* The outcome of the last run: */
    double prompt_rate, reply_rate;
    uint64_t computed_tokens, used_tokens;
} trial;

static int32_t count_token(void *user, const tn_event *event) {
    struct client *client = user;
    client->trial->started += !client->started;
    client->started = true;
    client->trial->token_count++;
    if (event->ending != TN_ENDING_NONE)
        tn_error_set(&client->trial->failure, "%s", event->failure ? event->failure : "the context is too short");
    return 0;
}

static tn_status step(trial *self, tn_error *error) {
    TN_TRY(tn_engine_step(self->engine, error));
    return *self->failure.message ? TN_FAIL(error, TN_ERROR_INVALID, "%s", self->failure.message) : TN_OK;
}

static tn_status run_once(bench *all, trial *self, uint32_t steps, tn_error *error) {
    job *work = all->job;
    tn_request request = {.size = sizeof request,
                          .prompt = work->tokens,
                          .prompt_count = self->depth + self->prompt,
                          .sampler = self->sampler,
                          .on_event = count_token};
    draw_tokens(all, work->tokens, self->depth);
    for (uint32_t i = 0; i < self->requests; i++) {
        draw_tokens(all, work->tokens + self->depth, self->prompt);
        self->clients[i] = (struct client){.trial = self};
        request.user = &self->clients[i];
        TN_TRY(tn_engine_submit(self->engine, &request, &self->clients[i].id, error));
    }
    tn_context_get_info(work->context, &work->info);
    uint64_t before = work->info.computed_tokens;
    double began = seconds_now();
    for (self->started = 0; self->started < self->requests;)
        TN_TRY(step(self, error));
    double prompted = seconds_now();
    tn_context_get_info(work->context, &work->info);
    self->computed_tokens = work->info.computed_tokens - before;
    self->used_tokens = work->info.used_tokens;
    self->prompt_rate = (double)self->computed_tokens / (prompted - began);
    self->token_count = 0;
    for (uint32_t i = 0; i < steps; i++)
        TN_TRY(step(self, error));
    self->reply_rate = (double)self->token_count / (seconds_now() - prompted);
    for (uint32_t i = 0; i < self->requests; i++)
        tn_engine_cancel(self->engine, self->clients[i].id);
    return TN_OK;
}

static void report(bench *all, const trial *self, uint32_t threads, double prompt_rate, const double *rates,
                   uint32_t count) {
    double mean, deviation;
    json_t *samples = summarise(rates, count, &mean, &deviation);
    json_t *figures =
        json_pack("{si si si si sf sf so sf sI sI}", "n_parallel", self->requests, "n_prompt", self->prompt,
                  "n_gen", self->generated, "n_depth", self->depth, "avg_ts", mean, "stddev_ts", deviation,
                  "samples_ts", samples, "prefill_ts", prompt_rate, "prefill_computed",
                  (json_int_t)self->computed_tokens, "prefill_held", (json_int_t)self->used_tokens);
    json_push(&all->results, describe_subject(all->job, threads, figures));
    if (all->json)
        return;
    if (!all->has_heading)
        puts("| requests | prefix | prompt | reply | threads | computed |     held | prefill, tokens/s |       "
             "decode, tokens/s |\n"
             "| -------: | -----: | -----: | ----: | ------: | -------: | -------: | ----------------: | "
             "---------------------: |");
    all->has_heading = true;
    printf("| %8u | %6u | %6u | %5u | %7u | %8llu | %8llu | %17.2f | %11.2f ± %8.2f |\n", self->requests,
           self->depth, self->prompt, self->generated, threads, (unsigned long long)self->computed_tokens,
           (unsigned long long)self->used_tokens, prompt_rate, mean, deviation);
    fflush(stdout);
}

static tn_status run_trial(bench *all, trial *self, uint32_t threads, tn_error *error) {
    job *work = all->job;
    uint32_t count = (uint32_t)work->options.repetitions;
    double rates[MOST_VALUES], prompt_rate = 0;
    TN_TRY(tn_engine_create(work->context, 0, &self->engine, error));
    TN_TRY(tn_sampler_create(NULL, work->info.vocabulary_size, &self->sampler, error));
    if (!(self->clients = calloc(self->requests, sizeof *self->clients)))
        return TN_FAIL_MEMORY(error);
    trial warm_up = *self;
    uint32_t share = work->info.step_tokens / self->requests + 1;
    warm_up.depth = 0;
    warm_up.prompt = self->depth + self->prompt < share ? self->depth + self->prompt : share;
    TN_TRY(run_once(all, &warm_up, 1, error));
    for (uint32_t i = 0; i < count; i++) {
        TN_TRY(run_once(all, self, self->generated, error));
        rates[i] = self->reply_rate;
        prompt_rate += self->prompt_rate / count;
    }
    report(all, self, threads_of(main_device(work), threads), prompt_rate, rates, count);
    return TN_OK;
}

/* A request also holds what it makes during the others' prefill, and the engine wants some pages to spare. */
static tn_status open_for(job *work, uint32_t requests, uint32_t threads, tn_error *error) {
    const options *given = &work->options;
    int64_t prompt = largest(&given->prompt_counts) + 32, step = given->step_tokens;
    step = given->batch && given->batch < step ? given->batch : step;
    int64_t budget = step - requests > 32 ? (step - requests) / 2 : step < 32 ? step : 16;
    int64_t each = prompt + largest(&given->generated_counts) + requests * prompt / budget + 64;
    int64_t length = largest(&given->depths) + requests * each;
    tn_context_options wanted = {.context_length = length < UINT32_MAX ? (uint32_t)length : UINT32_MAX,
                                 .sequence_count = requests,
                                 .best_count = BEST_COUNT,
                                 .thread_count = threads};
    TN_TRY(open_context(work, wanted, error));
    return load_context(work, error);
}

tn_status time_requests(bench *self, uint32_t threads, tn_error *error) {
    const options *given = &self->job->options;
    const integer_list *depths = &given->depths, *prompts = &given->prompt_counts,
                       *replies = &given->generated_counts;
    tn_status status = TN_OK;
    for (uint32_t s = 0; s < given->sequence_counts.count && status == TN_OK; s++) {
        uint32_t requests = (uint32_t)given->sequence_counts.items[s];
        status = open_for(self->job, requests, threads, error);
        for (uint32_t i = 0; i < depths->count * prompts->count * replies->count && status == TN_OK; i++) {
            trial one = {.requests = requests,
                         .depth = (uint32_t)depths->items[i / replies->count / prompts->count],
                         .prompt = (uint32_t)prompts->items[i / replies->count % prompts->count],
                         .generated = (uint32_t)replies->items[i % replies->count]};
            status = one.depth + one.prompt ? run_trial(self, &one, threads, error)
                                            : TN_FAIL(error, WRONG_CALL, "with -np, a request needs a -p or a -d");
            tn_engine_destroy(one.engine);
            tn_sampler_destroy(one.sampler);
            free(one.clients);
        }
    }
    return status;
}
