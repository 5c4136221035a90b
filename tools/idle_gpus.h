/* GPUs on the PCI bus that no installed plugin is for. */
#ifndef TENON_TOOLS_IDLE_GPUS_H
#define TENON_TOOLS_IDLE_GPUS_H

#include <tenon/registry.h>

typedef struct idle_gpu {
    char pci_address[16];
    const char *vendor;
    const char *plugin; /* the family to install */
} idle_gpu;

/* Gives their number. TENON_SYSFS stands in for /sys. */
uint32_t find_idle_gpus(const tn_registry *registry, idle_gpu gpus[TN_MAX_DEVICES]);

/* One line that says what to install. */
tn_error advise_on(const idle_gpu *gpu);

#endif
