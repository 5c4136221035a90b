#include "core/shapes.h"

#include <math.h>
#include <stdbool.h>

/* Far above any real tensor, and low enough that no byte count overflows. */
#define MAX_ELEMENTS (1ull << 48)
#define MAX_DIM INT32_MAX

#define REQUIRE(condition, rule)                                                                                   \
    do {                                                                                                           \
        if (!(condition))                                                                                          \
            return TN_FAIL(error, TN_ERROR_INVALID, "%s", rule);                                                   \
    } while (0)

tn_status tn__check_value(const tn_value *value, tn_error *error) {
    tn_type_info type = tn_type_describe(value->type);
    if (!type.name)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "type %u is unknown", value->type);
    uint64_t elements = 1;
    for (uint32_t i = 0; i < value->rank; i++) {
        REQUIRE(value->dims[i] >= 1 && value->dims[i] <= MAX_DIM, "each dimension must be 1 to 2^31 - 1");
        REQUIRE(value->dims[i] <= MAX_ELEMENTS / elements, "a value may have at most 2^48 elements");
        elements *= value->dims[i];
    }
    REQUIRE(value->dims[value->rank - 1] % type.block_length == 0, "a row must be a whole number of blocks");
    REQUIRE(!value->symbol || value->rank > 1 || type.block_length == 1, "blocks cannot be counted by a symbol");
    return TN_OK;
}

static bool is(const tn_value *value, tn_type type, uint32_t rank) {
    return value->type == type && value->rank == rank;
}

static bool is_matrix(const tn_value *value) {
    return is(value, TN_TYPE_F32, 2);
}

static bool is_vector(const tn_value *value) {
    return is(value, TN_TYPE_F32, 1) && !value->symbol;
}

static bool holds_reals(const tn_value *value) {
    return !tn_type_is_integer(value->type);
}

static bool same_rows(const tn_value *a, const tn_value *b) {
    return a->symbol == b->symbol && a->dims[0] == b->dims[0];
}

static bool same_matrix(const tn_value *a, const tn_value *b) {
    return is_matrix(b) && same_rows(a, b) && a->dims[1] == b->dims[1];
}

static bool is_id_per_row(const tn_value *ids, const tn_value *x) {
    return is(ids, TN_TYPE_I32, 1) && same_rows(ids, x);
}

static bool is_table(const tn_value *value, uint64_t columns) {
    return is(value, TN_TYPE_I32, 2) && value->dims[1] == columns;
}

static tn_attribute attribute(const tn__proposal *node, tn_attribute_key key) {
    for (uint32_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].key == key)
            return node->attributes[i];
    return (tn_attribute){0};
}

static int64_t integer(const tn__proposal *node, tn_attribute_key key) {
    return attribute(node, key).value.integer;
}

static bool is_absent_or_vector(const tn_value *value, uint64_t length) {
    return !value || (is_vector(value) && value->dims[0] == length);
}

static tn_status make(tn__proposal *node, tn_type type, const tn_value *rows, uint64_t width, tn_error *error) {
    tn_value *result = &node->results[node->result_count++];
    *result = (tn_value){.type = type, .rank = 2, .symbol = rows->symbol, .dims = {rows->dims[0], width}};
    return tn__check_value(result, error);
}

static tn_status check_gather(tn__proposal *node, tn_error *error) {
    const tn_value *table = node->inputs[0], *ids = node->inputs[1];
    REQUIRE(table->rank >= 2 && holds_reals(table), "the table must have rows of reals");
    REQUIRE(is(ids, TN_TYPE_I32, 1), "the ids must be I32[N]");
    return make(node, TN_TYPE_F32, ids, tn_value_width(table), error);
}

static tn_status check_scatter(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0];
    REQUIRE(is_id_per_row(node->inputs[1], x), "there must be one I32 id for each row");
    REQUIRE(node->state->rank >= 2 && holds_reals(node->state) && tn_value_width(node->state) == x->dims[1],
            "the state must have rows of reals as wide as the input's");
    return TN_OK;
}

