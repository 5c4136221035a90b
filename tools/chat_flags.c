#include "chat_flags.h"

#include <stdlib.h>

#include "text.h"

static tn_status parse_arguments(const job *self, json_t **arguments, tn_error *error) {
    const char *text = self->options.template_arguments;
    json_error_t fault;
    *arguments = text ? json_loads(text, JSON_DECODE_ANY, &fault) : NULL;
    if (!text || json_is_object(*arguments))
        return TN_OK;
    tn_error_set(error, "--chat-template-kwargs: %s; give a JSON object, such as {\"enable_thinking\":false}",
                 *arguments ? "it is not an object" : fault.text);
    json_decref(*arguments);
    return WRONG_CALL;
}

tn_status open_chat_template(const job *self, tn_chat_template **chat, tn_error *error) {
    const char *path = self->options.template_file;
    json_t *arguments;
    *chat = NULL;
    TN_TRY(parse_arguments(self, &arguments, error));
    json_decref(arguments);
    char *source = NULL;
    size_t length = 0;
    tn_status status = path ? read_text_file(path, true, &source, &length, error) : TN_OK;
    if (status == TN_OK) {
        status = tn_chat_template_create(self->model, self->tokenizer, source, length, chat, error);
        if (status != TN_OK && path)
            tn_error_prefix(error, path);
    }
    free(source);
    return status == TN_ERROR_NOT_FOUND ? TN_OK : status;
}

tn_status add_template_arguments(const job *self, json_t *request, tn_error *error) {
    json_t *arguments, *own = json_object_get(request, "chat_template_kwargs");
    TN_TRY(parse_arguments(self, &arguments, error));
    if (!arguments)
        return TN_OK;
    int failed = 0;
    if (json_is_object(own))
        failed = json_object_update_missing(own, arguments);
    else if (json_is_object(request) && (!own || json_is_null(own)))
        failed = json_object_set(request, "chat_template_kwargs", arguments);
    json_decref(arguments);
    return failed ? TN_FAIL_MEMORY(error) : TN_OK;
}
