/* What only a caller in C can see: statuses, reads at any offset, and cancelling. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "formats/model.h"

typedef struct fixture {
    tn_model *model;
    char folder[32];
    char path[48];
} fixture;

static int set_up(void **state) {
    static fixture shared;
    shared = (fixture){.folder = "/tmp/tenon-test-XXXXXX"};
    *state = &shared;
    if (!mkdtemp(shared.folder))
        return -1;
    snprintf(shared.path, sizeof shared.path, "%s/model.gguf", shared.folder);
    return tn_model_synthesize("tiny", "Q4_K_M", &shared.model, NULL);
}

/* Fails if a test left any other file behind. */
static int tear_down(void **state) {
    fixture *shared = *state;
    tn_model_close(shared->model);
    unlink(shared->path);
    return rmdir(shared->folder);
}

static tn_model *save_and_open(const fixture *shared) {
    tn_model *saved = NULL;
    assert_int_equal(tn_model_save(shared->model, shared->path, NULL, NULL, NULL), TN_OK);
    assert_int_equal(tn_model_open(shared->path, 0, &saved, NULL), TN_OK);
    return saved;
}

static void generated_bytes_do_not_depend_on_how_reads_are_cut(void **state) {
    const fixture *shared = *state;
    tn_model *saved = save_and_open(shared);
    const tn__file *generated = shared->model->files[0], *on_disk = saved->files[0];
    assert_int_equal(generated->size, on_disk->size);
    uint8_t piece[1000];
    for (uint64_t at = 0, count = 0; at < generated->size; at += count) {
        count = at * 7 % sizeof piece + 1;
        count = count < generated->size - at ? count : generated->size - at;
        assert_int_equal(tn__file_read(generated, at, count, piece, NULL), TN_OK);
        assert_memory_equal(piece, on_disk->data + at, count);
    }
    tn_model_close(saved);
}

static void a_read_past_the_end_is_refused(void **state) {
    const tn__file *file = ((fixture *)*state)->model->files[0];
    uint8_t bytes[2];
    assert_int_equal(tn__file_read(file, file->size - 1, 2, bytes, NULL), TN_ERROR_INVALID);
    assert_int_equal(tn__file_read(file, UINT64_MAX, 2, bytes, NULL), TN_ERROR_INVALID);
}

static void released_pages_come_back(void **state) {
    tn_model *saved = save_and_open(*state);
    tn__file_release(saved->files[0], 1, UINT64_MAX);
    assert_memory_equal(saved->files[0]->data, "GGUF", 4);
    tn_model_close(saved);
}

static void a_file_that_shrinks_while_open_fails_the_read(void **state) {
    const fixture *shared = *state;
    tn_model *saved = save_and_open(shared);
    uint8_t bytes[16];
    assert_int_equal(truncate(shared->path, 8), 0);
    assert_int_equal(tn__file_read(saved->files[0], 0, sizeof bytes, bytes, NULL), TN_ERROR_IO);
    tn_model_close(saved);
}

static int32_t cancel(void *user, const char *what, uint64_t done, uint64_t total) {
    (void)user, (void)what;
    return done < total;
}

static void a_cancelled_save_leaves_the_old_file(void **state) {
    const fixture *shared = *state;
    tn_model_close(save_and_open(shared));
    assert_int_equal(truncate(shared->path, 3), 0);
    assert_int_equal(tn_model_save(shared->model, shared->path, cancel, NULL, NULL), TN_ERROR_CANCELLED);
    tn__file *file = NULL;
    assert_int_equal(tn__file_open(shared->path, &file, NULL), TN_OK);
    assert_int_equal(file->size, 3);
    tn__file_close(file);
}

static void a_model_from_disk_is_not_saved(void **state) {
    const fixture *shared = *state;
    tn_model *saved = save_and_open(shared);
    assert_int_equal(tn_model_save(saved, shared->path, NULL, NULL, NULL), TN_ERROR_UNSUPPORTED);
    tn_model_close(saved);
}

static void what_is_absent_is_not_found(void **state) {
    const fixture *shared = *state;
    tn_model *model = NULL;
    json_t *json = NULL;
    assert_int_equal(tn_model_open(shared->path, 0, &model, NULL), TN_ERROR_NOT_FOUND);
    assert_int_equal(tn__json_load(shared->folder, "config.json", &json, NULL), TN_ERROR_NOT_FOUND);
    assert_null(tn__model_find_tensor(shared->model, "absent"));
    assert_null(tn__gguf_find(shared->model->gguf, "absent"));
}

static void wrong_calls_are_refused(void **state) {
    const fixture *shared = *state;
    tn_model *model = NULL;
    tn_tensor_info tensor = {.size = sizeof tensor};
    const char *key = NULL;
    char *json = NULL;
    assert_int_equal(tn_model_open(NULL, 0, &model, NULL), TN_ERROR_INVALID);
    assert_int_equal(tn_model_open(shared->path, 1u << 31, &model, NULL), TN_ERROR_UNSUPPORTED);
    assert_int_equal(tn_model_get_tensor(shared->model, 1000, &tensor, NULL), TN_ERROR_NOT_FOUND);
    assert_int_equal(tn_model_get_metadata(shared->model, 1000, 1, &key, &json, NULL), TN_ERROR_NOT_FOUND);
}

static void values_read_only_as_what_they_are(void **state) {
    const tn__gguf *gguf = ((fixture *)*state)->model->gguf;
    const tn__gguf_entry *layers = tn__gguf_find(gguf, "llama.block_count");
    int64_t integer = 0;
    double real = 0;
    const uint8_t *cursor = NULL;
    tn__text text;
    assert_true(tn__gguf_real(layers, 0, &real) && real == 8);
    assert_false(tn__gguf_integer(layers, 1, &integer));
    assert_false(tn__gguf_next_string(layers, &cursor, &text));
    assert_false(tn__gguf_integer(tn__gguf_find(gguf, "llama.rope.freq_base"), 0, &integer));
    assert_false(tn__gguf_real(tn__gguf_find(gguf, "general.name"), 0, &real));
    assert_false(tn__gguf_real(NULL, 0, &real));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(generated_bytes_do_not_depend_on_how_reads_are_cut),
        TEST(a_read_past_the_end_is_refused),
        TEST(released_pages_come_back),
        TEST(a_file_that_shrinks_while_open_fails_the_read),
        TEST(a_cancelled_save_leaves_the_old_file),
        TEST(a_model_from_disk_is_not_saved),
        TEST(what_is_absent_is_not_found),
        TEST(wrong_calls_are_refused),
        TEST(values_read_only_as_what_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
