#include "conformance/chains.h"

#include "conformance/parts.h"

static tn_value_id first_norm(tn__trial *trial, tn_value_id x) {
    return inner(trial, norm(trial, trial->spec.extra ? TN_OP_LAYER_NORM : TN_OP_RMS_NORM, x, trial->spec.width),
                 "normed");
}

/* With a cap the layer is Gemma's, which normalises what it adds too. */
static void add_residual(tn__trial *trial, tn_value_id x, tn_value_id change) {
    if (trial->spec.cap > 0)
        change = norm(trial, TN_OP_RMS_NORM, change, trial->spec.width);
    output(trial, ADD(TN_OP_ADD, x, change), "result");
}

static tn_value_id last_linear(tn__trial *trial, tn_value_id x, uint32_t height) {
    const tn__case *spec = &trial->spec;
    tn_type type = !spec->mixed ? spec->type : spec->type == TN_TYPE_Q6_K ? TN_TYPE_Q8_0 : TN_TYPE_Q6_K;
    tn_value_id matrix = typed_weight(trial, type, DIMS(height, spec->width));
    return ADD(TN_OP_MATMUL, x, matrix, bias(trial, height));
}

/* Its result is all of one magnitude, so the products that read it are held to the tighter tolerance. */
static tn_value_id normed_signs(tn__trial *trial) {
    tn_value_id x = reals(trial, TN__TOKENS, trial->spec.width, TN__SCALED_SIGNS, 1);
    tn_value_id gain = constants(trial, TN__SIGNS, 1, DIMS(trial->spec.width));
    tn_value_id normed = tn_builder_add(trial->builder, TN_OP_RMS_NORM, IDS(x, gain), TN_NO_VALUE,
                                        LIST(tn_attribute, REAL(EPSILON, 1e-5)));
    if (normed < TN__MAX_VALUES)
        trial->slots[normed].content.pattern = TN__SIGNS;
    return normed;
}

void tn__chain_projections(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    uint32_t height = spec->head_count * spec->head_size;
    tn_value_id normed = normed_signs(trial);
    output(trial, linear(trial, normed, spec->width, spec->group * height), "queries");
    output(trial, linear(trial, normed, spec->width, height), "keys");
    output(trial, last_linear(trial, normed, height), "values");
}

void tn__chain_gate(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id normed = normed_signs(trial), gate = linear(trial, normed, spec->width, spec->height);
    output(trial, activate(trial, gate, last_linear(trial, normed, spec->height)), "hidden");
}

void tn__chain_residual(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = reals(trial, TN__TOKENS, spec->height, TN__EVEN, 1);
    add_residual(trial, x, linear(trial, tokens(trial, spec->width), spec->width, spec->height));
}

void tn__chain_attention(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    uint32_t heads = spec->head_count * spec->group;
    tn_value_id x = tokens(trial, spec->width), normed = first_norm(trial, x);
    tn_value_id queries = inner(trial, linear(trial, normed, spec->width, heads * spec->head_size), "queries");
    tn_value_id keys = inner(trial, linear(trial, normed, spec->width, spec->head_count * spec->head_size), "keys");
    tn_value_id values = last_linear(trial, normed, spec->head_count * spec->value_size);
    if (spec->cap > 0) {
        queries = norm(trial, TN_OP_RMS_NORM, queries, spec->head_size);
        keys = norm(trial, TN_OP_RMS_NORM, keys, spec->head_size);
    }
    if (spec->pair_count) {
        tn_value_id positions = integers(trial, TN__TOKENS, 0, TN__POSITIONS, 0), table = frequencies(trial);
        queries = rotate(trial, queries, positions, table);
        keys = inner(trial, rotate(trial, keys, positions, table), "turned keys");
    }
    tn_value_id slots = integers(trial, TN__TOKENS, 0, TN__SLOTS, 0);
    keys = cache(trial, keys, slots, spec->value_type, spec->head_size);
    values = cache(trial, inner(trial, values, "values"), slots, spec->value_type, spec->value_size);
    tn_value_id mixed = inner(trial, attend(trial, queries, keys, values), "mixed");
    add_residual(trial, x, inner(trial, linear(trial, mixed, heads * spec->value_size, spec->width), "change"));
}

