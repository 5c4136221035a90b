/* usage: cpu-check FOLDER [first|quick|full FILTER]
 * Prints the CPU plugin that is chosen from the folder, and then runs cases of the conformance suite on it, with a
 * line for each; `first` takes one case of each op and type. It is the part of `tenon check` that needs no other
 * library, and so can be built for any target.
 */
#include <stdbool.h>
#include <stdio.h>
#include <tenon/conformance.h>
#include <tenon/registry.h>

static tn_status run_cases(const tn_check_options *options, bool only_first, tn_error *error) {
    tn_check *check;
    TN_TRY(tn_check_create(options, &check, error));
    for (uint32_t i = 0; tn_check_name(check, i); i++) {
        const char *name = tn_check_name(check, i);
        bool seen = false;
        for (uint32_t before = 0; only_first && before < i; before++)
            seen |= strncmp(name, tn_check_name(check, before), (size_t)(strrchr(name, '/') - name) + 1) == 0;
        if (seen)
            continue;
        tn_check_result result = {.size = sizeof result};
        tn_status status = tn_check_run(check, i, &result, error);
        printf("%s: %s\n", name, status != TN_OK ? error->message : result.declined ? "declined" : "passed");
    }
    tn_check_destroy(check);
    return TN_OK;
}

static void find_plugins(const tn_registry *registry, tn_check_options *options) {
    tn_candidate_info info = {.size = sizeof info};
    for (uint32_t i = 0; tn_registry_get_candidate(registry, i, &info, NULL) == TN_OK; i++) {
        if (strcmp(info.name, "reference") == 0)
            options->reference = info.path;
        if (strncmp(info.name, "cpu-", 4) == 0 && strcmp(info.status, "loaded") == 0) {
            options->plugin = info.path;
            puts(info.name);
        }
    }
}

int main(int count, char **arguments) {
    if (count != 2 && count != 4)
        return 2;
    const char *folder = arguments[1];
    tn_registry_options search = {.size = sizeof search, .folder_count = 1, .folders = &folder};
    tn_check_options options = {.size = sizeof options, .device = "CPU"};
    tn_registry *registry = NULL;
    tn_error error;
    tn_status status = tn_registry_create(&search, &registry, &error);
    if (status == TN_OK)
        find_plugins(registry, &options);
    if (status == TN_OK && count == 4) {
        options.suite = strcmp(arguments[2], "full") == 0 ? TN_CHECK_FULL : TN_CHECK_QUICK;
        options.filter = arguments[3];
        status = run_cases(&options, strcmp(arguments[2], "first") == 0, &error);
    }
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    tn_registry_destroy(registry);
    return status != TN_OK;
}
