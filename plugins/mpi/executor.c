#include "executor.h"

#include "graphs.h"

/* What rank 0 knows as a program. Its graph points into `bytes`. */
typedef struct compiled {
    tn_program *program;
    tn_graph graph;
    uint8_t bytes[];
} compiled;

static tn_status require_body(const tn__message *request, uint64_t bytes, tn_error *error) {
    return request->bytes >= bytes ? TN_OK : TN_FAIL(error, TN_ERROR_FORMAT, "a request is cut short");
}

static tn_status supports(tn__executor *self, const tn__message *request, tn_error *error) {
    const uint8_t *at = request->body;
    tn_graph graph;
    TN_TRY(tn__read_graph(&at, at + request->bytes, &graph, error));
    return self->table->supports(self->session, &graph, 0, error);
}

static tn_status read_uses(const tn__message *request, tn_use *uses, tn_graph *graphs, tn_error *error) {
    const uint8_t *at = request->body + sizeof(tn_value);
    for (uint64_t i = 0; i < request->header.words[0]; i++) {
        TN_TRY(require_body(request, (uint64_t)(at - request->body) + sizeof(uint64_t), error));
        uses[i] = (tn_use){&graphs[i], 0, (uint32_t) * (const uint64_t *)at};
        at += sizeof(uint64_t);
        TN_TRY(tn__read_graph(&at, request->body + request->bytes, &graphs[i], error));
    }
    return TN_OK;
}

