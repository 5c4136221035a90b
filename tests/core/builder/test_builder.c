/* The builder's contract. test_shapes.c checks the rules of each op. */
#include <setjmp.h>
#include <tenon/builder.h>

#include <cmocka.h>

static tn_builder *create(void) {
    tn_builder *builder = NULL;
    assert_int_equal(tn_builder_create((uint32_t[]){8}, 1, &builder, NULL), TN_OK);
    return builder;
}

static tn_value_id declare_x(tn_builder *builder) {
    return tn_builder_declare(builder, TN_VALUE_INPUT, "x", TN_TYPE_F32, 1, (uint64_t[]){12345, 64}, 2);
}

static tn_value_id activate(tn_builder *builder, tn_value_id x) {
    return tn_builder_add(builder, TN_OP_ACTIVATE, &x, 1, TN_NO_VALUE, NULL, 0);
}

static tn_graph *finish(tn_builder *builder) {
    tn_graph *graph = NULL;
    assert_int_equal(tn_builder_finish(builder, &graph, NULL), TN_OK);
    return graph;
}

static void assert_refused(tn_builder *builder, tn_status status, const char *message) {
    tn_graph *graph = &(tn_graph){0};
    tn_error error = {""};
    assert_int_equal(tn_builder_finish(builder, &graph, &error), status);
    assert_null(graph);
    assert_string_equal(error.message, message);
}

static void a_graph_holds_what_was_added_in_order(void **state) {
    (void)state;
    tn_builder *builder = create();
    tn_value_id x = declare_x(builder), y = activate(builder, x);
    tn_attribute count = {.key = TN_ATTRIBUTE_COUNT, .value.integer = 2};
    tn_value_id experts = tn_builder_add(builder, TN_OP_ROUTE, &y, 1, TN_NO_VALUE, &count, 1);
    tn_builder_name(builder, experts + 1, "shares");
    tn_builder_output(builder, experts + 1);
    tn_graph *graph = finish(builder);

    assert_int_equal(graph->value_count, 4);
    assert_int_equal(graph->node_count, 2);
    assert_memory_equal(tn_graph_value(graph, x)->dims, ((uint64_t[]){8, 64, 0, 0}), 4 * sizeof(uint64_t));
    assert_int_equal(tn_graph_value(graph, y)->kind, TN_VALUE_TEMPORARY);
    assert_string_equal(graph->names + tn_graph_value(graph, y)->name, "");
    const tn_node *route = tn_graph_node(graph, 1);
    assert_int_equal(tn_node_input(graph, route, 0), y);
    assert_int_equal(tn_node_integer(graph, route, TN_ATTRIBUTE_COUNT), 2);
    const tn_value *shares = tn_graph_value(graph, tn_node_result(graph, route, 1));
    assert_int_equal(shares->kind, TN_VALUE_OUTPUT);
    assert_string_equal(graph->names + shares->name, "shares");
    tn_graph_destroy(graph);
}

static void default_attributes_and_absent_last_inputs_are_left_out(void **state) {
    (void)state;
    tn_builder *builder = create();
    tn_attribute silu = {.key = TN_ATTRIBUTE_ACTIVATION, .value.integer = TN_ACTIVATION_SILU};
    tn_builder_add(builder, TN_OP_ACTIVATE, (tn_value_id[]){declare_x(builder), TN_NO_VALUE}, 2, TN_NO_VALUE, &silu,
                   1);
    tn_graph *graph = finish(builder);
    assert_int_equal(tn_graph_node(graph, 0)->input_count, 1);
    assert_int_equal(graph->attribute_count, 0);
    tn_graph_destroy(graph);
}

static void a_long_graph_keeps_its_links_and_names_as_it_grows(void **state) {
    (void)state;
    tn_builder *builder = create();
    char name[16];
    for (tn_value_id x = declare_x(builder); x < 5000;) {
        x = activate(builder, x);
        assert_int_not_equal(x, TN_NO_VALUE);
        snprintf(name, sizeof name, "step%u", x);
        tn_builder_name(builder, x, name);
    }
    tn_graph *graph = finish(builder);
    for (uint32_t n = 0; n < 5000; n++) {
        assert_int_equal(tn_node_input(graph, tn_graph_node(graph, n), 0), n);
        snprintf(name, sizeof name, "step%u", n + 1);
        assert_string_equal(graph->names + tn_graph_value(graph, n + 1)->name, name);
    }
    tn_graph_destroy(graph);
}

static void the_first_failure_sticks_and_shows_the_operands(void **state) {
    (void)state;
    tn_builder *builder = create();
    tn_value_id x = declare_x(builder), y = activate(builder, x);
    tn_value_id weight =
        tn_builder_declare(builder, TN_VALUE_WEIGHT, "head", TN_TYPE_Q4_0, 0, (uint64_t[]){100, 32}, 2);
    assert_int_equal(tn_builder_add(builder, TN_OP_MATMUL, (tn_value_id[]){y, weight}, 2, TN_NO_VALUE, NULL, 0),
                     TN_NO_VALUE);
    assert_int_equal(activate(builder, x), TN_NO_VALUE);
    assert_int_equal(declare_x(builder), TN_NO_VALUE);
    tn_builder_name(builder, TN_NO_VALUE, "late");
    tn_builder_output(builder, TN_NO_VALUE);
    assert_refused(
        builder, TN_ERROR_INVALID,
        "MATMUL(F32[8, 64], head Q4_0[100, 32]): the rows of the input and of the weight must be equally wide");
}

