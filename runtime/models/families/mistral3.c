/* Mistral 3: the text models of Mistral's multimodal ones, in Llama's shape. Ministral 3 has YaRN, and queries that
 * grow with their position. */
#include "models/network.h"

static const tn__default defaults[] = {
    {"num_attention_heads", 32}, {"num_key_value_heads", 8}, {"head_dim", 128}, {"rms_norm_eps", 1e-5}, {0}};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    static const char *const kinds[] = {"ministral3", "mistral", "mistral3", NULL};
    if (tn__choice(settings, NULL, "model_type", kinds, 0) == 0)
        tn__require_rope(settings);
    tn__read_llama_shape(settings, self);
    tn__read_reordered_rope(settings, self);
    tn__read_window(settings, self, UINT32_MAX);
    self->query_growth = tn__real(settings, "attention.temperature_scale",
                                  "rope_parameters.llama_4_scaling_beta|rope_scaling.llama_4_scaling_beta", 0);
    /* A multimodal model is tied unless it says otherwise, or has an output layer of its own. */
    if (tn__has(settings, NULL, "text_config"))
        self->tied_output = tn__flag(settings, NULL, "tie_word_embeddings", true);
}

const tn__family tn__mistral3 = {"mistral3", "ministral3|mistral3", {TN__TEXT_PREFIXES, NULL, NULL},
                                 defaults,   read_settings,         tn__decoder};
