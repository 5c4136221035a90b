/* The graph of each op, and of each chain. */
#include "conformance/graphs.h"

#include <math.h>

#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define DIMS(...) LIST(uint64_t, __VA_ARGS__)
#define IDS(...) LIST(tn_value_id, __VA_ARGS__)
#define INTEGER(name, number) ((tn_attribute){.key = TN_ATTRIBUTE_##name, .value.integer = (number)})
#define REAL(name, number) ((tn_attribute){.key = TN_ATTRIBUTE_##name, .value.real = (number)})
#define ADD(op, ...) tn_builder_add(trial->builder, op, IDS(__VA_ARGS__), TN_NO_VALUE, NULL, 0)

static tn_value_id reals(tn__trial *trial, uint32_t symbol, uint32_t width, tn__pattern pattern, float magnitude) {
    return tn__declare(trial, TN_VALUE_INPUT, TN_TYPE_F32, symbol, DIMS(0, width),
                       (tn__content){.pattern = pattern, .magnitude = magnitude});
}

static tn_value_id tokens(tn__trial *trial, uint32_t width) {
    return reals(trial, TN__TOKENS, width, trial->spec.pattern, 1);
}

/* With 0 columns, of rank 1. */
static tn_value_id integers(tn__trial *trial, uint32_t symbol, uint32_t columns, tn__role role, uint32_t limit) {
    return tn__declare(trial, TN_VALUE_INPUT, TN_TYPE_I32, symbol, (uint64_t[]){limit, columns}, columns ? 2 : 1,
                       (tn__content){.role = role, .limit = limit});
}

static tn_value_id vector(tn__trial *trial, uint32_t width) {
    return tn__declare(trial, TN_VALUE_WEIGHT, TN_TYPE_F32, 0, DIMS(width), (tn__content){.magnitude = 1});
}

static tn_value_id bias(tn__trial *trial, uint32_t width) {
    return trial->spec.extra ? vector(trial, width) : TN_NO_VALUE;
}

/* Scaled so that a product is as large as its input. */
static tn_value_id weight(tn__trial *trial, const uint64_t *dims, uint32_t rank) {
    tn__content content = {.pattern = trial->spec.pattern == TN__EXTREME ? TN__EXTREME : TN__EVEN,
                           .magnitude = 1 / sqrtf((float)dims[rank - 1])};
    return tn__declare(trial, TN_VALUE_WEIGHT, trial->spec.type, 0, dims, rank, content);
}

static tn_value_id output(tn__trial *trial, tn_value_id id, const char *name) {
    tn_builder_name(trial->builder, id, name);
    tn_builder_output(trial->builder, id);
    return id;
}

static tn_value_id inner(tn__trial *trial, tn_value_id id, const char *name) {
    return trial->spec.exposed ? output(trial, id, name) : id;
}

static tn_value_id linear(tn__trial *trial, tn_value_id x, uint32_t width, uint32_t height) {
    tn_value_id matrix = weight(trial, DIMS(height, width));
    return ADD(TN_OP_MATMUL, x, matrix, bias(trial, height));
}

static tn_value_id norm(tn__trial *trial, tn_op op, tn_value_id x, uint32_t length) {
    tn_value_id gain = vector(trial, length);
    return tn_builder_add(trial->builder, op, IDS(x, gain, bias(trial, length)), TN_NO_VALUE,
                          LIST(tn_attribute, REAL(EPSILON, 1e-5)));
}

static tn_value_id activate(tn__trial *trial, tn_value_id x, tn_value_id factor) {
    return tn_builder_add(trial->builder, TN_OP_ACTIVATE, IDS(x, factor), TN_NO_VALUE,
                          LIST(tn_attribute, INTEGER(ACTIVATION, trial->spec.choice)));
}

static tn_value_id frequencies(tn__trial *trial) {
    return tn__declare(trial, TN_VALUE_WEIGHT, TN_TYPE_F32, 0, DIMS(trial->spec.pair_count),
                       (tn__content){.role = TN__FREQUENCIES});
}

static tn_value_id rotate(tn__trial *trial, tn_value_id x, tn_value_id positions, tn_value_id table) {
    const tn__case *spec = &trial->spec;
    return tn_builder_add(trial->builder, TN_OP_ROPE, IDS(x, positions, table), TN_NO_VALUE,
                          LIST(tn_attribute, INTEGER(HEAD_SIZE, spec->head_size), INTEGER(PAIRING, spec->choice),
                               REAL(SCALE, spec->extra ? 1.25 : 0)));
}

static uint32_t page_count(const tn__trial *trial) {
    return trial->spec.sequence_count * trial->pages_each;
}

