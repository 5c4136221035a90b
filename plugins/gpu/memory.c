/* Buffers, states and weights. A weight is as the file holds it, in pieces if it is past the largest buffer, or
 * else in the layout of the driver's tuning, to which the device converts it as it arrives. */
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#include "session.h"

/* One thread copies from the page cache at a fraction of the rate of the bus. */
enum { MOST_READERS = 8, LEAST_READ = 1 << 20 };

tn_status tn__allocate(tn_session *session, uint64_t bytes, tn_gpu_memory **memory, tn_error *error) {
    if (bytes > session->largest_buffer)
        return TN_FAIL(error, TN_ERROR_DEVICE_MEMORY, "%" PRIu64 " bytes are past its largest buffer, of %" PRIu64,
                       bytes, session->largest_buffer);
    TN_TRY(tn__open_queue(session, error));
    tn_gpu_memory *made;
    bytes = tn_round_up(bytes ? bytes : 1, TN_BUFFER_ALIGNMENT);
    TN_TRY(tn__note(session, TN__DRIVER->allocate(session->queue, bytes, &made, error), error));
    *memory = made;
    return TN_OK;
}

void tn__release(tn_session *session, tn_gpu_memory **memory) {
    if (!*memory)
        return;
    tn__wait(session, session->issued, TN_FOREVER, NULL);
    TN__DRIVER->release(session->queue, *memory);
    *memory = NULL;
}

