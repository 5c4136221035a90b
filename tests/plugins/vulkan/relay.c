/* Stands between the plugin and the real loader. It logs calls and injects faults as double.h tells, and changes
 * what the device seems to be by the words that DOUBLE_DEVICES has, joined by "+":
 *
 *   card, integrated   it is no software device
 *   budget             it reports 96 MiB as its budget, of which 32 are in use
 *   two-heaps          its own heap has 40 MiB, and the rest is another
 *   images-first       its first memory type is like the second, but holds no buffers
 *   narrow             a grid has at most 3 groups
 *   untimed            its queues have no timestamps
 *   old, no-addresses  it has only Vulkan 1.1, or lacks buffer device addresses
 *   dry                no dispatch runs, so no shader is compiled to the end
 *   backwards          the dispatches between two barriers run in reverse, as they may on a GPU
 *   careless           barriers before transfers are dropped
 *   unfenced           dispatches run in reverse, and as if only every other barrier were there */
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include "../gpu/double.h"

#define MIB ((VkDeviceSize)1 << 20)

static PFN_vkGetInstanceProcAddr find;
static VkInstance instance;
#define REAL(name) ((PFN_vk##name)find(instance, "vk" #name))

static bool is(const char *word) {
    return strstr(device_word(0), word);
}

static void *link_of(void *chain, VkStructureType type) {
    VkBaseOutStructure *link = chain;
    while (link && link->sType != type)
        link = link->pNext;
    return link;
}

/* Each returns a result, and takes at most eight integers or pointers. */
/* clang-format off */
#define FALLIBLE(X)                                                                                                \
    X(CreateInstance) X(EnumeratePhysicalDevices) X(CreateDevice) X(CreateBuffer) X(BindBufferMemory) X(MapMemory) \
    X(CreateDescriptorSetLayout) X(CreatePipelineLayout) X(GetPipelineCacheData) X(CreateShaderModule)             \
    X(CreateComputePipelines) X(CreateDescriptorPool) X(AllocateDescriptorSets) X(CreateCommandPool)               \
    X(AllocateCommandBuffers) X(BeginCommandBuffer) X(CreateQueryPool) X(GetQueryPoolResults) X(CreateSemaphore)   \
    X(WaitSemaphores) X(QueueSubmit)
