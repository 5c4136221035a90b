/* The sampler's contract. test_distribution.py checks its probabilities. */
#include <math.h>
#include <setjmp.h>
#include <tenon/sampler.h>

#include <cmocka.h>

enum { VOCABULARY = 200 };

static tn_sampler *create(tn_sampler_options options) {
    tn_sampler *sampler = NULL;
    options.size = options.size ? options.size : sizeof options;
    assert_int_equal(tn_sampler_create(&options, VOCABULARY, &sampler, NULL), TN_OK);
    return sampler;
}

static tn_token pick(tn_sampler *sampler, const float *logits) {
    tn_token token = TN_NO_TOKEN;
    assert_int_equal(tn_sampler_pick(sampler, logits, &token, NULL), TN_OK);
    return token;
}

static void assert_pick_fails(tn_sampler *sampler, const float *logits, const char *words) {
    tn_token token = TN_NO_TOKEN;
    tn_error error = {{0}};
    assert_int_equal(tn_sampler_pick(sampler, logits, &token, &error), TN_ERROR_INVALID);
    assert_non_null(strstr(error.message, words));
}

static void no_options_pick_the_likeliest_token_and_the_lowest_id_among_equals(void **state) {
    (void)state;
    tn_sampler *sampler = NULL;
    assert_int_equal(tn_sampler_create(NULL, VOCABULARY, &sampler, NULL), TN_OK);
    float logits[VOCABULARY] = {0};
    for (tn_token token = VOCABULARY - 1; token >= 0; token--) {
        logits[token] = 1;
        assert_int_equal(pick(sampler, logits), token);
    }
    tn_sampler_destroy(sampler);
}

static void the_seed_decides_the_tokens(void **state) {
    (void)state;
    const float logits[VOCABULARY] = {0};
    tn_token tokens[3][32];
    for (int run = 0; run < 3; run++) {
        tn_sampler *sampler = create((tn_sampler_options){.temperature = 1, .seed = run / 2});
        for (int i = 0; i < 32; i++)
            tokens[run][i] = pick(sampler, logits);
        tn_sampler_destroy(sampler);
    }
    assert_memory_equal(tokens[0], tokens[1], sizeof tokens[0]);
    assert_memory_not_equal(tokens[0], tokens[2], sizeof tokens[0]);
}

static void a_nan_anywhere_fails_and_the_next_pick_works(void **state) {
    (void)state;
    tn_sampler *sampler = create((tn_sampler_options){0});
    float logits[VOCABULARY] = {[3] = 9};
    for (int token = 0; token < VOCABULARY; token++) {
        float logit = logits[token];
        logits[token] = NAN;
        assert_pick_fails(sampler, logits, "not a number");
        logits[token] = logit;
    }
    assert_int_equal(pick(sampler, logits), 3);
    tn_sampler_destroy(sampler);
}

static void a_ban_holds_against_infinity_and_banning_everything_fails(void **state) {
    (void)state;
    tn_sampler *sampler = create((tn_sampler_options){
        .temperature = 1, .bias_count = 1, .bias_tokens = (tn_token[]){7}, .bias_values = (float[]){-INFINITY}});
    float logits[VOCABULARY];
    for (int token = 0; token < VOCABULARY; token++)
        logits[token] = token == 7 ? INFINITY : -INFINITY;
    assert_pick_fails(sampler, logits, "every token is banned");
    logits[199] = -1e30f;
    assert_int_equal(pick(sampler, logits), 199);
    tn_sampler_destroy(sampler);
}

static void a_token_is_forgiven_when_it_leaves_the_window(void **state) {
    (void)state;
    tn_sampler *sampler = create((tn_sampler_options){.presence_penalty = 10, .penalty_window = 2});
    const float logits[VOCABULARY] = {[5] = 3, [70] = 2, [199] = 1};
    const tn_token expected[] = {5, 70, 199, 5, 70, 199, 5};
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        assert_int_equal(pick(sampler, logits), expected[i]);
        tn_sampler_accept(sampler, expected[i]);
        tn_sampler_accept(sampler, VOCABULARY);
        tn_sampler_accept(sampler, TN_NO_TOKEN);
    }
    tn_sampler_destroy(sampler);
}

static void fields_past_an_older_callers_size_are_off(void **state) {
    (void)state;
    tn_sampler_destroy(create((tn_sampler_options){.size = offsetof(tn_sampler_options, top_p), .top_p = 7}));
}

static void a_bad_value_is_refused_by_name(void **state) {
    (void)state;
    const struct {
        const char *name;
        tn_sampler_options options;
    } cases[] = {
        {"temperature", {.temperature = -1}},
        {"temperature", {.temperature = INFINITY}},
        {"top-p", {.top_p = 1.5f}},
        {"min-p", {.min_p = NAN}},
        {"repeat penalty", {.repeat_penalty = -1}},
        {"frequency penalty", {.frequency_penalty = INFINITY}},
        {"presence penalty", {.presence_penalty = NAN}},
        {"penalty window", {.penalty_window = UINT32_MAX}},
        {"logit bias", {.bias_count = 1}},
        {"no token 200", {.bias_count = 1, .bias_tokens = (tn_token[]){200}, .bias_values = (float[]){1}}},
        {"no token -1", {.bias_count = 1, .bias_tokens = (tn_token[]){-1}, .bias_values = (float[]){1}}},
        {"not a number", {.bias_count = 1, .bias_tokens = (tn_token[]){1}, .bias_values = (float[]){NAN}}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tn_sampler_options options = cases[i].options;
        options.size = sizeof options;
        tn_sampler *sampler = NULL;
        tn_error error = {{0}};
        assert_int_equal(tn_sampler_create(&options, VOCABULARY, &sampler, &error), TN_ERROR_INVALID);
        assert_null(sampler);
        assert_non_null(strstr(error.message, cases[i].name));
    }
}

static void a_forced_token_is_the_next_pick_alone_even_if_it_is_banned(void **state) {
    (void)state;
    float logits[VOCABULARY] = {[7] = 1};
    tn_token token = TN_NO_TOKEN;
    tn_sampler *sampler = create(
        (tn_sampler_options){.bias_count = 1, .bias_tokens = (tn_token[]){3}, .bias_values = (float[]){-INFINITY}});
    assert_true(tn_sampler_force(sampler, 3));
    assert_false(tn_sampler_force(sampler, VOCABULARY));
    assert_int_equal(pick(sampler, logits), 3);
    assert_int_equal(pick(sampler, logits), 7);
    assert_true(tn_sampler_force(sampler, 5));
    assert_int_equal(tn_sampler_pick_best(sampler, (tn_token[]){7, 0}, (float[]){1, 0}, 2, &token, NULL), TN_OK);
    assert_int_equal(token, 5);
    tn_sampler_destroy(sampler);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_options_pick_the_likeliest_token_and_the_lowest_id_among_equals),
        cmocka_unit_test(the_seed_decides_the_tokens),
        cmocka_unit_test(a_nan_anywhere_fails_and_the_next_pick_works),
        cmocka_unit_test(a_ban_holds_against_infinity_and_banning_everything_fails),
        cmocka_unit_test(a_token_is_forgiven_when_it_leaves_the_window),
        cmocka_unit_test(fields_past_an_older_callers_size_are_off),
        cmocka_unit_test(a_bad_value_is_refused_by_name),
        cmocka_unit_test(a_forced_token_is_the_next_pick_alone_even_if_it_is_banned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