static tn_value_id store(tn__trial *trial, tn_value_id x, tn_value_id ids, tn_type type, const uint64_t *dims,
                         uint32_t rank) {
    tn_value_id state = tn__declare(trial, TN_VALUE_STATE, type, 0, dims, rank, (tn__content){0});
    return tn_builder_add(trial->builder, TN_OP_SCATTER_ROWS, IDS(x, ids), state, NULL, 0);
}

static tn_value_id cache(tn__trial *trial, tn_value_id x, tn_value_id ids, tn_type type, uint32_t head_size) {
    const tn__case *spec = &trial->spec;
    return store(trial, x, ids, type, DIMS(page_count(trial), spec->page_length, spec->head_count, head_size));
}

static tn_value_id attend(tn__trial *trial, tn_value_id queries, tn_value_id keys, tn_value_id values) {
    tn_value_id sequences = integers(trial, TN__SEQUENCES, 3, TN__PAGED_SEQUENCES, 0);
    tn_value_id pages = integers(trial, TN__FIXED, 0, TN__PAGES, page_count(trial));
    tn_value_id spans = integers(trial, TN__TOKENS, 2, TN__SPANS, 0);
    double scale = trial->spec.extra ? 0.6 / sqrt(trial->spec.head_size) : 0;
    return tn_builder_add(trial->builder, TN_OP_ATTENTION, IDS(queries, keys, values, sequences, pages, spans),
                          TN_NO_VALUE, LIST(tn_attribute, REAL(SCALE, scale)));
}

static tn_value_id route(tn__trial *trial) {
    return tn_builder_add(trial->builder, TN_OP_ROUTE, IDS(tokens(trial, trial->spec.expert_count)), TN_NO_VALUE,
                          LIST(tn_attribute, INTEGER(COUNT, trial->spec.chosen_count)));
}

static tn_value_id add_gather(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id table = tn__declare(trial, TN_VALUE_WEIGHT, spec->type, 0, DIMS(spec->height, spec->width),
                                    (tn__content){.pattern = spec->pattern, .magnitude = 1});
    return ADD(TN_OP_GATHER_ROWS, table, integers(trial, TN__TOKENS, 0, TN__IDS, spec->height));
}

/* The whole state is read back, so that a stray write shows, and so does a state that does not start as zeros. With
 * a page length it is a paged cache. */
