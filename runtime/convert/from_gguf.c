/* A GGUF keeps its keys and tensors, so its family need not be one that runs. */
#include "convert/conversion.h"
#include "formats/gguf_reader.h"

/* Of the first layer, where the key lists them all. */
static uint32_t count_of(const tn_model *model, const char *name, uint32_t absent) {
    char key[160];
    int64_t value;
    snprintf(key, sizeof key, "%.100s.%s", model->family, name);
    bool found = tn__gguf_integer(tn__gguf_find(model->gguf, key), 0, &value);
    return found && value >= 0 && value <= UINT32_MAX ? (uint32_t)value : absent;
}

/* These describe the source's files and types. */
static bool is_outdated(const char *key) {
    static const char *const beginnings[] = {"split.", "general.alignment", "general.file_type",
                                             "general.quantization_version", "quantize.imatrix."};
    for (size_t i = 0; i < sizeof beginnings / sizeof *beginnings; i++)
        if (strncmp(key, beginnings[i], strlen(beginnings[i])) == 0)
            return true;
    return false;
}

tn_status tn__plan_from_gguf(tn__conversion *self, tn_error *error) {
    const tn_model *source = self->source;
    if (source->tensor_count == 0)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: holds no weights; name a whole model", source->path);
    uint32_t heads = count_of(source, "attention.head_count", 0);
    self->subject = (tn__mix_subject){.family = source->family,
                                      .layer_count = count_of(source, "block_count", 0),
                                      .expert_count = count_of(source, "expert_count", 0),
                                      .head_count = heads,
                                      .cache_head_count = count_of(source, "attention.head_count_kv", heads)};
    for (uint64_t i = 0; i < source->gguf->entry_count; i++)
        if (!is_outdated(source->gguf->entries[i].key))
            tn__gguf_put_entry(&self->writer, &source->gguf->entries[i]);

    for (const tn__tensor *tensor = source->tensors; tensor < source->tensors + source->tensor_count; tensor++) {
        tn__recipe *recipe = tn__add_recipe(self, tensor->name);
        if (!recipe)
            return TN_FAIL_MEMORY(error);
        recipe->tensor.type = recipe->source_type = tensor->type;
        recipe->tensor.rank = tensor->rank;
        memcpy(recipe->tensor.dims, tensor->dims, sizeof tensor->dims);
        tn__stretch all = {tn__element_count(tensor), .file = tensor->file, .offset = tensor->offset};
        TN_TRY(tn__add_stretch(recipe, all, error));
    }
    return TN_OK;
}
