/* From a request to its text and tokens. */
#include "chat/adapt.h"
#include "chat/reader.h"
#include "formats/json.h"
#include "tokenizer/tokenizer.h"

#define KNOWN_FLAGS (TN_CHAT_EXACT | TN_CHAT_INLINE_REASONING)

static json_t *spelling(const tn_tokenizer *tokenizer, tn_token (*which)(const tn_tokenizer *)) {
    size_t length = 0;
    const char *text = tokenizer ? tn_token_text(tokenizer, which(tokenizer), &length) : "";
    return json_stringn_nocheck(text, length);
}

static json_t *own_variables(const tn_tokenizer *tokenizer, const tn__chat_request *request) {
    tn__adapter self = {0};
    json_t *variables = json_object();
    tn__set(&self, variables, "bos_token", spelling(tokenizer, tn_tokenizer_bos));
    tn__set(&self, variables, "eos_token", spelling(tokenizer, tn_tokenizer_eos));
    if (tn__text_is(tn__string_text(request->effort), "none"))
        tn__set(&self, variables, "enable_thinking", json_false());
    else if (request->effort)
        tn__set(&self, variables, "reasoning_effort", json_incref(request->effort));
    self.failed |= request->variables && json_object_update(variables, request->variables);
    tn__set(&self, variables, "add_generation_prompt", json_boolean(request->opens_reply));
    if (!self.failed)
        return variables;
    json_decref(variables);
    return NULL;
}

/* The changes that would make a difference to this request. */
static uint32_t possible_changes(const tn__chat_request *request, bool exact, bool hides_tools) {
    uint32_t changes = !request->tools || hides_tools ? TN__UNSET_TOOLS : exact ? 0 : TN__FULL_TOOLS;
    for (size_t i = 0; i < json_array_size(request->messages); i++) {
        const json_t *message = json_array_get(request->messages, i), *content = tn__given(message, "content");
        changes |= !content                          ? TN__NULL_CONTENT | TN__EMPTY_CONTENT
                   : json_is_array(content) && exact ? TN__JOINED_PARTS
                                                     : 0;
        changes |= tn__given(message, "tool_calls") ? TN__TEXT_ARGUMENTS | (exact ? 0 : TN__NO_REASONING) : 0;
    }
    return changes;
}

static tn_status attempt(const tn__template *form, const json_t *own, const tn__chat_request *request,
                         uint32_t changes, tn__rendering *rendering, tn_error *error) {
    json_t *foreign = own ? tn__adapt_request(form, request, changes) : NULL;
    tn_status status =
        foreign ? tn__jinja_render(form->jinja, own, foreign, rendering, error) : TN_FAIL_MEMORY(error);
    json_decref(foreign);
    return status;
}

tn_status tn__render_request(const tn__template *form, const tn_tokenizer *tokenizer,
                             const tn__chat_request *request, bool exact, tn__rendering *rendering,
                             tn_error *error) {
    static const uint32_t contents[] = {0, TN__NULL_CONTENT, TN__EMPTY_CONTENT};
    static const uint32_t repairs[] = {0,
                                       TN__JOINED_PARTS,
                                       TN__UNSET_TOOLS,
                                       TN__FULL_TOOLS,
                                       TN__NO_REASONING,
                                       TN__TEXT_ARGUMENTS,
                                       TN__TEXT_ARGUMENTS | TN__FULL_TOOLS,
                                       TN__TEXT_ARGUMENTS | TN__UNSET_TOOLS};
    /* The template's own way to call them would compete with the one that can be read back. */
    bool hides_tools = !exact && form->calls == tn__plain_calls;
    uint32_t possible = possible_changes(request, exact, hides_tools);
    uint32_t always =
        TN__NO_NULLS | (exact ? 0 : TN__JOINED_PARTS | TN__FILL_GAPS) | (hides_tools ? TN__HIDE_TOOLS : 0);
    always |= !exact && form->needs_parts ? TN__ONE_PART : 0;
    json_t *own = own_variables(tokenizer, request);
    tn_status status = exact ? attempt(form, own, request, 0, rendering, error) : TN_ERROR_INVALID;
    for (size_t i = 0; i < TN__COUNT(repairs) * TN__COUNT(contents) && status == TN_ERROR_INVALID; i++) {
        uint32_t changes = repairs[i / TN__COUNT(contents)] | contents[i % TN__COUNT(contents)];
        tn_error later;
        if (changes & ~possible)
            continue;
        bool is_first = !exact && !i;
        status = attempt(form, own, request, always | changes, rendering, is_first ? error : &later);
        if (!is_first && status != TN_OK && status != TN_ERROR_INVALID)
            tn_error_set(error, "%s", later.message);
    }
    json_decref(own);
    return status;
}

