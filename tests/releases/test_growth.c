/* What the libraries make of structs and flags from an older or a newer program. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <tenon/tenon.h>

static tn_status create_sampler(const void *options, tn_token *picked, tn_error *error) {
    const float logits[] = {1, 3, 2};
    tn_sampler *sampler;
    TN_TRY(tn_sampler_create(options, 3, &sampler, error));
    tn_status status = tn_sampler_pick(sampler, logits, picked, error);
    tn_sampler_destroy(sampler);
    return status;
}

static void fields_past_a_short_size_are_not_read(void **state) {
    (void)state;
    tn_sampler_options options = {.size = offsetof(tn_sampler_options, temperature), .temperature = -1};
    tn_token picked = TN_NO_TOKEN;
    assert_int_equal(create_sampler(&options, &picked, NULL), TN_OK);
    assert_int_equal(picked, 1);
}

static void a_newer_field_is_refused_only_if_it_is_set(void **state) {
    (void)state;
    struct {
        tn_sampler_options known;
        uint64_t newer;
    } options = {.known.size = sizeof options};
    tn_token picked;
    tn_error error;
    assert_int_equal(create_sampler(&options, &picked, &error), TN_OK);
    options.newer = UINT64_C(1) << 63;
    assert_int_equal(create_sampler(&options, &picked, &error), TN_ERROR_UNSUPPORTED);
    assert_string_equal(error.message, "the tn_sampler_options sets a field that needs a newer Tenon");
}

static void a_size_that_was_left_out_is_an_error(void **state) {
    (void)state;
    tn_registry *registry;
    tn_context *context;
    tn_error error;
    assert_int_equal(tn_registry_create(&(tn_registry_options){0}, &registry, &error), TN_ERROR_INVALID);
    assert_int_equal(tn_context_create(NULL, NULL, &(tn_context_options){0}, &context, &error), TN_ERROR_INVALID);
    assert_string_equal(error.message, "set the `size` of the tn_context_options to that of the struct");
}

#define FLAGGED(type)                                                                                              \
    &(type) {                                                                                                      \
        .size = sizeof(type), .flags = 1u << 31                                                                    \
    }

static void an_unknown_flag_is_refused(void **state) {
    (void)state;
    tn_registry *registry;
    tn_plan *plan;
    tn_context *context;
    char *path;
    tn_error error;
    assert_int_equal(tn_registry_create(FLAGGED(tn_registry_options), &registry, NULL), TN_ERROR_UNSUPPORTED);
    assert_int_equal(tn_plan_create(FLAGGED(tn_plan_options), &plan, NULL), TN_ERROR_UNSUPPORTED);
    assert_int_equal(tn_context_create(NULL, NULL, FLAGGED(tn_context_options), &context, NULL),
                     TN_ERROR_UNSUPPORTED);
    assert_int_equal(tn_hub_pull("", FLAGGED(tn_hub_options), &path, &error), TN_ERROR_UNSUPPORTED);
    assert_non_null(strstr(error.message, "tn_hub_pull has no flag 0x80000000"));
}

static void a_selection_stays_within_its_room(void **state) {
    (void)state;
    tn_registry *registry;
    tn_device *devices[1] = {NULL};
    uint32_t count;
    assert_int_equal(tn_registry_create(NULL, &registry, NULL), TN_OK);
    assert_int_equal(tn_registry_select(registry, "CPU", devices, 0, &count, NULL), TN_ERROR_FULL);
    assert_null(devices[0]);
    assert_int_equal(tn_registry_select(registry, "CPU", devices, 1, &count, NULL), TN_OK);
    assert_string_equal(tn_device_name(devices[0]), "CPU");
    tn_registry_destroy(registry);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_past_a_short_size_are_not_read),
        cmocka_unit_test(a_newer_field_is_refused_only_if_it_is_set),
        cmocka_unit_test(a_size_that_was_left_out_is_an_error),
        cmocka_unit_test(an_unknown_flag_is_refused),
        cmocka_unit_test(a_selection_stays_within_its_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
