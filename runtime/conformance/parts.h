/* What the graphs of ops and of chains are made from. */
#ifndef TENON_CONFORMANCE_PARTS_H
#define TENON_CONFORMANCE_PARTS_H

#include <math.h>

#include "conformance/trial.h"

#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define DIMS(...) LIST(uint64_t, __VA_ARGS__)
#define IDS(...) LIST(tn_value_id, __VA_ARGS__)
#define INTEGER(name, number) ((tn_attribute){.key = TN_ATTRIBUTE_##name, .value.integer = (number)})
#define REAL(name, number) ((tn_attribute){.key = TN_ATTRIBUTE_##name, .value.real = (number)})
#define WRITE(op, state, ...) tn_builder_add(trial->builder, op, IDS(__VA_ARGS__), state, NULL, 0)
#define ADD(op, ...) tn_builder_add(trial->builder, op, IDS(__VA_ARGS__), TN_NO_VALUE, NULL, 0)

static inline tn_value_id reals(tn__trial *trial, uint32_t symbol, uint32_t width, tn__pattern pattern,
                                float magnitude) {
    return tn__declare(trial, TN_VALUE_INPUT, TN_TYPE_F32, symbol, DIMS(0, width),
                       (tn__content){.pattern = pattern, .magnitude = magnitude});
}

static inline tn_value_id tokens(tn__trial *trial, uint32_t width) {
    return reals(trial, TN__TOKENS, width, trial->spec.pattern, 1);
}

/* With 0 columns, of rank 1. */
static inline tn_value_id integers(tn__trial *trial, uint32_t symbol, uint32_t columns, tn__role role,
                                   uint32_t limit) {
    return tn__declare(trial, TN_VALUE_INPUT, TN_TYPE_I32, symbol, (uint64_t[]){limit, columns}, columns ? 2 : 1,
                       (tn__content){.role = role, .limit = limit});
}

static inline tn_value_id constants(tn__trial *trial, tn__pattern pattern, float magnitude, const uint64_t *dims,
                                    uint32_t rank) {
    return tn__declare(trial, TN_VALUE_WEIGHT, TN_TYPE_F32, 0, dims, rank,
                       (tn__content){.pattern = pattern, .magnitude = magnitude});
}

static inline tn_value_id vector(tn__trial *trial, uint32_t width) {
    return constants(trial, TN__EVEN, 1, DIMS(width));
}

static inline tn_value_id bias(tn__trial *trial, uint32_t width) {
    return trial->spec.extra ? vector(trial, width) : TN_NO_VALUE;
}

/* Scaled so that a product is as large as its input. */
static inline tn_value_id typed_weight(tn__trial *trial, tn_type type, const uint64_t *dims, uint32_t rank) {
    tn__content content = {.pattern = trial->spec.pattern == TN__EXTREME ? TN__EXTREME : TN__EVEN,
                           .magnitude = 1 / sqrtf((float)dims[rank - 1])};
    return tn__declare(trial, TN_VALUE_WEIGHT, type, 0, dims, rank, content);
}

static inline tn_value_id weight(tn__trial *trial, const uint64_t *dims, uint32_t rank) {
    return typed_weight(trial, trial->spec.type, dims, rank);
}

static inline tn_value_id output(tn__trial *trial, tn_value_id id, const char *name) {
    tn_builder_name(trial->builder, id, name);
    tn_builder_output(trial->builder, id);
    return id;
}

static inline tn_value_id inner(tn__trial *trial, tn_value_id id, const char *name) {
    return trial->spec.exposed ? output(trial, id, name) : id;
}

static inline tn_value_id linear(tn__trial *trial, tn_value_id x, uint32_t width, uint32_t height) {
    tn_value_id matrix = weight(trial, DIMS(height, width));
    return ADD(TN_OP_MATMUL, x, matrix, bias(trial, height));
}

static inline tn_value_id norm(tn__trial *trial, tn_op op, tn_value_id x, uint32_t length) {
    tn_value_id gain = vector(trial, length);
    return tn_builder_add(trial->builder, op, IDS(x, gain, bias(trial, length)), TN_NO_VALUE,
                          LIST(tn_attribute, REAL(EPSILON, 1e-5)));
}

