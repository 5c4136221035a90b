#include "job.h"

#include <math.h>
#include <stdlib.h>

tn_status pull_model(job *self, const char *name, tn_error *error) {
    tn_hub_options hub = {.size = sizeof hub,
                          .flags = self->options.offline ? TN_HUB_OFFLINE : 0,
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
    if (!given->type || flags & TN_MODEL_NO_WEIGHTS)
        return tn_model_open(path, flags, &self->model, error);
    tn_convert_options wanted = {.size = sizeof wanted,
                                 .type = given->type,
                                 .thread_count = given->threads > 0 ? (uint32_t)given->threads : 0,
                                 .log = log_line};
    tn_status status = tn_model_convert(path, &wanted, &self->model, error);
    return status == TN_ERROR_INVALID ? WRONG_CALL : status;
}

tn_status open_subject(job *self, tn_error *error) {
    const options *given = &self->options;
    if (!given->shape && given->save)
        return TN_FAIL(error, WRONG_CALL, "--save goes with --shape");
    if (!given->shape == (!given->model && !given->repository))
        return TN_FAIL(error, WRONG_CALL, "name one model, with -m PATH, -hf OWNER/REPO or --shape NAME");
    if (!given->shape)
        return open_model(self, 0, error);
    return tn_model_synthesize(given->shape, given->type ? given->type : "Q4_K_M", &self->model, error);
}

/* NULL for an empty list. */
static tn_status join(const text_list *list, char **joined, tn_error *error) {
    size_t length = 0;
    if (list->count == 0 || *joined)
        return TN_OK;
    for (uint32_t i = 0; i < list->count; i++)
        length += strlen(list->items[i]) + 1;
    char *end = *joined = malloc(length);
    for (uint32_t i = 0; end && i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), list->items[i]);
    return end ? TN_OK : TN_FAIL_MEMORY(error);
}

/* Each value of the two flags is a list with commas. A scale follows the last colon. */
static tn_status list_adapters(job *self, tn_error *error) {
    const options *given = &self->options;
    TN_TRY(join(&given->adapters, &self->adapter_lists[0], error));
    TN_TRY(join(&given->scaled_adapters, &self->adapter_lists[1], error));
    for (int scaled = 0; scaled < 2; scaled++)
        for (char *rest = self->adapter_lists[scaled], *path; (path = strsep(&rest, ","));) {
            char *colon = scaled ? strrchr(path, ':') : NULL, *end = NULL;
            float scale = colon ? strtof(colon + 1, &end) : 1;
            if (scaled && (!colon || end == colon + 1 || *end || !isfinite(scale)))
                return TN_FAIL(error, WRONG_CALL, "--lora-scaled: \"%s\" is not of the form PATH:0.5", path);
            if (colon)
                *colon = '\0';
            if (!*path || self->adapter_count == MOST_ADAPTERS)
                return TN_FAIL(error, WRONG_CALL, "--lora: name from 1 to %d adapters, with commas between",
                               MOST_ADAPTERS);
            self->adapters[self->adapter_count] = path;
            self->adapter_scales[self->adapter_count++] = scale;
        }
    return TN_OK;
}

tn_context_options usual_context(const job *self) {
    const options *given = &self->options;
    return (tn_context_options){.context_length = (uint32_t)given->context_length,
                                .sequence_count = (uint32_t)given->sequence_count,
                                .best_count = BEST_COUNT,
                                .thread_count = given->threads > 0 ? (uint32_t)given->threads : 0};
}

static int32_t follow_load(void *user, const char *what, uint64_t done, uint64_t total) {
    const job *self = user;
    return self->abandoned || show_progress(NULL, what, done, total);
}

