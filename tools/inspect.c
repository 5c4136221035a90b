#include <inttypes.h>
#include <stdlib.h>

#include "job.h"

enum { ITEMS_SHOWN = 8, ITEMS_IN_JSON = 256, VALUE_COLUMNS = 100, NAME_COLUMNS = 44 };

static tn_status print_metadata(const job *self, uint64_t index, tn_error *error) {
    const char *key;
    char *value;
    TN_TRY(tn_model_get_metadata(self->model, index, ITEMS_SHOWN, &key, &value, error));
    size_t length = strlen(value),
           shown = length > VALUE_COLUMNS && !self->options.verbose ? VALUE_COLUMNS : length;
    while ((value[shown] & 0xc0) == 0x80)
        shown--;
    fputs("  ", stdout);
    print_safely(stdout, key, strlen(key), NAME_COLUMNS);
    putchar(' ');
    print_safely(stdout, value, shown, 0);
    puts(shown < length ? "..." : "");
    free(value);
    return TN_OK;
}

static void print_tensor(const tn_tensor_info *tensor) {
    fputs("  ", stdout);
    print_safely(stdout, tensor->name, strlen(tensor->name), NAME_COLUMNS);
    printf(" %-7s %10s  ", tn_type_describe(tensor->type).name, tn_format_size(tensor->bytes).text);
    for (uint32_t d = 0; d < tensor->rank; d++)
        printf("%s%" PRIu64, d ? " x " : "", tensor->dims[d]);
    putchar('\n');
}

static tn_status print_text(const job *self, const tn_model_info *info, tn_error *error) {
    printf("Format      %s, in %u file%s\nFamily      ", info->format, info->file_count,
           info->file_count == 1 ? "" : "s");
    print_safely(stdout, info->family, strlen(info->family), 0);
    printf("\nParameters  %" PRIu64 ", in %" PRIu64 " tensors\nWeights     %s", info->parameter_count,
           info->tensor_count, tn_format_size(info->weight_bytes).text);
    if (info->parameter_count)
        printf(", %.2f bits each", 8.0 * (double)info->weight_bytes / (double)info->parameter_count);
    puts("\n\nMetadata");
    for (uint64_t i = 0; i < info->metadata_count; i++)
        TN_TRY(print_metadata(self, i, error));
    puts(info->tensor_count ? "\nTensors" : "\nTensors: none");
    tn_tensor_info tensor = {.size = sizeof tensor};
    for (uint64_t i = 0; tn_model_get_tensor(self->model, i, &tensor, NULL) == TN_OK; i++)
        print_tensor(&tensor);
    return TN_OK;
}

/* The values arrive as JSON text, and may hold integers that Jansson cannot, so this writes its own punctuation. */
static tn_status print_json_text(const char *before, const char *text, const char *after, tn_error *error) {
    json_t *json = json_text(text);
    if (!json)
        return TN_FAIL_MEMORY(error);
    fputs(before, stdout);
    json_dumpf(json, stdout, JSON_ENCODE_ANY);
    fputs(after, stdout);
    json_decref(json);
    return TN_OK;
}

static tn_status print_as_json(const job *self, const tn_model_info *info, tn_error *error) {
    TN_TRY(print_json_text("{\n  \"family\": ", info->family, ",\n", error));
    printf("  \"format\": \"%s\",\n  \"files\": %u,\n  \"parameters\": %" PRIu64 ",\n  \"bytes\": %" PRIu64
           ",\n  \"metadata\": {",
           info->format, info->file_count, info->parameter_count, info->weight_bytes);
    for (uint64_t i = 0; i < info->metadata_count; i++) {
        const char *key;
        char *value;
        TN_TRY(tn_model_get_metadata(self->model, i, self->options.verbose ? UINT64_MAX : ITEMS_IN_JSON, &key,
                                     &value, error));
        tn_status status = print_json_text(i ? ",\n    " : "\n    ", key, ": ", error);
        fputs(value, stdout);
        free(value);
        TN_TRY(status);
    }
    fputs("\n  },\n  \"tensors\": [", stdout);
    tn_tensor_info tensor = {.size = sizeof tensor};
    for (uint64_t i = 0; tn_model_get_tensor(self->model, i, &tensor, NULL) == TN_OK; i++) {
        TN_TRY(print_json_text(i ? ",\n    {\"name\": " : "\n    {\"name\": ", tensor.name, ", ", error));
        printf("\"type\": \"%s\", \"bytes\": %" PRIu64 ", \"shape\": [", tn_type_describe(tensor.type).name,
               tensor.bytes);
        for (uint32_t d = 0; d < tensor.rank; d++)
            printf("%s%" PRIu64, d ? ", " : "", tensor.dims[d]);
        fputs("]}", stdout);
    }
    puts("\n  ]\n}");
    return TN_OK;
}

tn_status inspect_command(job *self, tn_error *error) {
    TN_TRY(open_model(self, 0, error));
    tn_model_info info = {.size = sizeof info};
    tn_model_get_info(self->model, &info);
    return self->options.json ? print_as_json(self, &info, error) : print_text(self, &info, error);
}
