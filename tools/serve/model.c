/* The model that is served: its contexts, and what the worker tells the connections of them. */
#include <stdlib.h>
#include <time.h>

#include "../chat_flags.h"
#include "../sampling.h"
#include "request.h"

/* The job's helpers work on the job's context, which is the server's only for the call. */
static tn_status plan_context(server *self, bool for_embeddings, tn_error *error) {
    job *owner = self->job;
    tn_context_options wanted = context_for_sampling(owner);
    wanted.flags |= for_embeddings ? TN_CONTEXT_GIVES_EMBEDDINGS : 0;
    tn_status status = open_context(owner, wanted, error);
    if (status == TN_OK) {
        *(owner->info.gives_embeddings ? &self->embedder : &self->generator) = owner->context;
        owner->context = NULL;
    }
    return status;
}

tn_status load_served_context(server *self, bool for_embeddings, tn_error *error) {
    bool *loaded = for_embeddings ? &self->embedder_loaded : &self->generator_loaded;
    tn_context **context = for_embeddings ? &self->embedder : &self->generator;
    if (*loaded)
        return TN_OK;
    if (self->embedder_loaded || self->generator_loaded)
        say(TN_LOG_INFO, "loading the model a second time, for %s", for_embeddings ? "embeddings" : "text");
    if (!*context)
        TN_TRY(plan_context(self, for_embeddings, error));
    self->job->context = *context;
    tn_status status = load_context(self->job, error);
    self->job->context = NULL;
    if (status == TN_OK && !for_embeddings)
        status = tn_engine_create(*context, 0, &self->engine, error);
    *loaded = status == TN_OK;
    return status;
}

/* The repository, or else the last part of the path. */
static json_t *name_model(const server *self) {
    const options *given = self->options;
    if (given->alias && *given->alias)
        return json_repaired(given->alias, strcspn(given->alias, ","));
    if (given->repository)
        return json_text(given->repository);
    const char *path = self->model_path, *end = path + strlen(path);
    while (end > path + 1 && end[-1] == '/')
        end--;
    const char *slash = memrchr(path, '/', (size_t)(end - path)), *name = slash ? slash + 1 : path;
    return json_repaired(name, (size_t)(end - name));
}

/* A model's own template may be beyond the engine, which leaves the other routes; one that a flag names must do. */
static tn_status open_chat(server *self, tn_error *error) {
    tn_status status = open_chat_template(self->job, &self->chat, error);
    if (status != TN_OK && (self->options->template_file || status == WRONG_CALL))
        return status;
    if (self->chat)
        return TN_OK;
    tn_error_set(&self->no_chat, "%s; start the server with --chat-template-file, or use /v1/completions",
                 status == TN_OK ? "the model has no chat template" : error->message);
    say(status == TN_OK ? TN_LOG_INFO : TN_LOG_WARNING, "no chat: %s", self->no_chat.message);
    return TN_OK;
}

tn_status open_served_model(server *self, tn_error *error) {
    job *owner = self->job;
    const options *given = self->options;
    TN_TRY(open_model(owner, 0, error));
    self->model_path = given->repository ? owner->pulled_path : given->model ? given->model : given->operand;
    self->started_at = time(NULL);
    if (!(self->model_name = name_model(self)) || !(self->slots = calloc(self->slot_count, sizeof *self->slots)))
        return TN_FAIL_MEMORY(error);
    TN_TRY(plan_context(self, false, error));
    self->generates = self->generator != NULL;
    self->vocabulary_size = owner->info.vocabulary_size;
    self->width = owner->info.width;
    self->trained_length = owner->info.trained_length;
    self->longest_window = owner->info.context_length;
    self->sampling = sampling_from_flags(owner);
    TN_TRY(tn_tokenizer_create(owner->model, &owner->tokenizer, error));
    self->tokenizer = owner->tokenizer;
    TN_TRY(choose_pooling(owner, &self->pooling, error));
    if (!given->pooling && self->pooling == TN_POOLING_NONE)
        self->pooling = TN_POOLING_MEAN;
    if (self->generates) {
        TN_TRY(open_chat(self, error));
        TN_TRY(check_sampling_flags(self, error));
        TN_TRY(read_default_shape(self, error));
    }
    TN_TRY(load_served_context(self, given->embeddings || !self->generates, error));
    publish_state(self);
    return TN_OK;
}

