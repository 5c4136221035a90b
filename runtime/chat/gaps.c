/* Makes up for what a template lacks: tools, calls, results or a system role become text in other messages. */
#include "chat/adapt.h"
#include "chat/reader.h"

enum { ID_LENGTH = 9 };

static void append_own(tn__buffer *out, tn__text text) {
    tn__buffer_append_string(out, TN__JINJA_OWN);
    tn__buffer_append_text(out, text);
    tn__buffer_append_string(out, TN__JINJA_OWN);
}

typedef struct writing {
    tn__buffer *out;
    const tn__call_format *format;
    const json_t *name, *arguments;
    const char *key; /* of the argument that is being written */
    json_t *value;
} writing;

static void write_pattern(writing *self, const char *pattern);

static void write_field(writing *self, char field) {
    const char *comma = "";
    if (field == 'p' || field == 'y') {
        json_object_foreach((json_t *)self->arguments, self->key, self->value) {
            tn__buffer_append_string(self->out, comma);
            write_pattern(self, field == 'p' ? self->format->parameter : "%k=%J");
            comma = field == 'p' ? "" : ", ";
        }
    } else if (field == 'o') {
        write_pattern(self, "{\"name\": \"%n\", \"");
        write_pattern(self, self->format->arguments_key);
        write_pattern(self, "\": %j}");
    } else if (field == 'n' || (field == 'v' && json_is_string(self->value))) {
        tn__buffer_append_text(self->out, tn__string_text(field == 'n' ? self->name : self->value));
    } else if (strchr("jgvJ", field)) {
        tn__append_json(self->out, field == 'j' || field == 'g' ? self->arguments : self->value);
    } else if (field == 'k') {
        tn__buffer_append_string(self->out, self->key);
    } else if (field == 's') {
        write_pattern(self, json_is_string(self->value) ? "true" : "false");
    } else {
        write_pattern(self, field == 'x' ? self->format->filler : field == 'd' ? "0" : "000000000");
    }
}

/* Here %J is an argument's value as JSON. */
static void write_pattern(writing *self, const char *pattern) {
    for (size_t length; pattern && *pattern; pattern += length ? length : 2) {
        if ((length = strcspn(pattern, "%")))
            append_own(self->out, (tn__text){pattern, length});
        else
            write_field(self, pattern[1]);
    }
}

static void write_calls(tn__buffer *out, const tn__call_format *format, const json_t *calls) {
    writing self = {.out = out, .format = format};
    write_pattern(&self, format->start);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = tn__function_of(json_array_get(calls, i));
        self.name = json_object_get(function, "name");
        self.arguments = json_object_get(function, "arguments");
        write_pattern(&self, !i ? "" : format->between ? format->between : "\n");
        write_pattern(&self, format->call);
    }
    write_pattern(&self, format->end);
}

static void describe_tools(tn__buffer *out, const tn__call_format *format, const tn__chat_request *request) {
    json_t *example = json_pack("[{s:s,s:{s:s}}]", "name", "tool_name", "arguments", "parameter_name", "value");
    out->failed |= !example;
    tn__buffer_append_string(out, "You can call these tools:\n");
    for (size_t i = 0; i < json_array_size(request->tools); i++) {
        tn__append_json(out, tn__function_of(json_array_get(request->tools, i)));
        tn__buffer_append_string(out, "\n");
    }
    tn__buffer_append_string(out, "\nTo call a tool, reply in this form and wait for its result:\n");
    write_calls(out, format, example);
    json_decref(example);
}

static tn__text content_of(const json_t *message) {
    return tn__string_text(json_object_get(message, "content"));
}

/* Makes the content of two texts, with a blank line between them. */
static void join_content(tn__adapter *self, json_t *message, tn__text first, tn__text second) {
    tn__buffer text = {0};
    tn__buffer_append_text(&text, first);
    tn__buffer_append_string(&text, first.length && second.length ? "\n\n" : "");
    tn__buffer_append_text(&text, second);
    tn__set_text(self, message, "content", &text);
}

