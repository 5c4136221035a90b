/* How a plugin must describe itself, refuse memory and order its work. */
#include <inttypes.h>

#include "conformance/rules.h"

#define REQUIRE(condition, ...)                                                                                    \
    do {                                                                                                           \
        if (!(condition))                                                                                          \
            return TN_FAIL(error, TN_ERROR_INVALID, __VA_ARGS__);                                                  \
    } while (0)

#define IS_TERMINATED(text) (memchr(text, 0, sizeof(text)) != NULL)

static tn_status description(const tn__target *target, tn_error *error) {
    const tn_device_info *info = &target->info;
    REQUIRE(target->table.family && *target->table.family && target->table.version,
            "the table lacks a family or a version");
    REQUIRE(IS_TERMINATED(info->name) && IS_TERMINATED(info->description) && IS_TERMINATED(info->pci_address) &&
                IS_TERMINATED(info->driver),
            "a string of tn_device_info has no terminator");
    REQUIRE(*info->name && !strpbrk(info->name, ", ="),
            "the name of a device must be one word that flags can hold");
    REQUIRE(info->device_class >= TN_CLASS_DISCRETE && info->device_class <= TN_CLASS_SOFTWARE,
            "the device's class is %u", info->device_class);
    REQUIRE(info->memory_free <= info->memory_total, "more memory is free than the device has");
    return TN_OK;
}

/* As an earlier host would ask, and a later one. */
static tn_status sized_info(const tn__target *target, tn_error *error) {
    enum { UNTOUCHED = 0xa5 };
    static const uint32_t sizes[] = {offsetof(tn_device_info, description), offsetof(tn_device_info, driver),
                                     sizeof(tn_device_info) + 512};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        union {
            tn_device_info info;
            uint8_t bytes[sizeof(tn_device_info) + 1024];
        } room;
        memset(&room, UNTOUCHED, sizeof room);
        room.info.size = sizes[i];
        TN_TRY(tn__called("describe", target->table.describe(target->driver, target->device, &room.info, error),
                          error));
        for (size_t at = sizes[i]; at < sizeof room; at++)
            REQUIRE(room.bytes[at] == UNTOUCHED,
                    "`describe` wrote byte %zu of a tn_device_info of %u; use tn_copy_sized()", at, sizes[i]);
        REQUIRE(room.info.size == sizes[i], "`describe` changed the size of a tn_device_info from %u to %u",
                sizes[i], room.info.size);
        REQUIRE(sizes[i] < sizeof(tn_device_info) || room.bytes[sizes[i] - 1] == 0,
                "`describe` did not zero the fields that it does not know; use tn_copy_sized()");
    }
    return TN_OK;
}

/* The larger two wrap round if a header or an alignment is added carelessly. */
static tn_status absurd_buffer(const tn__target *target, tn_error *error) {
    static const uint64_t sizes[] = {UINT64_C(1) << 60, UINT64_MAX - (1u << 20), UINT64_MAX};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        tn_buffer *buffer = NULL;
        tn_error reason = {""};
        tn_status status = target->table.create_buffer(target->session, sizes[i], &buffer, &reason);
        /* A buffer that was granted is left alone: destroying it would free memory that it never had. */
        REQUIRE(status == TN_ERROR_DEVICE_MEMORY || status == TN_ERROR_HOST_MEMORY,
                "`create_buffer` gave status %d for %" PRIu64 " bytes; it must say that it is out of memory",
                status, sizes[i]);
        REQUIRE(*reason.message, "`create_buffer` failed without a message");
    }
    return TN_OK;
}

static tn_status unknown_extension(const tn__target *target, tn_error *error) {
    const void *(*extension)(const char *, uint32_t) = target->table.extension;
    REQUIRE(!extension || !extension("tenon.no-such-extension", 1), "`extension` gave a table for an unknown name");
    REQUIRE(!extension || !extension(TN_EXTENSION_LIMITS, UINT32_MAX),
            "`extension` gave a table for an unknown revision");
    return TN_OK;
}

enum { BUFFER_BYTES = 4096, LAYERS = 8 };

typedef struct transfer {
    const tn__target *target;
    tn_buffer *buffers[2];
    tn__queue queue;
    uint8_t sent[LAYERS][BUFFER_BYTES], expected[BUFFER_BYTES], received[BUFFER_BYTES];
} transfer;

/* Each upload covers the middle of the one before, so that only the right order gives the right bytes. */
static tn_status upload_layers(transfer *self, tn_error *error) {
    uint64_t random = 1;
    for (uint32_t layer = 0; layer < LAYERS; layer++) {
        uint32_t offset = layer * TN_BUFFER_ALIGNMENT, bytes = BUFFER_BYTES - 2 * offset;
        for (uint32_t i = 0; i < bytes; i++)
            self->expected[offset + i] = self->sent[layer][i] = (uint8_t)tn__random_below(&random, 256);
        TN_TRY(TN__SUBMIT(self->target, &self->queue, upload, self->buffers[0], offset, self->sent[layer], bytes));
    }
    return TN_OK;
}

