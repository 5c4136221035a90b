/* Sampling, limits and stop strings, under the names that OpenAI and llama-server give them. */
#include "request.h"

#include <math.h>
#include <stdlib.h>

#include "../sampling.h"

enum { MOST_BIASES = 1 << 18, MOST_STOP_BYTES = 4096 };

static const unsupported other_options[] = {
    {"mirostat", "0"},
    {"typical_p", "1"},
    {"tfs_z", "1"},
    {"top_a", "0"},
    {"top_n_sigma", "-1"},
    {"dry_multiplier", "0"},
    {"xtc_probability", "0"},
    {"dynatemp_range", "0"},
    {"adaptive_target", "-1"},
    {"min_tokens", "0"},
    {"n_indent", "0"},
    {"post_sampling_probs", "false"},
    {"grammar_lazy", "false"},
    {"use_beam_search", "false"},
    {"stop_token_ids", NULL},
    {"lora", NULL},
    {"guided_json", NULL},
    {"guided_regex", NULL},
    {"guided_choice", NULL},
    {"guided_grammar", NULL},
    {"structured_outputs", NULL},
    {"bad_words", NULL},
    {"allowed_token_ids", NULL},
    {"include_stop_str_in_output", "false"},
    {"skip_special_tokens", "true"},
    {"truncate_prompt_tokens", NULL},
    {NULL, NULL},
};

const unsupported one_reply_only[] = {{"n", "1"}, {"n_cmpl", "1"}, {NULL, NULL}};

static void add_bias(request *wanted, tn_token token, float value) {
    add_bytes(&wanted->bias_tokens, &token, sizeof token);
    add_bytes(&wanted->bias_values, &value, sizeof value);
}

/* `subject` is a token or a text, all of whose tokens get the bias. */
static void read_bias(const server *owner, field subject, field bias, request *wanted) {
    float value = json_is_false(bias.json) ? -INFINITY : (float)as_real(required(bias), 0, -1e9, 1e9);
    prompt named = {0};
    if (json_is_string(subject.json))
        read_tokens(owner, subject, 0, &named);
    else
        add_bias(wanted, (tn_token)as_integer(subject, 0, 0, owner->vocabulary_size - 1), value);
    for (size_t i = 0; i < named.count; i++)
        add_bias(wanted, named.tokens[i], value);
    free(named.tokens);
}

static void read_biases(const server *owner, field biases, request *wanted) {
    for (size_t i = 0; json_is_array(biases.json) && i < length_of(biases); i++) {
        field pair = item_of(biases, i);
        if (length_of(pair) == 2)
            read_bias(owner, item_of(pair, 0), item_of(pair, 1), wanted);
        else
            REFUSE_FIELD(pair, "it must be a token and its bias");
    }
    json_t *object = json_is_array(biases.json) ? NULL : as_json(biases, JSON_OBJECT);
    for (void *at = json_object_iter(object); at && !biases.problem->status;
         at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        char *end;
        long long id = strtoll(key, &end, 10);
        field bias = member_of(biases, key), subject = bias;
        subject.json = end > key && !*end ? json_integer(id) : json_string(key);
        read_bias(owner, subject, bias, wanted);
        json_decref(subject.json);
    }
    if (wanted->bias_values.length / sizeof(float) > MOST_BIASES)
        REFUSE_FIELD(biases, "it has more tokens than the limit of %d", MOST_BIASES);
}

static void collect_biases(const server *owner, field body, request *wanted) {
    const text_list *flags = &owner->options->biases;
    read_biases(owner, member_of(body, "logit_bias"), wanted);
    for (uint32_t i = 0; i < flags->count; i++) {
        tn_token token;
        float value;
        tn_error error;
        if (succeeded(body.problem, parse_bias(flags->items[i], owner->vocabulary_size, &token, &value, &error),
                      NULL, &error))
            add_bias(wanted, token, value);
    }
    wanted->bans_ends = as_bool(member_of(body, "ignore_eos"), owner->options->ignore_end);
    for (tn_token token = 0; wanted->bans_ends && (uint32_t)token < owner->vocabulary_size; token++)
        if (tn_token_is_end(owner->tokenizer, token))
            add_bias(wanted, token, -INFINITY);
    if (wanted->bias_tokens.failed || wanted->bias_values.failed)
        refuse_for_memory(body.problem);
    wanted->sampling.bias_count = (uint32_t)(wanted->bias_values.length / sizeof(float));
    wanted->sampling.bias_tokens = (const tn_token *)wanted->bias_tokens.data;
    wanted->sampling.bias_values = (const float *)wanted->bias_values.data;
}

/* Clients that list samplers mostly send them all, and those that are not implemented are off. */
static void check_sampler_order(field samplers) {
    static const char *const order[] = {"top_k", "top_p", "min_p", "temperature"};
    size_t next = 0, count = sizeof order / sizeof *order;
    for (size_t i = 0; i < length_of(samplers); i++)
        next += next < count && strcmp(as_text(item_of(samplers, i), ""), order[next]) == 0;
    if (samplers.json && next < count)
        REFUSE_FIELD(samplers, "the order cannot be changed from top_k, top_p, min_p, temperature; leave it out");
}

