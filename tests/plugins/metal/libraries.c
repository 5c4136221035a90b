/* From a kernel's source to its pipeline. A library is known by the source's first line. */
#include <dlfcn.h>
#include <limits.h>

#include "objects.h"

#define COMPILER_WORDS                                                                                             \
    "Compilation failed: \n\nprogram_source:1:1: warning: of no account\n"                                         \
    "program_source:2:1: error: the vendor's words\n    on two lines\n"

typedef struct options_state {
    bool is_exact;
    unsigned long language;
} options_state;

static void set_fast_math(id self, SEL selector, bool enabled) {
    (void)selector;
    ((options_state *)self->state)->is_exact = !enabled;
}

static void set_language(id self, SEL selector, unsigned long language) {
    (void)selector;
    ((options_state *)self->state)->language = language;
}

const kind options_kind = {"MTLCompileOptions",
                           METHODS(METHOD(set_fast_math, "setFastMathEnabled:", set_fast_math),
                                   METHOD(set_language, "setLanguageVersion:", set_language)),
                           sizeof(options_state), NULL};

typedef struct constants_state {
    uint64_t given;
    uint32_t values[MOST_CONSTANTS];
} constants_state;

static void set_constant(id self, SEL selector, const void *value, unsigned long type, unsigned long index) {
    (void)selector;
    constants_state *state = self->state;
    REQUIRE(type == 33 && index < MOST_CONSTANTS);
    memcpy(&state->values[index % MOST_CONSTANTS], value, sizeof(uint32_t));
    state->given |= UINT64_C(1) << index % MOST_CONSTANTS;
}

const kind constants_kind = {"MTLFunctionConstantValues",
                             METHODS(METHOD(set_constant, "setConstantValue:type:atIndex:", set_constant)),
                             sizeof(constants_state), NULL};

static const kind function_kind = {"MTLFunction", (const method[]){{0}}, sizeof(kernel_state), NULL};

static id new_function(id self, SEL selector, id name, id values, id *error) {
    const kernel_state *library = self->state;
    const constants_state *constants = state_of(values, &constants_kind);
    char declaration[96];
    snprintf(declaration, sizeof declaration, "\nkernel void %s(", *(char **)state_of(name, &string_kind));
    REQUIRE(strstr(*(char **)self->kept[0]->state, declaration));
    REQUIRE((library->needed_constants & ~constants->given) == 0);
    int fault = CALL("%s", library->name);
    if (fault)
        return fail(error, fault, "the vendor's words");
    id made = create(&function_kind, self->device);
    kernel_state *state = made->state;
    *state = *library;
    memcpy(state->constants, constants->values, sizeof state->constants);
    return made;
}

static const kind library_kind = {
    "MTLLibrary", METHODS(METHOD(new_function, "newFunctionWithName:constantValues:error:", new_function)),
    sizeof(kernel_state), NULL};

static kernel_function *load_kernel(const char *name) {
    const char *folder = getenv("DOUBLE_KERNELS");
    if (!folder)
        return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.so", folder, name);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(library, name, "is not compiled");
    return library ? (kernel_function *)dlsym(library, "run_kernel") : NULL;
}

id new_library(id self, SEL selector, id source, id options, id *error) {
    const char *text = *(char **)state_of(source, &string_kind), *const mark = "[[function_constant(";
    const options_state *chosen = state_of(options, &options_kind);
    kernel_state kernel = {0};
    REQUIRE(chosen->is_exact && chosen->language == 3 << 16);
    REQUIRE(sscanf(text, "// %63[a-z_], for %lu threads", kernel.name, &kernel.thread_count) == 2);
    int fault = CALL("%s", kernel.name);
    if (fault)
        return fail(error, fault, COMPILER_WORDS);
    for (const char *at = text; (at = strstr(at, mark)); at++)
        kernel.needed_constants |= UINT64_C(1) << strtoul(at + strlen(mark), NULL, 10);
    kernel.run = load_kernel(kernel.name);
    id made = create(&library_kind, self->device);
    *(kernel_state *)made->state = kernel;
    keep(made, source);
    /* As Metal does for warnings. */
    fail(error, 4, "program_source:1:1: warning: of no account");
    return made;
}

static void set_function(id self, SEL selector, id function) {
    (void)selector;
    state_of(function, &function_kind);
    keep(self, function);
}

static void set_most_threads(id self, SEL selector, unsigned long count) {
    (void)selector;
    *(unsigned long *)self->state = count;
}

const kind descriptor_kind = {
    "MTLComputePipelineDescriptor",
    METHODS(METHOD(set_function, "setComputeFunction:", set_function),
            METHOD(set_most_threads, "setMaxTotalThreadsPerThreadgroup:", set_most_threads)),
    sizeof(unsigned long), NULL};

id new_pipeline(id self, SEL selector, id descriptor, unsigned long options, id *reflection, id *error) {
    const device_state *device = self->state;
    unsigned long asked = *(unsigned long *)state_of(descriptor, &descriptor_kind);
    id function = descriptor->kept_count ? descriptor->kept[descriptor->kept_count - 1] : descriptor;
    kernel_state kernel = *(kernel_state *)state_of(function, &function_kind);
    REQUIRE(function->device == self->device && options == 0 && !reflection && asked == kernel.thread_count);
    char constants[MOST_CONSTANTS * 12] = "";
    for (int i = 0; i < MOST_CONSTANTS; i++)
        sprintf(constants + strlen(constants), " %u", kernel.constants[i]);
    int fault = CALL("%s%s", kernel.name, constants);
    if (fault)
        return fail(error, fault, "the vendor's words");
    kernel.simd_width = device->simd_width;
    kernel.most_threads = asked < device->most_threads ? asked : device->most_threads;
    id made = create(&pipeline_kind, self->device);
    *(kernel_state *)made->state = kernel;
    return made;
}

static unsigned long pipeline_threads(id self, SEL selector) {
    (void)selector;
    return ((kernel_state *)self->state)->most_threads;
}

static unsigned long pipeline_width(id self, SEL selector) {
    (void)selector;
    return ((kernel_state *)self->state)->simd_width;
}

const kind pipeline_kind = {"MTLComputePipelineState",
                            METHODS(METHOD(most_threads, "maxTotalThreadsPerThreadgroup", pipeline_threads),
                                    METHOD(simd_width, "threadExecutionWidth", pipeline_width)),
                            sizeof(kernel_state), NULL};