/* clang-format on */
#define PARAMETERS                                                                                                 \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h
#define RELAY(name)                                                                                                \
    static VkResult name(PARAMETERS) {                                                                             \
        VkResult fault = call("vk" #name, 0, "-");                                                                 \
        return fault ? fault : ((VkResult(*)(PARAMETERS))find(instance, "vk" #name))(a, b, c, d, e, f, g, h);      \
    }
FALLIBLE(RELAY)

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *wanted,
                               const VkAllocationCallbacks *none, VkDeviceMemory *memory) {
    VkMemoryAllocateInfo real = *wanted;
    VkResult fault = call("vkAllocateMemory", 0, "%u %zu", wanted->memoryTypeIndex, (size_t)wanted->allocationSize);
    real.memoryTypeIndex = 0;
    return fault ? fault : REAL(AllocateMemory)(device, &real, none, memory);
}

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *wanted,
                                    const VkAllocationCallbacks *none, VkPipelineCache *cache) {
    VkResult fault = call("vkCreatePipelineCache", 0, "%zu", wanted->initialDataSize);
    return fault ? fault : REAL(CreatePipelineCache)(device, wanted, none, cache);
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer, uint32_t *count,
                                                   VkExtensionProperties *found) {
    VkResult fault = call("vkEnumerateDeviceExtensionProperties", 0, "-");
    VkResult result = fault ? fault : REAL(EnumerateDeviceExtensionProperties)(device, layer, count, found);
    if (found && is("budget"))
        *found = (VkExtensionProperties){VK_EXT_MEMORY_BUDGET_EXTENSION_NAME, 1};
    return result;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all) {
    REAL(GetPhysicalDeviceProperties2)(device, all);
    if (is("card") || is("integrated"))
        all->properties.deviceType =
            is("card") ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    if (is("narrow"))
        all->properties.limits.maxComputeWorkGroupCount[0] = 3;
    if (is("old"))
        all->properties.apiVersion = VK_API_VERSION_1_1;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *all) {
    REAL(GetPhysicalDeviceFeatures2)(device, all);
    VkPhysicalDeviceVulkan12Features *second = link_of(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    if (second && is("no-addresses"))
        second->bufferDeviceAddress = false;
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                                   VkQueueFamilyProperties *families) {
    REAL(GetPhysicalDeviceQueueFamilyProperties)(device, count, families);
    for (uint32_t i = 0; families && i < *count && is("untimed"); i++)
        families[i].timestampValidBits = 0;
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2 *all) {
    VkPhysicalDeviceMemoryProperties *memory = &all->memoryProperties;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget =
        link_of(all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    if (budget && is("budget")) {
        budget->heapBudget[0] = 96 * MIB;
        budget->heapUsage[0] = 32 * MIB;
        return;
    }
    REAL(GetPhysicalDeviceMemoryProperties2)(device, all);
    if (is("images-first"))
        memory->memoryTypes[memory->memoryTypeCount++] = memory->memoryTypes[0];
    if (is("two-heaps")) {
        memory->memoryHeapCount = memory->memoryTypeCount = 2;
        memory->memoryHeaps[0].size = 40 * MIB;
        memory->memoryHeaps[1] = (VkMemoryHeap){1024 * MIB, 0};
        memory->memoryTypes[1] =
            (VkMemoryType){memory->memoryTypes[0].propertyFlags & ~VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 1};
    }
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs) {
    REAL(GetBufferMemoryRequirements)(device, buffer, needs);
    needs->memoryTypeBits = is("images-first") ? 2 : needs->memoryTypeBits | 2;
}

static void CmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                          const VkBufferCopy *regions) {
    call("vkCmdCopyBuffer", 0, "%zu", (size_t)regions->size);
    REAL(CmdCopyBuffer)(commands, from, to, count, regions);
}

/* Dispatches are held back until the next barrier, with what was bound for them. One thread records at a time. */
typedef struct held {
    VkCommandBuffer commands;
    VkPipeline pipeline;
    VkPipelineLayout layout;
    VkDescriptorSet set;
    uint32_t offset, pushed[2], group_count;
} held;
static held bound, waiting[4096];
static uint32_t waiting_count, barrier_count;

static void let_go(void) {
    for (uint32_t i = 0; i < waiting_count && !is("dry"); i++) {
        const held *next = &waiting[is("backwards") || is("unfenced") ? waiting_count - 1 - i : i];
        REAL(CmdBindPipeline)(next->commands, VK_PIPELINE_BIND_POINT_COMPUTE, next->pipeline);
        REAL(CmdBindDescriptorSets)
        (next->commands, VK_PIPELINE_BIND_POINT_COMPUTE, next->layout, 0, 1, &next->set, 1, &next->offset);
        REAL(CmdPushConstants)
        (next->commands, next->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof next->pushed, next->pushed);
        REAL(CmdDispatch)(next->commands, next->group_count, 1, 1);
    }
    waiting_count = 0;
}

static void CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
    REQUIRE(point == VK_PIPELINE_BIND_POINT_COMPUTE);
    bound.commands = commands, bound.pipeline = pipeline;
}

static void CmdBindDescriptorSets(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipelineLayout layout,
                                  uint32_t first, uint32_t count, const VkDescriptorSet *sets,
                                  uint32_t offset_count, const uint32_t *offsets) {
    REQUIRE(commands == bound.commands && point == VK_PIPELINE_BIND_POINT_COMPUTE && !first && count == 1 &&
            offset_count == 1);
    bound.layout = layout, bound.set = *sets, bound.offset = *offsets;
}

static void CmdPushConstants(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
                             uint32_t offset, uint32_t size, const void *values) {
    REQUIRE(commands == bound.commands && layout == bound.layout && stages && !offset &&
            size == sizeof bound.pushed);
    memcpy(bound.pushed, values, sizeof bound.pushed);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    call("vkCmdDispatch", 0, "%u %u", bound.pushed[0], x);
    REQUIRE(commands == bound.commands && y == 1 && z == 1);
    bound.group_count = x;
    waiting[waiting_count++] = bound;
    if (waiting_count == sizeof waiting / sizeof *waiting)
        let_go();
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to,
                               VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier *barriers,
                               uint32_t buffer_count, const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                               const VkImageMemoryBarrier *images) {
    call("vkCmdPipelineBarrier", 0, "%s", from == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? "kernels" : "transfers");
    if (!is("unfenced") || barrier_count++ % 2)
        let_go();
    if (is("careless") && from & VK_PIPELINE_STAGE_TRANSFER_BIT)
        return;
    REAL(CmdPipelineBarrier)
    (commands, from, to, flags, count, barriers, buffer_count, buffers, image_count, images);
}

static VkResult EndCommandBuffer(VkCommandBuffer commands) {
    let_go();
    VkResult fault = call("vkEndCommandBuffer", 0, "-");
    return fault ? fault : REAL(EndCommandBuffer)(commands);
}

static void FreeCommandBuffers(VkDevice device, VkCommandPool pool, uint32_t count,
                               const VkCommandBuffer *commands) {
    waiting_count = 0;
    REAL(FreeCommandBuffers)(device, pool, count, commands);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance given, const char *wanted);
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance given, const char *wanted) {
    if (!find)
        *(void **)&find = dlsym(dlopen(LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
    instance = given;
#define OFFER(name)                                                                                                \
    if (strcmp(wanted, "vk" #name) == 0)                                                                           \
        return (PFN_vkVoidFunction)(name);
    /* clang-format off */
    FALLIBLE(OFFER)
    OFFER(AllocateMemory) OFFER(CreatePipelineCache) OFFER(EnumerateDeviceExtensionProperties)
    OFFER(GetPhysicalDeviceProperties2) OFFER(GetPhysicalDeviceFeatures2) OFFER(GetPhysicalDeviceMemoryProperties2)
    OFFER(GetPhysicalDeviceQueueFamilyProperties) OFFER(GetBufferMemoryRequirements) OFFER(CmdCopyBuffer)
    OFFER(CmdBindPipeline) OFFER(CmdBindDescriptorSets) OFFER(CmdPushConstants) OFFER(CmdDispatch)
    OFFER(CmdPipelineBarrier) OFFER(EndCommandBuffer) OFFER(FreeCommandBuffers)
        /* clang-format on */
        return find(given, wanted);
}
