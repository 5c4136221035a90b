/* Drives runtime/formats for the Python tests. A refusal prints its message to stderr and exits with 1.
 *
 *   model-probe open PATH | vocabulary PATH   the model as JSON, opened with or without its weights
 *   model-probe shape SHAPE TYPE              the same for a synthetic model
 *   model-probe save SHAPE TYPE PATH
 *   model-probe read PATH TENSOR              the tensor's bytes in hexadecimal
 *   model-probe json FOLDER NAME              the file as standard JSON
 *   model-probe types                         the table of types as JSON
 */
#include <inttypes.h>
#include <stdlib.h>

#include "formats/model.h"

enum { ARRAY_LIMIT = 8 };

static tn_status print_metadata(const tn_model *model, uint64_t count, tn_error *error) {
    for (uint64_t i = 0; i < count; i++) {
        const char *key = NULL;
        char *json = NULL;
        TN_TRY(tn_model_get_metadata(model, i, ARRAY_LIMIT, &key, &json, error));
        printf("%s\"%s\":%s", i ? "," : "", key, json);
        free(json);
    }
    return TN_OK;
}

static tn_status print_tensors(const tn_model *model, uint64_t count, tn_error *error) {
    for (uint64_t i = 0; i < count; i++) {
        tn_tensor_info tensor = {.size = sizeof tensor};
        TN_TRY(tn_model_get_tensor(model, i, &tensor, error));
        printf("%s\"%s\":{\"type\":\"%s\",\"bytes\":%" PRIu64 ",\"offset\":%" PRIu64 ",\"shape\":[", i ? "," : "",
               tensor.name, tn_type_describe(tensor.type).name, tensor.bytes, model->tensors[i].offset);
        for (uint32_t axis = 0; axis < tensor.rank; axis++)
            printf("%s%" PRIu64, axis ? "," : "", tensor.dims[axis]);
        printf("]}");
    }
    return TN_OK;
}

static tn_status print_model(const tn_model *model, tn_error *error) {
    tn_model_info info = {.size = sizeof info};
    tn_model_get_info(model, &info);
    printf("{\"format\":\"%s\",\"family\":\"%s\",\"files\":%" PRIu32 ",\"parameters\":%" PRIu64
           ",\"bytes\":%" PRIu64 ",\"metadata\":{",
           info.format, info.family, info.file_count, info.parameter_count, info.weight_bytes);
    TN_TRY(print_metadata(model, info.metadata_count, error));
    printf("},\"tensors\":{");
    TN_TRY(print_tensors(model, info.tensor_count, error));
    printf("}}\n");
    return TN_OK;
}

static tn_status print_bytes(const tn_model *model, const char *name, tn_error *error) {
    const tn__tensor *tensor = NULL;
    TN_TRY(tn__model_need_tensor(model, name, &tensor, error));
    for (uint64_t done = 0; done < tensor->bytes;) {
        uint8_t chunk[4096];
        uint64_t count = tensor->bytes - done < sizeof chunk ? tensor->bytes - done : sizeof chunk;
        TN_TRY(tn__file_read(tensor->file, tensor->offset + done, count, chunk, error));
        for (uint64_t i = 0; i < count; i++)
            printf("%02x", chunk[i]);
        done += count;
    }
    return TN_OK;
}

static tn_status print_json(const char *folder, const char *name, tn_error *error) {
    json_t *json = NULL;
    TN_TRY(tn__json_load(folder, name, &json, error));
    json_dumpf(json, stdout, JSON_COMPACT);
    json_decref(json);
    return TN_OK;
}

static tn_status print_types(void) {
    const char *separator = "{";
    for (tn_type type = 0; type < 256; type++) {
        tn_type_info info = tn_type_describe(type);
        if (!info.name)
            continue;
        printf("%s\"%s\":[%" PRIu32 ",%" PRIu32 ",%" PRIu32 "]", separator, info.name, type, info.block_length,
               info.block_bytes);
        separator = ",";
    }
    printf("}\n");
    return TN_OK;
}

static tn_status obey(int count, char **words, tn_model **model, tn_error *error) {
    if (count == 1 && strcmp(words[0], "types") == 0)
        return print_types();
    if (count == 2) {
        TN_TRY(
            tn_model_open(words[1], strcmp(words[0], "vocabulary") == 0 ? TN_MODEL_NO_WEIGHTS : 0, model, error));
        return print_model(*model, error);
    }
    if (count == 3 && strcmp(words[0], "json") == 0)
        return print_json(words[1], words[2], error);
    if (count == 3 && strcmp(words[0], "read") == 0) {
        TN_TRY(tn_model_open(words[1], 0, model, error));
        return print_bytes(*model, words[2], error);
    }
    if (count < 3)
        return TN_FAIL(error, TN_ERROR_INVALID, "too few arguments; model_probe.c lists the commands");
    TN_TRY(tn_model_synthesize(words[1], words[2], model, error));
    return count == 3 ? print_model(*model, error) : tn_model_save(*model, words[3], NULL, NULL, error);
}

int main(int argc, char **argv) {
    tn_model *model = NULL;
    tn_error error;
    tn_status status = obey(argc - 1, argv + 1, &model, &error);
    tn_model_close(model);
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != TN_OK;
}
