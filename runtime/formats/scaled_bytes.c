/* Puts the blocks of a scaled weight together, a run of elements at a time. */
#include <tenon/half.h>
#include <tenon/sdk/blocks.h>

#include "formats/scaled.h"

enum { RUN = 8192 };

typedef struct run {
    const tn__scaled *weight;
    uint64_t first, count; /* elements */
    uint8_t values[RUN], groups[RUN / 16];
    float factor;
    uint64_t factor_end; /* the element before which it holds */
} run;

/* Elements are asked for in rising order. A grid is small, so it is read through the mapping. */
static float factor_at(run *self, uint64_t element) {
    const tn__scaled *weight = self->weight;
    if (element < self->factor_end)
        return self->factor;
    uint64_t row = element / weight->columns, column = element % weight->columns;
    uint64_t across = (weight->columns + weight->tile_columns - 1) / weight->tile_columns;
    uint64_t tile = column / weight->tile_columns, end = (tile + 1) * weight->tile_columns;
    uint64_t index =
        row / weight->rows * weight->matrix_stride + row % weight->rows / weight->tile_rows * across + tile;
    const uint8_t *at = weight->grid.file->data + weight->grid.offset + tn_type_bytes(weight->grid.type, index);
    if (weight->grid.type == TN_TYPE_I8)
        self->factor = tn_f32_from_bits(*at ? (uint32_t)*at << 23 : 1u << 22);
    else
        tn_decoder(weight->grid.type)(at, &self->factor, 1);
    self->factor = weight->divides ? 1 / self->factor : self->factor;
    self->factor_end = element - column + (end < weight->columns ? end : weight->columns);
    return self->factor;
}

/* From neighbours in each byte, to the first half of the elements low and the second half high. */
static inline void split_pairs(const uint8_t *restrict from, int bytes, uint8_t *restrict to) {
    for (int i = 0; i < bytes / 2; i++) {
        uint8_t early = from[i], late = from[bytes / 2 + i];
        to[2 * i] = (uint8_t)((early & 15) | late << 4);
        to[2 * i + 1] = (uint8_t)(early >> 4 | (late & 0xf0));
    }
}

/* Block `index` of the run. */
static void make_block(run *self, tn_type type, uint64_t index, uint8_t *to) {
    if (type == TN_TYPE_MXFP4) {
        to[0] = self->groups[index];
        split_pairs(self->values + 16 * index, 16, to + 1);
        return;
    }
    float factor = factor_at(self, self->first + index * (type == TN_TYPE_F8_SCALED ? 32 : 64));
    memcpy(to, &factor, sizeof factor);
    if (type == TN_TYPE_F8_SCALED) {
        memcpy(to + 4, self->values + 32 * index, 32);
    } else if (self->weight->coding == TN__NVFP4_BLOCKS) {
        memcpy(to + 4, self->values + 36 * index, 36);
    } else {
        memcpy(to + 4, self->groups + 4 * index, 4);
        for (int group = 0; group < 4; group++)
            split_pairs(self->values + 32 * index + 8 * group, 8, to + 8 + 8 * group);
    }
}

/* For weights that no type of block can hold. A last block of NVFP4 may be part zeros. */
static void make_floats(run *self, float *to) {
    if (self->weight->coding == TN__NVFP4_PAIRS) {
        for (uint64_t i = 0; i * 64 < self->count; i++) {
            uint8_t block[40];
            make_block(self, TN_TYPE_NVFP4_SCALED, i, block);
            tn_decoder(TN_TYPE_NVFP4_SCALED)(block, to + i * 64, 64);
        }
        return;
    }
    tn_decoder(TN_TYPE_F8_E4M3)(self->values, to, self->count);
    for (uint64_t i = 0; i < self->count; i++) {
        float value = self->weight->coding == TN__E5M2 ? tn_f16_to_f32((uint16_t)(self->values[i] << 8)) : to[i];
        to[i] = value * factor_at(self, self->first + i);
    }
}

/* The part of a stored tensor that holds the run, if each `length` elements take `bytes`. */
static tn_status read_part(const run *self, const tn__tensor *tensor, uint64_t length, uint64_t bytes, uint8_t *to,
                           tn_error *error) {
    return tn__file_read(tensor->file, tensor->offset + self->first / length * bytes, self->count / length * bytes,
                         to, error);
}

static tn_status make_run(run *self, void *to, tn_error *error) {
    const tn__scaled *weight = self->weight;
    if (weight->coding == TN__NVFP4_BLOCKS) {
        TN_TRY(read_part(self, &weight->values, 64, 36, self->values, error));
    } else if (weight->groups.file) {
        TN_TRY(read_part(self, &weight->values, 2, 1, self->values, error));
        TN_TRY(read_part(self, &weight->groups, weight->type == TN_TYPE_MXFP4 ? 32 : 16, 1, self->groups, error));
    } else {
        TN_TRY(read_part(self, &weight->values, 1, 1, self->values, error));
    }
    tn_type_info info = tn_type_describe(weight->type);
    if (weight->type == TN_TYPE_F32)
        make_floats(self, to);
    else
        for (uint64_t i = 0; i < self->count / info.block_length; i++)
            make_block(self, weight->type, i, (uint8_t *)to + i * info.block_bytes);
    return TN_OK;
}

static tn_status read_weight(const tn__scaled *weight, uint64_t begin, uint64_t end, uint8_t *to, tn_error *error) {
    tn_type_info info = tn_type_describe(weight->type);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the type is a known one */
    uint64_t total = weight->bytes / info.block_bytes * info.block_length;
    uint64_t needed = ((end + info.block_bytes - 1) / info.block_bytes * info.block_length + 63) / 64 * 64;
    needed = needed < total ? needed : total;
    run self = {.weight = weight, .factor = 1, .factor_end = weight->grid.file ? 0 : UINT64_MAX};
    float made[RUN];
    for (self.first = begin / info.block_bytes * info.block_length / 64 * 64; begin < end; self.first += RUN) {
        self.count = needed - self.first < RUN ? needed - self.first : RUN;
        TN_TRY(make_run(&self, made, error));
        uint64_t start = tn_type_bytes(weight->type, self.first),
                 stop = start + tn_type_bytes(weight->type, self.count);
        uint64_t count = (stop < end ? stop : end) - begin;
        memcpy(to, (uint8_t *)made + (begin - start), count);
        to += count, begin += count;
    }
    return TN_OK;
}

tn_status tn__scaled_generate(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    const tn__scaled_list *list = file->generator;
    uint64_t low = 0, end = offset + count;
    for (uint64_t high = list->count; high - low > 1;) {
        uint64_t middle = (low + high) / 2;
        *(list->items[middle].offset <= offset ? &low : &high) = middle;
    }
    for (const tn__scaled *weight = &list->items[low]; offset < end; weight++) {
        uint64_t stop = weight->offset + weight->bytes < end ? weight->offset + weight->bytes : end;
        TN_TRY(read_weight(weight, offset - weight->offset, stop - weight->offset, to, error));
        to = (uint8_t *)to + (stop - offset), offset = stop;
    }
    return TN_OK;
}
