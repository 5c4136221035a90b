/* The contract of tenon/context.h, on the synthetic model "tiny". */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <tenon/tenon.h>

#include <cmocka.h>

enum { LAYERS = 8, WIDTH = 256, HIDDEN = 512, CACHE_WIDTH = 128, VOCABULARY = 512, TRAINED = 2048, LENGTH = 8 };

static const tn_token tokens[LENGTH + 1] = {3, 141, 59, 26, 511, 0, 358, 97, 93};
static tn_registry *registry;
static tn_model *model;
static tn_error error, warning;

static void note_warning(void *user, tn_log_level level, const char *message) {
    (void)user;
    if (level == TN_LOG_WARNING)
        tn_error_set(&warning, "%s", message);
}

static int open_model(void **state) {
    (void)state;
    tn_registry_options options = {.size = sizeof options, .log = note_warning};
    return tn_registry_create(&options, &registry, &error) != TN_OK ||
           tn_model_synthesize("tiny", "Q8_0", &model, &error) != TN_OK;
}

static int close_model(void **state) {
    (void)state;
    tn_model_close(model);
    tn_registry_destroy(registry);
    return 0;
}

static int destroy_context(void **state) {
    tn_context_destroy(*state);
    return 0;
}

static tn_context *create(void **state, tn_context_options options) {
    tn_context *context;
    options.size = options.size ? options.size : sizeof options;
    options.devices = "CPU";
    assert_int_equal(tn_context_create(registry, model, &options, &context, &error), TN_OK);
    return *state = context;
}

static tn_context_info info_of(const tn_context *context) {
    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(context, &info);
    return info;
}

static tn_status decode(tn_context *context, const tn_token *list, uint32_t count, uint32_t output_count,
                        float *logits, tn_error *failure) {
    tn_batch batch = {
        .size = sizeof batch, .count = count, .tokens = list, .output_count = output_count, .logits = logits};
    return tn_context_decode(context, &batch, failure);
}

static void truncate_to(tn_context *context, int32_t count) {
    assert_int_equal(tn_sequence_remove(context, 0, count, TN_NO_END, &error), TN_OK);
}

static uint32_t held(const tn_context *context) {
    tn_sequence_info info = {.size = sizeof info};
    assert_int_equal(tn_sequence_get_info(context, 0, &info, &error), TN_OK);
    return info.token_count;
}

static void assert_failure(tn_status status, tn_status expected, const char *words) {
    assert_int_equal(status, expected);
    if (!strstr(error.message, words))
        fail_msg("\"%s\" lacks \"%s\"", error.message, words);
}

static void assert_refused(tn_context_options options, tn_status expected, const char *words) {
    tn_context *context = (tn_context *)&options;
    options.size = sizeof options;
    assert_failure(tn_context_create(registry, model, &options, &context, &error), expected, words);
    assert_null(context);
}

static void the_defaults_and_the_work_follow_from_the_model(void **state) {
    tn_context_info info = info_of(create(state, (tn_context_options){0}));
    assert_int_equal(info.context_length, TRAINED);
    assert_int_equal(info.step_tokens, 512);
    assert_int_equal(info.vocabulary_size, VOCABULARY);
    assert_int_equal(info.used_tokens, 0);
    assert_int_equal(info.cache_bytes_per_token, LAYERS * 2 * CACHE_WIDTH * 2);
    uint64_t weights = (uint64_t)WIDTH * (LAYERS * (2 * WIDTH + 2 * CACHE_WIDTH + 3 * HIDDEN) + VOCABULARY);
    assert_int_equal(info.products_per_token + info.products_per_output, weights);
    assert_int_equal(info.bytes_per_step, weights / 32 * 34);
}

static void options_past_the_given_size_are_not_read(void **state) {
    tn_context_options older = {
        .size = offsetof(tn_context_options, key_type), .context_length = LENGTH, .key_type = "no type"};
    assert_int_equal(info_of(create(state, older)).context_length, LENGTH);
}

static void a_context_longer_than_the_training_is_allowed_with_a_warning(void **state) {
    tn_context *context = create(state, (tn_context_options){.context_length = TRAINED + 1});
    assert_int_equal(info_of(context).context_length, TRAINED + 1);
    assert_non_null(strstr(warning.message, "longer than the 2048"));
}

static void bad_options_are_named_and_give_no_context(void **state) {
    (void)state;
    assert_refused((tn_context_options){.key_type = "q3"}, TN_ERROR_UNSUPPORTED, "\"q3\"");
    assert_refused((tn_context_options){.value_type = ""}, TN_ERROR_UNSUPPORTED, "f16, bf16 or f32");
    assert_refused((tn_context_options){.context_length = UINT32_MAX}, TN_ERROR_INVALID, "past the limit");
}

