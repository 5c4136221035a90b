/* Planning on a worker's device. A fit asks about every node of every graph many times over, so each question is
 * stripped of all that tells layers apart, and crosses the link only once. */
#include <search.h>

#include "graphs.h"
#include "session.h"

typedef struct known_answer {
    const uint8_t *question; /* from its header's kind to the end of its body */
    uint64_t question_bytes;
    tn_status status;
    uint64_t words[2];
    char reason[];
} known_answer;

static int by_question(const void *first, const void *second) {
    const known_answer *a = first, *b = second;
    if (a->question_bytes != b->question_bytes)
        return a->question_bytes < b->question_bytes ? -1 : 1;
    return memcmp(a->question, b->question, a->question_bytes);
}

void tn__forget_answers(tn__remote_device *device) {
    tdestroy(device->answers, free);
}

static void remember(tn_session *session, const known_answer *found, const char *reason) {
    known_answer *kept = malloc(sizeof *kept + strlen(reason) + 1 + found->question_bytes);
    if (!kept)
        return;
    *kept = *found;
    kept->question = memcpy(stpcpy(kept->reason, reason) + 1, found->question, found->question_bytes);
    pthread_mutex_lock(&session->driver->answers_lock);
    known_answer **slot = tsearch(kept, &session->device->answers, by_question);
    bool is_new = slot && *slot == kept;
    pthread_mutex_unlock(&session->driver->answers_lock);
    if (!is_new)
        free(kept);
}

/* Takes the question. The answer may depend on the session's options, so they are made part of it. */
static tn_status inquire(tn_session *session, tn__message *question, uint64_t words[2], tn_error *error) {
    tn_driver *driver = session->driver;
    question->header.words[1] = session->options.thread_count;
    question->header.words[2] = session->options.flags;
    known_answer found = {.question = (const uint8_t *)&question->header,
                          .question_bytes = sizeof question->header + question->bytes};
    pthread_mutex_lock(&driver->answers_lock);
    known_answer *const *slot = tfind(&found, &session->device->answers, by_question);
    const known_answer *known = slot ? *slot : NULL;
    pthread_mutex_unlock(&driver->answers_lock);
    tn_error reason;
    reason.message[0] = '\0';
    if (known) {
        found = *known;
    } else {
        tn__message *request = tn__message_create(driver->link, 0, question->body, question->bytes);
        if (request)
            request->header = question->header;
        found.status = tn__call(session, request, found.words, &reason);
        if (found.status == TN_OK || found.status == TN_ERROR_UNSUPPORTED)
            remember(session, &found, reason.message);
    }
    tn__message_destroy(driver->link, question);
    memcpy(words, found.words, sizeof found.words);
    return found.status == TN_OK ? TN_OK
                                 : TN_FAIL(error, found.status, "%s", known ? known->reason : reason.message);
}

tn_status tn__supports(tn_session *session, const tn_graph *graph, uint32_t node, tn_error *reason) {
    tn__excerpt excerpt;
    uint64_t words[2];
    TN_TRY(tn__excerpt_node(graph, node, &excerpt, reason));
    if ((excerpt.node.op == TN_OP_MATMUL || excerpt.node.op == TN_OP_ROUTED_MATMUL) &&
        excerpt.values[excerpt.operands[1]].kind == TN_VALUE_INPUT)
        return TN_FAIL(reason, TN_ERROR_UNSUPPORTED, "weights are not sent to it for each step");
    tn__message *question =
        tn__message_create(session->driver->link, TN__SUPPORTS, NULL, tn__graph_bytes(&excerpt.graph));
    if (!question)
        return TN_FAIL_MEMORY(reason);
    tn__write_graph(&excerpt.graph, question->body);
    return inquire(session, question, words, reason);
}

tn_status tn__lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                      uint64_t *layout, uint64_t *bytes, tn_error *error) {
    tn__excerpt excerpt;
    uint64_t length = sizeof *value, words[2];
    for (const tn_use *use = uses; use < uses + use_count; use++) {
        TN_TRY(tn__excerpt_node(use->graph, use->node, &excerpt, error));
        length += sizeof(uint64_t) + tn__graph_bytes(&excerpt.graph);
    }
    tn__message *question = tn__message_create(session->driver->link, TN__LAY_OUT, NULL, length);
    if (!question)
        return TN_FAIL_MEMORY(error);
    tn_value nameless = *value;
    nameless.name = 0;
    uint8_t *at = mempcpy(question->body, &nameless, sizeof nameless);
    for (const tn_use *use = uses; use < uses + use_count; use++) {
        tn__excerpt_node(use->graph, use->node, &excerpt, NULL);
        at = tn__write_graph(&excerpt.graph, mempcpy(at, &(uint64_t){use->operand}, sizeof(uint64_t)));
    }
    question->header.words[0] = use_count;
    TN_TRY(inquire(session, question, words, error));
    *layout = words[0];
    *bytes = words[1];
    return TN_OK;
}

tn_status tn__compile(tn_session *session, const tn_graph *graph, tn_program **program, uint64_t *scratch_bytes,
                      tn_error *error) {
    uint64_t words[2];
    tn__message *request = tn__message_create(session->driver->link, TN__COMPILE, NULL, tn__graph_bytes(graph));
    if (request)
        tn__write_graph(graph, request->body);
    TN_TRY(tn__call(session, request, words, error));
    if (!(*program = malloc(sizeof **program))) {
        tn__destroy(session, TN__DESTROY_PROGRAM, words[0]);
        return TN_FAIL_MEMORY(error);
    }
    **program = (tn_program){words[0], graph};
    *scratch_bytes = words[1];
    return TN_OK;
}

void tn__destroy_program(tn_session *session, tn_program *program) {
    tn__destroy(session, TN__DESTROY_PROGRAM, program->handle);
    free(program);
}
