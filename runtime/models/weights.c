#include "models/weights.h"

#include <fnmatch.h>
#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <tenon/half.h>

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

static tn_status read_stacked(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const tn__weight *weight = user;
    uint64_t each = rows_bytes(weight, weight->row_count);
    for (uint64_t done = 0, piece; done < count; done += piece) {
        uint64_t expert = (offset + done) / each, within = (offset + done) % each;
        uint64_t row = weight->first_row + (weight->expert_count ? 0 : expert * weight->tensor->dims[1]);
        piece = count - done < each - within ? count - done : each - within;
        TN_TRY(read_file(weight, weight->expert_count ? weight->experts[expert] : weight->tensor,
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
    TN_TRY(read_stored(user, tn_type_bytes(type, offset / 4), tn_type_bytes(type, count / 4), bytes, error));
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

/* A row of the weight is a column of the tensor, which would take a system call for each element. So this goes
 * through the mapping, 16 columns at a time, and lets go of it afterwards. */
static tn_status read_transposed(void *user, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    (void)error;
    const tn__weight *weight = user;
    const tn__tensor *tensor = weight->tensor;
    const uint8_t *stored = tensor->file->data + tensor->offset;
    uint64_t size = tn_type_bytes(tensor->type, 1), depth = tensor->dims[0], stride = tensor->dims[1];
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a known type has a size */
    uint64_t first = offset / size, end = first + count / size;
    for (uint64_t band = first / depth; band * depth < end; band += 16) {
        for (uint64_t k = 0; k < depth; k++) {
            for (uint64_t row = band, at = band * depth + k; row < band + 16 && at < end; row++, at += depth) {
                const uint8_t *from = stored + (k * stride + weight->first_row + row) * size;
                if (at >= first && size == 4)
                    memcpy((uint8_t *)to + (at - first) * 4, from, 4);
                else if (at >= first)
                    memcpy((uint8_t *)to + (at - first) * size, from, size);
            }
        }
    }
    tn__file_release(tensor->file, tensor->offset, tensor->bytes);
    return TN_OK;
}

static void make_source(tn__weight *weight) {
    static tn_status (*const readers[])(void *, uint64_t, uint64_t, void *, tn_error *) = {
        [TN__AS_STORED] = read_stored, [TN__TRANSPOSED] = read_transposed, [TN__WIDENED] = read_widened,
        [TN__PLUS_ONE] = read_widened, [TN__NEGATIVE_EXP] = read_widened,  [TN__STACKED] = read_stacked,
        [TN__ONES] = read_ones,        [TN__IN_MEMORY] = read_memory};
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

/* Checkpoints often hold buffers that are computed here, an output layer that is tied or not wanted, the heads that
 * BERT was trained with, and a vision tower. */
static bool is_redundant(const char *name) {
    static const char *const patterns[] = {"rope_freqs.weight",
                                           "*.inv_freq",
                                           "*.attn.bias",
                                           "*.attn.masked_bias",
                                           "*lm_head.weight",
                                           "output.weight",
                                           "*pooler.dense.*",
                                           "cls.predictions.*",
                                           "cls.seq_relationship.*",
                                           "*vision_tower.*",
                                           "*multi_modal_projector.*",
                                           "*.position_ids"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

uint64_t tn__weights_count_unused(const tn__weights *weights, const tn_model *model, const char **example) {
    uint64_t count = 0;
    for (uint64_t i = 0; i < model->tensor_count; i++)
        if (!weights->used[i] && !is_redundant(model->tensors[i].name) && count++ == 0)
            *example = model->tensors[i].name;
    return count;
}