static inline tn_value_id activate(tn__trial *trial, tn_value_id x, tn_value_id factor) {
    bool clamps = trial->spec.choice == TN_ACTIVATION_CLAMPED_SWISH;
    return tn_builder_add(trial->builder, TN_OP_ACTIVATE, IDS(x, factor), TN_NO_VALUE,
                          LIST(tn_attribute, INTEGER(ACTIVATION, trial->spec.choice),
                               REAL(LIMIT, clamps ? 1.25 : 0), REAL(SCALE, clamps ? 1.702 : 0)));
}

static inline tn_value_id frequencies(tn__trial *trial) {
    return tn__declare(trial, TN_VALUE_WEIGHT, TN_TYPE_F32, 0, DIMS(trial->spec.pair_count),
                       (tn__content){.role = TN__FREQUENCIES});
}

static inline tn_value_id rotate(tn__trial *trial, tn_value_id x, tn_value_id positions, tn_value_id table) {
    const tn__case *spec = &trial->spec;
    return tn_builder_add(trial->builder, TN_OP_ROPE, IDS(x, positions, table), TN_NO_VALUE,
                          LIST(tn_attribute, INTEGER(HEAD_SIZE, spec->head_size), INTEGER(PAIRING, spec->choice),
                               REAL(SCALE, spec->extra ? 1.25 : 0)));
}

static inline uint32_t page_count(const tn__trial *trial) {
    return trial->spec.sequence_count * trial->pages_each;
}

static inline tn_value_id state(tn__trial *trial, tn_type type, const uint64_t *dims, uint32_t rank) {
    return tn__declare(trial, TN_VALUE_STATE, type, 0, dims, rank, (tn__content){0});
}

static inline tn_value_id paged(tn__trial *trial, tn_type type, uint32_t head_size) {
    return state(trial, type, DIMS(page_count(trial), trial->spec.page_length, trial->spec.head_count, head_size));
}

static inline tn_value_id cache(tn__trial *trial, tn_value_id x, tn_value_id ids, tn_type type,
                                uint32_t head_size) {
    return WRITE(TN_OP_SCATTER_ROWS, paged(trial, type, head_size), x, ids);
}

static inline tn_value_id every_row(tn__trial *trial, uint32_t symbol) {
    return integers(trial, symbol, 0, TN__PREFILL_IDS, page_count(trial) * trial->spec.page_length);
}

/* The first step fills every row, so reading an entry outside a span shows. */
static inline tn_value_id filled_cache(tn__trial *trial, tn_value_id ids, tn_type type, uint32_t head_size,
                                       tn__pattern pattern) {
    tn_value_id x = reals(trial, TN__PREFILLED, trial->spec.head_count * head_size, pattern, 1);
    return cache(trial, x, ids, type, head_size);
}

/* Large enough for a few entries to carry the result. */
static inline tn_value_id given_queries(tn__trial *trial) {
    const tn__case *spec = &trial->spec;
    return reals(trial, TN__TOKENS, spec->head_count * spec->group * spec->head_size, spec->pattern,
                 spec->pattern == TN__EXTREME ? 16 : 2);
}

static inline tn_value_id attend(tn__trial *trial, tn_value_id queries, tn_value_id keys, tn_value_id values) {
    tn_value_id sequences = integers(trial, TN__SEQUENCES, 3, TN__PAGED_SEQUENCES, 0);
    tn_value_id pages = integers(trial, TN__FIXED, 0, TN__PAGES, page_count(trial));
    tn_value_id spans = integers(trial, TN__TOKENS, 2, TN__SPANS, 0);
    const tn__case *spec = &trial->spec;
    tn_value_id sinks =
        spec->biased ? constants(trial, TN__EVEN, 3, DIMS(spec->head_count * spec->group)) : TN_NO_VALUE;
    double factor = spec->extra ? 0.6 / sqrt(spec->head_size) : 0;
    uint32_t value_size = spec->latent && spec->value_size != spec->head_size ? spec->value_size : 0;
    return tn_builder_add(
        trial->builder, TN_OP_ATTENTION, IDS(queries, keys, values, sequences, pages, spans, sinks), TN_NO_VALUE,
        LIST(tn_attribute, REAL(SCALE, factor), REAL(CAP, spec->cap), INTEGER(HEAD_SIZE, value_size)));
}

