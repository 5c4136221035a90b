/* Every device of every installed driver, in one list. */
#include "objects.h"

/* Desktops reset a device whose submission runs for about two seconds. These take a slow one of its kind under half
 * a second: a card that makes 300 billion multiply-adds a second, or an integrated device that makes 20. */
#define DISCRETE_WORK (UINT64_C(1) << 37)
#define INTEGRATED_WORK (UINT64_C(1) << 33)

typedef struct settings {
    uint32_t features;
    uint64_t submission_work; /* 0 for the usual */
} settings;

const tn_plugin *tn_plugin_entry(void) {
    return tn_gpu_plugin("vulkan", 150);
}

static bool list_extensions(vulkan_device *device) {
    uint32_t count = 0;
    if (device->vk->EnumerateDeviceExtensionProperties(device->physical, NULL, &count, NULL) != VK_SUCCESS)
        return false;
    VkExtensionProperties *found = calloc(count + 1, sizeof *found);
    bool listed =
        found && device->vk->EnumerateDeviceExtensionProperties(device->physical, NULL, &count, found) >= 0;
    for (uint32_t i = 0; listed && i < count; i++) {
#define NOTE(member, name) device->has.member |= strcmp(found[i].extensionName, name) == 0
        NOTE(budget, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
        NOTE(pci_address, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
        NOTE(buffer_limit, VK_KHR_MAINTENANCE_4_EXTENSION_NAME);
        NOTE(size_control, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
        NOTE(dots, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
        NOTE(matrices, "VK_KHR_cooperative_matrix");
        NOTE(nvidia_units, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
        NOTE(amd_units, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME);
    }
    free(found);
    return listed;
}

/* A family without graphics runs beside the desktop's drawing rather than in its way. */
static bool choose_family(vulkan_device *device) {
    VkQueueFamilyProperties families[16];
    uint32_t count = sizeof families / sizeof *families, best = 0;
    device->vk->GetPhysicalDeviceQueueFamilyProperties(device->physical, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t merit =
            1 + 2 * (families[i].timestampValidBits > 0) + !(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT);
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT && merit > best) {
            best = merit;
            device->family = i;
            device->timestamp_bits = families[i].timestampValidBits;
        }
    }
    return best > 0;
}

static void describe(vulkan_device *device) {
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    VkPhysicalDeviceVulkan11Properties first = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
    VkPhysicalDeviceVulkan12Properties second = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDevicePCIBusInfoPropertiesEXT pci = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
    VkPhysicalDeviceMaintenance4PropertiesKHR buffers = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES_KHR, .maxBufferSize = UINT64_MAX};
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
    VkPhysicalDeviceShaderCorePropertiesAMD amd = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD};
    CHAIN(all, first);
    CHAIN(all, second);
    if (device->has.pci_address)
        CHAIN(all, pci);
    if (device->has.buffer_limit)
        CHAIN(all, buffers);
    if (device->has.nvidia_units)
        CHAIN(all, nvidia);
    if (device->has.amd_units)
        CHAIN(all, amd);
    device->vk->GetPhysicalDeviceProperties2(device->physical, &all);

    tn_device_info *info = &device->info;
    VkPhysicalDeviceType type = all.properties.deviceType;
    info->size = sizeof *info;
    info->device_class = type == VK_PHYSICAL_DEVICE_TYPE_CPU              ? TN_CLASS_SOFTWARE
                         : type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? TN_CLASS_INTEGRATED
                                                                          : TN_CLASS_DISCRETE;
    bool is_discrete = info->device_class == TN_CLASS_DISCRETE;
    info->flags = is_discrete ? 0 : TN_DEVICE_HOST_MEMORY;
    info->largest_buffer = least(first.maxMemoryAllocationSize, buffers.maxBufferSize);
    memcpy(info->uuid, first.deviceUUID, sizeof info->uuid);
    snprintf(info->driver, sizeof info->driver, "%.22s %.40s", second.driverName, second.driverInfo);
    if (device->has.pci_address)
        snprintf(info->pci_address, sizeof info->pci_address, "%04x:%02x:%02x.%x", pci.pciDomain & 0xffff,
                 pci.pciBus & 0xff, pci.pciDevice & 0x1f, pci.pciFunction & 7);

    /* Vulkan has no common way to tell a device's size. */
    uint32_t told = nvidia.shaderSMCount +
                    amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray;
    device->traits.unit_count = told ? told : is_discrete ? 32 : 8;
    device->traits.shared_bytes = all.properties.limits.maxComputeSharedMemorySize;
    device->traits.tuning = &tn_gpu_shader_tuning;
    device->submission_work = is_discrete ? DISCRETE_WORK : INTEGRATED_WORK;
}

/* What the device lacks, or NULL. */
static const char *survey(const tn_gpu_platform *platform, vulkan_device *device, const settings *chosen) {
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    device->vk->GetPhysicalDeviceProperties2(device->physical, &all);
    device->properties = all.properties;
    if (all.properties.apiVersion < VK_API_VERSION_1_2)
        return "its driver is too old for Vulkan 1.2";
    if (!list_extensions(device))
        return "its extensions cannot be listed";
    describe(device);
    if (chosen->submission_work)
        device->submission_work = chosen->submission_work;
    return !choose_family(device)   ? "it has no queue for compute"
           : !choose_memory(device) ? "it has no memory of its own"
                                    : choose_features(platform, device, chosen->features);
}

/* A device that cannot be used does not keep the others from it. */
static tn_status add_devices(tn_gpu_platform *self, const tn_host *host, const settings *chosen, tn_error *error) {
    VkPhysicalDevice found[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    VkResult result = self->vk.EnumeratePhysicalDevices(self->instance, &count, found);
    /* The loader fails so when no driver has found a device. */
    if (result == VK_ERROR_INITIALIZATION_FAILED || (result == VK_SUCCESS && count == 0))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "no device");
    TN_TRY(check(result == VK_INCOMPLETE ? VK_SUCCESS : result, "cannot list the Vulkan devices", error));
    tn_error refused = {""}, reason;
    for (uint32_t i = 0; i < count; i++) {
        vulkan_device *device = &self->devices[self->device_count];
        *device = (vulkan_device){.vk = &self->vk,
                                  .host = host,
                                  .physical = found[i],
                                  .submitting = PTHREAD_MUTEX_INITIALIZER,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
        const char *lack = survey(self, device, chosen);
        if (lack) {
            tn_error_set(&reason, "Vulkan cannot use %s: %s", device->properties.deviceName, lack);
            tn_error_append(&refused, "; ", reason.message);
        } else {
            snprintf(device->info.name, sizeof device->info.name, "Vulkan%u", self->device_count++);
        }
    }
    if (!self->device_count)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s", refused.message);
    if (*refused.message)
        host->log(host->user, TN_LOG_WARNING, refused.message);
    return TN_OK;
}

tn_status platform_start(const tn_host *host, tn_gpu_platform **platform, uint32_t *device_count, tn_error *error) {
    settings chosen;
    TN_TRY(tn_gpu_read_most_work("TENON_VULKAN_SUBMISSION", &chosen.submission_work, error));
    TN_TRY(read_features(&chosen.features, error));
    tn_gpu_platform *self = calloc(1, sizeof *self);
    if (!self)
        return TN_FAIL_MEMORY(error);
    tn_status status = open_instance(self, error);
    if (status == TN_OK)
        status = add_devices(self, host, &chosen, error);
    if (status != TN_OK) {
        platform_stop(self);
        return status;
    }
    *platform = self;
    *device_count = self->device_count;
    return TN_OK;
}

void platform_stop(tn_gpu_platform *platform) {
    for (uint32_t i = 0; i < platform->device_count; i++)
        close_context(&platform->devices[i]);
    close_instance(platform);
    free(platform);
}

tn_status platform_describe(tn_gpu_platform *platform, uint32_t device, tn_device_info *info, tn_gpu_traits *traits,
                            tn_error *error) {
    (void)error;
    const vulkan_device *self = &platform->devices[device];
    *info = self->info;
    *traits = self->traits;
    info->memory_free = free_memory(self);
    return TN_OK;
}
