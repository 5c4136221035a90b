#include "idle_gpus.h"
#include "job.h"

static const char *class_name(tn_device_class device_class) {
    return device_class == TN_CLASS_DISCRETE     ? "discrete"
           : device_class == TN_CLASS_INTEGRATED ? "integrated"
           : device_class == TN_CLASS_CPU        ? "cpu"
                                                 : "software";
}

typedef struct uuid_text {
    char text[33];
} uuid_text;

static uuid_text format_uuid(const tn_device_info *info) {
    uuid_text uuid = {""};
    static const uint8_t none[sizeof info->uuid];
    for (size_t i = 0; i < sizeof info->uuid && memcmp(info->uuid, none, sizeof none) != 0; i++)
        snprintf(uuid.text + 2 * i, 3, "%02x", info->uuid[i]);
    return uuid;
}

static const char *original_name(const tn_device *device) {
    const tn_device *original = tn_device_duplicate_of(device);
    return original ? tn_device_name(original) : "";
}

static json_t *device_json(const tn_device *device, const tn_device_info *info) {
    return json_pack("{so so ss so sI sI sI so ss so so}", "name", json_text(info->name), "plugin",
                     json_text(tn_device_plugin(device)), "class", class_name(info->device_class), "description",
                     json_text(info->description), "memory_total", (json_int_t)info->memory_total, "memory_free",
                     (json_int_t)info->memory_free, "threads", (json_int_t)info->thread_count, "pci_address",
                     json_text(info->pci_address), "uuid", format_uuid(info).text, "driver",
                     json_text(info->driver), "duplicate_of", json_text(original_name(device)));
}

/* Prints nothing if there is no text. */
static void print_field(const char *before, const char *text, size_t width) {
    fputs(*text ? before : "", stdout);
    print_safely(stdout, text, strlen(text), width);
}

static size_t name_width(const tn_registry *registry) {
    size_t width = 11;
    const tn_device *device;
    for (uint32_t i = 0; (device = tn_registry_device(registry, i)); i++)
        width = strlen(tn_device_name(device)) > width ? strlen(tn_device_name(device)) : width;
    return width;
}

static void print_device(const tn_device *device, const tn_device_info *info, size_t width) {
    print_field("  ", info->name, width);
    print_field(" ", tn_device_plugin(device), 14);
    print_field(" ", info->description, 0);
    if (info->device_class != TN_CLASS_SOFTWARE)
        printf("; %s free of %s", tn_format_size(info->memory_free).text, tn_format_size(info->memory_total).text);
    print_field("; duplicate of ", original_name(device), 0);
    puts(info->device_class == TN_CLASS_SOFTWARE || *original_name(device) ? "; used only when named with -dev"
                                                                           : "");

    uuid_text uuid = format_uuid(info);
    if (info->device_class >= TN_CLASS_CPU && !*info->driver && !*info->pci_address && !*uuid.text)
        return;
    printf("%*s%s", (int)width + 18, "", class_name(info->device_class));
    print_field(", driver ", info->driver, 0);
    print_field(", PCI ", info->pci_address, 0);
    print_field(", UUID ", uuid.text, 0);
    putchar('\n');
}

static void print_candidate(const tn_candidate_info *info) {
    printf("  %-11s ", info->status);
    print_safely(stdout, info->path, strlen(info->path), 0);
    print_field(": ", info->reason, 0);
    putchar('\n');
}

tn_status devices_command(job *self, tn_error *error) {
    TN_TRY(survey_registry(self, error));
    bool json = self->options.json;
    json_t *devices = json_array(), *plugins = json_array(), *missing = json_array();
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
            print_device(device, &info, name_width(self->registry));
    }

    tn_candidate_info info = {.size = sizeof info};
    if (!json)
        puts(tn_registry_get_candidate(self->registry, 0, &info, NULL) == TN_OK ? "\nPlugins"
                                                                                : "\nPlugins: none found");
    for (uint32_t i = 0; tn_registry_get_candidate(self->registry, i, &info, NULL) == TN_OK; i++) {
        if (json)
            json_push(&plugins,
                      json_pack("{so so ss so}", "path", json_text(info.path), "name", json_text(info.name),
                                "status", info.status, "reason", json_text(info.reason)));
        else
            print_candidate(&info);
    }

    idle_gpu gpus[TN_MAX_DEVICES];
    for (uint32_t i = 0, count = find_idle_gpus(self->registry, gpus); i < count; i++) {
        if (json)
            json_push(&missing, json_pack("{so ss ss}", "pci_address", json_text(gpus[i].pci_address), "vendor",
                                          gpus[i].vendor, "plugin", gpus[i].plugin));
        else
            printf("%s  %s\n", i ? "" : "\nMissing plugins\n", advise_on(&gpus[i]).message);
    }
    json_t *all = json_pack("{so so so}", "devices", devices, "plugins", plugins, "missing", missing);
    if (json)
        return print_json(all, error);
    json_decref(all);
    return TN_OK;
}
