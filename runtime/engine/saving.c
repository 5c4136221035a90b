/* The calls that save and restore sequences. Files are mapped, so that a state is never in memory twice. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/context.h"
#include "formats/replace.h"

static tn_status prepare(tn_context *context, tn_error *error) {
    if (!context->knows_origin)
        TN_TRY(tn__context_identify(context, context->origin.model, error));
    context->origin.key_type = context->shape.key_type;
    context->origin.value_type = context->shape.value_type;
    context->knows_origin = true;
    return tn_context_load(context, error);
}

static tn_status measure(tn_context *context, uint32_t id, size_t *bytes, tn_error *error) {
    if (id != TN_ALL_SEQUENCES)
        TN_TRY(tn__settle(context, id, NULL, error));
    for (uint32_t i = 0; id == TN_ALL_SEQUENCES && i < context->sequence_count; i++)
        TN_TRY(tn__settle(context, i, NULL, error));
    TN_TRY(prepare(context, error));
    *bytes = tn__state_bytes(&context->memory, id);
    return TN_OK;
}

static tn_status save(tn_context *context, uint32_t id, void **data, size_t *bytes, tn_error *error) {
    size_t size;
    TN_TRY(measure(context, id, &size, error));
    uint8_t *made = malloc(size);
    tn_status status =
        made ? tn__save(&context->memory, id, &context->origin, made, size, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        *data = made, *bytes = size;
    else
        free(made);
    return status;
}

tn_status tn_sequence_save(tn_context *context, uint32_t sequence, void **data, size_t *bytes, tn_error *error) {
    *data = NULL;
    *bytes = 0;
    TN__RECOVERING(context, 0, error, save(context, sequence, data, bytes, &cause));
}

typedef struct saving {
    tn_context *context;
    uint32_t id;
} saving;

static tn_status fill_file(void *user, int descriptor, const char *path, tn_error *error) {
    const saving *self = user;
    size_t bytes;
    TN_TRY(measure(self->context, self->id, &bytes, error));
    /* Without this, a full disk would be a signal. */
    errno = posix_fallocate(descriptor, 0, (off_t)bytes);
    void *data = errno ? MAP_FAILED : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return tn__refuse_write(path, error);
    tn_status status = tn__save(&self->context->memory, self->id, &self->context->origin, data, bytes, error);
    munmap(data, bytes);
    return status;
}

tn_status tn_sequence_save_file(tn_context *context, uint32_t sequence, const char *path, tn_error *error) {
    TN__RECOVERING(context, 0, error, tn__replace_file(path, fill_file, &(saving){context, sequence}, &cause));
}

static tn_status restore(tn_context *context, uint32_t id, const void *data, size_t bytes, tn_error *error) {
    TN_TRY(id == TN_ALL_SEQUENCES ? TN_OK : tn__check_id(context, id, error));
    TN_TRY(prepare(context, error));
    return tn__restore(&context->memory, id, &context->origin, data, bytes, error);
}

tn_status tn_sequence_restore(tn_context *context, uint32_t sequence, const void *data, size_t bytes,
                              tn_error *error) {
    TN__RECOVERING(context, 0, error, restore(context, sequence, data, bytes, &cause));
}

static tn_status restore_open(tn_context *context, uint32_t id, int descriptor, tn_error *error) {
    struct stat facts;
    if (descriptor < 0 || fstat(descriptor, &facts) != 0)
        return TN_FAIL(error, errno == ENOENT ? TN_ERROR_NOT_FOUND : TN_ERROR_IO, "cannot open: %s",
                       strerror(errno));
    if (!S_ISREG(facts.st_mode) || facts.st_size == 0)
        return TN_FAIL(error, TN_ERROR_FORMAT, "it is not a saved state: it is %s",
                       S_ISREG(facts.st_mode) ? "empty" : "a folder, pipe or device");
    size_t bytes = (size_t)facts.st_size;
    void *data = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return TN_FAIL(error, TN_ERROR_IO, "cannot map: %s", strerror(errno));
    tn_status status = tn_sequence_restore(context, id, data, bytes, error);
    munmap(data, bytes);
    return status;
}

tn_status tn_sequence_restore_file(tn_context *context, uint32_t sequence, const char *path, tn_error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    tn_status status = restore_open(context, sequence, descriptor, error);
    if (descriptor >= 0)
        close(descriptor);
    if (status != TN_OK)
        tn_error_prefix(error, path);
    return status;
}
