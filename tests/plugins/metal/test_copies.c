/* Copies keep their place behind queued work, whether the GPU or the host does them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "metal.h"

enum { BYTES = 256 };

static void a_copy_follows_the_work_before_it_and_is_the_hosts_unless_aligned(void **state) {
    (void)state;
    setenv("DOUBLE_DEVICES", "7", 1);
    setenv("DOUBLE_VERSION", "14", 1);
    start_runtime();
    void *pool = objc_autoreleasePoolPush(), *pinned;
    id gpus = MTLCopyAllDevices();
    tn_gpu_platform platform = {1, {{.gpu = SEND(gpus, object_at, 0), .info.memory_total = 1 << 20}}};
    tn_gpu_queue *queue;
    tn_gpu_memory *memory;
    assert_int_equal(queue_open(&platform, 0, &queue, NULL), TN_OK);
    assert_int_equal(memory_allocate(queue, BYTES, &memory, NULL), TN_OK);
    assert_int_equal(memory_allocate_pinned(queue, BYTES, &pinned, NULL), TN_OK);
    memset(pinned, 7, BYTES);

    static const struct {
        uint64_t to, from, bytes, by_gpu;
    } cases[] = {{8, 4, 12, 1}, {9, 4, 12, 0}, {8, 6, 12, 0}, {8, 4, 13, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint8_t expected[BYTES] = {0};
        memset(expected + cases[i].to, 7, cases[i].bytes);
        assert_int_equal(memory_zero(queue, (tn_gpu_place){memory, 0}, BYTES, NULL), TN_OK);
        uint64_t before = queue->committed;
        tn_gpu_place to = {memory, cases[i].to};
        assert_int_equal(memory_upload(queue, to, (char *)pinned + cases[i].from, cases[i].bytes, NULL), TN_OK);
        assert_int_equal(queue->committed - before, cases[i].by_gpu);
        queue_drain(queue);
        assert_memory_equal(memory->contents, expected, BYTES);
    }
    memory_release_pinned(queue, pinned);
    memory_release(queue, memory);
    queue_close(queue);
    SEND(gpus, release);
    objc_autoreleasePoolPop(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_follows_the_work_before_it_and_is_the_hosts_unless_aligned)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