static size_t without_blanks(const char *text, size_t length) {
    while (length && tn__is_blank(text[length - 1]))
        length--;
    return length;
}

static const char *find_last(tn__text text, tn__text part) {
    for (size_t end = text.length; end >= part.length; end--)
        if (memcmp(text.data + end - part.length, part.data, part.length) == 0)
            return text.data + end - part.length;
    return NULL;
}

/* A template that trims the mark's own space would have trimmed the message's. */
static tn_status cut_at_continuation(tn__rendering *rendering, tn_error *error) {
    tn__text mark = {TN__CONTINUATION, sizeof TN__CONTINUATION - 2};
    const char *found = find_last((tn__text){rendering->text, rendering->length}, mark);
    if (!found)
        return TN_FAIL(error, TN_ERROR_INVALID,
                       "continue_final_message: the template shows no text of that message");
    size_t length = (size_t)(found - rendering->text);
    rendering->length = found[mark.length] == ' ' ? length : without_blanks(rendering->text, length);
    rendering->text[rendering->length] = '\0';
    return TN_OK;
}

static bool ends_with_own(const tn__rendering *rendering, const char *tag) {
    size_t end = without_blanks(rendering->text, rendering->length), length = strlen(tag);
    return end >= length && memcmp(rendering->text + end - length, tag, length) == 0 &&
           !memchr(rendering->foreign + end - length, TN__FOREIGN, length) &&
           !memchr(rendering->foreign + end - length, TN__FOREIGN_TAGGED, length);
}

static tn__reply_start start_after(const tn__thought_format *thought, tn__reply_start before, tn__text text) {
    const char *open = find_last(text, tn__text_of(thought->open)),
               *close = find_last(text, tn__text_of(thought->close));
    if (open || close)
        return open && (!close || close < open) ? TN__IN_THOUGHT : TN__IN_CONTENT;
    return text.length && before != TN__IN_THOUGHT ? TN__IN_CONTENT : before;
}

static tn__reply_start find_start(const tn_chat_prompt *self) {
    const tn__thought_format *thought = self->form->thought;
    const tn__rendering *rendering = &self->rendering;
    if (ends_with_own(rendering, thought->open))
        return TN__IN_THOUGHT;
    if (!thought->next && ends_with_own(rendering, thought->close))
        return TN__AFTER_THOUGHT;
    if (!self->request.continues)
        return TN__BEFORE_THOUGHT;
    const json_t *messages = self->request.messages;
    const json_t *content = json_object_get(json_array_get(messages, json_array_size(messages) - 1), "content");
    tn__reply_start start = start_after(thought, TN__BEFORE_THOUGHT, tn__string_text(content));
    for (size_t i = 0; i < json_array_size(content); i++)
        start = start_after(thought, start, tn__string_text(json_object_get(json_array_get(content, i), "text")));
    return start;
}

static tn_status keep_one_bos(tn_chat_prompt *self, tn_error *error) {
    tn_token added = tn_tokenizer_added_bos(self->tokenizer);
    tn_token bos = added != TN_NO_TOKEN ? added : tn_tokenizer_bos(self->tokenizer);
    /* Some templates let a line end or an indent slip out before theirs. */
    size_t leading = 0;
    for (size_t i = 0, length = 0; i < self->token_count; i++) {
        const char *text = tn_token_text(self->tokenizer, self->tokens[i], &length);
        if (self->tokens[i] == bos)
            leading = i + 1;
        else if (without_blanks(text, length))
            break;
    }
    if (!leading && added == TN_NO_TOKEN)
        return TN_OK;
    tn_token *tokens = realloc(self->tokens, (self->token_count + 1) * sizeof *tokens);
    if (!tokens)
        return TN_FAIL_MEMORY(error);
    memmove(tokens + 1, tokens + leading, (self->token_count - leading) * sizeof *tokens);
    tokens[0] = bos;
    self->tokens = tokens;
    self->token_count = self->token_count - leading + 1;
    return TN_OK;
}

static tn__spans spans_in(const tn__buffer *list) {
    return (tn__spans){(const tn_span *)list->data, list->length / sizeof(tn_span)};
}

