/* LFM2: most layers have a short gated convolution in place of attention. */
#include <math.h>

#include "models/network.h"

static const tn__alias in_folder[] = {
    {"blk.#.attn_norm", "layers.#.operator_norm", TN__PLAIN},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_layernorm", TN__PLAIN},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_layernorm", TN__PLAIN},
    {"blk.#.attn_output", "layers.#.self_attn.out_proj", TN__PLAIN},
    {"blk.#.shortconv.in_proj", "layers.#.conv.in_proj", TN__PLAIN},
    {"blk.#.shortconv.conv", "layers.#.conv.conv", TN__PLAIN},
    {"blk.#.shortconv.out_proj", "layers.#.conv.out_proj", TN__PLAIN},
    {"blk.#.ffn_norm", "layers.#.ffn_norm", TN__PLAIN},
    {"blk.#.ffn_gate", "layers.#.feed_forward.w1", TN__PLAIN},
    {"blk.#.ffn_up", "layers.#.feed_forward.w3", TN__PLAIN},
    {"blk.#.ffn_down", "layers.#.feed_forward.w2", TN__PLAIN},
    {"output_norm", "embedding_norm", TN__PLAIN},
    {0},
};
static const tn__alias in_gguf[] = {{"output_norm", "token_embd_norm", TN__PLAIN}, {0}};

static const tn__default defaults[] = {
    {"num_key_value_heads", 8},
    {"norm_eps", 1e-5},
    {"rope_theta", 1e6},
    {"tie_word_embeddings", true},
    {"block_auto_adjust_ff_dim", true},
    {"block_ffn_dim_multiplier", 1},
    {0},
};

/* config.json gives the width that a layer without a gate would have. */
static void adjust_hidden_width(tn__settings *settings, tn__architecture *self) {
    double width = floor(2.0 * self->hidden_width / 3),
           factor = tn__real(settings, NULL, "block_ffn_dim_multiplier", 0);
    double multiple = tn__count(settings, NULL, "block_multiple_of", 256, TN__MAX_WIDTH);
    if (factor > 0)
        width = multiple * ceil(floor(factor * width) / multiple);
    if (width >= 1 && width <= TN__MAX_WIDTH)
        self->hidden_width = (uint32_t)width;
    else
        tn__refuse(
            settings, TN_ERROR_FORMAT,
            "block_auto_adjust_ff_dim in config.json makes the hidden width %.15g, which is not from 1 to %u",
            width, TN__MAX_WIDTH);
}

/* Older files list the layers that attend. */
static void read_attending_layers(tn__settings *settings, tn__architecture *self) {
    memset(self->layer_kinds, TN__RECURRENT, self->layer_count);
    for (settings->item = 0; settings->item < tn__length(settings, NULL, "full_attn_idxs"); settings->item++) {
        double layer = tn__real(settings, NULL, "full_attn_idxs[]", 0);
        if (layer < self->layer_count)
            self->layer_kinds[(uint32_t)layer] = TN__FULL;
    }
}

static void read_settings(tn__settings *settings, tn__architecture *self) {
    tn__read_llama_shape(settings, self);
    tn__read_rope(settings, self, TN_PAIRING_HALVES);
    tn__insist(settings, "attention.sliding_window", NULL, 0);
    self->hidden_width = tn__count(settings, NULL, "block_ff_dim", self->hidden_width, TN__MAX_WIDTH);
    if (tn__flag(settings, NULL, "block_auto_adjust_ff_dim", false))
        adjust_hidden_width(settings, self);
    if (!tn__read_layer_kinds(settings, self) && tn__has(settings, NULL, "full_attn_idxs"))
        read_attending_layers(settings, self);
    self->recurrence.taps = tn__count_from(settings, "shortconv.l_cache", "conv_L_cache", 3, 2, TN__MAX_TAPS);
    self->recurrence.projection_bias = self->recurrence.convolution_bias =
        tn__flag(settings, NULL, "conv_bias", false);
    self->head_norms = true;
}

static tn_value_id short_convolution(tn__network *network, tn_value_id x) {
    enum { GATE_IN, GATE_OUT, INPUT, COUNT };
    uint64_t width = network->architecture->width;
    bool biased = network->architecture->recurrence.projection_bias;
    tn_value_id normed = tn__norm(network, TN_OP_RMS_NORM, "blk.#.attn_norm", x), parts[COUNT];
    for (uint64_t i = 0; i < COUNT; i++)
        parts[i] = tn__linear(network, "blk.#.shortconv.in_proj", normed, width,
                              (tn__rows){i * width, width, COUNT * width}, biased);
    tn_value_id y = tn__product(network, parts[GATE_IN], parts[INPUT]);
    y = tn__convolution(network, "blk.#.shortconv.conv", "conv", y, tn__all_rows(width));
    return tn__rejoin(network, "blk.#.shortconv.out_proj", x, tn__product(network, y, parts[GATE_OUT]), width,
                      biased);
}

static tn_value_id layer(tn__network *network, tn_value_id x) {
    bool recurrent = network->architecture->layer_kinds[network->layer] == TN__RECURRENT;
    return tn__feed_forward(network, recurrent ? short_convolution(network, x) : tn__attention(network, x));
}

static tn_value_id build(tn__network *network) {
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, tn__embed(network), layer));
}

const tn__family tn__lfm2 = {"lfm2", "lfm2", {"model.", in_folder, in_gguf}, defaults, read_settings, build};
