/* Choosing the family, and reading what all families have. */
#include "models/architecture.h"

#include <inttypes.h>
#include <strings.h>

static const tn__family *const families[] = {&tn__gpt2, &tn__llama};

static tn__tensor_name spell(const char *prefix, const char *pattern, uint32_t layer, const char *suffix) {
    tn__tensor_name name = {"", false};
    const char *mark = strchr(pattern, '#');
    if (mark)
        snprintf(name.text, sizeof name.text, "%s%.*s%u%s.%s", prefix, (int)(mark - pattern), pattern, layer,
                 mark + 1, suffix);
    else
        snprintf(name.text, sizeof name.text, "%s%s.%s", prefix, pattern, suffix);
    return name;
}

tn__tensor_name tn__name_tensor(const tn_model *model, const tn__family *family, const char *name, uint32_t layer,
                                const char *suffix) {
    const tn__alias *alias = family ? family->aliases : NULL;
    while (alias && alias->name && strcmp(alias->name, name) != 0)
        alias++;
    if (!alias || !alias->name || model->gguf)
        return spell("", name, layer, suffix);
    /* The output layer stands outside the prefix, and a checkpoint of the bare network has no prefix at all. */
    tn__tensor_name found = spell("", alias->in_folder, layer, suffix);
    if (!tn__model_find_tensor(model, found.text) && strcmp(name, "output") != 0)
        found = spell(family->prefix, alias->in_folder, layer, suffix);
    found.transposed = alias->transposed;
    return found;
}

static tn_status find_family(const tn_model *model, const tn__family **family, tn_error *error) {
    tn_error known = {""};
    for (size_t i = 0; i < sizeof families / sizeof families[0]; i++) {
        *family = families[i];
        if (strcasecmp(families[i]->name, model->family) == 0)
            return TN_OK;
        tn_error_append(&known, ", ", families[i]->name);
    }
    if (!*model->family)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: it does not name its family: %s is missing", model->path,
                       model->gguf ? "general.architecture" : "model_type in config.json");
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                   "%s: the family \"%.64s\" is not supported; the supported ones are: %s", model->path,
                   model->family, known.message);
}

static void read_vocabulary_size(tn__settings *settings, tn__architecture *self) {
    const tn_model *model = settings->model;
    const tn__tensor *table =
        tn__model_find_tensor(model, tn__name_tensor(model, self->family, "token_embd", 0, "weight").text);
    uint32_t rows = table && table->dims[0] <= TN__MAX_VOCABULARY ? (uint32_t)table->dims[0] : 1;
    self->vocabulary_size = tn__count(settings, NULL, "vocab_size", rows ? rows : 1, TN__MAX_VOCABULARY);
}

static void read_heads(tn__settings *settings, tn__architecture *self) {
    self->head_count =
        tn__count(settings, "attention.head_count", "num_attention_heads|n_head", TN__REQUIRED, 4096);
    self->cache_head_count =
        tn__count(settings, "attention.head_count_kv", "num_key_value_heads", self->head_count, 4096);
    if (self->head_count % self->cache_head_count)
        tn__refuse(settings, TN_ERROR_FORMAT,
                   "its %u attention heads are no multiple of its %u key and value heads", self->head_count,
                   self->cache_head_count);
    uint32_t share = self->width / self->head_count;
    if (!tn__has(settings, "attention.key_length", "head_dim") &&
        (self->width % self->head_count || share > TN__MAX_HEAD_SIZE))
        tn__refuse(settings, TN_ERROR_FORMAT,
                   "its width of %u does not divide into %u attention heads of at most %d", self->width,
                   self->head_count, TN__MAX_HEAD_SIZE);
    self->key_size = tn__count(settings, "attention.key_length", "head_dim", share, TN__MAX_HEAD_SIZE);
    self->value_size = tn__count(settings, "attention.value_length", "head_dim", self->key_size, TN__MAX_HEAD_SIZE);
}

tn_status tn__read_architecture(const tn_model *model, tn__architecture *architecture, tn_error *error) {
    tn__architecture *self = memset(architecture, 0, sizeof *architecture);
    tn__settings settings = {.model = model, .error = error};
    TN_TRY(find_family(model, &self->family, error));
    if (model->tensor_count == 0)
        tn__refuse(&settings, TN_ERROR_FORMAT, "it holds no weights; a vocabulary alone can only tokenize");
    if (tn__has(&settings, NULL, "quantization_config"))
        tn__refuse(
            &settings, TN_ERROR_UNSUPPORTED,
            "quantised safetensors (quantization_config in config.json) are not supported; use a GGUF of the "
            "model, or its unquantised weights");

    self->layer_count =
        tn__count(&settings, "block_count", "num_hidden_layers|n_layer", TN__REQUIRED, TN__MAX_LAYERS);
    self->width = tn__count(&settings, "embedding_length", "hidden_size|n_embd", TN__REQUIRED, TN__MAX_WIDTH);
    self->trained_context = tn__count(&settings, "context_length", "max_position_embeddings|n_positions|n_ctx",
                                      TN__REQUIRED, INT32_MAX);
    read_heads(&settings, self);
    read_vocabulary_size(&settings, self);
    if (settings.status == TN_OK)
        self->family->read(&settings, self);
    if (model->gguf)
        self->tied_output = !tn__model_find_tensor(model, "output.weight");
    return settings.status;
}
