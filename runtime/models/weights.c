#include "models/weights.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <tenon/half.h>

#include "quantize/quantize.h"

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static tn_status read_file(const tn__weight *weight, const tn__tensor *tensor, uint64_t offset, uint64_t count,
                           void *to, tn_error *error) {
    tn_status status = tn__file_read(tensor->file, tensor->offset + offset, count, to, error);
    if (status != TN_OK)
        *weight->read_failed = true;
    return status;
}

static uint64_t rows_bytes(const tn__weight *weight, uint64_t count) {
    return tn_type_bytes(weight->tensor->type, count * weight->row_length);
}

static tn_status read_stored(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const tn__weight *weight = user;
    return read_file(weight, weight->tensor, rows_bytes(weight, weight->first_row) + offset, count, to, error);
}

/* What was last read of a tensor. Short runs would otherwise take a system call each. */
typedef struct window {
    const tn__tensor *tensor;
    uint64_t start, end;
    uint8_t bytes[32768];
} window;

static tn_status read_through(const tn__weight *weight, window *seen, const tn__tensor *tensor, uint64_t offset,
                              uint64_t count, void *to, tn_error *error) {
    if (!weight->run || count > sizeof seen->bytes / 8)
        return read_file(weight, tensor, offset, count, to, error);
    if (seen->tensor != tensor || offset < seen->start || offset + count > seen->end) {
        seen->tensor = tensor;
        seen->start = offset;
        seen->end = least(offset + sizeof seen->bytes, tensor->bytes);
        TN_TRY(read_file(weight, tensor, offset, seen->end - offset, seen->bytes, error));
    }
    memcpy(to, seen->bytes + (offset - seen->start), count);
    return TN_OK;
}

static tn_status read_stacked(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const tn__weight *weight = user;
    uint64_t run = weight->run ? weight->run : weight->row_count, each = rows_bytes(weight, run);
    window seen;
    seen.tensor = weight->tensor;
    seen.start = seen.end = 0;
    for (uint64_t done = 0, piece; done < count; done += piece) {
        uint64_t row = (offset + done) / each * run, within = (offset + done) % each,
                 matrix = row / weight->row_count;
        row = tn__stored_row(weight, row % weight->row_count) + matrix * weight->matrix_stride;
        piece = least(count - done, each - within);
        TN_TRY(read_through(weight, &seen, weight->expert_count ? weight->experts[matrix] : weight->tensor,
                            rows_bytes(weight, row) + within, piece, (uint8_t *)to + done, error));
    }
    return TN_OK;
}

static tn_status read_ones(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    (void)user, (void)offset, (void)error;
    for (uint64_t at = 0; at < count; at += sizeof(float))
        memcpy((uint8_t *)to + at, &(float){1}, sizeof(float));
    return TN_OK;
}

static tn_status read_memory(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    (void)error;
    memcpy(to, (const uint8_t *)((const tn__weight *)user)->source.mapping + offset, count);
    return TN_OK;
}

static tn_status read_widened(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const tn__weight *weight = user;
    tn_type type = weight->tensor->type;
    uint8_t *bytes = to;
    TN_TRY((weight->run ? read_stacked : read_stored)(user, tn_type_bytes(type, offset / 4),
                                                      tn_type_bytes(type, count / 4), bytes, error));
    for (size_t i = count / 4; i-- > 0;) {
        float value;
        uint16_t half;
        memcpy(&half, bytes + 2 * i, sizeof half);
        if (type == TN_TYPE_F32)
            memcpy(&value, bytes + 4 * i, sizeof value);
        else
            value = type == TN_TYPE_F16 ? tn_f16_to_f32(half) : tn_bf16_to_f32(half);
        value = weight->form == TN__PLUS_ONE ? 1 + value : weight->form == TN__NEGATIVE_EXP ? -expf(value) : value;
        memcpy(bytes + 4 * i, &value, sizeof value);
    }
    return TN_OK;
}

static tn_status read_repeated(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    (void)offset;
    float value;
    TN_TRY(read_widened(user, 0, sizeof value, &value, error));
    for (uint64_t at = 0; at < count; at += sizeof value)
        memcpy((uint8_t *)to + at, &value, sizeof value);
    return TN_OK;
}

/* Makes the elements from `first` to `end` of one matrix, 16 rows at a time. Each has `size` bytes. */
static void transpose(const tn__weight *weight, const uint8_t *stored, uint64_t size, uint64_t first, uint64_t end,
                      uint8_t *to) {
    uint64_t depth = weight->row_length, stride = weight->tensor->dims[weight->tensor->rank - 1], columns[16];
    for (uint64_t band = first / depth; band * depth < end; band += 16) {
        for (uint64_t i = 0; i < 16; i++)
            columns[i] = tn__stored_row(weight, band + i);
        for (uint64_t k = 0; k < depth; k++) {
            for (uint64_t i = 0, at = band * depth + k; i < 16 && at < end; i++, at += depth) {
                const uint8_t *from = stored + (k * stride + columns[i]) * size;
                if (at >= first && size == 4)
                    memcpy(to + (at - first) * 4, from, 4);
                else if (at >= first)
                    memcpy(to + (at - first) * 2, from, 2);
            }
        }
    }
}

