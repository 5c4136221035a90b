/* NVIDIA's management library, which tells a card's free memory without a context on it. It may be absent. */
#ifndef TENON_CUDA_NVML_H
#define TENON_CUDA_NVML_H

#include <stdint.h>

typedef struct nvml_library {
    int (*shut_down)(void); /* NULL unless it has started */
    int (*find_card)(const char *pci_address, void **card);
    int (*read_memory)(void *card, void *memory);
} nvml_library;

void nvml_start(nvml_library *self);
void nvml_stop(nvml_library *self);
/* UINT64_MAX if it is not known. */
uint64_t nvml_free_bytes(const nvml_library *self, const char *pci_address);

#endif
