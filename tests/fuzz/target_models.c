/* gguf and safetensors: files, as files.c describes them. What opens is read through, planned, and run if it is
 * small. An adapter among the files is put on a sound model. */
#include <limits.h>
#include <unistd.h>

#include "formats/model.h"
#include "fuzz.h"

enum { SAMPLE_BYTES = 4096, MOST_LOGITS = 4096, MOST_BYTES_TO_RUN = 4 << 20 };

static void read_metadata(const tn_model *model, uint64_t count) {
    for (uint64_t i = 0; i < count; i++) {
        const char *key;
        char *text;
        MUST(tn_model_get_metadata(model, i, i % 2 ? 2 : UINT64_MAX, &key, &text, &said));
        REQUIRE(is_json(text, strlen(text)));
        free(text);
    }
}

static void read_tensor(const tn_model *model, const tn__tensor *tensor) {
    static char sample[SAMPLE_BYTES];
    uint64_t count = tensor->bytes < SAMPLE_BYTES ? tensor->bytes : SAMPLE_BYTES;
    REQUIRE(tensor->offset <= tensor->file->size && tensor->bytes <= tensor->file->size - tensor->offset);
    REQUIRE(tn__model_find_tensor(model, tensor->name) == tensor);
    REQUIRE(tn_type_describe(tensor->type).name);
    if (tensor->file->generate && TAKES(tn__file_read(tensor->file, tensor->offset, count, sample, &said)))
        TAKES(tn__file_read(tensor->file, tensor->offset + tensor->bytes - count, count, sample, &said));
}

static bool is_small(const tn_context_info *info) {
    tn_plan_usage usage = {.size = sizeof usage};
    MUST(tn_plan_get_usage(info->plan, 0, &usage, &said));
    return info->output_width <= MOST_LOGITS &&
           usage.weight_bytes + usage.state_bytes + usage.work_bytes <= MOST_BYTES_TO_RUN;
}

static void run(const tn_model *model, const char *adapter) {
    static float logits[MOST_LOGITS];
    tn_context *context;
    tn_context_options options = {.size = sizeof options,
                                  .context_length = 4,
                                  .step_tokens = 1,
                                  .devices = "Reference",
                                  .adapters = &adapter,
                                  .adapter_count = adapter != NULL};
    /* A model that is too large for the machine is refused for lack of memory. */
    if (tn_context_create(usual_registry(), model, &options, &context, &said) != TN_OK)
        return;
    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(context, &info);
    tn_token last = (tn_token)info.vocabulary_size - 1;
    tn_batch batch = {.size = sizeof batch, .count = 1, .tokens = &last, .output_count = 1, .logits = logits};
    if (is_small(&info))
        TAKES(tn_context_decode(context, &batch, &said));
    tn_context_destroy(context);
}

static void use_model(const char *path) {
    tn_model *model;
    tn_model_info info = {.size = sizeof info};
    tn_pooling pooling;
    if (!TAKES(tn_model_open(path, 0, &model, &said)))
        return;
    tn_model_get_info(model, &info);
    read_metadata(model, info.metadata_count);
    for (uint64_t i = 0; i < info.tensor_count; i++)
        read_tensor(model, &model->tensors[i]);
    TAKES(tn_model_get_pooling(model, &pooling, &said));
    run(model, NULL);
    tn_model_close(model);
}

static void use_adapter(const char *path) {
    static tn_model *base;
    if (!base)
        MUST(tn_model_open(fixture_path("model-0"), 0, &base, &said));
    run(base, path);
}

static bool holds(const char *folder, const char *name, char path[PATH_MAX]) {
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX && access(path, F_OK) == 0;
}

void fuzz_gguf(input given) {
    const char *folder = write_files(given);
    char path[PATH_MAX];
    if (holds(folder, "model.gguf", path) || holds(folder, "model-00002-of-00002.gguf", path))
        use_model(path);
    else if (holds(folder, "adapter.gguf", path))
        use_adapter(path);
}

void fuzz_safetensors(input given) {
    const char *folder = write_files(given);
    char path[PATH_MAX];
    if (holds(folder, "adapter_config.json", path))
        use_adapter(folder);
    else
        use_model(folder);
}