static tn_status check_matmul(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0], *weight = node->inputs[1], *bias = node->inputs[2];
    REQUIRE(weight->kind == TN_VALUE_WEIGHT && weight->rank == 2 && holds_reals(weight),
            "the second input must be a weight [M, K]");
    REQUIRE(weight->dims[1] == x->dims[1], "the rows of the input and of the weight must be equally wide");
    REQUIRE(is_absent_or_vector(bias, weight->dims[0]), "the bias must be F32[M]");
    return make(node, TN_TYPE_F32, x, weight->dims[0], error);
}

static tn_status check_elementwise(tn__proposal *node, tn_error *error) {
    const tn_value *a = node->inputs[0], *b = node->inputs[1];
    REQUIRE(same_matrix(a, b) || (is_vector(b) && b->dims[0] == a->dims[1]),
            "the second input must have the shape of the first, or of one of its rows");
    return make(node, TN_TYPE_F32, a, a->dims[1], error);
}

static tn_status check_norm(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0], *weight = node->inputs[1], *bias = node->inputs[2];
    REQUIRE(is_vector(weight) && x->dims[1] % weight->dims[0] == 0,
            "the weight must be F32[G], and G divide a row");
    REQUIRE(is_absent_or_vector(bias, weight->dims[0]), "the bias must be F32[G]");
    return make(node, TN_TYPE_F32, x, x->dims[1], error);
}

static tn_status check_activate(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0], *factor = node->inputs[1];
    int64_t activation = integer(node, TN_ATTRIBUTE_ACTIVATION);
    REQUIRE(!factor || same_matrix(x, factor), "the factor must have the shape of the input");
    double limit = attribute(node, TN_ATTRIBUTE_LIMIT).value.real;
    REQUIRE(activation >= 0 && activation <= TN_ACTIVATION_CLAMPED_SWISH, "ACTIVATION is unknown");
    if (activation == TN_ACTIVATION_CLAMPED_SWISH)
        REQUIRE(factor && isfinite(limit) && limit > 0, "this ACTIVATION needs a factor and a LIMIT above 0");
    else
        REQUIRE(!integer(node, TN_ATTRIBUTE_LIMIT) && !integer(node, TN_ATTRIBUTE_SCALE),
                "this ACTIVATION takes no LIMIT or SCALE");
    return make(node, TN_TYPE_F32, x, x->dims[1], error);
}

static tn_status check_rope(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0], *frequencies = node->inputs[2];
    int64_t head_size = integer(node, TN_ATTRIBUTE_HEAD_SIZE);
    int64_t pairing = integer(node, TN_ATTRIBUTE_PAIRING);
    REQUIRE(is_id_per_row(node->inputs[1], x), "there must be one I32 position for each row");
    REQUIRE(head_size > 0 && x->dims[1] % (uint64_t)head_size == 0, "HEAD_SIZE must divide a row");
    REQUIRE(is_vector(frequencies) && 2 * frequencies->dims[0] <= (uint64_t)head_size,
            "the frequencies must be F32[P], with P at most half of HEAD_SIZE");
    REQUIRE(pairing == TN_PAIRING_ADJACENT || pairing == TN_PAIRING_HALVES, "PAIRING is unknown");
    return make(node, TN_TYPE_F32, x, x->dims[1], error);
}

