/* Checks a request. Each message begins with the field that is wrong. */
#include "chat/chat.h"
#include "chat/schema.h"
#include "formats/json.h"

#define REFUSE(error, ...) TN_FAIL(error, TN_ERROR_INVALID, __VA_ARGS__)

enum { MOST_TOOLS = 1024, LONGEST_TOOL_NAME = 128 };

const json_t *tn__find_tool(const json_t *tools, tn__text name) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = tn__function_of(json_array_get(tools, i));
        if (tn__same_text(tn__string_text(json_object_get(function, "name")), name))
            return function;
    }
    return NULL;
}

static tn_status check_content(const json_t *message, size_t index, tn_error *error) {
    const json_t *content = tn__given(message, "content");
    if (json_is_string(content) || (!content && tn__member_is(message, "role", "assistant")))
        return TN_OK;
    if (!json_is_array(content))
        return REFUSE(error, "messages[%zu].content: must be a string or a list of text parts", index);
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        const char *key = tn__member_is(part, "type", "refusal") ? "refusal" : "text";
        if (!tn__member_is(part, "type", key))
            return REFUSE(
                error, "messages[%zu].content[%zu].type: must be \"text\"; Tenon reads no images, sound or files",
                index, i);
        if (!json_is_string(json_object_get(part, key)))
            return REFUSE(error, "messages[%zu].content[%zu].%s: must be a string", index, i, key);
    }
    return TN_OK;
}

/* Templates expect an object where OpenAI has its JSON text. */
static tn_status decode_arguments(json_t *function, bool exact, tn_error *error) {
    const json_t *given = tn__given(function, "arguments");
    tn__text text = tn__string_text(given);
    json_t *decoded = NULL;
    tn_status status = TN_OK;
    if (json_is_object(given) || (exact && !json_is_string(given)))
        return TN_OK;
    if (text.length)
        status = tn__json_parse("arguments", text.data, text.length, &decoded, NULL);
    else if ((!given || json_is_string(given)) && !(decoded = json_object()))
        status = TN_ERROR_HOST_MEMORY;
    if (json_is_object(decoded))
        return json_object_set_new(function, "arguments", decoded) ? TN_FAIL_MEMORY(error) : TN_OK;
    json_decref(decoded);
    return status == TN_ERROR_HOST_MEMORY ? TN_FAIL_MEMORY(error) : exact ? TN_OK : TN_ERROR_INVALID;
}

static tn_status read_calls(const json_t *calls, size_t index, bool exact, tn_error *error) {
    if (calls && !json_is_array(calls))
        return REFUSE(error, "messages[%zu].tool_calls: must be a list", index);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *function = tn__function_of(json_array_get(calls, i));
        if (!json_is_string(json_object_get(function, "name")))
            return REFUSE(error, "messages[%zu].tool_calls[%zu].function.name: must be a string", index, i);
        tn_status status = decode_arguments(function, exact, error);
        if (status == TN_ERROR_INVALID)
            return REFUSE(error,
                          "messages[%zu].tool_calls[%zu].function.arguments: must be a JSON object, or its text",
                          index, i);
        TN_TRY(status);
    }
    return TN_OK;
}

static tn_status read_messages(const json_t *messages, bool exact, tn_error *error) {
    static const char *const texts[] = {"name", "tool_call_id", "reasoning_content"};
    if (!json_array_size(messages))
        return REFUSE(error, "messages: must be a list of at least one message");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (!json_is_object(message))
            return REFUSE(error, "messages[%zu]: must be an object with a role and content", i);
        if (!json_is_string(json_object_get(message, "role")))
            return REFUSE(error, "messages[%zu].role: must be a string, such as \"user\"", i);
        for (size_t j = 0; !exact && j < TN__COUNT(texts); j++)
            if (tn__given(message, texts[j]) && !json_is_string(tn__given(message, texts[j])))
                return REFUSE(error, "messages[%zu].%s: must be a string", i, texts[j]);
        TN_TRY(exact ? TN_OK : check_content(message, i, error));
        TN_TRY(read_calls(tn__given(message, "tool_calls"), i, exact, error));
    }
    return TN_OK;
}

static bool is_tool_name(tn__text name) {
    for (size_t i = 0; i < name.length; i++)
        if ((unsigned char)name.data[i] <= ' ' || strchr(TN__NOT_IN_NAMES "\\", name.data[i]))
            return false;
    return name.length && name.length <= LONGEST_TOOL_NAME;
}

static tn_status check_tool(const json_t *tools, size_t index, tn_error *error) {
    json_t *tool = json_array_get(tools, index);
    const json_t *function = json_object_get(tool, "function");
    const json_t *parameters = tn__given(function, "parameters"), *description = tn__given(function, "description");
    tn__text name = tn__string_text(json_object_get(function, "name"));
    if (tn__given(tool, "type") && !tn__member_is(tool, "type", "function"))
        return REFUSE(error, "tools[%zu].type: must be \"function\"", index);
    if (!json_is_object(function))
        return REFUSE(error, "tools[%zu].function: must be an object with a name", index);
    if (!is_tool_name(name))
        return REFUSE(error,
                      "tools[%zu].function.name: must be a string of 1 to %d bytes, with no spaces, quotes, "
                      "brackets, commas or equals signs",
                      index, LONGEST_TOOL_NAME);
    if (tn__find_tool(tools, name) != function)
        return REFUSE(error, "tools[%zu].function.name: an earlier tool is also called %s", index, name.data);
    if (description && !json_is_string(description))
        return REFUSE(error, "tools[%zu].function.description: must be a string", index);
    if (parameters &&
        (!json_is_object(parameters) || !(tn__schema_types(parameters, parameters, NULL) & 1 << JSON_OBJECT)))
        return REFUSE(error, "tools[%zu].function.parameters: must be the JSON Schema of an object", index);
    return TN_OK;
}

