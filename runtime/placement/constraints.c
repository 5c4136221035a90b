#include "placement/constraints.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <math.h>
#include <pcre2.h>
#include <stdlib.h>
#include <strings.h>

#define MOST_OVERRIDES 4096

static bool names_cpu(const char *names) {
    for (const char *name = names; name && *name; name += strspn(name, ", ")) {
        size_t length = strcspn(name, ", ");
        if (length == 3 && strncasecmp(name, "cpu", 3) == 0)
            return true;
        name += length;
    }
    return false;
}

static tn_status select_devices(const tn_registry *registry, const char *names, tn__constraints *self,
                                tn_error *error) {
    tn_device *devices[TN_MAX_DEVICES];
    uint32_t count;
    TN_TRY(tn_registry_select(registry, names, devices, TN_MAX_DEVICES, &count, error));
    self->cpu_is_peer = names_cpu(names);
    for (uint32_t i = 0; i < count; i++) {
        tn_device_info info = {.size = sizeof info};
        TN_TRY(tn_device_get_info(devices[i], &info, error));
        bool is_other_cpu = info.device_class == TN_CLASS_CPU && info.flags & TN_DEVICE_REMOTE;
        bool is_cpu = info.device_class == TN_CLASS_CPU && !is_other_cpu && self->cpu == TN_NO_DEVICE;
        if (is_other_cpu && self->flags & TN_CONTEXT_REQUIRE_GPU)
            continue;
        self->cpu_is_peer |= is_other_cpu && (!names || !*names);
        self->cpu = is_cpu ? self->device_count : self->cpu;
        self->devices[self->device_count++] = (tn__candidate_device){
            .device = devices[i], .is_gpu = !is_cpu, .info = info, .cap = TN__UNSET, .margin = TN__UNSET};
    }
    return TN_OK;
}

static tn_status find_device(const tn__constraints *self, const char *flag, const char *name, size_t length,
                             uint32_t *index, tn_error *error) {
    tn_error known = {""};
    for (*index = 0; *index < self->device_count; ++*index) {
        const char *candidate = tn_device_name(self->devices[*index].device);
        if (strlen(candidate) == length && strncasecmp(candidate, name, length) == 0)
            return TN_OK;
        tn_error_append(&known, ", ", candidate);
    }
    return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s: there is no device \"%.*s\" among those in use: %s", flag,
                   (int)length, name, known.message);
}

static tn_status parse_gpu_layers(const char *text, tn__constraints *self, tn_error *error) {
    self->gpu_layers = UINT32_MAX;
    if (!text || strcasecmp(text, "auto") == 0 || strcmp(text, "-1") == 0)
        return TN_OK;
    self->layers_pinned = true;
    if (strcasecmp(text, "all") == 0)
        return TN_OK;
    if (!*text || text[strspn(text, "0123456789")])
        return TN_FAIL(error, TN_ERROR_INVALID, "-ngl: \"%s\" is not a number of layers, \"all\" or \"auto\"",
                       text);
    self->gpu_layers = strlen(text) < 10 ? (uint32_t)strtoul(text, NULL, 10) : UINT32_MAX;
    return TN_OK;
}

/* Digits with an optional fraction, whatever the locale. NaN if there are none. */
static double parse_decimal(const char **text) {
    double value = 0, scale = 1;
    const char *start = *text, *at = start;
    for (; *at >= '0' && *at <= '9'; at++)
        value = 10 * value + (*at - '0');
    if (*at == '.')
        for (start++, at++; *at >= '0' && *at <= '9'; at++)
            value += (*at - '0') * (scale /= 10);
    *text = at;
    return at > start && value < 1e15 ? value : NAN;
}

