/* Finds the weights that have scales, and shows each as one tensor.
 *
 *   files                 values                  scales
 *   FP8                   W: F8_E4M3, F8_E5M2     W_scale or W_scale_inv, both of which multiply
 *   modelopt              W: U8                   W_scale: F8_E4M3, and W_scale_2
 *   compressed-tensors    W_packed: U8            W_scale: F8_E4M3, and W_global_scale, which divides;
 *                                                 or W_scale: U8, for MXFP4
 *   gpt-oss               X_blocks: U8            X_scales: U8; it is shown as X.weight
 *   GGUF                  X.weight: F8, NVFP4     X.scale
 */
#include "formats/scaled.h"

#include <stdlib.h>

#include "formats/loading.h"
#include "formats/text.h"

enum { NAME_BYTES = TN__MAX_NAME_BYTES + 32, USUAL_TILE = 128 };

typedef struct folding {
    tn_model *model;
    tn_model *folded; /* only its tensors are used */
    bool *is_used;    /* for each of the model's tensors */
    tn__file *file;
    tn_error *error;
} folding;

/* A weight that is being looked at, as it will be shown. */
typedef struct candidate {
    const tn__tensor *stored;
    size_t stem_length; /* of what the names of its scales start with */
    tn__tensor shown;
    tn__scaled scaled;
} candidate;

static bool has_dtype(const folding *self, const tn__tensor *tensor, const char *dtype) {
    const char *own = tensor ? json_string_value(json_object_get(self->model->omitted, tensor->name)) : NULL;
    return own && strcmp(own, dtype) == 0;
}

static uint64_t element_count(const tn__tensor *tensor) {
    uint64_t count = 1;
    for (uint32_t i = 0; i < tensor->rank; i++)
        count *= tensor->dims[i];
    return count;
}

static const tn__tensor *find_beside(const folding *self, const candidate *weight, const char *suffix) {
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%.*s%s", (int)weight->stem_length, weight->stored->name, suffix);
    return tn__model_find_tensor(self->model, name);
}

static tn__tensor use(folding *self, const tn__tensor *tensor) {
    self->is_used[tensor - self->model->tensors] = true;
    tn__tensor copy = *tensor;
    copy.name = NULL;
    return copy;
}

static tn_status refuse_missing(const folding *self, const candidate *weight, const char *suffix) {
    return TN__FAIL_DAMAGED(self->error, weight->stored->file, "tensor %s lacks its scale %.*s%s",
                            weight->stored->name, (int)weight->stem_length, weight->stored->name, suffix);
}

static tn_status refuse_misfit(const folding *self, const candidate *weight, const tn__tensor *scale) {
    return TN__FAIL_DAMAGED(self->error, scale->file, "the shape or type of tensor %s does not suit %s",
                            scale->name, weight->stored->name);
}

/* The length of `count` tiles that cover `length`, or 0. */
static uint64_t tile_length(uint64_t length, uint64_t count, uint64_t configured) {
    uint64_t choices[] = {count == 1 ? length : 0, configured, USUAL_TILE,
                          count && length % count == 0 ? length / count : 0};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        if (choices[i] && (length + choices[i] - 1) / choices[i] == count)
            return choices[i];
    return 0;
}

/* Dimensions that a grid lacks are its last, and are 1. */
static tn_status take_grid(folding *self, candidate *weight, const tn__tensor *grid) {
    uint32_t rank = weight->shown.rank;
    uint64_t dims[TN_MAX_RANK] = {1, 1, 1, 1}, count = element_count(grid);
    memcpy(dims, grid->dims, grid->rank * sizeof *dims);
    if (rank == 2 && grid->rank == 4 && dims[1] == 1) /* modelopt shapes it to broadcast */
        dims[1] = dims[2], dims[2] = 1;
    uint64_t down = rank > 1 ? dims[rank - 2] : 1, across = dims[rank - 1];
    tn__scaled *scaled = &weight->scaled;
    const json_t *config = tn__quantization_config(self->model);
    scaled->tile_rows = tile_length(scaled->rows, down, tn__configured_block(config, 0));
    scaled->tile_columns = tile_length(scaled->columns, across, tn__configured_block(config, 1));
    scaled->matrix_stride = count == 1 ? 0 : down * across;
    uint64_t matrices = element_count(&weight->shown) / scaled->rows / scaled->columns;
    bool readable = grid->type == TN_TYPE_F32 || grid->type == TN_TYPE_F16 || grid->type == TN_TYPE_BF16 ||
                    has_dtype(self, grid, "U8") || has_dtype(self, grid, "F8_E8M0");
    if (!readable || !scaled->tile_rows || !scaled->tile_columns ||
        (count != 1 && count != matrices * down * across))
        return refuse_misfit(self, weight, grid);
    scaled->grid = use(self, grid);
    return TN_OK;
}

