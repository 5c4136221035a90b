/* Opens a model over and over under hardship, and prints how many attempts were refused. Best run under ASan.
 *
 *   model-stress starve PATH             fails each allocation in turn; PATH "tiny" is the synthetic model
 *   model-stress truncate PATH FILE      cuts FILE, one of the model's, to every shorter length
 *   model-stress mutate PATH FILE        overwrites seeded bytes of FILE
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/model.h"

enum { MUTATIONS = 3000, LARGEST_FILE = 1 << 16 };

static long allocations_left = -1;

static bool must_fail(void) {
    return allocations_left >= 0 && allocations_left-- == 0;
}

#define WRAP(type, name, parameters, arguments)                                                                    \
    type __real_##name parameters;                                                                                 \
    type __wrap_##name parameters {                                                                                \
        return must_fail() ? NULL : __real_##name arguments;                                                       \
    }
/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(char *, strdup, (const char *string), (string))
WRAP(char *, strndup, (const char *string, size_t length), (string, length))
/* NOLINTEND(bugprone-reserved-identifier) */

static void require(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", what);
    exit(2);
}

static tn_status use_all_of(const tn_model *model, tn_error *error) {
    tn_model_info info = {.size = sizeof info};
    tn_model_get_info(model, &info);
    for (uint64_t i = 0; i < info.metadata_count; i++) {
        const char *key = NULL;
        char *text = NULL;
        TN_TRY(tn_model_get_metadata(model, i, UINT64_MAX, &key, &text, error));
        json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
        require(json || strstr(text, "\\u0000"), text);
        json_decref(json);
        free(text);
    }
    for (uint64_t i = 0; i < info.tensor_count; i++) {
        const tn__tensor *tensor = &model->tensors[i];
        require(tensor->offset <= tensor->file->size && tensor->bytes <= tensor->file->size - tensor->offset,
                "a tensor lies outside its file");
        require(tn__model_find_tensor(model, tensor->name) == tensor, "a tensor is not found by its name");
    }
    return TN_OK;
}

static tn_status attempt(const char *path) {
    tn_model *model = NULL;
    tn_error error = {""};
    tn_status status = strcmp(path, "tiny") == 0 ? tn_model_synthesize(path, "Q4_0", &model, &error)
                                                 : tn_model_open(path, 0, &model, &error);
    require((status == TN_OK) == (model != NULL), "the status and the result disagree");
    if (model)
        status = use_all_of(model, &error);
    require(status == TN_OK || (error.message[0] && !strchr(error.message, '\n')), "the message is not one line");
    tn_model_close(model);
    return status;
}

static long starve(const char *path) {
    for (long spared = 0;; spared++) {
        allocations_left = spared;
        tn_status status = attempt(path);
        bool starved = allocations_left < 0;
        allocations_left = -1;
        require(status == (starved ? TN_ERROR_HOST_MEMORY : TN_OK), "a failed allocation is not reported as one");
        if (!starved)
            return spared;
    }
}

static long truncate_everywhere(const char *path, int descriptor, long size) {
    long refused = 0;
    while (size-- > 0) {
        require(ftruncate(descriptor, size) == 0, "cannot truncate");
        refused += attempt(path) != TN_OK;
    }
    return refused;
}

static uint32_t next_random(void) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(state >> 33);
}

static long mutate(const char *path, int descriptor, const uint8_t *original, long size) {
    static const uint8_t telling[] = {0, 1, 8, 9, 0x7f, 0x80, 0xff, '"', '\\', '-', '9', 'e'};
    long refused = 0;
    for (int round = 0; round < MUTATIONS; round++) {
        require(pwrite(descriptor, original, size, 0) == size, "cannot write");
        for (uint32_t edits = 1 + next_random() % 3; edits > 0; edits--) {
            uint8_t byte = next_random() % 2 ? (uint8_t)next_random() : telling[next_random() % sizeof telling];
            require(pwrite(descriptor, &byte, 1, next_random() % size) == 1, "cannot write");
        }
        refused += attempt(path) != TN_OK;
    }
    return refused;
}

int main(int argc, char **argv) {
    static uint8_t original[LARGEST_FILE];
    if (argc == 3) {
        printf("%ld\n", starve(argv[2]));
        return 0;
    }
    require(argc == 4, "usage: model-stress starve PATH | (truncate | mutate) PATH FILE");
    int descriptor = open(argv[3], O_RDWR);
    long size = read(descriptor, original, sizeof original);
    require(size > 0 && attempt(argv[2]) == TN_OK, "the model is not sound to begin with");
    printf("%ld\n", strcmp(argv[1], "mutate") == 0 ? mutate(argv[2], descriptor, original, size)
                                                   : truncate_everywhere(argv[2], descriptor, size));
    close(descriptor);
    return 0;
}
