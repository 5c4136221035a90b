/* Where barriers go, against a map of who has touched each byte. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>
#include <tenon/gpu/hazards.h>

enum { BYTES = 64, READ = 1, WRITTEN = 2 };

static uint32_t draw(uint32_t *state, uint32_t below) {
    *state = *state * 1664525u + 1013904223u;
    return (*state >> 16) % below;
}

static void a_barrier_is_asked_for_exactly_where_bytes_conflict(void **unused) {
    (void)unused;
    uint8_t marks[2][BYTES] = {{0}};
    tn_gpu_hazards hazards = {0};
    uint32_t state = 1, barriers = 0;
    for (int round = 0; round < 2000; round++) {
        tn_gpu_dispatch dispatch = {.written = draw(&state, 4)};
        bool conflicts = false;
        for (int i = 0; i < 3; i++) {
            uint8_t *memory = marks[draw(&state, 2)];
            dispatch.places[i] = (tn_gpu_place){(tn_gpu_memory *)memory, draw(&state, BYTES - 8)};
            dispatch.extents[i] = draw(&state, 9);
            for (uint64_t at = 0; at < dispatch.extents[i]; at++)
                conflicts |=
                    memory[dispatch.places[i].offset + at] & (dispatch.written >> i & 1 ? READ | WRITTEN : WRITTEN);
        }
        assert_int_equal(tn_gpu_needs_barrier(&hazards, &dispatch), conflicts);
        barriers += conflicts;
        if (conflicts)
            memset(marks, 0, sizeof marks);
        for (int i = 0; i < 3; i++)
            for (uint64_t at = 0; at < dispatch.extents[i]; at++)
                ((uint8_t *)dispatch.places[i].memory)[dispatch.places[i].offset + at] |=
                    dispatch.written >> i & 1 ? WRITTEN : READ;
    }
    assert_in_range(barriers, 200, 1800);
}

static void what_cannot_be_remembered_gets_a_barrier(void **unused) {
    (void)unused;
    tn_gpu_hazards hazards = {.unknown = true};
    const size_t room = sizeof hazards.touches / sizeof *hazards.touches;
    for (uint64_t i = 0; i < 3 * room; i++)
        assert_int_equal(tn_gpu_touches_need_barrier(&hazards, &(tn_gpu_touch){{NULL, i}, 1, true}, 1),
                         i % room == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_barrier_is_asked_for_exactly_where_bytes_conflict),
                                       cmocka_unit_test(what_cannot_be_remembered_gets_a_barrier)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
