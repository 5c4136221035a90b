/* What a loaded context asks of the host's allocator, on the synthetic model "tiny". */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <tenon/tenon.h>

#include <cmocka.h>

#include "../../support/counted_allocator.h"

enum { VOCABULARY = 512, REQUESTS = 3, PROMPT = 40 };

static tn_registry *registry;
static tn_model *model;
static tn_context *context;
static tn_sampler *sampler;
static tn_token prompt[PROMPT + REQUESTS];
static tn_error error;

static int open_context(void **state) {
    (void)state;
    tn_context_options options = {.size = sizeof options,
                                  .context_length = 512,
                                  .sequence_count = REQUESTS,
                                  .step_tokens = 48,
                                  .best_count = 4,
                                  .devices = "CPU"};
    for (tn_token i = 0; i < PROMPT + REQUESTS; i++)
        prompt[i] = 7 * i;
    return tn_registry_create(NULL, &registry, NULL) || tn_model_synthesize("tiny", "Q8_0", &model, NULL) ||
           tn_context_create(registry, model, &options, &context, NULL) || tn_context_load(context, NULL) ||
           tn_sampler_create(NULL, VOCABULARY, &sampler, NULL);
}

static int close_context(void **state) {
    (void)state;
    tn_sampler_destroy(sampler);
    tn_context_destroy(context);
    tn_model_close(model);
    tn_registry_destroy(registry);
    return 0;
}

static int32_t count_event(void *user, const tn_event *event) {
    *(int *)user += event->token != TN_NO_TOKEN;
    return 0;
}

static tn_status submit(tn_engine *engine, uint32_t index, int *token_count) {
    tn_request request = {.size = sizeof request,
                          .prompt = prompt + index,
                          .prompt_count = PROMPT,
                          .most_tokens = 30,
                          .sampler = sampler,
                          .on_event = count_event,
                          .user = token_count};
    return tn_engine_submit(engine, &request, NULL, &error);
}

static void steps_after_the_first_allocate_nothing(void **state) {
    (void)state;
    skip_if_sanitized();
    tn_engine *engine;
    int token_count = 0;
    assert_int_equal(tn_engine_create(context, 0, &engine, &error), TN_OK);
    for (uint32_t i = 0; i < REQUESTS; i++)
        assert_int_equal(submit(engine, i, &token_count), TN_OK);
    assert_int_equal(tn_engine_step(engine, &error), TN_OK);
    allocation_count = 0;
    while (token_count < 30 * REQUESTS)
        assert_int_equal(tn_engine_step(engine, &error), TN_OK);
    assert_int_equal(allocation_count, 0);
    tn_engine_destroy(engine);
}

static tn_status use_everything(tn_engine **engine, void **saved, float *logits) {
    size_t bytes;
    int token_count = 0;
    TN_TRY(tn_engine_create(context, 0, engine, &error));
    TN_TRY(submit(*engine, 0, &token_count));
    TN_TRY(tn_engine_step(*engine, &error));
    TN_TRY(tn_sequence_save(context, 0, saved, &bytes, &error));
    TN_TRY(tn_sequence_restore(context, 1, *saved, bytes, &error));
    tn_batch batch = {.size = sizeof batch,
                      .count = 1,
                      .tokens = prompt,
                      .sequences = &(uint32_t){1},
                      .output_count = 1,
                      .logits = logits};
    return tn_context_decode(context, &batch, &error);
}

static tn_status attempt(long failing, float *logits) {
    tn_engine *engine = NULL;
    void *saved = NULL;
    allocation_count = 0;
    failing_number = failing;
    tn_status status = use_everything(&engine, &saved, logits);
    failing_number = 0;
    tn_engine_destroy(engine);
    free(saved);
    return status;
}

static void each_allocation_may_fail_and_the_context_goes_on(void **state) {
    (void)state;
    skip_if_sanitized();
    float expected[VOCABULARY], logits[VOCABULARY];
    assert_int_equal(attempt(0, expected), TN_OK);
    long failing = 1, live = live_count;
    for (tn_status status; (status = attempt(failing, logits)) != TN_OK; failing++)
        assert_int_equal(status, TN_ERROR_HOST_MEMORY);
    assert_true(failing > 12);
    assert_memory_equal(logits, expected, sizeof logits);
    assert_in_range(live_count, live, live + 16); /* libcrypto keeps its last errors */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_after_the_first_allocate_nothing),
        cmocka_unit_test(each_allocation_may_fail_and_the_context_goes_on),
    };
    return cmocka_run_group_tests(tests, open_context, close_context);
}
