/* llama-bench's tests: "pp" is a prompt in one call, with the logits of its last token; "tg" is one token a call.
 * The tokens are random, nothing is sampled, and each test is warmed up first. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <strings.h>

#include "bench.h"

typedef struct test {
    uint32_t prompt, generated, depth, threads;
} test;

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number) {
    (void)number;
    interrupted = 1;
}

static int32_t save_progress(void *user, const char *what, uint64_t done, uint64_t total) {
    return show_progress(user, what, done, total) || interrupted;
}

/* An interrupt cancels, so that the partial file is removed. */
static tn_status save(const job *self, tn_error *error) {
    signal(SIGINT, note_interrupt);
    signal(SIGTERM, note_interrupt);
    return tn_model_save(self->model, self->options.save, save_progress, NULL, error);
}

int64_t largest(const integer_list *list) {
    int64_t most = 0;
    for (uint32_t i = 0; i < list->count; i++)
        most = list->items[i] > most ? list->items[i] : most;
    return most;
}

void draw_tokens(bench *self, tn_token *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) {
        self->random_state = self->random_state * 6364136223846793005u + 1442695040888963407u;
        tokens[i] = (tn_token)((self->random_state >> 33) % self->job->info.vocabulary_size);
    }
}

/* The depth comes from the prefix cache after the first time, and the rest is new so that it does not. */
static tn_status run_once(bench *self, const test *what, double *seconds, tn_error *error) {
    job *work = self->job;
    tn_token *tokens = work->tokens + what->depth;
    draw_tokens(self, tokens, what->prompt + what->generated);
    TN_TRY(tn_sequence_clear(work->context, 0, 0, error));
    TN_TRY(decode_tokens(work, work->tokens, what->depth, 0, error));
    double began = seconds_now();
    if (what->prompt)
        TN_TRY(decode_tokens(work, tokens, what->prompt, 1, error));
    for (uint32_t i = 0; i < what->generated; i++)
        TN_TRY(decode_tokens(work, tokens + i, 1, 1, error));
    *seconds = seconds_now() - began;
    return TN_OK;
}

json_t *summarise(const double *rates, uint32_t count, double *mean, double *deviation) {
    json_t *samples = json_array();
    double variance = *mean = 0;
    for (uint32_t i = 0; i < count; i++) {
        *mean += rates[i] / count;
        json_push(&samples, json_real(rates[i]));
    }
    for (uint32_t i = 0; i < count && count > 1; i++)
        variance += (rates[i] - *mean) * (rates[i] - *mean) / (count - 1);
    *deviation = sqrt(variance);
    return samples;
}

json_t *describe_subject(const job *work, uint32_t threads, json_t *figures) {
    const tn_device *device = main_device(work);
    tn_model_info model = {.size = sizeof model};
    tn_model_get_info(work->model, &model);
    const char *name = work->options.shape ? work->options.shape
                       : work->pulled_path ? work->pulled_path
                                           : work->options.model;
    json_t *all = json_pack(
        "{so sI sI so so si si}", "model_filename", json_text(name), "model_size", (json_int_t)model.weight_bytes,
        "model_n_params", (json_int_t)model.parameter_count, "device", json_text(tn_device_name(device)), "plugin",
        json_text(tn_device_plugin(device)), "n_threads", threads, "n_ubatch", work->info.step_tokens);
    if (json_object_update_new(all, figures) == 0)
        return all;
    json_decref(all);
    return NULL;
}

/* The share of `limit` as JSON, or null if the limit is unknown. */
static json_t *share(double rate, double limit) {
    return limit > 0 ? json_real(rate / limit) : json_null();
}

static void print_rate(double rate, double limit) {
    printf(" %8.1f |", rate / 1e9);
    if (limit > 0)
        printf(" %3.0f%% of %6.1f |", 100 * rate / limit, limit / 1e9);
    else
        printf(" %14s |", "");
}

/* Weights of 16 bits and more are multiplied as floats, and the others as int8 if the plugin does so at all. */
static double operation_limit(const bench *self) {
    const tn_context_info *info = &self->job->info;
    bool quantised = info->bytes_per_step < 2 * (info->products_per_token + info->products_per_output);
    return quantised && self->limits.int8_per_second > 0 ? self->limits.int8_per_second
                                                         : self->limits.float_per_second;
}

