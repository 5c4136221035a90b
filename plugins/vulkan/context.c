/* The logical device, with the features that were chosen and no others. */
#include "objects.h"

static tn_status create_device(vulkan_device *device, tn_error *error) {
    uint32_t features = device->traits.shading.features, extension_count = 0;
    const char *extensions[4];
    const float priority = 0.5f;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = device->family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkPhysicalDeviceFeatures core = {.shaderInt64 = true};
    VkDeviceCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 .queueCreateInfoCount = 1,
                                 .pQueueCreateInfos = &queue,
                                 .ppEnabledExtensionNames = extensions,
                                 .pEnabledFeatures = &core};
    VkPhysicalDeviceVulkan11Features first = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                              .storageBuffer16BitAccess = true};
    VkPhysicalDeviceVulkan12Features second = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                               .storageBuffer8BitAccess = true,
                                               .shaderFloat16 = (features & TN_GPU_HALVES) != 0,
                                               .uniformBufferStandardLayout = true,
                                               .timelineSemaphore = true,
                                               .bufferDeviceAddress = true,
                                               .vulkanMemoryModel = (features & TN_GPU_MATRICES) != 0};
    /* With that model, the other kernels' atomics need it. */
    second.vulkanMemoryModelDeviceScope = second.vulkanMemoryModel;
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dots = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR,
        .shaderIntegerDotProduct = true};
    CHAIN(wanted, first);
    CHAIN(wanted, second);
    if (features & TN_GPU_DOTS) {
        extensions[extension_count++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
        CHAIN(wanted, dots);
    }
#ifdef WITH_MATRICES
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, .cooperativeMatrix = true};
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT control = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
        .subgroupSizeControl = device->sets_subgroup_size,
        .computeFullSubgroups = true};
    if (features & TN_GPU_MATRICES) {
        extensions[extension_count++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
        extensions[extension_count++] = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
        CHAIN(wanted, matrices);
        CHAIN(wanted, control);
    }
#endif
    wanted.enabledExtensionCount = extension_count;
    VkDevice handle;
    TN_TRY(
        check(device->vk->CreateDevice(device->physical, &wanted, NULL, &handle), "cannot open the device", error));
    device->handle = handle;
    device->vk->GetDeviceQueue(handle, device->family, 0, &device->queue);
    return TN_OK;
}

tn_status open_context(vulkan_device *device, tn_error *error) {
    tn_status status = TN_OK;
    pthread_mutex_lock(&device->lock);
    if (!device->handle && (status = create_device(device, error)) == TN_OK &&
        (status = open_pipelines(device, error)) != TN_OK)
        close_context(device);
    pthread_mutex_unlock(&device->lock);
    return status;
}

void close_context(vulkan_device *device) {
    if (!device->handle)
        return;
    close_pipelines(device);
    device->vk->DestroyDevice(device->handle, NULL);
    device->handle = VK_NULL_HANDLE;
}
