/* The calls of tenon/engine.h. */
#include <math.h>

#include "driver.h"

typedef struct client {
    struct client *next;
    driver *driver;
    tn_sampler *sampler;
    uint64_t id;
    uint32_t vocabulary_size;
    uint32_t stops_after; /* this many tokens, unless it is 0 */
    uint64_t cancels;     /* that request, when it gets its own first token */
} client;

static int32_t take_event(void *user, const tn_event *event) {
    client *self = user;
    report(self->driver, "events",
           json_pack("{sI si si si ss?}", "id", (json_int_t)self->id, "token", event->token, "ending",
                     event->ending, "reused_count", event->reused_count, "failure", event->failure));
    if (event->logits)
        fwrite(event->logits, sizeof(float), self->vocabulary_size, self->driver->payload);
    if (self->cancels)
        tn_engine_cancel(self->driver->engine, self->cancels);
    return self->stops_after && --self->stops_after == 0;
}

static tn_status submit(driver *self, tn_error *error) {
    tn_context_info info = {.size = sizeof info};
    tn_context_get_info(self->context, &info);
    client *made = malloc(sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    *made = (client){.next = self->clients,
                     .driver = self,
                     .vocabulary_size = info.vocabulary_size,
                     .stops_after = number(self, "stops_after"),
                     .cancels = number(self, "cancels")};
    self->clients = made;
    float *bans = room(self, length(self, "banned") * sizeof *bans);
    for (uint32_t i = 0; i < length(self, "banned"); i++)
        bans[i] = -INFINITY;
    tn_sampler_options sampling = {.size = sizeof sampling,
                                   .seed = number(self, "seed"),
                                   .temperature = (float)number(self, "temperature"),
                                   .top_k = number(self, "top_k"),
                                   .presence_penalty = (float)number(self, "presence_penalty"),
                                   .penalty_window = number(self, "penalty_window"),
                                   .bias_count = length(self, "banned"),
                                   .bias_tokens = integers(self, "banned"),
                                   .bias_values = bans};
    TN_TRY(
        tn_sampler_create(&sampling, info.vocabulary_size + number(self, "extra_tokens"), &made->sampler, error));
    tn_request request = {.size = sizeof request,
                          .flags = number(self, "flags"),
                          .prompt = integers(self, "prompt"),
                          .prompt_count = length(self, "prompt"),
                          .most_tokens = number(self, "most_tokens"),
                          .salt = number(self, "salt"),
                          .sampler = made->sampler,
                          .on_event = take_event,
                          .user = made};
    TN_TRY(tn_engine_submit(self->engine, &request, &made->id, error));
    answer(self, json_pack("{sI}", "id", (json_int_t)made->id));
    return TN_OK;
}

static tn_status step(driver *self, tn_error *error) {
    tn_status status = tn_engine_step(self->engine, error);
    tn_engine_info info = {.size = sizeof info};
    tn_engine_get_info(self->engine, &info);
    answer(self, json_pack("{si si sI}", "running", info.running_count, "waiting", info.waiting_count, "evictions",
                           (json_int_t)info.eviction_count));
    return status;
}

bool drive_engine(driver *self, const char *call, tn_status *status, tn_error *error) {
    if (strcmp(call, "start") == 0)
        *status = tn_engine_create(self->context, number(self, "sequence_count"), &self->engine, error);
    else if (strcmp(call, "submit") == 0)
        *status = submit(self, error);
    else if (strcmp(call, "step") == 0)
        *status = step(self, error);
    else if (strcmp(call, "cancel") == 0)
        tn_engine_cancel(self->engine, number(self, "id"));
    else
        return false;
    return true;
}

void release_engine(driver *self) {
    tn_engine_destroy(self->engine);
    for (client *next; self->clients; self->clients = next) {
        next = self->clients->next;
        tn_sampler_destroy(self->clients->sampler);
        free(self->clients);
    }
}
