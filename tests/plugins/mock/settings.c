/* From "key=value,key=value" to a device's settings. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "mock.h"

static bool parse_number(const char *text, uint64_t *number) {
    if (!text || !isdigit((unsigned char)*text))
        return false;
    static const char units[] = "KMG";
    char *end;
    *number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    if (unit)
        *number <<= 10 * (unit - units + 1);
    return !end[unit != NULL];
}

static bool parse_real(const char *text, double *real) {
    char *end;
    *real = strtod(text, &end);
    return end != text && !*end;
}

static bool parse_text(const char *text, char *to, size_t capacity) {
    return (size_t)snprintf(to, capacity, "%s", text) < capacity;
}

static bool parse_op(const char *text, tn_op *op) {
    for (*op = 1; *op < 64; ++*op)
        if (strcasecmp(text, tn_op_name(*op)) == 0)
            return true;
    return false;
}

static bool parse_type(const char *text, uint64_t *type) {
    for (*type = 0; *type < 256; ++*type)
        if (tn_type_describe(*type).name && strcasecmp(text, tn_type_describe(*type).name) == 0)
            return true;
    return false;
}

static bool parse_class(const char *text, tn_device_info *info) {
    static const char *const names[] = {"discrete", "integrated", "cpu", "software"};
    static const uint32_t flags[] = {0, TN_DEVICE_HOST_MEMORY, TN_DEVICE_HOST_MEMORY | TN_DEVICE_IN_PLACE, 0};
    for (uint32_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(text, names[i]) == 0) {
            info->device_class = TN_CLASS_DISCRETE + i;
            info->flags = flags[i];
            return true;
        }
    return false;
}

/* Dashes are passed over, and missing digits at the end are zero. */
static bool parse_uuid(const char *text, uint8_t uuid[16]) {
    for (unsigned digit = 0; *text; text++) {
        if (*text == '-')
            continue;
        if (!isxdigit((unsigned char)*text) || digit == 32)
            return false;
        uuid[digit / 2] |= strtoul((char[]){*text, '\0'}, NULL, 16) << (digit % 2 ? 0 : 4);
        digit++;
    }
    return true;
}

static bool parse_subset(char *text, uint64_t *declined) {
    uint64_t seed, percent;
    if (!parse_number(strsep(&text, ":"), &seed) || !parse_number(text, &percent))
        return false;
    for (tn_op op = 1; op < 64; op++)
        *declined |= (uint64_t)(mix(seed, op) % 100 >= percent) << op;
    return true;
}

static bool parse_declined(char *text, uint64_t *declined) {
    for (tn_op op; text; *declined |= 1ull << op)
        if (!parse_op(strsep(&text, "+"), &op))
            return false;
    return true;
}

static bool parse_setting(const char *key, char *text, device_settings *to) {
    tn_device_info *info = &to->info;
#define KEY(name, parsed)                                                                                          \
    if (strcmp(key, name) == 0)                                                                                    \
    return (parsed)
    KEY("memory", parse_number(text, &info->memory_total));
    KEY("really", parse_number(text, &to->really));
    KEY("largest", parse_number(text, &info->largest_buffer));
    KEY("class", parse_class(text, info));
    KEY("uuid", parse_uuid(text, info->uuid));
    KEY("pci", parse_text(text, info->pci_address, sizeof info->pci_address));
    KEY("driver", parse_text(text, info->driver, sizeof info->driver));
    KEY("bandwidth", parse_real(text, &info->bytes_per_second));
    KEY("compute", parse_real(text, &info->operations_per_second));
    KEY("transfer", parse_real(text, &info->transfer_bytes_per_second));
    KEY("ops", parse_subset(text, &to->declined));
    KEY("decline", parse_declined(text, &to->declined));
    KEY("nostream", parse_number(text, &to->nostream));
    KEY("async", parse_number(text, &to->async));
    KEY("seed", parse_number(text, &to->seed));
    KEY("delay", parse_number(text, &to->delay));
    KEY("meet", parse_number(text, &to->meet));
    KEY("wrong", parse_op(strsep(&text, ":"), &to->wrong) && (!text || parse_type(text, &to->wrong_type)));
    KEY("die", parse_number(text, &to->die));
    KEY("die_above", parse_number(text, &to->die_above));
    KEY("die_at_position", parse_number(text, &to->die_at_position));
    KEY("fail", parse_text(strsep(&text, ":"), to->failing_call, sizeof to->failing_call) &&
                    parse_number(text, &to->failing_number));
    KEY("again", parse_number(text, &to->again));
    KEY("crash", parse_op(text, &to->crash));
    KEY("hang", parse_op(text, &to->hang));
    KEY("compiling", parse_number(text, &to->compiling));
#undef KEY
    return false;
}

tn_status parse_settings(char *text, device_settings *settings, tn_error *error) {
    *settings = (device_settings){.info = {.size = sizeof settings->info,
                                           .device_class = TN_CLASS_DISCRETE,
                                           .description = "A device for tests",
                                           .memory_total = 16ull << 30},
                                  .really = NEVER,
                                  .async = 1,
                                  .die_at_position = NEVER,
                                  .wrong_type = NEVER};
    while (text) {
        char *value = strsep(&text, ",");
        const char *key = strsep(&value, "=");
        if (*key && (!value || !parse_setting(key, value, settings)))
            return TN_FAIL(error, TN_ERROR_INVALID, "the setting \"%s\" is unknown or malformed; see mock.h", key);
    }
    if (!settings->info.largest_buffer)
        settings->info.largest_buffer = settings->info.memory_total;
    return TN_OK;
}
