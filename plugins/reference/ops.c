#include <tenon/sdk/host.h>

#include "operands.h"

static void gather_rows(const tn__call *call) {
    operand table = input(call, 0), ids = input(call, 1), y = result(call, 0);
    memset(y.reals, 0, (size_t)(y.rows * y.width) * sizeof(float));
    for (int64_t n = 0; n < y.rows; n++)
        if (ids.integers[n] >= 0 && ids.integers[n] < table.rows)
            decode(&table, ids.integers[n], y.width, y.reals + n * y.width);
}

static void scatter_rows(const tn__call *call) {
    operand x = input(call, 0), ids = input(call, 1), state = result(call, 0);
    tn_type type = state.value->type;
    for (int64_t n = 0; n < x.rows; n++)
        if (ids.integers[n] >= 0 && ids.integers[n] < state.rows)
            tn_encoder(type)(x.reals + n * x.width,
                             state.bytes + tn_type_bytes(type, (uint64_t)(ids.integers[n] * x.width)),
                             (size_t)x.width);
}

static void move_rows(const tn__call *call) {
    bool reads = call->node->op == TN_OP_READ_ROWS;
    operand from = input(call, 0), ids = input(call, 1), to = result(call, 0);
    size_t bytes = tn_type_bytes(to.value->type, (uint64_t)to.width);
    for (int64_t n = 0; n < ids.rows; n++) {
        int64_t id = ids.integers[n];
        if (id >= 0 && id < (reads ? from.rows : to.rows))
            memcpy(to.bytes + (reads ? n : id) * bytes, from.bytes + (reads ? id : n) * bytes, bytes);
        else if (reads)
            memset(to.bytes + n * bytes, 0, bytes);
    }
}

static void matmul(const tn__call *call) {
    operand x = input(call, 0), weight = input(call, 1), y = result(call, 0);
    const float *bias = optional(call, 2);
    for (int64_t m = 0; m < y.width && y.rows; m++) {
        decode(&weight, m, x.width, call->work);
        for (int64_t n = 0; n < y.rows; n++)
            y.reals[n * y.width + m] =
                (float)(dot(x.reals + n * x.width, call->work, x.width) + (bias ? bias[m] : 0));
    }
}

static void elementwise(const tn__call *call) {
    operand a = input(call, 0), b = input(call, 1), y = result(call, 0);
    for (int64_t i = 0; i < y.rows * y.width; i++) {
        float other = b.reals[b.value->rank == 1 ? i % y.width : i];
        y.reals[i] = call->node->op == TN_OP_ADD ? a.reals[i] + other : a.reals[i] * other;
    }
}

static double capped(const tn__call *call, double x) {
    double cap = real(call, TN_ATTRIBUTE_CAP, 0);
    return cap > 0 ? cap * tanh(x / cap) : x;
}

static void scale_rows(const tn__call *call) {
    operand x = input(call, 0), y = result(call, 0);
    for (int64_t i = 0; i < y.rows * y.width; i++)
        y.reals[i] = (float)capped(call, x.reals[i] * real(call, TN_ATTRIBUTE_SCALE, 1));
}

static void norm(const tn__call *call) {
    operand x = input(call, 0), weight = input(call, 1), y = result(call, 0);
    const float *bias = optional(call, 2);
    int64_t length = weight.rows;
    for (int64_t first = 0; first < x.rows * x.width; first += length) {
        const float *group = x.reals + first;
        double mean = 0, variance = 0;
        for (int64_t i = 0; i < length && call->node->op == TN_OP_LAYER_NORM; i++)
            mean += group[i] / (double)length;
        for (int64_t i = 0; i < length; i++)
            variance += (group[i] - mean) * (group[i] - mean) / (double)length;
        double deviation = sqrt(variance + real(call, TN_ATTRIBUTE_EPSILON, 0));
        for (int64_t i = 0; i < length; i++)
            y.reals[first + i] = (float)((group[i] - mean) / deviation * weight.reals[i] + (bias ? bias[i] : 0));
    }
}