tn_status open_context(job *self, tn_context_options wanted, tn_error *error) {
    const options *given = &self->options;
    TN_TRY(join(&given->overrides, &self->overrides, error));
    TN_TRY(join(&given->device_memory, &self->device_memory, error));
    if (!self->adapter_count)
        TN_TRY(list_adapters(self, error));
    TN_TRY(open_trace(self, error));
    tn_context_options context = {
        .size = sizeof context,
        .context_length = wanted.context_length,
        .sequence_count = wanted.sequence_count,
        .step_tokens =
            (uint32_t)(given->batch && given->batch < given->step_tokens ? given->batch : given->step_tokens),
        .step_outputs = wanted.step_outputs,
        .best_count = wanted.best_count,
        .thread_count = wanted.thread_count,
        .devices = given->devices,
        .key_type = given->key_type,
        .value_type = given->value_type,
        .flags = wanted.flags | (given->deterministic ? TN_CONTEXT_DETERMINISTIC : 0) |
                 (given->cache_on_cpu ? TN_CONTEXT_CACHE_ON_CPU : 0) |
                 (given->require_gpu ? TN_CONTEXT_REQUIRE_GPU : 0) |
                 (given->no_streaming ? TN_CONTEXT_NO_STREAMING : 0),
        .gpu_layers = given->gpu_layers,
        .tensor_split = given->tensor_split,
        .overrides = self->overrides,
        .device_memory = self->device_memory,
        .fit_target = given->fit_target,
        .cpu_expert_layers = given->cpu_experts ? UINT32_MAX : (uint32_t)given->cpu_expert_layers,
        .adapters = self->adapters,
        .adapter_scales = self->adapter_scales,
        .adapter_count = self->adapter_count,
        .progress = follow_load,
        .progress_user = self,
        .trace = self->trace ? write_trace_event : NULL,
        .trace_user = self->trace};
    if (!self->registry)
        TN_TRY(open_registry(self, error));
    tn_context_destroy(self->context);
    tn_status status = tn_context_create(self->registry, self->model, &context, &self->context, error);
    /* Messages about the value of an option begin with its flag. */
    TN_TRY(status == TN_ERROR_INVALID && error->message[0] == '-' ? WRONG_CALL : status);
    self->info.size = sizeof self->info;
    tn_context_get_info(self->context, &self->info);
    free(self->logits);
    self->logits = malloc((wanted.step_outputs ? wanted.step_outputs : 1) * (size_t)self->info.output_width *
                          sizeof *self->logits);
    return self->logits ? TN_OK : TN_FAIL_MEMORY(error);
}

tn_status require_logits(const job *self, tn_error *error) {
    if (!self->info.gives_embeddings)
        return TN_OK;
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "the model gives embeddings, and no tokens; see `tenon embed`");
}

tn_status decode_tokens(job *self, const tn_token *tokens, size_t count, uint32_t output_count, tn_error *error) {
    tn_batch batch = {.size = sizeof batch,
                      .count = (uint32_t)count,
                      .tokens = tokens,
                      .output_count = output_count,
                      .logits = self->logits};
    return tn_context_decode(self->context, &batch, error);
}

uint32_t threads_of(const tn_device *device, uint32_t asked) {
    tn_device_info info = {.size = sizeof info};
    tn_device_get_info(device, &info, NULL);
    return asked && info.device_class == TN_CLASS_CPU ? asked : info.thread_count;
}

tn_device *main_device(const job *self) {
    tn_plan_usage usage = {.size = sizeof usage}, busiest = {0};
    for (uint32_t i = 0; tn_plan_get_usage(self->info.plan, i, &usage, NULL) == TN_OK; i++)
        if (i == 0 || usage.weight_bytes > busiest.weight_bytes)
            busiest = usage;
    return busiest.device;
}

tn_status load_context(job *self, tn_error *error) {
    TN_TRY(tn_context_load(self->context, error));
    tn_context_get_info(self->context, &self->info);
    tn_plan_usage usage = {.size = sizeof usage};
    tn_context_share share = {.size = sizeof share};
    for (uint32_t i = 0; tn_plan_get_usage(self->info.plan, i, &usage, NULL) == TN_OK; i++) {
        tn_context_get_share(self->context, i, &share, NULL);
        tn_error parts = {""}, part;
        tn_error_set(&parts, "layers: %s; weights: %s",
                     format_layers(share.first_layer, share.layer_count, self->info.layer_count).text,
                     tn_format_size(usage.weight_bytes).text);
        tn_error_set(&part, "streamed in: %s", tn_format_size(usage.streamed_bytes).text);
        if (usage.streamed_bytes)
            tn_error_append(&parts, "; ", part.message);
        tn_error_set(&part, "cache: %s for %u tokens", tn_format_size(usage.state_bytes).text,
                     self->info.context_length);
        if (usage.state_bytes)
            tn_error_append(&parts, "; ", part.message);
        say(TN_LOG_INFO, "%s (%s): %s", tn_device_name(usage.device), tn_device_plugin(usage.device),
            usage.node_count ? parts.message : "not used");
    }
    return TN_OK;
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
    free(self->overrides);
    free(self->device_memory);
    free(self->adapter_lists[0]);
    free(self->adapter_lists[1]);
    free(self->text);
    free(self->tokens);
    free(self->logits);
}
