/* One program for each module: from the cache if it has a binary that the driver accepts, and else from source. */
#include "opencl.h"

#include <tenon/gpu/cache.h>
#include <tenon/gpu/modules.h>

static const char *const prelude[] = {"dialect", "codebooks", "arguments", "groups", "blocks", "weights"};
#define FILE_COUNT (sizeof prelude / sizeof *prelude + 1)

/* Each file follows a line that names it for the compiler's messages. */
typedef struct source {
    char headings[FILE_COUNT][96];
    const char *parts[2 * FILE_COUNT];
} source;

static void gather(const char *module, source *self) {
    for (size_t i = 0; i < FILE_COUNT; i++) {
        bool is_header = i < FILE_COUNT - 1;
        const char *name = is_header ? prelude[i] : module;
        snprintf(self->headings[i], sizeof self->headings[i], "\n#line 1 \"%s.%s\"\n", name,
                 is_header ? "h" : "cl");
        self->parts[2 * i] = self->headings[i];
        self->parts[2 * i + 1] = tn_gpu_modules[tn_gpu_module_index(name)].bytes;
    }
}

static uint64_t key_of(const opencl_device *device, uint64_t slot, const source *text) {
    char version[1024] = "";
    clGetPlatformInfo(device->vendor, CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
    uint64_t key = tn_gpu_digest_text(tn_gpu_digest_text(tn_gpu_digest_text(slot, version), device->info.driver),
                                      device->options);
    for (size_t i = 0; i < 2 * FILE_COUNT; i++)
        key = tn_gpu_digest_text(key, text->parts[i]);
    return key;
}

static cl_program recall(const opencl_device *device, uint64_t slot, uint64_t key) {
    size_t size;
    unsigned char *bytes = tn_gpu_cache_read("opencl", slot, key, &size);
    if (!bytes)
        return NULL;
    cl_program program = clCreateProgramWithBinary(device->context, 1, &device->id, &size,
                                                   (const unsigned char **)&bytes, NULL, NULL);
    free(bytes);
    if (program && clBuildProgram(program, 1, &device->id, device->options, NULL, NULL) != CL_SUCCESS) {
        clReleaseProgram(program);
        return NULL;
    }
    return program;
}

static void remember(cl_program program, uint64_t slot, uint64_t key) {
    size_t size = 0;
    if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) != CL_SUCCESS || !size)
        return;
    unsigned char *bytes = malloc(size);
    if (bytes && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL) == CL_SUCCESS)
        tn_gpu_cache_write("opencl", slot, key, bytes, size);
    free(bytes);
}

/* As much as the message has room for, on one line. */
static void append_log(const opencl_device *device, cl_program program, tn_error *error) {
    size_t size = 0;
    clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = error ? calloc(1, size + 1) : NULL, *rest = NULL;
    if (log && clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL) == CL_SUCCESS)
        for (char *line = strtok_r(log, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
            tn_error_append(error, "; ", line + strspn(line, " "));
    free(log);
}

static tn_status compile(const opencl_device *device, const char *module, source *text, cl_program *made,
                         tn_error *error) {
    char line[160];
    snprintf(line, sizeof line, "%s: building the kernels of %s", device->info.name, module);
    device->host->log(device->host->user, TN_LOG_INFO, line);
    snprintf(line, sizeof line, "cannot build the kernels of %s", module);
    cl_int result;
    cl_program program = clCreateProgramWithSource(device->context, 2 * FILE_COUNT, text->parts, NULL, &result);
    TN_TRY(check(result, line, error));
    tn_status status = check(clBuildProgram(program, 1, &device->id, device->options, NULL, NULL), line, error);
    if (status == TN_OK) {
        *made = program;
    } else {
        append_log(device, program, error);
        clReleaseProgram(program);
    }
    return status;
}

static tn_status build(const opencl_device *device, const char *module, cl_program *program, tn_error *error) {
    source text;
    gather(module, &text);
    if (!device->caches)
        return compile(device, module, &text, program, error);
    uint64_t slot = tn_gpu_digest_text(tn_gpu_digest_text(0, device->info.description), module);
    uint64_t key = key_of(device, slot, &text);
    if ((*program = recall(device, slot, key)))
        return TN_OK;
    TN_TRY(compile(device, module, &text, program, error));
    remember(*program, slot, key);
    return TN_OK;
}

tn_status program_of(opencl_device *device, const char *module, cl_program *program, tn_error *error) {
    uint32_t index = tn_gpu_module_index(module);
    if (index == tn_gpu_module_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "the plugin was built without the module %s", module);
    tn_status status = TN_OK;
    pthread_mutex_lock(&device->lock);
    if (!device->programs && !(device->programs = calloc(tn_gpu_module_count, sizeof(cl_program))))
        status = TN_FAIL_MEMORY(error);
    else if (!device->programs[index])
        status = build(device, module, &device->programs[index], error);
    if (status == TN_OK)
        *program = device->programs[index];
    pthread_mutex_unlock(&device->lock);
    return status;
}