static tn_status check_attention(tn__proposal *node, tn_error *error) {
    const tn_value *q = node->inputs[0], *keys = node->inputs[1], *values = node->inputs[2];
    for (int i = 1; i <= 2; i++)
        REQUIRE(node->inputs[i]->kind == TN_VALUE_STATE && node->inputs[i]->rank == 4 &&
                    holds_reals(node->inputs[i]),
                "the keys and the values must be states [pages, page length, heads, head size]");
    REQUIRE(memcmp(keys->dims, values->dims, 3 * sizeof *keys->dims) == 0,
            "the keys and the values may differ in head size only");
    REQUIRE(q->dims[1] % tn_value_width(keys) == 0, "the query heads must be a multiple of the cache's heads");
    REQUIRE(is_table(node->inputs[3], 3), "the sequences must be I32[S, 3]");
    REQUIRE(is(node->inputs[4], TN_TYPE_I32, 1), "the pages must be I32[P]");
    REQUIRE(is_table(node->inputs[5], 2) && same_rows(node->inputs[5], q), "the spans must be I32[N, 2]");
    uint64_t head_count = q->dims[1] / keys->dims[3], value_size = (uint64_t)integer(node, TN_ATTRIBUTE_HEAD_SIZE);
    REQUIRE(is_absent_or_vector(node->inputs[6], head_count), "the sinks must be F32[H]");
    REQUIRE(!value_size || (keys == values && value_size <= keys->dims[3]),
            "HEAD_SIZE is for keys that are the values too, and at most their size");
    return make(node, TN_TYPE_F32, q, head_count * (value_size ? value_size : values->dims[3]), error);
}

static tn_status check_groups(const tn__proposal *node, int64_t width, tn_error *error) {
    int64_t groups = integer(node, TN_ATTRIBUTE_GROUPS), kept = integer(node, TN_ATTRIBUTE_KEPT_GROUPS);
    int64_t merit = integer(node, TN_ATTRIBUTE_GROUP_MERIT);
    if (!groups && !kept && !merit)
        return TN_OK;
    REQUIRE(groups >= 1 && width % groups == 0, "GROUPS must divide the experts");
    REQUIRE(kept >= 1 && kept <= groups && integer(node, TN_ATTRIBUTE_COUNT) <= kept * (width / groups),
            "KEPT_GROUPS must be at most GROUPS, and hold at least COUNT experts");
    REQUIRE(merit == TN_GROUP_MERIT_BEST || merit == TN_GROUP_MERIT_BEST_TWO, "GROUP_MERIT is unknown");
    REQUIRE(merit == TN_GROUP_MERIT_BEST || width / groups >= 2, "this GROUP_MERIT needs two experts in a group");
    return TN_OK;
}

static tn_status check_route(tn__proposal *node, tn_error *error) {
    const tn_value *scores = node->inputs[0];
    int64_t count = integer(node, TN_ATTRIBUTE_COUNT);
    int64_t sharing = integer(node, TN_ATTRIBUTE_SHARING);
    REQUIRE(count >= 1 && (uint64_t)count <= scores->dims[1], "COUNT must be 1 to the number of experts");
    REQUIRE(sharing >= 0 && sharing <= TN_SHARING_PROPORTIONAL, "SHARING is unknown");
    REQUIRE(is_absent_or_vector(node->inputs[1], scores->dims[1]), "the bias must be F32[E]");
    REQUIRE(is_absent_or_vector(node->inputs[2], scores->dims[1]), "the factors must be F32[E]");
    TN_TRY(check_groups(node, (int64_t)scores->dims[1], error));
    TN_TRY(make(node, TN_TYPE_I32, scores, (uint64_t)count, error));
    return make(node, TN_TYPE_F32, scores, (uint64_t)count, error);
}

static tn_status check_routed_matmul(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0], *weights = node->inputs[1], *experts = node->inputs[2];
    REQUIRE(weights->kind == TN_VALUE_WEIGHT && weights->rank == 3 && holds_reals(weights),
            "the second input must be a weight [E, M, K]");
    REQUIRE(!experts || (is(experts, TN_TYPE_I32, 2) && same_rows(experts, x)), "the experts must be I32[N, C]");
    uint64_t choice_count = experts ? experts->dims[1] : weights->dims[0];
    REQUIRE(x->dims[1] == weights->dims[2] || x->dims[1] == choice_count * weights->dims[2],
            "the input must be [N, K] or [N, C * K]");
    const tn_value *bias = node->inputs[3];
    REQUIRE(!bias || (is_matrix(bias) && !bias->symbol &&
                      memcmp(bias->dims, weights->dims, 2 * sizeof *bias->dims) == 0),
            "the bias must be F32[E, M]");
    return make(node, TN_TYPE_F32, x, choice_count * weights->dims[1], error);
}

