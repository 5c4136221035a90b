/* Starting a child of `tenon check`, and listening to it. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>

static const char *own_program(void) {
    static char path[4096];
    return _NSGetExecutablePath(path, &(uint32_t){sizeof path}) == 0 ? path : "";
}
#else
static const char *own_program(void) {
    return "/proc/self/exe";
}
#endif

static void push_option(json_t **words, const option *entry, const char *value) {
    json_push(words, json_stringn_nocheck(entry->names, strcspn(entry->names, ",")));
    if (value)
        json_push(words, json_string_nocheck(value));
}

/* The command line again, but for its numbers, which only the parent uses. */
static json_t *spell_options(const options *given) {
    json_t *words = json_pack("[ss]", "tenon", "check");
    if (given->operand)
        json_push(&words, json_string_nocheck(given->operand));
    for (const option *entry = option_table; entry->names; entry++) {
        const void *field = (const char *)given + entry->offset;
        if (!(entry->commands & CHECK))
            continue;
        if (entry->kind == FLAG && *(const bool *)field)
            push_option(&words, entry, NULL);
        if (entry->kind == TEXT && *(const char *const *)field)
            push_option(&words, entry, *(const char *const *)field);
        for (uint32_t i = 0; entry->kind == TEXTS && i < ((const text_list *)field)->count; i++)
            push_option(&words, entry, ((const text_list *)field)->items[i]);
    }
    return words;
}

/* What a plugin prints goes to standard error, and not among the results. Gives an errno. */
static int spawn(child *self, char *const *arguments) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (!failure) {
        if (!(failure = posix_spawn_file_actions_adddup2(&actions, ends[1], ANSWER_FD)) &&
            !(failure = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO)))
            failure = posix_spawn(&self->pid, own_program(), &actions, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    close(ends[1]);
    if (failure)
        close(ends[0]);
    self->answers = ends[0];
    return failure;
}

tn_status start_child(child *self, const options *given, json_t *task, tn_error *error) {
    *self = (child){.time_limit = given->time_limit};
    /* If it were ignored, as it may be by inheritance, no child's fate could be learnt. */
    signal(SIGCHLD, SIG_DFL);
    json_t *words = spell_options(given);
    char *text = json_dumps(task, JSON_COMPACT),
         **arguments = calloc(json_array_size(words) + 1, sizeof *arguments);
    int failure = ENOMEM;
    if (words && text && arguments && setenv(TASK_VARIABLE, text, 1) == 0) {
        for (size_t i = 0; i < json_array_size(words); i++)
            arguments[i] = (char *)json_string_value(json_array_get(words, i));
        failure = spawn(self, arguments);
    }
    free(arguments);
    free(text);
    json_decref(words);
    json_decref(task);
    return failure ? TN_FAIL(error, TN_ERROR_IO, "cannot start a process for the check: %s", strerror(failure))
                   : TN_OK;
}

json_t *next_answer(child *self) {
    double deadline = seconds_now() + (double)self->time_limit;
    char *end;
    while (!(end = memchr(self->unread, '\n', self->length))) {
        double left = deadline - seconds_now();
        int ready = poll(&(struct pollfd){self->answers, POLLIN, 0}, 1, left > 0 ? (int)(left * 1000) + 1 : 0);
        self->hung = ready == 0;
        ssize_t count = ready > 0
                            ? read(self->answers, self->unread + self->length, sizeof self->unread - self->length)
                            : ready;
        if (count == 0 || (count < 0 && errno != EINTR))
            return NULL;
        self->length += count > 0 ? (size_t)count : 0;
    }
    size_t length = (size_t)(end + 1 - self->unread);
    json_t *answer = json_loadb(self->unread, length, 0, NULL);
    memmove(self->unread, end + 1, self->length -= length);
    return answer;
}

/* The pipe closes only as the child exits, and by then a signal no longer changes its status. */
bool finish_child(child *self, tn_error *fate) {
    int status = 0;
    kill(self->pid, SIGKILL);
    while (waitpid(self->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close(self->answers);
    if (self->hung)
        tn_error_set(fate, "hung: no answer in %d s (--timeout)", (int)self->time_limit);
    else if (WIFSIGNALED(status))
        tn_error_set(fate, "crashed: signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        tn_error_set(fate, "crashed: the process exited with %d", WEXITSTATUS(status));
    return !self->hung && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}
