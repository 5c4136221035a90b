/* What a child of `tenon check` does: find the devices to check, or run the cases of one. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <tenon/conformance.h>
#include <unistd.h>

#include "check.h"

const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static tn_status answer(json_t *json, tn_error *error) {
    char *line = json_dumps(json, JSON_COMPACT);
    tn_status status = !line ? TN_FAIL_MEMORY(error)
                       : dprintf(ANSWER_FD, "%s\n", line) < 0
                           ? TN_FAIL(error, TN_ERROR_IO, "cannot reach the parent")
                           : TN_OK;
    free(line);
    json_decref(json);
    return status;
}

static bool is_of_family(const char *plugin, const char *family) {
    size_t length = strlen(family);
    return strncasecmp(plugin, family, length) == 0 && (!plugin[length] || plugin[length] == '-');
}

/* The file in use for a plugin or family, or NULL. */
static const char *loaded_path(const tn_registry *registry, const char *name) {
    tn_candidate_info info = {.size = sizeof info};
    for (uint32_t i = 0; tn_registry_get_candidate(registry, i, &info, NULL) == TN_OK; i++)
        if (strcmp(info.status, "loaded") == 0 && is_of_family(info.name, name))
            return info.path;
    return NULL;
}

/* A plugin that was outranked may not have been opened, so the name of its file counts too. */
static tn_status find_plugin(const tn_registry *registry, const char *name, const char **path, tn_error *error) {
    if ((*path = loaded_path(registry, name)))
        return TN_OK;
    tn_error known = {""};
    tn_candidate_info info = {.size = sizeof info};
    for (uint32_t i = 0; tn_registry_get_candidate(registry, i, &info, NULL) == TN_OK; i++) {
        char stem[128] = "";
        const char *slash = strrchr(info.path, '/');
        if (*info.name)
            snprintf(stem, sizeof stem, "%s", info.name);
        else if (!slash || sscanf(slash, "/libtenon-%127[^.]", stem) != 1)
            continue;
        *path = info.path;
        if (is_of_family(stem, name))
            return TN_OK;
        tn_error_append(&known, ", ", stem);
    }
    return TN_FAIL(error, TN_ERROR_NOT_FOUND, "no plugin is called \"%s\"; give the path of a file, or one of: %s",
                   name, known.message);
}

/* Makes a registry in which the operand outranks its family. `*path` is its file, to be freed. */
static tn_status open_with_operand(job *self, char **path, tn_error *error) {
    const char *file = self->options.operand, *devices = self->options.devices;
    text_list *plugins = &self->options.plugins;
    if (!strchr(file, '/') && !strstr(file, ".so")) {
        self->options.devices = "";
        TN_TRY(open_registry(self, error));
        self->options.devices = devices;
        TN_TRY(find_plugin(self->registry, self->options.operand, &file, error));
    }
    if (!(*path = realpath(file, NULL)))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "plugin %s: %s", file, strerror(errno));
    if (plugins->count == MOST_VALUES)
        return TN_FAIL(error, TN_ERROR_INVALID, "--plugin is given too many times");
    tn_registry_destroy(self->registry);
    self->registry = NULL;
    memmove(plugins->items + 1, plugins->items, plugins->count++ * sizeof *plugins->items);
    plugins->items[0] = *path;
    return open_registry(self, error);
}

static bool is_same_file(const char *path, const char *resolved) {
    char *other = realpath(path, NULL);
    bool same = other && strcmp(other, resolved) == 0;
    free(other);
    return same;
}

/* Selecting always adds the CPU, which is to be checked only if it is named. */
static tn_status choose_devices(const job *self, tn_device **devices, uint32_t *count, tn_error *error) {
    const char *names = self->options.devices;
    if (!names) {
        for (*count = 0; *count < TN_MAX_DEVICES && tn_registry_device(self->registry, *count); ++*count)
            devices[*count] = tn_registry_device(self->registry, *count);
        return TN_OK;
    }
    TN_TRY(tn_registry_select(self->registry, names, devices, TN_MAX_DEVICES, count, error));
    if (*count > 1 && is_of_family(tn_device_plugin(devices[*count - 1]), "cpu") && !strcasestr(names, "cpu"))
        --*count;
    return TN_OK;
}

