/* The graph of each op. */
#include "conformance/parts.h"

static tn_value_id add_gather(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id table = tn__declare(trial, TN_VALUE_WEIGHT, spec->type, 0, DIMS(spec->height, spec->width),
                                    (tn__content){.pattern = spec->pattern, .magnitude = 1});
    return ADD(TN_OP_GATHER_ROWS, table, integers(trial, TN__TOKENS, 0, TN__IDS, spec->height));
}

/* The whole state is read back, so that a stray write shows, and so does a state that does not start as zeros. With
 * a page length it is a paged cache. READ_ROWS reads what WRITE_ROWS wrote, with some ids outside the state. */
static tn_value_id add_write(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    bool rounds = spec->op == TN_OP_SCATTER_ROWS;
    uint32_t rows = spec->page_length ? page_count(trial) * spec->page_length : spec->height;
    uint32_t width = spec->page_length ? spec->head_count * spec->head_size : spec->width;
    tn_value_id x = tn__declare(trial, TN_VALUE_INPUT, rounds ? TN_TYPE_F32 : spec->type, TN__TOKENS,
                                DIMS(0, width), (tn__content){.pattern = spec->pattern, .magnitude = 1});
    tn_value_id ids = integers(trial, TN__TOKENS, 0, TN__DISTINCT_IDS, rows);
    tn_value_id table = spec->page_length ? paged(trial, spec->type, spec->head_size)
                        : spec->state_size
                            ? state(trial, spec->type, DIMS(rows, width / spec->state_size, spec->state_size))
                            : state(trial, spec->type, DIMS(rows, width));
    WRITE(rounds ? TN_OP_SCATTER_ROWS : TN_OP_WRITE_ROWS, table, x, ids);
    if (spec->op == TN_OP_READ_ROWS)
        return ADD(TN_OP_READ_ROWS, table, integers(trial, TN__FIXED, 0, TN__DISTINCT_IDS, rows));
    return ADD(TN_OP_GATHER_ROWS, table, integers(trial, TN__FIXED, 0, TN__PREFILL_IDS, rows));
}

static tn_value_id add_matmul(tn__trial *trial) {
    return linear(trial, tokens(trial, trial->spec.width), trial->spec.width, trial->spec.height);
}

static tn_value_id add_elementwise(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id a = tokens(trial, spec->width);
    return ADD(spec->op, a, spec->extra ? vector(trial, spec->width) : tokens(trial, spec->width));
}

static tn_value_id add_norm(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    return norm(trial, spec->op, tokens(trial, spec->width), spec->group ? spec->group : spec->width);
}

static tn_value_id add_activate(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tokens(trial, spec->width);
    bool gated = spec->extra || spec->choice == TN_ACTIVATION_CLAMPED_SWISH;
    return activate(trial, x, gated ? reals(trial, TN__TOKENS, spec->width, TN__EVEN, 1) : TN_NO_VALUE);
}

static tn_value_id add_rope(tn__trial *trial) {
    tn_value_id x = tokens(trial, trial->spec.head_count * trial->spec.head_size);
    tn_value_id positions = integers(trial, TN__TOKENS, 0, TN__POSITIONS, 0);
    return rotate(trial, x, positions, frequencies(trial));
}

static tn_value_id add_attention(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id ids = every_row(trial, TN__PREFILLED);
    tn__pattern pattern = spec->pattern == TN__SIGNS ? TN__EVEN : spec->pattern;
    tn_value_id keys = filled_cache(trial, ids, spec->type, spec->head_size, spec->stale ? TN__STALE : pattern);
    tn_value_id values = spec->latent ? keys
                                      : filled_cache(trial, ids, spec->value_type, spec->value_size,
                                                     spec->stale ? TN__STALE : TN__EVEN);
    if (spec->stale) {
        tn_value_id slots = integers(trial, TN__TOKENS, 0, TN__SLOTS, 0);
        WRITE(TN_OP_SCATTER_ROWS, keys, tokens(trial, spec->head_count * spec->head_size), slots);
        if (!spec->latent)
            WRITE(TN_OP_SCATTER_ROWS, values, tokens(trial, spec->head_count * spec->value_size), slots);
    }
    return attend(trial, given_queries(trial), keys, values);
}

/* With `extra` the shares have a SCALE and factors. With a bias, a group's merit is that of its best two. */
static tn_value_id add_route(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id scores = tokens(trial, spec->expert_count);
    tn__pattern pattern = spec->pattern == TN__COARSE ? TN__COARSE : TN__EVEN;
    tn_value_id offsets = spec->biased ? constants(trial, pattern, 1, DIMS(spec->expert_count)) : TN_NO_VALUE;
    tn_value_id experts = tn_builder_add(
        trial->builder, TN_OP_ROUTE, IDS(scores, offsets, bias(trial, spec->expert_count)), TN_NO_VALUE,
        LIST(tn_attribute, INTEGER(COUNT, spec->chosen_count), INTEGER(SHARING, spec->choice),
             REAL(SCALE, spec->extra ? 2.5 : 0),
             INTEGER(GROUPS, spec->group ? spec->expert_count / spec->group : 0),
             INTEGER(KEPT_GROUPS, spec->kept_groups),
             INTEGER(GROUP_MERIT, spec->group && spec->biased ? TN_GROUP_MERIT_BEST_TWO : TN_GROUP_MERIT_BEST)));
    return next_result(output(trial, experts, "experts"));
}

