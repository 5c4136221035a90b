/* A library for each shader, compiled from its source, and a pipeline for each set of its constants. Metal keeps a
 * cache of its own on disk. */
#include "metal.h"

typedef struct pipeline {
    uint32_t module, thread_count;
    uint32_t constants[TN_GPU_CONSTANTS];
    id state;
    struct pipeline *next;
} pipeline;

static tn_status refuse(const char *doing, uint32_t module, id cause, tn_error *error) {
    tn_error_set(error, "cannot %s the kernel %s", doing, tn_gpu_modules[module].name);
    append_cause(error, cause);
    return TN_ERROR_UNSUPPORTED;
}

/* Fast math would take infinities for impossible, and attention counts on them. */
static tn_status compile(metal_device *device, uint32_t module, tn_error *error) {
    char line[128];
    snprintf(line, sizeof line, "%s: building kernels, which is slow the first time", device->info.name);
    if (!device->pipelines)
        device->host->log(device->host->user, TN_LOG_INFO, line);
    id source = SEND(CLASS(NSString), string_with, tn_gpu_modules[module].bytes);
    id options = SEND(CLASS(MTLCompileOptions), create), cause = nil;
    SEND(options, set_fast_math, NO);
    SEND(options, set_language, MTLLanguageVersion3_0);
    if (source && options)
        device->libraries[module] = SEND(device->gpu, new_library, source, options, &cause);
    SEND(options, release);
    return device->libraries[module] ? TN_OK : refuse("compile", module, cause, error);
}

/* The caller releases it. */
static id specialise(id library, const uint32_t *constants, id *cause) {
    id name = SEND(CLASS(NSString), string_with, "main0"), values = SEND(CLASS(MTLFunctionConstantValues), create);
    for (NSUInteger i = 0; i < TN_GPU_CONSTANTS; i++)
        SEND(values, set_constant, &constants[i], MTLDataTypeUInt, i);
    id function = name && values ? SEND(library, new_function, name, values, cause) : nil;
    SEND(values, release);
    return function;
}

/* Told the size of a group, the compiler leaves it enough registers. */
static tn_status make_state(metal_device *device, pipeline *self, tn_error *error) {
    if (!device->libraries[self->module])
        TN_TRY(compile(device, self->module, error));
    id cause = nil, function = specialise(device->libraries[self->module], self->constants, &cause);
    if (!function)
        return refuse("specialise", self->module, cause, error);
    id descriptor = SEND(CLASS(MTLComputePipelineDescriptor), create);
    SEND(descriptor, set_function, function);
    SEND(descriptor, set_most_threads, self->thread_count);
    if (descriptor)
        self->state = SEND(device->gpu, new_pipeline, descriptor, MTLPipelineOptionNone, NULL, &cause);
    SEND(descriptor, release);
    SEND(function, release);
    if (!self->state)
        return refuse("make a pipeline of", self->module, cause, error);
    NSUInteger most = SEND(self->state, most_threads), width = SEND(self->state, simd_width);
    if (most < self->thread_count || width != TEAM_THREADS)
        return TN_FAIL(
            error, TN_ERROR_UNSUPPORTED,
            "the kernel %s needs %u threads in SIMD-groups of %d, and Metal gives it %lu in groups of %lu",
            tn_gpu_modules[self->module].name, self->thread_count, TEAM_THREADS, most, width);
    return TN_OK;
}

static tn_status find_or_make(metal_device *device, pipeline wanted, id *state, tn_error *error) {
    for (const pipeline *each = device->pipelines; each; each = each->next) {
        if (each->module == wanted.module && each->thread_count == wanted.thread_count &&
            memcmp(each->constants, wanted.constants, sizeof wanted.constants) == 0) {
            *state = each->state;
            return TN_OK;
        }
    }
    if (!device->libraries && !(device->libraries = calloc(tn_gpu_module_count, sizeof(id))))
        return TN_FAIL_MEMORY(error);
    pipeline *made = malloc(sizeof *made);
    tn_status status = made ? make_state(device, &wanted, error) : TN_FAIL_MEMORY(error);
    if (status != TN_OK) {
        SEND(wanted.state, release);
        free(made);
        return status;
    }
    wanted.next = device->pipelines;
    *made = wanted;
    device->pipelines = made;
    *state = made->state;
    return TN_OK;
}

tn_status pipeline_of(metal_device *device, const tn_gpu_dispatch *dispatch, id *state, tn_error *error) {
    pipeline wanted = {.module = tn_gpu_shader_index(dispatch), .thread_count = dispatch->thread_count};
    if (wanted.module == tn_gpu_module_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "the plugin was built without the kernel %s", dispatch->kernel);
    memcpy(wanted.constants, dispatch->constants, sizeof wanted.constants);
    pthread_mutex_lock(&device->lock);
    void *pool = objc_autoreleasePoolPush();
    tn_status status = find_or_make(device, wanted, state, error);
    objc_autoreleasePoolPop(pool);
    pthread_mutex_unlock(&device->lock);
    return status;
}

void release_pipelines(metal_device *device) {
    for (pipeline *each = device->pipelines, *next; each; each = next) {
        next = each->next;
        SEND(each->state, release);
        free(each);
    }
    for (uint32_t i = 0; device->libraries && i < tn_gpu_module_count; i++)
        SEND(device->libraries[i], release);
    free(device->libraries);
}