static tn_status answer_devices(const job *self, const char *only_path, tn_error *error) {
    const char *reference = loaded_path(self->registry, "reference");
    if (!reference)
        return TN_FAIL(
            error, TN_ERROR_NOT_FOUND,
            "the reference plugin, which others are compared with, is not loaded; see `tenon devices`, or "
            "give libtenon-reference.so with --plugin");
    tn_device *devices[TN_MAX_DEVICES];
    uint32_t count;
    TN_TRY(choose_devices(self, devices, &count, error));
    json_t *list = json_array();
    for (uint32_t i = 0; i < count; i++) {
        const char *plugin = tn_device_plugin(devices[i]), *path = loaded_path(self->registry, plugin);
        if (only_path ? is_same_file(path, only_path) : path != reference || self->options.devices)
            json_push(&list, json_pack("{so so so}", "name", json_text(tn_device_name(devices[i])), "plugin",
                                       json_text(plugin), "path", json_text(path)));
    }
    return answer(json_pack("{so so}", "reference", json_text(reference), "devices", list), error);
}

static tn_status list_devices(job *self, tn_error *error) {
    char *path = NULL;
    tn_status status = self->options.operand ? open_with_operand(self, &path, error) : open_registry(self, error);
    if (status == TN_OK)
        status = answer_devices(self, path, error);
    free(path);
    return status;
}

static json_t *result_json(const char *name, tn_status status, const tn_check_result *result,
                           const tn_error *failure) {
    if (status != TN_OK || result->declined)
        return json_pack("{ss ss so}", "name", name, "outcome", status != TN_OK ? "failed" : "declined", "message",
                         json_text(status != TN_OK ? failure->message : result->reason.message));
    if (result->seconds <= 0)
        return json_pack("{ss ss}", "name", name, "outcome", "passed");
    return json_pack("{ss ss sf sf sf}", "name", name, "outcome", "passed", "seconds", result->seconds,
                     "bytes_per_second", result->bytes / result->seconds, "operations_per_second",
                     result->operations / result->seconds);
}

/* A failure may have lost the device or damaged memory, for which later cases are not to blame. So the child stops
 * there, and the parent starts another. */
static tn_status answer_cases(tn_check *check, uint32_t index, tn_error *error) {
    for (const char *name; (name = tn_check_name(check, index)); index++) {
        TN_TRY(answer(json_pack("{ss}", "begin", name), error));
        tn_check_result result = {.size = sizeof result};
        tn_error failure;
        tn_status status = tn_check_run(check, index, &result, &failure);
        TN_TRY(answer(result_json(name, status, &result, &failure), error));
        if (status != TN_OK)
            _exit(0);
    }
    return answer(json_pack("{sb}", "end", true), error);
}

static tn_status run_cases(const options *given, const json_t *task, tn_error *error) {
    tn_check_options settings = {.size = sizeof settings,
                                 .suite = given->perf     ? TN_CHECK_SPEED
                                          : given->matrix ? TN_CHECK_SUPPORT
                                          : given->quick  ? TN_CHECK_QUICK
                                                          : TN_CHECK_FULL,
                                 .plugin = text_at(task, "path"),
                                 .device = text_at(task, "name"),
                                 .reference = text_at(task, "reference"),
                                 .filter = given->filter,
                                 .log = log_line};
    tn_check *check;
    TN_TRY(tn_check_create(&settings, &check, error));
    tn_status status = answer_cases(check, (uint32_t)json_integer_value(json_object_get(task, "first")), error);
    tn_check_destroy(check);
    return status;
}

tn_status do_task(job *self, const char *text, tn_error *error) {
    /* A hung child must not outlive the command, nor a crashing one leave a core file for every case. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    fcntl(ANSWER_FD, F_SETFD, FD_CLOEXEC);
    json_t *task = json_loads(text, 0, NULL);
    if (!task)
        return TN_FAIL(error, TN_ERROR_INVALID, TASK_VARIABLE " is for the command's own use; unset it");
    tn_error cause = {""};
    tn_status status =
        json_object_size(task) ? run_cases(&self->options, task, &cause) : list_devices(self, &cause);
    json_decref(task);
    return status == TN_OK ? TN_OK : answer(json_pack("{so}", "error", json_text(cause.message)), error);
}
