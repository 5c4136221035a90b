/* Memory, within the budget of its heaps. Drivers allow as few as 4,096 allocations and round each up to their
 * pages, so small buffers share blocks. Kernels reach memory by address, so maxStorageBufferRange does not bind
 * them. */
#include "objects.h"

#include <inttypes.h>

#define SMALLEST_BLOCK (UINT64_C(4) << 20)
#define LARGEST_BLOCK (UINT64_C(256) << 20)
/* From this size a buffer has a block to itself, so little is lost at the end of a shared one. */
#define LEAST_ALONE (LARGEST_BLOCK / 16)

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
    NO_TYPE = VK_MAX_MEMORY_TYPES
};

/* The first with these properties among the `allowed` bits, in that heap unless it is negative. Vulkan lists the
 * plainest and quickest first. */
static uint32_t find_allowed_type(const vulkan_device *device, uint32_t allowed, int heap,
                                  VkMemoryPropertyFlags needed) {
    for (uint32_t type = 0; type < device->memory.memoryTypeCount; type++) {
        VkMemoryPropertyFlags flags = device->memory.memoryTypes[type].propertyFlags;
        if (allowed >> type & 1 && (flags & needed) == needed && !(flags & ~(LOCAL | MAPPED | CACHED)) &&
            (heap < 0 || device->memory.memoryTypes[type].heapIndex == (uint32_t)heap))
            return type;
    }
    return NO_TYPE;
}

static uint32_t find_type(const vulkan_device *device, int heap, VkMemoryPropertyFlags needed) {
    return find_allowed_type(device, UINT32_MAX, heap, needed);
}

static uint32_t heap_of(const vulkan_device *device, uint32_t type) {
    return device->memory.memoryTypes[type].heapIndex;
}

/* A card uses its largest heap. A device that shares the host's memory goes on to the others, since its own may be
 * a small part that the firmware has set aside. */
bool choose_memory(vulkan_device *device) {
    VkPhysicalDeviceMemoryProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    device->vk->GetPhysicalDeviceMemoryProperties2(device->physical, &all);
    device->memory = all.memoryProperties;
    const VkMemoryHeap *heaps = device->memory.memoryHeaps;
    bool is_unified = device->info.flags & TN_DEVICE_HOST_MEMORY;
    int heap_count = (int)device->memory.memoryHeapCount, own = -1;
    for (int heap = 0; heap < heap_count; heap++)
        if (find_type(device, heap, LOCAL) != NO_TYPE && (own < 0 || heaps[heap].size > heaps[own].size))
            own = heap;
    if (own < 0)
        return false;
    uint32_t mapped = is_unified ? find_type(device, own, LOCAL | MAPPED) : NO_TYPE;
    device->memory_types[device->memory_type_count++] = mapped != NO_TYPE ? mapped : find_type(device, own, LOCAL);
    for (int heap = 0; heap < heap_count && is_unified; heap++)
        if (heap != own && find_type(device, heap, MAPPED) != NO_TYPE)
            device->memory_types[device->memory_type_count++] = find_type(device, heap, MAPPED);
    uint64_t largest = 0;
    for (uint32_t i = 0; i < device->memory_type_count; i++) {
        uint64_t size = heaps[heap_of(device, device->memory_types[i])].size;
        device->info.memory_total += size;
        largest = size > largest ? size : largest;
    }
    device->info.largest_buffer = least(device->info.largest_buffer, largest);
    return true;
}

/* Without a budget, nothing tells what other programs hold. */
static uint64_t room_in(const vulkan_device *device, uint32_t heap) {
    uint64_t limit = device->memory.memoryHeaps[heap].size, used = device->held[heap];
    if (device->has.budget) {
        VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
        VkPhysicalDeviceMemoryProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                                 .pNext = &budget};
        device->vk->GetPhysicalDeviceMemoryProperties2(device->physical, &all);
        limit = least(limit, budget.heapBudget[heap]);
        used = budget.heapUsage[heap] > used ? budget.heapUsage[heap] : used;
    }
    return limit - least(limit, used);
}

