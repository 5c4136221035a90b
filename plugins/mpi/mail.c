/* Messages and mailboxes. */
#include <stdlib.h>

#include "wire.h"

/* Messages are used again, so that steps allocate nothing and a network card can keep their pages pinned. */
enum { MOST_SPARES = 64, MOST_SPARE_BYTES = 16 << 20, GRAIN = 1024 };

tn__message *tn__message_create(tn__link *link, uint32_t kind, const void *body, uint64_t bytes) {
    if (bytes > TN__MOST_BODY_BYTES)
        return NULL;
    pthread_mutex_lock(&link->lock);
    tn__message **at = &link->spares;
    while (*at && ((*at)->capacity < bytes || (*at)->capacity > 2 * bytes + GRAIN))
        at = &(*at)->next;
    tn__message *message = *at;
    uint64_t capacity = message ? message->capacity : bytes / GRAIN * GRAIN + GRAIN;
    if (message) {
        *at = message->next;
        link->spare_count--;
        link->spare_bytes -= capacity;
    }
    pthread_mutex_unlock(&link->lock);
    if (!message && !(message = malloc(sizeof *message + capacity)))
        return NULL;
    *message = (tn__message){.capacity = capacity, .bytes = bytes, .header.kind = kind};
    if (body)
        memcpy(message->body, body, bytes);
    return message;
}

void tn__message_destroy(tn__link *link, tn__message *message) {
    if (!message)
        return;
    pthread_mutex_lock(&link->lock);
    message->next = link->spares;
    link->spares = message;
    link->spare_count++;
    link->spare_bytes += message->capacity;
    while (link->spares && (link->spare_count > MOST_SPARES || link->spare_bytes > MOST_SPARE_BYTES)) {
        tn__message **oldest = &link->spares;
        while ((*oldest)->next)
            oldest = &(*oldest)->next;
        link->spare_count--;
        link->spare_bytes -= (*oldest)->capacity;
        free(*oldest);
        *oldest = NULL;
    }
    pthread_mutex_unlock(&link->lock);
}

void tn__free_messages(tn__message *message) {
    for (tn__message *next; message; message = next) {
        next = message->next;
        free(message);
    }
}

void tn__mailbox_open(tn__mailbox *box, tn__link *link, uint32_t rank) {
    pthread_mutex_lock(&link->lock);
    link->last_id = link->last_id == UINT32_MAX ? TN__FRONT_DOOR + 1 : link->last_id + 1;
    *box = (tn__mailbox){.link = link, .next = link->boxes, .id = link->last_id, .rank = rank};
    tn__create_condition(&box->filled);
    link->boxes = box;
    pthread_mutex_unlock(&link->lock);
}

void tn__mailbox_close(tn__mailbox *box) {
    tn__link *link = box->link;
    pthread_mutex_lock(&link->lock);
    tn__mailbox **at = &link->boxes;
    while (*at != box)
        at = &(*at)->next;
    *at = box->next;
    link->awaited -= box->awaited;
    pthread_mutex_unlock(&link->lock);
    tn__free_messages(box->queue.first);
    pthread_cond_destroy(&box->filled);
}

void tn__deliver(tn__link *link, tn__message *message) {
    tn__mailbox *box = link->boxes;
    while (box && box->id != message->header.to)
        box = box->next;
    if (!box) {
        free(message);
        return;
    }
    link->owed += message->header.from != 0;
    if (message->header.kind == TN__ANSWER && box->awaited)
        box->awaited--, link->awaited--;
    box->heard_ns = link->awake_ns;
    tn__push(&box->queue, message);
    pthread_cond_signal(&box->filled);
}

void tn__fail_link(tn__link *link, tn_status status, const char *cause) {
    link->failure = TN_FAIL(&link->cause, status, "%s", cause);
    for (tn__mailbox *box = link->boxes; box; box = box->next)
        pthread_cond_signal(&box->filled);
}

static tn_status post(tn__link *link, tn__mailbox *asker, uint32_t rank, uint32_t to, tn__message *message,
                      tn_error *error) {
    if (!message)
        return TN_FAIL_MEMORY(error);
    message->rank = rank;
    message->header.to = to;
    message->header.from = asker ? asker->id : 0;
    pthread_mutex_lock(&link->lock);
    tn_status status = link->failure;
    if (status == TN_OK) {
        if (asker && asker->awaited++ == 0)
            asker->heard_ns = link->awake_ns;
        link->awaited += asker != NULL;
        link->owed -= message->header.kind == TN__ANSWER;
        tn__push(&link->outbox, message);
    } else {
        tn_error_set(error, "%s", link->cause.message);
        free(message);
    }
    pthread_mutex_unlock(&link->lock);
    pthread_cond_signal(&link->roused);
    return status;
}

tn_status tn__tell(tn__mailbox *box, uint32_t to, tn__message *message, tn_error *error) {
    return post(box->link, NULL, box->rank, to, message, error);
}

tn_status tn__request(tn__mailbox *box, uint32_t to, tn__message *message, tn_error *error) {
    return post(box->link, box, box->rank, to, message, error);
}

/* If not even a failure can be sent, the asker's patience runs out. */
void tn__answer(tn__link *link, const tn__message *request, tn_status status, tn__message *answer,
                const tn_error *cause) {
    if (status != TN_OK) {
        tn__message_destroy(link, answer);
        answer = tn__message_create(link, TN__ANSWER, cause->message, strnlen(cause->message, sizeof *cause));
    }
    if (!answer && !(answer = tn__message_create(link, TN__ANSWER, NULL, 0)))
        return;
    answer->header.status = status;
    post(link, NULL, (uint32_t)request->rank, request->header.from, answer, NULL);
}

tn_status tn__receive(tn__mailbox *box, uint64_t timeout_ns, tn__message **message, tn_error *error) {
    tn__link *link = box->link;
    uint64_t now = tn__now_ns(), deadline = now + tn__least(timeout_ns, TN_FOREVER - now);
    pthread_mutex_lock(&link->lock);
    while (!box->queue.first && link->failure == TN_OK && timeout_ns &&
           tn__sleep_until(link, &box->filled, deadline))
        continue;
    *message = tn__pop(&box->queue);
    tn_status status = *message                 ? TN_OK
                       : link->failure == TN_OK ? TN_ERROR_TIMEOUT
                                                : TN_FAIL(error, link->failure, "%s", link->cause.message);
    pthread_mutex_unlock(&link->lock);
    return status;
}

tn_status tn__verdict(const tn__message *answer, uint64_t bytes, tn_error *error) {
    if (answer->header.status != TN_OK)
        return TN_FAIL(error, answer->header.status, "%.*s", (int)answer->bytes, (const char *)answer->body);
    return answer->bytes >= bytes ? TN_OK : TN_FAIL(error, TN_ERROR_FORMAT, "an answer is cut short");
}

tn_status tn__ask(tn__link *link, uint32_t rank, uint32_t to, tn__message *request, uint64_t answer_bytes,
                  tn__message **answer, tn_error *error) {
    tn__mailbox box;
    tn__mailbox_open(&box, link, rank);
    *answer = NULL;
    tn_status status = tn__request(&box, to, request, error);
    if (status == TN_OK)
        status = tn__receive(&box, TN_FOREVER, answer, error);
    if (*answer && (status = tn__verdict(*answer, answer_bytes, error)) != TN_OK) {
        tn__message_destroy(link, *answer);
        *answer = NULL;
    }
    tn__mailbox_close(&box);
    return status;
}