static void start(candidate *weight, tn__coding coding) {
    const tn__tensor *shown = &weight->shown;
    weight->scaled = (tn__scaled){
        .coding = coding,
        .rows = shown->rank > 1 ? shown->dims[shown->rank - 2] : 1,
        .columns = shown->dims[shown->rank - 1],
        .tile_columns = shown->dims[shown->rank - 1],
    };
}

static tn_status take_fp8(folding *self, candidate *weight, tn__coding coding) {
    const tn__tensor *grid = find_beside(self, weight, self->model->gguf ? "scale" : "_scale_inv");
    if (!grid && !self->model->gguf)
        grid = find_beside(self, weight, "_scale");
    start(weight, coding);
    if (grid)
        TN_TRY(take_grid(self, weight, grid));
    else if (tn__quantization_config(self->model))
        return refuse_missing(self, weight, "_scale");
    bool fits = weight->shown.rank > 1 && weight->scaled.columns % 32 == 0 && weight->scaled.tile_columns % 32 == 0;
    weight->shown.type = fits && coding == TN__E4M3 ? TN_TYPE_F8_SCALED : TN_TYPE_F32;
    return TN_OK;
}

/* A block must lie under one factor. */
static tn_status take_nvfp4_factor(folding *self, candidate *weight, const tn__tensor *grid) {
    const tn__scaled *scaled = &weight->scaled;
    TN_TRY(take_grid(self, weight, grid));
    bool fits = scaled->columns % 64 == 0;
    if (scaled->tile_columns != scaled->columns || (!fits && element_count(grid) != 1))
        return refuse_misfit(self, weight, grid);
    weight->shown.type = fits ? TN_TYPE_NVFP4_SCALED : TN_TYPE_F32;
    return TN_OK;
}

static tn_status take_fp4(folding *self, candidate *weight, const tn__tensor *groups, bool is_packed) {
    tn__tensor *shown = &weight->shown;
    bool is_mx = !has_dtype(self, groups, "F8_E4M3");
    uint64_t length = is_mx ? 32 : 16;
    shown->dims[shown->rank - 1] *= 2;
    start(weight, is_mx ? TN__MXFP4_PAIRS : TN__NVFP4_PAIRS);
    if (groups->rank != shown->rank || groups->dims[groups->rank - 1] * length != weight->scaled.columns ||
        memcmp(groups->dims, shown->dims, (shown->rank - 1) * sizeof *shown->dims) != 0)
        return refuse_misfit(self, weight, groups);
    weight->scaled.groups = use(self, groups);
    shown->type = TN_TYPE_MXFP4;
    if (is_mx)
        return TN_OK;
    const char *suffix = is_packed ? "_global_scale" : "_scale_2";
    const tn__tensor *grid = find_beside(self, weight, suffix);
    weight->scaled.divides = is_packed;
    return grid ? take_nvfp4_factor(self, weight, grid) : refuse_missing(self, weight, suffix);
}

static tn_status add(folding *self, candidate *weight, const char *suffix) {
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%.*s%s", (int)weight->stem_length, weight->stored->name, suffix);
    tn__tensor shown = weight->shown;
    shown.name = name, shown.file = self->file, shown.offset = self->file->size;
    TN_TRY(tn__model_add_tensor(self->folded, &shown, self->error));
    tn__scaled_list *list = self->file->generator;
    tn__scaled *item = &list->items[list->count++];
    *item = weight->scaled;
    item->values = use(self, weight->stored);
    item->type = shown.type, item->offset = shown.offset;
    self->file->size += item->bytes = self->folded->tensors[self->folded->tensor_count - 1].bytes;
    return TN_OK;
}

static bool cut_suffix(candidate *weight, const char *suffix) {
    bool has_it = tn__ends_with(weight->stored->name, suffix);
    weight->stem_length -= has_it ? strlen(suffix) : 0;
    return has_it;
}

static tn_status fold_in_gguf(folding *self, candidate *weight) {
    const char *suffix = cut_suffix(weight, "weight") ? "weight" : "";
    const tn__tensor *grid = find_beside(self, weight, "scale");
    if (weight->stored->type == TN_TYPE_F8_E4M3) {
        TN_TRY(take_fp8(self, weight, TN__E4M3));
    } else if (weight->stored->type == TN_TYPE_NVFP4 && grid) {
        start(weight, TN__NVFP4_BLOCKS);
        TN_TRY(take_nvfp4_factor(self, weight, grid));
    } else {
        return TN_OK;
    }
    return add(self, weight, suffix);
}