tn_status tn__create_buffer(tn_session *session, uint64_t bytes, tn_buffer **buffer, tn_error *error) {
    tn_buffer *made = calloc(1, sizeof *made);
    tn_status status = made ? tn__allocate(session, bytes, &made->memory, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        *buffer = made;
    else
        free(made);
    return status;
}

void tn__destroy_buffer(tn_session *session, tn_buffer *buffer) {
    tn__release(session, &buffer->memory);
    free(buffer);
}

uint64_t tn__piece_length(const tn_value *value, uint64_t largest_buffer) {
    uint64_t bytes = tn_value_bytes(value, NULL);
    if (bytes <= largest_buffer || value->kind == TN_VALUE_TEMPORARY || value->kind == TN_VALUE_INPUT ||
        value->kind == TN_VALUE_OUTPUT)
        return value->dims[0];
    return value->kind == TN_VALUE_WEIGHT && value->rank > 1 && value->rank < 4
               ? largest_buffer / (bytes / value->dims[0])
               : 0;
}

static uint64_t depth_of(const tn_value *value) {
    return value->dims[value->rank - 1];
}

static uint64_t row_count_of(const tn_value *value) {
    return tn_value_rows(value, NULL) * tn_value_width(value) / depth_of(value);
}

static uint64_t packed_bytes(const tn_session *session, const tn_value *value, uint64_t row_count) {
    return tn_gpu_divide_up(row_count, TN_GPU_STRIP_ROWS) * session->traits.tuning->strip_bytes(value);
}

static bool can_pack(const tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count) {
    bool is_multiplied = false;
    for (uint32_t i = 0; i < use_count; i++) {
        tn_op op = tn_graph_node(uses[i].graph, uses[i].node)->op;
        if ((op == TN_OP_MATMUL || op == TN_OP_ROUTED_MATMUL) && uses[i].operand == 1)
            is_multiplied = true;
        else if (op != TN_OP_GATHER_ROWS || value->rank != 2)
            return false;
    }
    return is_multiplied && session->traits.tuning && tn_value_bytes(value, NULL) <= session->largest_buffer &&
           TN_GPU_STRIP_ROWS * tn_type_bytes(value->type, depth_of(value)) <= TN__MOST_STAGED;
}

tn_status tn__lay_out(tn_session *session, const tn_value *value, const tn_use *uses, uint32_t use_count,
                      uint64_t *layout, uint64_t *bytes, tn_error *error) {
    (void)error;
    uint64_t packed =
        can_pack(session, value, uses, use_count) ? packed_bytes(session, value, row_count_of(value)) : 0;
    *layout = packed && packed <= session->largest_buffer ? TN_GPU_PACKED : 0;
    *bytes = *layout ? packed : tn_value_bytes(value, NULL);
    return TN_OK;
}

typedef struct reader {
    const tn_source *source;
    uint64_t offset, bytes;
    uint8_t *to;
    pthread_t thread;
    bool started;
    tn_status status;
    tn_error error;
} reader;

static void *read_share(void *argument) {
    reader *self = argument;
    self->status = self->source->read(self->source->user, self->offset, self->bytes, self->to, &self->error);
    return NULL;
}

static tn_status read_blocks(const tn_source *source, uint64_t block_bytes, uint64_t offset, uint64_t bytes,
                             uint8_t *to, tn_error *error) {
    reader readers[MOST_READERS];
    uint64_t count = 1, done = 0;
    if (bytes > LEAST_READ)
        count = tn__least(tn_gpu_divide_up(bytes, LEAST_READ),
                          tn__least(MOST_READERS, (uint64_t)sysconf(_SC_NPROCESSORS_ONLN)));
    for (uint64_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a supported type has a size */
        uint64_t end = bytes / block_bytes * (i + 1) / count * block_bytes;
        readers[i] = (reader){.source = source, .offset = offset + done, .bytes = end - done, .to = to + done};
        readers[i].started =
            i + 1 < count && pthread_create(&readers[i].thread, NULL, read_share, &readers[i]) == 0;
        if (!readers[i].started)
            read_share(&readers[i]);
        done = end;
    }
    tn_status status = TN_OK;
    for (reader *next = readers; next < readers + count; next++) {
        if (next->started)
            pthread_join(next->thread, NULL);
        if (status == TN_OK && next->status != TN_OK)
            status = TN_FAIL(error, next->status, "%s", next->error.message);
    }
    return status;
}

static tn_status load(tn_session *session, const tn_value *value, const tn_source *source, uint64_t offset,
                      uint64_t bytes, tn_gpu_memory *to, tn_error *error) {
    uint64_t block_bytes = tn_type_describe(value->type).block_bytes;
    /* No work uses a new allocation, but the last rows to be packed may still be read. */
    uint8_t *mapping = tn__mapping(session, to);
    if (mapping && to == session->unpacked)
        TN_TRY(tn__wait(session, session->issued, TN_FOREVER, error));
    if (mapping)
        return read_blocks(source, block_bytes, offset, bytes, mapping, error);
    for (uint64_t done = 0, length; done < bytes; done += length) {
        uint8_t *room;
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a known type has a size */
        length = tn__least(bytes - done, TN__MOST_STAGED / block_bytes * block_bytes);
        TN_TRY(tn__stage(session, length, &room, error));
        TN_TRY(read_blocks(source, block_bytes, offset + done, length, room, error));
        TN_TRY(tn__issue(session, TN__DRIVER->upload(session->queue, (tn_gpu_place){to, done}, room, length, error),
                         NULL, error));
    }
    return TN_OK;
}

static tn_status fill_packed(tn_session *session, const tn_value *value, const tn_source *source,
                             tn_gpu_memory **to, tn_error *error) {
    uint64_t row_count = row_count_of(value), row_bytes = tn_type_bytes(value->type, depth_of(value));
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a row is not empty */
    uint64_t most_rows = TN__MOST_STAGED / row_bytes / TN_GPU_STRIP_ROWS * TN_GPU_STRIP_ROWS;
    TN_TRY(tn__allocate(session, packed_bytes(session, value, row_count), to, error));
    if (!session->unpacked)
        TN_TRY(tn__allocate(session, TN__MOST_STAGED, &session->unpacked, error));
    for (uint64_t row = 0, count; row < row_count; row += count) {
        count = tn__least(row_count - row, most_rows);
        TN_TRY(load(session, value, source, row * row_bytes, count * row_bytes, session->unpacked, error));
        tn_gpu_dispatch dispatch = {
            .places = {
                [REPACK_FROM] = {session->unpacked, 0}, [REPACK_TO] = {*to, packed_bytes(session, value, row)}}};
        session->traits.tuning->repack(value, (uint32_t)count, &dispatch);
        TN_TRY(tn__dispatch(session, &dispatch, error));
    }
    return TN_OK;
}

static tn_status fill_dense(tn_session *session, const tn_value *value, const tn_source *source,
                            uint64_t piece_bytes, tn_resident *resident, tn_error *error) {
    for (uint32_t i = 0; i < resident->piece_count; i++) {
        uint64_t bytes = tn__least(piece_bytes, tn_value_bytes(value, NULL) - i * piece_bytes);
        TN_TRY(tn__allocate(session, bytes, &resident->pieces[i], error));
        tn_gpu_place place = {resident->pieces[i], 0};
        TN_TRY(source ? load(session, value, source, i * piece_bytes, bytes, place.memory, error)
                      : tn__issue(
                            session,
                            TN__DRIVER->zero(session->queue, place, tn_round_up(bytes, TN_BUFFER_ALIGNMENT), error),
                            NULL, error));
    }
    return TN_OK;
}

/* The bytes are on their way when this returns, and whatever uses them is queued behind them. */
tn_status tn__pack(tn_session *session, const tn_value *value, const tn_source *source, tn_resident **resident,
                   tn_error *error) {
    uint64_t length = tn__piece_length(value, session->largest_buffer), bytes = tn_value_bytes(value, NULL);
    if (length == 0)
        return TN_FAIL(error, TN_ERROR_DEVICE_MEMORY, "%" PRIu64 " bytes cannot be split to fit its largest buffer",
                       bytes);
    uint32_t piece_count = tn_gpu_divide_up(value->dims[0], length);
    tn_resident *made = calloc(1, sizeof *made + piece_count * sizeof(tn_gpu_memory *));
    if (!made)
        return TN_FAIL_MEMORY(error);
    made->piece_count = piece_count;
    tn_status status = value->layout == TN_GPU_PACKED
                           ? fill_packed(session, value, source, made->pieces, error)
                           : fill_dense(session, value, source,
                                        piece_count == 1 ? bytes : bytes / value->dims[0] * length, made, error);
    if (status == TN_OK)
        *resident = made;
    else
        tn__destroy_resident(session, made);
    return status;
}

void tn__destroy_resident(tn_session *session, tn_resident *resident) {
    for (uint32_t i = 0; i < resident->piece_count; i++)
        tn__release(session, &resident->pieces[i]);
    free(resident);
}