/* The CPU has a share only as a peer: `-ts 1,1` on a machine with one GPU must not put half on the CPU. */
static tn_status parse_shares(const char *text, tn__constraints *self, tn_error *error) {
    uint32_t room = self->device_count - (self->cpu != TN_NO_DEVICE && !self->cpu_is_peer);
    double total = 0;
    const char *at = text;
    for (uint32_t i = 0; i == 0 || *at++; i++) {
        at += strspn(at, " ");
        double share = parse_decimal(&at);
        if (isnan(share) || (*at && *at != ',' && *at != '/'))
            return TN_FAIL(error, TN_ERROR_INVALID, "-ts: \"%s\" is not a list of proportions, such as 3,1", text);
        if (i >= room && share > 0)
            return TN_FAIL(error, TN_ERROR_INVALID,
                           "-ts: \"%s\" has more proportions than the %u device%s to share among; "
                           "see `tenon devices`, and name the CPU in -dev to give it one",
                           text, room, room == 1 ? "" : "s");
        if (i < room)
            self->devices[i].share = share;
        total += share;
    }
    self->has_shares = total > 0;
    return TN_OK;
}

/* A number of mebibytes, or of the unit that follows it. */
static tn_status parse_size(const char *flag, const char *text, size_t length, uint64_t *bytes, tn_error *error) {
    static const char *const units[] = {"B", "K",  "KB",  "KiB", "M",  "MB", "MiB",
                                        "G", "GB", "GiB", "T",   "TB", "TiB"};
    const char *at = text;
    double value = parse_decimal(&at);
    at += strspn(at, " ");
    size_t rest = (size_t)(text + length - at);
    int power = rest ? -1 : 2;
    for (int i = 0; i < (int)(sizeof units / sizeof *units); i++)
        if (strlen(units[i]) == rest && strncasecmp(units[i], at, rest) == 0)
            power = (i + 2) / 3;
    value = ldexp(value, 10 * power);
    if (power < 0 || !(value < 0x1p62))
        return TN_FAIL(error, TN_ERROR_INVALID, "%s: \"%.*s\" is not a size, such as 512M or 7.5G", flag,
                       (int)length, text);
    *bytes = (uint64_t)value;
    return TN_OK;
}

static tn_status parse_caps(const char *text, tn__constraints *self, tn_error *error) {
    for (const char *item = text + strspn(text, ", "); *item; item += strspn(item, ", ")) {
        size_t length = strcspn(item, ","), name_length = strcspn(item, "=,");
        uint32_t device;
        if (name_length == length)
            return TN_FAIL(error, TN_ERROR_INVALID, "--device-memory: \"%.*s\" is not of the form DEVICE=SIZE",
                           (int)length, item);
        TN_TRY(find_device(self, "--device-memory", item, name_length, &device, error));
        TN_TRY(parse_size("--device-memory", item + name_length + 1, length - name_length - 1,
                          &self->devices[device].cap, error));
        item += length;
    }
    return TN_OK;
}

/* One size for each device in order; the last goes for the rest as well. */
static tn_status parse_margins(const char *text, tn__constraints *self, tn_error *error) {
    uint32_t device = 0;
    for (const char *item = text; device == 0 || *item++; device++) {
        size_t length = strcspn(item, ",");
        uint64_t margin;
        TN_TRY(parse_size("--fit-target", item, length, &margin, error));
        for (uint32_t i = device; i < self->device_count; i++)
            self->devices[i].margin = margin;
        item += length;
    }
    return TN_OK;
}

static tn_status add_override(const char *item, size_t pattern_length, size_t length, tn__constraints *self,
                              tn_error *error) {
    if (self->override_count == MOST_OVERRIDES)
        return TN_FAIL(error, TN_ERROR_INVALID, "-ot: there may be at most %d patterns", MOST_OVERRIDES);
    tn__override *grown = realloc(self->overrides, (self->override_count + 1) * sizeof *grown);
    if (!grown)
        return TN_FAIL_MEMORY(error);
    self->overrides = grown;
    tn__override *next = &grown[self->override_count++];
    int failure;
    PCRE2_SIZE offset;
    *next = (tn__override){.text = strndup(item, length),
                           .pattern = pcre2_compile((PCRE2_SPTR)item, pattern_length, 0, &failure, &offset, NULL)};
    if (!next->text)
        return TN_FAIL_MEMORY(error);
    if (!next->pattern) {
        PCRE2_UCHAR cause[160];
        pcre2_get_error_message(failure, cause, sizeof cause);
        return TN_FAIL(error, TN_ERROR_INVALID, "-ot: the pattern \"%.*s\" is malformed at character %zu: %s",
                       (int)pattern_length, item, (size_t)offset, (const char *)cause);
    }
    return find_device(self, "-ot", item + pattern_length + 1, length - pattern_length - 1, &next->device, error);
}

