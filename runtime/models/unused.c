/* Telling the tensors that may be left unused from those whose neglect would change the results. */
#include <fnmatch.h>
#include <stdlib.h>

#include "models/weights.h"

static bool matches(const char *name, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool is_of_tower(const char *name) {
    static const char *const patterns[] = {
        "*vision_tower.*",          "*visual.*",      "*vision_embedder.*", "*embed_vision.*",
        "*multi_modal_projector.*", "*audio_tower.*", "*embed_audio.*",     NULL};
    return matches(name, patterns);
}

/* Checkpoints often hold buffers that are computed here, an output layer that is tied or not wanted, the heads that
 * BERT was trained with or that guess at later tokens, and scales for quantising activations. */
static bool is_redundant(const char *name) {
    static const char *const patterns[] = {"rope_freqs.weight",
                                           "rope_factors_*.weight",
                                           "*.inv_freq",
                                           "*.attn.bias",
                                           "*.attention.bias",
                                           "*.masked_bias",
                                           "*lm_head.weight",
                                           "*lm_head.bias",
                                           "embed_out.weight",
                                           "output.weight",
                                           "output.bias",
                                           "*pooler.dense.*",
                                           "cls.predictions.*",
                                           "cls.seq_relationship.*",
                                           "*.position_ids",
                                           "mtp.*",
                                           "model.mtp.*",
                                           "*.input_scale",
                                           NULL};
    return matches(name, patterns) || is_of_tower(name);
}

bool tn__has_towers(const tn_model *model) {
    for (uint64_t i = 0; i < model->tensor_count; i++)
        if (is_of_tower(model->tensors[i].name))
            return true;
    return false;
}

void tn__weights_pass_over(tn__weights *weights, const tn_model *model, const tn__tensor *tensor) {
    if (tensor && weights->used)
        weights->used[tensor - model->tensors] = true;
}

void tn__weights_pass_over_layers(tn__weights *weights, const tn_model *model, uint32_t first, uint32_t count) {
    const char *stem = model->gguf ? "blk." : "layers.";
    for (uint64_t i = 0; count && i < model->tensor_count; i++) {
        const char *found = strstr(model->tensors[i].name, stem);
        if (found && strtoul(found + strlen(stem), NULL, 10) - first < count)
            tn__weights_pass_over(weights, model, &model->tensors[i]);
    }
}

uint64_t tn__weights_count_unused(const tn__weights *weights, const tn_model *model, const char **example) {
    uint64_t count = 0;
    for (uint64_t i = 0; i < model->tensor_count; i++)
        if (!weights->used[i] && !is_redundant(model->tensors[i].name) && count++ == 0)
            *example = model->tensors[i].name;
    return count;
}
