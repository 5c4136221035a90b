/* Mamba and Mamba 2: each layer is a convolution and a selective scan, with no attention and no hidden layer.
 * FalconMamba is Mamba with norms on the steps, b and c. */
#include <math.h>
#include <strings.h>

#include "models/network.h"

static const tn__alias aliases[] = {
    {"token_embd", "embeddings|embedding", TN__PLAIN},
    {"blk.#.attn_norm", "layers.#.norm", TN__PLAIN},
    {"blk.#.ssm_x", "layers.#.mixer.x_proj", TN__PLAIN},
    {"blk.#.ssm_dt", "layers.#.mixer.dt_proj", TN__PLAIN},
    {"output_norm", "norm_f", TN__PLAIN},
    {0},
};

/* Nothing bounds the context; this is the length that a GGUF gives. */
static const tn__default mamba_defaults[] = {
    {"max_position_embeddings", 1 << 20}, {"state_size", 16}, {"tie_word_embeddings", true}, {0}};
static const tn__default mamba2_defaults[] = {
    {"max_position_embeddings", 1 << 20}, {"state_size", 128}, {"num_heads", 128}, {"n_groups", 8}, {0}};

static void read_stack(tn__settings *settings, tn__architecture *self) {
    self->epsilon = tn__real(settings, "attention.layer_norm_rms_epsilon", "layer_norm_epsilon", 1e-5);
    self->tied_output = tn__flag(settings, NULL, "tie_word_embeddings", false);
    memset(self->layer_kinds, TN__RECURRENT, self->layer_count);
}

static void read_mamba(tn__settings *settings, tn__architecture *self) {
    tn__recurrence *shape = &self->recurrence;
    read_stack(settings, self);
    tn__read_scan(settings, self, "intermediate_size");
    bool automatic = isnan(tn__number(settings, NULL, "time_step_rank", 0));
    shape->step_count = tn__count(settings, "ssm.time_step_rank", automatic ? NULL : "time_step_rank",
                                  (self->width + 15) / 16, TN__MAX_WIDTH);
    if (tn__flag(settings, "ssm.dt_b_c_rms", NULL, strcasecmp(settings->model->family, "falcon_mamba") == 0))
        shape->inner_epsilon = fmax(tn__real(settings, NULL, "mixer_rms_eps", 1e-6), 1e-37);
}

static void read_mamba2(tn__settings *settings, tn__architecture *self) {
    read_stack(settings, self);
    tn__read_mamba2(settings, self);
}

static tn_value_id build_mamba(tn__network *network) {
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, tn__embed(network), tn__mamba_block));
}

static tn_value_id build_mamba2(tn__network *network) {
    return tn__logits(network, TN_OP_RMS_NORM, tn__layers(network, tn__embed(network), tn__mamba2_block));
}

const tn__family tn__mamba = {"mamba",        "mamba|falcon_mamba", {"backbone.", aliases, NULL},
                              mamba_defaults, read_mamba,           build_mamba};
const tn__family tn__mamba2 = {"mamba2",        "mamba2",    {"backbone.|model.backbone.", aliases, NULL},
                               mamba2_defaults, read_mamba2, build_mamba2};
