/* MTLDevice and MTLBuffer. */
#include <sys/mman.h>

#include "objects.h"

id MTLCopyAllDevices(void) {
    if (call("MTLCopyAllDevices", NO_DEVICE, "-"))
        return nil;
    id list = create(&array_kind, NO_DEVICE);
    for (int i = 0; i < device_count(); i++) {
        id made = keep(list, create(&device_kind, i));
        device_state *state = made->state;
        *state = (device_state){.simd_width = 32, .most_threads = 1024, .mebibytes = DEVICE_BYTES >> 20};
        sscanf(device_word(i), "%d,%lu,%lu,%lu", &state->family, &state->simd_width, &state->most_threads,
               &state->mebibytes);
        release(made);
    }
    return list;
}

static id device_name(id self, SEL selector) {
    (void)selector;
    char name[32];
    int family = ((device_state *)self->state)->family;
    snprintf(name, sizeof name, family < 7 ? "Apple Paravirtual device" : "Apple M%d", family - 6);
    return make_string(name);
}

static bool device_supports(id self, SEL selector, long family) {
    CALL("%ld", family);
    int own = ((device_state *)self->state)->family;
    return family == 5001 ? own >= 7 && version() >= 13 : family > 1000 && family <= 1000 + own;
}

static uint64_t device_working_set(id self, SEL selector) {
    (void)selector;
    return ((device_state *)self->state)->mebibytes << 20;
}

static unsigned long device_allocated(id self, SEL selector) {
    (void)selector;
    return ((device_state *)self->state)->allocated;
}

static unsigned long device_largest(id self, SEL selector) {
    return device_working_set(self, selector);
}

static unsigned long device_shared(id self, SEL selector) {
    (void)self, (void)selector;
    return 32768;
}

/* Like Metal, it grants more than the working set. */
static id new_buffer(id self, SEL selector, unsigned long length, unsigned long options) {
    bool is_shared = (options & 0xf0) == 0, is_tracked = (options & 0x300) != 0x100;
    REQUIRE(is_shared && is_tracked && length > 0 && length <= device_largest(self, selector));
    if (CALL("%lu", length))
        return nil;
    id made = create(&buffer_kind, self->device);
    buffer_state *state = made->state;
    *state = (buffer_state){.length = length, .device = keep(made, self)->state};
    state->contents = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    state->address = mremap(state->contents, 0, length, MREMAP_MAYMOVE);
    REQUIRE(state->address != MAP_FAILED);
    state->device->allocated += length;
    return made;
}

const kind device_kind = {
    "MTLDevice",
    METHODS(METHOD(device_name, "name", device_name), METHOD(supports_family, "supportsFamily:", device_supports),
            METHOD(working_set, "recommendedMaxWorkingSetSize", device_working_set),
            METHOD(allocated, "currentAllocatedSize", device_allocated),
            METHOD(largest_buffer, "maxBufferLength", device_largest),
            METHOD(most_shared, "maxThreadgroupMemoryLength", device_shared),
            METHOD(new_queue, "newCommandQueueWithMaxCommandBufferCount:", new_queue),
            METHOD(new_buffer, "newBufferWithLength:options:", new_buffer),
            METHOD(new_library, "newLibraryWithSource:options:error:", new_library),
            METHOD(new_pipeline, "newComputePipelineStateWithDescriptor:options:reflection:error:", new_pipeline)),
    sizeof(device_state), NULL};

static void *buffer_contents(id self, SEL selector) {
    return CALL("-") ? NULL : ((buffer_state *)self->state)->contents;
}

static uint64_t buffer_address(id self, SEL selector) {
    REQUIRE(version() >= 13);
    return CALL("-") ? 0 : (uintptr_t)((buffer_state *)self->state)->address;
}

static void buffer_finish(id self) {
    buffer_state *state = self->state;
    munmap(state->contents, state->length);
    munmap(state->address, state->length);
    state->device->allocated -= state->length;
}

const kind buffer_kind = {
    "MTLBuffer",
    METHODS(METHOD(contents, "contents", buffer_contents), METHOD(gpu_address, "gpuAddress", buffer_address)),
    sizeof(buffer_state), buffer_finish};
