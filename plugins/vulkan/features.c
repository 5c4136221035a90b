/* What the kernels need of a device, and which of its further features they use. */
#include "objects.h"

#define SHARED_BYTES 32768

/* Beside those of tn_gpu_shading. */
enum { TEAMS = 1 << 16 };

static const struct {
    const char *name;
    uint32_t feature;
} names[] = {{"none", 0},
             {"subgroups", TEAMS},
             {"fp16", TN_GPU_HALVES},
             {"dots", TN_GPU_DOTS},
             {"matrices", TN_GPU_MATRICES | TN_GPU_HALVES}};

tn_status read_features(uint32_t *named, tn_error *error) {
    const char *given = secure_getenv("TENON_VULKAN_FEATURES");
    *named = given && *given ? 0 : USUAL_FEATURES;
    for (const char *word = given; word && *word; word += *word == ',') {
        size_t length = strcspn(word, ","), i = 0, count = sizeof names / sizeof *names;
        while (i < count && (strlen(names[i].name) != length || strncmp(names[i].name, word, length) != 0))
            i++;
        if (i == count)
            return TN_FAIL(error, TN_ERROR_INVALID,
                           "TENON_VULKAN_FEATURES=%s is not none, or a list of subgroups, fp16, dots and matrices",
                           given);
        *named |= names[i].feature;
        word += length;
    }
    return TN_OK;
}

typedef struct abilities {
    VkPhysicalDeviceFeatures2 all;
    VkPhysicalDeviceVulkan11Features first;
    VkPhysicalDeviceVulkan12Features second;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT control;
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dots;
    VkPhysicalDeviceSubgroupProperties subgroups;
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes;
    VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR dot_speeds;
} abilities;

static void ask(const vulkan_device *device, abilities *can) {
    *can = (abilities){.all.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                       .first.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                       .second.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                       .control.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
                       .dots.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR,
                       .subgroups.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
                       .sizes.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT,
                       .dot_speeds.sType =
                           VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR};
    VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    CHAIN(can->all, can->first);
    CHAIN(can->all, can->second);
    CHAIN(properties, can->subgroups);
    if (device->has.size_control)
        CHAIN(can->all, can->control), CHAIN(properties, can->sizes);
    if (device->has.dots)
        CHAIN(can->all, can->dots), CHAIN(properties, can->dot_speeds);
    device->vk->GetPhysicalDeviceFeatures2(device->physical, &can->all);
    device->vk->GetPhysicalDeviceProperties2(device->physical, &properties);
    if (!device->has.size_control)
        can->sizes.minSubgroupSize = can->sizes.maxSubgroupSize = can->subgroups.subgroupSize;
}

static const char *shortcoming(const VkPhysicalDeviceLimits *limits, const abilities *can) {
    if (!can->second.bufferDeviceAddress)
        return "it lacks bufferDeviceAddress";
    if (!can->all.features.shaderInt64)
        return "it lacks shaderInt64";
    if (!can->first.storageBuffer16BitAccess || !can->second.storageBuffer8BitAccess)
        return "it lacks 8-bit or 16-bit storage";
    if (least(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]) < TN_GPU_MOST_THREADS ||
        limits->maxComputeSharedMemorySize < SHARED_BYTES)
        return "its workgroups have under 256 invocations or 32 KiB of shared memory";
    return NULL;
}

#ifdef WITH_MATRICES

/* 0 if no size that the device can be held to suits the shape. Where there is a choice, 32 is the native one. */
static uint32_t subgroup_for(const abilities *can, const VkCooperativeMatrixPropertiesKHR *shape) {
    static const uint32_t sizes[] = {32, 16, 64, 8};
    bool chooses =
        can->control.subgroupSizeControl && can->sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    for (const uint32_t *size = sizes; size < sizes + sizeof sizes / sizeof *sizes; size++) {
        bool is_offered = chooses
                              ? *size >= can->sizes.minSubgroupSize && *size <= can->sizes.maxSubgroupSize &&
                                    *size * (uint64_t)can->sizes.maxComputeWorkgroupSubgroups >= TN_GPU_MOST_THREADS
                              : *size == can->subgroups.subgroupSize;
        if (is_offered && tn_gpu_takes_matrices(*size, shape->MSize, shape->NSize, shape->KSize))
            return *size;
    }
    return 0;
}

