#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <tenon/sdk/scratch.h>

enum { MOST_LEASES = 60, STEPS = 24 };

static uint64_t plan(tn_lease *leases, size_t count) {
    uint64_t total = UINT64_MAX;
    assert_int_equal(tn_lease_place(leases, count, &total, NULL), TN_OK);
    return total;
}

static void assert_sound(const tn_lease *leases, size_t count, uint64_t total) {
    uint64_t without_reuse = 0;
    for (const tn_lease *a = leases; a < leases + count; a++) {
        if (!a->bytes)
            continue;
        without_reuse += a->bytes + TN_BUFFER_ALIGNMENT - 1;
        assert_int_equal(a->offset % TN_BUFFER_ALIGNMENT, 0);
        assert_true(a->offset + a->bytes <= total);
        for (const tn_lease *b = leases; b < a; b++)
            if (b->bytes && a->first <= b->last && b->first <= a->last)
                assert_true(a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset);
    }
    assert_true(total <= without_reuse);
}

static void random_leases_that_are_live_together_never_overlap(void **state) {
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 3000; round++) {
        tn_lease leases[MOST_LEASES];
        size_t count = (size_t)nrand48(seed) % (MOST_LEASES + 1);
        for (size_t i = 0; i < count; i++) {
            leases[i] = (tn_lease){.first = (uint32_t)nrand48(seed) % STEPS};
            leases[i].last = leases[i].first + (uint32_t)nrand48(seed) % (1 + round % STEPS);
            /* Empty ones, small ones, and in some rounds ones past 4 GiB. */
            leases[i].bytes = (uint64_t)nrand48(seed) % 8 * 100;
            leases[i].bytes <<= nrand48(seed) % (round % 3 ? 3 : 30);
        }
        assert_sound(leases, count, plan(leases, count));
    }
}

/* Intervals taken in order of their start need no more places than are ever live at once. */
static void leases_of_one_size_take_the_least_room_possible(void **state) {
    (void)state;
    unsigned short seed[3] = {4, 5, 6};
    for (int round = 0; round < 500; round++) {
        tn_lease leases[MOST_LEASES];
        uint64_t live[2 * STEPS] = {0}, most_live = 0;
        for (size_t i = 0; i < MOST_LEASES; i++) {
            leases[i] = (tn_lease){.bytes = 1024, .first = (uint32_t)nrand48(seed) % STEPS};
            leases[i].last = leases[i].first + (uint32_t)nrand48(seed) % 6;
            for (uint32_t step = leases[i].first; step <= leases[i].last; step++)
                if (++live[step] > most_live)
                    most_live = live[step];
        }
        assert_int_equal(plan(leases, MOST_LEASES), most_live * 1024);
    }
}

static void empty_leases_need_no_room(void **state) {
    (void)state;
    tn_lease leases[3] = {{0}};
    assert_int_equal(plan(leases, 0), 0);
    assert_int_equal(plan(leases, 3), 0);
}

static void a_lease_lasts_from_its_first_touch_to_its_last(void **state) {
    (void)state;
    tn_lease lease = {0};
    tn_lease_touch(&lease, 64, 3);
    tn_lease_touch(&lease, 64, 5);
    tn_lease_touch(&lease, 64, 9);
    assert_int_equal(lease.first, 3);
    assert_int_equal(lease.last, 9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_leases_that_are_live_together_never_overlap),
        cmocka_unit_test(leases_of_one_size_take_the_least_room_possible),
        cmocka_unit_test(empty_leases_need_no_room),
        cmocka_unit_test(a_lease_lasts_from_its_first_touch_to_its_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
