#include "job.h"

static const char *class_name(tn_device_class device_class) {
    return device_class == TN_DEVICE_DISCRETE     ? "discrete"
           : device_class == TN_DEVICE_INTEGRATED ? "integrated"
           : device_class == TN_DEVICE_CPU        ? "cpu"
                                                  : "software";
}

static json_t *device_json(const tn_device *device, const tn_device_info *info) {
    char uuid[33] = "";
    static const uint8_t none[sizeof info->uuid];
    for (size_t i = 0; i < sizeof info->uuid && memcmp(info->uuid, none, sizeof none) != 0; i++)
        snprintf(uuid + 2 * i, 3, "%02x", info->uuid[i]);
    return json_pack("{so so ss so sI sI sI so ss}", "name", json_text(info->name), "plugin",
                     json_text(tn_device_plugin(device)), "class", class_name(info->device_class), "description",
                     json_text(info->description), "memory_total", (json_int_t)info->memory_total, "memory_free",
                     (json_int_t)info->memory_free, "threads", (json_int_t)info->thread_count, "pci_address",
                     json_text(info->pci_address), "uuid", uuid);
}

static void print_device(const tn_device *device, const tn_device_info *info) {
    printf("  %-11s %-14s ", info->name, tn_device_plugin(device));
    print_safely(stdout, info->description, strlen(info->description), 0);
    if (info->device_class == TN_DEVICE_SOFTWARE)
        puts("; used only when named with -dev");
    else
        printf("; %s free of %s\n", format_size(info->memory_free).text, format_size(info->memory_total).text);
}

static void print_candidate(const tn_candidate_info *info) {
    printf("  %-11s ", info->status);
    print_safely(stdout, info->path, strlen(info->path), 0);
    fputs(*info->reason ? ": " : "", stdout);
    print_safely(stdout, info->reason, strlen(info->reason), 0);
    putchar('\n');
}

tn_status devices_command(job *self, tn_error *error) {
    TN_TRY(open_registry(self, error));
    bool json = self->options.json;
    json_t *devices = json_array(), *plugins = json_array();
    const tn_device *device;
    if (!json)
        puts(tn_registry_device(self->registry, 0) ? "Devices" : "Devices: none");
    for (uint32_t i = 0; (device = tn_registry_device(self->registry, i)); i++) {
        tn_device_info info = {.size = sizeof info};
        if (tn_device_get_info(device, &info, error) != TN_OK)
            say(TN_LOG_WARNING, "%s", error->message);
        else if (json)
            json_push(&devices, device_json(device, &info));
        else
            print_device(device, &info);
    }

    if (!json)
        puts(tn_registry_candidate_count(self->registry) ? "\nPlugins" : "\nPlugins: none found");
    tn_candidate_info info = {.size = sizeof info};
    for (uint32_t i = 0; tn_registry_get_candidate(self->registry, i, &info, NULL) == TN_OK; i++) {
        if (json)
            json_push(&plugins,
                      json_pack("{so so ss so}", "path", json_text(info.path), "name", json_text(info.name),
                                "status", info.status, "reason", json_text(info.reason)));
        else
            print_candidate(&info);
    }
    json_t *all = json_pack("{so so}", "devices", devices, "plugins", plugins);
    if (json)
        return print_json(all, error);
    json_decref(all);
    return TN_OK;
}