/* Takes the largest shape that multiplies F16s into F32s. */
static void choose_matrices(const tn_gpu_platform *platform, vulkan_device *device, const abilities *can) {
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)platform->vk.GetInstanceProcAddr(
            platform->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &matrices};
    device->vk->GetPhysicalDeviceFeatures2(device->physical, &all);
    VkCooperativeMatrixPropertiesKHR shapes[128];
    uint32_t count = sizeof shapes / sizeof *shapes;
    for (uint32_t i = 0; i < count; i++)
        shapes[i] =
            (VkCooperativeMatrixPropertiesKHR){.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!matrices.cooperativeMatrix || !can->second.vulkanMemoryModel ||
        !can->second.vulkanMemoryModelDeviceScope || !can->control.computeFullSubgroups || !list ||
        list(device->physical, &count, shapes) < 0)
        return;
    tn_gpu_shading *shading = &device->traits.shading;
    for (const VkCooperativeMatrixPropertiesKHR *shape = shapes; shape < shapes + count; shape++) {
        if (shape->scope != VK_SCOPE_SUBGROUP_KHR || shape->AType != VK_COMPONENT_TYPE_FLOAT16_KHR ||
            shape->BType != VK_COMPONENT_TYPE_FLOAT16_KHR || shape->CType != VK_COMPONENT_TYPE_FLOAT32_KHR ||
            shape->ResultType != VK_COMPONENT_TYPE_FLOAT32_KHR || !subgroup_for(can, shape) ||
            shape->MSize * shape->NSize * shape->KSize <=
                shading->matrix_rows * shading->matrix_columns * shading->matrix_depth)
            continue;
        shading->features |= TN_GPU_MATRICES;
        shading->subgroup = subgroup_for(can, shape);
        shading->matrix_rows = shape->MSize;
        shading->matrix_columns = shape->NSize;
        shading->matrix_depth = shape->KSize;
        shading->emulates_matrices = device->info.device_class == TN_CLASS_SOFTWARE;
    }
    device->sets_subgroup_size = shading->features & TN_GPU_MATRICES && can->control.subgroupSizeControl &&
                                 can->sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
}

#define MATRICES_NOTE ""

#else

static void choose_matrices(const tn_gpu_platform *platform, vulkan_device *device, const abilities *can) {
    (void)platform, (void)device, (void)can;
}

#define MATRICES_NOTE "; built without cooperative matrices"

#endif

static void write_description(vulkan_device *device) {
    const tn_gpu_shading *shading = &device->traits.shading;
    char teams[32] = "", matrices[48] = MATRICES_NOTE;
    if (shading->team)
        snprintf(teams, sizeof teams, ", subgroups of %u", shading->team);
    if (shading->features & TN_GPU_MATRICES)
        snprintf(matrices, sizeof matrices, ", %ux%ux%u matrices", shading->matrix_rows, shading->matrix_columns,
                 shading->matrix_depth);
    snprintf(device->info.description, sizeof device->info.description, "%.60s%.17s%s%s%.36s",
             device->properties.deviceName, teams, shading->features & TN_GPU_HALVES ? ", fp16" : "",
             shading->features & TN_GPU_DOTS ? ", dots" : "", matrices);
}

const char *choose_features(const tn_gpu_platform *platform, vulkan_device *device, uint32_t named) {
    abilities can;
    ask(device, &can);
    const char *lack = shortcoming(&device->properties.limits, &can);
    if (lack)
        return lack;
    tn_gpu_shading *shading = &device->traits.shading;
    bool shuffles = can.subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
                    can.subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    /* A driver may run any size down to its least, whatever size it reports. */
    if (named & TEAMS && shuffles && can.sizes.minSubgroupSize >= 4)
        shading->team = (uint32_t)least(can.sizes.minSubgroupSize, 32);
    shading->features = TN_GPU_SHADERS | (can.second.shaderFloat16 ? named & TN_GPU_HALVES : 0);
    /* Emulated, they are slower than floats. */
    if (can.dots.shaderIntegerDotProduct &&
        (can.dot_speeds.integerDotProduct4x8BitPackedSignedAccelerated || named != USUAL_FEATURES))
        shading->features |= named & TN_GPU_DOTS;
    if (named & TN_GPU_MATRICES && device->has.matrices && shuffles && can.second.shaderFloat16)
        choose_matrices(platform, device, &can);
    write_description(device);
    return NULL;
}