static tn_status download_and_compare(transfer *self, tn_buffer *from, uint32_t offset, tn_error *error) {
    uint32_t bytes = BUFFER_BYTES - offset;
    TN_TRY(TN__SUBMIT(self->target, &self->queue, download, self->received, from, offset, bytes));
    TN_TRY(tn__queue_finish(self->target, &self->queue, TN_OK, error));
    for (uint32_t i = 0; i < bytes; i++)
        REQUIRE(self->received[i] == self->expected[offset + i], "byte %u of a buffer: got %u, expected %u",
                offset + i, self->received[i], self->expected[offset + i]);
    return TN_OK;
}

static tn_status try_tickets(transfer *self, tn_error *error) {
    const tn__target *target = self->target;
    TN_TRY(upload_layers(self, error));
    tn_ticket upload = self->queue.last;
    tn_status polled = target->table.wait ? TN__CALL(target, wait, upload, 0) : TN_OK;
    if (polled != TN_OK && polled != TN_ERROR_TIMEOUT)
        return polled;
    TN_TRY(download_and_compare(self, self->buffers[0], 0, error));
    TN_TRY(download_and_compare(self, self->buffers[0], TN_BUFFER_ALIGNMENT, error));
    if (!target->table.wait)
        return TN_OK;
    /* A ticket needs no release, so it can be asked about again. */
    TN_TRY(TN__CALL(target, wait, 0, 0));
    TN_TRY(TN__CALL(target, wait, upload, 0));
    TN_TRY(TN__CALL(target, wait, self->queue.last, 0));
    uint64_t begin = 0, end = 0;
    if (target->table.time && self->queue.last)
        TN_TRY(TN__CALL(target, time, self->queue.last, &begin, &end));
    REQUIRE(begin <= end, "`time` says that work ended before it began");
    return TN_OK;
}

/* The work may be too far along to stop. Either way it ends, and the session goes on. */
static tn_status try_cancel(transfer *self, tn_error *error) {
    const tn__target *target = self->target;
    TN_TRY(TN__SUBMIT(target, &self->queue, upload, self->buffers[0], 0, self->expected, BUFFER_BYTES));
    if (target->table.cancel && self->queue.last)
        target->table.cancel(target->session, self->queue.last);
    tn_status status = tn__queue_finish(target, &self->queue, TN_OK, error);
    if (status != TN_OK && status != TN_ERROR_CANCELLED)
        return status;
    self->queue = (tn__queue){0};
    TN_TRY(upload_layers(self, error));
    return download_and_compare(self, self->buffers[0], 0, error);
}

static tn_status try_copy(transfer *self, tn_error *error) {
    const tn__target *target = self->target;
    if (!target->table.copy)
        return TN_OK;
    TN_TRY(upload_layers(self, error));
    TN_TRY(tn__queue_finish(target, &self->queue, TN_OK, error));
    uint32_t to = 2 * TN_BUFFER_ALIGNMENT, from = TN_BUFFER_ALIGNMENT;
    TN_TRY(TN__SUBMIT(target, &self->queue, copy, self->buffers[1], to, self->buffers[0], from, BUFFER_BYTES - to));
    memmove(self->expected + to, self->expected + from, BUFFER_BYTES - to);
    return download_and_compare(self, self->buffers[1], to, error);
}

static tn_status with_buffers(const tn__target *target, tn_status (*work)(transfer *, tn_error *),
                              tn_error *error) {
    transfer self = {.target = target};
    tn_status status = TN_OK;
    size_t count = 0;
    while (count < 2 && (status = TN__CALL(target, create_buffer, BUFFER_BYTES, &self.buffers[count])) == TN_OK)
        count++;
    if (status == TN_OK)
        status = tn__queue_finish(target, &self.queue, work(&self, error), error);
    while (count)
        target->table.destroy_buffer(target->session, self.buffers[--count]);
    return status;
}

static tn_status tickets(const tn__target *target, tn_error *error) {
    return with_buffers(target, try_tickets, error);
}

static tn_status cancel(const tn__target *target, tn_error *error) {
    return with_buffers(target, try_cancel, error);
}

static tn_status copy(const tn__target *target, tn_error *error) {
    return with_buffers(target, try_copy, error);
}

const tn__rule tn__device_rules[] = {
    {"description", .of_device = description},
    {"sized-info", .of_device = sized_info},
    {"absurd-buffer", .of_device = absurd_buffer},
    {"unknown-extension", .of_device = unknown_extension},
    {"tickets", .of_device = tickets},
    {"cancel", .of_device = cancel},
    {"copy", .of_device = copy},
    {0},
};
