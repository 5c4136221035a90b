/* It listens before it loads, so that a port in use is found at once, and /health can tell of the wait. */
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "worker.h"

enum { USUAL_SLOT_COUNT = 8 };

/* An unknown flag is an error. An unknown variable may be meant for another program, so it gets a warning. */
static void warn_of_unread_variables(void) {
    for (char **entry = environ; *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        if (strncmp(*entry, "LLAMA_ARG_", 10) != 0 || strlen(*entry) <= length + 1)
            continue;
        const server_variable *known = server_variables;
        while (known->name && (strlen(known->name) != length || memcmp(known->name, *entry, length) != 0))
            known++;
        if (!known->name)
            say(TN_LOG_WARNING, "%.*s is ignored: there is no such option", (int)length, *entry);
    }
}

static tn_status check_options(server *self, tn_error *error) {
    options *given = &self->job->options;
    const char *format = given->reasoning_format;
    struct stat folder;
    self->inline_reasoning = strcasecmp(format, "none") == 0;
    if (!self->inline_reasoning && strcasecmp(format, "auto") != 0 && strcasecmp(format, "deepseek") != 0)
        return TN_FAIL(error, WRONG_CALL, "--reasoning-format is \"%s\", but must be one of: auto, deepseek, none",
                       format);
    if (given->slot_folder && (stat(given->slot_folder, &folder) != 0 || !S_ISDIR(folder.st_mode)))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "--slot-save-path: %s is no folder; make it first",
                       given->slot_folder);
    if (given->sequence_count < 1)
        given->sequence_count = USUAL_SLOT_COUNT;
    self->slot_count = (uint32_t)given->sequence_count;
    return read_access_options(self, error);
}

static tn_status serve(server *self, tn_error *error) {
    warn_of_unread_variables();
    TN_TRY(check_options(self, error));
    TN_TRY(start_listening(self, error));
    say(TN_LOG_INFO, "listening on %s", listening_address(self));
    if (!self->on_loopback && !self->keys.count)
        say(TN_LOG_WARNING, "anyone who can reach %s can use the model; see --api-key", listening_address(self));
    TN_TRY(open_served_model(self, error));
    work(self);
    return TN_OK;
}

tn_status serve_command(job *self, tn_error *error) {
    server all = {.job = self, .options = &self->options, .lock = PTHREAD_MUTEX_INITIALIZER};
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0);
    tn_status status = serve(&all, error);
    stop_listening(&all);
    close_served_model(&all);
    free_access_options(&all);
    return status;
}