static tn_status check_conv(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0], *weight = node->inputs[1], *bias = node->inputs[3], *state = node->state;
    REQUIRE(is_matrix(weight) && !weight->symbol && weight->dims[0] == x->dims[1], "the weight must be F32[W, T]");
    REQUIRE(is_table(node->inputs[2], 4), "the sequences must be I32[S, 4]");
    REQUIRE(is(state, TN_TYPE_F32, 3) && state->dims[1] + 1 == weight->dims[1] && state->dims[2] == x->dims[1],
            "the state must be F32[slots, T - 1, W]");
    REQUIRE(is_absent_or_vector(bias, x->dims[1]), "the bias must be F32[W]");
    return make(node, TN_TYPE_F32, x, x->dims[1], error);
}

static tn_status check_scan(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0], *steps = node->inputs[1], *rates = node->inputs[2], *b = node->inputs[3];
    const tn_value *skip = node->inputs[5], *state = node->state;
    REQUIRE(is(state, TN_TYPE_F32, 3) && state->dims[1] == x->dims[1], "the state must be F32[slots, H * P, Z]");
    REQUIRE(is_matrix(steps) && same_rows(steps, x) && x->dims[1] % steps->dims[1] == 0,
            "the steps must be F32[N, H], and H divide a row");
    uint64_t head_count = steps->dims[1], state_size = state->dims[2];
    REQUIRE((is_vector(rates) || (is_matrix(rates) && !rates->symbol && rates->dims[1] == state_size)) &&
                rates->dims[0] == head_count,
            "the rates must be F32[H, Z] or F32[H]");
    REQUIRE(is_matrix(b) && same_rows(b, x) && same_matrix(b, node->inputs[4]) && b->dims[1] % state_size == 0 &&
                head_count % (b->dims[1] / state_size) == 0,
            "b and c must be F32[N, G * Z], and G divide H");
    REQUIRE(is_vector(skip) && skip->dims[0] == head_count, "the skip must be F32[H]");
    REQUIRE(is_table(node->inputs[6], 4), "the sequences must be I32[S, 4]");
    return make(node, TN_TYPE_F32, x, x->dims[1], error);
}

static tn_status check_delta(tn__proposal *node, tn_error *error) {
    const tn_value *v = node->inputs[0], *steps = node->inputs[1], *k = node->inputs[3], *state = node->state;
    int64_t grouping = integer(node, TN_ATTRIBUTE_GROUPING);
    REQUIRE(is_matrix(steps) && same_rows(steps, v) && v->dims[1] % steps->dims[1] == 0 &&
                same_matrix(steps, node->inputs[5]),
            "the steps and the strengths must be F32[N, H], and H divide a row");
    uint64_t head_count = steps->dims[1];
    REQUIRE(is(state, TN_TYPE_F32, 3) && state->dims[1] % head_count == 0 &&
                state->dims[2] * head_count == v->dims[1],
            "the state must be F32[slots, H * D, E]");
    uint64_t key_size = state->dims[1] / head_count;
    REQUIRE(is_absent_or_vector(node->inputs[2], head_count), "the rates must be F32[H]");
    REQUIRE(is_matrix(k) && same_rows(k, v) && same_matrix(k, node->inputs[4]) && k->dims[1] % key_size == 0 &&
                head_count % (k->dims[1] / key_size) == 0,
            "k and q must be F32[N, G * D], and G divide H");
    REQUIRE(is_table(node->inputs[6], 4), "the sequences must be I32[S, 4]");
    REQUIRE(grouping == TN_GROUPING_RUNS || grouping == TN_GROUPING_CYCLE, "GROUPING is unknown");
    return make(node, TN_TYPE_F32, v, v->dims[1], error);
}

