/* From the flags to a registry. */
#include <fcntl.h>
#include <unistd.h>

#include "idle_gpus.h"
#include "job.h"

static tn_status create_registry(job *self, const char *devices, uint32_t flags, tn_error *error) {
    const options *given = &self->options;
    tn_registry_options registry = {.size = sizeof registry,
                                    .folders = given->plugin_folders.items,
                                    .folder_count = given->plugin_folders.count,
                                    .files = given->plugins.items,
                                    .file_count = given->plugins.count,
                                    .log = log_line,
                                    .disabled = given->disabled_plugins.items,
                                    .disabled_count = given->disabled_plugins.count,
                                    .flags = flags,
                                    .cpu_variant = given->cpu_variant,
                                    .devices = devices};
    /* Some drivers print as they start, which must not end up among the results. */
    fflush(stdout);
    int results = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (results >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    tn_status status = tn_registry_create(&registry, &self->registry, error);
    if (results >= 0) {
        fflush(stdout);
        dup2(results, STDOUT_FILENO);
        close(results);
    }
    return status;
}

tn_status open_registry(job *self, tn_error *error) {
    TN_TRY(create_registry(self, self->options.devices, 0, error));
    idle_gpu gpus[TN_MAX_DEVICES];
    uint32_t count = self->options.devices ? 0 : find_idle_gpus(self->registry, gpus);
    if (count)
        say(TN_LOG_INFO, "%s%s", advise_on(gpus).message, count > 1 ? "; `tenon devices` lists more" : "");
    return TN_OK;
}

tn_status survey_registry(job *self, tn_error *error) {
    return create_registry(self, NULL, TN_REGISTRY_REFRESH | TN_REGISTRY_QUIET, error);
}
