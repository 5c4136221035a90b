#include "job.h"

#include <stdlib.h>

tn_status pull_model(job *self, const char *name, tn_error *error) {
    tn_hub_options hub = {.size = sizeof hub,
                          .offline = self->options.offline,
                          .file = self->options.repository_file,
                          .token = self->options.token,
                          .progress = show_progress,
                          .log = log_line};
    return tn_hub_pull(name, &hub, &self->pulled_path, error);
}

tn_status open_model(job *self, uint32_t flags, tn_error *error) {
    const options *given = &self->options;
    if ((given->model != NULL) + (given->repository != NULL) + (given->operand != NULL) != 1)
        return TN_FAIL(error, WRONG_CALL, "name one model, with -m PATH or -hf OWNER/REPO");
    if (given->repository_file && !given->repository)
        return TN_FAIL(error, WRONG_CALL, "-hff names a file of the repository that -hf names");
    if (given->repository)
        TN_TRY(pull_model(self, given->repository, error));
    const char *path = given->repository ? self->pulled_path : given->model ? given->model : given->operand;
    return tn_model_open(path, flags, &self->model, error);
}

tn_status open_context(job *self, uint32_t length, uint32_t step_outputs, uint32_t thread_count, tn_error *error) {
    const options *given = &self->options;
    tn_context_options context = {
        .size = sizeof context,
        .context_length = length,
        .step_tokens =
            (uint32_t)(given->batch && given->batch < given->step_tokens ? given->batch : given->step_tokens),
        .step_outputs = step_outputs,
        .thread_count = thread_count,
        .devices = given->devices,
        .key_type = given->key_type,
        .value_type = given->value_type,
        .progress = show_progress};
    if (!self->registry)
        TN_TRY(open_registry(self, error));
    tn_context_destroy(self->context);
    TN_TRY(tn_context_create(self->registry, self->model, &context, &self->context, error));
    self->info.size = sizeof self->info;
    tn_context_get_info(self->context, &self->info);
    free(self->logits);
    self->logits = malloc((size_t)step_outputs * self->info.vocabulary_size * sizeof *self->logits);
    return self->logits ? TN_OK : TN_FAIL_MEMORY(error);
}

uint32_t threads_of(const tn_device *device, uint32_t asked) {
    tn_device_info info = {.size = sizeof info};
    tn_device_get_info(device, &info, NULL);
    return asked && info.device_class == TN_DEVICE_CPU ? asked : info.thread_count;
}

tn_device *main_device(const job *self) {
    tn_plan_usage usage = {.size = sizeof usage}, busiest = {0};
    for (uint32_t i = 0; tn_plan_get_usage(self->info.plan, i, &usage, NULL) == TN_OK; i++)
        if (i == 0 || usage.weight_bytes > busiest.weight_bytes)
            busiest = usage;
    return busiest.device;
}

tn_status load_context(job *self, tn_error *error) {
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t i = 0; tn_plan_get_usage(self->info.plan, i, &usage, NULL) == TN_OK; i++) {
        if (usage.node_count == 0)
            continue;
        const char *name = tn_device_name(usage.device);
        say(TN_LOG_INFO, "%s (%s): %s of weights, up to %s of cache for %u tokens, %s to work in", name,
            tn_device_plugin(usage.device), format_size(usage.weight_bytes).text,
            format_size(usage.state_bytes).text, self->info.context_length, format_size(usage.work_bytes).text);
        if (i > 0)
            say(TN_LOG_WARNING, "%u ops run on %s, as the devices before it decline them", usage.node_count, name);
    }
    return tn_context_load(self->context, error);
}

tn_status tokenize_text(job *self, uint32_t flags, tn_error *error) {
    TN_TRY(tn_tokenizer_create(self->model, &self->tokenizer, error));
    return tn_tokenize(self->tokenizer, self->text, self->text_length, flags, &self->tokens, &self->token_count,
                       error);
}

void close_job(job *self) {
    tn_context_destroy(self->context);
    tn_tokenizer_destroy(self->tokenizer);
    tn_model_close(self->model);
    tn_registry_destroy(self->registry);
    free(self->pulled_path);
    free(self->text);
    free(self->tokens);
    free(self->logits);
}