static double activated(const tn__call *call, double x, double factor) {
    switch (integer(call, TN_ATTRIBUTE_ACTIVATION)) {
    case TN_ACTIVATION_SILU:
        return x / (1 + exp(-x)) * factor;
    case TN_ACTIVATION_GELU_TANH:
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) * factor;
    case TN_ACTIVATION_GELU_ERF:
        return x / 2 * (1 + erf(x / sqrt(2))) * factor;
    case TN_ACTIVATION_RELU_SQUARED:
        return (x < 0 ? 0 : x * x) * factor;
    case TN_ACTIVATION_SIGMOID:
        return factor / (1 + exp(-x));
    default: {
        double limit = real(call, TN_ATTRIBUTE_LIMIT, 0), gate = x > limit ? limit : x;
        double held = fabs(factor) > limit ? copysign(limit, factor) : factor;
        return gate / (1 + exp(-real(call, TN_ATTRIBUTE_SCALE, 1) * gate)) * (held + 1);
    }
    }
}

static void activate(const tn__call *call) {
    operand x = input(call, 0), y = result(call, 0);
    const float *factor = optional(call, 1);
    for (int64_t i = 0; i < x.rows * x.width; i++)
        y.reals[i] = (float)activated(call, x.reals[i], factor ? factor[i] : 1);
}

static int64_t head_size_or(const tn__call *call, int64_t absent) {
    return integer(call, TN_ATTRIBUTE_HEAD_SIZE) ? integer(call, TN_ATTRIBUTE_HEAD_SIZE) : absent;
}

static void slice(const tn__call *call) {
    operand x = input(call, 0), y = result(call, 0);
    int64_t head_size = head_size_or(call, x.width), count = integer(call, TN_ATTRIBUTE_COUNT);
    for (int64_t i = 0; i < y.rows * y.width; i++)
        y.reals[i] = x.reals[i / count * head_size + integer(call, TN_ATTRIBUTE_START) + i % count];
}

static void join(const tn__call *call) {
    operand a = input(call, 0), b = input(call, 1), y = result(call, 0);
    int64_t a_size = head_size_or(call, a.width), b_size = b.width / (a.width / a_size);
    for (int64_t i = 0; i < y.rows * y.width; i++) {
        int64_t head = i / (a_size + b_size), at = i % (a_size + b_size);
        y.reals[i] = at < a_size ? a.reals[head * a_size + at] : b.reals[head * b_size + at - a_size];
    }
}

static void rope(const tn__call *call) {
    operand x = input(call, 0), positions = input(call, 1), frequencies = input(call, 2), y = result(call, 0);
    int64_t head_size = integer(call, TN_ATTRIBUTE_HEAD_SIZE), pair_count = frequencies.rows;
    bool halves = integer(call, TN_ATTRIBUTE_PAIRING) == TN_PAIRING_HALVES;
    double scale = real(call, TN_ATTRIBUTE_SCALE, 1);
    memcpy(y.reals, x.reals, (size_t)(x.rows * x.width) * sizeof(float));
    for (int64_t head = 0; head < x.rows * x.width; head += head_size) {
        int32_t position = positions.integers[head / x.width];
        for (int64_t i = 0; i < pair_count; i++) {
            double angle = (float)position * frequencies.reals[i];
            int64_t a = head + (halves ? i : 2 * i), b = a + (halves ? pair_count : 1);
            y.reals[a] = (float)(scale * (x.reals[a] * cos(angle) - x.reals[b] * sin(angle)));
            y.reals[b] = (float)(scale * (x.reals[a] * sin(angle) + x.reals[b] * cos(angle)));
        }
    }
}

