/* The blocks that scan, and their settings. Each reads one tensor of input weights as several ranges of rows. */
#include "models/network.h"

enum { X, STEPS, RATES, B, C, SKIP, SCAN_INPUT_COUNT };

void tn__read_scan(tn__settings *settings, tn__architecture *self, const char *width) {
    static const char *const activations[] = {"silu", "swish", NULL};
    tn__recurrence *shape = &self->recurrence;
    bool in_folder = !settings->model->gguf;
    tn__choice(settings, NULL, "hidden_act", activations, 0);
    shape->taps = tn__count_from(settings, "ssm.conv_kernel", "conv_kernel|mamba_d_conv", 4, 2, TN__MAX_TAPS);
    uint32_t most_expansion = TN__MAX_WIDTH / self->width;
    if (in_folder && !tn__has(settings, NULL, width))
        shape->width = self->width * tn__count(settings, NULL, "expand|mamba_expand", 2, most_expansion);
    else
        shape->width = tn__count(settings, "ssm.inner_size", width, TN__REQUIRED, TN__MAX_WIDTH);
    shape->state_size =
        tn__count(settings, "ssm.state_size", "state_size|mamba_d_state", TN__REQUIRED, TN__MAX_HEAD_SIZE);
    shape->projection_bias = tn__flag(settings, NULL, "use_bias|mamba_proj_bias", false);
    shape->convolution_bias = tn__flag(settings, NULL, "use_conv_bias|mamba_conv_bias", in_folder);
}

void tn__read_mamba2(tn__settings *settings, tn__architecture *self) {
    tn__recurrence *shape = &self->recurrence;
    tn__read_scan(settings, self, NULL);
    shape->step_count =
        tn__count(settings, "ssm.time_step_rank", "mamba_n_heads|num_heads", TN__REQUIRED, TN__MAX_WIDTH);
    shape->group_count = tn__count(settings, "ssm.group_count", "mamba_n_groups|n_groups", 1, TN__MAX_WIDTH);
    if (shape->width % shape->step_count || shape->step_count % shape->group_count)
        tn__refuse(settings, TN_ERROR_FORMAT, "its scan of width %u does not divide into %u heads in %u groups",
                   shape->width, shape->step_count, shape->group_count);
    settings->item = 0;
    bool limited = tn__number(settings, NULL, "time_step_limit[]", 0) != 0;
    settings->item = 1;
    if (limited || !(tn__number(settings, NULL, "time_step_limit[]", 1e30) >= 1e30))
        tn__refuse(settings, TN_ERROR_UNSUPPORTED, "time_step_limit in config.json must be [0, Infinity]");
}

static tn_value_id project(tn__network *network, tn_value_id x, tn__rows rows) {
    const tn__architecture *shape = network->architecture;
    return tn__linear(network, "blk.#.ssm_in", x, shape->width, rows, shape->recurrence.projection_bias);
}

static tn_value_id convolve(tn__network *network, const char *what, tn_value_id x, tn__rows channels) {
    x = tn__convolution(network, "blk.#.ssm_conv1d", what, x, channels);
    return tn__activation(network, TN_ACTIVATION_SILU, x, TN_NO_VALUE);
}

/* `rate_count` is that of one head, or 0 if it has just one. */
static tn_value_id scan(tn__network *network, tn_value_id *in, uint64_t heads, uint64_t rate_count,
                        tn_value_id gate) {
    const tn__recurrence *shape = &network->architecture->recurrence;
    in[RATES] = tn__floats(network, "blk.#.ssm_a$", "weight", tn__all_rows(heads), rate_count);
    in[SKIP] = tn__floats(network, "blk.#.ssm_d$", "weight", tn__all_rows(heads), 0);
    return tn__activation(network, TN_ACTIVATION_SILU, gate,
                          tn__scan(network, in, shape->width, shape->state_size));
}

/* ssm_in is x, then the gate. ssm_x is the steps at a low rank, then b and c. Each channel is a head. */
tn_value_id tn__mamba_block(tn__network *network, tn_value_id x) {
    const tn__recurrence *shape = &network->architecture->recurrence;
    uint64_t width = shape->width, rank = shape->step_count, size = shape->state_size, total = rank + 2 * size;
    tn_value_id normed = tn__norm(network, TN_OP_RMS_NORM, "blk.#.attn_norm", x), in[SCAN_INPUT_COUNT];
    in[X] = project(network, normed, (tn__rows){0, width, 2 * width});
    tn_value_id gate = project(network, normed, (tn__rows){width, width, 2 * width});
    in[X] = convolve(network, "conv", in[X], tn__all_rows(width));
    in[STEPS] = tn__linear(network, "blk.#.ssm_x", in[X], width, (tn__rows){0, rank, total}, false);
    in[B] = tn__linear(network, "blk.#.ssm_x", in[X], width, (tn__rows){rank, size, total}, false);
    in[C] = tn__linear(network, "blk.#.ssm_x", in[X], width, (tn__rows){rank + size, size, total}, false);
    if (shape->inner_epsilon > 0) {
        in[B] = tn__bare_norm(network, "blk.#.ssm_b_norm", in[B], size, shape->inner_epsilon);
        in[C] = tn__bare_norm(network, "blk.#.ssm_c_norm", in[C], size, shape->inner_epsilon);
        in[STEPS] = tn__bare_norm(network, "blk.#.ssm_dt_norm", in[STEPS], rank, shape->inner_epsilon);
    }
    in[STEPS] = tn__linear(network, "blk.#.ssm_dt", in[STEPS], rank, tn__all_rows(width), true);
    return tn__rejoin(network, "blk.#.ssm_out", x, scan(network, in, width, size, gate), width,
                      shape->projection_bias);
}

