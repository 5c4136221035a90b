/* OpenAI's responses, without state: nothing is stored, so each request brings its whole conversation. */
#include "answer.h"
#include "routes.h"

static json_t *translate_content(field content) {
    if (!json_is_array(content.json))
        return json_incref(as_json(required(content), JSON_STRING));
    json_t *parts = json_array();
    for (size_t i = 0; i < length_of(content); i++) {
        field piece = item_of(content, i);
        bool refuses = as_choice(required(member_of(piece, "type")), 1,
                                 CHOICES("refusal", "input_text", "output_text", "text")) == 0;
        json_push(&parts, make_text_part(member_of(piece, refuses ? "refusal" : "text")));
    }
    return parts;
}

/* An assistant's reasoning, text and calls are items of their own, which make one message. This gives the last
 * message if `key` can still be added to it, and else a new one. */
static json_t *assistant_message(json_t **messages, const char *key) {
    json_t *last = json_array_get(*messages, json_array_size(*messages) - 1);
    bool has_text = json_object_get(last, "content") && !json_is_null(json_object_get(last, "content"));
    if (has_role(last, "assistant") &&
        (strcmp(key, "tool_calls") == 0 || (strcmp(key, "content") == 0 && !has_text)))
        return last;
    json_push(messages, json_pack("{ss sn}", "role", "assistant", "content"));
    return json_array_get(*messages, json_array_size(*messages) - 1);
}

static bool set_in_assistant(json_t **messages, const char *key, json_t *value) {
    return json_object_set_new(assistant_message(messages, key), key, value) == 0;
}

/* `instructions` and a developer's messages often come together, and many templates refuse or drop a second system
 * message. So those in a row become parts of one. */
static bool add_to_system(json_t **messages, json_t *content) {
    json_t *last = json_array_get(*messages, json_array_size(*messages) - 1);
    if (!has_role(last, "system")) {
        json_push(messages, json_pack("{ss s[]}", "role", "system", "content"));
        last = json_array_get(*messages, json_array_size(*messages) - 1);
    }
    json_t *parts = json_is_string(content) ? json_pack("[{ss so}]", "type", "text", "text", content) : content;
    bool added = json_array_extend(json_object_get(last, "content"), parts) == 0;
    json_decref(parts);
    return added;
}

static bool translate_message(field item, json_t **messages) {
    static const char *const roles[] = {"assistant", "user", "system", "developer", NULL};
    int role = as_choice(required(member_of(item, "role")), 1, roles);
    json_t *content = translate_content(member_of(item, "content"));
    if (role == 0)
        return set_in_assistant(messages, "content", content);
    if (role > 1)
        return add_to_system(messages, content);
    json_push(messages, json_pack("{ss so}", "role", "user", "content", content));
    return true;
}

static bool translate_call(field item, json_t **messages) {
    json_t *message = assistant_message(messages, "tool_calls");
    if (!json_object_get(message, "tool_calls"))
        json_object_set_new(message, "tool_calls", json_array());
    json_t *call = make_call(member_of(item, "call_id"), member_of(item, "name"),
                             json_incref(as_json(required(member_of(item, "arguments")), JSON_STRING)));
    return json_array_append_new(json_object_get(message, "tool_calls"), call) == 0;
}

/* False if there was no memory, or a problem. */
static bool translate_item(field item, json_t **messages) {
    enum { MESSAGE, CALL, OUTPUT, REASONING };
    int type = as_choice(member_of(item, "type"), MESSAGE,
                         CHOICES("message", "function_call", "function_call_output", "reasoning"));
    if (type == MESSAGE || type == CALL)
        return type == CALL ? translate_call(item, messages) : translate_message(item, messages);
    field content = member_of(item, "content");
    if (type == REASONING)
        return !length_of(content) ||
               set_in_assistant(
                   messages, "reasoning_content",
                   json_incref(as_json(required(member_of(item_of(content, 0), "text")), JSON_STRING)));
    json_push(messages, json_pack("{ss sO so}", "role", "tool", "tool_call_id",
                                  as_json(required(member_of(item, "call_id")), JSON_STRING), "content",
                                  translate_content(member_of(item, "output"))));
    return true;
}

static json_t *translate_input(field body) {
    field input = required(member_of(body, "input"));
    json_t *messages = json_array(), *instructions = as_json(member_of(body, "instructions"), JSON_STRING);
    if (json_string_length(instructions) && !add_to_system(&messages, json_incref(instructions)))
        refuse_for_memory(body.problem);
    if (!json_is_array(input.json))
        json_push(&messages, json_pack("{ss so}", "role", "user", "content", translate_content(input)));
    for (size_t i = 0; json_is_array(input.json) && i < length_of(input); i++)
        if (!translate_item(item_of(input, i), &messages))
            refuse_for_memory(body.problem);
    return messages;
}