static void a_bad_declaration_is_refused_by_name(void **state) {
    (void)state;
    static const struct {
        tn_value_kind kind;
        tn_type type;
        uint32_t symbol, rank;
        uint64_t dims[5];
        const char *name, *message;
    } cases[] = {
        {TN_VALUE_OUTPUT, TN_TYPE_F32, 0, 1, {4}, "v", "v: only inputs, weights and states are declared"},
        {TN_VALUE_INPUT, TN_TYPE_F32, 0, 0, {4}, "v", "v: the rank must be 1 to 4"},
        {TN_VALUE_INPUT, TN_TYPE_F32, 0, 5, {1, 1, 1, 1, 1}, "v", "v: the rank must be 1 to 4"},
        {TN_VALUE_INPUT, TN_TYPE_F32, 2, 1, {4}, "v", "v: there is no symbol 1"},
        {TN_VALUE_STATE, TN_TYPE_F32, 1, 1, {4}, "v", "v: a weight or state needs a name and a fixed shape"},
        {TN_VALUE_WEIGHT,
         TN_TYPE_F32,
         0,
         1,
         {4},
         NULL,
         "an unnamed value: a weight or state needs a name and a fixed shape"},
        {TN_VALUE_INPUT, TN_TYPE_F32, 0, 2, {4, 0}, "v", "v: each dimension must be 1 to 2^31 - 1"},
        {TN_VALUE_INPUT, TN_TYPE_F32, 0, 1, {1u << 31}, "v", "v: each dimension must be 1 to 2^31 - 1"},
        {TN_VALUE_INPUT,
         TN_TYPE_F32,
         0,
         4,
         {65536, 65536, 65536, 65536},
         "v",
         "v: a value may have at most 2^48 elements"},
        {TN_VALUE_WEIGHT, TN_TYPE_Q4_K, 0, 2, {256, 32}, "v", "v: a row must be a whole number of blocks"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tn_builder *builder = create();
        assert_int_equal(tn_builder_declare(builder, cases[i].kind, cases[i].name, cases[i].type, cases[i].symbol,
                                            cases[i].dims, cases[i].rank),
                         TN_NO_VALUE);
        assert_refused(builder, TN_ERROR_INVALID, cases[i].message);
    }
}

static void an_unknown_type_or_op_is_unsupported(void **state) {
    (void)state;
    tn_builder *builder = create();
    tn_builder_declare(builder, TN_VALUE_INPUT, "v", 999, 0, (uint64_t[]){4}, 1);
    assert_refused(builder, TN_ERROR_UNSUPPORTED, "v: type 999 is unknown");
    builder = create();
    tn_builder_add(builder, 999, (tn_value_id[]){declare_x(builder)}, 1, TN_NO_VALUE, NULL, 0);
    assert_refused(builder, TN_ERROR_UNSUPPORTED, "an unknown op(x F32[8, 64]): op 999 is unknown");
}

static void ids_must_name_values_of_the_right_kind(void **state) {
    (void)state;
    tn_builder *builder = create();
    activate(builder, declare_x(builder) + 1);
    assert_refused(builder, TN_ERROR_INVALID, "there is no value 1");
    builder = create();
    tn_builder_output(builder, declare_x(builder));
    assert_refused(builder, TN_ERROR_INVALID, "value 0 is not made by a node");
    builder = create();
    tn_builder_name(builder, 7, "nothing");
    assert_refused(builder, TN_ERROR_INVALID, "value 7 is not made by a node");
}

static void a_node_cannot_read_the_state_that_it_writes(void **state) {
    (void)state;
    tn_builder *builder = create();
    tn_value_id cache = tn_builder_declare(builder, TN_VALUE_STATE, "s", TN_TYPE_F32, 0, (uint64_t[]){4, 2}, 2);
    tn_value_id rows = tn_builder_declare(builder, TN_VALUE_INPUT, NULL, TN_TYPE_I32, 0, (uint64_t[]){4}, 1);
    tn_builder_add(builder, TN_OP_SCATTER_ROWS, (tn_value_id[]){cache, rows}, 2, cache, NULL, 0);
    assert_refused(
        builder, TN_ERROR_INVALID,
        "SCATTER_ROWS(s F32[4, 2], I32[4], s F32[4, 2]): the state that it writes cannot be an input too");
}

static void more_inputs_than_any_op_takes_are_refused(void **state) {
    (void)state;
    tn_builder *builder = create();
    declare_x(builder);
    tn_builder_add(builder, TN_OP_ADD, (tn_value_id[100]){0}, 100, TN_NO_VALUE, NULL, 0);
    assert_refused(builder, TN_ERROR_INVALID, "ADD: too many inputs or attributes");
}

static void a_bound_of_zero_is_refused(void **state) {
    (void)state;
    tn_builder *builder;
    tn_error error;
    assert_int_equal(tn_builder_create((uint32_t[]){8, 0}, 2, &builder, &error), TN_ERROR_INVALID);
    assert_null(builder);
    assert_string_equal(error.message, "the bound of symbol 1 is 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graph_holds_what_was_added_in_order),
        cmocka_unit_test(default_attributes_and_absent_last_inputs_are_left_out),
        cmocka_unit_test(a_long_graph_keeps_its_links_and_names_as_it_grows),
        cmocka_unit_test(the_first_failure_sticks_and_shows_the_operands),
        cmocka_unit_test(a_bad_declaration_is_refused_by_name),
        cmocka_unit_test(an_unknown_type_or_op_is_unsupported),
        cmocka_unit_test(ids_must_name_values_of_the_right_kind),
        cmocka_unit_test(a_node_cannot_read_the_state_that_it_writes),
        cmocka_unit_test(more_inputs_than_any_op_takes_are_refused),
        cmocka_unit_test(a_bound_of_zero_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
