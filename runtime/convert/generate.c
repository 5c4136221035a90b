/* Makes the bytes of a converted file, a few rows at a time: read, rearrange, decode, quantise. */
#include <stdlib.h>

#include "convert/conversion.h"
#include "formats/workers.h"
#include "quantize/quantize.h"

enum {
    STEP_ELEMENTS = 1 << 16,   /* few enough to stay in the cache from the read to the quantiser */
    TURNED_ELEMENTS = 1 << 20, /* each read of a transposed weight passes over all of it, so these are few */
    PIECE_BYTES = 1 << 20,     /* a read of more than two of these is shared among threads */
};

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t row_length(const tn__recipe *recipe) {
    return recipe->tensor.dims[recipe->tensor.rank - 1];
}

static uint64_t step_elements(const tn__recipe *recipe) {
    const tn_source *source = recipe->stretches ? recipe->stretches[0].weight : NULL;
    return source && ((const tn__weight *)source->user)->form == TN__TRANSPOSED ? TURNED_ELEMENTS : STEP_ELEMENTS;
}

static bool shuffles_within_rows(const tn__recipe *recipe) {
    return recipe->shuffle.places && recipe->shuffle.run < row_length(recipe);
}

static tn_status read_stretches(const tn__recipe *recipe, uint64_t first, uint64_t count, uint8_t *to,
                                tn_error *error) {
    for (const tn__stretch *each = recipe->stretches; count; each++) {
        if (first >= each->element_count) {
            first -= each->element_count;
            continue;
        }
        uint64_t taken = least(count, each->element_count - first);
        uint64_t at = tn_type_bytes(recipe->source_type, first), bytes = tn_type_bytes(recipe->source_type, taken);
        if (each->weight)
            TN_TRY(each->weight->read(each->weight->user, at, bytes, to, error));
        else if (each->file)
            TN_TRY(tn__file_read(each->file, each->offset + at, bytes, to, error));
        else
            memcpy(to, each->values + first, bytes);
        to += bytes;
        count -= taken;
        first = 0;
    }
    return TN_OK;
}

/* The element that lands at `place`. */
static uint64_t origin(const tn__shuffle *shuffle, uint64_t place) {
    uint64_t run = place / shuffle->run, within = run % shuffle->period;
    return (run - within + shuffle->places[within]) * shuffle->run + place % shuffle->run;
}

static tn_status read_rows(const tn__recipe *recipe, uint64_t first, uint64_t count, uint8_t *to, tn_error *error) {
    const tn__shuffle *shuffle = &recipe->shuffle;
    if (!shuffle->places || shuffles_within_rows(recipe))
        return read_stretches(recipe, first, count, to, error);
    for (uint64_t done = 0, taken; done < count; done += taken) {
        taken = least(count - done, shuffle->run - (first + done) % shuffle->run);
        TN_TRY(read_stretches(recipe, origin(shuffle, first + done), taken,
                              to + tn_type_bytes(recipe->source_type, done), error));
    }
    return TN_OK;
}

/* `spare` has room for `count` elements of any type. */
static tn_status make_rows(const tn__recipe *recipe, uint64_t first, uint64_t count, float *values, void *spare,
                           void *to, tn_error *error) {
    bool within = shuffles_within_rows(recipe);
    if (recipe->source_type == recipe->tensor.type && !within)
        return read_rows(recipe, first, count, to, error);
    bool is_float = recipe->source_type == TN_TYPE_F32;
    TN_TRY(read_rows(recipe, first, count, is_float ? (void *)values : spare, error));
    if (!is_float)
        tn__dequantize(recipe->source_type, spare, values, count);
    for (uint64_t at = 0; within && at < count; at += recipe->shuffle.run)
        memcpy((float *)spare + at, values + origin(&recipe->shuffle, at), recipe->shuffle.run * sizeof *values);
    tn_status status =
        tn__quantize_rows(recipe->tensor.type, within ? spare : values, to, count, recipe->importance, error);
    if (status != TN_OK)
        tn_error_prefix(error, recipe->tensor.name);
    return status;
}

