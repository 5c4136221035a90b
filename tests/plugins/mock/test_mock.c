/* Other tests rest on the mock noticing a careless host, and on its faults. Here a host is careless on purpose. */
#include <dlfcn.h>
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <tenon/builder.h>
#include <tenon/plugin.h>

#include <cmocka.h>

enum { WIDTH = 4, OUTPUT_AT = TN_BUFFER_ALIGNMENT, BUFFER_BYTES = 2 * TN_BUFFER_ALIGNMENT };

/* The graph is x + x, with the input "positions" beside it. */
static const tn_plugin *plugin;
static tn_driver *driver;
static tn_session *session;
static tn_graph *graph;
static tn_program *program;
static tn_buffer *buffer, *positions, *scratch;
static tn_instance *instance;
static tn_error logged, error;
static const float x[WIDTH] = {1, 2, 3, 4};

static void note(void *user, tn_log_level level, const char *line) {
    (void)user, (void)level;
    tn_error_append(&logged, "; ", line);
}

static void assert_logged(const char *words) {
    if (!strstr(logged.message, words))
        fail_msg("\"%s\" lacks \"%s\"", logged.message, words);
    logged.message[0] = '\0';
}

static tn_status bind_output(uint64_t offset, tn_instance **made) {
    tn_binding bindings[] = {{.buffer = buffer}, {.buffer = positions}, {.buffer = buffer, .offset = offset}};
    return plugin->bind(session, program, bindings, scratch, made, &error);
}

static void begin(const char *settings) {
    static const tn_host host = {.size = sizeof host, .abi_version = TN_ABI_VERSION, .log = note};
    tn_builder *builder;
    assert_int_equal(tn_builder_create((uint32_t[]){1}, 1, &builder, NULL), TN_OK);
    tn_value_id id = tn_builder_declare(builder, TN_VALUE_INPUT, "x", TN_TYPE_F32, 1, (uint64_t[]){0, WIDTH}, 2);
    tn_builder_declare(builder, TN_VALUE_INPUT, "positions", TN_TYPE_I32, 1, (uint64_t[]){0}, 1);
    tn_builder_output(builder,
                      tn_builder_add(builder, TN_OP_ADD, (tn_value_id[]){id, id}, 2, TN_NO_VALUE, NULL, 0));
    assert_int_equal(tn_builder_finish(builder, &graph, NULL), TN_OK);

    setenv("TENON_MOCK", settings, 1);
    logged.message[0] = '\0';
    uint32_t count;
    uint64_t scratch_bytes;
    assert_int_equal(plugin->start(&host, &driver, &count, &error), TN_OK);
    assert_int_equal(plugin->open(driver, 0, NULL, &session, &error), TN_OK);
    assert_int_equal(plugin->compile(session, graph, &program, &scratch_bytes, &error), TN_OK);
    assert_int_equal(plugin->create_buffer(session, BUFFER_BYTES, &buffer, &error), TN_OK);
    assert_int_equal(plugin->create_buffer(session, TN_BUFFER_ALIGNMENT, &positions, &error), TN_OK);
    assert_int_equal(plugin->create_buffer(session, scratch_bytes, &scratch, &error), TN_OK);
    assert_int_equal(bind_output(OUTPUT_AT, &instance), TN_OK);
}

static void end(void) {
    plugin->destroy_instance(session, instance);
    plugin->destroy_program(session, program);
    plugin->destroy_buffer(session, buffer);
    plugin->destroy_buffer(session, positions);
    plugin->destroy_buffer(session, scratch);
    plugin->close(session);
    plugin->stop(driver);
    tn_graph_destroy(graph);
}

static void end_cleanly(void) {
    end();
    assert_string_equal(logged.message, "");
}

static tn_status compute(int32_t position, float y[WIDTH]) {
    tn_order first = {0}, second = {0};
    TN_TRY(plugin->upload(session, buffer, 0, x, sizeof x, &first, &error));
    TN_TRY(plugin->upload(session, positions, 0, &position, sizeof position, &second, &error));
    tn_order run = {.after = (tn_ticket[]){first.ticket, second.ticket}, .after_count = 2};
    assert_int_equal(plugin->run(session, instance, (uint32_t[]){1}, &run, &error), TN_OK);
    tn_order last = {.after = &run.ticket, .after_count = 1};
    assert_int_equal(plugin->download(session, y, buffer, OUTPUT_AT, sizeof x, &last, &error), TN_OK);
    return plugin->wait(session, last.ticket, TN_FOREVER, &error);
}

static void ordered_work_gives_the_right_result_unless_told_otherwise(void **state) {
    (void)state;
    static const char *const settings[] = {"", "wrong=MUL", "wrong=ADD:F16", "wrong=ADD", "wrong=ADD:F32"};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        begin(settings[i]);
        float y[WIDTH] = {0};
        assert_int_equal(compute(0, y), TN_OK);
        for (int j = 0; j < WIDTH; j++)
            assert_true(i < 3 ? y[j] == 2 * x[j] : fabs(fabs(y[j] / (2 * x[j]) - 1.0) - 0.125) < 0.02);
        end_cleanly();
    }
}

static void fresh_memory_holds_poison(void **state) {
    (void)state;
    begin("async=0");
    float y = 0;
    assert_int_equal(plugin->download(session, &y, buffer, 0, sizeof y, &(tn_order){0}, &error), TN_OK);
    assert_true(isnan(y));
    end_cleanly();
}