static void report(bench *self, const test *what, const double *rates, uint32_t count) {
    const job *work = self->job;
    const tn_context_info *info = &work->info;
    double mean, deviation, tokens = what->prompt + what->generated;
    json_t *samples = summarise(rates, count, &mean, &deviation);

    /* Each step reads the weights once, and the cache as far as it has come. */
    double steps = what->prompt ? ceil(tokens / info->step_tokens) : tokens, outputs = what->prompt ? 1 : tokens;
    double step_bytes =
        (double)info->bytes_per_step + (what->depth + tokens / 2) * (double)info->cache_bytes_per_token;
    double bytes = mean / tokens * steps * step_bytes;
    double operations =
        2 * mean * ((double)info->products_per_token + outputs / tokens * (double)info->products_per_output);
    uint32_t threads = threads_of(main_device(work), what->threads);
    json_t *figures =
        json_pack("{si si si sf sf so sf so sf so sf sf sf}", "n_prompt", what->prompt, "n_gen", what->generated,
                  "n_depth", what->depth, "avg_ts", mean, "stddev_ts", deviation, "samples_ts", samples,
                  "bytes_per_second", bytes, "bandwidth_share", share(bytes, self->limits.bytes_per_second),
                  "operations_per_second", operations, "compute_share", share(operations, operation_limit(self)),
                  "limit_bytes_per_second", self->limits.bytes_per_second, "limit_int8_per_second",
                  self->limits.int8_per_second, "limit_float_per_second", self->limits.float_per_second);
    json_push(&self->results, describe_subject(work, threads, figures));
    if (self->json)
        return;
    if (!self->has_heading)
        puts("| test             | threads |             tokens/s |     GB/s |   of the limit |    GOP/s |   of "
             "the limit |\n"
             "| ---------------- | ------: | -------------------: | -------: | -------------: | -------: | "
             "-------------: |");
    self->has_heading = true;
    char label[48];
    snprintf(label, sizeof label, what->depth ? "%s%.0f @ d%u" : "%s%.0f", what->prompt ? "pp" : "tg", tokens,
             what->depth);
    printf("| %-16s | %7u | %10.2f ± %7.2f |", label, threads, mean, deviation);
    print_rate(bytes, self->limits.bytes_per_second);
    print_rate(operations, operation_limit(self));
    putchar('\n');
    fflush(stdout);
}

static tn_status run_test(bench *self, test what, tn_error *error) {
    double rates[MOST_VALUES], seconds = 1;
    uint32_t count = (uint32_t)self->job->options.repetitions;
    if (what.prompt + what.generated == 0)
        return TN_OK;
    test warm_up = {.prompt = what.prompt, .generated = what.generated != 0, .depth = what.depth};
    TN_TRY(run_once(self, &warm_up, &seconds, error));
    for (uint32_t i = 0; i < count; i++) {
        TN_TRY(run_once(self, &what, &seconds, error));
        rates[i] = (what.prompt + what.generated) / seconds;
    }
    tn_context_get_info(self->job->context, &self->job->info);
    report(self, &what, rates, count);
    return TN_OK;
}

static tn_status run_tests(bench *self, uint32_t length, uint32_t threads, tn_error *error) {
    job *work = self->job;
    const options *given = &work->options;
    TN_TRY(open_context(work, (tn_context_options){.context_length = length, .thread_count = threads}, error));
    if (work->info.context_length < length)
        return TN_FAIL(error, TN_ERROR_FULL,
                       "the tests need a context of %u tokens, but the model holds %u; lower -p, -n or -d", length,
                       work->info.context_length);
    self->limits = (tn_limits){.size = sizeof self->limits};
    tn_error cause;
    if (tn_device_measure(main_device(work), threads, &self->limits, &cause) != TN_OK)
        say(TN_LOG_INFO, "%s", cause.message);
    TN_TRY(load_context(work, error));

    for (uint32_t d = 0; d < given->depths.count; d++) {
        test what = {.depth = (uint32_t)given->depths.items[d], .threads = threads};
        draw_tokens(self, work->tokens, what.depth);
        for (uint32_t i = 0; i < given->prompt_counts.count; i++)
            TN_TRY(run_test(self, (test){(uint32_t)given->prompt_counts.items[i], 0, what.depth, threads}, error));
        for (uint32_t i = 0; i < given->generated_counts.count; i++)
            TN_TRY(
                run_test(self, (test){0, (uint32_t)given->generated_counts.items[i], what.depth, threads}, error));
    }
    return TN_OK;
}

tn_status bench_command(job *self, tn_error *error) {
    const options *given = &self->options;
    bench run = {.job = self, .json = given->json || strcasecmp(given->format, "json") == 0};
    int64_t prompt = largest(&given->prompt_counts), generated = largest(&given->generated_counts);
    if (!run.json && strcasecmp(given->format, "md") != 0)
        return TN_FAIL(error, WRONG_CALL, "-o takes md or json, not \"%s\"", given->format);
    if (prompt + generated == 0 && !given->save)
        return TN_FAIL(error, WRONG_CALL, "with -p 0 and -n 0 there is nothing to measure");
    TN_TRY(open_subject(self, error));
    if (given->save)
        return save(self, error);

    uint32_t length = (uint32_t)(largest(&given->depths) + (prompt > generated ? prompt : generated));
    if (!(self->tokens = calloc(length + 1, sizeof *self->tokens)))
        return TN_FAIL_MEMORY(error);
    run.results = json_array();
    tn_status status = TN_OK;
    for (uint32_t i = 0; i < given->thread_counts.count && status == TN_OK; i++)
        status = given->sequence_counts.count
                     ? time_requests(&run, (uint32_t)given->thread_counts.items[i], error)
                     : run_tests(&run, length, (uint32_t)given->thread_counts.items[i], error);
    if (status == TN_OK && run.json)
        return print_json(run.results, error);
    json_decref(run.results);
    return status;
}