uint64_t free_memory(const vulkan_device *device) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < device->memory_type_count; i++)
        bytes += room_in(device, heap_of(device, device->memory_types[i]));
    return bytes;
}

static void destroy_block(vulkan_device *device, vulkan_block *block) {
    device->vk->DestroyBuffer(device->handle, block->buffer, NULL);
    device->vk->FreeMemory(device->handle, block->memory, NULL);
    device->held[block->heap] -= block->bytes;
    free(block);
}

static tn_status furnish_block(vulkan_device *device, uint32_t type, bool maps, vulkan_block *block,
                               tn_error *error) {
    const vulkan_calls *vk = device->vk;
    VkBufferCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                 .size = block->bytes,
                                 .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                          VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                          VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkBuffer buffer;
    TN_TRY(check(vk->CreateBuffer(device->handle, &wanted, NULL, &buffer), "cannot make a buffer", error));
    block->buffer = buffer;
    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(device->handle, buffer, &needs);
    /* Only a buffer tells which types can hold it. Intel's compressed type looks like its plain one, and cannot. */
    type = find_allowed_type(device, needs.memoryTypeBits, (int)block->heap,
                             device->memory.memoryTypes[type].propertyFlags);
    if (type == NO_TYPE)
        return TN_FAIL(error, TN_ERROR_DEVICE_MEMORY, "memory heap %u cannot hold buffers", block->heap);
    VkMemoryAllocateFlagsInfo addressed = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo request = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressed, needs.size, type};
    VkDeviceMemory memory;
    TN_TRY(check(vk->AllocateMemory(device->handle, &request, NULL, &memory), "cannot allocate", error));
    block->memory = memory;
    TN_TRY(check(vk->BindBufferMemory(device->handle, buffer, memory, 0), "cannot bind memory", error));
    VkBufferDeviceAddressInfo which = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer};
    block->address = vk->GetBufferDeviceAddress(device->handle, &which);
    void *mapping = NULL;
    if (maps)
        TN_TRY(check(vk->MapMemory(device->handle, memory, 0, VK_WHOLE_SIZE, 0, &mapping), "cannot map memory",
                     error));
    block->mapping = mapping;
    return TN_OK;
}

static tn_status create_block(vulkan_device *device, uint32_t type, bool maps, uint64_t bytes, vulkan_block **made,
                              tn_error *error) {
    vulkan_block *block = malloc(sizeof *block);
    if (!block)
        return TN_FAIL_MEMORY(error);
    *block = (vulkan_block){.bytes = bytes, .heap = heap_of(device, type)};
    device->held[block->heap] += bytes;
    tn_status status = furnish_block(device, type, maps, block, error);
    if (status == TN_OK)
        *made = block;
    else
        destroy_block(device, block);
    return status;
}

/* In the first gap that is wide enough. */
static bool fit(vulkan_block *block, tn_gpu_memory *memory) {
    uint64_t offset = 0;
    tn_gpu_memory **link = &block->parts;
    for (; *link && (*link)->offset - offset < memory->bytes; link = &(*link)->next)
        offset = (*link)->offset + (*link)->bytes;
    if (block->bytes - offset < memory->bytes)
        return false;
    *memory = (tn_gpu_memory){*link, block, offset, memory->bytes};
    *link = memory;
    return true;
}

/* Shared blocks grow with what is held, so a small model takes little. */
static uint64_t block_size_for(const vulkan_device *device, uint32_t heap, uint64_t bytes, uint64_t room) {
    if (bytes >= LEAST_ALONE && device->block_count < device->properties.limits.maxMemoryAllocationCount / 2)
        return bytes;
    uint64_t size = SMALLEST_BLOCK + least(device->held[heap] / 4 + 4 * bytes, LARGEST_BLOCK - SMALLEST_BLOCK);
    size = least(size, least(room / 4, device->info.largest_buffer)) / TN_BUFFER_ALIGNMENT * TN_BUFFER_ALIGNMENT;
    return size > bytes ? size - size % bytes : bytes;
}

