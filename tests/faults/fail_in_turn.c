/* fail-in-turn model=PATH saved=PATH [convert] [adapter=PATH] [plugin=PATH devices=LIST split=LIST] [call=NAME]
 *              [first=N] [every=N]
 *
 * Goes through a story again and again, failing its first allocation, then its second, and so on. With `call` it
 * fails the calls of that function of the first mock device instead, and with `every` only one in so many from the
 * `first`. A step that fails must say why, and work when it is made again; the story must give the same bytes and
 * leave nothing behind. Prints the name of the step that failed each time, or "none" if the fault was absorbed. */
#include <fcntl.h>
#include <jansson.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "allocator.h"
#include "stories.h"

enum { MOST_DESCRIPTORS = 64 };

static char **arguments;
static long number;
static atomic_bool injected;
/* Short of memory, the CPU gave up packing the weights. It then computes in F32, which gives other bits. */
static atomic_bool unpacked;

/* What follows `name` in the argument that starts with it, or NULL. */
static const char *argument(const char *name) {
    for (char **at = arguments + 1; *at; at++)
        if (strncmp(*at, name, strlen(name)) == 0)
            return *at + strlen(name);
    return NULL;
}

static long count_for(const char *name) {
    return argument(name) ? strtol(argument(name), NULL, 10) : 1;
}

static void require(bool condition, const char *subject, const char *complaint) {
    if (condition)
        return;
    allocations_to_failure = 0;
    fprintf(stderr, "fault %ld: %s: %s\n", number, subject, complaint);
    fflush(stdout);
    _Exit(2);
}

static void read_log(void *user, tn_log_level level, const char *line) {
    (void)user, (void)level;
    require(!strstr(line, "breach"), "the mock", line);
    require(!strstr(line, "wrongly"), "the self-test", line);
    if (strstr(line, "injected"))
        injected = true;
    if (strstr(line, "read from the file"))
        unpacked = true;
}

/* Work that another device loses must not go to the CPU, which gives other bits. */
static tn_registry *create_registry(void) {
    const char *file = argument("plugin="), *call = argument("call=");
    tn_registry_options options = {.size = sizeof options,
                                   .files = &file,
                                   .file_count = file != NULL,
                                   .log = read_log,
                                   .disabled = &(const char *){"cpu"},
                                   .disabled_count = !argument("devices=CPU")};
    char settings[64];
    if (call && number)
        snprintf(settings, sizeof settings, "fail=%s:%ld;", call, number);
    else
        snprintf(settings, sizeof settings, "%s", call ? ";" : "async=0;async=0");
    setenv("TENON_MOCK", settings, 1);
    tn_registry *registry;
    tn_error error;
    tn_status status = tn_registry_create(&options, &registry, &error);
    require(status == TN_OK || (call && strstr(error.message, "told to fail")), "the registry", error.message);
    return status == TN_OK ? registry : NULL;
}

/* When the buffer for a token cannot double, Jansson 2.14 drops a byte and goes on, and no caller can tell. So
 * allocations of those sizes are spared. */
static void *allocate_for_json(size_t bytes) {
    long left = allocations_to_failure;
    if (bytes < 32 || bytes & (bytes - 1))
        return malloc(bytes);
    allocations_to_failure = 0;
    void *volatile memory = malloc(bytes);
    allocations_to_failure = left;
    return memory;
}

static int count_descriptors(void) {
    int count = 0;
    for (int i = 0; i < MOST_DESCRIPTORS; i++)
        count += fcntl(i, F_GETFD) != -1;
    return count;
}

/* A load that runs out of memory tries to make do with less, and then tells why it cannot. */
static bool is_explained(tn_status status, const char *message) {
    if (strstr(message, "does not fit"))
        return true;
    return argument("call=") ? strcasestr(message, "mock") && strstr(message, "told to fail")
                             : status == TN_ERROR_HOST_MEMORY && strstr(message, "memory");
}

/* Gives the name of the step that failed. */
static const char *go_through(story *self) {
    const char *failed = NULL;
    for (const step *each = argument("convert") ? converting : running; each->name; each++) {
        tn_error error = {""};
        tn_status status = each->call(self, &error);
        if (status == TN_OK)
            continue;
        require(number && !failed, each->name, error.message);
        require(is_explained(status, error.message), each->name, error.message);
        failed = each->name;
        require(each->call(self, &error) == TN_OK, "the second try", error.message);
    }
    return failed ? failed : "none";
}

/* Whether the story got as far as the fault. Number 0 is none, and sets the digest that is `expected`. */
static bool attempt(const tn_registry *registry, uint64_t *expected) {
    story self = {.model_path = argument("model="),
                  .adapter_path = argument("adapter="),
                  .saved_path = argument("saved="),
                  .devices = argument("devices="),
                  .split = argument("split="),
                  .registry = registry};
    bool fails_allocation = !argument("call=");
    long live = live_allocations;
    int descriptors = count_descriptors();
    allocations_to_failure = fails_allocation ? number : 0;
    const char *failed = go_through(&self);
    end_story(&self);
    OPENSSL_thread_stop(); /* libcrypto keeps its last errors */
    bool struck = fails_allocation ? allocations_to_failure <= 0 : injected;
    allocations_to_failure = 0;
    if (!number) {
        *expected = self.digest;
        return true;
    }
    require(self.digest == *expected || (unpacked && argument("devices=CPU")), failed, "the results differ");
    require(count_descriptors() == descriptors, failed, "a file is left open");
    require(!fails_allocation || live_allocations <= live, failed, "memory leaks");
    if (struck)
        puts(failed);
    return struck;
}

int main(int count, char **given) {
    (void)count;
    arguments = given;
    require(argument("model=") && argument("saved="), "the call", "it needs model= and saved=");
    json_set_alloc_funcs(allocate_for_json, free);
    uint64_t expected = 0;
    tn_registry *registry = NULL;
    for (bool struck = true; struck; number += count_for(number ? "every=" : "first=")) {
        injected = unpacked = false;
        if (!registry || argument("call=")) {
            tn_registry_destroy(registry);
            registry = create_registry();
        }
        if (registry)
            struck = attempt(registry, &expected);
        else
            puts("registry");
    }
    tn_registry_destroy(registry);
    return 0;
}
