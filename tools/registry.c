/* From the flags to a registry. */
#include <fcntl.h>
#include <signal.h>
#include <strings.h>
#include <unistd.h>

#include "idle_gpus.h"
#include "job.h"

enum { SURVEY = TN_REGISTRY_REFRESH | TN_REGISTRY_QUIET };

/* The main thread may be waiting for a user or a client, or be deep in a step. Files that are being saved have no
 * name yet, and the launcher ends the other ranks. */
static void end_lost_job(void *user, const char *cause) {
    (void)user;
    say(LOG_ERROR, "%s", cause);
    drop_partial_trace();
    _exit(1);
}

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
                                    .devices = devices,
                                    .model = given->model,
                                    .job_lost = end_lost_job};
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
    return self->registry ? TN_OK : create_registry(self, NULL, SURVEY, error);
}

static bool disables_mpi(const options *given) {
    for (uint32_t i = 0; i < given->disabled_plugins.count; i++)
        for (const char *name = given->disabled_plugins.items[i]; *name; name += strspn(name, ", ")) {
            size_t length = strcspn(name, ", ");
            if (length == strlen("mpi") && strncasecmp(name, "mpi", length) == 0)
                return true;
            name += length;
        }
    return false;
}

tn_status join_launched(job *self, bool surveys, bool *served, tn_error *error) {
    uint32_t rank;
    *served = false;
    if (tn_job_size(&rank) == 1)
        return TN_OK;
    set_log_rank(rank);
    if (disables_mpi(&self->options))
        return TN_OK;
    tn_status status = create_registry(self, NULL, TN_REGISTRY_JOIN | (surveys ? SURVEY : 0), error);
    if (status == TN_ERROR_JOB_LOST)
        tn_error_append(error, "; ", "with --disable-plugin mpi each process runs alone");
    if (status != TN_OK || rank == 0)
        return status;
    /* A launcher passes these to every rank. Rank 0 needs its workers until it has wound up, and then ends them. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    *served = true;
    return tn_registry_serve(self->registry, error);
}
