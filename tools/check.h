/* `tenon check` runs plugins in child processes only. A child is this program with the same options, and a task as
 * JSON in its environment. It answers on a pipe, with a JSON object a line:
 *
 *   task {}                                  -> {"reference": PATH, "devices": [{"name", "plugin", "path"}...]}
 *   task {"reference", "name", "path", "first"}
 *       for each case from `first` on        -> {"begin": NAME}, then {"name", "outcome", "message", ...}
 *       after the last                       -> {"end": true}
 *   any task that it cannot start            -> {"error": MESSAGE} */
#ifndef TENON_TOOLS_CHECK_H
#define TENON_TOOLS_CHECK_H

#include <sys/types.h>

#include "job.h"

#define TASK_VARIABLE "TN_CHECK_TASK"
#define ANSWER_FD 3

typedef struct child {
    pid_t pid;
    int answers;
    int64_t time_limit; /* in seconds, for each answer */
    bool hung;
    size_t length;
    char unread[16384];
} child;

/* Releases `task`; NULL stands for having run out of memory. */
tn_status start_child(child *self, const options *given, json_t *task, tn_error *error);

/* NULL once the child has ended, has hung, or makes no sense. */
json_t *next_answer(child *self);

/* Ends the child if need be. True if it had exited with 0; `fate` says what became of it. */
bool finish_child(child *self, tn_error *fate);

/* The child's side. `text` is the task. */
tn_status do_task(job *self, const char *text, tn_error *error);

/* The string at `key`, or "". */
const char *text_at(const json_t *object, const char *key);

/* A device is an object with "name", "plugin", and "cases" as the child gave them. */
void print_failure(const json_t *device, const json_t *result);
void print_speed(const json_t *device, const json_t *result);
void print_matrix(const json_t *device);

#endif
