#include "chat/adapt.h"

#include "chat/reader.h"

enum { LONGEST_ROLE = 40 };

bool tn__mentions(const tn__template *form, tn__text word) {
    char single[LONGEST_ROLE + 3], doubled[LONGEST_ROLE + 3];
    if (!word.length || word.length > LONGEST_ROLE ||
        strspn(word.data, "abcdefghijklmnopqrstuvwxyz_") != word.length)
        return false;
    snprintf(single, sizeof single, "'%s'", word.data);
    snprintf(doubled, sizeof doubled, "\"%s\"", word.data);
    return strstr(form->source, single) || strstr(form->source, doubled);
}

static bool is_usual_role(tn__text role) {
    static const char *const roles[] = {"user", "assistant", "system", "tool", "developer"};
    for (size_t i = 0; i < TN__COUNT(roles); i++)
        if (tn__text_is(role, roles[i]))
            return true;
    return false;
}

bool tn__is_role(const tn__template *form, tn__text role) {
    return is_usual_role(role) || tn__mentions(form, role);
}

void tn__set_text(tn__adapter *self, json_t *object, const char *key, tn__buffer *text) {
    tn__set(self, object, key,
            text->failed ? NULL : json_stringn_nocheck(tn__buffer_text(text).data, text->length));
    free(text->data);
    *text = (tn__buffer){0};
}

static void surround(tn__adapter *self, json_t *object, const char *key, const char *before, const char *after) {
    tn__buffer text = {0};
    tn__buffer_append_string(&text, before);
    tn__buffer_append_text(&text, tn__string_text(json_object_get(object, key)));
    tn__buffer_append_string(&text, after);
    tn__set_text(self, object, key, &text);
}

/* Only if all the parts are text. */
static void join_parts(tn__adapter *self, json_t *message) {
    const json_t *parts = json_object_get(message, "content");
    tn__buffer text = {0};
    bool all_text = json_is_array(parts);
    for (size_t i = 0; all_text && i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const json_t *words = json_object_get(part, tn__member_is(part, "type", "refusal") ? "refusal" : "text");
        all_text = json_is_string(words);
        tn__buffer_append_string(&text, i ? "\n" : "");
        tn__buffer_append_text(&text, tn__string_text(words));
    }
    if (all_text)
        tn__set_text(self, message, "content", &text);
    free(text.data);
}

/* Templates know a message's reasoning by several names, and `transformers` fills in two of them. */
static void name_reasoning(tn__adapter *self, json_t *message) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    json_t *reasoning = NULL;
    for (size_t i = 0; i < TN__COUNT(names); i++) {
        if (self->changes & TN__NO_REASONING)
            json_object_del(message, names[i]);
        reasoning = reasoning ? reasoning : tn__given(message, names[i]);
    }
    if (reasoning && !json_object_get(message, "thinking"))
        tn__set(self, message, "thinking", json_incref(reasoning));
    if (reasoning)
        tn__set(self, message, "reasoning_content", json_incref(reasoning));
}

static void tidy_message(tn__adapter *self, json_t *message) {
    const char *key;
    size_t length;
    json_t *member;
    void *next;
    json_object_keylen_foreach_safe(message, next, key, length, member) {
        if (json_is_null(member) && (self->changes & TN__NO_NULLS))
            json_object_deln(message, key, length);
    }
    name_reasoning(self, message);
    if (self->changes & TN__JOINED_PARTS)
        join_parts(self, message);
}

/* The assistant's earlier replies and the system's instructions mean the tags that they spell. A system message
 * that was given the descriptions of tools is no longer all the system's. */
static void allow_tags(tn__adapter *self, json_t *message) {
    bool lists_tools =
        (self->changes & TN__FILL_GAPS) && self->request->choice != TN__CHOICE_NONE && !self->form->shows_tools;
    bool instructs = tn__member_is(message, "role", "system") || tn__member_is(message, "role", "developer");
    const json_t *content = json_object_get(message, "content");
    if (instructs ? lists_tools : !tn__member_is(message, "role", "assistant"))
        return;
    for (size_t i = 0; i < json_array_size(content); i++)
        if (json_is_string(json_object_get(json_array_get(content, i), "text")))
            surround(self, json_array_get(content, i), "text", TN__JINJA_TAGGED, "");
    if (json_is_string(content))
        surround(self, message, "content", TN__JINJA_TAGGED, "");
}

