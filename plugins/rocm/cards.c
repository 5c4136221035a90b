/* Finding AMD's runtime and cards. */
#include <ctype.h>
#include <dlfcn.h>
#include <tenon/sdk/cgroup.h>

#include "stream.h"

#define NEWEST_MAJOR 7
#define FIRST_WITH_GRAPHS 60000000 /* older runtimes do not all capture the launches of modules */

const tn_plugin *tn_plugin_entry(void) {
    return tn_gpu_plugin("rocm", 240);
}

/* A later runtime keeps the functions and structs of an earlier header, under the names that it gave them. */
static tn_status open_library(void **library, tn_error *error) {
    static const char *const folders[] = {"", "/opt/rocm/lib/"};
    char path[64];
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        for (int major = HIP_VERSION_MAJOR; major <= NEWEST_MAJOR || major == HIP_VERSION_MAJOR; major++) {
            snprintf(path, sizeof path, "%slibamdhip64.so.%d", folders[i], major);
            if ((*library = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
                return TN_OK;
            if (i == 0 && major == HIP_VERSION_MAJOR)
                tn_error_set(error, "no HIP runtime of ROCm %d or later: %s", major, dlerror());
        }
    }
    return TN_ERROR_NOT_FOUND;
}

tn_status vendor_start(tn_gpu_platform *platform, int *device_count, tn_error *error) {
    vendor_api *api = &platform->api;
    void *library;
    TN_TRY(open_library(&library, error));
    TN_TRY(load_functions(library, api, error));
    TN_TRY(check(api, api->count_devices(device_count), "HIP finds no device", error));
    TN_TRY(check(api, api->read_version(&platform->vendor.version), "cannot read HIP's version", error));
    platform->has_graphs = read_switch("TENON_ROCM_GRAPHS", platform->vendor.version >= FIRST_WITH_GRAPHS);
    return TN_OK;
}

void vendor_stop(tn_gpu_platform *platform) {
    (void)platform;
}

tn_status vendor_describe(tn_gpu_platform *platform, gpu_card *card, tn_error *error) {
    const vendor_api *api = &platform->api;
    tn_device_info *info = &card->info;
    hipDeviceProp_t facts;
    hipUUID uuid;
    TN_TRY(check(api, api->device_properties(&facts, card->ordinal), "cannot read its properties", error));
    char wanted[64]; /* the runtime adds features, as in "gfx90a:sramecc+:xnack-" */
    int length = (int)strcspn(facts.gcnArchName, ":");
    snprintf(wanted, sizeof wanted, " %.*s ", length, facts.gcnArchName);
    if (!strstr(" " ARCHITECTURES " ", wanted))
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "the plugin has no kernels for the %s; build it with %.*s in TENON_ROCM_ARCHITECTURES",
                       facts.name, length, facts.gcnArchName);
    if (!api->device_uuid(&uuid, card->ordinal))
        memcpy(info->uuid, uuid.bytes, sizeof info->uuid);
    if (api->device_address(info->pci_address, sizeof info->pci_address, card->ordinal))
        *info->pci_address = '\0';

    card->traits =
        (tn_gpu_traits){.unit_count = facts.multiProcessorCount, .shared_bytes = facts.sharedMemPerBlock};
    info->device_class = facts.integrated ? TN_CLASS_INTEGRATED : TN_CLASS_DISCRETE;
    info->flags = facts.integrated ? TN_DEVICE_HOST_MEMORY : 0;
    info->memory_total = facts.totalGlobalMem;
    snprintf(info->description, sizeof info->description, "%.100s (%.*s)", facts.name, length < 20 ? length : 20,
             facts.gcnArchName);
    snprintf(info->driver, sizeof info->driver, "HIP %d.%d", platform->vendor.version / 10000000,
             platform->vendor.version / 100000 % 100);
    /* A quarter of the peak of 8-bit dot products, at a clock in kHz. The memory's clock does not give its speed
     * without its kind, which HIP does not tell. */
    info->operations_per_second = 1e3 * facts.clockRate * facts.multiProcessorCount * 128;
    return TN_OK;
}

/* From the kernel's driver, since HIP would make a context to tell. */
uint64_t vendor_free_bytes(tn_gpu_platform *platform, const gpu_card *card) {
    (void)platform;
    char folder[64];
    snprintf(folder, sizeof folder, "/sys/bus/pci/devices/%s", card->info.pci_address);
    for (char *letter = folder; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    uint64_t used = (uint64_t)tn_read_figure(folder, "mem_info_vram_used", "");
    return used < card->info.memory_total ? card->info.memory_total - used : 0;
}