static json_t *translate_tool_choice(field choice) {
    if (!json_is_object(choice.json))
        return json_incref(as_json(choice, JSON_STRING));
    as_choice(required(member_of(choice, "type")), 0, CHOICES("function"));
    return make_tool_choice(member_of(choice, "name"));
}

static void read_response(exchange *self, answer *out) {
    static const unsupported others[] = {
        {"previous_response_id", NULL}, {"conversation", NULL},       {"prompt", NULL}, {"background", "false"},
        {"truncation", "\"disabled\""}, {"context_management", NULL}, {NULL, NULL}};
    field body = self->body, tools = member_of(body, "tools"), included = member_of(body, "include"),
          text = member_of(body, "text");
    refuse_unsupported(body, others);
    refuse_unsupported(body, one_reply_only);
    refuse_unsupported(text, (const unsupported[]){{"verbosity", "\"medium\""}, {NULL, NULL}});
    read_limit(self->server, member_of(body, "max_output_tokens"), &out->request);
    as_json(member_of(body, "metadata"), JSON_OBJECT);
    int32_t best = (int32_t)as_integer(member_of(body, "top_logprobs"), 0, 0, MOST_LOGPROBS);
    for (size_t i = 0; i < length_of(included); i++)
        if (strcmp(as_text(item_of(included, i), ""), "message.output_text.logprobs") == 0)
            out->request.logprobs = best;
    json_t *functions = length_of(tools) ? json_array() : NULL;
    for (size_t i = 0; i < length_of(tools); i++) {
        as_choice(required(member_of(item_of(tools, i), "type")), 0, CHOICES("function"));
        json_push(&functions, make_tool(item_of(tools, i), "parameters"));
    }
    json_t *talk =
        json_pack("{so so* so* sb so* ss* sO* sb}", "messages", translate_input(body), "tools", functions,
                  "tool_choice", translate_tool_choice(member_of(body, "tool_choice")), "parallel_tool_calls",
                  as_bool(member_of(body, "parallel_tool_calls"), true), "response_format",
                  translate_format(member_of(text, "format")), "reasoning_effort",
                  as_text(member_of(member_of(body, "reasoning"), "effort"), NULL), "chat_template_kwargs",
                  member_of(body, "chat_template_kwargs").json, "continue_final_message", false);
    read_conversation(self, (conversation){talk, "input", "text.format"}, &out->request);
}

static const struct kind {
    const char *prefix, *part_type, *delta_event, *done_event, *key;
} kinds[] = {
    [TN_CHAT_CONTENT] = {"msg_", "output_text", "response.output_text.delta", "response.output_text.done", "text"},
    [TN_CHAT_REASONING] = {"rs_", "reasoning_text", "response.reasoning_text.delta", "response.reasoning_text.done",
                           "text"},
    [TN_CHAT_CALL] = {"fc_", NULL, "response.function_call_arguments.delta",
                      "response.function_call_arguments.done", "arguments"},
};

/* Only content has any. */
static json_t *logprobs_from(const reply *self, const part *piece, const event *first, const event *end) {
    if (piece->kind != TN_CHAT_CONTENT)
        return NULL;
    return describe_logprobs(self->answer, self->answer->request.logprobs < 0 ? NULL : first, end, true);
}

static json_t *describe_text(const reply *self, const part *piece) {
    return json_pack("{ss so so* so*}", "type", kinds[piece->kind].part_type, "text", json_of_bytes(&piece->text),
                     "annotations", piece->kind == TN_CHAT_CONTENT ? json_array() : NULL, "logprobs",
                     logprobs_from(self, piece, piece->is_closed ? piece->first_event : NULL, piece->end_event));
}

static json_t *describe_item(const reply *self, const part *piece) {
    const char *prefix = kinds[piece->kind].prefix;
    const char *status = !piece->is_closed                                                   ? "in_progress"
                         : was_cut(self) && !piece->end_event && piece->kind != TN_CHAT_CALL ? "incomplete"
                                                                                             : "completed";
    if (piece->kind == TN_CHAT_CALL)
        return json_pack("{ss+ ss ss ss+ so so}", "id", prefix, piece->id, "type", "function_call", "status",
                         status, "call_id", "call_", piece->id, "name", json_of_bytes(&piece->name), "arguments",
                         json_of_bytes(&piece->text));
    bool reasons = piece->kind == TN_CHAT_REASONING;
    return json_pack("{ss+ ss ss ss* so* so}", "id", prefix, piece->id, "type", reasons ? "reasoning" : "message",
                     "status", status, "role", reasons ? NULL : "assistant", "summary",
                     reasons ? json_array() : NULL, "content",
                     piece->is_closed ? json_pack("[o]", describe_text(self, piece)) : json_array());
}