static tn_status place(vulkan_device *device, tn_gpu_memory *memory, tn_error *error) {
    for (vulkan_block *block = device->blocks; block; block = block->next)
        if (fit(block, memory))
            return TN_OK;
    tn_status status = TN_ERROR_DEVICE_MEMORY;
    for (uint32_t i = 0; i < device->memory_type_count && status == TN_ERROR_DEVICE_MEMORY; i++) {
        uint32_t type = device->memory_types[i], heap = heap_of(device, type);
        uint64_t room = room_in(device, heap), size = block_size_for(device, heap, memory->bytes, room);
        bool maps = device->info.flags & TN_DEVICE_HOST_MEMORY &&
                    (device->memory.memoryTypes[type].propertyFlags & MAPPED) == MAPPED;
        vulkan_block *block = NULL;
        status = size > room ? TN_FAIL(error, TN_ERROR_DEVICE_MEMORY,
                                       "%" PRIu64 " bytes are past the %" PRIu64 " left of its budget", size, room)
                             : create_block(device, type, maps, size, &block, error);
        if (status == TN_ERROR_DEVICE_MEMORY && size > memory->bytes)
            status = create_block(device, type, maps, memory->bytes, &block, error);
        if (block) {
            block->next = device->blocks;
            device->blocks = block;
            device->block_count++;
            fit(block, memory);
        }
    }
    return status;
}

tn_status memory_allocate(tn_gpu_queue *queue, uint64_t bytes, tn_gpu_memory **memory, tn_error *error) {
    tn_gpu_memory *made = malloc(sizeof *made);
    if (!made)
        return TN_FAIL_MEMORY(error);
    *made = (tn_gpu_memory){.bytes = bytes};
    pthread_mutex_lock(&queue->device->lock);
    tn_status status = place(queue->device, made, error);
    pthread_mutex_unlock(&queue->device->lock);
    /* The range may have been touched under another name. */
    queue->hazards.unknown = true;
    if (status == TN_OK)
        *memory = made;
    else
        free(made);
    return status;
}

void memory_release(tn_gpu_queue *queue, tn_gpu_memory *memory) {
    vulkan_device *device = queue->device;
    vulkan_block *block = memory->block;
    pthread_mutex_lock(&device->lock);
    tn_gpu_memory **part = &block->parts;
    while (*part != memory)
        part = &(*part)->next;
    *part = memory->next;
    if (!block->parts) {
        vulkan_block **link = &device->blocks;
        while (*link != block)
            link = &(*link)->next;
        *link = block->next;
        device->block_count--;
        destroy_block(device, block);
    }
    pthread_mutex_unlock(&device->lock);
    free(memory);
}

void *memory_mapping(tn_gpu_queue *queue, tn_gpu_memory *memory) {
    (void)queue;
    return memory->block->mapping ? memory->block->mapping + memory->offset : NULL;
}

/* The host reads results from it, which is very slow unless it is cached. */
tn_status ring_allocate(tn_gpu_queue *queue, uint64_t bytes, void **memory, tn_error *error) {
    uint32_t type = find_type(queue->device, -1, MAPPED | CACHED);
    if (type == NO_TYPE && (type = find_type(queue->device, -1, MAPPED)) == NO_TYPE)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "it has no memory that the host can reach");
    TN_TRY(create_block(queue->device, type, true, bytes, &queue->ring.block, error));
    *memory = queue->ring.block->mapping;
    return TN_OK;
}

void ring_release(tn_gpu_queue *queue, void *memory) {
    (void)memory;
    destroy_block(queue->device, queue->ring.block);
}