/* Each group has its own mean square, and each channel its own weight. */
static tn_value_id norm_scanned(tn__network *network, tn_value_id x) {
    const tn__recurrence *shape = &network->architecture->recurrence;
    if (shape->group_count == 1)
        return tn__norm_groups(network, TN_OP_RMS_NORM, "blk.#.ssm_norm", x, shape->width);
    x = tn__bare_norm(network, "blk.#.ssm_norm", x, shape->width / shape->group_count,
                      network->architecture->epsilon);
    return tn__product(network, x,
                       tn__vector(network, "blk.#.ssm_norm", "weight", tn__all_rows(shape->width), true));
}

/* ssm_in is the gate, x, b, c and the steps. ssm_conv1d is x, b and c. */
tn_value_id tn__mamba2_block(tn__network *network, tn_value_id x) {
    const tn__recurrence *shape = &network->architecture->recurrence;
    uint64_t width = shape->width, heads = shape->step_count,
             size = (uint64_t)shape->group_count * shape->state_size;
    uint64_t channels = width + 2 * size, total = width + channels + heads;
    tn_value_id normed = tn__norm(network, TN_OP_RMS_NORM, "blk.#.attn_norm", x), in[SCAN_INPUT_COUNT];
    tn_value_id gate = project(network, normed, (tn__rows){0, width, total});
    in[X] = project(network, normed, (tn__rows){width, width, total});
    in[B] = project(network, normed, (tn__rows){2 * width, size, total});
    in[C] = project(network, normed, (tn__rows){2 * width + size, size, total});
    in[STEPS] = project(network, normed, (tn__rows){width + channels, heads, total});
    in[STEPS] = tn__sum(network, in[STEPS], tn__vector(network, "blk.#.ssm_dt", "bias", tn__all_rows(heads), true));
    in[X] = convolve(network, "conv", in[X], (tn__rows){0, width, channels});
    in[B] = convolve(network, "conv_b", in[B], (tn__rows){width, size, channels});
    in[C] = convolve(network, "conv_c", in[C], (tn__rows){width + size, size, channels});
    tn_value_id mixed = norm_scanned(network, scan(network, in, heads, 0, gate));
    return tn__rejoin(network, "blk.#.ssm_out", x, mixed, width, shape->projection_bias);
}

/* attn_qkv is the queries, keys and values, as ssm_conv1d is. A GGUF may have the gate after them, as
 * attn_qkv_gate. */
tn_value_id tn__delta_block(tn__network *network, tn_value_id x) {
    enum { VALUES = X, KEYS = B, QUERIES = C, STRENGTHS = SKIP };
    const tn__architecture *self = network->architecture;
    const tn__recurrence *shape = &self->recurrence;
    uint64_t width = shape->width, size = (uint64_t)shape->group_count * shape->state_size,
             channels = 2 * size + width;
    bool merged = tn__tensor_of(network, "blk.#.attn_qkv_gate");
    const char *name = merged ? "blk.#.attn_qkv_gate" : "blk.#.attn_qkv";
    uint64_t total = channels + merged * width;
    tn__rows heads = tn__all_rows(shape->step_count);
    tn_value_id normed = tn__norm(network, TN_OP_RMS_NORM, "blk.#.attn_norm", x), in[SCAN_INPUT_COUNT];
    in[QUERIES] = tn__linear(network, name, normed, self->width, (tn__rows){0, size, total}, false);
    in[KEYS] = tn__linear(network, name, normed, self->width, (tn__rows){size, size, total}, false);
    in[VALUES] = tn__linear(network, name, normed, self->width, (tn__rows){2 * size, width, total}, false);
    tn_value_id gate = tn__linear(network, merged ? name : "blk.#.attn_gate", normed, self->width,
                                  merged ? (tn__rows){channels, width, total} : tn__all_rows(width), false);
    in[STRENGTHS] = tn__linear(network, "blk.#.ssm_beta", normed, self->width, heads, false);
    in[STEPS] = tn__linear(network, "blk.#.ssm_alpha", normed, self->width, heads, false);
    in[STEPS] = tn__sum(network, in[STEPS], tn__vector(network, "blk.#.ssm_dt", "bias", heads, true));
    in[QUERIES] = convolve(network, "conv_q", in[QUERIES], (tn__rows){0, size, channels});
    in[KEYS] = convolve(network, "conv_k", in[KEYS], (tn__rows){size, size, channels});
    in[VALUES] = convolve(network, "conv", in[VALUES], (tn__rows){2 * size, width, channels});
    in[RATES] = tn__floats(network, "blk.#.ssm_a$", "weight", heads, 0);
    tn_value_id mixed = tn__norm_groups(network, TN_OP_RMS_NORM, "blk.#.ssm_norm", tn__delta_scan(network, in),
                                        width / heads.count);
    return tn__rejoin(network, "blk.#.ssm_out", x, tn__activation(network, TN_ACTIVATION_SILU, gate, mixed), width,
                      false);
}
