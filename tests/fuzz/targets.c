/* One program holds all the targets, and runs the one that it is told to. */
#include <jansson.h>

#include "fuzz.h"

static const struct target {
    const char *name;
    void (*run)(input given);
    bool reads_json;
} targets[] = {
    {"gguf", fuzz_gguf, false},
    {"safetensors", fuzz_safetensors, true},
    {"vocabulary", fuzz_vocabulary, true},
    {"text", fuzz_text, false},
    {"jinja", fuzz_jinja, false},
    {"chat", fuzz_chat, true},
    {"replies", fuzz_replies, true},
    {"gbnf", fuzz_gbnf, false},
    {"schema", fuzz_schema, true},
    {"state", fuzz_state, false},
    {"requests", fuzz_requests, true},
};

static const struct target *chosen;

/* libFuzzer passes over flags that begin with two dashes. */
static const char *flag(char **arguments, const char *name) {
    for (; *arguments; arguments++)
        if (strncmp(*arguments, name, strlen(name)) == 0)
            return *arguments + strlen(name);
    return "";
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count;
    const char *name = flag(*arguments, "--target="), *fixtures = flag(*arguments, "--fixtures=");
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++)
        if (strcmp(targets[i].name, name) == 0)
            chosen = &targets[i];
    if (!chosen || !*fixtures) {
        fputs("give --target=NAME and --fixtures=FOLDER, as tests/fuzz/run.py does\n", stderr);
        exit(2);
    }
    json_object_seed(1);
    set_fixtures(fixtures);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    chosen->run((input){(const char *)data, size});
    return 0;
}

bool target_reads_json(void) {
    return chosen->reads_json;
}
