/* A pipeline for each shader and set of constants, made when it is first used, and the driver's cache of them. */
#include "objects.h"

#include <tenon/gpu/cache.h>
#include <tenon/gpu/modules.h>

typedef struct vulkan_pipeline {
    struct vulkan_pipeline *next;
    uint32_t shader, constants[TN_GPU_CONSTANTS];
    VkPipeline handle;
} vulkan_pipeline;

static bool caches(void) {
    const char *chosen = secure_getenv("TENON_VULKAN_CACHE");
    return !chosen || strcmp(chosen, "0") != 0;
}

static uint64_t slot_of(const vulkan_device *device) {
    return tn_gpu_digest_text(tn_gpu_digest_text(0, device->properties.deviceName), "pipelines");
}

/* With new shaders or a new driver the entry starts afresh, rather than grow for ever. */
static uint64_t key_of(const vulkan_device *device) {
    uint64_t key = tn_gpu_digest(slot_of(device), device->properties.pipelineCacheUUID, VK_UUID_SIZE);
    for (const tn_gpu_module *module = tn_gpu_modules; module < tn_gpu_modules + tn_gpu_module_count; module++)
        key = tn_gpu_digest(key, module->bytes, module->end - module->bytes);
    return tn_gpu_digest_text(key, device->info.driver);
}

/* Pipelines can be made without one. */
static void open_cache(vulkan_device *device) {
    VkPipelineCacheCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    unsigned char *bytes = tn_gpu_cache_read("vulkan", slot_of(device), key_of(device), &wanted.initialDataSize);
    wanted.pInitialData = bytes;
    wanted.initialDataSize = bytes ? wanted.initialDataSize : 0;
    VkPipelineCache cache;
    if (device->vk->CreatePipelineCache(device->handle, &wanted, NULL, &cache) == VK_SUCCESS)
        device->cache = cache;
    device->cached_bytes = wanted.initialDataSize;
    free(bytes);
}

/* A cache that has not grown held all the new pipelines already. */
static void write_cache(vulkan_device *device) {
    size_t size = 0;
    device->saved_count = device->pipeline_count;
    if (!device->cache ||
        device->vk->GetPipelineCacheData(device->handle, device->cache, &size, NULL) != VK_SUCCESS ||
        size <= device->cached_bytes)
        return;
    unsigned char *bytes = malloc(size);
    if (bytes && device->vk->GetPipelineCacheData(device->handle, device->cache, &size, bytes) == VK_SUCCESS) {
        tn_gpu_cache_write("vulkan", slot_of(device), key_of(device), bytes, size);
        device->cached_bytes = size;
    }
    free(bytes);
}

/* A server may never stop in good order, so this does not wait for the end. */
void save_pipelines(vulkan_device *device) {
    pthread_mutex_lock(&device->lock);
    if (device->pipeline_count > device->saved_count + device->saved_count / 16)
        write_cache(device);
    pthread_mutex_unlock(&device->lock);
}

tn_status open_pipelines(vulkan_device *device, tn_error *error) {
    VkDescriptorSetLayoutBinding binding = {0, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1,
                                            VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1, .pBindings = &binding};
    VkDescriptorSetLayout set_layout;
    TN_TRY(check(device->vk->CreateDescriptorSetLayout(device->handle, &set, NULL, &set_layout),
                 "cannot make a layout", error));
    device->set_layout = set_layout;
    VkPushConstantRange pushed = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(tn_gpu_range)};
    VkPipelineLayoutCreateInfo whole = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                        .setLayoutCount = 1,
                                        .pSetLayouts = &set_layout,
                                        .pushConstantRangeCount = 1,
                                        .pPushConstantRanges = &pushed};
    VkPipelineLayout layout;
    TN_TRY(check(device->vk->CreatePipelineLayout(device->handle, &whole, NULL, &layout), "cannot make a layout",
                 error));
    device->layout = layout;
    if (caches())
        open_cache(device);
    return TN_OK;
}

void close_pipelines(vulkan_device *device) {
    if (device->pipeline_count > device->saved_count)
        write_cache(device);
    while (device->pipelines) {
        vulkan_pipeline *first = device->pipelines;
        device->pipelines = first->next;
        device->vk->DestroyPipeline(device->handle, first->handle, NULL);
        free(first);
    }
    device->vk->DestroyPipelineCache(device->handle, device->cache, NULL);
    device->vk->DestroyPipelineLayout(device->handle, device->layout, NULL);
    device->vk->DestroyDescriptorSetLayout(device->handle, device->set_layout, NULL);
    device->set_layout = VK_NULL_HANDLE;
}

static tn_status build(const vulkan_device *device, vulkan_pipeline *self, tn_error *error) {
    const tn_gpu_module *shader = &tn_gpu_modules[self->shader];
    char doing[128];
    snprintf(doing, sizeof doing, "%s: building the kernel %s", device->info.name, shader->name);
    device->host->log(device->host->user, TN_LOG_DEBUG, doing);
    snprintf(doing, sizeof doing, "cannot build the kernel %s", shader->name);
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = shader->end - shader->bytes,
                                     .pCode = (const void *)shader->bytes};
    VkShaderModule module;
    TN_TRY(check(device->vk->CreateShaderModule(device->handle, &code, NULL, &module), doing, error));

    VkSpecializationMapEntry entries[TN_GPU_CONSTANTS];
    for (uint32_t i = 0; i < TN_GPU_CONSTANTS; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * sizeof(uint32_t), sizeof(uint32_t)};
    VkSpecializationInfo constants = {TN_GPU_CONSTANTS, entries, sizeof self->constants, self->constants};
    VkComputePipelineCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                          .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                    .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                    .module = module,
                                                    .pName = "main",
                                                    .pSpecializationInfo = &constants},
                                          .layout = device->layout};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT size = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = self->constants[FIXED_SUBGROUP]};
    if (size.requiredSubgroupSize) {
        wanted.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
        wanted.stage.pNext = device->sets_subgroup_size ? &size : NULL;
    }
    VkResult result =
        device->vk->CreateComputePipelines(device->handle, device->cache, 1, &wanted, NULL, &self->handle);
    device->vk->DestroyShaderModule(device->handle, module, NULL);
    return check(result, doing, error);
}

static tn_status add(vulkan_device *device, uint32_t shader, const tn_gpu_dispatch *dispatch, VkPipeline *pipeline,
                     tn_error *error) {
    vulkan_pipeline *made = malloc(sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    *made = (vulkan_pipeline){.next = device->pipelines, .shader = shader};
    memcpy(made->constants, dispatch->constants, sizeof made->constants);
    tn_status status = build(device, made, error);
    if (status != TN_OK) {
        free(made);
        return status;
    }
    device->pipelines = made;
    device->pipeline_count++;
    *pipeline = made->handle;
    return TN_OK;
}

tn_status pipeline_of(vulkan_device *device, const tn_gpu_dispatch *dispatch, VkPipeline *pipeline,
                      tn_error *error) {
    uint32_t shader = tn_gpu_shader_index(dispatch);
    if (shader == tn_gpu_module_count)
        return TN_FAIL(error, TN_ERROR_INVALID, "the plugin was built without the kernel %s", dispatch->kernel);
    tn_status status = TN_OK;
    pthread_mutex_lock(&device->lock);
    const vulkan_pipeline *found = device->pipelines;
    while (found &&
           (found->shader != shader || memcmp(found->constants, dispatch->constants, sizeof found->constants) != 0))
        found = found->next;
    if (found)
        *pipeline = found->handle;
    else
        status = add(device, shader, dispatch, pipeline, error);
    pthread_mutex_unlock(&device->lock);
    return status;
}
