/* Where HIP goes its own way: contexts, launches and errors. */
#include "stream.h"

vendor_result vendor_open(const vendor_api *api, gpu_card *card) {
    card->context = card->ordinal;
    return api->enter(card->context);
}

void vendor_close(const vendor_api *api, gpu_card *card) {
    (void)api, (void)card;
}

vendor_result vendor_prepare(const vendor_api *api, const gpu_launch *launch) {
    (void)api;
    return launch->cluster_size ? hipErrorNotSupported : hipSuccess;
}

vendor_result vendor_launch(tn_gpu_queue *queue, gpu_launch *launch, bool follows) {
    (void)follows;
    void *parameters[] = {launch->addresses, launch->arguments};
    return queue->api->launch(launch->function, launch->group_count, 1, 1, launch->thread_count, 1, 1,
                              launch->shared_bytes, queue->stream, parameters, NULL);
}

static tn_status status_of(hipError_t result) {
    switch (result) {
    case hipErrorOutOfMemory:
        return TN_ERROR_DEVICE_MEMORY;
    case hipErrorNoDevice:
        return TN_ERROR_NOT_FOUND;
    case hipErrorDeinitialized:
    case hipErrorPriorLaunchFailure:
    case hipErrorECCNotCorrectable:
    case hipErrorIllegalAddress:
    case hipErrorLaunchTimeOut:
    case hipErrorContextIsDestroyed:
    case hipErrorAssert:
    case hipErrorLaunchFailure:
    case hipErrorUnknown:
        return TN_ERROR_DEVICE_LOST;
    case hipErrorInvalidValue:
        return TN_ERROR_INVALID;
    default:
        return TN_ERROR_UNSUPPORTED;
    }
}

/* In older runtimes an error's text is its name. */
tn_status vendor_explain(const vendor_api *api, vendor_result result, tn_error *error) {
    const char *name = api->error_name(result), *text = api->error_text(result);
    if (strcmp(name, text) == 0)
        return TN_FAIL(error, status_of(result), "%s", name);
    return TN_FAIL(error, status_of(result), "%s (%s)", text, name);
}