static void a_refused_decode_leaves_the_context_as_it_was(void **state) {
    tn_context *context = create(state, (tn_context_options){.context_length = LENGTH});
    float expected[VOCABULARY], logits[VOCABULARY];
    assert_int_equal(decode(context, tokens, LENGTH, 1, expected, &error), TN_OK);
    truncate_to(context, 3);

    assert_failure(decode(context, tokens, 6, 1, logits, &error), TN_ERROR_FULL, "context of 8");
    assert_failure(decode(context, tokens, 1, 2, logits, &error), TN_ERROR_INVALID, "2 of 1 tokens");
    assert_failure(decode(context, tokens, 1, 1, NULL, &error), TN_ERROR_INVALID, "nowhere to write");
    assert_failure(decode(context, (tn_token[]){1, VOCABULARY}, 2, 1, logits, &error), TN_ERROR_INVALID,
                   "token 1 has the id 512");
    assert_failure(decode(context, (tn_token[]){-1}, 1, 1, logits, &error), TN_ERROR_INVALID, "id -1");
    assert_int_equal(decode(context, tokens, 6, 1, logits, NULL), TN_ERROR_FULL);

    assert_int_equal(held(context), 3);
    assert_int_equal(decode(context, tokens + 3, LENGTH - 3, 1, logits, &error), TN_OK);
    assert_memory_equal(logits, expected, sizeof logits);
}

static void a_full_context_takes_no_tokens_until_it_is_truncated(void **state) {
    tn_context *context = create(state, (tn_context_options){.context_length = LENGTH});
    assert_int_equal(decode(context, tokens, LENGTH, 0, NULL, &error), TN_OK);
    assert_int_equal(decode(context, NULL, 0, 0, NULL, &error), TN_OK);
    truncate_to(context, LENGTH + 1);
    assert_int_equal(held(context), LENGTH);
    assert_int_equal(decode(context, tokens, 1, 0, NULL, &error), TN_ERROR_FULL);
    truncate_to(context, LENGTH - 1);
    assert_int_equal(decode(context, tokens, 1, 0, NULL, &error), TN_OK);
}

static void more_logits_than_a_step_gives_come_in_order(void **state) {
    tn_context *context = create(state, (tn_context_options){.context_length = LENGTH, .step_outputs = 2});
    float together[5][VOCABULARY], alone[VOCABULARY];
    assert_int_equal(decode(context, tokens, LENGTH, 5, together[0], &error), TN_OK);
    truncate_to(context, 3);
    for (size_t i = 0; i < 5; i++) {
        assert_int_equal(decode(context, tokens + 3 + i, 1, 1, alone, &error), TN_OK);
        assert_memory_equal(alone, together[i], sizeof alone);
    }
}

static int32_t count_progress(void *user, const char *what, uint64_t done, uint64_t total) {
    (void)what;
    assert_true(done <= total);
    return ++*(int *)user < 0;
}

static void weights_are_loaded_once_and_not_on_creation(void **state) {
    int calls = 0;
    tn_context *context = create(state, (tn_context_options){.progress = count_progress, .progress_user = &calls});
    assert_int_equal(calls, 0);
    assert_int_equal(tn_context_load(context, &error), TN_OK);
    assert_true(calls > 0);
    calls = 0;
    assert_int_equal(tn_context_load(context, &error), TN_OK);
    assert_int_equal(decode(context, tokens, 1, 0, NULL, &error), TN_OK);
    assert_int_equal(calls, 0);
}

static int32_t cancel(void *user, const char *what, uint64_t done, uint64_t total) {
    (void)user, (void)what;
    return done > total / 2;
}

static void the_progress_callback_can_cancel_loading(void **state) {
    tn_context *context = create(state, (tn_context_options){.progress = cancel});
    assert_int_equal(tn_context_load(context, &error), TN_ERROR_CANCELLED);
}

#define TEST(name) cmocka_unit_test_teardown(name, destroy_context)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_defaults_and_the_work_follow_from_the_model),
        TEST(options_past_the_given_size_are_not_read),
        TEST(a_context_longer_than_the_training_is_allowed_with_a_warning),
        TEST(bad_options_are_named_and_give_no_context),
        TEST(a_refused_decode_leaves_the_context_as_it_was),
        TEST(a_full_context_takes_no_tokens_until_it_is_truncated),
        TEST(more_logits_than_a_step_gives_come_in_order),
        TEST(weights_are_loaded_once_and_not_on_creation),
        TEST(the_progress_callback_can_cancel_loading),
    };
    return cmocka_run_group_tests(tests, open_model, close_model);
}
