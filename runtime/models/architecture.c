/* Choosing the family, and reading what all families have. */
#include "models/architecture.h"

#include <strings.h>

#include "formats/scaled.h"

static const tn__family *const families[] = {
    &tn__bert,           &tn__deepseek2,   &tn__deepseek3, &tn__gemma2,     &tn__gemma3,    &tn__gemma4,
    &tn__glm4,           &tn__glm4_lite,   &tn__gpt2,      &tn__gpt_neox,   &tn__gpt_oss,   &tn__granite,
    &tn__granite_hybrid, &tn__granite_moe, &tn__lfm2,      &tn__llama,      &tn__mamba,     &tn__mamba2,
    &tn__mistral,        &tn__mistral3,    &tn__mixtral,   &tn__nemotron,   &tn__phi2,      &tn__phi3,
    &tn__qwen2,          &tn__qwen3,       &tn__qwen35,    &tn__qwen35_moe, &tn__qwen3_moe, &tn__smollm3,
};

static tn_status find_family(const tn_model *model, const tn__family **family, tn_error *error) {
    tn_error known = {""};
    for (size_t i = 0; i < sizeof families / sizeof families[0]; i++) {
        *family = families[i];
        const char *spellings = model->gguf ? families[i]->in_gguf : families[i]->in_folder;
        for (char name[TN__SPELLING_BYTES]; tn__next_spelling(&spellings, name);) {
            if (strcasecmp(name, model->family) == 0)
                return TN_OK;
            tn_error_append(&known, ", ", name);
        }
    }
    if (!*model->family)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: it does not name its family: %s is missing", model->path,
                       model->gguf ? "general.architecture" : "model_type in config.json");
    return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                   "%s: the family \"%.64s\" is not supported; the supported ones are: %s", model->path,
                   model->family, known.message);
}

static void read_vocabulary_size(tn__settings *settings, tn__architecture *self) {
    const tn__tensor *table =
        tn__locate(settings->model, &self->family->naming, "token_embd", 0, 0, "weight").tensor;
    uint32_t rows = table && table->dims[0] <= TN__MAX_VOCABULARY ? (uint32_t)table->dims[0] : 1;
    self->vocabulary_size = tn__count(settings, NULL, "vocab_size", rows ? rows : 1, TN__MAX_VOCABULARY);
}

/* A GGUF counts the skipped layers among its blocks, and config.json does not. */
static void read_layer_count(tn__settings *settings, tn__architecture *self) {
    self->layer_count =
        tn__count(settings, "block_count", "num_hidden_layers|n_layer", TN__REQUIRED, TN__MAX_LAYERS);
    const char *gguf = "nextn_predict_layers", *config = "num_nextn_predict_layers|num_mtp_layers";
    if (tn__has(settings, gguf, config))
        self->skipped_layers = tn__count_from(settings, gguf, config, TN__REQUIRED, 0,
                                              settings->model->gguf ? self->layer_count - 1 : TN__MAX_LAYERS);
    if (settings->model->gguf)
        self->layer_count -= self->skipped_layers;
}

/* "vision" lets only the tokens of an image see one another. */
static void insist_on_causal(tn__settings *settings) {
    static const char key[] = "use_bidirectional_attention", *const harmless[] = {"vision", NULL};
    tn__insist(settings, "attention.causal", "is_causal", true);
    if (json_is_string(tn__json(settings, key)))
        tn__choice(settings, NULL, key, harmless, 0);
    else
        tn__insist(settings, NULL, key, false);
}

/* A fine-tuned folder may have an output layer of its own while config.json still says tied. Other folders hold a
 * copy of the table, and training leaves no part alike, so a sample tells them apart without reading both whole. */
static bool has_own_output(tn__settings *settings, const tn__naming *naming) {
    enum { SAMPLES = 64, SAMPLE_BYTES = 4096 };
    const tn__tensor *table = tn__locate(settings->model, naming, "token_embd", 0, 0, "weight").tensor;
    const tn__tensor *output = tn__locate(settings->model, naming, "output", 0, 0, "weight").tensor;
    if (!table || !output)
        return false;
    bool differs = table->type != output->type || table->bytes != output->bytes;
    uint64_t count = table->bytes < SAMPLE_BYTES ? table->bytes : SAMPLE_BYTES;
    for (uint64_t i = 0; i < SAMPLES && !differs && settings->status == TN_OK; i++) {
        uint8_t first[SAMPLE_BYTES], second[SAMPLE_BYTES];
        uint64_t at = (table->bytes - count) * i / (SAMPLES - 1);
        settings->status = tn__file_read(table->file, table->offset + at, count, first, settings->error);
        if (settings->status == TN_OK)
            settings->status = tn__file_read(output->file, output->offset + at, count, second, settings->error);
        differs = settings->status == TN_OK && memcmp(first, second, count) != 0;
    }
    return differs;
}

tn_status tn__read_architecture(const tn_model *model, tn__architecture *architecture, tn_error *error) {
    tn__architecture *self = memset(architecture, 0, sizeof *architecture);
    tn__settings settings = {.model = model, .error = error};
    TN_TRY(find_family(model, &self->family, error));
    TN_TRY(tn__check_quantization(model, error));
    settings.defaults = self->family->defaults;
    if (model->tensor_count == 0)
        tn__refuse(&settings, TN_ERROR_FORMAT, "it holds no weights; a vocabulary alone can only tokenize");

    read_layer_count(&settings, self);
    self->width = tn__count(&settings, "embedding_length", "hidden_size|n_embd", TN__REQUIRED, TN__MAX_WIDTH);
    self->trained_context = tn__count(&settings, "context_length", "max_position_embeddings|n_positions|n_ctx",
                                      TN__REQUIRED, INT32_MAX);
    read_vocabulary_size(&settings, self);
    if (settings.status == TN_OK)
        self->family->read(&settings, self);
    if ((tn__has_layer(self, TN__WINDOWED) && !self->window) ||
        (tn__has_layer(self, TN__RECURRENT) && !self->recurrence.taps))
        tn__refuse(&settings, TN_ERROR_UNSUPPORTED, "layer_types names a kind of layer that a %s model lacks",
                   model->family);
    if (!self->bidirectional)
        insist_on_causal(&settings);
    if (model->gguf)
        self->tied_output = !tn__model_find_tensor(model, "output.weight");
    else if (self->tied_output)
        self->tied_output = !has_own_output(&settings, &self->family->naming);
    return settings.status;
}
