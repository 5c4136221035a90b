/* Anthropic's messages. */
#include "answer.h"
#include "routes.h"

/* A text, or text blocks as a list of parts. */
static json_t *translate_text(field content) {
    if (!json_is_array(content.json))
        return content.json ? json_incref(as_json(content, JSON_STRING)) : json_string("");
    json_t *parts = json_array();
    for (size_t i = 0; i < length_of(content); i++) {
        field block = item_of(content, i);
        as_choice(required(member_of(block, "type")), 0, CHOICES("text"));
        json_push(&parts, make_text_part(member_of(block, "text")));
    }
    return parts;
}

/* Templates have no word for a failure, so it becomes the first line of the result. */
static json_t *translate_result(field block) {
    json_t *content = translate_text(member_of(block, "content"));
    if (as_bool(member_of(block, "is_error"), false)) {
        if (!json_is_array(content))
            content = json_pack("[{ss so}]", "type", "text", "text", content);
        if (json_array_insert_new(content, 0, json_pack("{ss ss}", "type", "text", "text", "Error:")) != 0)
            refuse_for_memory(block.problem);
    }
    return json_pack("{ss sO so}", "role", "tool", "tool_call_id",
                     as_json(required(member_of(block, "tool_use_id")), JSON_STRING), "content", content);
}

/* Results of tools become messages of their own, before the rest of theirs. */
static void translate_blocks(field blocks, const char *role, json_t **messages) {
    enum { WORDS, USE, RESULT, THINKING };
    json_t *parts = json_array(), *calls = json_array(), *reasoning = NULL;
    bool has_results = false;
    for (size_t i = 0; i < length_of(blocks); i++) {
        field block = item_of(blocks, i);
        int type = as_choice(required(member_of(block, "type")), -1,
                             CHOICES("text", "tool_use", "tool_result", "thinking", "redacted_thinking"));
        if (type == WORDS)
            json_push(&parts, make_text_part(member_of(block, "text")));
        if (type == USE)
            json_push(&calls, make_call(member_of(block, "id"), member_of(block, "name"),
                                        json_incref(as_json(required(member_of(block, "input")), JSON_OBJECT))));
        if (type == RESULT)
            json_push(messages, translate_result(block));
        if (type == THINKING)
            reasoning = as_json(required(member_of(block, "thinking")), JSON_STRING);
        has_results |= type == RESULT;
    }
    if (!parts || !calls)
        refuse_for_memory(blocks.problem);
    if (!has_results || json_array_size(parts))
        json_push(messages, json_pack("{ss sO sO* sO*}", "role", role, "content", parts, "reasoning_content",
                                      reasoning, "tool_calls", json_array_size(calls) ? calls : NULL));
    json_decref(parts);
    json_decref(calls);
}

static json_t *translate_messages(field body) {
    static const char *const roles[] = {"user", "assistant", "system", NULL};
    field system = member_of(body, "system"), list = required(member_of(body, "messages"));
    json_t *messages = json_array();
    if (system.json)
        json_push(&messages, json_pack("{ss so}", "role", "system", "content", translate_text(system)));
    if (!length_of(list))
        REFUSE_FIELD(list, "it is empty");
    for (size_t i = 0; i < length_of(list); i++) {
        field message = item_of(list, i), content = member_of(message, "content");
        const char *role = roles[as_choice(required(member_of(message, "role")), 0, roles)];
        if (json_is_array(required(content).json))
            translate_blocks(content, role, &messages);
        else
            json_push(&messages, json_pack("{ss so}", "role", role, "content", translate_text(content)));
    }
    return messages;
}

static json_t *translate_tool_choice(field choice) {
    static const char *const names[] = {"auto", "required", "none"};
    int type = as_choice(required(member_of(choice, "type")), 0, CHOICES("auto", "any", "none", "tool"));
    return type < 3 ? json_string(names[type]) : make_tool_choice(member_of(choice, "name"));
}

static conversation translate(field body) {
    field tools = member_of(body, "tools"), choice = member_of(body, "tool_choice"),
          thinking = member_of(body, "thinking"), output = member_of(body, "output_config");
    json_t *functions = length_of(tools) ? json_array() : NULL;
    for (size_t i = 0; i < length_of(tools); i++) {
        as_choice(member_of(item_of(tools, i), "type"), 0, CHOICES("custom"));
        json_push(&functions, make_tool(item_of(tools, i), "input_schema"));
    }
    refuse_unsupported(body, (const unsupported[]){{"container", NULL}, {"mcp_servers", NULL}, {NULL, NULL}});
    json_t *variables = json_copy(as_json(member_of(body, "chat_template_kwargs"), JSON_OBJECT));
    if (thinking.json) {
        int type = as_choice(required(member_of(thinking, "type")), 0, CHOICES("disabled", "enabled", "adaptive"));
        variables = variables ? variables : json_object();
        json_object_set_new(variables, "enable_thinking", json_boolean(type));
    }
    field format = member_of(output, "format");
    json_t *talk =
        json_pack("{so so* so* sb so* ss* so*}", "messages", translate_messages(body), "tools", functions,
                  "tool_choice", choice.json ? translate_tool_choice(choice) : NULL, "parallel_tool_calls",
                  !as_bool(member_of(choice, "disable_parallel_tool_use"), false), "response_format",
                  translate_format(format.json ? format : member_of(body, "output_format")), "reasoning_effort",
                  as_text(member_of(output, "effort"), NULL), "chat_template_kwargs", variables);
    return (conversation){talk, "messages", format.json ? "output_config.format" : "output_format"};
}

