/* What a program sees when devices are lost under it. */
#include <tenon/tenon.h>

#include "mock_registry.h"

enum { TOKEN_COUNT = 12 };

typedef struct outcome {
    tn_status status, afterwards;
    uint32_t held;
    tn_error error;
    float logits[64];
} outcome;

/* Decodes 6 tokens at once and the rest one by one, up to the first failure. */
static outcome decode(const char *devices, const char *split) {
    static const tn_token tokens[TOKEN_COUNT] = {5, 9, 2, 77, 31, 8, 100, 4, 4, 63, 12, 50};
    outcome result = {0};
    tn_registry *registry = mock_registry(devices);
    tn_model *model;
    tn_context *context;
    tn_context_options options = {
        .size = sizeof options, .context_length = 32, .step_tokens = 4, .tensor_split = split};
    tn_context_info info = {.size = sizeof info};
    assert_int_equal(tn_model_synthesize("tiny", "Q8_0", &model, NULL), TN_OK);
    assert_int_equal(tn_context_create(registry, model, &options, &context, NULL), TN_OK);
    tn_context_get_info(context, &info);
    float *logits = test_calloc(info.vocabulary_size, sizeof *logits);
    tn_batch batch = {.size = sizeof batch, .count = 6, .tokens = tokens, .output_count = 1, .logits = logits};
    for (; batch.tokens < tokens + TOKEN_COUNT && result.status == TN_OK;
         batch.tokens += batch.count, batch.count = 1)
        result.status = tn_context_decode(context, &batch, &result.error);
    memcpy(result.logits, logits, sizeof result.logits);
    tn_sequence_info sequence = {.size = sizeof sequence};
    assert_int_equal(tn_sequence_get_info(context, 0, &sequence, NULL), TN_OK);
    result.held = sequence.token_count;
    batch.tokens = tokens;
    result.afterwards = tn_context_decode(context, &batch, NULL);
    test_free(logits);
    tn_context_destroy(context);
    tn_model_close(model);
    tn_registry_destroy(registry);
    return result;
}

static void expect_unharmed(const char *devices, const char *split) {
    outcome healthy = decode("", NULL), harmed = decode(devices, split);
    assert_int_equal(harmed.status, TN_OK);
    assert_int_equal(harmed.held, TOKEN_COUNT);
    assert_true(healthy.logits[0] != healthy.logits[1]);
    assert_memory_equal(harmed.logits, healthy.logits, sizeof healthy.logits);
}

static void a_loss_in_a_reply_or_in_a_prompt_changes_no_bit(void **state) {
    (void)state;
    expect_unharmed("die_at_position=9;", NULL);
    expect_unharmed(";die_at_position=5", "1,1");
}

static void a_second_loss_while_rebuilding_is_survived_too(void **state) {
    (void)state;
    expect_unharmed("die_at_position=9;die_at_position=3;", NULL);
}

static void a_context_that_cannot_be_rebuilt_says_so_and_is_empty(void **state) {
    (void)state;
    const char *const hopeless[] = {"die_at_position=9", "die_at_position=9;memory=64K"};
    for (size_t i = 0; i < 2; i++) {
        outcome lost = decode(hopeless[i], NULL);
        assert_int_equal(lost.status, TN_ERROR_DEVICE_LOST);
        assert_non_null(strstr(lost.error.message, "the 9 tokens of the context are lost"));
        assert_non_null(strstr(lost.error.message, i ? "Mock1 is short of" : "no device is left"));
        assert_int_equal(lost.held, 0);
        assert_int_not_equal(lost.afterwards, TN_OK);
    }
}

static void another_failure_keeps_the_tokens_and_the_next_call_works(void **state) {
    (void)state;
    outcome failed = decode("fail=run:4", NULL);
    assert_int_equal(failed.status, TN_ERROR_IO);
    assert_int_equal(failed.held, 7);
    assert_int_equal(failed.afterwards, TN_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loss_in_a_reply_or_in_a_prompt_changes_no_bit),
        cmocka_unit_test(a_second_loss_while_rebuilding_is_survived_too),
        cmocka_unit_test(a_context_that_cannot_be_rebuilt_says_so_and_is_empty),
        cmocka_unit_test(another_failure_keeps_the_tokens_and_the_next_call_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
