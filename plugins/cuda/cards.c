/* Finding NVIDIA's driver and cards. The driver's handle for a device is its ordinal. */
#include <dlfcn.h>

#include "stream.h"

#define FIRST_TUNED 80 /* the first architecture with tuned kernels */
#define PTX 80         /* the one whose image also holds PTX, for cards that no other suits */

#ifdef TUNED
extern const struct tn_gpu_tuning tn__cuda_tuning;
#define TUNING (&tn__cuda_tuning)
#else
#define TUNING NULL
#endif

const tn_plugin *tn_plugin_entry(void) {
    return tn_gpu_plugin("cuda", 250);
}

tn_status vendor_start(tn_gpu_platform *platform, int *device_count, tn_error *error) {
    vendor_state *state = &platform->vendor;
    vendor_api *api = &platform->api;
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "no NVIDIA driver: %s", dlerror());
    /* Images run on any driver of their toolkit's major version, or a later one. */
    __typeof__(cuDriverGetVersion) *get_version = (__typeof__(get_version))dlsym(library, "cuDriverGetVersion");
    if (get_version && !get_version(&state->version) && state->version &&
        state->version / 1000 < CUDA_VERSION / 1000)
        return TN_FAIL(
            error, TN_ERROR_UNSUPPORTED,
            "the NVIDIA driver is too old: it serves CUDA %d.%d, and the plugin is built with %d; update "
            "the driver, or build the plugin with an older toolkit",
            state->version / 1000, state->version % 1000 / 10, CUDA_VERSION / 1000);
    TN_TRY(load_functions(library, api, error));
    TN_TRY(check(api, api->initialize(0), "the NVIDIA driver does not start", error));
    TN_TRY(check(api, api->count_devices(device_count), "cannot count the devices", error));
    platform->has_graphs = true;
    state->overlaps = state->version >= 12030 && read_switch("TENON_CUDA_OVERLAP", true);
    nvml_start(&state->nvml);
    return TN_OK;
}

void vendor_stop(tn_gpu_platform *platform) {
    nvml_stop(&platform->vendor.nvml);
}

/* The architecture of the image that the driver will choose, or 0. It is this, and not the card's own, that says
 * which instructions the kernels hold. */
static int image_for(int capability) {
    static const int built[] = {ARCHITECTURES};
    int best = 0, portable = 0;
    for (size_t i = 0; i < sizeof built / sizeof *built; i++) {
        if (built[i] / 10 == capability / 10 && built[i] <= capability && built[i] > best)
            best = built[i];
        if (built[i] == PTX && capability >= PTX)
            portable = PTX;
    }
    return best ? best : portable;
}

/* What products reach, for each multiprocessor and cycle: half the peak of tensor cores, or a quarter of dp4a's. */
static double operations_per_cycle(int capability, bool tuned) {
    return !tuned ? 128 : capability == 80 ? 1024 : capability / 10 == 9 || capability / 10 == 10 ? 2048 : 256;
}

static int attribute(const vendor_api *api, const gpu_card *card, CUdevice_attribute which) {
    int value = 0;
    return api->device_attribute(&value, which, card->ordinal) ? 0 : value;
}

#define ATTRIBUTE(name) attribute(api, card, CU_DEVICE_ATTRIBUTE_##name)

tn_status vendor_describe(tn_gpu_platform *platform, gpu_card *card, tn_error *error) {
    const vendor_api *api = &platform->api;
    tn_device_info *info = &card->info;
    size_t total = 0;
    CUuuid uuid;
    TN_TRY(check(api, api->device_name(info->description, sizeof info->description, card->ordinal),
                 "cannot read its name", error));
    TN_TRY(check(api, api->device_memory(&total, card->ordinal), "cannot read its memory's size", error));
    if (!api->device_uuid(&uuid, card->ordinal))
        memcpy(info->uuid, uuid.bytes, sizeof info->uuid);
    if (api->device_address(info->pci_address, sizeof info->pci_address, card->ordinal))
        *info->pci_address = '\0';

    int capability = 10 * ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR) + ATTRIBUTE(COMPUTE_CAPABILITY_MINOR);
    int image = image_for(capability);
    if (!image)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "the plugin has no kernels for the %s; build it with %d in TENON_CUDA_ARCHITECTURES",
                       info->description, capability);
    card->traits = (tn_gpu_traits){.unit_count = ATTRIBUTE(MULTIPROCESSOR_COUNT),
                                   .generation = image,
                                   .shared_bytes = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
    if (image >= FIRST_TUNED && read_switch("TENON_CUDA_TUNED", true))
        card->traits.tuning = TUNING;

    bool integrated = ATTRIBUTE(INTEGRATED);
    info->device_class = integrated ? TN_CLASS_INTEGRATED : TN_CLASS_DISCRETE;
    info->flags = integrated ? TN_DEVICE_HOST_MEMORY : 0;
    info->memory_total = total;
    snprintf(info->driver, sizeof info->driver, "CUDA %d.%d", platform->vendor.version / 1000,
             platform->vendor.version % 1000 / 10);
    /* Clocks are in kHz. Memory moves data twice a cycle, and kernels reach about 80% of that. */
    info->bytes_per_second = 0.8 * 2e3 * ATTRIBUTE(MEMORY_CLOCK_RATE) * ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH) / 8;
    info->operations_per_second = 1e3 * ATTRIBUTE(CLOCK_RATE) * card->traits.unit_count *
                                  operations_per_cycle(capability, card->traits.tuning);
    return TN_OK;
}

uint64_t vendor_free_bytes(tn_gpu_platform *platform, const gpu_card *card) {
    return nvml_free_bytes(&platform->vendor.nvml, card->info.pci_address);
}
