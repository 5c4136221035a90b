/* The sound models, vocabularies and templates that seeds.py wrote, for the targets to use their input with. */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz.h"

static const char *fixtures;

void set_fixtures(const char *folder) {
    fixtures = folder;
}

const char *fixture_path(const char *format, ...) {
    static char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/", fixtures);
    REQUIRE(length < PATH_MAX / 2);
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(path + length, sizeof path - (size_t)length, format, arguments);
    va_end(arguments);
    return path;
}

uint32_t count_fixtures(const char *kind) {
    uint32_t count = 0;
    while (access(fixture_path("%s-%u", kind, count), F_OK) == 0)
        count++;
    REQUIRE(count > 0 && count <= UINT8_MAX);
    return count;
}

input read_file(const char *path) {
    struct stat facts;
    FILE *file = fopen(path, "rbe");
    if (!file || fstat(fileno(file), &facts) != 0)
        broken(__FILE__, __LINE__, "the file can be read", path);
    size_t length = (size_t)facts.st_size;
    char *data = malloc(length ? length : 1);
    REQUIRE(data && fread(data, 1, length, file) == length);
    fclose(file);
    return (input){data, length};
}

tn_tokenizer *open_tokenizer(const char *path) {
    tn_model *model;
    tn_tokenizer *tokenizer;
    MUST(tn_model_open(path, TN_MODEL_NO_WEIGHTS, &model, &said));
    MUST(tn_tokenizer_create(model, &tokenizer, &said));
    tn_model_close(model);
    return tokenizer;
}

const tn_tokenizer *usual_tokenizer(void) {
    static tn_tokenizer *tokenizer;
    if (!tokenizer)
        tokenizer = open_tokenizer(fixture_path("usual"));
    return tokenizer;
}

const tn_registry *usual_registry(void) {
    static tn_registry *registry;
    if (!registry) {
        const char *folder = fixture_path("plugins");
        tn_registry_options options = {.size = sizeof options, .folders = &folder, .folder_count = 1};
        MUST(tn_registry_create(&options, &registry, &said));
    }
    return registry;
}