/* A usual role is not foreign, since templates make tokens of it: '<|' + role + '|>'. */
static void finish_message(tn__adapter *self, json_t *message) {
    const json_t *calls = json_object_get(message, "tool_calls");
    if (!json_object_get(message, "content") && (self->changes & (TN__NULL_CONTENT | TN__EMPTY_CONTENT)))
        tn__set(self, message, "content", self->changes & TN__NULL_CONTENT ? json_null() : json_string(""));
    for (size_t i = 0; (self->changes & TN__TEXT_ARGUMENTS) && i < json_array_size(calls); i++) {
        json_t *function = tn__function_of(json_array_get(calls, i));
        if (!json_is_object(json_object_get(function, "arguments")))
            continue;
        tn__buffer text = {0};
        tn__append_json(&text, json_object_get(function, "arguments"));
        tn__set_text(self, function, "arguments", &text);
    }
    allow_tags(self, message);
    if ((self->changes & TN__ONE_PART) && json_is_string(json_object_get(message, "content")))
        tn__set(self, message, "content",
                json_pack("[{s:s,s:O}]", "type", "text", "text", json_object_get(message, "content")));
    if (is_usual_role(tn__string_text(json_object_get(message, "role"))))
        surround(self, message, "role", TN__JINJA_OWN, "");
}

static void mark_continuation(tn__adapter *self, json_t *message) {
    const json_t *parts = json_object_get(message, "content");
    for (size_t i = json_array_size(parts); i--;) {
        if (json_is_string(json_object_get(json_array_get(parts, i), "text"))) {
            surround(self, json_array_get(parts, i), "text", "", TN__CONTINUATION);
            return;
        }
    }
    if (!tn__given(message, "content") || json_is_string(parts))
        surround(self, message, "content", "", TN__CONTINUATION);
}

static json_t *adapt_messages(tn__adapter *self) {
    json_t *messages = json_deep_copy(self->request->messages);
    for (size_t i = 0; i < json_array_size(messages); i++)
        tidy_message(self, json_array_get(messages, i));
    if (messages && self->request->continues)
        mark_continuation(self, json_array_get(messages, json_array_size(messages) - 1));
    if (messages && (self->changes & TN__FILL_GAPS))
        tn__fill_gaps(self, messages);
    for (size_t i = 0; i < json_array_size(messages); i++)
        finish_message(self, json_array_get(messages, i));
    return messages;
}

static json_t *adapt_tools(tn__adapter *self) {
    if (!(self->changes & TN__FULL_TOOLS))
        return json_incref(self->request->tools);
    json_t *tools = json_deep_copy(self->request->tools);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *function = tn__function_of(json_array_get(tools, i));
        if (!tn__given(function, "description"))
            tn__set(self, function, "description", json_string(""));
        if (!tn__given(function, "parameters"))
            tn__set(self, function, "parameters", json_pack("{s:s}", "type", "object"));
        json_t *parameters = json_object_get(function, "parameters"), *property;
        if (!tn__given(parameters, "properties"))
            tn__set(self, parameters, "properties", json_object());
        const char *name;
        json_object_foreach(json_object_get(parameters, "properties"), name, property) {
            if (json_is_object(property) && !tn__given(property, "description"))
                tn__set(self, property, "description", json_string(""));
        }
    }
    return tools;
}

json_t *tn__adapt_request(const tn__template *form, const tn__chat_request *request, uint32_t changes) {
    tn__adapter self = {.form = form, .request = request, .changes = changes};
    json_t *variables = json_object();
    tn__set(&self, variables, "messages", adapt_messages(&self));
    bool has_tools = request->tools && !(changes & TN__HIDE_TOOLS);
    if (has_tools || !(changes & TN__UNSET_TOOLS))
        tn__set(&self, variables, "tools", has_tools ? adapt_tools(&self) : json_null());
    if (request->documents || !(changes & TN__UNSET_TOOLS))
        tn__set(&self, variables, "documents", request->documents ? json_incref(request->documents) : json_null());
    if (!self.failed)
        return variables;
    json_decref(variables);
    return NULL;
}
