/* Runs a script on a context, and writes the logits that it asks for to a file, as rows of F32.
 *
 *     dump-logits MODEL OUTPUT PLUGIN_FOLDER DEVICE KEY_TYPE VALUE_TYPE STEP_TOKENS THREADS [GPU_LAYERS] < SCRIPT
 *
 * The script is 32-bit integers. Each call in it is: the tokens to keep of those held, the count of new tokens, how
 * many of the last of them give logits, and the new tokens.
 *
 * In the environment, DUMP_DETERMINISTIC turns on TN_CONTEXT_DETERMINISTIC, and DUMP_ADAPTER names an adapter. */
#include <stdlib.h>
#include <tenon/tenon.h>

enum { MODEL = 1, OUTPUT, PLUGIN_FOLDER, DEVICE, KEY_TYPE, VALUE_TYPE, STEP_TOKENS, THREADS, GPU_LAYERS };
enum { MOST_TOKENS = 1024 };

typedef struct parts {
    tn_registry *registry;
    tn_model *model;
    tn_context *context;
    float *logits;
    FILE *output;
} parts;

/* The logits speak of the named device only if it has all the ops, or shares them with one other when asked to. */
static tn_status check_devices(const tn_context *context, char **arguments, tn_error *error) {
    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(context, &info);
    tn_plan_usage usage = {.size = sizeof usage};
    int named = 0, others = 0;
    for (uint32_t i = 0; tn_plan_get_usage(info.plan, i, &usage, NULL) == TN_OK; i++)
        *(strcmp(tn_device_name(usage.device), arguments[DEVICE]) ? &others : &named) += usage.node_count > 0;
    if (!named || others != (arguments[GPU_LAYERS] != NULL))
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "ops went to %d other devices, and %s has %s", others,
                       arguments[DEVICE], named ? "some" : "none");
    return TN_OK;
}

static tn_status open_context(parts *all, char **arguments, tn_context_info *info, tn_error *error) {
    const char *folder = arguments[PLUGIN_FOLDER];
    tn_registry_options plugins = {.size = sizeof plugins, .folders = &folder, .folder_count = 1};
    const char *adapter = getenv("DUMP_ADAPTER");
    tn_context_options options = {.size = sizeof options,
                                  .step_tokens = (uint32_t)strtoul(arguments[STEP_TOKENS], NULL, 10),
                                  .step_outputs = 128,
                                  .thread_count = (uint32_t)strtoul(arguments[THREADS], NULL, 10),
                                  .devices = arguments[DEVICE],
                                  .flags = getenv("DUMP_DETERMINISTIC") ? TN_CONTEXT_DETERMINISTIC : 0,
                                  .adapters = &adapter,
                                  .adapter_count = adapter != NULL,
                                  .gpu_layers = arguments[GPU_LAYERS],
                                  .key_type = arguments[KEY_TYPE],
                                  .value_type = arguments[VALUE_TYPE]};
    TN_TRY(tn_registry_create(&plugins, &all->registry, error));
    TN_TRY(tn_model_open(arguments[MODEL], 0, &all->model, error));
    TN_TRY(tn_context_create(all->registry, all->model, &options, &all->context, error));
    tn_context_get_info(all->context, info);
    return TN_OK;
}

static tn_status dump(parts *all, char **arguments, tn_error *error) {
    tn_context_info info = {.size = sizeof info};
    TN_TRY(open_context(all, arguments, &info, error));
    size_t row_bytes = info.output_width * sizeof(float);
    if (!(all->logits = malloc(MOST_TOKENS * row_bytes)))
        return TN_FAIL_MEMORY(error);
    if (!(all->output = fopen(arguments[OUTPUT], "wb")))
        return TN_FAIL(error, TN_ERROR_IO, "cannot write %s", arguments[OUTPUT]);

    struct {
        uint32_t kept, count, outputs;
    } call;
    tn_token tokens[MOST_TOKENS];
    while (fread(&call, sizeof call, 1, stdin) == 1) {
        if (call.count > MOST_TOKENS || fread(tokens, sizeof *tokens, call.count, stdin) != call.count)
            return TN_FAIL(error, TN_ERROR_INVALID, "a call in the script is too long or cut short");
        tn_batch batch = {.size = sizeof batch,
                          .count = call.count,
                          .tokens = tokens,
                          .output_count = call.outputs,
                          .logits = all->logits};
        TN_TRY(tn_sequence_remove(all->context, 0, (int32_t)call.kept, TN_NO_END, error));
        TN_TRY(tn_context_decode(all->context, &batch, error));
        if (fwrite(all->logits, row_bytes, call.outputs, all->output) != call.outputs)
            return TN_FAIL(error, TN_ERROR_IO, "cannot write %s", arguments[OUTPUT]);
    }
    return check_devices(all->context, arguments, error);
}

int main(int count, char **arguments) {
    if (count != GPU_LAYERS && count != GPU_LAYERS + 1)
        return 2;
    parts all = {0};
    tn_error error;
    tn_status status = dump(&all, arguments, &error);
    if (status != TN_OK)
        fprintf(stderr, "%s\n", error.message);
    int unwritten = all.output && fclose(all.output) != 0;
    free(all.logits);
    tn_context_destroy(all.context);
    tn_model_close(all.model);
    tn_registry_destroy(all.registry);
    return status != TN_OK || unwritten;
}
