#include "ops.h"

#include <math.h>
#include <tenon/sdk/blocks.h>
#include <tenon/sdk/host.h>

typedef struct operand {
    const tn_value *value;
    union {
        uint8_t *bytes;
        float *reals;
        int32_t *integers;
    };
    int64_t rows, width;
} operand;

static operand input(const tn__call *call, uint32_t index) {
    const tn_value_id id = tn_node_operand(call->graph, call->node, index);
    const tn_value *value = tn_graph_value(call->graph, id);
    return (operand){.value = value,
                     .bytes = call->addresses[id],
                     .rows = (int64_t)tn_value_rows(value, call->counts),
                     .width = (int64_t)tn_value_width(value)};
}

static operand result(const tn__call *call, uint32_t index) {
    return input(call, call->node->input_count + index);
}

/* NULL if the node lacks that input. */
static const float *optional(const tn__call *call, uint32_t index) {
    tn_value_id id = tn_node_input(call->graph, call->node, index);
    return id == TN_NO_VALUE ? NULL : call->addresses[id];
}

static int64_t integer(const tn__call *call, tn_attribute_key key) {
    return tn_node_integer(call->graph, call->node, key);
}

static double real(const tn__call *call, tn_attribute_key key, double absent) {
    return tn_node_real(call->graph, call->node, key, absent);
}

/* Decodes run `index` of the runs of `length` elements that the operand consists of. */
static void decode(const operand *from, int64_t index, int64_t length, float *to) {
    tn_type type = from->value->type;
    tn_decoder(type)(from->bytes + tn_type_bytes(type, (uint64_t)(index * length)), to, (size_t)length);
}

/* Four sums, since one would wait for itself. */
static double dot(const float *a, const float *b, int64_t count) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int64_t j = 0; j < 4; j++)
            sums[j] += (double)a[i + j] * b[i + j];
    for (; i < count; i++)
        sums[0] += (double)a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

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

