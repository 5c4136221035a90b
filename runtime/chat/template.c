/* Parses a template, and finds out what it can show by rendering trial conversations. */
#include "chat/reader.h"
#include "formats/model.h"
#include "tokenizer/tokenizer.h"

enum { AROUND_VALUE = 512 }; /* bytes on each side that hold the whole of the trial's call */

#define QUESTION "{\"role\": \"user\", \"content\": \"trial_question\"}"
#define TOOLS                                                                                                      \
    "\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"trial_tool\", \"description\": \"Tries.\", "  \
    "\"parameters\": {\"type\": \"object\", \"properties\": {\"key\": {\"type\": \"string\", \"description\": "    \
    "\"A key.\"}}, \"required\": [\"key\"]}}}]"

static const char with_system[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \"trial_system\"}, " QUESTION "]}";
static const char with_text[] = "{\"messages\": [" QUESTION "]}";
static const char with_parts[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"trial_question\"}]}]}";
static const char with_tools[] = "{\"messages\": [" QUESTION "], " TOOLS "}";
static const char with_call[] =
    "{\"messages\": [" QUESTION ", {\"role\": \"assistant\", \"tool_calls\": [{\"id\": \"123456789\", \"type\": "
    "\"function\", \"function\": {\"name\": \"trial_tool\", \"arguments\": {\"key\": \"trial_value\"}}}]}, "
    "{\"role\": "
    "\"tool\", \"tool_call_id\": \"123456789\", \"name\": \"trial_tool\", \"content\": \"trial_result\"}], " TOOLS
    "}";

/* `*text` is NULL if the template refuses. */
static tn_status try_request(const tn__template *form, const tn_tokenizer *tokenizer, const char *source,
                             char **text) {
    tn__chat_request request = {0};
    tn__rendering rendering = {0};
    json_t *json = json_loads(source, 0, NULL);
    tn_status status = json ? tn__read_chat_request(json, true, &request, NULL) : TN_ERROR_HOST_MEMORY;
    if (status == TN_OK)
        status = tn__render_request(form, tokenizer, &request, true, &rendering, NULL);
    json_decref(request.json);
    *text = rendering.text;
    return status;
}

static bool shows(const char *text, const char *word) {
    return text && strstr(text, word);
}

/* Whether the trial's call can be read from the text. A format's signs alone may be in another's tags. */
static bool reads_back(const tn__call_format *format, const char *text, tn_status *status) {
    json_t *trial = json_loads(with_tools, 0, NULL);
    tn__call call = {0};
    bool found = false;
    size_t value = (size_t)(strstr(text, "trial_value") - text);
    text += value > AROUND_VALUE ? value - AROUND_VALUE : 0;
    tn__text whole = {text, strnlen(text, (size_t)2 * AROUND_VALUE)};
    for (size_t at = 0; at < whole.length && !found; at++) {
        for (size_t i = 0; i <= TN__MOST_VARIANTS && !found && !tn__is_blank(text[at]); i++) {
            const char *pattern = i ? format->variants[i - 1] : format->call;
            tn__reader in = {.text = whole, .at = at};
            found = pattern && tn__read_pattern(&in, pattern, format, json_object_get(trial, "tools"), &call) &&
                    tn__text_is(tn__buffer_text(&call.name), "trial_tool") &&
                    shows(call.arguments.data, "trial_value");
        }
    }
    *status = !trial || call.name.failed || call.arguments.failed ? TN_ERROR_HOST_MEMORY : *status;
    free(call.name.data);
    free(call.arguments.data);
    json_decref(trial);
    return found;
}

static tn_status examine(tn__template *form, const tn_tokenizer *tokenizer, tn_error *error) {
    const char *trials[] = {with_system, with_tools, with_call, with_text, with_parts};
    char *texts[TN__COUNT(trials)] = {0};
    tn_status status = TN_OK;
    for (size_t i = 0; i < TN__COUNT(trials) && (status == TN_OK || status == TN_ERROR_INVALID); i++)
        status = try_request(form, tokenizer, trials[i], &texts[i]);
    form->needs_parts =
        !shows(texts[3], "trial_question") && shows(texts[4], "trial_question") && !shows(texts[4], "'text'");
    form->shows_system = shows(texts[0], "trial_system");
    form->shows_tools = shows(texts[1], "trial_tool");
    form->shows_calls = shows(texts[2], "trial_value");
    /* A template that knows nothing of tools may still print any role, but its model has never seen this one. */
    bool knows_tools = form->shows_tools || form->shows_calls;
    form->shows_results = knows_tools && shows(texts[2], "trial_result");
    form->calls = knows_tools ? tn__find_call_format(form->source, texts[2]) : tn__plain_calls;
    if (form->shows_calls && !reads_back(form->calls, texts[2], &status))
        form->calls = tn__plain_calls;
    form->thought = tn__find_thought_format(form->source, &form->thinks);
    /* Calls that are shown in a format that cannot be read back would teach the model to write that one. */
    if (form->calls == tn__plain_calls)
        form->shows_tools = form->shows_calls = form->shows_results = false;
    for (size_t i = 0; i < TN__COUNT(texts); i++)
        free(texts[i]);
    return status == TN_ERROR_HOST_MEMORY ? TN_FAIL_MEMORY(error) : TN_OK;
}

/* Added tokens of white space or words are text, even where the template has them. */
static bool looks_like_tag(tn__text text) {
    return text.length > 2 &&
           ((tn__is_one_of(text.data[0], "<[") && tn__is_one_of(text.data[text.length - 1], ">]")) ||
            memmem(text.data, text.length, "｜", strlen("｜")));
}

static tn_status find_tags(tn__template *form, const tn__vocabulary *vocabulary, tn_error *error) {
    for (tn_token token = 0; token < (tn_token)vocabulary->count; token++) {
        tn__text text = tn__string_at(&vocabulary->spellings, token);
        char tag[80];
        if ((vocabulary->traits[token] & (TN__TOKEN_LITERAL | TN__TOKEN_CONTROL)) != TN__TOKEN_LITERAL ||
            text.length >= sizeof tag || !looks_like_tag(text))
            continue;
        snprintf(tag, sizeof tag, "%.*s", (int)text.length, text.data);
        if (strstr(form->source, tag) || tn__call_format_holds(form->calls, tag) ||
            tn__thought_format_holds(form->thought, tag))
            tn__buffer_append(&form->tags, &token, sizeof token);
    }
    return form->tags.failed ? TN_FAIL_MEMORY(error) : TN_OK;
}

static tn_status prepare(tn__template *form, const tn_model *origin, const tn_tokenizer *tokenizer,
                         tn_error *error) {
    if (!form->source)
        return TN_OK;
    tn_status status = tn__jinja_parse(form->source, strlen(form->source), &form->jinja, error);
    if (status != TN_OK && origin) {
        tn_error_prefix(error, "its chat template");
        tn_error_prefix(error, origin->path);
    }
    TN_TRY(status);
    TN_TRY(examine(form, tokenizer, error));
    return tokenizer ? find_tags(form, &tokenizer->vocabulary, error) : TN_OK;
}

tn_status tn_chat_template_create(const tn_model *model, const tn_tokenizer *tokenizer, const char *source,
                                  size_t length, tn_chat_template **chat, tn_error *error) {
    if ((!model && !source) || !chat)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_chat_template_create needs a model or a source, and a place");
    *chat = NULL;
    tn_chat_template *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->tokenizer = tokenizer;
    tn_status status = tn__find_sources(model, (tn__text){source, length}, made, error);
    if (status == TN_OK)
        status = prepare(&made->usual, source ? NULL : model, tokenizer, error);
    if (status == TN_OK)
        status = prepare(&made->for_tools, source ? NULL : model, tokenizer, error);
    if (status == TN_OK)
        *chat = made;
    else
        tn_chat_template_destroy(made);
    return status;
}

void tn_chat_template_destroy(tn_chat_template *chat) {
    if (!chat)
        return;
    tn__jinja_destroy(chat->usual.jinja);
    tn__jinja_destroy(chat->for_tools.jinja);
    free(chat->usual.tags.data);
    free(chat->for_tools.tags.data);
    free(chat->usual.source);
    free(chat->for_tools.source);
    free(chat);
}

const char *tn_chat_template_source(const tn_chat_template *chat) {
    return chat->usual.source;
}

const char *tn_chat_template_format(const tn_chat_template *chat) {
    return tn__template_for_tools(chat, false)->calls->name;
}
