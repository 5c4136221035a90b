/* Times each launch between two events, so that kernels do not overlap and each bears the cost of an event. */
#include "stream.h"

typedef struct lap {
    vendor_event begins;
    const gpu_launch *launch;
    double milliseconds;
    uint32_t count;
} lap;

struct gpu_profile {
    uint32_t count, run_count;
    lap laps[]; /* one more than the launches, to end the last */
};

tn_status profile_create(tn_gpu_queue *queue, uint32_t count, gpu_profile **profile, tn_error *error) {
    gpu_profile *self = calloc(1, sizeof *self + (count + 1) * sizeof(lap));
    if (!self)
        return TN_FAIL_MEMORY(error);
    self->count = count;
    for (uint32_t i = 0; i <= count; i++) {
        vendor_event event = NULL;
        vendor_result result = queue->api->create_event(&event, 0);
        if (result) {
            profile_finish(queue, self, NULL);
            return check(queue->api, result, "cannot make an event", error);
        }
        self->laps[i].begins = event;
    }
    *profile = self;
    return TN_OK;
}

tn_status profile_run(tn_gpu_queue *queue, gpu_profile *profile, gpu_launch *launches, tn_error *error) {
    const vendor_api *api = queue->api;
    lap *laps = profile->laps;
    TN_TRY(check(api, api->record_event(laps[0].begins, queue->stream), "cannot record an event", error));
    for (uint32_t i = 0; i < profile->count; i++) {
        vendor_result result = vendor_launch(queue, &launches[i], false);
        TN_TRY(check(api, result ? result : api->record_event(laps[i + 1].begins, queue->stream),
                     launches[i].kernel, error));
    }
    TN_TRY(check(api, api->await_event(laps[profile->count].begins), "the work failed", error));
    for (uint32_t i = 0; i < profile->count; i++) {
        float milliseconds = 0;
        TN_TRY(check(api, api->time_events(&milliseconds, laps[i].begins, laps[i + 1].begins),
                     "cannot time the work", error));
        laps[i].milliseconds += milliseconds;
    }
    profile->run_count++;
    return TN_OK;
}

static bool are_alike(const gpu_launch *a, const gpu_launch *b) {
    return a->function == b->function && a->group_count == b->group_count && a->thread_count == b->thread_count;
}

static int by_time(const void *first, const void *second) {
    const lap *a = first, *b = second;
    return (a->milliseconds < b->milliseconds) - (a->milliseconds > b->milliseconds);
}

static void report(const tn_gpu_queue *queue, gpu_profile *self, const gpu_launch *launches) {
    lap *kinds = self->laps;
    uint32_t kind_count = 0;
    double total = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        double milliseconds = self->laps[i].milliseconds / self->run_count;
        uint32_t kind = 0;
        while (kind < kind_count && !are_alike(kinds[kind].launch, &launches[i]))
            kind++;
        if (kind == kind_count)
            kinds[kind_count++] = (lap){.launch = &launches[i]};
        kinds[kind].milliseconds += milliseconds;
        kinds[kind].count++;
        total += milliseconds;
    }
    qsort(kinds, kind_count, sizeof *kinds, by_time);

    const tn_host *host = queue->platform->host;
    char line[256];
    snprintf(line, sizeof line, "%s profile: %u kernels take %.1f us, in the mean of %u runs",
             queue->card->info.name, self->count, total * 1e3, self->run_count);
    host->log(host->user, TN_LOG_INFO, line);
    for (const lap *kind = kinds; kind < kinds + kind_count; kind++) {
        snprintf(line, sizeof line, "%10.1f us %5.1f%% %4u x %8.1f us  %s (%u groups of %u)",
                 kind->milliseconds * 1e3, 100 * kind->milliseconds / total, kind->count,
                 kind->milliseconds * 1e3 / kind->count, kind->launch->kernel, kind->launch->group_count,
                 kind->launch->thread_count);
        host->log(host->user, TN_LOG_INFO, line);
    }
}

void profile_finish(tn_gpu_queue *queue, gpu_profile *profile, const gpu_launch *launches) {
    for (uint32_t i = 0; i <= profile->count && profile->laps[i].begins; i++)
        queue->api->destroy_event(profile->laps[i].begins);
    if (profile->run_count)
        report(queue, profile, launches);
    free(profile);
}