static void read_messages(exchange *self, answer *out) {
    self->out.exact = true;
    required(member_of(self->body, "max_tokens"));
    refuse_unsupported(self->body, one_reply_only);
    read_stops(member_of(self->body, "stop_sequences"), &out->request);
    out->request.reasoning_budget = as_integer(member_of(member_of(self->body, "thinking"), "budget_tokens"),
                                               out->request.reasoning_budget, 0, INT32_MAX);
    read_conversation(self, translate(self->body), &out->request);
}

void serve_token_count(exchange *self) {
    request wanted = {0};
    size_t count;
    render_conversation(self, translate(self->body), &wanted);
    if (wanted.chat) {
        tn_chat_prompt_tokens(wanted.chat, &count);
        add_json(&self->out, json_pack("{sI}", "input_tokens", (json_int_t)count));
    }
    free_request(&wanted);
}

/* The arguments are the parser's JSON, and are still empty when a stream opens their block. */
static json_t *parse_input(const buffer *text) {
    json_t *input = text->length ? parse_json(text->data, text->length, NULL) : NULL;
    return input ? input : json_object();
}

static json_t *describe_block(const part *piece) {
    if (piece->kind == TN_CHAT_CALL)
        return json_pack("{ss ss+ so so}", "type", "tool_use", "id", "toolu_", piece->id, "name",
                         json_of_bytes(&piece->name), "input", parse_input(&piece->text));
    if (piece->kind == TN_CHAT_REASONING)
        return json_pack("{ss so ss}", "type", "thinking", "thinking", json_of_bytes(&piece->text), "signature",
                         "");
    return json_pack("{ss so}", "type", "text", "text", json_of_bytes(&piece->text));
}

/* Here the tokens that came from the cache are not among the input's. */
static json_t *describe_usage(const answer *self) {
    usage used = count_usage(self);
    return json_pack("{sI sI si sI}", "input_tokens", used.prompt - used.cached, "cache_read_input_tokens",
                     used.cached, "cache_creation_input_tokens", 0, "output_tokens", used.written);
}

static const char *stop_reason(const reply *self) {
    return !self->last                     ? NULL
           : self->last->finish == AT_FULL ? "model_context_window_exceeded"
           : was_cut(self)                 ? "max_tokens"
           : self->last->finish == AT_STOP ? "stop_sequence"
           : self->call_count              ? "tool_use"
                                           : "end_turn";
}

static json_t *describe_message(answer *self) {
    const reply *only = self->replies;
    json_t *blocks = json_array();
    for (const part *each = only->parts; each; each = each->next)
        json_push(&blocks, describe_block(each));
    return json_pack("{ss+ ss ss so so ss? ss? so}", "id", "msg_", self->id, "type", "message", "role", "assistant",
                     "model", model_name(self->exchange->server), "content", blocks, "stop_reason",
                     stop_reason(only), "stop_sequence", only->last ? only->last->stop : NULL, "usage",
                     describe_usage(self));
}

static void begin_message(answer *self) {
    send_typed(self->exchange, "message_start", json_pack("{so}", "message", describe_message(self)));
}

static void open_block(reply *self, const part *piece) {
    send_typed(self->answer->exchange, "content_block_start",
               json_pack("{si so}", "index", piece->index, "content_block", describe_block(piece)));
}

static void add_to_block(reply *self, const part *piece, json_t *text) {
    static const char *const names[][2] = {[TN_CHAT_CONTENT] = {"text_delta", "text"},
                                           [TN_CHAT_REASONING] = {"thinking_delta", "thinking"},
                                           [TN_CHAT_CALL] = {"input_json_delta", "partial_json"}};
    send_typed(self->answer->exchange, "content_block_delta",
               json_pack("{si s{ss so}}", "index", piece->index, "delta", "type", names[piece->kind][0],
                         names[piece->kind][1], text));
}

static void close_block(reply *self, const part *piece) {
    send_typed(self->answer->exchange, "content_block_stop", json_pack("{si}", "index", piece->index));
}

static void end_message(answer *self) {
    send_typed(self->exchange, "message_delta",
               json_pack("{s{ss ss?} so}", "delta", "stop_reason", stop_reason(self->replies), "stop_sequence",
                         self->replies->last->stop, "usage", describe_usage(self)));
    send_typed(self->exchange, "message_stop", json_object());
}

static void fail_message(answer *self) {
    send_event(self->exchange, "error", describe_problem(&self->exchange->problem, true));
}

void serve_messages(exchange *self) {
    static const dialect words = {.read = read_messages,
                                  .describe = describe_message,
                                  .begin = begin_message,
                                  .open = open_block,
                                  .add = add_to_block,
                                  .close = close_block,
                                  .end = end_message,
                                  .fail = fail_message,
                                  .keep_alive = "event: ping\ndata: {\"type\":\"ping\"}"};
    answer_in(self, &words);
}
