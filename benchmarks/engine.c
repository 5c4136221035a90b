/* What the engine itself costs for each token of a reply: batching, paging, scheduling and a greedy pick, for a
 * Llama 3 8B on a device that does nothing. The times are of this thread's use of the processor. */
#include <math.h>
#include <stdlib.h>
#include <tenon/tenon.h>
#include <time.h>

enum { ROUND_COUNT = 9, STEP_COUNT = 256, SHORT_PROMPT = 128, LONG_PROMPT = 4096, MOST_REQUESTS = 256 };

typedef struct trial {
    tn_context *context;
    tn_engine *engine;
    tn_sampler *sampler;
    uint32_t request_count, prompt_count;
    uint64_t token_count;
} trial;

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int32_t count_token(void *user, const tn_event *event) {
    ((trial *)user)->token_count += event->token != TN_NO_TOKEN;
    return 0;
}

/* Each request has a salt of its own, so nothing is shared. */
static tn_status time_round(trial *self, uint64_t round, double *best, tn_error *error) {
    static const tn_token prompt[LONG_PROMPT];
    uint64_t ids[MOST_REQUESTS];
    tn_request request = {.size = sizeof request,
                          .prompt = prompt,
                          .prompt_count = self->prompt_count,
                          .sampler = self->sampler,
                          .on_event = count_token,
                          .user = self};
    for (uint32_t i = 0; i < self->request_count; i++) {
        request.salt = round * MOST_REQUESTS + i;
        TN_TRY(tn_engine_submit(self->engine, &request, &ids[i], error));
    }
    do {
        self->token_count = 0;
        TN_TRY(tn_engine_step(self->engine, error));
    } while (self->token_count < self->request_count);
    self->token_count = 0;
    double start = seconds();
    for (int step = 0; step < STEP_COUNT; step++)
        TN_TRY(tn_engine_step(self->engine, error));
    *best = fmin(*best, (seconds() - start) / (double)self->token_count);
    for (uint32_t i = 0; i < self->request_count; i++)
        tn_engine_cancel(self->engine, ids[i]);
    return TN_OK;
}

static tn_status measure(const tn_registry *registry, const tn_model *model, trial *self, tn_error *error) {
    tn_context_options options = {.size = sizeof options,
                                  .context_length = self->request_count * (self->prompt_count + 2 * STEP_COUNT),
                                  .sequence_count = self->request_count,
                                  .step_tokens = 65536,
                                  .best_count = 64,
                                  .devices = "Idle2"};
    tn_context_info info = {.size = sizeof info};
    double best = INFINITY;
    TN_TRY(tn_context_create(registry, model, &options, &self->context, error));
    tn_context_get_info(self->context, &info);
    TN_TRY(tn_engine_create(self->context, 0, &self->engine, error));
    TN_TRY(tn_sampler_create(NULL, info.vocabulary_size, &self->sampler, error));
    for (uint64_t round = 0; round < ROUND_COUNT; round++)
        TN_TRY(time_round(self, round, &best, error));
    printf("%9u %9u %12.0f %12.2f\n", self->prompt_count, self->request_count, best * 1e9,
           best * 1e6 * self->request_count);
    return TN_OK;
}

static tn_status report(const tn_registry *registry, const tn_model *model, tn_error *error) {
    printf("%9s %9s %12s %12s\n", "prompt", "requests", "ns a token", "us a step");
    for (uint32_t prompt = SHORT_PROMPT; prompt <= LONG_PROMPT; prompt *= LONG_PROMPT / SHORT_PROMPT) {
        for (uint32_t count = 4; count <= MOST_REQUESTS; count *= 4) {
            trial one = {.request_count = count, .prompt_count = prompt};
            tn_status status = measure(registry, model, &one, error);
            tn_engine_destroy(one.engine);
            tn_sampler_destroy(one.sampler);
            tn_context_destroy(one.context);
            TN_TRY(status);
        }
    }
    return TN_OK;
}

/* Without the reference plugin there is no self-test, which the device would fail. */
int main(void) {
    tn_registry_options options = {.size = sizeof options,
                                   .folders = (const char *[]){EMPTY_FOLDER},
                                   .folder_count = 1,
                                   .files = (const char *[]){IDLE_PLUGIN},
                                   .file_count = 1};
    tn_registry *registry = NULL;
    tn_model *model = NULL;
    tn_error error;
    tn_status status = tn_registry_create(&options, &registry, &error);
    if (status == TN_OK)
        status = tn_model_synthesize("llama-3-8b", "Q4_0", &model, &error);
    if (status == TN_OK)
        status = report(registry, model, &error);
    if (status != TN_OK)
        fprintf(stderr, "bench-engine: %s\n", error.message);
    tn_model_close(model);
    tn_registry_destroy(registry);
    return status != TN_OK;
}
