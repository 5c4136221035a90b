/* Sessions and their memory. Buffers and residents are the worker's own handles. */
#include "session.h"

/* About this much of a weight goes with the request to pack it, for the worker to hold against its copy. */
enum { SAMPLE_BYTES = 256 };

tn_status tn__open(tn_driver *driver, uint32_t device, const tn_session_options *options, tn_session **session,
                   tn_error *error) {
    tn_session *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->driver = driver;
    made->device = &driver->remote[device];
    made->options.size = sizeof made->options;
    tn_copy_sized(&made->options, options);
    tn__message *answer, *request = tn__words(driver->link, TN__OPEN, made->device->index,
                                              made->options.thread_count, made->options.flags);
    tn_status status = tn__ask(driver->link, made->device->rank, TN__FRONT_DOOR, request, 0, &answer, error);
    if (status != TN_OK) {
        free(made);
        return status;
    }
    made->partner = (uint32_t)answer->header.words[0];
    tn__message_destroy(driver->link, answer);
    tn__mailbox_open(&made->box, driver->link, made->device->rank);
    *session = made;
    return TN_OK;
}

/* It waits, so that the device's memory is free on return. */
void tn__close(tn_session *session) {
    uint64_t words[2];
    tn__call(session, tn__words(session->driver->link, TN__CLOSE, 0, 0, 0), words, NULL);
    tn__mailbox_close(&session->box);
    free(session);
}

static void serve_read(tn__link *link, const tn__message *request) {
    const uint64_t *words = request->header.words;
    const tn_source *source = tn__handle(words[0]);
    tn__message *answer = tn__message_create(link, TN__ANSWER, NULL, words[2]);
    tn_error cause = {""};
    tn_status status =
        answer ? source->read(source->user, words[1], words[2], answer->body, &cause) : TN_FAIL_MEMORY(&cause);
    tn__answer(link, request, status, answer, &cause);
}

tn_status tn__pump(tn_session *session, uint64_t timeout_ns, tn__message **answer, tn_error *error) {
    tn__message *message;
    TN_TRY(tn__receive(&session->box, timeout_ns, &message, error));
    if (message->header.kind == TN__READ) {
        serve_read(session->driver->link, message);
    } else if (session->ended < session->issued) {
        tn__note_end(session, message);
    } else if (answer) {
        *answer = message;
        return TN_OK;
    }
    tn__message_destroy(session->driver->link, message);
    return TN_OK;
}

static tn_status exchange(tn_session *session, tn__message *request, tn__message **answer, tn_error *error) {
    *answer = NULL;
    TN_TRY(tn__request(&session->box, session->partner, request, error));
    while (!*answer)
        TN_TRY(tn__pump(session, TN_FOREVER, answer, error));
    return TN_OK;
}

tn_status tn__call(tn_session *session, tn__message *request, uint64_t words[2], tn_error *error) {
    tn__message *answer;
    TN_TRY(exchange(session, request, &answer, error));
    memcpy(words, answer->header.words, 2 * sizeof *words);
    tn_status status = tn__verdict(answer, 0, error);
    tn__message_destroy(session->driver->link, answer);
    return status;
}

void tn__destroy(tn_session *session, uint32_t kind, uint64_t handle) {
    tn__tell(&session->box, session->partner, tn__words(session->driver->link, kind, handle, 0, 0), NULL);
}

tn_status tn__pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                   tn_error *error) {
    uint64_t copy = 0, words[2], block_bytes = tn_type_describe(value->type).block_bytes, sample_bytes = 0;
    uint8_t sample[2 * SAMPLE_BYTES];
    if (!block_bytes || block_bytes > SAMPLE_BYTES)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "it does not know the type %u", value->type);
    if (source && source->path)
        TN_TRY(tn__find_copy(session->driver, session->device->rank, source->path, &copy, error));
    if (copy) {
        sample_bytes = tn__least(tn_value_bytes(value, NULL), (SAMPLE_BYTES / block_bytes + 1) * block_bytes);
        TN_TRY(source->read(source->user, 0, sample_bytes, sample, error));
    }
    tn__message *request = tn__message_create(session->driver->link, TN__PACK, NULL, sizeof *value + sample_bytes);
    if (request)
        memcpy(mempcpy(request->body, value, sizeof *value), sample, sample_bytes);
    TN_TRY(tn__call(session, tn__with_words(request, tn__word(source), copy, copy ? source->offset : 0), words,
                    error));
    *resident = tn__handle(words[0]);
    return TN_OK;
}

void tn__destroy_resident(tn_session *session, tn_resident *resident) {
    tn__destroy(session, TN__DESTROY_RESIDENT, tn__word(resident));
}

tn_status tn__create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    uint64_t words[2];
    TN_TRY(tn__call(session, tn__words(session->driver->link, TN__CREATE_BUFFER, bytes, 0, 0), words, error));
    *buffer = tn__handle(words[0]);
    return TN_OK;
}

void tn__destroy_buffer(tn_session *session, tn_buffer *buffer) {
    tn__destroy(session, TN__DESTROY_BUFFER, tn__word(buffer));
}

tn_status tn__bind(tn_session *session, tn_program *program, const tn_binding *bindings, tn_buffer *scratch,
                   tn_instance **instance, tn_error *error) {
    uint64_t words[2];
    tn__message *request = tn__message_create(session->driver->link, TN__BIND, bindings,
                                              program->graph->value_count * sizeof *bindings);
    TN_TRY(tn__call(session, tn__with_words(request, program->handle, tn__word(scratch), 0), words, error));
    if (!(*instance = malloc(sizeof **instance))) {
        tn__destroy(session, TN__DESTROY_INSTANCE, words[0]);
        return TN_FAIL_MEMORY(error);
    }
    **instance = (tn_instance){words[0], program->graph->symbol_count};
    return TN_OK;
}

void tn__destroy_instance(tn_session *session, tn_instance *instance) {
    tn__destroy(session, TN__DESTROY_INSTANCE, instance->handle);
    free(instance);
}

tn_status tn__measure(tn_session *session, tn_limits *limits, tn_error *error) {
    tn__message *answer;
    TN_TRY(exchange(session, tn__words(session->driver->link, TN__MEASURE, 0, 0, 0), &answer, error));
    tn_status status = tn__verdict(answer, sizeof *limits, error);
    if (status == TN_OK)
        tn_copy_sized(limits, answer->body);
    tn__message_destroy(session->driver->link, answer);
    return status;
}