static tn_value_id add_scatter(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    uint32_t rows = spec->page_length ? page_count(trial) * spec->page_length : spec->height;
    tn_value_id x = tokens(trial, spec->page_length ? spec->head_count * spec->head_size : spec->width);
    tn_value_id ids = integers(trial, TN__TOKENS, 0, TN__DISTINCT_IDS, rows);
    tn_value_id state = spec->page_length ? cache(trial, x, ids, spec->type, spec->head_size)
                                          : store(trial, x, ids, spec->type, DIMS(rows, spec->width));
    return ADD(TN_OP_GATHER_ROWS, state, integers(trial, TN__FIXED, 0, TN__PREFILL_IDS, rows));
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

/* The first step fills every row of the caches, so reading an entry outside a span shows. The queries are large
 * enough for a few entries to carry the result. */
static tn_value_id add_attention(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id ids = integers(trial, TN__PREFILLED, 0, TN__PREFILL_IDS, page_count(trial) * spec->page_length);
    tn_value_id keys = reals(trial, TN__PREFILLED, spec->head_count * spec->head_size, spec->pattern, 1);
    tn_value_id values = reals(trial, TN__PREFILLED, spec->head_count * spec->value_size, TN__EVEN, 1);
    keys = cache(trial, keys, ids, spec->type, spec->head_size);
    values = cache(trial, values, ids, spec->value_type, spec->value_size);
    tn_value_id queries = reals(trial, TN__TOKENS, spec->head_count * spec->group * spec->head_size, spec->pattern,
                                spec->pattern == TN__EXTREME ? 16 : 2);
    return attend(trial, queries, keys, values);
}

static tn_value_id add_route(tn__trial *trial) {
    tn_value_id experts = output(trial, route(trial), "experts");
    return experts == TN_NO_VALUE ? experts : experts + 1;
}

static tn_value_id add_routed_matmul(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tokens(trial, spec->width * (spec->extra ? spec->chosen_count : 1));
    tn_value_id weights = weight(trial, DIMS(spec->expert_count, spec->height, spec->width));
    tn_value_id experts = integers(trial, TN__TOKENS, spec->chosen_count, TN__IDS, spec->expert_count);
    return ADD(TN_OP_ROUTED_MATMUL, x, weights, experts);
}

/* The state shows in the results of later steps. */
static tn_value_id add_conv(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tokens(trial, spec->width), taps = weight(trial, DIMS(spec->width, spec->height));
    tn_value_id sequences = integers(trial, TN__SEQUENCES, 4, TN__SLOTTED_SEQUENCES, 0);
    tn_value_id state =
        tn__declare(trial, TN_VALUE_STATE, TN_TYPE_F32, 0,
                    DIMS(2 * spec->sequence_count, spec->height - 1, spec->width), (tn__content){0});
    return tn_builder_add(trial->builder, TN_OP_CAUSAL_CONV, IDS(x, taps, sequences), state, NULL, 0);
}

void tn__add_op(tn__trial *trial) {
    static tn_value_id (*const adders[])(tn__trial *) = {
        [TN_OP_GATHER_ROWS] = add_gather, [TN_OP_SCATTER_ROWS] = add_scatter,
        [TN_OP_MATMUL] = add_matmul,      [TN_OP_ADD] = add_elementwise,
        [TN_OP_MUL] = add_elementwise,    [TN_OP_RMS_NORM] = add_norm,
        [TN_OP_LAYER_NORM] = add_norm,    [TN_OP_ACTIVATE] = add_activate,
        [TN_OP_ROPE] = add_rope,          [TN_OP_ATTENTION] = add_attention,
        [TN_OP_ROUTE] = add_route,        [TN_OP_ROUTED_MATMUL] = add_routed_matmul,
        [TN_OP_CAUSAL_CONV] = add_conv,
    };
    tn_op op = trial->spec.op;
    output(trial, op < sizeof adders / sizeof *adders && adders[op] ? adders[op](trial) : TN_NO_VALUE, "result");
}

static tn_value_id first_norm(tn__trial *trial, tn_value_id x) {
    return inner(trial, norm(trial, trial->spec.extra ? TN_OP_LAYER_NORM : TN_OP_RMS_NORM, x, trial->spec.width),
                 "normed");
}

void tn__chain_attention(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    uint32_t heads = spec->head_count * spec->group;
    tn_value_id x = tokens(trial, spec->width), normed = first_norm(trial, x);
    tn_value_id queries = inner(trial, linear(trial, normed, spec->width, heads * spec->head_size), "queries");
    tn_value_id keys = inner(trial, linear(trial, normed, spec->width, spec->head_count * spec->head_size), "keys");
    tn_value_id values = linear(trial, normed, spec->width, spec->head_count * spec->value_size);
    if (spec->pair_count) {
        tn_value_id positions = integers(trial, TN__TOKENS, 0, TN__POSITIONS, 0), table = frequencies(trial);
        queries = rotate(trial, queries, positions, table);
        keys = inner(trial, rotate(trial, keys, positions, table), "turned keys");
    }
    tn_value_id slots = integers(trial, TN__TOKENS, 0, TN__SLOTS, 0);
    keys = cache(trial, keys, slots, spec->value_type, spec->head_size);
    values = cache(trial, inner(trial, values, "values"), slots, spec->value_type, spec->value_size);
    tn_value_id mixed = inner(trial, attend(trial, queries, keys, values), "mixed");
    tn_value_id change = inner(trial, linear(trial, mixed, heads * spec->value_size, spec->width), "change");
    output(trial, ADD(TN_OP_ADD, x, change), "result");
}

void tn__chain_hidden(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tokens(trial, spec->width), normed = first_norm(trial, x);
    tn_value_id gate = inner(trial, linear(trial, normed, spec->width, spec->height), "gate");
    tn_value_id up =
        spec->choice == TN_ACTIVATION_SILU ? linear(trial, normed, spec->width, spec->height) : TN_NO_VALUE;
    tn_value_id hidden = inner(trial, activate(trial, gate, up), "hidden");
    output(trial, ADD(TN_OP_ADD, x, linear(trial, hidden, spec->height, spec->width)), "result");
}

void tn__chain_tied(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id table = weight(trial, DIMS(spec->height, spec->width));
    tn_value_id x = ADD(TN_OP_GATHER_ROWS, table, integers(trial, TN__TOKENS, 0, TN__IDS, spec->height));
    x = ADD(TN_OP_GATHER_ROWS, inner(trial, x, "embeddings"), integers(trial, TN__SEQUENCES, 0, TN__IDS, 6));
    output(trial, ADD(TN_OP_MATMUL, first_norm(trial, x), table), "logits");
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

void tn__chain_experts(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    tn_value_id x = tokens(trial, spec->width), experts = route(trial), halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = ADD(TN_OP_ROUTED_MATMUL, x, weight(trial, DIMS(spec->expert_count, spec->height, spec->width)),
                        experts);
    tn_value_id hidden = activate(trial, halves[0], halves[1]);
    tn_value_id down = weight(trial, DIMS(spec->expert_count, spec->width, spec->height));
    output(trial, ADD(TN_OP_ROUTED_MATMUL, hidden, down, experts), "result");
}