/* Gives the experts. Their shares have the next id. */
static inline tn_value_id route(tn__trial *trial, tn_value_id scores, uint32_t sharing) {
    return tn_builder_add(trial->builder, TN_OP_ROUTE, IDS(scores), TN_NO_VALUE,
                          LIST(tn_attribute, INTEGER(COUNT, trial->spec.chosen_count), INTEGER(SHARING, sharing)));
}

static inline tn_value_id routed(tn__trial *trial, tn_value_id x, tn_value_id experts, uint32_t width,
                                 uint32_t height) {
    uint32_t count = trial->spec.expert_count;
    tn_value_id weights = weight(trial, DIMS(count, height, width));
    return ADD(TN_OP_ROUTED_MATMUL, x, weights, experts,
               trial->spec.biased ? constants(trial, TN__EVEN, 1, DIMS(count, height)) : TN_NO_VALUE);
}

static inline tn_value_id slice(tn__trial *trial, tn_value_id x, uint32_t head_size, uint32_t start,
                                uint32_t count) {
    return tn_builder_add(
        trial->builder, TN_OP_SLICE, IDS(x), TN_NO_VALUE,
        LIST(tn_attribute, INTEGER(HEAD_SIZE, head_size), INTEGER(START, start), INTEGER(COUNT, count)));
}

static inline tn_value_id join(tn__trial *trial, tn_value_id a, tn_value_id b, uint32_t head_size) {
    return tn_builder_add(trial->builder, TN_OP_JOIN, IDS(a, b), TN_NO_VALUE,
                          LIST(tn_attribute, INTEGER(HEAD_SIZE, head_size)));
}

static inline tn_value_id next_result(tn_value_id id) {
    return id == TN_NO_VALUE ? id : id + 1;
}

static inline tn_value_id scale(tn__trial *trial, tn_value_id x, double factor, double cap) {
    return tn_builder_add(trial->builder, TN_OP_SCALE, IDS(x), TN_NO_VALUE,
                          LIST(tn_attribute, REAL(SCALE, factor), REAL(CAP, cap)));
}

static inline tn_value_id slotted_sequences(tn__trial *trial) {
    return integers(trial, TN__SEQUENCES, 4, TN__SLOTTED_SEQUENCES, 0);
}

/* Here and in a scan, the state shows in the results of later steps. */
static inline tn_value_id convolve(tn__trial *trial, tn_value_id x, uint32_t width, tn_value_id sequences,
                                   bool biased) {
    uint32_t tap_count = trial->spec.height;
    tn_value_id taps = constants(trial, TN__EVEN, 1 / sqrtf((float)tap_count), DIMS(width, tap_count));
    tn_value_id offsets = biased ? vector(trial, width) : TN_NO_VALUE;
    tn_value_id slots = state(trial, TN_TYPE_F32, DIMS(2 * trial->spec.sequence_count, tap_count - 1, width));
    return WRITE(TN_OP_CAUSAL_CONV, slots, x, taps, sequences, offsets);
}

static inline uint32_t scan_group_width(const tn__case *spec) {
    return (spec->group ? spec->head_count / spec->group : 1) * spec->state_size;
}

/* In a chain the inputs are not centred, so only a state that fades quickly stays near 1. */
static inline tn_value_id scan(tn__trial *trial, tn_value_id x, tn_value_id steps, tn_value_id b, tn_value_id c,
                               tn_value_id sequences, bool rate_each) {
    const tn__case *spec = &trial->spec;
    tn_value_id rates = constants(trial, TN__RATES, spec->chain ? 20 : 1,
                                  (uint64_t[]){spec->head_count, spec->state_size}, 1 + rate_each);
    tn_value_id skip = vector(trial, spec->head_count);
    tn_value_id slots = state(trial, TN_TYPE_F32,
                              DIMS(2 * spec->sequence_count, spec->head_count * spec->head_size, spec->state_size));
    return WRITE(TN_OP_SELECTIVE_SCAN, slots, x, steps, rates, b, c, skip, sequences);
}

#endif