/* One query head of one token: first the highest score, then the weighted sum. */
static void attend(const tn__call *call, const float *query, double sink, int64_t cache_head, int32_t first_page,
                   const int32_t *span, float *to) {
    operand keys = input(call, 1), values = input(call, 2), pages = input(call, 4);
    int64_t page_length = (int64_t)keys.value->dims[1], head_count = (int64_t)keys.value->dims[2];
    int64_t key_size = (int64_t)keys.value->dims[3], value_size = (int64_t)values.value->dims[3];
    double scale = real(call, TN_ATTRIBUTE_SCALE, 1 / sqrt((double)key_size)), highest = sink, total = 0;
    double *sums = memset(call->work, 0, (size_t)value_size * sizeof *sums);
    float *row = (float *)(sums + value_size);
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t entry = span[0]; entry < span[1]; entry++) {
            int64_t slot = pages.integers[first_page + entry / page_length] * page_length + entry % page_length;
            decode(&keys, slot * head_count + cache_head, key_size, row);
            double score = capped(call, scale * dot(query, row, key_size));
            highest = fmax(highest, score);
            if (pass == 0)
                continue;
            double share = exp(score - highest);
            total += share;
            decode(&values, slot * head_count + cache_head, value_size, row);
            for (int64_t i = 0; i < value_size; i++)
                sums[i] += share * row[i];
        }
    }
    for (int64_t i = 0; i < head_size_or(call, value_size); i++)
        to[i] = (float)(sums[i] / (total + exp(sink - highest)));
}

static tn_status attention(const tn__call *call, tn_error *error) {
    TN_TRY(tn_host_check_attention(call->graph, call->node, call->addresses, call->counts, error));
    operand q = input(call, 0), keys = input(call, 1), sequences = input(call, 3), spans = input(call, 5);
    operand y = result(call, 0);
    const float *sinks = optional(call, 6);
    int64_t key_size = (int64_t)keys.value->dims[3], head_count = q.width / key_size, group = q.width / keys.width;
    for (const int32_t *sequence = sequences.integers; sequence < sequences.integers + 3 * sequences.rows;
         sequence += 3)
        for (int64_t n = sequence[0]; n < sequence[0] + sequence[1]; n++)
            for (int64_t head = 0; head < head_count; head++)
                attend(call, q.reals + n * q.width + head * key_size, sinks ? sinks[head] : -INFINITY, head / group,
                       sequence[2], spans.integers + 2 * n, y.reals + n * y.width + head * (y.width / head_count));
    return TN_OK;
}

uint64_t tn__work_bytes(const tn_graph *graph, const tn_node *node) {
    uint64_t longest = 0;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const tn_value *value = tn_input_value(graph, node, i);
        if (value && value->dims[value->rank - 1] > longest)
            longest = value->dims[value->rank - 1];
    }
    return longest * (sizeof(double) + sizeof(float));
}

tn_status tn__evaluate(const tn__call *call, tn_error *error) {
    static void (*const infallible[])(const tn__call *) = {
        [TN_OP_GATHER_ROWS] = gather_rows,
        [TN_OP_SCATTER_ROWS] = scatter_rows,
        [TN_OP_MATMUL] = matmul,
        [TN_OP_ADD] = elementwise,
        [TN_OP_MUL] = elementwise,
        [TN_OP_RMS_NORM] = norm,
        [TN_OP_LAYER_NORM] = norm,
        [TN_OP_ACTIVATE] = activate,
        [TN_OP_ROPE] = rope,
        [TN_OP_ROUTE] = tn__reference_route,
        [TN_OP_ROUTED_MATMUL] = tn__reference_routed_matmul,
        [TN_OP_COMBINE] = tn__reference_combine,
        [TN_OP_SCALE] = scale_rows,
        [TN_OP_READ_ROWS] = move_rows,
        [TN_OP_WRITE_ROWS] = move_rows,
        [TN_OP_SLICE] = slice,
        [TN_OP_JOIN] = join,
    };
    if (call->node->op == TN_OP_ATTENTION)
        return attention(call, error);
    if (call->node->op == TN_OP_CAUSAL_CONV || call->node->op == TN_OP_SELECTIVE_SCAN ||
        call->node->op == TN_OP_DELTA_SCAN)
        return tn__reference_recur(call, error);
    infallible[call->node->op](call);
    return TN_OK;
}