static void unordered_work_on_the_same_memory_is_a_breach(void **state) {
    (void)state;
    begin("");
    float y[WIDTH];
    tn_order first = {0};
    assert_int_equal(plugin->download(session, y, buffer, OUTPUT_AT, sizeof y, &first, &error), TN_OK);
    assert_int_equal(plugin->run(session, instance, (uint32_t[]){1}, &(tn_order){0}, &error), TN_ERROR_INVALID);
    assert_logged("a run races with a download over device memory");
    assert_int_equal(plugin->upload(session, positions, 0, y, 4, &(tn_order){0}, &error), TN_ERROR_INVALID);
    assert_logged("an upload races with a download over host memory");
    assert_int_equal(plugin->wait(session, first.ticket, TN_FOREVER, &error), TN_OK);
    end_cleanly();
}

static void bad_bindings_ranges_counts_and_layouts_are_breaches(void **state) {
    (void)state;
    begin("");
    tn_instance *made;
    assert_int_equal(bind_output(64, &made), TN_ERROR_INVALID);
    assert_logged("misaligned");
    assert_int_equal(bind_output(0, &made), TN_ERROR_INVALID);
    assert_logged("overlaps");
    assert_int_equal(bind_output(BUFFER_BYTES, &made), TN_ERROR_INVALID);
    assert_logged("do not fit");
    assert_int_equal(plugin->upload(session, buffer, BUFFER_BYTES - 1, x, 2, &(tn_order){0}, &error),
                     TN_ERROR_INVALID);
    assert_logged("do not fit");
    assert_int_equal(plugin->run(session, instance, (uint32_t[]){2}, &(tn_order){0}, &error), TN_ERROR_INVALID);
    assert_logged("past its bound");
    tn_resident *resident;
    tn_value dense = {.kind = TN_VALUE_STATE, .rank = 1, .dims = {4}};
    assert_int_equal(plugin->pack(session, &dense, NULL, &resident, &error), TN_ERROR_INVALID);
    assert_logged("layout 0");
    tn_session *other;
    assert_int_equal(plugin->open(driver, 0, NULL, &other, &error), TN_OK);
    assert_int_equal(plugin->upload(other, buffer, 0, x, sizeof x, &(tn_order){0}, &error), TN_ERROR_INVALID);
    assert_logged("another session");
    plugin->close(other);
    end_cleanly();
}

static void destroying_early_or_never_is_a_breach(void **state) {
    (void)state;
    begin("");
    plugin->destroy_program(session, program);
    assert_logged("before an instance");
    tn_buffer *extra;
    assert_int_equal(plugin->create_buffer(session, sizeof x, &extra, &error), TN_OK);
    assert_int_equal(plugin->upload(session, extra, 0, x, sizeof x, &(tn_order){0}, &error), TN_OK);
    plugin->destroy_buffer(session, extra);
    assert_logged("before its work has ended");
    end();
    assert_logged("nothing has waited for; breach: the session is closed before its buffer is destroyed");
}

static void slow_work_times_out_and_can_be_cancelled(void **state) {
    (void)state;
    begin("delay=600000000");
    tn_order order = {0};
    assert_int_equal(plugin->run(session, instance, (uint32_t[]){1}, &order, &error), TN_OK);
    assert_int_equal(plugin->wait(session, order.ticket, 1000, &error), TN_ERROR_TIMEOUT);
    plugin->cancel(session, order.ticket);
    assert_int_equal(plugin->wait(session, order.ticket, TN_FOREVER, &error), TN_ERROR_CANCELLED);
    end_cleanly();
}

static void the_device_dies_at_its_position_and_stays_lost(void **state) {
    (void)state;
    begin("die_at_position=20");
    float y[WIDTH];
    assert_int_equal(compute(19, y), TN_OK);
    assert_int_equal(compute(20, y), TN_ERROR_DEVICE_LOST);
    assert_int_equal(compute(0, y), TN_ERROR_DEVICE_LOST);
    end_cleanly();
}

static void the_real_limit_of_memory_may_be_below_the_reported(void **state) {
    (void)state;
    begin("memory=1M,really=2K");
    tn_device_info info = {.size = sizeof info};
    assert_int_equal(plugin->describe(driver, 0, &info, &error), TN_OK);
    assert_int_equal(info.memory_free, (1 << 20) - 1024);
    tn_buffer *extra;
    assert_int_equal(plugin->create_buffer(session, 1025, &extra, &error), TN_ERROR_DEVICE_MEMORY);
    assert_int_equal(plugin->create_buffer(session, 1024, &extra, &error), TN_OK);
    plugin->destroy_buffer(session, extra);
    end_cleanly();
}

static int load(void **state) {
    (void)state;
    void *library = dlopen(MOCK, RTLD_NOW);
    plugin = library ? ((const tn_plugin *(*)(void))dlsym(library, "tn_plugin_entry"))() : NULL;
    return !plugin;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordered_work_gives_the_right_result_unless_told_otherwise),
        cmocka_unit_test(fresh_memory_holds_poison),
        cmocka_unit_test(unordered_work_on_the_same_memory_is_a_breach),
        cmocka_unit_test(bad_bindings_ranges_counts_and_layouts_are_breaches),
        cmocka_unit_test(destroying_early_or_never_is_a_breach),
        cmocka_unit_test(slow_work_times_out_and_can_be_cancelled),
        cmocka_unit_test(the_device_dies_at_its_position_and_stays_lost),
        cmocka_unit_test(the_real_limit_of_memory_may_be_below_the_reported),
    };
    return cmocka_run_group_tests(tests, load, NULL);
}