static json_t *describe_usage(const answer *self) {
    usage used = count_usage(self);
    return json_pack("{sI s{sI si} sI s{sI} sI}", "input_tokens", used.prompt, "input_tokens_details",
                     "cached_tokens", used.cached, "cache_write_tokens", 0, "output_tokens", used.written,
                     "output_tokens_details", "reasoning_tokens", used.reasoning, "total_tokens",
                     used.prompt + used.written);
}

static const char *status_of(const answer *self) {
    const reply *only = self->replies;
    return self->exchange->problem.status ? "failed"
           : !only->last                  ? "in_progress"
           : was_cut(only)                ? "incomplete"
                                          : "completed";
}

static json_t *describe_response(answer *self) {
    static const char *const echoed[] = {
        "instructions", "max_output_tokens", "metadata",           "temperature", "top_p", "text",
        "tools",        "tool_choice",       "parallel_tool_calls"};
    const reply *only = self->replies;
    const problem *failure = &self->exchange->problem;
    json_t *items = json_array();
    for (const part *each = only->parts; each; each = each->next)
        json_push(&items, describe_item(only, each));
    json_t *response = json_pack(
        "{ss+ ss sI ss so so so? so? so? s[] ss sb sb}", "id", "resp_", self->id, "object", "response",
        "created_at", self->created_at, "status", status_of(self), "model", model_name(self->exchange->server),
        "output", items, "usage", only->last ? describe_usage(self) : NULL, "incomplete_details",
        was_cut(only) ? json_pack("{ss}", "reason", "max_output_tokens") : NULL, "error",
        failure->status ? json_pack("{ss so}", "code", "server_error", "message", json_text(failure->error.message))
                        : NULL,
        "tools", "tool_choice", "auto", "parallel_tool_calls", true, "store", false);
    for (size_t i = 0; i < sizeof echoed / sizeof *echoed; i++)
        json_object_set(response, echoed[i], member_of(self->exchange->body, echoed[i]).json);
    return response;
}

static void send_numbered(answer *self, const char *type, json_t *members) {
    json_object_set_new(members, "sequence_number", json_integer(self->sent_count++));
    send_typed(self->exchange, type, members);
}

static void send_response(answer *self, const char *type) {
    send_numbered(self, type, json_pack("{so}", "response", describe_response(self)));
}

static void send_item(reply *self, const part *piece, const char *type) {
    send_numbered(self->answer, type,
                  json_pack("{si so}", "output_index", piece->index, "item", describe_item(self, piece)));
}

static void send_about(reply *self, const part *piece, const char *type, const char *key, json_t *value,
                       json_t *logprobs) {
    bool calls = piece->kind == TN_CHAT_CALL;
    send_numbered(self->answer, type,
                  json_pack("{ss+ si so* so* so so*}", "item_id", kinds[piece->kind].prefix, piece->id,
                            "output_index", piece->index, "content_index", calls ? NULL : json_integer(0), "name",
                            calls && piece->is_closed ? json_of_bytes(&piece->name) : NULL, key, value, "logprobs",
                            logprobs));
}

static void begin_response(answer *self) {
    send_response(self, "response.created");
    send_response(self, "response.in_progress");
}

static void open_item(reply *self, const part *piece) {
    send_item(self, piece, "response.output_item.added");
    if (piece->kind != TN_CHAT_CALL)
        send_about(self, piece, "response.content_part.added", "part", describe_text(self, piece), NULL);
}

static void add_to_item(reply *self, const part *piece, json_t *text) {
    send_about(self, piece, kinds[piece->kind].delta_event, "delta", text,
               logprobs_from(self, piece, take_untold(self), NULL));
}

static void close_item(reply *self, const part *piece) {
    const struct kind *kind = &kinds[piece->kind];
    send_about(self, piece, kind->done_event, kind->key, json_of_bytes(&piece->text),
               logprobs_from(self, piece, piece->first_event, piece->end_event));
    if (piece->kind != TN_CHAT_CALL)
        send_about(self, piece, "response.content_part.done", "part", describe_text(self, piece), NULL);
    send_item(self, piece, "response.output_item.done");
}

static void end_response(answer *self) {
    char type[32];
    snprintf(type, sizeof type, "response.%s", status_of(self));
    send_response(self, type);
}

void serve_responses(exchange *self) {
    static const dialect words = {.read = read_response,
                                  .describe = describe_response,
                                  .begin = begin_response,
                                  .open = open_item,
                                  .add = add_to_item,
                                  .close = close_item,
                                  .end = end_response,
                                  .fail = end_response};
    answer_in(self, &words);
}