static tn_status tokenize(tn_chat_prompt *self, tn_error *error) {
    const tn__rendering *rendering = &self->rendering;
    const tn__buffer *tags = &self->form->tags;
    tn__buffer plain = {0}, tagless = {0};
    for (tn_span span = {0}; span.start < rendering->length; span.start = span.end) {
        while (span.end < rendering->length && rendering->foreign[span.end] == rendering->foreign[span.start])
            span.end++;
        if (rendering->foreign[span.start])
            tn__buffer_append(&plain, &span, sizeof span);
        if (rendering->foreign[span.start] == TN__FOREIGN)
            tn__buffer_append(&tagless, &span, sizeof span);
    }
    tn__guard guard = {spans_in(&plain), spans_in(&tagless), (const tn_token *)tags->data,
                       tags->length / sizeof(tn_token)};
    tn_status status =
        plain.failed || tagless.failed
            ? TN_FAIL_MEMORY(error)
            : tn__tokenize_guarded(self->tokenizer, (tn__text){rendering->text, rendering->length}, guard,
                                   TN_TOKENIZE_PARSE_SPECIAL, &self->tokens, &self->token_count, error);
    free(plain.data);
    free(tagless.data);
    return status == TN_OK ? keep_one_bos(self, error) : status;
}

static tn_status check_roles(const tn_chat_prompt *self, tn_error *error) {
    for (size_t i = 0; i < json_array_size(self->request.messages); i++)
        if (!tn__is_role(self->form,
                         tn__string_text(json_object_get(json_array_get(self->request.messages, i), "role"))))
            return TN_FAIL(error, TN_ERROR_INVALID,
                           "messages[%zu].role: must be system, developer, user, assistant or tool", i);
    return TN_OK;
}

static tn_status build(tn_chat_prompt *self, const tn_chat_template *chat, tn__text text, tn_error *error) {
    bool exact = self->flags & TN_CHAT_EXACT;
    json_t *json;
    TN_TRY(tn__json_parse("request", text.data, text.length, &json, error));
    TN_TRY(tn__read_chat_request(json, exact, &self->request, error));
    self->form = self->request.tools ? tn__template_for_tools(chat, exact) : &chat->usual;
    TN_TRY(exact ? TN_OK : check_roles(self, error));
    tn_status status =
        tn__render_request(self->form, chat->tokenizer, &self->request, exact, &self->rendering, error);
    if (status != TN_OK && status != TN_ERROR_HOST_MEMORY)
        tn_error_prefix(error, "messages: the chat template refuses them");
    TN_TRY(status);
    TN_TRY(self->request.continues ? cut_at_continuation(&self->rendering, error) : TN_OK);
    self->start = find_start(self);
    return self->tokenizer ? tokenize(self, error) : TN_OK;
}

tn_status tn_chat_prompt_create(const tn_chat_template *chat, const char *request, size_t length, uint32_t flags,
                                tn_chat_prompt **prompt, tn_error *error) {
    if (!chat || !request || !prompt)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_chat_prompt_create needs a template, a request and a place");
    *prompt = NULL;
    TN_TRY(tn__accept_flags(flags, KNOWN_FLAGS, __func__, error));
    tn_chat_prompt *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->tokenizer = chat->tokenizer;
    made->flags = flags;
    tn_status status = build(made, chat, (tn__text){request, length}, error);
    if (status == TN_OK)
        *prompt = made;
    else
        tn_chat_prompt_destroy(made);
    return status == TN_ERROR_FORMAT ? TN_ERROR_INVALID : status;
}

void tn_chat_prompt_destroy(tn_chat_prompt *prompt) {
    if (!prompt)
        return;
    json_decref(prompt->request.json);
    free(prompt->rendering.text);
    free(prompt->tokens);
    free(prompt);
}

const char *tn_chat_prompt_text(const tn_chat_prompt *prompt, size_t *length) {
    *length = prompt->rendering.length;
    return prompt->rendering.text;
}

const tn_token *tn_chat_prompt_tokens(const tn_chat_prompt *prompt, size_t *count) {
    *count = prompt->token_count;
    return prompt->tokens;
}

const char *tn_chat_token_text(const tn_chat_prompt *prompt, tn_token token, size_t *length) {
    *length = 0;
    if (!prompt->tokenizer || tn_token_is_end(prompt->tokenizer, token))
        return "";
    const char *text = tn_token_text(prompt->tokenizer, token, length);
    if (!tn_token_is_control(prompt->tokenizer, token))
        return text;
    char tag[80];
    snprintf(tag, sizeof tag, "%.*s", (int)*length, text);
    if (!tn__thought_format_holds(prompt->form->thought, tag) &&
        (prompt->request.choice == TN__CHOICE_NONE || !tn__call_format_holds(prompt->form->calls, tag)))
        *length = 0;
    return text;
}
