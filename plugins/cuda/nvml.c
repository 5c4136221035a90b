#include "nvml.h"

#include <dlfcn.h>

#define FIND(field, name) (found.field = (__typeof__(found.field))dlsym(library, name))

void nvml_start(nvml_library *self) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    int (*initialize)(void) = library ? (int (*)(void))dlsym(library, "nvmlInit_v2") : 0;
    nvml_library found;
    if (initialize && FIND(shut_down, "nvmlShutdown") && FIND(find_card, "nvmlDeviceGetHandleByPciBusId_v2") &&
        FIND(read_memory, "nvmlDeviceGetMemoryInfo") && initialize() == 0)
        *self = found;
}

void nvml_stop(nvml_library *self) {
    if (self->shut_down)
        self->shut_down();
}

uint64_t nvml_free_bytes(const nvml_library *self, const char *pci_address) {
    struct {
        uint64_t total, free, used;
    } memory;
    void *card;
    if (!self->shut_down || self->find_card(pci_address, &card) != 0 || self->read_memory(card, &memory) != 0)
        return UINT64_MAX;
    return memory.free;
}