void tn__chain_latent(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    uint32_t heads = spec->group, rank = spec->value_size, turned = spec->head_size - rank, plain = spec->width;
    tn_value_id x = tokens(trial, spec->width), normed = first_norm(trial, x);
    tn_value_id queries = linear(trial, normed, spec->width, heads * (plain + turned));
    tn_value_id latent = linear(trial, normed, spec->width, rank),
                keys = linear(trial, normed, spec->width, turned);
    tn_value_id positions = integers(trial, TN__TOKENS, 0, TN__POSITIONS, 0), table = frequencies(trial),
                tails[] = {slice(trial, queries, plain + turned, plain, turned), keys};
    for (int i = 0; i < 2; i++)
        tails[i] = tn_builder_add(trial->builder, TN_OP_ROPE, IDS(tails[i], positions, table), TN_NO_VALUE,
                                  LIST(tn_attribute, INTEGER(HEAD_SIZE, turned)));
    keys = join(trial, norm(trial, TN_OP_RMS_NORM, latent, rank), tails[1], 0);
    keys = cache(trial, keys, integers(trial, TN__TOKENS, 0, TN__SLOTS, 0), spec->value_type, spec->head_size);
    queries = routed(trial, slice(trial, queries, plain + turned, 0, plain), TN_NO_VALUE, plain, rank);
    tn_value_id mixed = attend(trial, join(trial, queries, tails[0], rank), keys, keys);
    output(trial, routed(trial, mixed, TN_NO_VALUE, rank, spec->height), "result");
}

void tn__chain_hidden(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tokens(trial, spec->width), normed = first_norm(trial, x);
    tn_value_id gate = inner(trial, linear(trial, normed, spec->width, spec->height), "gate");
    tn_value_id up = spec->extra ? TN_NO_VALUE : linear(trial, normed, spec->width, spec->height);
    tn_value_id hidden = inner(trial, activate(trial, gate, up), "hidden");
    add_residual(trial, x, linear(trial, hidden, spec->height, spec->width));
}

void tn__chain_tied(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id table = weight(trial, DIMS(spec->height, spec->width));
    tn_value_id x = ADD(TN_OP_GATHER_ROWS, table, integers(trial, TN__TOKENS, 0, TN__IDS, spec->height));
    x = ADD(TN_OP_GATHER_ROWS, inner(trial, x, "embeddings"), integers(trial, TN__SEQUENCES, 0, TN__IDS, 6));
    x = ADD(TN_OP_MATMUL, first_norm(trial, x), table);
    output(trial, spec->cap > 0 ? scale(trial, x, 0, spec->cap) : x, "logits");
}

void tn__chain_shared(tn__trial *trial) {
    uint32_t width = trial->spec.width;
    tn_value_id x = tokens(trial, width), normed = first_norm(trial, x);
    tn_value_id first = linear(trial, normed, width, width);
    output(trial, ADD(TN_OP_ADD, first, first), "doubled");
    tn_value_id second = linear(trial, normed, width, width);
    output(trial, activate(trial, second, second), "gated by itself");
    tn_value_id up = linear(trial, x, width, width), gate = linear(trial, x, width, width);
    output(trial, activate(trial, gate, up), "gated in reverse");
    tn_value_id sum = ADD(TN_OP_ADD, linear(trial, x, width, width), normed);
    output(trial, ADD(TN_OP_ADD, ADD(TN_OP_MUL, sum, vector(trial, width)), sum), "result");
}

/* The router only picks a token's first elements, which lie far apart: no rounding can change its choice. */
void tn__chain_experts(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tn__declare(trial, TN_VALUE_INPUT, TN_TYPE_F32, TN__TOKENS, DIMS(0, spec->width),
                                (tn__content){.role = TN__LADDER, .magnitude = 1, .limit = spec->expert_count});
    tn_value_id ones = constants(trial, TN__EXTREME, 1, DIMS(spec->width));
    tn_value_id normed = tn_builder_add(trial->builder, TN_OP_RMS_NORM, IDS(x, ones), TN_NO_VALUE,
                                        LIST(tn_attribute, REAL(EPSILON, 1e-5)));
    tn_value_id router = tn__declare(trial, TN_VALUE_WEIGHT, TN_TYPE_F32, 0, DIMS(spec->expert_count, spec->width),
                                     (tn__content){.role = TN__IDENTITY});
    tn_value_id experts = route(trial, ADD(TN_OP_MATMUL, normed, router), TN_SHARING_CHOSEN), halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = routed(trial, normed, experts, spec->width, spec->height);
    tn_value_id hidden = inner(trial, activate(trial, inner(trial, halves[0], "gate"), halves[1]), "hidden");
    tn_value_id each = inner(trial, routed(trial, hidden, experts, spec->height, spec->width), "each expert's");
    add_residual(trial, x, ADD(TN_OP_COMBINE, each, next_result(experts)));
}

