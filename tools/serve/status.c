/* What the server tells of itself. None of it waits for the worker. */
#include <time.h>

#include "answer.h"
#include "routes.h"

void serve_health(exchange *self) {
    if (check_ready(self))
        add_json(&self->out, json_pack("{ss}", "status", "ok"));
}

static figures read_figures(server *owner, uint32_t *place_count) {
    pthread_mutex_lock(&owner->lock);
    figures now = owner->figures;
    if (place_count)
        *place_count = owner->place_count;
    pthread_mutex_unlock(&owner->lock);
    return now;
}

/* With the keys of both OpenAI's and Anthropic's lists. */
static json_t *describe_model(server *owner) {
    tn_model_info info = {.size = sizeof info};
    struct tm date;
    char created[32];
    tn_model_get_info(owner->job->model, &info);
    strftime(created, sizeof created, "%FT%TZ", gmtime_r(&(time_t){owner->started_at}, &date));
    return json_pack("{so ss sI ss ss so ss s{si si si si sI sI}}", "id", model_name(owner), "object", "model",
                     "created", (json_int_t)owner->started_at, "owned_by", "tenon", "type", "model", "display_name",
                     model_name(owner), "created_at", created, "meta", "n_vocab", owner->vocabulary_size, "n_ctx",
                     read_figures(owner, NULL).longest_prompt, "n_ctx_train", owner->trained_length, "n_embd",
                     owner->width, "n_params", (json_int_t)info.parameter_count, "size",
                     (json_int_t)info.weight_bytes);
}

void serve_models(exchange *self) {
    add_json(&self->out,
             json_pack("{ss s[o] sb}", "object", "list", "data", describe_model(self->server), "has_more", false));
}

void serve_model(exchange *self) {
    const char *name = json_string_value(self->server->model_name);
    if (strcmp(self->name, name) != 0)
        refuse(&self->problem, 404, "model", "the server has only \"%s\"", name);
    add_json(&self->out, describe_model(self->server));
}

static json_t *spell(const server *owner, tn_token token) {
    size_t length;
    const char *text = tn_token_text(owner->tokenizer, token, &length);
    return json_repaired(text, length);
}

void serve_props(exchange *self) {
    server *owner = self->server;
    problem ignored = {0};
    request usual;
    read_settings(owner, (field){.problem = &ignored}, &usual);
    usual.sampling.seed = owner->options->seed < 0 ? UINT32_MAX : (uint64_t)owner->options->seed;
    pthread_mutex_lock(&owner->lock);
    json_t *placement = json_deep_copy(owner->placement);
    pthread_mutex_unlock(&owner->lock);
    add_json(&self->out,
             json_pack("{s{si so} si so so so ss? so so s{sb sb} ss+ so}", "default_generation_settings", "n_ctx",
                       read_figures(owner, NULL).longest_prompt, "params", describe_sampling(&usual), "total_slots",
                       owner->slot_count, "model_alias", model_name(owner), "model_path",
                       json_text(owner->model_path), "chat_template",
                       json_text(owner->chat ? tn_chat_template_source(owner->chat) : ""), "chat_format",
                       owner->chat ? tn_chat_template_format(owner->chat) : NULL, "bos_token",
                       spell(owner, tn_tokenizer_bos(owner->tokenizer)), "eos_token",
                       spell(owner, tn_tokenizer_eos(owner->tokenizer)), "modalities", "vision", false, "audio",
                       false, "build_info", "tenon-", tn_version(), "placement", placement));
    free_request(&usual);
}

/* The names are llama-server's where it has the figure, so that its dashboards work. */
void serve_metrics(exchange *self) {
    uint32_t places;
    figures now = read_figures(self->server, &places);
    const struct {
        const char *name, *type, *help;
        double value;
    } metrics[] = {
        {"llamacpp:prompt_tokens_total", "counter", "Tokens of prompts that were computed",
         (double)now.prompt_tokens},
        {"llamacpp:prompt_seconds_total", "counter", "Their time, summed over replies", now.prompt_seconds},
        {"llamacpp:prompt_tokens_seconds", "gauge", "The ratio of the two",
         ratio((double)now.prompt_tokens, now.prompt_seconds)},
        {"llamacpp:tokens_predicted_total", "counter", "Tokens written", (double)now.reply_tokens},
        {"llamacpp:tokens_predicted_seconds_total", "counter", "Their time, summed over replies",
         now.reply_seconds},
        {"llamacpp:predicted_tokens_seconds", "gauge", "The ratio of the two",
         ratio((double)now.reply_tokens, now.reply_seconds)},
        {"llamacpp:requests_processing", "gauge", "Replies that have a slot", now.running_count},
        {"llamacpp:requests_deferred", "gauge", "Replies that wait for one", now.waiting_count},
        {"llamacpp:n_tokens_max", "counter", "The most tokens that a slot has held", now.largest_sequence},
        {"llamacpp:n_decode_total", "counter", "Steps of the engine", (double)now.steps},
        {"llamacpp:n_busy_slots_per_decode", "gauge", "Tokens written in a step, on average",
         ratio((double)now.reply_tokens, (double)now.steps)},
        {"tenon:prompt_tokens_cached_total", "counter", "Tokens of prompts that came from the cache",
         (double)now.cached_tokens},
        {"tenon:context_tokens", "gauge", "The size of the context", now.context_length},
        {"tenon:context_tokens_used", "gauge", "The room that slots hold in it", now.used_tokens},
        {"tenon:queue_places", "gauge", "Replies that are computed, wait or are being sent", places},
        {"tenon:requests_total", "counter", "Requests that reached the model", (double)now.requests},
        {"tenon:requests_cancelled_total", "counter", "Those whose client left", (double)now.cancellations},
        {"tenon:requests_refused_total", "counter", "Requests that found the queue full", (double)now.refusals},
        {"tenon:evictions_total", "counter", "Times that a reply gave up its room", (double)now.evictions},
    };
    self->content_type = "text/plain; version=0.0.4; charset=utf-8";
    for (size_t i = 0; i < sizeof metrics / sizeof *metrics; i++)
        add_format(&self->out, "# HELP %s %s.\n# TYPE %s %s\n%s %.15g\n", metrics[i].name, metrics[i].help,
                   metrics[i].name, metrics[i].type, metrics[i].name, metrics[i].value);
}