static tn_status lay_out(tn__executor *self, const tn__message *request, uint64_t *words, tn_error *error) {
    TN_TRY(require_body(request, sizeof(tn_value), error));
    uint64_t count = request->header.words[0];
    tn_use *uses = calloc(count + 1, sizeof *uses);
    tn_graph *graphs = calloc(count + 1, sizeof *graphs);
    tn_status status = uses && graphs ? read_uses(request, uses, graphs, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        status = self->table->lay_out(self->session, (const tn_value *)request->body, uses, (uint32_t)count,
                                      &words[0], &words[1], error);
    free(uses);
    free(graphs);
    return status;
}

static tn_status compile(tn__executor *self, const tn__message *request, uint64_t *words, tn_error *error) {
    compiled *made = malloc(sizeof *made + request->bytes);
    if (!made)
        return TN_FAIL_MEMORY(error);
    const uint8_t *at = memcpy(made->bytes, request->body, request->bytes);
    tn_status status = tn__read_graph(&at, at + request->bytes, &made->graph, error);
    if (status == TN_OK)
        status = self->table->compile(self->session, &made->graph, &made->program, &words[1], error);
    words[0] = tn__word(made);
    if (status != TN_OK)
        free(made);
    return status;
}

static tn_status pack(tn__executor *self, const tn__message *request, uint64_t *words, tn_error *error) {
    TN_TRY(require_body(request, sizeof(tn_value), error));
    tn__weight *made = malloc(sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    tn__find_source(made, self->link, request);
    tn_status status = self->table->pack(self->session, (const tn_value *)request->body,
                                         made->remote_source ? &made->source : NULL, &made->resident, error);
    words[0] = tn__word(made);
    if (status != TN_OK)
        free(made);
    return status;
}

static tn_status create_buffer(tn__executor *self, const tn__message *request, uint64_t *words, tn_error *error) {
    tn_buffer *buffer;
    TN_TRY(self->table->create_buffer(self->session, request->header.words[0], &buffer, error));
    words[0] = tn__word(buffer);
    return TN_OK;
}

static tn_status bind(tn__executor *self, tn__message *request, uint64_t *words, tn_error *error) {
    const compiled *program = tn__handle(request->header.words[0]);
    tn_binding *bindings = (tn_binding *)request->body;
    tn_instance *instance;
    TN_TRY(require_body(request, program->graph.value_count * sizeof *bindings, error));
    for (tn_value_id id = 0; id < program->graph.value_count; id++)
        if (tn_value_is_resident(tn_graph_value(&program->graph, id)) && bindings[id].resident)
            bindings[id].resident = ((const tn__weight *)bindings[id].resident)->resident;
    TN_TRY(self->table->bind(self->session, program->program, bindings, tn__handle(request->header.words[1]),
                             &instance, error));
    words[0] = tn__word(instance);
    return TN_OK;
}

static tn_status measure(tn__executor *self, tn_limits *limits, tn_error *error) {
    const tn_limits_extension *extension =
        self->table->extension ? self->table->extension(TN_EXTENSION_LIMITS, 1) : NULL;
    *limits = (tn_limits){.size = sizeof *limits};
    return extension ? extension->measure(self->session, limits, error)
                     : TN_FAIL(error, TN_ERROR_UNSUPPORTED, "its plugin does not measure limits");
}

/* Each piece is waited for, so it is in order with all before it. Beside the link's delay that costs little. */
static tn_status perform(tn__executor *self, const tn__message *request, tn__message *answer, tn_error *error) {
    const tn_plugin *table = self->table;
    const uint64_t *words = request->header.words;
    void *object = tn__handle(words[1]);
    tn_order order = {0};
    if (words[0] & self->failed)
        return TN_FAIL(error, self->failure, "%s", self->cause.message);
    answer->header.words[0] = tn__now_ns();
    if (request->header.kind == TN__RUN)
        TN_TRY(table->run(self->session, object, (const uint32_t *)request->body, &order, error));
    else if (request->header.kind == TN__UPLOAD)
        TN_TRY(table->upload(self->session, object, words[2], request->body, request->bytes, &order, error));
    else
        TN_TRY(table->download(self->session, answer->body, object, words[2], answer->bytes, &order, error));
    if (order.ticket && table->wait)
        TN_TRY(table->wait(self->session, order.ticket, TN_FOREVER, error));
    answer->header.words[1] = tn__now_ns();
    return TN_OK;
}

static tn_status dispatch(tn__executor *self, tn__message *request, tn__message *answer, tn_error *error) {
    uint64_t *words = answer->header.words;
    switch (request->header.kind) {
    case TN__SUPPORTS:
        return supports(self, request, error);
    case TN__LAY_OUT:
        return lay_out(self, request, words, error);
    case TN__COMPILE:
        return compile(self, request, words, error);
    case TN__PACK:
        return pack(self, request, words, error);
    case TN__CREATE_BUFFER:
        return create_buffer(self, request, words, error);
    case TN__BIND:
        return bind(self, request, words, error);
    case TN__MEASURE:
        return measure(self, (tn_limits *)answer->body, error);
    case TN__RUN:
    case TN__UPLOAD:
    case TN__DOWNLOAD:
        return perform(self, request, answer, error);
    default:
        return TN_FAIL(error, TN_ERROR_FORMAT, "a session takes no request of the kind %u", request->header.kind);
    }
}

static void respond(tn__executor *self, tn__message *request) {
    uint32_t kind = request->header.kind;
    uint64_t bytes = kind == TN__DOWNLOAD ? request->header.words[3] : kind == TN__MEASURE ? sizeof(tn_limits) : 0;
    tn__message *answer = tn__message_create(self->link, TN__ANSWER, NULL, bytes);
    tn_error cause;
    cause.message[0] = '\0';
    tn_status status = answer ? dispatch(self, request, answer, &cause) : TN_FAIL_MEMORY(&cause);
    if (kind == TN__RUN || kind == TN__UPLOAD || kind == TN__DOWNLOAD) {
        self->failed = self->failed << 1 | (status != TN_OK);
        if (status != TN_OK)
            self->failure = status, self->cause = cause;
    }
    tn__answer(self->link, request, status, answer, &cause);
}

static void destroy(tn__executor *self, uint32_t kind, void *object) {
    if (kind == TN__DESTROY_BUFFER)
        self->table->destroy_buffer(self->session, object);
    if (kind == TN__DESTROY_INSTANCE)
        self->table->destroy_instance(self->session, object);
    if (kind == TN__DESTROY_PROGRAM)
        self->table->destroy_program(self->session, ((compiled *)object)->program);
    if (kind == TN__DESTROY_RESIDENT)
        self->table->destroy_resident(self->session, ((tn__weight *)object)->resident);
    if (kind == TN__DESTROY_PROGRAM || kind == TN__DESTROY_RESIDENT)
        free(object);
}

/* If the job is lost, the session's objects are unknown, so it cannot be closed. The process is about to end. */
void *tn__execute(void *executor) {
    tn__executor *self = executor;
    for (tn__message *request; !self->ended && tn__receive(&self->box, TN_FOREVER, &request, NULL) == TN_OK;) {
        if (request->header.kind == TN__CLOSE) {
            self->table->close(self->session);
            self->ended = true;
            tn__answer(self->link, request, TN_OK, NULL, NULL);
        } else if (request->header.from) {
            respond(self, request);
        } else {
            destroy(self, request->header.kind, tn__handle(request->header.words[0]));
        }
        tn__message_destroy(self->link, request);
    }
    return NULL;
}
