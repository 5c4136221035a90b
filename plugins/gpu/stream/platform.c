/* The vendor's library and its cards. */
#include <dlfcn.h>

#include "stream.h"

#define QUOTED(name) #name

/* A header's macro may stand for a later revision of a function, so the name is expanded before it is quoted. */
tn_status load_functions(void *library, vendor_api *api, tn_error *error) {
    const char *missing = NULL;
#define LOAD(field, function)                                                                                      \
    api->field = (__typeof__(api->field))dlsym(library, QUOTED(function));                                         \
    missing = missing || api->field ? missing : QUOTED(function);
    VENDOR_FUNCTIONS(LOAD)
#undef LOAD
    if (missing)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "the " VENDOR_NAME " driver is too old: it lacks %s; update it",
                       missing);
    return TN_OK;
}

bool read_switch(const char *variable, bool usual) {
    const char *value = secure_getenv(variable);
    return value && *value ? strcmp(value, "0") != 0 : usual;
}

tn_status check(const vendor_api *api, vendor_result result, const char *doing, tn_error *error) {
    if (!result)
        return TN_OK;
    tn_status status = vendor_explain(api, result, error);
    tn_error_prefix(error, doing);
    return status;
}

/* A card that cannot be used does not keep the others from it. */
static tn_status find_cards(tn_gpu_platform *self, int device_count, tn_error *error) {
    tn_error refused = {""}, reason;
    for (int i = 0; i < device_count && self->card_count < MOST_CARDS; i++) {
        gpu_card *card = &self->cards[self->card_count];
        *card = (gpu_card){.ordinal = i, .info.size = sizeof card->info, .lock = PTHREAD_MUTEX_INITIALIZER};
        snprintf(card->info.name, sizeof card->info.name, VENDOR_NAME "%d", i);
        if (vendor_describe(self, card, &reason) == TN_OK) {
            self->card_count++;
        } else {
            tn_error_prefix(&reason, card->info.name);
            tn_error_append(&refused, "; ", reason.message);
        }
    }
    if (!self->card_count)
        return *refused.message ? TN_FAIL(error, TN_ERROR_UNSUPPORTED, "%s", refused.message)
                                : TN_FAIL(error, TN_ERROR_NOT_FOUND, "no device");
    if (*refused.message)
        self->host->log(self->host->user, TN_LOG_WARNING, refused.message);
    return TN_OK;
}

tn_status platform_start(const tn_host *host, tn_gpu_platform **platform, uint32_t *device_count, tn_error *error) {
    tn_gpu_platform *self = calloc(1, sizeof *self);
    if (!self)
        return TN_FAIL_MEMORY(error);
    self->host = host;
    self->profiles = read_switch(VENDOR_PROFILE_SWITCH, false);
    int count = 0;
    tn_status status = vendor_start(self, &count, error);
    if (status == TN_OK)
        status = find_cards(self, count, error);
    if (status != TN_OK) {
        platform_stop(self);
        return status;
    }
    *platform = self;
    *device_count = self->card_count;
    return TN_OK;
}

/* The library stays loaded, since it leaves threads behind. */
void platform_stop(tn_gpu_platform *platform) {
    const vendor_api *api = &platform->api;
    for (gpu_card *card = platform->cards; card < platform->cards + platform->card_count; card++) {
        if (card->is_open) {
            api->enter(card->context);
            for (uint32_t i = 0; i < tn_gpu_module_count; i++)
                if (card->modules[i])
                    api->unload_module(card->modules[i]);
            vendor_close(api, card);
        }
        free(card->modules);
    }
    vendor_stop(platform);
    free(platform);
}

tn_status platform_describe(tn_gpu_platform *platform, uint32_t device, tn_device_info *info, tn_gpu_traits *traits,
                            tn_error *error) {
    (void)error;
    const gpu_card *card = &platform->cards[device];
    uint64_t free_bytes = vendor_free_bytes(platform, card);
    *info = card->info;
    *traits = card->traits;
    info->memory_free = free_bytes < info->memory_total ? free_bytes : info->memory_total;
    info->largest_buffer = info->memory_total / 256 * 256;
    return TN_OK;
}
