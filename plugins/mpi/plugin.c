/* The devices of a job's other ranks, as devices of rank 0. protocol.h lists what passes between them. */
#include "session.h"

static void stop(tn_driver *driver) {
    tn__link_close(driver->link);
    tn__release_copies(driver);
    for (uint32_t i = 0; i < driver->remote_count; i++)
        tn__forget_answers(&driver->remote[i]);
    free(driver);
}

static tn_status start(const tn_host *host, tn_driver **driver, uint32_t *device_count, tn_error *error) {
    const tn_job_services *job = host->extension(host->user, TN_EXTENSION_JOB, 1);
    if (!job || job->count < 2)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "no launcher started this process");
    tn_driver *made = calloc(1, sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->host = host;
    made->job = job;
    made->copies_lock = made->answers_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    tn_status status = tn__link_open(host, job, &made->link, &made->front_door, error);
    if (status != TN_OK) {
        free(made);
        return status;
    }
    if (job->rank) {
        tn__list_devices(made);
    } else if ((status = tn__meet_workers(made, error)) != TN_OK) {
        stop(made);
        return status;
    }
    tn__link_arm(made->link);
    *driver = made;
    *device_count = made->remote_count;
    return TN_OK;
}

static tn_status describe(tn_driver *driver, uint32_t index, tn_device_info *info, tn_error *error) {
    const tn__remote_device *device = &driver->remote[index];
    tn__message *answer, *request = tn__words(driver->link, TN__DESCRIBE, device->index, 0, 0);
    TN_TRY(tn__ask(driver->link, device->rank, TN__FRONT_DOOR, request, sizeof *info, &answer, error));
    tn__present(device, (tn_device_info *)answer->body);
    tn_copy_sized(info, answer->body);
    tn__message_destroy(driver->link, answer);
    return TN_OK;
}

static const void *extension(const char *name, uint32_t revision) {
    static const tn_worker_extension worker = {tn__serve};
    static const tn_limits_extension limits = {tn__measure};
    if (revision == 1 && strcmp(name, TN_EXTENSION_WORKER) == 0)
        return &worker;
    return revision == 1 && strcmp(name, TN_EXTENSION_LIMITS) == 0 ? &limits : NULL;
}

const tn_plugin *tn_plugin_entry(void) {
    static const tn_plugin table = {
        .size = sizeof table,
        .abi_version = TN_ABI_VERSION,
        .family = "mpi",
        .version = TN_VERSION,
        .start = start,
        .stop = stop,
        .describe = describe,
        .open = tn__open,
        .close = tn__close,
        .supports = tn__supports,
        .lay_out = tn__lay_out,
        .compile = tn__compile,
        .destroy_program = tn__destroy_program,
        .pack = tn__pack,
        .destroy_resident = tn__destroy_resident,
        .create_buffer = tn__create_buffer,
        .destroy_buffer = tn__destroy_buffer,
        .bind = tn__bind,
        .destroy_instance = tn__destroy_instance,
        .run = tn__run,
        .upload = tn__upload,
        .download = tn__download,
        .wait = tn__wait,
        .time = tn__time,
        .extension = extension,
    };
    return &table;
}
