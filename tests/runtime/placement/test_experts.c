/* The fit of a made-up model of 8 layers. Each has 1 MiB of dense weights and 8 MiB of experts, and the output
 * layer has 1 MiB. All else takes under half a MiB. */
#include <tenon/builder.h>

#include "mock_registry.h"
#include "placement/placer.h"

enum { LAYERS = 8, WIDTH = 512, EXPERTS = 8 };

static tn_value_id weight(tn_builder *builder, const char *pattern, uint32_t layer, uint32_t rank) {
    const uint64_t dims[] = {EXPERTS, WIDTH, WIDTH};
    char name[64];
    snprintf(name, sizeof name, pattern, layer);
    return tn_builder_declare(builder, TN_VALUE_WEIGHT, name, TN_TYPE_F32, 0, dims + 3 - rank, rank);
}

static tn_status build(void *user, const tn__assignment *assignment, tn_graph *graphs[TN__MAX_GRAPHS],
                       uint32_t *count, tn_error *error) {
    (void)user, (void)assignment;
    tn_builder *builder;
    TN_TRY(tn_builder_create(&(uint32_t){1}, 1, &builder, error));
    tn_value_id x = tn_builder_declare(builder, TN_VALUE_INPUT, "x", TN_TYPE_F32, 1, (uint64_t[]){0, WIDTH}, 2);
    tn_value_id chosen =
        tn_builder_declare(builder, TN_VALUE_INPUT, "chosen", TN_TYPE_I32, 1, (uint64_t[]){0, 1}, 2);
    for (uint32_t layer = 0; layer < LAYERS; layer++) {
        tn_value_id dense[] = {x, weight(builder, "blk.%u.attn_q.weight", layer, 2)};
        x = tn_builder_add(builder, TN_OP_MATMUL, dense, 2, TN_NO_VALUE, NULL, 0);
        tn_value_id routed[] = {x, weight(builder, "blk.%u.ffn_up_exps.weight", layer, 3), chosen};
        x = tn_builder_add(builder, TN_OP_ROUTED_MATMUL, routed, 3, TN_NO_VALUE, NULL, 0);
    }
    tn_value_id last[] = {x, weight(builder, "output.weight", 0, 2)};
    tn_builder_output(builder, tn_builder_add(builder, TN_OP_MATMUL, last, 2, TN_NO_VALUE, NULL, 0));
    *count = 1;
    return tn_builder_finish(builder, &graphs[0], error);
}

static const tn_source *no_source(void *user, const char *name) {
    (void)user, (void)name;
    return NULL;
}

/* The device of each dense layer, with the output layer, and of each layer's experts, as digits. */
typedef struct outcome {
    tn_status status;
    char dense[LAYERS + 2], experts[LAYERS + 1];
    tn_error text; /* the flags, or the failure */
} outcome;

static outcome fit(const char *devices, tn_context_options options) {
    outcome result = {0};
    tn_registry *registry = mock_registry(devices);
    tn__placer placer = {0};
    options.fit_target = "0";
    assert_int_equal(tn__placer_start(&placer, registry, &options, NULL), TN_OK);
    placer.subject = (tn__subject){
        .layer_count = LAYERS, .least_context = 32, .most_context = 32, .build = build, .source = no_source};
    result.status = tn__fit(&placer, &result.text);
    tn_plan_node node = {.size = sizeof node};
    for (uint32_t n = 0; result.status == TN_OK && tn_plan_get_node(placer.plan, 0, n, &node, NULL) == TN_OK; n++)
        (n % 2 ? result.experts : result.dense)[n / 2] = (char)('0' + node.device);
    char *flags = result.status == TN_OK ? tn__assignment_flags(&placer) : NULL;
    if (flags)
        tn_error_set(&result.text, "%s", flags);
    free(flags);
    tn__placer_release(&placer);
    tn_registry_destroy(registry);
    return result;
}

static void expect(outcome result, const char *dense, const char *experts) {
    assert_int_equal(result.status, TN_OK);
    assert_string_equal(result.dense, dense);
    assert_string_equal(result.experts, experts);
}

static void all_dense_weights_go_before_any_expert(void **state) {
    (void)state;
    expect(fit("memory=16M;class=cpu", (tn_context_options){0}), "000000000", "11111111");
    expect(fit("memory=30M;class=cpu", (tn_context_options){0}), "000000000", "11111100");
    expect(fit("memory=4600K;class=cpu", (tn_context_options){0}), "111110000", "11111111");
}

static void layers_stay_whole_when_two_devices_hold_them_all(void **state) {
    (void)state;
    expect(fit("memory=40M;memory=40M;class=cpu", (tn_context_options){0}), "111100000", "11110000");
}

static void experts_spill_to_the_second_device_before_the_cpu(void **state) {
    (void)state;
    expect(fit("memory=20M;memory=20M;class=cpu", (tn_context_options){0}), "000000000", "22222110");
}

static void cpu_moe_keeps_experts_off_a_device_with_room(void **state) {
    (void)state;
    expect(fit(";class=cpu", (tn_context_options){.cpu_expert_layers = UINT32_MAX}), "000000000", "11111111");
    expect(fit(";class=cpu", (tn_context_options){.cpu_expert_layers = 3}), "000000000", "11100000");
}

static void pinned_layers_keep_their_experts_or_are_refused(void **state) {
    (void)state;
    expect(fit("memory=30M;class=cpu", (tn_context_options){.gpu_layers = "3"}), "111111000", "11111100");
    outcome refused = fit("memory=30M;class=cpu", (tn_context_options){.gpu_layers = "all"});
    assert_int_equal(refused.status, TN_ERROR_DEVICE_MEMORY);
    assert_non_null(strstr(refused.text.message, "-ngl 4 or no -ngl; --cpu-moe"));
}

static void the_flags_name_the_experts_that_left_their_layer(void **state) {
    (void)state;
    assert_string_equal(fit("memory=20M;memory=20M;class=cpu", (tn_context_options){0}).text.message,
                        "-dev Mock0,Mock1,Mock2 -c 32 -ngl 9 -ts 9,0,0 -ot 'blk\\.(5|6)\\..*_exps\\.=Mock1' "
                        "-ot 'blk\\.(0|1|2|3|4)\\..*_exps\\.=Mock2'");
    tn_context_options same = {.gpu_layers = "9",
                               .tensor_split = "9,0,0",
                               .overrides = "blk\\.(5|6)\\..*_exps\\.=Mock1,blk\\.(0|1|2|3|4)\\..*_exps\\.=Mock2"};
    expect(fit("memory=20M;memory=20M;class=cpu", same), "000000000", "22222110");
}

static void an_integrated_device_and_the_cpu_share_one_budget(void **state) {
    (void)state;
    outcome refused = fit("class=integrated,memory=60M;class=cpu,memory=60M", (tn_context_options){0});
    assert_int_equal(refused.status, TN_ERROR_HOST_MEMORY);
    assert_non_null(strstr(refused.text.message, "Mock1 is short of 13."));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_dense_weights_go_before_any_expert),
        cmocka_unit_test(layers_stay_whole_when_two_devices_hold_them_all),
        cmocka_unit_test(experts_spill_to_the_second_device_before_the_cpu),
        cmocka_unit_test(cpu_moe_keeps_experts_off_a_device_with_room),
        cmocka_unit_test(pinned_layers_keep_their_experts_or_are_refused),
        cmocka_unit_test(the_flags_name_the_experts_that_left_their_layer),
        cmocka_unit_test(an_integrated_device_and_the_cpu_share_one_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
