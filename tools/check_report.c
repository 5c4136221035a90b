/* The tables and lines that `tenon check` prints. */
#include "check.h"

static void print_text(const json_t *object, const char *key, size_t width) {
    print_safely(stdout, text_at(object, key), strlen(text_at(object, key)), width);
}

void print_failure(const json_t *device, const json_t *result) {
    fputs("FAILED ", stdout);
    print_text(device, "name", 0);
    printf(" %s: ", text_at(result, "name"));
    print_text(result, "message", 0);
    putchar('\n');
}

void print_speed(const json_t *device, const json_t *result) {
    print_text(device, "name", 10);
    printf("%-48s %10.1f us %8.1f GB/s %9.1f GOP/s\n", text_at(result, "name"),
           json_number_value(json_object_get(result, "seconds")) * 1e6,
           json_number_value(json_object_get(result, "bytes_per_second")) / 1e9,
           json_number_value(json_object_get(result, "operations_per_second")) / 1e9);
}

#define NAME_OF(name, ...) #name,
static const char *const op_names[] = {TN_OPS(NAME_OF)}, *const type_names[] = {TN_TYPES(NAME_OF)};
enum { OP_COUNT = sizeof op_names / sizeof *op_names, TYPE_COUNT = sizeof type_names / sizeof *type_names };

/* Empty if the op has no such type. */
static const char *cell(const json_t *cases, size_t op, size_t type) {
    char name[80];
    snprintf(name, sizeof name, "%s/%s", op_names[op], type_names[type]);
    for (size_t i = 0; i < json_array_size(cases); i++)
        if (strcmp(text_at(json_array_get(cases, i), "name"), name) == 0)
            return strcmp(text_at(json_array_get(cases, i), "outcome"), "passed") == 0 ? "yes" : "no";
    return "";
}

/* A type that the device takes in no op has no column. */
void print_matrix(const json_t *device) {
    const json_t *cases = json_object_get(device, "cases");
    int widths[TYPE_COUNT] = {0};
    print_text(device, "name", 14);
    for (size_t type = 0; type < TYPE_COUNT; type++) {
        for (size_t op = 0; op < OP_COUNT && !widths[type]; op++)
            if (type == 0 || strcmp(cell(cases, op, type), "yes") == 0)
                widths[type] = printf("  %s", type_names[type]);
    }
    putchar('\n');
    for (size_t op = 0; op < OP_COUNT; op++) {
        printf("%-14s", op_names[op]);
        int width = 0;
        for (size_t type = 0; type < TYPE_COUNT; type++) {
            width += widths[type];
            if (widths[type] && *cell(cases, op, type))
                width -= printf("%*s", width, cell(cases, op, type));
        }
        putchar('\n');
    }
}