static tn_value_id add_routed_matmul(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    uint32_t count = spec->chosen_count ? spec->chosen_count : spec->expert_count;
    tn_value_id x = tokens(trial, spec->width * (spec->extra ? count : 1));
    tn_value_id experts =
        spec->chosen_count ? integers(trial, TN__TOKENS, count, TN__IDS, spec->expert_count) : TN_NO_VALUE;
    return routed(trial, x, experts, spec->width, spec->height);
}

static tn_value_id add_conv(tn__trial *trial) {
    tn_value_id x = tokens(trial, trial->spec.width);
    return convolve(trial, x, trial->spec.width, slotted_sequences(trial), trial->spec.extra);
}

/* The pattern is that of the steps. */
static tn_value_id add_scan(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = reals(trial, TN__TOKENS, spec->head_count * spec->head_size, TN__EVEN,
                          spec->pattern == TN__WIDE ? 0.03f : 1);
    tn_value_id steps = tokens(trial, spec->head_count),
                b = reals(trial, TN__TOKENS, scan_group_width(spec), TN__EVEN, 1);
    tn_value_id c = reals(trial, TN__TOKENS, scan_group_width(spec), TN__EVEN, 1 / sqrtf((float)spec->state_size));
    return scan(trial, x, steps, b, c, slotted_sequences(trial), spec->extra);
}

/* The pattern is that of k and q, and WIDE is that of the steps and strengths too. */
static tn_value_id add_delta(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn__pattern gates = spec->pattern == TN__WIDE ? TN__WIDE : TN__EVEN;
    /* The result is divided by the root of the state's size, and is to be near 1. */
    tn_value_id v =
        reals(trial, TN__TOKENS, spec->head_count * spec->head_size, TN__EVEN, sqrtf((float)spec->state_size) * 2);
    tn_value_id steps = reals(trial, TN__TOKENS, spec->head_count, gates, 1),
                rates = constants(trial, TN__RATES, 0.3f, DIMS(spec->head_count));
    tn_value_id k = tokens(trial, scan_group_width(spec)), q = tokens(trial, scan_group_width(spec));
    tn_value_id strengths = reals(trial, TN__TOKENS, spec->head_count, gates, 1),
                sequences = slotted_sequences(trial);
    tn_value_id slots = state(trial, TN_TYPE_F32,
                              DIMS(2 * spec->sequence_count, spec->head_count * spec->state_size, spec->head_size));
    return tn_builder_add(trial->builder, TN_OP_DELTA_SCAN, IDS(v, steps, rates, k, q, strengths, sequences), slots,
                          LIST(tn_attribute, REAL(EPSILON, 1e-6), INTEGER(GROUPING, spec->choice)));
}

/* With one head, HEAD_SIZE is left out. */
static tn_value_id add_splice(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tokens(trial, spec->head_count * spec->head_size);
    uint32_t head_size = spec->head_count > 1 ? spec->head_size : 0;
    if (spec->op == TN_OP_SLICE)
        return slice(trial, x, head_size, spec->start, spec->value_size);
    return join(trial, x, tokens(trial, spec->head_count * spec->value_size), head_size);
}

static tn_value_id add_combine(tn__trial *trial) {
    tn_value_id x = tokens(trial, trial->spec.chosen_count * trial->spec.width);
    return ADD(TN_OP_COMBINE, x, tokens(trial, trial->spec.chosen_count));
}

static tn_value_id add_scale(tn__trial *trial) {
    return scale(trial, tokens(trial, trial->spec.width), trial->spec.extra ? -1.75 : 0, trial->spec.cap);
}

void tn__add_op(tn__trial *trial) {
    static tn_value_id (*const adders[])(tn__trial *) = {
        [TN_OP_GATHER_ROWS] = add_gather, [TN_OP_SCATTER_ROWS] = add_write,
        [TN_OP_MATMUL] = add_matmul,      [TN_OP_ADD] = add_elementwise,
        [TN_OP_MUL] = add_elementwise,    [TN_OP_RMS_NORM] = add_norm,
        [TN_OP_LAYER_NORM] = add_norm,    [TN_OP_ACTIVATE] = add_activate,
        [TN_OP_ROPE] = add_rope,          [TN_OP_ATTENTION] = add_attention,
        [TN_OP_ROUTE] = add_route,        [TN_OP_ROUTED_MATMUL] = add_routed_matmul,
        [TN_OP_CAUSAL_CONV] = add_conv,   [TN_OP_SELECTIVE_SCAN] = add_scan,
        [TN_OP_COMBINE] = add_combine,    [TN_OP_SCALE] = add_scale,
        [TN_OP_READ_ROWS] = add_write,    [TN_OP_WRITE_ROWS] = add_write,
        [TN_OP_SLICE] = add_splice,       [TN_OP_JOIN] = add_splice,
        [TN_OP_DELTA_SCAN] = add_delta,
    };
    tn_op op = trial->spec.op;
    output(trial, op < sizeof adders / sizeof *adders && adders[op] ? adders[op](trial) : TN_NO_VALUE, "result");
}
