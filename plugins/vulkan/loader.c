/* Finding the loader and making an instance, and Vulkan's errors in words. */
#include "objects.h"

#include <dlfcn.h>

#define LOADER "libvulkan.so.1"

tn_status check(VkResult result, const char *doing, tn_error *error) {
#define KNOWN(name, status)                                                                                        \
    { VK_ERROR_##name, status, "VK_ERROR_" #name }
    static const struct {
        VkResult result;
        tn_status status;
        const char *name;
    } known[] = {KNOWN(OUT_OF_HOST_MEMORY, TN_ERROR_HOST_MEMORY),
                 KNOWN(OUT_OF_DEVICE_MEMORY, TN_ERROR_DEVICE_MEMORY),
                 KNOWN(TOO_MANY_OBJECTS, TN_ERROR_DEVICE_MEMORY),
                 KNOWN(MEMORY_MAP_FAILED, TN_ERROR_DEVICE_MEMORY),
                 KNOWN(DEVICE_LOST, TN_ERROR_DEVICE_LOST),
                 KNOWN(INITIALIZATION_FAILED, TN_ERROR_UNSUPPORTED),
                 KNOWN(LAYER_NOT_PRESENT, TN_ERROR_UNSUPPORTED),
                 KNOWN(EXTENSION_NOT_PRESENT, TN_ERROR_UNSUPPORTED),
                 KNOWN(FEATURE_NOT_PRESENT, TN_ERROR_UNSUPPORTED),
                 KNOWN(INCOMPATIBLE_DRIVER, TN_ERROR_UNSUPPORTED),
                 KNOWN(UNKNOWN, TN_ERROR_UNSUPPORTED)};
    if (result == VK_SUCCESS)
        return TN_OK;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (known[i].result == result)
            return TN_FAIL(error, known[i].status, "%s: %s", doing, known[i].name);
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s: Vulkan's result %d", doing, result);
}

static tn_status create_instance(tn_gpu_platform *platform, tn_error *error) {
    PFN_vkGetInstanceProcAddr find = platform->vk.GetInstanceProcAddr;
    PFN_vkEnumerateInstanceVersion tell = (PFN_vkEnumerateInstanceVersion)find(NULL, "vkEnumerateInstanceVersion");
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
    uint32_t version = VK_API_VERSION_1_0;
    if (!create || !tell || tell(&version) != VK_SUCCESS || version < VK_API_VERSION_1_2)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "the loader is of Vulkan %u.%u, and 1.2 is needed; update it",
                       VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version));
    VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Tenon", .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                   .pApplicationInfo = &application};
    VkInstance instance;
    VkResult result = create(&wanted, NULL, &instance);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "no Vulkan driver is installed");
    TN_TRY(check(result, "cannot start Vulkan", error));
    platform->instance = instance;
    return TN_OK;
}

tn_status open_instance(tn_gpu_platform *platform, tn_error *error) {
    vulkan_calls *vk = &platform->vk;
    /* Drivers leave handlers behind them, which must not outlive their code. */
    if (!(platform->loader = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "no Vulkan loader: %s", dlerror());
    *(void **)&vk->GetInstanceProcAddr = dlsym(platform->loader, "vkGetInstanceProcAddr");
    if (!vk->GetInstanceProcAddr)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, LOADER " lacks vkGetInstanceProcAddr");
    TN_TRY(create_instance(platform, error));
    const char *lacking = NULL;
#define FIND(name)                                                                                                 \
    vk->name = (PFN_vk##name)vk->GetInstanceProcAddr(platform->instance, "vk" #name);                              \
    lacking = vk->name ? lacking : "vk" #name;
    VULKAN_CALLS(FIND)
    return lacking ? TN_FAIL(error, TN_ERROR_UNSUPPORTED, LOADER " lacks %s", lacking) : TN_OK;
}

void close_instance(tn_gpu_platform *platform) {
    if (platform->instance && platform->vk.DestroyInstance)
        platform->vk.DestroyInstance(platform->instance, NULL);
    if (platform->loader)
        dlclose(platform->loader);
}
