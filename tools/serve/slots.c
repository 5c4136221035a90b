/* A slot is one of the engine's sequences. It keeps its last request's tokens until it or their room is needed. */
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "routes.h"
#include "worker.h"

enum { SAVE, RESTORE, ERASE };
enum { MOST_NAME_BYTES = 200 };

static bool are_served(exchange *self) {
    return !self->server->options->no_slots ||
           refuse(&self->problem, 501, NULL, "/slots is turned off, by --no-slots");
}

void serve_slots(exchange *self) {
    server *owner = self->server;
    const char *strict = argument_of(self, "fail_on_no_slot");
    json_t *list = json_array();
    pthread_mutex_lock(&owner->lock);
    for (uint32_t i = 0; i < owner->slot_count; i++) {
        const slot *each = &owner->slots[i];
        json_push(&list, json_pack("{si sI si sb sb si si s{sb si}}", "id", i, "id_task",
                                   each->busy ? (json_int_t)each->request_id : -1, "n_ctx",
                                   owner->figures.longest_prompt, "speculative", false, "is_processing", each->busy,
                                   "n_past", each->held_count, "n_prompt_tokens", each->prompt_count, "next_token",
                                   "has_next_token", each->busy, "n_decoded", each->reply_count));
    }
    bool all_busy = owner->figures.running_count == owner->slot_count;
    pthread_mutex_unlock(&owner->lock);
    if (are_served(self) && all_busy && strict && strcmp(strict, "0") != 0)
        refuse(&self->problem, 503, NULL, "no slot is free");
    add_json(&self->out, list);
}

typedef struct action {
    errand errand;
    int kind;
    uint32_t slot, token_count;
    const char *name;
    char path[PATH_MAX];
    double seconds;
} action;

static bool is_busy(const server *owner, uint32_t id) {
    tn_running running = {.size = sizeof running};
    for (uint32_t i = 0; tn_engine_get_running(owner->engine, i, &running, NULL) == TN_OK; i++)
        if (running.sequence == id)
            return true;
    return false;
}

static uint32_t count_tokens(const server *owner, uint32_t id) {
    tn_sequence_info info = {.size = sizeof info};
    tn_sequence_get_info(owner->generator, id, &info, NULL);
    return info.token_count;
}

/* Other idle slots make room, one by one. */
static tn_status restore(server *owner, const action *self, tn_error *error) {
    tn_status status = tn_sequence_restore_file(owner->generator, self->slot, self->path, error);
    for (uint32_t i = 0; status == TN_ERROR_FULL && i < owner->slot_count; i++) {
        if (i == self->slot || !count_tokens(owner, i) || is_busy(owner, i))
            continue;
        tn_sequence_clear(owner->generator, i, 0, NULL);
        status = tn_sequence_restore_file(owner->generator, self->slot, self->path, error);
    }
    return status;
}

/* It waits for a slot that is busy. */
static bool act(server *owner, errand *task) {
    action *self = (action *)task;
    tn_error error;
    if (load_served_context(owner, false, &error) != TN_OK)
        return refuse(&task->problem, 500, NULL, "%s", error.message);
    if (is_busy(owner, self->slot))
        return false;
    double began = seconds_now();
    self->token_count = count_tokens(owner, self->slot);
    tn_status status = self->kind == SAVE ? tn_sequence_save_file(owner->generator, self->slot, self->path, &error)
                       : self->kind == RESTORE ? restore(owner, self, &error)
                                               : tn_sequence_erase(owner->generator, self->slot, &error);
    if (self->kind == RESTORE)
        self->token_count = count_tokens(owner, self->slot);
    self->seconds = seconds_now() - began;
    return succeeded(&task->problem, status, "filename", &error);
}

/* A name has no way out of the folder: no separator, no dot at its start, and no link behind it. */
static void read_file_name(exchange *self, action *work) {
    const char *folder = self->server->options->slot_folder;
    struct stat facts;
    if (!folder)
        refuse(&self->problem, 501, NULL, "slots have no files; start the server with --slot-save-path");
    field name = required(member_of(self->body, "filename"));
    const char *text = work->name = as_text(name, "");
    bool plain = *text && *text != '.' && strlen(text) <= MOST_NAME_BYTES;
    for (const char *each = text; *each; each++)
        plain &= (unsigned char)*each >= ' ' && !strchr("/\\:\x7f", *each);
    if (!plain)
        REFUSE_FIELD(name,
                     "it must be a name of 1 to %d bytes, without / \\ : or control characters, that does not "
                     "begin with a dot",
                     MOST_NAME_BYTES);
    if (self->problem.status)
        return;
    if (snprintf(work->path, sizeof work->path, "%s/%s", folder, text) >= (int)sizeof work->path)
        REFUSE_FIELD(name, "its path is too long");
    if (lstat(work->path, &facts) == 0 && !S_ISREG(facts.st_mode))
        REFUSE_FIELD(name, "it is a link, folder or device; choose another name");
}

static void read_action(exchange *self, action *work) {
    const char *kind = argument_of(self, "action");
    char *end;
    unsigned long id = strtoul(self->name, &end, 10);
    if (!self->server->generates)
        refuse(&self->problem, 501, NULL, "the model gives embeddings, and keeps nothing in its slots");
    if (*end || id >= self->server->slot_count)
        refuse(&self->problem, 400, "id_slot", "the slots go from 0 to %u", self->server->slot_count - 1);
    work->slot = (uint32_t)id;
    field word = {kind ? json_text(kind) : NULL, &self->problem, "action"};
    work->kind = as_choice(required(word), ERASE, CHOICES("save", "restore", "erase"));
    json_decref(word.json);
    if (work->kind != ERASE)
        read_file_name(self, work);
}

void serve_slot_action(exchange *self) {
    static const char *const keys[][3] = {
        [SAVE] = {"n_saved", "n_written", "save_ms"}, [RESTORE] = {"n_restored", "n_read", "restore_ms"}};
    action work = {.errand.advance = act};
    struct stat facts = {0};
    are_served(self);
    read_action(self, &work);
    if (self->problem.status || !run_errand(self, &work.errand))
        return;
    if (work.kind == ERASE) {
        add_json(&self->out, json_pack("{si si}", "id_slot", work.slot, "n_erased", work.token_count));
        return;
    }
    stat(work.path, &facts);
    add_json(&self->out, json_pack("{si ss si sI s{sf}}", "id_slot", work.slot, "filename", work.name,
                                   keys[work.kind][0], work.token_count, keys[work.kind][1],
                                   (json_int_t)facts.st_size, "timings", keys[work.kind][2], 1e3 * work.seconds));
}
