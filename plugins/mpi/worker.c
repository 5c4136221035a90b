/* A worker's main thread. It answers what concerns no session, and starts a thread for each session. */
#include "executor.h"

typedef struct worker {
    tn_driver *driver;
    tn__executor *executors;
} worker;

static void reap(worker *self, bool all) {
    for (tn__executor **at = &self->executors, *executor; (executor = *at);) {
        if (!all && !executor->ended) {
            at = &executor->next;
            continue;
        }
        *at = executor->next;
        pthread_join(executor->thread, NULL);
        tn__mailbox_close(&executor->box);
        free(executor);
    }
}

static tn_status start_executor(tn__executor *executor, const tn_local_device *device, const uint64_t *words,
                                tn_error *error) {
    tn_session_options options = {
        .size = sizeof options, .thread_count = (uint32_t)words[1], .flags = (uint32_t)words[2]};
    executor->table = device->table;
    TN_TRY(device->table->open(device->driver, device->index, &options, &executor->session, error));
    tn__mailbox_open(&executor->box, executor->link, 0);
    tn_status status = tn__start_thread(&executor->thread, tn__execute, executor, error);
    if (status != TN_OK) {
        tn__mailbox_close(&executor->box);
        device->table->close(executor->session);
    }
    return status;
}

static tn_status open_session(worker *self, const tn_local_device *device, const tn__message *request,
                              tn__message **answer, tn_error *error) {
    tn__link *link = self->driver->link;
    reap(self, false);
    TN_TRY(tn__give(answer, tn__message_create(link, TN__ANSWER, NULL, 0), error));
    tn__executor *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->link = link;
    tn_status status = start_executor(made, device, request->header.words, error);
    if (status != TN_OK) {
        free(made);
        return status;
    }
    made->next = self->executors;
    self->executors = made;
    (*answer)->header.words[0] = made->box.id;
    return TN_OK;
}

static tn_status dispatch(worker *self, const tn__message *request, tn__message **answer, tn_error *error) {
    tn_driver *driver = self->driver;
    uint32_t kind = request->header.kind;
    if (kind == TN__HELLO)
        return tn__answer_hello(driver, request, answer, error);
    if (kind == TN__LOOK)
        return tn__answer_look(driver, request, answer, error);
    if (kind == TN__DIGEST)
        return tn__answer_digest(driver, request, answer, error);
    if ((kind != TN__DESCRIBE && kind != TN__OPEN) || request->header.words[0] >= driver->local_count)
        return TN_FAIL(error, TN_ERROR_FORMAT, "a request of the kind %u is not understood", kind);
    const tn_local_device *device = &driver->local[request->header.words[0]];
    if (kind == TN__OPEN)
        return open_session(self, device, request, answer, error);
    tn_device_info info;
    TN_TRY(tn__describe_local(device, &info, error));
    return tn__give(answer, tn__message_create(driver->link, TN__ANSWER, &info, sizeof info), error);
}

tn_status tn__serve(tn_driver *driver, tn_error *error) {
    worker self = {.driver = driver};
    tn__message *request;
    tn_status status;
    while ((status = tn__receive(driver->front_door, TN_FOREVER, &request, error)) == TN_OK) {
        tn__message *answer = NULL;
        tn_error cause = {""};
        tn_status outcome = dispatch(&self, request, &answer, &cause);
        tn__answer(driver->link, request, outcome, answer, &cause);
        tn__message_destroy(driver->link, request);
    }
    reap(&self, true);
    return status == TN_ERROR_CANCELLED ? TN_OK : status;
}
