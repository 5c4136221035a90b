/* How dispatches are cut into ranges and submissions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>
#include <tenon/gpu/cuts.h>

#define LOOSE .most_cuts = UINT32_MAX, .most_groups = UINT32_MAX

/* The groups of each cut of that many dispatches, with a bar where a submission ends. */
static const char *cuts(tn_gpu_cutter cutter, int dispatch_count, uint32_t group_count, uint64_t work_each) {
    static char text[128];
    tn_gpu_dispatch dispatch = {.group_count = group_count, .work = group_count * work_each};
    *text = '\0';
    for (int i = 0; i < dispatch_count; i++) {
        uint32_t done = 0;
        for (tn_gpu_cut cut = {0}; tn_gpu_next_cut(&cutter, &dispatch, &cut); done += cut.group_count) {
            assert_int_equal(cut.range.first_group, done);
            assert_int_equal(cut.range.group_count, group_count);
            size_t length = strlen(text);
            snprintf(text + length, sizeof text - length, "%s%u ", cut.follows_break ? "| " : "", cut.group_count);
        }
        assert_int_equal(done, group_count);
    }
    return text;
}

static void short_dispatches_share_a_submission_up_to_its_work_or_its_count(void **unused) {
    (void)unused;
    tn_gpu_cutter cutter = {LOOSE, .most_work = 3500, .least_groups = 1};
    assert_string_equal(cuts(cutter, 7, 10, 100), "10 10 10 | 10 10 10 | 10 ");
    cutter.most_cuts = 2;
    assert_string_equal(cuts(cutter, 5, 10, 100), "10 10 | 10 10 | 10 ");
    assert_string_equal(cuts(cutter, 5, 0, 100), "");
}

static void a_long_dispatch_is_cut_evenly_but_not_so_that_units_idle(void **unused) {
    (void)unused;
    tn_gpu_cutter cutter = {LOOSE, .most_work = 4500, .least_groups = 1};
    assert_string_equal(cuts(cutter, 1, 100, 100), "34 | 33 | 33 ");
    assert_string_equal(cuts(cutter, 1, 3, 9000), "1 | 1 | 1 ");
    cutter.least_groups = 40;
    assert_string_equal(cuts(cutter, 1, 100, 100), "50 | 50 ");
    assert_string_equal(cuts(cutter, 1, 3, 9000), "3 ");
}

static void no_cut_passes_the_largest_grid(void **unused) {
    (void)unused;
    tn_gpu_cutter cutter = {.most_work = 1 << 20, .most_cuts = 64, .most_groups = 3, .least_groups = 40};
    assert_string_equal(cuts(cutter, 1, 7, 100), "3 2 2 ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_dispatches_share_a_submission_up_to_its_work_or_its_count),
        cmocka_unit_test(a_long_dispatch_is_cut_evenly_but_not_so_that_units_idle),
        cmocka_unit_test(no_cut_passes_the_largest_grid)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