/* A pattern may hold commas, as in {1,2}, so an item ends at the first comma after its "=". */
static tn_status parse_overrides(const char *text, tn__constraints *self, tn_error *error) {
    if (!(self->match = pcre2_match_data_create(1, NULL)))
        return TN_FAIL_MEMORY(error);
    for (const char *item = text + strspn(text, ", "); *item; item += strspn(item, ", ")) {
        size_t length = strcspn(item, "=");
        if (length == 0 || !item[length])
            return TN_FAIL(error, TN_ERROR_INVALID, "-ot: \"%s\" is not of the form PATTERN=DEVICE", item);
        length += strcspn(item + length, ",");
        TN_TRY(add_override(item, (size_t)((const char *)memrchr(item, '=', length) - item), length, self, error));
        item += length;
    }
    return TN_OK;
}

tn_status tn__constraints_parse(const tn_registry *registry, const tn_context_options *options,
                                tn__constraints *constraints, tn_error *error) {
    tn__constraints *self = constraints;
    *self = (tn__constraints){
        .cpu = TN_NO_DEVICE, .cpu_expert_layers = options->cpu_expert_layers, .flags = options->flags};
    TN_TRY(select_devices(registry, options->devices, self, error));
    TN_TRY(parse_gpu_layers(options->gpu_layers, self, error));
    if (options->tensor_split)
        TN_TRY(parse_shares(options->tensor_split, self, error));
    if (options->device_memory)
        TN_TRY(parse_caps(options->device_memory, self, error));
    if (options->fit_target)
        TN_TRY(parse_margins(options->fit_target, self, error));
    if (options->overrides)
        TN_TRY(parse_overrides(options->overrides, self, error));
    if (self->cpu == TN_NO_DEVICE && (self->cpu_expert_layers || self->flags & TN_CONTEXT_CACHE_ON_CPU))
        return TN_FAIL(error, TN_ERROR_NOT_FOUND, "%s needs a CPU plugin, and none is loaded",
                       self->cpu_expert_layers ? "--cpu-moe" : "-nkvo");
    return TN_OK;
}

void tn__constraints_release(tn__constraints *constraints) {
    for (uint32_t i = 0; i < constraints->override_count; i++) {
        free(constraints->overrides[i].text);
        pcre2_code_free(constraints->overrides[i].pattern);
    }
    free(constraints->overrides);
    pcre2_match_data_free(constraints->match);
}

static uint32_t renumber(uint32_t index, uint32_t dropped) {
    return index == dropped ? TN_NO_DEVICE : index - (index > dropped && index != TN_NO_DEVICE);
}

void tn__constraints_drop(tn__constraints *constraints, uint32_t device) {
    tn__constraints *self = constraints;
    memmove(self->devices + device, self->devices + device + 1,
            (--self->device_count - device) * sizeof *self->devices);
    self->cpu = renumber(self->cpu, device);
    for (uint32_t i = 0; i < self->override_count; i++)
        self->overrides[i].device = renumber(self->overrides[i].device, device);
    self->layers_pinned = self->has_shares = false;
}

/* What follows an @ tells the slices of one tensor apart. */
bool tn__override_matches(const tn__constraints *constraints, uint32_t index, const char *name) {
    return pcre2_match(constraints->overrides[index].pattern, (PCRE2_SPTR)name, strcspn(name, "@"), 0, 0,
                       constraints->match, NULL) >= 0;
}

const tn__override *tn__find_override(const tn__constraints *constraints, const char *name) {
    for (uint32_t i = 0; i < constraints->override_count; i++)
        if (constraints->overrides[i].device != TN_NO_DEVICE && tn__override_matches(constraints, i, name))
            return &constraints->overrides[i];
    return NULL;
}
