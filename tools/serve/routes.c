#include "routes.h"

/* Each is also found under /v1. */
static const route routes[] = {
    {"GET", "/", ROUTE_PUBLIC | ROUTE_ALWAYS, serve_page},
    {"GET", "/health", ROUTE_PUBLIC, serve_health},
    {"GET", "/models", 0, serve_models},
    {"GET", "/models/", ROUTE_NAMED, serve_model},
    {"GET", "/props", 0, serve_props},
    {"GET", "/metrics", 0, serve_metrics},
    {"GET", "/slots", 0, serve_slots},
    {"POST", "/slots/", ROUTE_NAMED | ROUTE_WORKS, serve_slot_action},
    {"POST", "/chat/completions", ROUTE_WORKS, serve_chat},
    {"POST", "/v1/completions", ROUTE_WORKS, serve_completions},
    {"POST", "/v1/embeddings", ROUTE_WORKS, serve_openai_embeddings},
    {"POST", "/responses", ROUTE_WORKS, serve_responses},
    {"POST", "/messages", ROUTE_WORKS | ROUTE_ANTHROPIC, serve_messages},
    {"POST", "/messages/count_tokens", ROUTE_ANTHROPIC, serve_token_count},
    {"POST", "/completion", ROUTE_WORKS, serve_completion},
    {"POST", "/completions", ROUTE_WORKS, serve_completion},
    {"POST", "/embedding", ROUTE_WORKS, serve_llama_embeddings},
    {"POST", "/embeddings", ROUTE_WORKS, serve_llama_embeddings},
    {"POST", "/tokenize", 0, serve_tokenize},
    {"POST", "/detokenize", 0, serve_detokenize},
    {"POST", "/apply-template", 0, serve_template},
};

static const route *look_up(const char *path, const char **name) {
    for (const route *each = routes; each < routes + sizeof routes / sizeof *routes; each++) {
        size_t length = strlen(each->path);
        if (strncmp(path, each->path, length) != 0)
            continue;
        *name = path + length;
        if (each->flags & ROUTE_NAMED ? **name != '\0' : !**name || (length > 1 && strcmp(*name, "/") == 0))
            return each;
    }
    return NULL;
}

void find_route(exchange *self, const char *method, const char *path) {
    self->route = look_up(path, &self->name);
    if (!self->route && strncmp(path, "/v1/", 4) == 0 && path[4])
        self->route = look_up(path + 3, &self->name);
    if (!self->route)
        refuse(&self->problem, 404, NULL, "there is no route %.128s", path);
    else if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, self->route->method) != 0)
        refuse(&self->problem, 405, NULL, "%.128s takes %s, not %.16s", path, self->route->method, method);
}