static void add_to_content(tn__adapter *self, json_t *message, tn__buffer *text) {
    self->failed |= text->failed;
    join_content(self, message, content_of(message), tn__buffer_text(text));
    free(text->data);
}

/* Mistral's templates take only ids of nine letters and digits. Equal ids stay equal. */
static void shorten_id(tn__adapter *self, json_t *holder, const char *key) {
    tn__text id = tn__string_text(json_object_get(holder, key));
    uint64_t hash = 0xCBF29CE484222325;
    char letters[ID_LENGTH + 1] = "";
    for (size_t i = 0; i < id.length; i++)
        hash = (hash ^ (unsigned char)id.data[i]) * 0x100000001B3;
    for (size_t i = 0; i < ID_LENGTH; i++, hash /= 36)
        letters[i] = "0123456789abcdefghijklmnopqrstuvwxyz"[hash % 36];
    if (id.length != ID_LENGTH)
        tn__set(self, holder, key, json_string(letters));
}

static void fill_calls(tn__adapter *self, json_t *message) {
    const tn__template *form = self->form;
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        tn__set(self, json_array_get(calls, i), "type", json_string("function"));
        if (strstr(form->source, "length 9"))
            shorten_id(self, json_array_get(calls, i), "id");
    }
    if (json_array_size(calls) && form->shows_calls)
        return;
    if (json_array_size(calls)) {
        tn__buffer text = {0};
        write_calls(&text, form->calls, calls);
        add_to_content(self, message, &text);
    }
    json_object_del(message, "tool_calls");
}

/* Gives whether the message's role is one that the template lacks, and became the user's. */
static bool fill_role(tn__adapter *self, json_t *message) {
    const tn__template *form = self->form;
    if (tn__member_is(message, "role", "developer") && !tn__mentions(form, tn__text_of("developer")))
        tn__set(self, message, "role", json_string("system"));
    bool is_result = tn__member_is(message, "role", "tool");
    if (is_result && strstr(form->source, "length 9"))
        shorten_id(self, message, "tool_call_id");
    if (is_result ? form->shows_results : form->shows_system || !tn__member_is(message, "role", "system"))
        return false;
    if (is_result)
        join_content(self, message, tn__text_of("The tool's result:"), content_of(message));
    tn__set(self, message, "role", json_string("user"));
    return true;
}

/* Many templates need the roles to alternate, so what became the user's joins the user's next to it. */
static void fill_roles(tn__adapter *self, json_t *messages) {
    tn__buffer joined = {0};
    json_t *head = NULL; /* the user's message that `joined` is the text of */
    size_t kept = 0;
    bool changed_before = false;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        bool changed = fill_role(self, message), is_user = tn__member_is(message, "role", "user");
        if (head && is_user && (changed || changed_before)) {
            tn__buffer_append_string(&joined, "\n\n");
        } else {
            if (head)
                tn__set_text(self, head, "content", &joined);
            head = is_user ? message : NULL;
            self->failed |= json_array_set(messages, kept++, message);
        }
        if (head)
            tn__buffer_append_text(&joined, content_of(message));
        changed_before = changed;
    }
    if (head)
        tn__set_text(self, head, "content", &joined);
    while (json_array_size(messages) > kept)
        json_array_remove(messages, json_array_size(messages) - 1);
}

void tn__fill_gaps(tn__adapter *self, json_t *messages) {
    if (self->request->choice != TN__CHOICE_NONE && !self->form->shows_tools) {
        json_t *first = json_array_get(messages, 0);
        if (!tn__member_is(first, "role", "system") && !tn__member_is(first, "role", "developer"))
            self->failed |= json_array_insert_new(messages, 0, json_pack("{s:s}", "role", "system"));
        tn__buffer text = {0};
        describe_tools(&text, self->form->calls, self->request);
        add_to_content(self, json_array_get(messages, 0), &text);
    }
    for (size_t i = 0; i < json_array_size(messages); i++)
        fill_calls(self, json_array_get(messages, i));
    fill_roles(self, messages);
}