static void read_sampling(const server *owner, field body, tn_sampler_options *sampling) {
    const options *given = owner->options;
    *sampling = owner->sampling;
    int64_t seed = as_integer(member_of(body, "seed"), -1, INT64_MIN, INT64_MAX);
    int64_t top_k = as_integer(member_of(body, "top_k"), given->top_k, -1, INT32_MAX);
    int64_t window = as_integer(member_of(body, "repeat_last_n"), sampling->penalty_window, -1, INT32_MAX);
    sampling->seed = seed == -1 || seed == UINT32_MAX ? choose_seed(given) : (uint64_t)seed;
    sampling->temperature = (float)fmax(as_real(member_of(body, "temperature"), given->temperature, -1, 1000), 0);
    sampling->top_p = (float)as_real(member_of(body, "top_p"), given->top_p, 0, 1);
    sampling->top_k = sampling->top_p == 0 ? 1 : top_k > 0 ? (uint32_t)top_k : 0;
    sampling->min_p = (float)as_real(member_of(body, "min_p"), sampling->min_p, 0, 1);
    sampling->repeat_penalty =
        (float)as_real(either_of(body, "repeat_penalty", "repetition_penalty"), sampling->repeat_penalty, 0, 1000);
    sampling->frequency_penalty =
        (float)as_real(member_of(body, "frequency_penalty"), sampling->frequency_penalty, -1000, 1000);
    sampling->presence_penalty =
        (float)as_real(member_of(body, "presence_penalty"), sampling->presence_penalty, -1000, 1000);
    sampling->penalty_window =
        window < 0 || window > owner->longest_window ? owner->longest_window : (uint32_t)window;
    refuse_unsupported(body, other_options);
    check_sampler_order(member_of(body, "samplers"));
    if (as_integer(member_of(body, "min_keep"), 0, 0, INT32_MAX) > 1)
        refuse(body.problem, 400, "min_keep", "it is not supported; leave it out, or send 0");
    if (as_integer(member_of(body, "t_max_predict_ms"), 0, -1, INT64_MAX) > 0)
        refuse(body.problem, 400, "t_max_predict_ms", "it is not supported; leave it out, or send 0");
}

void read_limit(const server *owner, field limit, request *wanted) {
    int64_t asked = as_integer(limit, wanted->most_tokens, -1, INT32_MAX), most = owner->options->predict;
    wanted->most_tokens = most >= 0 && (asked < 0 || asked > most) ? most : asked;
}

void read_stops(field stops, request *wanted) {
    bool alone = json_is_string(stops.json);
    size_t count = alone ? 1 : length_of(stops);
    if (count > MOST_STOPS)
        REFUSE_FIELD(stops, "it has %zu strings, past the limit of %d", count, MOST_STOPS);
    if (count)
        wanted->stop_count = 0;
    for (size_t i = 0; i < count && i < MOST_STOPS; i++) {
        field stop = alone ? stops : item_of(stops, i);
        const char *text = as_text(stop, "");
        if (strlen(text) > MOST_STOP_BYTES)
            REFUSE_FIELD(stop, "it is longer than the limit of %d bytes", MOST_STOP_BYTES);
        if (*text)
            wanted->stops[wanted->stop_count++] = text;
    }
}

void read_settings(const server *owner, field body, request *wanted) {
    const text_list *stops = &owner->options->stops;
    *wanted = (request){.most_tokens = -1, .logprobs = -1};
    if (!owner->generates)
        refuse(body.problem, 501, NULL, "the model gives embeddings, and no text; use /v1/embeddings");
    as_text(member_of(body, "model"), NULL);
    wanted->streams = as_bool(member_of(body, "stream"), false);
    wanted->copies = (uint32_t)as_integer(either_of(body, "n", "n_cmpl"), 1, 1, MOST_REPLIES);
    wanted->slot = (int32_t)as_integer(member_of(body, "id_slot"), -1, -1, owner->slot_count - 1);
    wanted->uses_cache = as_bool(member_of(body, "cache_prompt"), !owner->options->no_reuse);
    read_limit(owner, either_of(body, "max_tokens", "n_predict"), wanted);
    /* The flag's 0 turns reasoning off in the template, where a request can turn it on again. */
    wanted->reasoning_budget =
        as_integer(either_of(body, "reasoning_budget_tokens", "thinking_budget_tokens"),
                   owner->options->reasoning_budget ? owner->options->reasoning_budget : -1, -1, INT32_MAX);
    for (; wanted->stop_count < stops->count && wanted->stop_count < MOST_STOPS; wanted->stop_count++)
        wanted->stops[wanted->stop_count] = stops->items[wanted->stop_count];
    read_stops(member_of(body, "stop"), wanted);
    read_sampling(owner, body, &wanted->sampling);
    collect_biases(owner, body, wanted);
}

void free_request(request *wanted) {
    free_prompts(&wanted->prompts);
    tn_grammar_destroy(wanted->grammar);
    tn_chat_prompt_destroy(wanted->chat);
    free(wanted->bias_tokens.data);
    free(wanted->bias_values.data);
}

tn_status check_sampling_flags(const server *owner, tn_error *error) {
    problem found = {0};
    request usual;
    tn_sampler *sampler = NULL;
    tn_text_stream *stream = NULL;
    read_settings(owner, (field){.problem = &found}, &usual);
    if (owner->options->stops.count > MOST_STOPS)
        refuse(&found, 400, "--stop", "there are more than the limit of %d", MOST_STOPS);
    succeeded(&found, tn_sampler_create(&usual.sampling, owner->vocabulary_size, &sampler, error), NULL, error);
    succeeded(&found, tn_text_stream_create(usual.stops, usual.stop_count, &stream, error), "--stop", error);
    tn_text_stream_destroy(stream);
    tn_sampler_destroy(sampler);
    free_request(&usual);
    return found.status ? TN_FAIL(error, WRONG_CALL, "%s", found.error.message) : TN_OK;
}
