#include "idle_gpus.h"

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>

#define DISPLAY_CLASS 0x03
#define ACCELERATOR_CLASS 0x12

/* Other makers' display controllers are those of servers and virtual machines, which compute nothing. */
static const struct vendor {
    unsigned long id;
    const char *name, *plugin;
    bool accelerators; /* its devices of that class are GPUs too */
} vendors[] = {
    {0x10de, "NVIDIA", "cuda", false}, {0x1002, "AMD", "rocm", true}, {0x8086, "Intel", "vulkan", false}};

static unsigned long read_number(const char *folder, const char *address, const char *name) {
    char path[PATH_MAX], text[32];
    FILE *file =
        snprintf(path, sizeof path, "%s/%s/%s", folder, address, name) < PATH_MAX ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    unsigned long number = fgets(text, sizeof text, file) ? strtoul(text, NULL, 16) : 0;
    fclose(file);
    return number;
}

static const struct vendor *gpu_vendor(const char *folder, const char *address) {
    unsigned long kind = read_number(folder, address, "class") >> 16;
    if (kind != DISPLAY_CLASS && kind != ACCELERATOR_CLASS)
        return NULL;
    unsigned long id = read_number(folder, address, "vendor");
    for (size_t i = 0; i < sizeof vendors / sizeof *vendors; i++)
        if (vendors[i].id == id && (kind == DISPLAY_CLASS || vendors[i].accelerators))
            return &vendors[i];
    return NULL;
}

static bool is_of_family(const char *name, const char *prefix, const char *family) {
    size_t skipped = strlen(prefix), length = strlen(family);
    return strncmp(name, prefix, skipped) == 0 && strncmp(name + skipped, family, length) == 0 &&
           strchr("-.", name[skipped + length]);
}

/* If its plugin is installed and does not work, the plugin's verdict says why. */
static bool is_provided_for(const tn_registry *registry, const char *address, const char *family) {
    const tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(registry, i)); i++) {
        tn_device_info info = {.size = sizeof info};
        if (tn_device_get_info(device, &info, NULL) == TN_OK && strcasecmp(info.pci_address, address) == 0)
            return true;
    }
    tn_candidate_info file = {.size = sizeof file};
    for (uint32_t i = 0; tn_registry_get_candidate(registry, i, &file, NULL) == TN_OK; i++)
        if (is_of_family(file.name, "", family) || is_of_family(basename(file.path), "libtenon-", family))
            return true;
    return false;
}

uint32_t find_idle_gpus(const tn_registry *registry, idle_gpu gpus[TN_MAX_DEVICES]) {
    const char *root = secure_getenv("TENON_SYSFS");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/bus/pci/devices", root && *root ? root : "/sys");
    struct dirent **entries = NULL;
    uint32_t found = 0;
    for (int i = 0, count = scandir(folder, &entries, NULL, alphasort); i < count; i++) {
        const char *address = entries[i]->d_name;
        const struct vendor *vendor = gpu_vendor(folder, address);
        if (vendor && found < TN_MAX_DEVICES && !is_provided_for(registry, address, vendor->plugin)) {
            gpus[found] = (idle_gpu){.vendor = vendor->name, .plugin = vendor->plugin};
            snprintf(gpus[found++].pci_address, sizeof gpus->pci_address, "%.15s", address);
        }
        free(entries[i]);
    }
    free(entries);
    return found;
}

tn_error advise_on(const idle_gpu *gpu) {
    tn_error line;
    tn_error_set(&line, "the %s GPU at %s has no plugin; install the %s plugin (libtenon-%s.so) to use it",
                 gpu->vendor, gpu->pci_address, gpu->plugin, gpu->plugin);
    return line;
}
