/* bench-constrained MODEL THREADS MOST_TOKENS < schemas, one a line. For constrained.py.
 *
 * Two engines answer the same prompt, one held to the schema and one free, and take their steps in turn for as long
 * as the first has not ended. For each schema it prints x and the reply in hexadecimal, the steps, whether the
 * reply ended, and the wall and processor seconds of the held steps, of the free ones and of making the grammar. */
#include <stdlib.h>
#include <tenon/tenon.h>
#include <time.h>

enum { HELD, FREE, SETUP };

typedef struct side {
    tn_context *context;
    tn_engine *engine;
    tn_sampler *sampler;
    uint64_t request;
    tn_token latest;
    tn_error failure;
} side;

typedef struct bench {
    tn_registry *registry;
    tn_model *model;
    tn_tokenizer *tokenizer;
    tn_token *prompt;
    size_t prompt_count;
    tn_grammar *grammar;
    side sides[2];
    double seconds[3][2];
} bench;

/* Call it with -1 before the work and 1 after. */
static void clock_in(double seconds[2], int sign) {
    for (int i = 0; i < 2; i++) {
        struct timespec now;
        clock_gettime(i ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &now);
        seconds[i] += sign * ((double)now.tv_sec + 1e-9 * (double)now.tv_nsec);
    }
}

static int32_t take_event(void *user, const tn_event *event) {
    side *self = user;
    self->latest = event->token;
    if (event->token == TN_NO_TOKEN)
        tn_error_set(&self->failure, "%s", event->failure ? event->failure : "the context is full");
    return 0;
}

static tn_status begin(bench *self, side *which, const tn_grammar *grammar, uint64_t seed, tn_error *error) {
    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(which->context, &info);
    tn_sampler_options options = {.size = sizeof options,
                                  .seed = seed,
                                  .temperature = 0.8f,
                                  .top_k = 40,
                                  .top_p = 0.95f,
                                  .min_p = 0.05f,
                                  .grammar = grammar};
    TN_TRY(tn_sampler_create(&options, info.vocabulary_size, &which->sampler, error));
    tn_request request = {.size = sizeof request,
                          .prompt = self->prompt,
                          .prompt_count = (uint32_t)self->prompt_count,
                          .sampler = which->sampler,
                          .on_event = take_event,
                          .user = which};
    return tn_engine_submit(which->engine, &request, &which->request, error);
}

static tn_status answer(bench *self, const char *schema, uint64_t seed, long most, tn_error *error) {
    memset(self->seconds, 0, sizeof self->seconds);
    clock_in(self->seconds[SETUP], -1);
    TN_TRY(
        tn_grammar_create(self->tokenizer, schema, strlen(schema), TN_GRAMMAR_JSON_SCHEMA, &self->grammar, error));
    clock_in(self->seconds[SETUP], 1);
    TN_TRY(begin(self, &self->sides[HELD], self->grammar, seed, error));
    TN_TRY(begin(self, &self->sides[FREE], NULL, seed, error));
    long steps = 0;
    bool has_ended = false;
    for (putchar('x'); steps < most && !has_ended; steps++) {
        for (int i = HELD; i <= FREE; i++) {
            /* The first step computes the prompt, and is not timed. */
            clock_in(self->seconds[i], -!!steps);
            TN_TRY(tn_engine_step(self->sides[i].engine, error));
            clock_in(self->seconds[i], !!steps);
            if (*self->sides[i].failure.message)
                return TN_FAIL(error, TN_ERROR_INVALID, "%s", self->sides[i].failure.message);
        }
        size_t length = 0;
        const char *text = tn_token_text(self->tokenizer, self->sides[HELD].latest, &length);
        has_ended = tn_token_is_end(self->tokenizer, self->sides[HELD].latest);
        for (size_t i = 0; !has_ended && i < length; i++)
            printf("%02x", (unsigned char)text[i]);
    }
    printf(" %ld %d", steps - 1, has_ended);
    for (int i = HELD; i <= SETUP; i++)
        printf(" %f %f", self->seconds[i][0], self->seconds[i][1]);
    putchar('\n');
    return TN_OK;
}

static tn_status open_all(bench *self, const char *path, uint32_t threads, tn_error *error) {
    static const char prompt[] =
        "<|im_start|>user\nDescribe a cat in short JSON.<|im_end|>\n<|im_start|>assistant\n";
    TN_TRY(tn_registry_create(NULL, &self->registry, error));
    TN_TRY(tn_model_open(path, 0, &self->model, error));
    TN_TRY(tn_tokenizer_create(self->model, &self->tokenizer, error));
    TN_TRY(tn_tokenize(self->tokenizer, prompt, strlen(prompt), TN_TOKENIZE_ADD_SPECIAL | TN_TOKENIZE_PARSE_SPECIAL,
                       &self->prompt, &self->prompt_count, error));
    tn_context_options options = {
        .size = sizeof options, .context_length = 2048, .best_count = 64, .thread_count = threads};
    for (int i = HELD; i <= FREE; i++) {
        TN_TRY(tn_context_create(self->registry, self->model, &options, &self->sides[i].context, error));
        TN_TRY(tn_engine_create(self->sides[i].context, 0, &self->sides[i].engine, error));
    }
    return TN_OK;
}

int main(int count, char **arguments) {
    if (count != 4) {
        fputs("usage: bench-constrained MODEL THREADS MOST_TOKENS < schemas\n", stderr);
        return 2;
    }
    bench self = {0};
    tn_error error;
    char *line = NULL;
    size_t capacity = 0;
    tn_status status = open_all(&self, arguments[1], (uint32_t)strtoul(arguments[2], NULL, 10), &error);
    for (uint64_t seed = 0; status == TN_OK && getline(&line, &capacity, stdin) > 0; seed++) {
        status = answer(&self, line, seed, strtol(arguments[3], NULL, 10), &error);
        for (int i = HELD; i <= FREE; i++) {
            tn_engine_cancel(self.sides[i].engine, self.sides[i].request);
            tn_sampler_destroy(self.sides[i].sampler);
            self.sides[i].sampler = NULL;
        }
        tn_grammar_destroy(self.grammar);
    }
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    for (int i = HELD; i <= FREE; i++) {
        tn_engine_destroy(self.sides[i].engine);
        tn_context_destroy(self.sides[i].context);
    }
    free(line);
    free(self.prompt);
    tn_tokenizer_destroy(self.tokenizer);
    tn_model_close(self.model);
    tn_registry_destroy(self.registry);
    return status != TN_OK;
}
