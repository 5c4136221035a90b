#include "chat_flags.h"

#include <stdlib.h>
#include <strings.h>

#include "text.h"

/* What --chat-template-kwargs names itself stays. */
static tn_status add_reasoning_flags(const options *given, json_t **arguments, tn_error *error) {
    const char *effort = given->reasoning_effort;
    bool automatic = !given->reasoning || strcasecmp(given->reasoning, "auto") == 0;
    int thinks = automatic ? -1 : read_switch(given->reasoning);
    if (!automatic && thinks < 0)
        return TN_FAIL(error, WRONG_CALL, "--reasoning is \"%s\", but must be one of: on, off, auto",
                       given->reasoning);
    /* A command that lacks these flags has zeros for them. */
    if ((given->reasoning && given->reasoning_budget == 0) || (effort && strcmp(effort, "none") == 0))
        thinks = 0, effort = NULL;
    if (effort && strcmp(effort, "default") == 0)
        effort = NULL;
    if (thinks < 0 && !effort)
        return TN_OK;
    json_t *all = json_pack("{so* so*}", "enable_thinking", thinks < 0 ? NULL : json_boolean(thinks),
                            "reasoning_effort", effort ? json_text(effort) : NULL);
    bool failed = !all || (*arguments && json_object_update(all, *arguments) != 0);
    json_decref(*arguments);
    *arguments = all;
    return failed ? TN_FAIL_MEMORY(error) : TN_OK;
}

/* Release `*arguments` after a failure too. */
static tn_status parse_arguments(const job *self, json_t **arguments, tn_error *error) {
    const char *text = self->options.template_arguments;
    json_error_t fault;
    *arguments = text ? json_loads(text, JSON_DECODE_ANY, &fault) : NULL;
    if (!text || json_is_object(*arguments))
        return add_reasoning_flags(&self->options, arguments, error);
    tn_error_set(error, "--chat-template-kwargs: %s; give a JSON object, such as {\"enable_thinking\":false}",
                 *arguments ? "it is not an object" : fault.text);
    return WRONG_CALL;
}

tn_status open_chat_template(const job *self, tn_chat_template **chat, tn_error *error) {
    const char *path = self->options.template_file;
    json_t *arguments;
    *chat = NULL;
    tn_status status = parse_arguments(self, &arguments, error);
    json_decref(arguments);
    TN_TRY(status);
    char *source = NULL;
    size_t length = 0;
    status = path ? read_text_file(path, true, &source, &length, error) : TN_OK;
    if (status == TN_OK) {
        status = tn_chat_template_create(self->model, self->tokenizer, source, length, chat, error);
        if (status != TN_OK && path)
            tn_error_prefix(error, path);
    }
    free(source);
    return status == TN_ERROR_NOT_FOUND ? TN_OK : status;
}

/* A template's variables count for more than a request's reasoning_effort, so those that it is about give way. */
static void yield_to_effort(json_t *arguments, const json_t *request) {
    const char *effort = json_string_value(json_object_get(request, "reasoning_effort"));
    if (!effort)
        return;
    json_object_del(arguments, "reasoning_effort");
    if (json_is_true(json_object_get(arguments, "enable_thinking")) == (strcmp(effort, "none") == 0))
        json_object_del(arguments, "enable_thinking");
}

tn_status add_template_arguments(const job *self, json_t *request, tn_error *error) {
    json_t *arguments, *own = json_object_get(request, "chat_template_kwargs");
    tn_status status = parse_arguments(self, &arguments, error);
    int failed = 0;
    if (status == TN_OK && arguments) {
        yield_to_effort(arguments, request);
        if (json_is_object(own))
            failed = json_object_update_missing(own, arguments);
        else if (json_is_object(request) && (!own || json_is_null(own)))
            failed = json_object_set(request, "chat_template_kwargs", arguments);
    }
    json_decref(arguments);
    return failed ? TN_FAIL_MEMORY(error) : status;
}

tn_status read_option(const char *value, const char *path, char **text, size_t *length, tn_error *error) {
    if (path)
        return read_text_file(path, false, text, length, error);
    *length = strlen(value);
    return (*text = strdup(value)) ? TN_OK : TN_FAIL_MEMORY(error);
}

tn_status read_grammar_flags(const job *self, grammar_flags *out, tn_error *error) {
    const options *given = &self->options;
    *out = (grammar_flags){.is_schema = given->schema || given->schema_file};
    const char *value = out->is_schema ? given->schema : given->grammar;
    const char *path = out->is_schema ? given->schema_file : given->grammar_file;
    if (!!given->grammar + !!given->grammar_file + !!given->schema + !!given->schema_file > 1)
        return TN_FAIL(error, WRONG_CALL,
                       "give only one of --grammar, --grammar-file, --json-schema and --json-schema-file");
    if (!value && !path)
        return TN_OK;
    TN_TRY(read_option(value, path, &out->text, &out->length, error));
    tn_status status = tn_grammar_create(self->tokenizer, out->text, out->length,
                                         out->is_schema ? TN_GRAMMAR_JSON_SCHEMA : 0, &out->grammar, error);
    if (status != TN_OK)
        tn_error_prefix(error, path ? path : out->is_schema ? "--json-schema" : "--grammar");
    return status == TN_ERROR_INVALID && !path ? WRONG_CALL : status;
}
