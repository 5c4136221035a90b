/* SmolLM3: Llama's shape, with no RoPE in every fourth layer. Those may have a window instead. */
#include "models/network.h"

static const tn__default defaults[] = {{"num_key_value_heads", 4},
                                       {"max_position_embeddings", 32768},
                                       {"rope_theta", 2e6},
                                       {"tie_word_embeddings", true},
                                       {0}};

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_reordered_rope(settings, self);
    if (tn__flag(settings, NULL, "use_sliding_window", false))
        tn__read_window(settings, self, 1);
    bool derives_windows = self->window && !tn__has(settings, NULL, "layer_types");
    /* Despite its name, no_rope_layers has a 1 for each layer that turns. */
    bool listed = tn__lists_layers(settings, self, "attention.rope_pattern", "no_rope_layers");
    uint32_t period = tn__count(settings, NULL, "no_rope_layer_interval", 4, UINT32_MAX);
    for (uint32_t i = 0; i < self->layer_count; i++) {
        settings->item = i;
        self->unturned[i] = listed ? !tn__flag(settings, "attention.rope_pattern[]", "no_rope_layers[]", true)
                                   : (i + 1) % period == 0;
        if (derives_windows && self->unturned[i])
            self->layer_kinds[i] = TN__WINDOWED;
    }
}

const tn__family tn__smollm3 = {"smollm3", "smollm3", {"model.", NULL, NULL}, defaults, read_settings, tn__decoder};