static tn_value_id smooth(tn__trial *trial, tn_value_id x, uint32_t width, tn_value_id sequences) {
    return activate(trial, convolve(trial, x, width, sequences, true), TN_NO_VALUE);
}

/* A scan multiplies its inputs, so c is made small enough to keep the result near 1. */
void tn__chain_mamba(tn__trial *trial) {
    enum { RANK = 16 };
    const tn__case *spec = &trial->spec;
    uint32_t width = spec->head_count, size = spec->state_size;
    tn_value_id sequences = slotted_sequences(trial), x = tokens(trial, spec->width), normed = first_norm(trial, x);
    tn_value_id y = linear(trial, normed, spec->width, width), gate = linear(trial, normed, spec->width, width);
    y = inner(trial, smooth(trial, y, width, sequences), "convolved");
    tn_value_id steps = linear(trial, y, width, RANK), b = linear(trial, y, width, size);
    tn_value_id c =
        ADD(TN_OP_MATMUL, y, constants(trial, TN__EVEN, 1 / sqrtf((float)(width * size)), DIMS(size, width)));
    tn_value_id widening = constants(trial, TN__EVEN, 1 / sqrtf(RANK), DIMS(width, RANK));
    steps = ADD(TN_OP_MATMUL, steps, widening, vector(trial, width));
    y = inner(trial, scan(trial, y, steps, b, c, sequences, true), "scanned");
    add_residual(trial, x, linear(trial, activate(trial, gate, y), width, spec->width));
}

void tn__chain_mamba2(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    uint32_t width = spec->head_count * spec->head_size,
             widths[] = {width, scan_group_width(spec), scan_group_width(spec)};
    tn_value_id sequences = slotted_sequences(trial), x = tokens(trial, spec->width), normed = first_norm(trial, x);
    tn_value_id gate = linear(trial, normed, spec->width, width), parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = linear(trial, normed, spec->width, widths[i]);
    tn_value_id matrix = weight(trial, DIMS(spec->head_count, spec->width));
    tn_value_id steps = ADD(TN_OP_MATMUL, normed, matrix, vector(trial, spec->head_count));
    for (int i = 0; i < 3; i++)
        parts[i] = smooth(trial, parts[i], widths[i], sequences);
    tn_value_id y = activate(trial, gate, scan(trial, parts[0], steps, parts[1], parts[2], sequences, false));
    y = linear(trial, inner(trial, norm(trial, TN_OP_RMS_NORM, y, width), "scanned"), width, spec->width);
    add_residual(trial, x, scale(trial, y, 0.5, 0));
}

void tn__chain_copied(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id all = every_row(trial, TN__PREFILLED), caches[2];
    tn_value_id from = integers(trial, TN__TOKENS, 0, TN__IDS, page_count(trial) * spec->page_length);
    tn_value_id to = integers(trial, TN__TOKENS, 0, TN__SLOTS, 0);
    for (int i = 0; i < 2; i++) {
        caches[i] = filled_cache(trial, all, spec->value_type, i ? spec->value_size : spec->head_size, TN__EVEN);
        tn_value_id rows = inner(trial, ADD(TN_OP_READ_ROWS, caches[i], from), i ? "values" : "keys");
        WRITE(TN_OP_WRITE_ROWS, caches[i], rows, to);
    }
    output(trial, attend(trial, given_queries(trial), caches[0], caches[1]), "result");
}

/* Each key is turned once, so leaps do not pile up. */
void tn__chain_shifted(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id all = every_row(trial, TN__PREFILLED), slots = integers(trial, TN__TOKENS, 0, TN__SLOTS, 0);
    tn_value_id keys = filled_cache(trial, all, spec->value_type, spec->head_size, TN__EVEN);
    tn_value_id values = filled_cache(trial, all, spec->value_type, spec->value_size, TN__EVEN);
    tn_value_id shifts = integers(trial, TN__TOKENS, 0, TN__POSITIONS, 0), table = frequencies(trial);
    WRITE(TN_OP_SCATTER_ROWS, keys, rotate(trial, ADD(TN_OP_GATHER_ROWS, keys, slots), shifts, table), slots);
    output(trial, attend(trial, given_queries(trial), keys, values), "result");
    output(trial, ADD(TN_OP_GATHER_ROWS, keys, every_row(trial, TN__FIXED)), "keys");
}
