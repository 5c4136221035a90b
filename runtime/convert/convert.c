/* Plans a conversion, chooses the types, and opens the result as a model. */
#include <stdlib.h>

#include "convert/export.h"
#include "formats/gguf_reader.h"
#include "formats/loading.h"
#include "formats/text.h"
#include "quantize/quantize.h"

tn__recipe *tn__add_recipe(tn__conversion *self, const char *name) {
    size_t count = self->recipe_count;
    if ((count & (count - 1)) == 0) { /* the room is the next power of two */
        tn__recipe *recipes = realloc(self->recipes, (count ? 2 * count : 1) * sizeof *recipes);
        if (!recipes)
            return NULL;
        self->recipes = recipes;
    }
    self->recipes[count] = (tn__recipe){.tensor.name = strdup(name)};
    return self->recipes[count].tensor.name ? &self->recipes[self->recipe_count++] : NULL;
}

tn_status tn__add_stretch(tn__recipe *recipe, tn__stretch stretch, tn_error *error) {
    tn__stretch *stretches = realloc(recipe->stretches, (recipe->stretch_count + 1) * sizeof *stretches);
    if (!stretches) {
        free(stretch.values);
        return TN_FAIL_MEMORY(error);
    }
    recipe->stretches = stretches;
    stretches[recipe->stretch_count++] = stretch;
    return TN_OK;
}

void tn__free_recipe(tn__recipe *recipe) {
    for (uint32_t i = 0; i < recipe->stretch_count; i++)
        free(recipe->stretches[i].values);
    free(recipe->stretches);
    free(recipe->shuffle.places);
    free(recipe->tensor.name);
}

static void free_conversion(void *conversion) {
    tn__conversion *self = conversion;
    if (!self)
        return;
    for (size_t i = 0; i < self->recipe_count; i++)
        tn__free_recipe(&self->recipes[i]);
    free(self->recipes);
    free(self->output_importance);
    tn__gguf_discard(&self->writer);
    tn_tokenizer_destroy(self->tokenizer);
    tn__reading_destroy(self->reading);
    tn_model_close(self->source);
    free(self);
}

void tn__note(const tn__conversion *self, tn_log_level level, const char *format, ...) {
    tn_error line;
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is started on the line above */
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    tn_error_prefix(&line, self->source->path);
    tn__make_printable(line.message);
    if (self->options.log)
        self->options.log(self->options.log_user, level, line.message);
}

static bool has_blocks(tn_type type) {
    return tn_type_describe(type).block_length > 1;
}

static void choose_types(tn__conversion *self) {
    self->subject.pure = self->options.flags & TN_CONVERT_PURE;
    uint64_t fallbacks =
        tn__apply_mix(self->mix, &self->subject, self->recipes, self->recipe_count, sizeof *self->recipes);
    uint64_t kept = 0, twice = 0;
    for (tn__recipe *each = self->recipes; each < self->recipes + self->recipe_count; each++) {
        kept += each->tensor.type == TN_TYPE_MXFP4;
        if (each->tensor.type > UINT8_MAX) /* no GGUF has it */
            each->tensor.type = TN_TYPE_F32;
        twice += has_blocks(each->source_type) && has_blocks(each->tensor.type) &&
                 each->source_type != each->tensor.type;
    }
    if (kept)
        tn__note(self, TN_LOG_INFO, "its experts stay in MXFP4");
    if (fallbacks)
        tn__note(self, TN_LOG_WARNING,
                 "the rows of %" PRIu64 " tensor%s are not whole blocks of their type in %s, and take a larger one",
                 fallbacks, fallbacks == 1 ? "" : "s", self->mix->name);
    if (twice)
        tn__note(self, TN_LOG_WARNING,
                 "%" PRIu64 " %s quantised already, and will lose precision twice; start from 16-bit weights if "
                 "you have them",
                 twice, twice == 1 ? "tensor is" : "tensors are");
}

/* Fills all of `file` but its generator. */
static tn_status plan(tn__conversion *self, const char *path, tn__file *file, tn_error *error) {
    TN_TRY(tn__find_mix(self->options.type, false, &self->mix, error));
    TN_TRY(tn_model_open(path, 0, &self->source, error));
    if (!(file->path = strdup(self->source->path)))
        return TN_FAIL_MEMORY(error);
    TN_TRY(self->source->gguf ? tn__plan_from_gguf(self, error) : tn__plan_from_folder(self, error));
    choose_types(self);
    TN_TRY(tn__weigh_output(self, error));
    tn__gguf_put_u32(&self->writer, "general.quantization_version", 2);
    tn__gguf_put_u32(&self->writer, "general.file_type", self->mix->file_type);
    for (size_t i = 0; i < self->recipe_count; i++)
        tn__gguf_put_tensor(&self->writer, &self->recipes[i].tensor);
    return tn__gguf_finish(&self->writer, file, error);
}

/* Only the tensors come from the header. The settings, the tokenizer and all else stay the folder's. */
static tn_status become_folder(tn_model *model, const tn_model *source, tn_error *error) {
    tn__gguf_free(model->gguf);
    free(model->family);
    model->gguf = NULL;
    model->config = json_incref(source->config);
    model->plain_tensors = true;
    model->family = strdup(source->family);
    return model->family ? TN_OK : TN_FAIL_MEMORY(error);
}

static tn_status open_converted(tn_model *model, const char *path, const tn_convert_options *options,
                                tn_error *error) {
    tn__file *file = malloc(sizeof *file);
    if (!file)
        return TN_FAIL_MEMORY(error);
    tn__conversion *self = calloc(1, sizeof *self);
    *file = (tn__file){
        .descriptor = -1, .generate = tn__generate_converted, .generator = self, .free_generator = free_conversion};
    if (self)
        self->options = *options;
    tn_status status = self ? plan(self, path, file, error) : TN_FAIL_MEMORY(error);
    if (status != TN_OK) {
        tn__file_close(file);
        return status;
    }
    model->thread_count = options->thread_count;
    TN_TRY(tn__load_gguf(model, file, 0, error));
    if (self->source->gguf)
        return TN_OK;
    if (!(options->flags & TN_CONVERT_TO_GGUF))
        return become_folder(model, self->source, error);
    status = tn__verify(self, model, error);
    tn_tokenizer_destroy(self->tokenizer);
    self->tokenizer = NULL;
    return status;
}

tn_status tn_model_convert(const char *path, const tn_convert_options *options, tn_model **model, tn_error *error) {
    tn_convert_options given = {.size = sizeof given};
    if (model)
        *model = NULL;
    TN_TRY(tn__accept_sized(&given, options, "tn_convert_options", error));
    if (!path || !given.type || !model)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_model_convert: the path, type and result must not be NULL");
    TN_TRY(tn__accept_flags(given.flags, TN_CONVERT_TO_GGUF | TN_CONVERT_PURE, __func__, error));
    tn_model *made = calloc(1, sizeof *made);
    tn_status status = made ? open_converted(made, path, &given, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        *model = made;
    else
        tn_model_close(made);
    return status;
}
