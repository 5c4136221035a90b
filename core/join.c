/* Being one of the processes of a job. A plugin connects them; this gives it what <tenon/worker.h> promises. */
#include "core/calls.h"
#include "core/notes.h"

static uint32_t number_in(const char *variable) {
    const char *text = secure_getenv(variable);
    return text && strlen(text) < 10 && !text[strspn(text, "0123456789")] ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

/* Slurm's come last, as mpirun may itself run in a step. A batch script has no step, and so is one process. */
uint32_t tn_job_size(uint32_t *rank) {
    static const char *const variables[][2] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                               {"PMI_SIZE", "PMI_RANK"},
                                               {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}};
    uint32_t count = 0, own = 0;
    for (size_t i = 0; i < sizeof variables / sizeof *variables && !count; i++) {
        count = number_in(variables[i][0]);
        own = number_in(variables[i][1]);
    }
    if (rank)
        *rank = own < count ? own : 0;
    return own < count ? count : 1;
}

static void log_line(void *user, tn_log_level level, const char *line) {
    tn_registry_log(user, level, "%s", line);
}

static const void *extension(void *user, const char *name, uint32_t revision) {
    return strcmp(name, TN_EXTENSION_JOB) == 0 && revision == 1 ? &((const tn_registry *)user)->job : NULL;
}

static int32_t get_device(void *user, uint32_t index, tn_local_device *local) {
    const tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(user, i)); i++)
        if (!device->original && index-- == 0)
            break;
    if (!device)
        return 0;
    const tn__candidate *plugin = device->plugin;
    tn_local_device full = {sizeof full, device->index, &plugin->table, plugin->driver, plugin->identity, ""};
    memcpy(full.name, device->info.name, sizeof full.name);
    tn_copy_sized(local, &full);
    return 1;
}

static int32_t recall(void *user, const char *key, tn_error *note) {
    (void)user;
    return tn__note_recall(tn__digest_text(0, key), note);
}

static void remember(void *user, const char *key, const char *note) {
    (void)user;
    tn__note_write(tn__digest_text(0, key), note);
}

static void lost(void *user, const char *cause) {
    const tn_registry *registry = user;
    if (registry->job_lost)
        registry->job_lost(registry->host.user, cause);
}

/* Files that were named come first. Going on without one would do the whole work once in each process. */
static tn__candidate *find_joiner(const tn_registry *registry, tn_error *error) {
    tn_error unopened = {""}, item;
    tn__candidate *plugin;
    for (uint32_t i = 0; (plugin = tn__candidate_at(registry, i)); i++) {
        bool is_idle = plugin->verdict == TN__IDLE;
        /* One that was only probed has yet to be loaded. */
        if (is_idle && (plugin->library || tn__candidate_load(plugin)))
            return plugin;
        /* One that never showed its table may be the one that is wanted. */
        if (is_idle || (!*plugin->name && !tn__is_driverless(plugin))) {
            tn_error_set(&item, "%s (%s)", plugin->stem, plugin->reason.message);
            tn_error_append(&unopened, ", ", item.message);
        }
    }
    tn_error_set(error, "a launcher started %u processes, but no plugin that can join them is %s%s",
                 registry->job.count, *unopened.message ? "loaded; not loaded: " : "installed", unopened.message);
    return NULL;
}

tn_status tn__join(tn_registry *registry, const tn_registry_options *options, tn_error *error) {
    registry->job_host = (tn_host){sizeof(tn_host), TN_ABI_VERSION, registry, log_line, extension};
    registry->job_lost = options->job_lost;
    registry->job = (tn_job_services){.size = sizeof registry->job,
                                      .version = TN_VERSION,
                                      .model = options->model,
                                      .get_device = get_device,
                                      .recall = recall,
                                      .remember = remember,
                                      .lost = lost};
    registry->job.count = tn_job_size(&registry->job.rank);
    tn__candidate *plugin = find_joiner(registry, error);
    if (!plugin)
        return TN_ERROR_JOB_LOST;
    if (!tn__candidate_start(plugin, registry, &registry->job_host))
        return TN_FAIL(error, TN_ERROR_JOB_LOST, "%s", plugin->reason.message);
    registry->joiner = plugin;
    plugin->reason.message[0] = '\0';
    tn__order_devices(registry);
    return TN_OK;
}

tn_status tn_registry_serve(tn_registry *registry, tn_error *error) {
    if (!registry->joiner || registry->job.rank == 0)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "this process is no worker");
    return tn__call_serve(registry->joiner, error);
}
