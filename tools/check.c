/* `tenon check`: the parent, which loads no plugin and so outlives any of their faults. */
#include "check.h"

#include <stdlib.h>

/* A device that always hangs would otherwise take the time limit for each of a thousand cases. */
#define MOST_HANGS 3

typedef struct progress {
    const options *given;
    json_t *device;
    uint32_t next; /* the first case with no result */
    uint32_t passed, failed, declined, hang_count;
    bool ended;
} progress;

/* Releases `result`. */
static tn_status record(progress *self, json_t *result, tn_error *error) {
    if (json_array_append_new(json_object_get(self->device, "cases"), result) != 0)
        return TN_FAIL_MEMORY(error);
    const char *outcome = text_at(result, "outcome");
    uint32_t *count = strcmp(outcome, "passed") == 0     ? &self->passed
                      : strcmp(outcome, "declined") == 0 ? &self->declined
                                                         : &self->failed;
    ++*count;
    self->next++;
    say(TN_LOG_DEBUG, "%s %s: %s%s%s", text_at(self->device, "name"), text_at(result, "name"), outcome,
        count == &self->declined ? ": " : "", count == &self->declined ? text_at(result, "message") : "");
    if (!self->given->json && count == &self->failed)
        print_failure(self->device, result);
    if (!self->given->json && count == &self->passed && self->given->perf)
        print_speed(self->device, result);
    fflush(stdout);
    return TN_OK;
}

static tn_status record_failure(progress *self, const char *name, const char *message, tn_error *error) {
    return record(self, json_pack("{ss ss so}", "name", name, "outcome", "failed", "message", json_text(message)),
                  error);
}

/* `doing` is left as the name of what the child was in the middle of. */
static tn_status follow(progress *self, child *worker, tn_error *doing, tn_error *error) {
    tn_status status = TN_OK;
    for (json_t *answer; status == TN_OK && (answer = next_answer(worker)); json_decref(answer)) {
        if (json_object_get(answer, "begin")) {
            tn_error_set(doing, "%s", text_at(answer, "begin"));
            self->ended = false;
            continue;
        }
        tn_error_set(doing, "stop");
        if (json_object_get(answer, "outcome"))
            status = record(self, json_incref(answer), error);
        else
            self->ended = true;
        if (json_object_get(answer, "error"))
            status = record_failure(self, "start", text_at(answer, "error"), error);
    }
    return status;
}

/* One child's worth of cases. One that does not get as far as a case is the last. */
static tn_status run_child(progress *self, const char *reference, tn_error *error) {
    child worker;
    TN_TRY(start_child(&worker, self->given,
                       json_pack("{ss ss ss si}", "reference", reference, "name", text_at(self->device, "name"),
                                 "path", text_at(self->device, "path"), "first", (int)self->next),
                       error));
    self->ended = true;
    tn_error doing = {"start"}, fate;
    tn_status status = follow(self, &worker, &doing, error);
    bool stopping = strcmp(doing.message, "stop") == 0, clean = finish_child(&worker, &fate);
    if (status != TN_OK || (clean && stopping))
        return status;
    TN_TRY(record_failure(self, doing.message, fate.message, error));
    self->next -= stopping;
    if (worker.hung && ++self->hang_count == MOST_HANGS && !self->ended) {
        say(TN_LOG_WARNING, "%s has hung %d times, so its remaining cases are not run; --filter picks others",
            text_at(self->device, "name"), MOST_HANGS);
        self->ended = true;
    }
    return TN_OK;
}

static tn_status check_device(progress *self, const char *reference, tn_error *error) {
    const options *given = self->given;
    if (json_object_set_new(self->device, "cases", json_array()) != 0)
        return TN_FAIL_MEMORY(error);
    while (!self->ended)
        TN_TRY(run_child(self, reference, error));
    if (self->next == 0 && given->filter)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND,
                       "no case has \"%s\" in its name; names are like MATMUL/Q4_0/odd, and -v shows them all",
                       given->filter);
    if (json_object_update_new(self->device, json_pack("{si si si}", "passed", (int)self->passed, "failed",
                                                       (int)self->failed, "declined", (int)self->declined)) != 0)
        return TN_FAIL_MEMORY(error);
    if (given->json || given->perf)
        return TN_OK;
    if (given->matrix) {
        print_matrix(self->device);
        return TN_OK;
    }
    tn_error name;
    tn_error_set(&name, "%s (%s)", text_at(self->device, "name"), text_at(self->device, "plugin"));
    print_safely(stdout, name.message, strlen(name.message), 0);
    printf(": %u passed, %u failed, %u declined\n", self->passed, self->failed, self->declined);
    return TN_OK;
}

static tn_status find_devices(const options *given, json_t **found, tn_error *error) {
    child lister;
    TN_TRY(start_child(&lister, given, json_object(), error));
    *found = next_answer(&lister);
    tn_error fate;
    finish_child(&lister, &fate);
    if (!*found)
        return TN_FAIL(error, TN_ERROR_IO,
                       "the process that loads the plugins %s; leave one out with --disable-plugin", fate.message);
    if (json_object_get(*found, "error"))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s", text_at(*found, "error"));
    if (json_array_size(json_object_get(*found, "devices")) == 0)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "there is no device to check%s; see `tenon devices`",
                       given->operand && given->devices ? " that is both of that plugin and named by -dev" : "");
    return TN_OK;
}

static tn_status check_all(const options *given, const json_t *found, tn_error *error) {
    json_t *devices = json_object_get(found, "devices");
    uint32_t passed = 0, failed = 0;
    for (size_t i = 0; i < json_array_size(devices); i++) {
        progress state = {.given = given, .device = json_array_get(devices, i)};
        TN_TRY(check_device(&state, text_at(found, "reference"), error));
        passed += state.passed;
        failed += state.failed;
    }
    if (given->json)
        TN_TRY(print_json(json_pack("{sO si si}", "devices", devices, "passed", (int)passed, "failed", (int)failed),
                          error));
    else if (!given->perf && !given->matrix)
        printf("%u passed, %u failed\n", passed, failed);
    fflush(stdout);
    return failed ? REPORTED_FAILURE : TN_OK;
}

tn_status check_command(job *self, tn_error *error) {
    const char *task = getenv(TASK_VARIABLE);
    if (task)
        return do_task(self, task, error);
    if (self->options.perf && self->options.matrix)
        return TN_FAIL(error, WRONG_CALL, "give only one of --perf and --matrix");
    json_t *found = NULL;
    tn_status status = find_devices(&self->options, &found, error);
    if (status == TN_OK)
        status = check_all(&self->options, found, error);
    json_decref(found);
    return status;
}
