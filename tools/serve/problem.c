#include "problem.h"

bool refuse(problem *self, unsigned status, const char *field, const char *format, ...) {
    if (self->status)
        return false;
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(self->error.message, sizeof self->error.message, format, arguments);
    va_end(arguments);
    self->status = status;
    if (field && *field) {
        snprintf(self->field, sizeof self->field, "%s", field);
        tn_error_prefix(&self->error, field);
    }
    return false;
}

bool refuse_for_memory(problem *self) {
    return refuse(self, 500, NULL, "the server is out of memory");
}

bool refuse_long_prompt(problem *self, const char *field, size_t count, size_t most) {
    if (!self->status)
        self->prompt_count = count, self->context_length = most;
    /* Anthropic's clients know by these first words that it is time to shorten a conversation. */
    return refuse(self, 400, field, "the prompt is too long: it has %zu tokens, but the context holds %zu", count,
                  most);
}

bool succeeded(problem *self, tn_status status, const char *field, const tn_error *error) {
    bool by_client = status == TN_ERROR_INVALID || status == TN_ERROR_UNSUPPORTED || status == TN_ERROR_FORMAT ||
                     status == TN_ERROR_NOT_FOUND || status == TN_ERROR_FULL;
    return status == TN_OK || refuse(self, by_client ? 400 : 500, by_client ? field : NULL, "%s", error->message);
}

static const struct kind {
    unsigned status;
    const char *openai, *anthropic, *code;
} kinds[] = {
    {401, "authentication_error", "authentication_error", "invalid_api_key"},
    {403, "permission_error", "permission_error", NULL},
    {404, "not_found_error", "not_found_error", NULL},
    {413, "invalid_request_error", "request_too_large", "request_too_large"},
    {429, "rate_limit_error", "rate_limit_error", "queue_full"},
    {500, "server_error", "api_error", NULL},
    {501, "not_supported_error", "api_error", NULL},
    {503, "unavailable_error", "overloaded_error", NULL},
    {0, "invalid_request_error", "invalid_request_error", NULL},
};

json_t *describe_problem(const problem *self, bool for_anthropic) {
    const struct kind *kind = kinds;
    while (kind->status && kind->status != self->status)
        kind++;
    json_t *error = json_pack("{so ss so ss?}", "message", json_text(self->error.message), "type",
                              for_anthropic ? kind->anthropic : kind->openai, "param",
                              *self->field ? json_text(self->field) : json_null(), "code",
                              self->prompt_count ? "context_length_exceeded" : kind->code);
    if (self->prompt_count) {
        json_object_set_new(error, "n_prompt_tokens", json_integer((json_int_t)self->prompt_count));
        json_object_set_new(error, "n_ctx", json_integer((json_int_t)self->context_length));
    }
    return json_pack("{ss* so}", "type", for_anthropic ? "error" : NULL, "error", error);
}
