/* How the ranks meet: they compare versions, and the workers offer their devices. */
#include <inttypes.h>
#include <unistd.h>

#include "driver.h"

/* For the cost model: 10 Gbit/s. A measured rate would make the same flags give different plans. */
#define LINK_BYTES_PER_SECOND 1.25e9

static tn__greeting own_greeting(const tn_driver *driver) {
    tn__greeting greeting = {0};
    snprintf(greeting.version, sizeof greeting.version, "Tenon %.24s with the mpi plugin %s, protocol %d",
             driver->job->version, TN_VERSION, TN__PROTOCOL);
    gethostname(greeting.machine, sizeof greeting.machine - 1);
    return greeting;
}

static tn__greeting read_greeting(const tn__message *message) {
    tn__greeting greeting = {0};
    memcpy(&greeting, message->body, tn__least(message->bytes, sizeof greeting));
    greeting.version[sizeof greeting.version - 1] = greeting.machine[sizeof greeting.machine - 1] = '\0';
    return greeting;
}

tn_status tn__describe_local(const tn_local_device *device, tn_device_info *info, tn_error *error) {
    *info = (tn_device_info){.size = sizeof *info};
    TN_TRY(device->table->describe(device->driver, device->index, info, error));
    memcpy(info->name, device->name, sizeof info->name);
    return TN_OK;
}

/* The reference is the same everywhere, and rank 0 has its own. */
void tn__list_devices(tn_driver *driver) {
    tn_local_device device = {.size = sizeof device};
    for (uint32_t i = 0;
         driver->local_count < TN__MOST_DEVICES && driver->job->get_device(driver->host->user, i, &device); i++)
        if (strcmp(device.table->family, "reference") != 0)
            driver->local[driver->local_count++] = device;
}

tn_status tn__answer_hello(tn_driver *driver, const tn__message *request, tn__message **answer, tn_error *error) {
    tn__greeting own = own_greeting(driver);
    tn__name_rank(driver->link, 0, read_greeting(request).machine);
    uint64_t bytes = sizeof own + driver->local_count * sizeof(tn__offer);
    TN_TRY(tn__give(answer, tn__message_create(driver->link, TN__ANSWER, NULL, bytes), error));
    (*answer)->header.words[0] = driver->local_count;
    tn__offer *offer = mempcpy((*answer)->body, &own, sizeof own);
    for (const tn_local_device *device = driver->local; device < driver->local + driver->local_count;
         device++, offer++) {
        const char *variant = device->table->variant;
        *offer = (tn__offer){.identity = device->identity};
        snprintf(offer->plugin, sizeof offer->plugin, "%s%s%s", device->table->family, variant ? "-" : "",
                 variant ? variant : "");
        TN_TRY(tn__describe_local(device, &offer->info, error));
    }
    return TN_OK;
}

/* The driver's text has the identity of the worker's plugin, as what the host remembers of a device goes by it. An
 * address, and a UUID that is made from one, means a card only on its own machine. */
void tn__present(const tn__remote_device *device, tn_device_info *info) {
    const tn__offer *offer = &device->offer;
    snprintf(info->name, sizeof info->name, "rank%u:%.32s", device->rank, offer->info.name);
    snprintf(info->description, sizeof info->description, "%.32s: %.93s", device->machine, offer->info.description);
    snprintf(info->driver, sizeof info->driver, "%.20s %08" PRIx32 "%s%.32s", offer->plugin,
             (uint32_t)offer->identity, *offer->info.driver ? ", " : "", offer->info.driver);
    if (!device->is_near) {
        memset(info->uuid, 0, sizeof info->uuid);
        memset(info->pci_address, 0, sizeof info->pci_address);
    }
    info->size = sizeof *info;
    info->flags = TN_DEVICE_REMOTE;
    info->transfer_bytes_per_second = LINK_BYTES_PER_SECOND;
    info->pipeline_depth = 2;
}

/* Several ranks of a machine may see one card. */
static bool is_offered(const tn_driver *driver, const tn__remote_device *next) {
    static const uint8_t none[sizeof next->offer.info.uuid];
    const uint8_t *uuid = next->offer.info.uuid;
    for (const tn__remote_device *other = driver->remote; other < driver->remote + driver->remote_count; other++)
        if (other->rank != next->rank && strcmp(other->machine, next->machine) == 0 &&
            memcmp(uuid, none, sizeof none) != 0 && memcmp(uuid, other->offer.info.uuid, sizeof none) == 0)
            return true;
    return false;
}

static tn_status take_offers(tn_driver *driver, const tn__greeting *own, const tn__message *answer,
                             tn_error *error) {
    tn__greeting other = read_greeting(answer);
    tn__remote_device device = {.rank = (uint32_t)answer->rank,
                                .is_near = strcmp(own->machine, other.machine) == 0};
    memcpy(device.machine, other.machine, sizeof device.machine);
    tn__name_rank(driver->link, device.rank, other.machine);
    const char *name = tn__rank_name(driver->link, device.rank);
    if (strcmp(own->version, other.version) != 0)
        return TN_FAIL(error, TN_ERROR_JOB_LOST,
                       "%s runs %s, but rank 0 runs %s; install the same on every machine", name, other.version,
                       own->version);
    if (answer->header.words[0] == 0)
        return TN_FAIL(error, TN_ERROR_JOB_LOST, "%s has no device; `tenon devices` there says why", name);
    for (; device.index < answer->header.words[0]; device.index++) {
        uint64_t at = sizeof other + device.index * sizeof device.offer;
        TN_TRY(tn__verdict(answer, at + sizeof device.offer, error));
        memcpy(&device.offer, answer->body + at, sizeof device.offer);
        if (is_offered(driver, &device))
            continue;
        if (driver->remote_count == TN__MOST_DEVICES)
            return TN_FAIL(error, TN_ERROR_JOB_LOST, "with %s there would be over %d devices", name,
                           TN__MOST_DEVICES);
        driver->remote[driver->remote_count++] = device;
    }
    return TN_OK;
}

tn_status tn__meet_workers(tn_driver *driver, tn_error *error) {
    tn__greeting own = own_greeting(driver);
    for (uint32_t rank = 1; rank < driver->job->count; rank++) {
        tn__message *answer;
        tn_status status =
            tn__ask(driver->link, rank, TN__FRONT_DOOR,
                    tn__message_create(driver->link, TN__HELLO, &own, sizeof own), 0, &answer, error);
        if (status == TN_OK)
            status = take_offers(driver, &own, answer, error);
        else if (status != TN_ERROR_JOB_LOST)
            tn_error_prefix(error, tn__rank_name(driver->link, rank));
        tn__message_destroy(driver->link, answer);
        TN_TRY(status);
    }
    return TN_OK;
}