static void activate(const tn__call *call) {
    operand x = input(call, 0), y = result(call, 0);
    const float *factor = optional(call, 1);
    int64_t activation = integer(call, TN_ATTRIBUTE_ACTIVATION);
    for (int64_t i = 0; i < x.rows * x.width; i++) {
        double v = x.reals[i];
        double f = activation == TN_ACTIVATION_SILU ? v / (1 + exp(-v))
                   : activation == TN_ACTIVATION_GELU_ERF
                       ? v / 2 * (1 + erf(v / sqrt(2)))
                       : v / 2 * (1 + tanh(sqrt(2 / M_PI) * (v + 0.044715 * v * v * v)));
        y.reals[i] = (float)(f * (factor ? factor[i] : 1));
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
static void attend(const tn__call *call, const float *query, int64_t cache_head, int32_t first_page,
                   const int32_t *span, float *to) {
    operand keys = input(call, 1), values = input(call, 2), pages = input(call, 4);
    int64_t page_length = (int64_t)keys.value->dims[1], head_count = (int64_t)keys.value->dims[2];
    int64_t key_size = (int64_t)keys.value->dims[3], value_size = (int64_t)values.value->dims[3];
    double scale = real(call, TN_ATTRIBUTE_SCALE, 1 / sqrt((double)key_size)), highest = -INFINITY, total = 0;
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
    for (int64_t i = 0; i < value_size; i++)
        to[i] = (float)(sums[i] / total);
}

static tn_status attention(const tn__call *call, tn_error *error) {
    TN_TRY(tn_host_check_attention(call->graph, call->node, call->addresses, call->counts, error));
    operand q = input(call, 0), keys = input(call, 1), sequences = input(call, 3), spans = input(call, 5);
    operand y = result(call, 0);
    int64_t key_size = (int64_t)keys.value->dims[3], head_count = q.width / key_size, group = q.width / keys.width;
    for (const int32_t *sequence = sequences.integers; sequence < sequences.integers + 3 * sequences.rows;
         sequence += 3)
        for (int64_t n = sequence[0]; n < sequence[0] + sequence[1]; n++)
            for (int64_t head = 0; head < head_count; head++)
                attend(call, q.reals + n * q.width + head * key_size, head / group, sequence[2],
                       spans.integers + 2 * n, y.reals + n * y.width + head * (y.width / head_count));
    return TN_OK;
}

static void route(const tn__call *call) {
    operand all_scores = input(call, 0), all_experts = result(call, 0), all_shares = result(call, 1);
    int64_t count = all_experts.width, sharing = integer(call, TN_ATTRIBUTE_SHARING);
    for (int64_t n = 0; n < all_scores.rows; n++) {
        const float *scores = all_scores.reals + n * all_scores.width;
        int32_t *experts = all_experts.integers + n * count;
        for (int32_t expert = 0; expert < all_scores.width; expert++) {
            int64_t at = expert < count ? expert : count;
            for (; at > 0 && scores[expert] > scores[experts[at - 1]]; at--)
                if (at < count)
                    experts[at] = experts[at - 1];
            if (at < count)
                experts[at] = expert;
        }
        double total = 0, highest = scores[experts[0]];
        for (int64_t i = 0; i < (sharing == TN_SHARING_ALL ? all_scores.width : count); i++)
            total += exp(scores[sharing == TN_SHARING_ALL ? i : experts[i]] - highest);
        for (int64_t c = 0; c < count; c++)
            all_shares.reals[n * count + c] = sharing == TN_SHARING_SCORES
                                                  ? scores[experts[c]]
                                                  : (float)(exp(scores[experts[c]] - highest) / total);
    }
}

static void combine(const tn__call *call) {
    operand x = input(call, 0), shares = input(call, 1), y = result(call, 0);
    for (int64_t n = 0; n < y.rows; n++) {
        for (int64_t i = 0; i < y.width; i++) {
            double sum = 0;
            for (int64_t c = 0; c < shares.width; c++)
                sum += (double)shares.reals[n * shares.width + c] * x.reals[n * x.width + c * y.width + i];
            y.reals[n * y.width + i] = (float)sum;
        }
    }
}

static void routed_matmul(const tn__call *call) {
    operand x = input(call, 0), weights = input(call, 1), experts = input(call, 2), y = result(call, 0);
    int64_t height = (int64_t)weights.value->dims[1], depth = (int64_t)weights.value->dims[2];
    memset(y.reals, 0, (size_t)(y.rows * y.width) * sizeof(float));
    for (int64_t row = 0, decoded = -1; row < weights.rows * height; row++) {
        for (int64_t choice = 0, expert = row / height; choice < experts.rows * experts.width; choice++) {
            if (experts.integers[choice] != expert)
                continue;
            if (decoded != row)
                decode(&weights, decoded = row, depth, call->work);
            const float *token = x.reals + (x.width == depth ? choice / experts.width : choice) * depth;
            y.reals[choice * height + row % height] = (float)dot(token, call->work, depth);
        }
    }
}

/* Input `time` of a sequence's channel, where the times before 0 are those that the state remembers. */
static float conv_input(const operand *x, const operand *state, const int32_t *sequence, int64_t time,
                        int64_t channel) {
    if (time >= 0)
        return x->reals[(sequence[0] + time) * x->width + channel];
    return sequence[2] < 0 ? 0 : state->reals[(sequence[2] + 1) * state->width + time * x->width + channel];
}

static tn_status causal_conv(const tn__call *call, tn_error *error) {
    TN_TRY(tn_host_check_slots(call->graph, call->node, call->addresses, call->counts, error));
    const float *bias = optional(call, 3);
    operand x = input(call, 0), weight = input(call, 1), sequences = input(call, 2);
    operand y = result(call, 0), state = result(call, 1);
    int64_t kept = weight.width - 1;
    for (const int32_t *sequence = sequences.integers; sequence < sequences.integers + 4 * sequences.rows;
         sequence += 4) {
        for (int64_t channel = 0; channel < x.width; channel++) {
            for (int64_t time = 0; time < sequence[1]; time++) {
                double sum = bias ? bias[channel] : 0;
                for (int64_t tap = 0; tap <= kept; tap++)
                    sum += (double)weight.reals[channel * weight.width + tap] *
                           conv_input(&x, &state, sequence, time - kept + tap, channel);
                y.reals[(sequence[0] + time) * x.width + channel] = (float)sum;
            }
            for (int64_t i = 0; i < kept; i++)
                state.reals[sequence[3] * state.width + i * x.width + channel] =
                    conv_input(&x, &state, sequence, sequence[1] - kept + i, channel);
        }
    }
    return TN_OK;
}

/* Takes one channel of one token through its `size` elements of state. */
static double scan_channel(const tn__call *call, int64_t token, int64_t channel, float *state, int64_t size) {
    operand x = input(call, 0), steps = input(call, 1), rates = input(call, 2), b = input(call, 3);
    operand c = input(call, 4), skip = input(call, 5);
    int64_t head = channel / (x.width / steps.width), group = head / (steps.width / (b.width / size));
    double value = x.reals[token * x.width + channel], raw = steps.reals[token * steps.width + head];
    double step = fmax(raw, 0) + log1p(exp(-fabs(raw))), sum = skip.reals[head] * value;
    for (int64_t z = 0; z < size; z++) {
        double rate = rates.reals[rates.value->rank == 1 ? head : head * size + z];
        int64_t at = token * b.width + group * size + z;
        state[z] = (float)(state[z] * exp(step * rate) + step * value * b.reals[at]);
        sum += (double)state[z] * c.reals[at];
    }
    return sum;
}

static tn_status selective_scan(const tn__call *call, tn_error *error) {
    TN_TRY(tn_host_check_slots(call->graph, call->node, call->addresses, call->counts, error));
    operand sequences = input(call, 6), y = result(call, 0), states = result(call, 1);
    int64_t size = states.width / y.width;
    for (const int32_t *sequence = sequences.integers; sequence < sequences.integers + 4 * sequences.rows;
         sequence += 4) {
        float *state = states.reals + sequence[3] * states.width;
        for (int64_t i = 0; i < states.width; i++)
            state[i] = sequence[2] < 0 ? 0 : states.reals[sequence[2] * states.width + i];
        for (int64_t n = sequence[0]; n < sequence[0] + sequence[1]; n++)
            for (int64_t channel = 0; channel < y.width; channel++)
                y.reals[n * y.width + channel] =
                    (float)scan_channel(call, n, channel, state + channel * size, size);
    }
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
        [TN_OP_ROUTE] = route,
        [TN_OP_ROUTED_MATMUL] = routed_matmul,
        [TN_OP_COMBINE] = combine,
        [TN_OP_SCALE] = scale_rows,
        [TN_OP_READ_ROWS] = move_rows,
        [TN_OP_WRITE_ROWS] = move_rows,
    };
    if (call->node->op == TN_OP_ATTENTION)
        return attention(call, error);
    if (call->node->op == TN_OP_CAUSAL_CONV)
        return causal_conv(call, error);
    if (call->node->op == TN_OP_SELECTIVE_SCAN)
        return selective_scan(call, error);
    infallible[call->node->op](call);
    return TN_OK;
}