/* 0 unless HEAD_SIZE divides the rows of the first input. */
static uint64_t count_heads(const tn__proposal *node) {
    uint64_t width = node->inputs[0]->dims[1], head_size = (uint64_t)integer(node, TN_ATTRIBUTE_HEAD_SIZE);
    return !head_size ? 1 : width % head_size ? 0 : width / head_size;
}

static tn_status check_slice(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0];
    int64_t start = integer(node, TN_ATTRIBUTE_START), count = integer(node, TN_ATTRIBUTE_COUNT);
    uint64_t head_count = count_heads(node);
    REQUIRE(head_count, "HEAD_SIZE must divide a row");
    REQUIRE(start >= 0 && count >= 1 && count <= (int64_t)(x->dims[1] / head_count) - start,
            "the COUNT elements from START on must lie within a head");
    return make(node, TN_TYPE_F32, x, head_count * (uint64_t)count, error);
}

static tn_status check_join(tn__proposal *node, tn_error *error) {
    const tn_value *a = node->inputs[0], *b = node->inputs[1];
    uint64_t head_count = count_heads(node);
    REQUIRE(head_count, "HEAD_SIZE must divide a row");
    REQUIRE(is_matrix(b) && same_rows(a, b) && b->dims[1] % head_count == 0,
            "the second input must be F32[N, H * B]");
    return make(node, TN_TYPE_F32, a, a->dims[1] + b->dims[1], error);
}

static tn_status check_combine(tn__proposal *node, tn_error *error) {
    const tn_value *x = node->inputs[0], *shares = node->inputs[1];
    REQUIRE(is_matrix(shares) && same_rows(shares, x) && x->dims[1] % shares->dims[1] == 0,
            "the shares must be F32[N, C], and C divide a row");
    return make(node, TN_TYPE_F32, x, x->dims[1] / shares->dims[1], error);
}

static tn_status check_scale(tn__proposal *node, tn_error *error) {
    return make(node, TN_TYPE_F32, node->inputs[0], node->inputs[0]->dims[1], error);
}

static tn_status check_read(tn__proposal *node, tn_error *error) {
    const tn_value *state = node->inputs[0], *ids = node->inputs[1];
    REQUIRE(state->kind == TN_VALUE_STATE && state->rank >= 2 && holds_reals(state),
            "the first input must be a state with rows of reals");
    REQUIRE(is(ids, TN_TYPE_I32, 1), "the ids must be I32[N]");
    return make(node, state->type, ids, tn_value_width(state), error);
}

static tn_status check_write(tn__proposal *node, tn_error *error) {
    REQUIRE(is(node->inputs[0], node->state->type, 2), "the first input must be [N, W] of the state's type");
    return check_scatter(node, error);
}

#define WITH(name) (1u << TN_ATTRIBUTE_##name)

