#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <tenon/sdk/match.h>

/* ACTIVATE(x, factor) -> y, as a later release might lay it out: its values and nodes have grown. */
static struct sample {
    struct {
        tn_value known;
        uint64_t added;
    } values[3];
    struct {
        tn_node known;
        uint64_t added;
    } node;
    tn_value_id operands[3];
    tn_attribute attribute;
    tn_graph graph;
} sample;

static tn_error reason;

static int reset(void **state) {
    (void)state;
    sample = (struct sample){
        .node = {.known = {.op = TN_OP_ACTIVATE, .input_count = 2, .result_count = 1, .attribute_count = 1}},
        .operands = {0, 1, 2},
        .attribute = {.key = TN_ATTRIBUTE_ACTIVATION, .value.integer = TN_ACTIVATION_GELU_TANH},
        .graph = {.size = sizeof(tn_graph),
                  .value_count = 3,
                  .value_stride = sizeof *sample.values,
                  .node_count = 1,
                  .node_stride = sizeof sample.node,
                  .operand_count = 3,
                  .attribute_count = 1,
                  .name_bytes = 1,
                  .values = sample.values,
                  .nodes = &sample.node,
                  .operands = sample.operands,
                  .attributes = &sample.attribute,
                  .names = ""}};
    for (int i = 0; i < 3; i++)
        sample.values[i].known =
            (tn_value){.kind = i < 2 ? TN_VALUE_INPUT : TN_VALUE_OUTPUT, .rank = 2, .dims = {4, 256}};
    return 0;
}

static tn_status verdict(uint32_t most_inputs) {
    const tn_known_op known[] = {{TN_OP_RMS_NORM, 3, {TN_ATTRIBUTE_EPSILON}},
                                 {TN_OP_ACTIVATE, most_inputs, {TN_ATTRIBUTE_ACTIVATION}}};
    return tn_decline_unknown(&sample.graph, 0, known, 2, &reason);
}

static void assert_declined(tn_status status, const char *cause) {
    assert_int_equal(status, TN_ERROR_UNSUPPORTED);
    assert_non_null(strstr(reason.message, cause));
    reset(NULL);
}

static void a_grown_node_passes_while_its_new_fields_are_zero(void **state) {
    (void)state;
    assert_int_equal(verdict(2), TN_OK);
    sample.node.added = 1ull << 63;
    assert_declined(verdict(2), "flag or field");
    sample.values[2].added = 1;
    assert_declined(verdict(2), "operand 2");
}

static void an_absent_input_passes(void **state) {
    (void)state;
    sample.operands[1] = TN_NO_VALUE;
    assert_int_equal(verdict(2), TN_OK);
    assert_int_equal(tn_decline_uncoded(&sample.graph, 0, NULL), TN_OK);
}

static void an_unknown_op_or_input_is_declined(void **state) {
    (void)state;
    sample.node.known.op = TN_OP_MUL;
    assert_declined(verdict(2), "MUL");
    sample.node.known.op = TN_VENDOR_FIRST;
    assert_declined(verdict(2), "1073741824");
    assert_declined(verdict(1), "inputs");
}

static void an_attribute_that_only_another_op_knows_is_declined(void **state) {
    (void)state;
    sample.attribute.key = TN_ATTRIBUTE_EPSILON;
    assert_declined(verdict(2), "EPSILON");
}

static void unknown_flags_kinds_and_reserved_words_are_declined(void **state) {
    (void)state;
    uint32_t *const words[] = {&sample.node.known.flags, &sample.node.known.reserved, &sample.attribute.reserved,
                               &sample.values[0].known.flags, &sample.values[1].known.kind};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        *words[i] = 1u << 31;
        assert_declined(verdict(2), "does not know");
    }
}

static tn_status choice_verdict(int64_t choice) {
    sample.attribute.value.integer = choice;
    return tn_decline_past(&sample.graph, 0, TN_ATTRIBUTE_ACTIVATION, 1, &reason);
}

static void a_choice_outside_the_known_list_is_declined(void **state) {
    (void)state;
    assert_int_equal(choice_verdict(1), TN_OK);
    assert_declined(choice_verdict(2), "ACTIVATION 2");
    assert_declined(choice_verdict(-1), "ACTIVATION -1");
    assert_declined(choice_verdict(1ll << 32), "ACTIVATION 4294967296");
}

static tn_status type_verdict(int operand, tn_type type) {
    sample.values[operand].known.type = type;
    return tn_decline_uncoded(&sample.graph, 0, &reason);
}

static void inputs_need_a_decoder_and_results_an_encoder(void **state) {
    (void)state;
    assert_int_equal(type_verdict(0, TN_TYPE_Q6_K), TN_OK);
    assert_int_equal(type_verdict(1, TN_TYPE_I32), TN_OK);
    assert_int_equal(type_verdict(2, TN_TYPE_F16), TN_OK);
    assert_declined(type_verdict(2, TN_TYPE_Q6_K), "cannot write the type Q6_K");
    assert_declined(type_verdict(0, TN_VENDOR_FIRST), "cannot read");
}

static void reads_count_each_use_and_each_output(void **state) {
    (void)state;
    sample.operands[1] = 0;
    uint32_t *reads = tn_count_reads(&sample.graph);
    assert_memory_equal(reads, ((uint32_t[]){2, 0, 1}), 3 * sizeof *reads);
    free(reads);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_grown_node_passes_while_its_new_fields_are_zero, reset),
        cmocka_unit_test_setup(an_absent_input_passes, reset),
        cmocka_unit_test_setup(an_unknown_op_or_input_is_declined, reset),
        cmocka_unit_test_setup(an_attribute_that_only_another_op_knows_is_declined, reset),
        cmocka_unit_test_setup(unknown_flags_kinds_and_reserved_words_are_declined, reset),
        cmocka_unit_test_setup(a_choice_outside_the_known_list_is_declined, reset),
        cmocka_unit_test_setup(inputs_need_a_decoder_and_results_an_encoder, reset),
        cmocka_unit_test_setup(reads_count_each_use_and_each_output, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