/* Copies `count` elements of the tensor to new memory, as F16 if they are in blocks. */
static tn_status copy_out(const tn__weight *weight, uint64_t offset, uint64_t count, uint8_t **copy,
                          tn_error *error) {
    tn_type type = weight->tensor->type;
    float *values = malloc(count * sizeof *values + tn_type_bytes(type, count));
    if (!(*copy = (uint8_t *)values))
        return TN_FAIL_MEMORY(error);
    if (tn_type_describe(type).block_length == 1)
        return read_file(weight, weight->tensor, offset, tn_type_bytes(type, count), values, error);
    TN_TRY(read_file(weight, weight->tensor, offset, tn_type_bytes(type, count), values + count, error));
    tn__dequantize(type, values + count, values, count);
    for (uint64_t i = 0; i < count; i++)
        memcpy(*copy + 2 * i, &(uint16_t){tn_f32_to_f16(values[i])}, 2);
    return TN_OK;
}

/* A row of the weight is a column of the tensor, which would take a system call for each element. So this goes
 * through the mapping, and lets go of it afterwards. */
static tn_status read_transposed(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const tn__weight *weight = user;
    const tn__tensor *tensor = weight->tensor;
    bool mapped = !tensor->file->generate && tn_type_describe(tensor->type).block_length == 1;
    uint64_t size = tensor->type == TN_TYPE_F32 ? 4 : 2, stride = tensor->dims[tensor->rank - 1];
    uint64_t each = weight->row_count * weight->row_length, stored_count = weight->row_length * stride;
    tn_status status = TN_OK;
    for (uint64_t done = 0, piece; done < count && status == TN_OK; done += piece * size) {
        uint64_t matrix = (offset + done) / size / each, first = (offset + done) / size % each;
        uint64_t start = tn_type_bytes(tensor->type, matrix * weight->matrix_stride * stride);
        uint8_t *copy = NULL;
        piece = least((count - done + size - 1) / size, each - first);
        if (!mapped)
            status = copy_out(weight, start, stored_count, &copy, error);
        if (status == TN_OK)
            transpose(weight, mapped ? tensor->file->data + tensor->offset + start : copy, size, first,
                      first + piece, (uint8_t *)to + done);
        if (mapped)
            tn__file_release(tensor->file, tensor->offset + start, stored_count * size);
        free(copy);
    }
    return status;
}

static void make_source(tn__weight *weight) {
    static tn_status (*const readers[])(void *, uint64_t, uint64_t, void *, tn_error *) = {
        [TN__AS_STORED] = read_stored, [TN__TRANSPOSED] = read_transposed, [TN__WIDENED] = read_widened,
        [TN__PLUS_ONE] = read_widened, [TN__NEGATIVE_EXP] = read_widened,  [TN__STACKED] = read_stacked,
        [TN__ONES] = read_ones,        [TN__IN_MEMORY] = read_memory,      [TN__REPEATED] = read_repeated};
    tn_source *source = &weight->source;
    const tn__tensor *tensor = weight->tensor;
    source->size = sizeof *source;
    source->user = weight;
    source->read = readers[weight->form];
    if (weight->form != TN__AS_STORED)
        return;
    source->offset = tensor->offset + rows_bytes(weight, weight->first_row);
    if (tensor->file->generate)
        return;
    source->path = tensor->file->path;
    /* Touching a vector would map the pages all around it, of matrices that a plugin may have packed already. */
    if (tensor->rank > 1)
        source->mapping = tensor->file->data + source->offset;
}

static int by_name(const void *a, const void *b) {
    return strcmp(a, b);
}

const tn_source *tn__weights_find(const tn__weights *weights, const char *name) {
    tn__weight *const *found = tfind(name, &weights->tree, by_name);
    return found ? &(*found)->source : NULL;
}

tn_status tn__weights_add(tn__weights *weights, const tn_model *model, const tn__weight *weight, tn_error *error) {
    if (tn__weights_find(weights, weight->name))
        return TN_OK;
    if (!weights->used && !(weights->used = calloc(model->tensor_count, sizeof *weights->used)))
        return TN_FAIL_MEMORY(error);
    tn__weight *copy = malloc(sizeof *copy + weight->expert_count * sizeof(tn__tensor *));
    if (!copy || !tsearch(memcpy(copy, weight, sizeof *copy), &weights->tree, by_name)) {
        free(copy);
        return TN_FAIL_MEMORY(error);
    }
    copy->read_failed = &weights->read_failed;
    copy->experts = (const tn__tensor **)(copy + 1);
    for (uint32_t i = 0; i < weight->expert_count; i++) {
        copy->experts[i] = weight->experts[i];
        weights->used[weight->experts[i] - model->tensors] = true;
    }
    make_source(copy);
    if (weight->tensor)
        weights->used[weight->tensor - model->tensors] = true;
    return TN_OK;
}

void tn__weights_clear(tn__weights *weights) {
    tdestroy(weights->tree, free);
    free(weights->used);
    *weights = (tn__weights){0};
}