/* Makes the tensor's bytes from `begin` to `end`. A row that either cuts is made whole, beside the result. */
static tn_status make_bytes(const tn__recipe *recipe, uint64_t begin, uint64_t end, uint8_t *to, tn_error *error) {
    const tn__stretch *only = recipe->stretch_count == 1 ? recipe->stretches : NULL;
    if (only && only->file && recipe->source_type == recipe->tensor.type && !recipe->shuffle.places)
        return tn__file_read(only->file, only->offset + begin, end - begin, to, error);
    uint64_t length = row_length(recipe), row_bytes = tn_type_bytes(recipe->tensor.type, length);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a tensor that has bytes has no empty rows */
    uint64_t step_rows = least((step_elements(recipe) + length - 1) / length, (end - begin) / row_bytes + 1);
    uint64_t step = step_rows * length;
    float *values = malloc(step * (sizeof(float) + sizeof(double)) + row_bytes);
    if (!values)
        return TN_FAIL_MEMORY(error);
    uint8_t *spare = (uint8_t *)(values + step), *cut_row = spare + step * sizeof(double);
    tn_status status = TN_OK;
    for (uint64_t at = begin, taken; status == TN_OK && at < end; at += taken) {
        uint64_t skipped = at % row_bytes, rows = skipped ? 0 : least(step_rows, (end - at) / row_bytes);
        taken = rows ? rows * row_bytes : least(row_bytes - skipped, end - at);
        status = make_rows(recipe, at / row_bytes * length, rows ? rows * length : length, values, spare,
                           rows ? to + (at - begin) : cut_row, error);
        if (status == TN_OK && !rows)
            memcpy(to + (at - begin), cut_row + skipped, taken);
    }
    free(values);
    return status;
}

static tn__recipe *named(const tn__conversion *self, const char *name) {
    for (size_t i = 0; i < self->recipe_count; i++)
        if (strcmp(self->recipes[i].tensor.name, name) == 0)
            return &self->recipes[i];
    return NULL;
}

tn_status tn__weigh_output(tn__conversion *self, tn_error *error) {
    tn__recipe *norm = named(self, "output_norm.weight"), *table = named(self, "output.weight");
    table = table ? table : named(self, "token_embd.weight");
    if (!norm || !table || norm->tensor.type != TN_TYPE_F32 || !row_length(table) ||
        tn__element_count(&norm->tensor) != row_length(table))
        return TN_OK;
    uint64_t bytes = row_length(table) * sizeof(float);
    if (!(self->output_importance = malloc(bytes)))
        return TN_FAIL_MEMORY(error);
    TN_TRY(make_bytes(norm, 0, bytes, (uint8_t *)self->output_importance, error));
    table->importance = tn__weigh_columns(self->output_importance, row_length(table));
    return TN_OK;
}

typedef struct request {
    const tn__conversion *conversion;
    uint64_t begin, end; /* from the end of the header */
    uint8_t *to;
} request;

/* The first recipe whose bytes end after `offset`. */
static size_t find_recipe(const tn__conversion *self, uint64_t offset) {
    size_t low = 0, high = self->recipe_count;
    while (low < high) {
        const tn__tensor *middle = &self->recipes[(low + high) / 2].tensor;
        if (middle->offset + middle->bytes > offset)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    }
    return low;
}

static tn_status make_range(const tn__conversion *self, uint64_t begin, uint64_t end, uint8_t *to,
                            tn_error *error) {
    uint64_t done = begin;
    for (size_t i = find_recipe(self, begin); i < self->recipe_count && self->recipes[i].tensor.offset < end; i++) {
        const tn__tensor *tensor = &self->recipes[i].tensor;
        uint64_t from = tensor->offset > done ? tensor->offset : done;
        uint64_t until = least(tensor->offset + tensor->bytes, end);
        if (from >= until)
            continue;
        memset(to + (done - begin), 0, from - done);
        tn_status status = make_bytes(&self->recipes[i], from - tensor->offset, until - tensor->offset,
                                      to + (from - begin), error);
        if (status == TN_ERROR_FORMAT)
            tn_error_prefix(error, self->source->path);
        TN_TRY(status);
        done = until;
    }
    memset(to + (done - begin), 0, end - done);
    return TN_OK;
}

static tn_status make_piece(void *user, uint64_t piece, void *scratch, tn_error *error) {
    const request *asked = user;
    uint64_t begin = asked->begin + piece * PIECE_BYTES;
    (void)scratch;
    return make_range(asked->conversion, begin, least(begin + PIECE_BYTES, asked->end),
                      asked->to + piece * PIECE_BYTES, error);
}

tn_status tn__generate_converted(const tn__file *file, uint64_t offset, uint64_t count, void *to, tn_error *error) {
    request asked = {file->generator, offset - file->mapped_bytes, offset - file->mapped_bytes + count, to};
    if (count <= 2 * (uint64_t)PIECE_BYTES)
        return make_range(asked.conversion, asked.begin, asked.end, to, error);
    tn__work work = {.piece_count = (count + PIECE_BYTES - 1) / PIECE_BYTES,
                     .thread_count = asked.conversion->options.thread_count,
                     .user = &asked,
                     .run = make_piece};
    return tn__share_work(&work, error);
}