void close_served_model(server *self) {
    tn_engine_destroy(self->engine);
    tn_context_destroy(self->generator);
    tn_context_destroy(self->embedder);
    tn_chat_template_destroy(self->chat);
    json_decref(self->grammar);
    json_decref(self->schema);
    json_decref(self->model_name);
    json_decref(self->placement);
    free(self->placed_flags);
    free(self->slots);
}

static json_t *describe_placement(const tn_context *context, const tn_context_info *info) {
    json_t *devices = json_array();
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t d = 0; info->plan && tn_plan_get_usage(info->plan, d, &usage, NULL) == TN_OK; d++) {
        tn_context_share share = {.size = sizeof share};
        tn_device_info device = {.size = sizeof device};
        tn_context_get_share(context, d, &share, NULL);
        tn_device_get_info(usage.device, &device, NULL);
        json_push(&devices,
                  json_pack("{so so so si si si sI sI sI sI sI}", "name", json_text(tn_device_name(usage.device)),
                            "description", json_text(device.description), "plugin",
                            json_text(tn_device_plugin(usage.device)), "first_layer", share.first_layer, "layers",
                            share.layer_count, "expert_layers", share.expert_layer_count, "weight_bytes",
                            (json_int_t)usage.weight_bytes, "cache_bytes", (json_int_t)usage.state_bytes,
                            "work_bytes", (json_int_t)usage.work_bytes, "streamed_bytes",
                            (json_int_t)usage.streamed_bytes, "memory_bytes", (json_int_t)device.memory_total));
    }
    return json_pack("{si so so}", "layers", info->layer_count + 1, "flags", json_text(info->flags), "devices",
                     devices);
}

/* Under the lock. */
static void publish_slots(server *self) {
    tn_engine_info engine = {.size = sizeof engine};
    tn_running running = {.size = sizeof running};
    tn_engine_get_info(self->engine, &engine);
    self->figures.running_count = engine.running_count;
    self->figures.waiting_count = engine.waiting_count;
    self->figures.evictions = engine.eviction_count;
    for (uint32_t i = 0; i < self->slot_count; i++) {
        tn_sequence_info sequence = {.size = sizeof sequence};
        tn_sequence_get_info(self->generator, i, &sequence, NULL);
        self->slots[i] = (slot){.held_count = sequence.token_count};
        if (sequence.token_count > self->figures.largest_sequence)
            self->figures.largest_sequence = sequence.token_count;
    }
    for (uint32_t i = 0; tn_engine_get_running(self->engine, i, &running, NULL) == TN_OK; i++) {
        slot *own = &self->slots[running.sequence];
        *own = (slot){true, running.id, own->held_count, running.prompt_count, running.reply_count};
    }
}

/* The slots share the context, so its size does not ask for more than the model was trained for, unless it has more
 * than that for each of them. */
static uint32_t find_longest_prompt(const tn_context_info *info) {
    uint32_t most = info->context_length < info->longest_sequence ? info->context_length : info->longest_sequence;
    bool goes_further = info->context_length > (uint64_t)info->trained_length * info->sequence_count;
    return goes_further || most < info->trained_length ? most : info->trained_length;
}

/* The placement changes when a device is lost, and its flags then do too. */
void publish_state(server *self) {
    const tn_context *context = self->generator_loaded ? self->generator : self->embedder;
    tn_context_info info = {.size = sizeof info};
    json_t *placement = NULL;
    tn_context_get_info(context, &info);
    if (!self->placed_flags || strcmp(self->placed_flags, info.flags) != 0) {
        free(self->placed_flags);
        self->placed_flags = strdup(info.flags);
        placement = describe_placement(context, &info);
    }
    pthread_mutex_lock(&self->lock);
    if (placement) {
        json_decref(self->placement);
        self->placement = placement;
    }
    self->figures.context_length = info.context_length;
    self->figures.longest_prompt = find_longest_prompt(&info);
    self->figures.used_tokens = info.used_tokens;
    if (self->engine)
        publish_slots(self);
    pthread_mutex_unlock(&self->lock);
}
