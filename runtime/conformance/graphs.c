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
    return activate(trial, x, spec->extra ? reals(trial, TN__TOKENS, spec->width, TN__EVEN, 1) : TN_NO_VALUE);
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
    tn_value_id values =
        filled_cache(trial, ids, spec->value_type, spec->value_size, spec->stale ? TN__STALE : TN__EVEN);
    if (spec->stale) {
        tn_value_id slots = integers(trial, TN__TOKENS, 0, TN__SLOTS, 0);
        WRITE(TN_OP_SCATTER_ROWS, keys, tokens(trial, spec->head_count * spec->head_size), slots);
        WRITE(TN_OP_SCATTER_ROWS, values, tokens(trial, spec->head_count * spec->value_size), slots);
    }
    return attend(trial, given_queries(trial), keys, values);
}

static tn_value_id add_route(tn__trial *trial) {
    return next_result(
        output(trial, route(trial, tokens(trial, trial->spec.expert_count), trial->spec.choice), "experts"));
}

static tn_value_id add_routed_matmul(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tokens(trial, spec->width * (spec->extra ? spec->chosen_count : 1));
    tn_value_id weights = weight(trial, DIMS(spec->expert_count, spec->height, spec->width));
    tn_value_id experts = integers(trial, TN__TOKENS, spec->chosen_count, TN__IDS, spec->expert_count);
    return ADD(TN_OP_ROUTED_MATMUL, x, weights, experts);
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
    };
    tn_op op = trial->spec.op;
    output(trial, op < sizeof adders / sizeof *adders && adders[op] ? adders[op](trial) : TN_NO_VALUE, "result");
}
