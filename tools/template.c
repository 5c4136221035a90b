#include <errno.h>
#include <stdlib.h>

#include "chat_flags.h"

static tn_status add_arguments(job *self, tn_error *error) {
    json_error_t fault;
    json_t *request = json_loadb(self->text, self->text_length, JSON_ALLOW_NUL, &fault);
    if (!request)
        return TN_FAIL(error, TN_ERROR_FORMAT, "request: line %d: %s", fault.line, fault.text);
    tn_status status = add_template_arguments(self, request, error);
    free(self->text);
    self->text = json_dumps(request, JSON_COMPACT);
    self->text_length = self->text ? strlen(self->text) : 0;
    json_decref(request);
    return self->text ? status : TN_FAIL_MEMORY(error);
}

static tn_status render(job *self, const tn_chat_template *chat, tn_error *error) {
    tn_chat_prompt *prompt = NULL;
    tn_status status = self->options.template_arguments ? add_arguments(self, error) : TN_OK;
    if (status == TN_OK)
        status = tn_chat_prompt_create(chat, self->text, self->text_length, TN_CHAT_EXACT, &prompt, error);
    if (status != TN_OK) {
        tn_error_prefix(error, strcmp(self->options.file, "-") == 0 ? "standard input" : self->options.file);
        return status;
    }
    size_t length;
    const char *text = tn_chat_prompt_text(prompt, &length);
    if (fwrite(text, 1, length, stdout) != length || fflush(stdout) != 0)
        status = TN_FAIL(error, TN_ERROR_IO, "cannot write the result: %s", strerror(errno));
    note_open_line(length && text[length - 1] != '\n');
    tn_chat_prompt_destroy(prompt);
    return status;
}

tn_status template_command(job *self, tn_error *error) {
    const options *given = &self->options;
    bool has_model = given->model || given->repository || given->operand;
    if (!has_model && !given->template_file)
        return TN_FAIL(error, WRONG_CALL, "name a model with -m, or a template with --chat-template-file");
    if (!given->file)
        return TN_FAIL(error, WRONG_CALL, "name the request with -f FILE, or -f - for standard input");
    TN_TRY(read_text(self, false, error));
    if (has_model) {
        TN_TRY(open_model(self, TN_MODEL_NO_WEIGHTS, error));
        TN_TRY(tn_tokenizer_create(self->model, &self->tokenizer, error));
    }
    tn_chat_template *chat;
    TN_TRY(open_chat_template(self, &chat, error));
    if (!chat)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                       "the model has no chat template; name one with --chat-template-file");
    tn_status status = render(self, chat, error);
    tn_chat_template_destroy(chat);
    return status;
}