static tn_status read_tools(tn__chat_request *self, bool exact, tn_error *error) {
    const json_t *choice = tn__given(self->json, "tool_choice");
    size_t count = json_array_size(self->tools);
    if ((self->tools && !json_is_array(self->tools)) || count > MOST_TOOLS)
        return REFUSE(error, "tools: must be a list of at most %d tools", MOST_TOOLS);
    for (size_t i = 0; !exact && i < count; i++)
        TN_TRY(check_tool(self->tools, i, error));
    self->tools = count || exact ? self->tools : NULL;
    bool none = tn__member_is(self->json, "tool_choice", "none");
    if (!choice || none || tn__member_is(self->json, "tool_choice", "auto")) {
        self->choice = count && !none ? TN__CHOICE_AUTO : TN__CHOICE_NONE;
        return TN_OK;
    }
    self->choice = TN__CHOICE_REQUIRED;
    if (tn__member_is(self->json, "tool_choice", "required"))
        return count ? TN_OK : REFUSE(error, "tool_choice: a call is required, but there are no tools");
    const json_t *name = json_object_get(json_object_get(choice, "function"), "name");
    if (!json_is_string(name))
        return REFUSE(error, "tool_choice: must be \"none\", \"auto\", \"required\" or "
                             "{\"type\": \"function\", \"function\": {\"name\": ...}}");
    self->only_tool = tn__find_tool(self->tools, tn__string_text(name));
    return self->only_tool ? TN_OK
                           : REFUSE(error, "tool_choice: the tools have none of that name; name one of them");
}

static tn_status read_response_format(tn__chat_request *self, tn_error *error) {
    const json_t *format = tn__given(self->json, "response_format"), *named = tn__given(format, "json_schema");
    if (!format || tn__member_is(format, "type", "text"))
        return TN_OK;
    self->wants_json = true;
    self->schema = tn__given(named ? named : format, "schema");
    self->loose_schema = json_is_false(json_object_get(named, "strict"));
    bool needs_schema = tn__member_is(format, "type", "json_schema");
    if (!needs_schema && !tn__member_is(format, "type", "json_object"))
        return REFUSE(error, "response_format.type: must be \"text\", \"json_object\" or \"json_schema\"");
    if ((needs_schema || self->schema) && !json_is_object(self->schema) && !json_is_boolean(self->schema))
        return REFUSE(error, "response_format.%sschema: must be a JSON Schema", needs_schema ? "json_schema." : "");
    return TN_OK;
}

static tn_status read_flag(const json_t *json, const char *key, bool *flag, tn_error *error) {
    const json_t *given = tn__given(json, key);
    *flag = given ? json_is_true(given) : *flag;
    return !given || json_is_boolean(given) ? TN_OK : REFUSE(error, "%s: must be true or false", key);
}

static tn_status read_ending(tn__chat_request *self, tn_error *error) {
    TN_TRY(read_flag(self->json, "continue_final_message", &self->continues, error));
    self->opens_reply = !self->continues;
    TN_TRY(read_flag(self->variables, "add_generation_prompt", &self->opens_reply, error));
    TN_TRY(read_flag(self->json, "add_generation_prompt", &self->opens_reply, error));
    if (self->continues && self->opens_reply)
        return REFUSE(error, "continue_final_message: cannot be true together with add_generation_prompt");
    if (self->continues && (self->wants_json || self->choice == TN__CHOICE_REQUIRED))
        return REFUSE(error, "continue_final_message: cannot be used with %s, which holds a reply from its start",
                      self->wants_json ? "response_format" : "this tool_choice");
    return TN_OK;
}

tn_status tn__read_chat_request(json_t *json, bool exact, tn__chat_request *request, tn_error *error) {
    *request = (tn__chat_request){.json = json,
                                  .messages = tn__given(json, "messages"),
                                  .tools = tn__given(json, "tools"),
                                  .documents = tn__given(json, "documents"),
                                  .variables = tn__given(json, "chat_template_kwargs"),
                                  .effort = tn__given(json, "reasoning_effort"),
                                  .parallel = true};
    if (!json_is_object(json))
        return REFUSE(error, "request: must be a JSON object with messages");
    if (request->variables && !json_is_object(request->variables))
        return REFUSE(error, "chat_template_kwargs: must be an object");
    if (tn__given(request->variables, "messages") || tn__given(request->variables, "tools"))
        return REFUSE(error, "chat_template_kwargs: messages and tools belong in the request itself");
    request->documents = request->documents ? request->documents : tn__given(request->variables, "documents");
    if (request->documents && !json_is_array(request->documents))
        return REFUSE(error, "documents: must be a list");
    /* It counts as the template's own text, so it must not be able to spell a control token. */
    tn__text effort = tn__string_text(request->effort);
    if (request->effort && (!effort.length || strspn(effort.data, "abcdefghijklmnopqrstuvwxyz_") != effort.length))
        return REFUSE(error, "reasoning_effort: must be a word in small letters, such as \"low\"");
    TN_TRY(read_messages(request->messages, exact, error));
    TN_TRY(read_tools(request, exact, error));
    TN_TRY(read_flag(json, "parallel_tool_calls", &request->parallel, error));
    TN_TRY(read_response_format(request, error));
    return read_ending(request, error);
}
