/* Where CUDA goes its own way: contexts, launches and errors. */
#include "stream.h"

#define FIRST_OVERLAPPING 90
#define LARGEST_PORTABLE_CLUSTER 8

vendor_result vendor_open(const vendor_api *api, gpu_card *card) {
    return api->retain_context(&card->context, card->ordinal);
}

void vendor_close(const vendor_api *api, gpu_card *card) {
    api->enter(NULL);
    api->release_context(card->ordinal);
}

/* The limit belongs to the function, which other recordings share, so it is only ever raised. */
vendor_result vendor_prepare(const vendor_api *api, const gpu_launch *launch) {
    const CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    int allowed = 0;
    CUresult result =
        launch->shared_bytes ? api->function_attribute(&allowed, limit, launch->function) : CUDA_SUCCESS;
    if (!result && (int)launch->shared_bytes > allowed)
        result = api->set_function_attribute(launch->function, limit, (int)launch->shared_bytes);
    if (!result && launch->cluster_size > LARGEST_PORTABLE_CLUSTER)
        result =
            api->set_function_attribute(launch->function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    return result;
}

vendor_result vendor_launch(tn_gpu_queue *queue, gpu_launch *launch, bool follows) {
    CUlaunchAttribute attributes[2];
    unsigned count = 0;
    if (launch->cluster_size)
        attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                                  .value.clusterDim = {launch->cluster_size, 1, 1}};
    if (follows && queue->platform->vendor.overlaps && queue->card->traits.generation >= FIRST_OVERLAPPING)
        attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                                  .value.programmaticStreamSerializationAllowed = 1};
    CUlaunchConfig config = {.gridDimX = launch->group_count,
                             .gridDimY = 1,
                             .gridDimZ = 1,
                             .blockDimX = launch->thread_count,
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = launch->shared_bytes,
                             .hStream = queue->stream,
                             .attrs = count ? attributes : NULL,
                             .numAttrs = count};
    void *parameters[] = {launch->addresses, launch->arguments};
    return queue->api->launch(&config, launch->function, parameters, NULL);
}

static tn_status status_of(CUresult result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return TN_ERROR_DEVICE_MEMORY;
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_STUB_LIBRARY:
        return TN_ERROR_NOT_FOUND;
    /* These stay with the context, which refuses all further work. */
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
#if CUDA_VERSION >= 12080
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
#endif
    case CUDA_ERROR_UNKNOWN:
        return TN_ERROR_DEVICE_LOST;
    case CUDA_ERROR_INVALID_VALUE:
        return TN_ERROR_INVALID;
    default:
        return TN_ERROR_UNSUPPORTED;
    }
}

tn_status vendor_explain(const vendor_api *api, vendor_result result, tn_error *error) {
    const char *name = NULL, *text = NULL;
    if (api->error_name(result, &name) || api->error_text(result, &text))
        return TN_FAIL(error, status_of(result), "CUDA error %d", result);
    return TN_FAIL(error, status_of(result), "%s (%s)", text, name);
}
