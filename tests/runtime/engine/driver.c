#include "driver.h"

#include <unistd.h>

/* A call that hangs ends the process, and so fails its test. */
enum { MOST_SECONDS = 300 };

void *room(driver *self, size_t bytes) {
    return self->owned[self->owned_count++] = calloc(bytes ? bytes : 1, 1);
}

void *integers(driver *self, const char *key) {
    json_t *list = json_object_get(self->request, key);
    int32_t *items = json_is_array(list) ? room(self, json_array_size(list) * sizeof *items) : NULL;
    for (size_t i = 0; items && i < json_array_size(list); i++)
        items[i] = (int32_t)json_integer_value(json_array_get(list, i));
    return items;
}

void report(driver *self, const char *list, json_t *item) {
    if (!json_object_get(self->reply, list))
        json_object_set_new(self->reply, list, json_array());
    json_array_append_new(json_object_get(self->reply, list), item);
}

void answer(driver *self, json_t *keys) {
    json_object_update_new(self->reply, keys);
}

static void watch(void *user, const tn_watched *tensor) {
    driver *self = user;
    json_t *indices = json_array();
    for (uint32_t i = 0; i < tensor->row_count; i++)
        json_array_append_new(indices, json_integer(tensor->indices[i]));
    report(self, "watched",
           json_pack("{ss si so}", "name", tensor->name, "width", (int)tensor->width, "indices", indices));
    fwrite(tensor->rows, tensor->width * sizeof(float), tensor->row_count, self->payload);
}

static tn_status create(driver *self, tn_error *error) {
    const char *plugin = text(self, "plugin");
    tn_registry_options plugins = {
        .size = sizeof plugins, .files = &plugin, .file_count = plugin != NULL, .flags = TN_REGISTRY_JOIN};
    tn_context_options options = {.size = sizeof options,
                                  .context_length = number(self, "context_length"),
                                  .sequence_count = number(self, "sequence_count"),
                                  .step_tokens = number(self, "step_tokens"),
                                  .step_outputs = number(self, "step_outputs"),
                                  .best_count = number(self, "best_count"),
                                  .thread_count = number(self, "thread_count"),
                                  .flags = number(self, "flags"),
                                  .key_type = text(self, "key_type"),
                                  .value_type = text(self, "value_type"),
                                  .devices = text(self, "devices"),
                                  .gpu_layers = text(self, "gpu_layers"),
                                  .watched = text(self, "watched"),
                                  .watch = text(self, "watched") ? watch : NULL,
                                  .watch_user = self};
    TN_TRY(tn_registry_create(&plugins, &self->registry, error));
    TN_TRY(tn_model_open(text(self, "model"), 0, &self->model, error));
    TN_TRY(tn_context_create(self->registry, self->model, &options, &self->context, error));
    return tn_context_load(self->context, error);
}

static void describe(driver *self) {
    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(self->context, &info);
    answer(self, json_pack("{si si si si sI}", "used_tokens", info.used_tokens, "can_shift", info.can_shift,
                           "output_width", info.output_width, "context_length", info.context_length,
                           "computed_tokens", (json_int_t)info.computed_tokens));
    tn_plan_usage usage = {.size = sizeof usage};
    for (uint32_t i = 0; info.plan && tn_plan_get_usage(info.plan, i, &usage, NULL) == TN_OK; i++)
        if (usage.node_count)
            report(self, "devices",
                   json_pack("[s I]", tn_device_name(usage.device), (json_int_t)usage.state_bytes));
}

static int32_t cancel_late(void *user, const char *what, uint64_t done, uint64_t total) {
    (void)what, (void)total;
    return done >= number(user, "cancel_at");
}

/* The payload is any watched tensors, then the logits, then the best tokens and their logits. */
static tn_status decode(driver *self, tn_error *error) {
    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(self->context, &info);
    size_t rows = number(self, "output_count") * sizeof(float);
    size_t whole = number(self, "whole") * rows * info.output_width;
    size_t best = number(self, "ranked") * rows * info.best_count;
    tn_batch batch = {.size = sizeof batch,
                      .count = number(self, "count"),
                      .tokens = integers(self, "tokens"),
                      .embeddings = self->given_bytes ? self->given : NULL,
                      .sequences = integers(self, "sequences"),
                      .positions = integers(self, "positions"),
                      .outputs = integers(self, "outputs"),
                      .output_count = number(self, "output_count"),
                      .logits = number(self, "whole") ? room(self, whole) : NULL,
                      .best_tokens = number(self, "ranked") ? room(self, best) : NULL,
                      .best_logits = number(self, "ranked") ? room(self, best) : NULL,
                      .progress = number(self, "cancel_at") ? cancel_late : NULL,
                      .progress_user = self};
    TN_TRY(tn_context_decode(self->context, &batch, error));
    if (batch.logits)
        fwrite(batch.logits, 1, whole, self->payload);
    if (batch.best_tokens && batch.best_logits) {
        fwrite(batch.best_tokens, 1, best, self->payload);
        fwrite(batch.best_logits, 1, best, self->payload);
    }
    return TN_OK;
}

static tn_status perform(driver *self, const char *call, tn_error *error) {
    tn_status status = TN_OK;
    if (strcmp(call, "create") == 0)
        return create(self, error);
    if (strcmp(call, "decode") == 0)
        return decode(self, error);
    if (strcmp(call, "info") == 0)
        describe(self);
    else if (!drive_sequences(self, call, &status, error) && !drive_engine(self, call, &status, error))
        return TN_FAIL(error, -1, "the driver has no call %s", call);
    return status;
}

static bool serve(driver *self, const char *line) {
    char *bytes = NULL;
    size_t count = 0;
    tn_error error = {""};
    self->request = json_loads(line, 0, NULL);
    self->reply = json_object();
    self->payload = open_memstream(&bytes, &count);
    self->given = room(self, self->given_bytes = number(self, "bytes"));
    bool whole = text(self, "call") && fread(self->given, 1, self->given_bytes, stdin) == self->given_bytes;
    alarm(MOST_SECONDS);
    tn_status status = whole ? perform(self, text(self, "call"), &error) : -1;
    alarm(0);
    fclose(self->payload);
    answer(self, json_pack("{si ss sI}", "status", status, "message", status == TN_OK ? "" : error.message, "bytes",
                           (json_int_t)count));
    json_dumpf(self->reply, stdout, JSON_COMPACT);
    putchar('\n');
    fwrite(bytes, 1, count, stdout);
    free(bytes);
    json_decref(self->request);
    json_decref(self->reply);
    while (self->owned_count)
        free(self->owned[--self->owned_count]);
    return fflush(stdout) == 0 && whole;
}

int main(void) {
    driver self = {0};
    char *line = NULL;
    size_t capacity = 0;
    bool sound = true;
    while (sound && getline(&line, &capacity, stdin) > 0)
        sound = serve(&self, line);
    free(line);
    release_engine(&self);
    tn_context_destroy(self.context);
    tn_model_close(self.model);
    tn_registry_destroy(self.registry);
    return !sound;
}