static tn_status fold_in_folder(folding *self, candidate *weight) {
    const tn__tensor *stored = weight->stored;
    bool is_e4m3 = has_dtype(self, stored, "F8_E4M3");
    if (tn__ends_with(stored->name, "_scale") || tn__ends_with(stored->name, "_zero_point"))
        return TN_OK;
    if (is_e4m3 || has_dtype(self, stored, "F8_E5M2")) {
        TN_TRY(take_fp8(self, weight, is_e4m3 ? TN__E4M3 : TN__E5M2));
        return add(self, weight, "");
    }
    if (!has_dtype(self, stored, "U8"))
        return TN_OK;
    bool in_blocks = stored->rank > 1 && cut_suffix(weight, "_blocks");
    bool is_packed = !in_blocks && cut_suffix(weight, "_packed");
    const char *suffix = in_blocks ? "_scales" : "_scale";
    const tn__tensor *groups = find_beside(self, weight, suffix);
    if (!groups && (in_blocks || is_packed))
        return refuse_missing(self, weight, suffix);
    if (!has_dtype(self, groups, "F8_E4M3") && !has_dtype(self, groups, "U8") &&
        !has_dtype(self, groups, "F8_E8M0"))
        return TN_OK;
    if (in_blocks) {
        uint32_t rank = --weight->shown.rank;
        weight->shown.dims[rank - 1] *= stored->dims[rank], weight->shown.dims[rank] = 0;
    }
    TN_TRY(take_fp4(self, weight, groups, is_packed));
    return add(self, weight, in_blocks ? ".weight" : "");
}

/* These are for programs that round activations and caches to the weights' type. */
static bool is_for_activations(const char *name) {
    static const char *const endings[] = {".input_scale",  ".input_scale_ub",  ".input_global_scale",
                                          ".output_scale", "activation_scale", ".k_scale",
                                          ".v_scale",      ".kv_scale",        "_zero_point"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (tn__ends_with(name, endings[i]))
            return true;
    return false;
}

/* Fills `folded` with all the tensors that the model is to have. */
static tn_status fold_all(folding *self) {
    const tn_model *model = self->model;
    bool is_known = tn__check_quantization(model, NULL) == TN_OK;
    for (uint64_t i = 0; i < model->tensor_count && is_known; i++) {
        const tn__tensor *tensor = &model->tensors[i];
        candidate weight = {.stored = tensor, .stem_length = strlen(tensor->name), .shown = *tensor};
        if (tensor->bytes)
            TN_TRY(model->gguf ? fold_in_gguf(self, &weight) : fold_in_folder(self, &weight));
    }
    for (uint64_t i = 0; i < model->tensor_count; i++) {
        const tn__tensor *tensor = &model->tensors[i];
        if (!self->is_used[i] && !json_object_get(model->omitted, tensor->name) &&
            !(self->file->size && is_for_activations(tensor->name)))
            TN_TRY(tn__model_add_tensor(self->folded, tensor, self->error));
    }
    return tn__model_index_tensors(self->folded, self->error);
}

static tn__file *make_file(const tn_model *model, uint64_t most) {
    tn__file *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file = (tn__file){.descriptor = -1, .generate = tn__scaled_generate};
    file->generator = calloc(1, sizeof(tn__scaled_list) + most * sizeof(tn__scaled));
    if (asprintf(&file->path, "%s, with its scales", model->path) < 0)
        file->path = NULL;
    if (file->generator && file->path)
        return file;
    tn__file_close(file);
    return NULL;
}

static void swap_tensors(tn_model *a, tn_model *b) {
    tn_model was = *a;
    a->tensors = b->tensors, a->by_name = b->by_name;
    a->tensor_count = b->tensor_count, a->tensor_capacity = b->tensor_capacity;
    b->tensors = was.tensors, b->by_name = was.by_name, b->tensor_count = was.tensor_count;
}

tn_status tn__fold_scales(tn_model *model, tn_error *error) {
    uint64_t most = json_object_size(model->omitted);
    for (uint64_t i = 0; i < model->tensor_count; i++)
        most += model->tensors[i].type == TN_TYPE_NVFP4 || model->tensors[i].type == TN_TYPE_F8_E4M3;
    if (most == 0)
        return TN_OK;
    folding self = {model, calloc(1, sizeof(tn_model)), calloc(model->tensor_count + 1, sizeof(bool)),
                    make_file(model, most), error};
    tn_status status = self.folded && self.is_used && self.file ? fold_all(&self) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        swap_tensors(model, self.folded);
    if (status == TN_OK && self.file->size)
        status = tn__model_add_file(model, self.file, error);
    else
        tn__file_close(self.file);
    tn_model_close(self.folded);
    free(self.is_used);
    return status;
}
