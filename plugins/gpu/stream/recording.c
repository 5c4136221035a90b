/* A recording is one graph, captured from its launches. A lone launch is not worth a graph; nor is one made to
 * profile, or where the vendor has none. */
#include "stream.h"

struct tn_gpu_recording {
    vendor_runnable graph;
    gpu_profile *profile;
    uint32_t count;
    gpu_launch *launches; /* unless there is a graph */
};

static tn_status check_kernel(const vendor_api *api, vendor_result result, const char *doing, const char *name,
                              tn_error *error) {
    char subject[128] = "";
    if (result)
        snprintf(subject, sizeof subject, "cannot %s %s", doing, name);
    return check(api, result, subject, error);
}

/* The card is locked. */
static tn_status resolve(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatch, gpu_launch *launch,
                         tn_error *error) {
    const vendor_api *api = queue->api;
    uint32_t index = tn_gpu_module_index(dispatch->module);
    if (index == tn_gpu_module_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "the plugin was built without the module %s", dispatch->module);
    vendor_module module = queue->card->modules[index];
    if (!module)
        TN_TRY(check_kernel(api, api->load_module(&module, tn_gpu_modules[index].bytes), "load the module",
                            dispatch->module, error));
    queue->card->modules[index] = module;

    *launch = (gpu_launch){.group_count = dispatch->group_count,
                           .thread_count = dispatch->thread_count,
                           .shared_bytes = dispatch->shared_bytes,
                           .cluster_size = dispatch->cluster_size};
    snprintf(launch->kernel, sizeof launch->kernel, "%s", dispatch->kernel);
    memcpy(launch->arguments, dispatch->arguments, dispatch->argument_bytes);
    for (uint32_t i = 0; i < TN_GPU_PLACES; i++)
        if (dispatch->places[i].memory)
            launch->addresses[i] = dispatch->places[i].memory->address + dispatch->places[i].offset;
    vendor_result result = api->find_function(&launch->function, module, dispatch->kernel);
    return check_kernel(api, result ? result : vendor_prepare(api, launch), "load the kernel", dispatch->kernel,
                        error);
}

static tn_status launch_all(tn_gpu_queue *queue, tn_gpu_recording *self, bool captures, tn_error *error) {
    for (uint32_t i = 0; i < self->count; i++)
        TN_TRY(check_kernel(queue->api, vendor_launch(queue, &self->launches[i], captures && i > 0), "launch",
                            self->launches[i].kernel, error));
    return TN_OK;
}

/* The mode leaves other threads free to allocate meanwhile. */
static tn_status capture(tn_gpu_queue *queue, tn_gpu_recording *self, tn_error *error) {
    const vendor_api *api = queue->api;
    TN_TRY(check(api, api->begin_capture(queue->stream, VENDOR_CAPTURE_THREAD), "cannot begin a graph", error));
    tn_status status = launch_all(queue, self, true, error);
    vendor_graph graph = NULL;
    vendor_runnable runnable = NULL;
    vendor_result ended = api->end_capture(queue->stream, &graph);
    if (status == TN_OK)
        status = check(api, ended ? ended : api->instantiate(&runnable, graph, 0), "cannot make a graph", error);
    if (!ended)
        api->destroy_graph(graph);
    TN_TRY(status);
    self->graph = runnable;
    free(self->launches);
    self->launches = NULL;
    return TN_OK;
}

tn_status recording_create(tn_gpu_queue *queue, const tn_gpu_dispatch *dispatches, uint32_t count,
                           tn_gpu_recording **recording, tn_error *error) {
    TN_TRY(enter(queue, error));
    tn_gpu_recording *self = calloc(1, sizeof *self);
    if (!self)
        return TN_FAIL_MEMORY(error);
    self->count = count;
    tn_status status = (self->launches = calloc(count, sizeof *self->launches)) ? TN_OK : TN_FAIL_MEMORY(error);
    pthread_mutex_lock(&queue->card->lock);
    for (uint32_t i = 0; i < count && status == TN_OK; i++)
        status = resolve(queue, &dispatches[i], &self->launches[i], error);
    pthread_mutex_unlock(&queue->card->lock);
    if (status == TN_OK && queue->platform->profiles)
        status = profile_create(queue, count, &self->profile, error);
    else if (status == TN_OK && queue->platform->has_graphs && count > 1)
        status = capture(queue, self, error);
    if (status == TN_OK)
        *recording = self;
    else
        recording_erase(queue, self);
    return status;
}

void recording_erase(tn_gpu_queue *queue, tn_gpu_recording *recording) {
    enter(queue, NULL);
    if (recording->graph)
        queue->api->destroy_runnable(recording->graph);
    if (recording->profile)
        profile_finish(queue, recording->profile, recording->launches);
    free(recording->launches);
    free(recording);
}

tn_status recording_replay(tn_gpu_queue *queue, tn_gpu_recording *recording, tn_error *error) {
    TN_TRY(enter(queue, error));
    if (recording->graph)
        return check(queue->api, queue->api->launch_graph(recording->graph, queue->stream), "cannot launch a graph",
                     error);
    return recording->profile ? profile_run(queue, recording->profile, recording->launches, error)
                              : launch_all(queue, recording, false, error);
}
