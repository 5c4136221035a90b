/* registry-driver [select NAMES | recall KEY | remember KEY NOTE | fill COUNT]...
 * Makes the default registry and prints a line for each `select` and `recall`. Notes are the first device's. */
#include <stdlib.h>
#include <tenon/registry.h>

static void print_log(void *user, tn_log_level level, const char *line) {
    (void)user;
    if (level <= TN_LOG_INFO)
        fprintf(stderr, "%s\n", line);
}

static void print_selection(const tn_registry *registry, const char *names) {
    tn_device *devices[TN_MAX_DEVICES];
    uint32_t count;
    tn_error line = {""};
    if (tn_registry_select(registry, strcmp(names, "-") == 0 ? NULL : names, devices, TN_MAX_DEVICES, &count,
                           &line) == TN_OK)
        for (uint32_t i = 0; i < count; i++)
            tn_error_append(&line, " ", tn_device_name(devices[i]));
    puts(line.message);
}

int main(int count, char **arguments) {
    tn_registry *registry;
    tn_error text;
    if (tn_registry_create(&(tn_registry_options){.size = sizeof(tn_registry_options), .log = print_log}, &registry,
                           &text) != TN_OK) {
        fprintf(stderr, "%s\n", text.message);
        return 1;
    }
    const tn_device *device = tn_registry_device(registry, 0);
    for (int i = 1; i + 1 < count; i += 2) {
        const char *verb = arguments[i], *operand = arguments[i + 1];
        if (strcmp(verb, "select") == 0)
            print_selection(registry, operand);
        if (strcmp(verb, "recall") == 0)
            puts(tn_device_recall(device, operand, &text) ? text.message : "(nothing)");
        if (strcmp(verb, "remember") == 0)
            tn_device_remember(device, operand, arguments[++i + 1]);
        for (long left = strcmp(verb, "fill") == 0 ? strtol(operand, NULL, 10) : 0; left > 0; left--) {
            tn_error_set(&text, "key%ld", left);
            tn_device_remember(device, text.message, "filler");
        }
    }
    tn_registry_destroy(registry);
    return 0;
}