static const struct rule {
    tn_status (*check)(tn__proposal *node, tn_error *error);
    uint32_t least_inputs, most_inputs;
    uint32_t attributes;
    bool writes_state;
} rules[] = {
    [TN_OP_GATHER_ROWS] = {check_gather, 2, 2, 0, false},
    [TN_OP_SCATTER_ROWS] = {check_scatter, 2, 2, 0, true},
    [TN_OP_MATMUL] = {check_matmul, 2, 3, 0, false},
    [TN_OP_ADD] = {check_elementwise, 2, 2, 0, false},
    [TN_OP_MUL] = {check_elementwise, 2, 2, 0, false},
    [TN_OP_RMS_NORM] = {check_norm, 2, 3, WITH(EPSILON), false},
    [TN_OP_LAYER_NORM] = {check_norm, 2, 3, WITH(EPSILON), false},
    [TN_OP_ACTIVATE] = {check_activate, 1, 2, WITH(ACTIVATION) | WITH(LIMIT) | WITH(SCALE), false},
    [TN_OP_ROPE] = {check_rope, 3, 3, WITH(HEAD_SIZE) | WITH(PAIRING) | WITH(SCALE), false},
    [TN_OP_ATTENTION] = {check_attention, 6, 7, WITH(SCALE) | WITH(CAP) | WITH(HEAD_SIZE), false},
    [TN_OP_ROUTE] = {check_route, 1, 3,
                     WITH(COUNT) | WITH(SHARING) | WITH(SCALE) | WITH(GROUPS) | WITH(KEPT_GROUPS) |
                         WITH(GROUP_MERIT),
                     false},
    [TN_OP_ROUTED_MATMUL] = {check_routed_matmul, 2, 4, 0, false},
    [TN_OP_CAUSAL_CONV] = {check_conv, 3, 4, 0, true},
    [TN_OP_SELECTIVE_SCAN] = {check_scan, 7, 7, 0, true},
    [TN_OP_COMBINE] = {check_combine, 2, 2, 0, false},
    [TN_OP_SCALE] = {check_scale, 1, 1, WITH(SCALE) | WITH(CAP), false},
    [TN_OP_READ_ROWS] = {check_read, 2, 2, 0, false},
    [TN_OP_WRITE_ROWS] = {check_write, 2, 2, 0, true},
    [TN_OP_SLICE] = {check_slice, 1, 1, WITH(HEAD_SIZE) | WITH(START) | WITH(COUNT), false},
    [TN_OP_JOIN] = {check_join, 2, 2, WITH(HEAD_SIZE), false},
    [TN_OP_DELTA_SCAN] = {check_delta, 7, 7, WITH(EPSILON) | WITH(GROUPING), true},
};

tn_status tn__check_node(tn__proposal *node, tn_error *error) {
    if (node->op >= sizeof rules / sizeof *rules || !rules[node->op].check)
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED, "op %u is unknown", node->op);
    const struct rule *rule = &rules[node->op];
    for (uint32_t i = 0; i < TN__MAX_INPUTS; i++) {
        REQUIRE(node->inputs[i] || i >= rule->least_inputs, "an input is missing");
        REQUIRE(!node->inputs[i] || i < rule->most_inputs, "there are too many inputs");
    }
    uint32_t allowed = rule->attributes;
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        tn_attribute_key key = node->attributes[i].key;
        if (key >= 32 || !(allowed >> key & 1))
            return TN_FAIL(error, TN_ERROR_INVALID, "%s is repeated or does not apply", tn_attribute_name(key));
        allowed &= ~(1u << key);
    }
    REQUIRE(isfinite(attribute(node, TN_ATTRIBUTE_SCALE).value.real), "SCALE must be finite");
    double cap = attribute(node, TN_ATTRIBUTE_CAP).value.real;
    REQUIRE(isfinite(cap) && !signbit(cap), "CAP must be finite and not negative");
    double epsilon = attribute(node, TN_ATTRIBUTE_EPSILON).value.real;
    REQUIRE(isfinite(epsilon) && epsilon >= 0, "EPSILON must be finite and not negative");
    if (rule->writes_state)
        REQUIRE(node->state && node->state->kind == TN_VALUE_STATE, "it needs a state to write");
    else
        REQUIRE(!node->state, "it writes no state");
    for (uint32_t i = 0; node->state && i < TN__MAX_INPUTS; i++)
        REQUIRE(node->inputs[i] != node->state, "the state that it writes cannot be an input too");
    bool moves_rows = node->op == TN_OP_GATHER_ROWS || node->op == TN_OP_READ_ROWS || node->op == TN_OP_WRITE_ROWS;
    REQUIRE(moves_rows || is_matrix(node->inputs[0]), "the first input must be F32[N, W]");
    return rule->check(node, error);
}
